"""Other libraries' containers: frames, whether eager or lazy, and columns of vectors."""

from typing import Any

from rgdfast._data import frames
from rgdfast._data.table import Table
from rgdfast._errors import InputError
from rgdfast._io.columns import named_columns
from rgdfast._io.request import Files
from rgdfast._runtime.context import Context

SIZING_ROWS = 1000  # of a lazy frame, from which the size of the whole is estimated


def open_frame(data: Any, options: Files, context: Context, label: str) -> Table | None:
    """None if the data is no frame, and no column of vectors either."""
    library = _library_of(data)
    if library == "datasets":
        return _through_arrow(_arrow_rows(data, label), options, label)
    if hasattr(type(data), "to_dask_array"):
        return _open_dask(data, options, label)
    if library is None:
        return _open_other(data, options, context, label)
    if len(getattr(data, "shape", ())) != 2:
        return _open_column(data, library, options, label)
    if library == "pyarrow":
        return _through_arrow(data, options, label)

    names = _chosen_names(data, options, label)
    part = data
    if names is not None:
        places = {str(name): place for place, name in enumerate(data.columns)}
        part = (data.iloc if library == "pandas" else data)[:, [places[name] for name in names]]
    if _has_nested_cells(part, library):
        return _through_arrow(data, options, label)
    return (frames.open_pandas if library == "pandas" else frames.open_polars)(part, data, label)


def _library_of(data: Any) -> str | None:
    """Of an eager container, or of the class that it extends."""
    if hasattr(type(data), "collect"):
        return None
    libraries = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next(
        (own for own in libraries if own in ("pandas", "polars", "pyarrow", "datasets")), None
    )


def _open_column(column: Any, library: str, options: Files, label: str) -> Table | None:
    if library == "pyarrow" and hasattr(column, "null_count"):
        import pyarrow as pa

        from rgdfast._io.arrow.values import vector_dtype

        is_vectors = vector_dtype(column.type) is not None
        return _through_arrow(pa.table({label: column}), options, label) if is_vectors else None
    if hasattr(column, "to_frame") and _has_nested_cells(frame := column.to_frame(label), library):
        return _through_arrow(frame, options, label)
    return None


def _has_nested_cells(frame: Any, library: str) -> bool:
    if library == "polars":
        return any(kind.is_nested() for kind in set(frame.dtypes))
    others = (place for place, kind in enumerate(frame.dtypes) if kind.kind in "OV")
    firsts = (cell for place in others for cell in frame.iloc[:, place].dropna().iloc[:1])
    return any(isinstance(cell, frames.NESTED_CELLS) for cell in firsts)


def _chosen_names(frame: Any, options: Files, label: str) -> list[str] | None:
    """None stands for all."""
    if options.columns is None and not options.exclude:
        return None
    available = [str(name) for name in frame.columns]
    try:
        names = named_columns(available, options, None)
    except InputError as error:
        raise error.in_file(label) from None
    return names or [name for name in available if name not in options.exclude]


def _through_arrow(frame: Any, options: Files, label: str) -> Table:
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

    names = _chosen_names(frame, options, label)
    part = frame if names is None else frame[names]
    schema = frames.open_pandas(part._meta, part._meta, label).schema  # from a frame of no rows
    return DaskTable(part.astype(schema.dtype).to_dask_array(lengths=True)).described(
        names=schema.names, spacing=schema.spacing
    )


def _open_other(data: Any, options: Files, context: Context, label: str) -> Table | None:
    """Any other frame that narwhals knows. A lazy one is computed once, if it fits in memory."""
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return _through_arrow(frame.to_arrow(), options, label)
    if not isinstance(frame, nw.LazyFrame):
        return None
    head = frame.head(SIZING_ROWS).collect()
    if len(head) == SIZING_ROWS:
        size = head.estimated_size() * frame.select(nw.len()).collect().item() / SIZING_ROWS
        context.require(size, f"Computing the lazy frame {label}", "Write it to Parquet files.")
    return open_frame(frame.collect().to_native(), options, context, label)
