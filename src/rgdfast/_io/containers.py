"""Other libraries' containers: frames, whether eager or lazy, and columns of vectors."""

from typing import Any

from rgdfast._data.frames import Frame, PandasFrame, PolarsFrame, is_nested
from rgdfast._data.table import Table
from rgdfast._errors import InputError
from rgdfast._io.columns import named_columns
from rgdfast._io.request import Files
from rgdfast._runtime.context import Context

SIZING_ROWS = 1000  # of a lazy frame, from which the size of the whole is estimated
ADAPTERS = {"pandas": PandasFrame, "polars": PolarsFrame, "pyarrow": Frame, "datasets": Frame}


def open_frame(data: Any, options: Files, context: Context, label: str) -> Table | None:
    """None if the data is no frame, and no column of vectors either."""
    if hasattr(type(data), "to_dask_array"):
        return _open_dask(data, options, label)
    library = _library_of(data)
    if library is None:
        return _open_other(data, options, context, label)
    if library == "datasets":
        data = _arrow_rows(data, label)
    elif len(getattr(data, "shape", ())) != 2:
        data = _frame_of_vectors(data, library, label)
        if data is None:
            return None
    frame = ADAPTERS[library](data)
    places = None if type(frame) is Frame else _chosen_places(data, options, label)
    return frame.numbers(places, label) or _through_arrow(frame, options, label)


def _library_of(data: object) -> str | None:
    """Of an eager container, or of the class that it extends."""
    if hasattr(type(data), "collect"):
        return None
    libraries = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((library for library in libraries if library in ADAPTERS), None)


def _frame_of_vectors(column: Any, library: str, label: str) -> Any:
    """None unless each of the column's cells is a vector."""
    if library != "pyarrow":
        return column.to_frame(label) if hasattr(column, "to_frame") and is_nested(column) else None
    import pyarrow as pa

    from rgdfast._io.arrow.values import vector_dtype

    is_vectors = hasattr(column, "null_count") and vector_dtype(column.type) is not None
    return pa.table({label: column}) if is_vectors else None


def _chosen_places(frame: Any, options: Files, label: str) -> list[int] | None:
    """None stands for all."""
    if options.columns is None and not options.exclude:
        return None
    available = [str(name) for name in frame.columns]
    try:
        names = named_columns(available, options, None)
    except InputError as error:
        raise error.in_file(label) from None
    places = {name: place for place, name in enumerate(available)}
    return [places[name] for name in names or available if name not in options.exclude]


def _through_arrow(frame: Frame, options: Files, label: str) -> Table:
    from rgdfast._io.arrow.frame_pieces import ArrowFrame

    return ArrowFrame(frame, options, label)


def _arrow_rows(dataset: Any, label: str) -> Any:
    """A Hugging Face dataset, whose slices are Arrow's tables, after any shuffle or selection."""
    if isinstance(dataset, dict):
        raise InputError(f"{label} has the splits {list(dataset)}.", "Pass one.", "ambiguous")
    if hasattr(dataset, "column_name"):  # one of its columns
        return _arrow_rows(dataset.source.select_columns(dataset.column_name), label)
    if not hasattr(dataset, "num_rows"):
        raise InputError(f"{label} can be read only once.", "Use StreamingPCA, or pass its files.")
    return dataset.with_format("arrow")


def _open_dask(frame: Any, options: Files, label: str) -> Table:
    """Its partitions stay on the workers."""
    from rgdfast._data.dask_arrays import DaskTable

    places = _chosen_places(frame, options, label)
    part = frame if places is None else frame.iloc[:, places]
    empty = PandasFrame(part._meta).numbers(None, label)
    assert empty is not None  # a frame of no rows has no nested cells
    schema = empty.schema
    return DaskTable(part.astype(schema.dtype).to_dask_array(lengths=True)).described(
        names=schema.names, spacing=schema.spacing
    )


def _open_other(data: Any, options: Files, context: Context, label: str) -> Table | None:
    """Any other frame that narwhals knows. A lazy one is computed once, if it fits in memory."""
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _through_arrow(Frame(frame.to_arrow()), options, label)
    if not isinstance(frame, nw.LazyFrame):
        return None
    head = frame.head(SIZING_ROWS).collect()
    if len(head) == SIZING_ROWS:
        size = head.estimated_size() * frame.select(nw.len()).collect().item() / SIZING_ROWS
        context.require(size, f"Computing the lazy frame {label}", "Write it to Parquet files.")
    return open_frame(frame.collect().to_native(), options, context, label)
