"""From whatever a user passes, to a table."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.joined import SOURCE, Sample
from rgdfast._data.sparse import SparseTable
from rgdfast._data.table import Table
from rgdfast._data.tensors import Bfloat16, torch_matrix
from rgdfast._data.views import select
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import looks_numeric
from rgdfast._io.holding import held_if_costly
from rgdfast._io.request import Files, are_samples, has_columns, open_data
from rgdfast._io.selecting import positions, selected, with_named_columns, without_columns
from rgdfast._runtime.context import Context

NO_OPTIONS = Files()


def open_table(
    data: Any,
    context: Context,
    label: str = "X",
    may_be_empty: bool = False,
    names: Array | None = None,
    scoring: bool = False,
    marks: tuple[str, ...] = (),
    layer: str | None = None,
    thinned: bool = False,
) -> Table:
    """A table on disk that has all of `names` gives just those columns, in that order.

    `scoring` says that it will be read once, to give every row a score. `marks` are a model's
    `missing_marks`, which hold beside any that `data` has. For `layer` and `thinned`, see `Files`.
    """
    if type(data) is np.ndarray:
        table = _open(data, context, label, NO_OPTIONS)
    else:
        given = _request_for(data)
        marks = all_marks(marks, given.missing_marks)
        request = given._replace(scoring=scoring, missing_marks=marks, layer=layer, thinned=thinned)
        table = _open_request(request, context, label, names)
        # A mark that is no number cannot occur elsewhere, and the command gives its marks to both views.
        if any(map(looks_numeric, given.missing_marks)) and not table.schema.missing_marks:
            cause = Wording("{missing_marks} is for text tables.", missing_marks=...)
            hint = Wording("For {}, give the code as {missing}.", given.patterns[0], missing=...)
            raise InputError(cause, hint, "setting")
    data = data.data if isinstance(data, Files) else data
    if table.label != label:
        table = table.described(label=label)
    if isinstance(data, np.memmap) and data.filename:
        table = table.described(paths=(os.fspath(data.filename),))
    if table.schema.paths:
        context.note_inputs(*table.schema.paths, *table.schema.empty_paths)
    rows, columns = table.shape
    if not columns or not (rows or may_be_empty):
        noun = "feature" if rows or may_be_empty else "sample"
        raise ValueError(
            f"{label} has 0 {noun}(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table


def all_marks(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(first + second))


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def is_path(data: Any) -> bool:
    """Whether this names files: a path, a glob, a list of them, or `open_data`'s result."""
    if type(data) in (list, tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike | Files)


def to_be_scored(data: Any, out: Any = None, carry: Any = None) -> Any:
    """The same data, where a skipped row would shift its scores: as an array, or in `out`."""
    if not is_path(data):
        return data
    has_labels = is_path(out) and not os.fspath(out).lower().endswith(".npy")
    return carrying(
        _request_for(data)._replace(matched_by="label" if has_labels else "place"), carry
    )


def carrying(data: Any, carry: Any) -> Any:
    """The same data. A text table keeps one column beside its numbers: the first to be carried."""
    if carry is None or not is_path(data):
        return data
    names = [carry] if isinstance(carry, str) else [name for name in carry if name != SOURCE]
    return _request_for(data)._replace(label_column=str(names[0])) if names else data


def _request_for(data: Any) -> Files:
    if isinstance(data, Files):
        return data
    return open_data(data) if is_path(data) else Files(data=data)


def _open_request(request: Files, context: Context, label: str, names: Array | None) -> Table:
    if request.patterns:
        from rgdfast._io.collection import open_files

        table = open_files(request, context, names)
    else:
        if has_columns(request.data):
            named = with_named_columns(request)
            request = request if named.may_be_positions else named
        table = selected(_open(request.data, context, label, request), request)
        if table.schema.paths or are_samples(request.data):
            table = held_if_costly(table, context, request.is_read_once(table.is_sparse))
    if request.transpose and names is not None and table.schema.names is not None:
        table = select(table, columns=positions(table, 1, names, "columns"))
    return table


def _open(data: Any, context: Context, label: str, options: Files) -> Table:
    """Anything but paths. A frame is to give just `options.columns`, if there are any."""
    if type(data) is not np.ndarray:
        if is_sparse(data):
            check_table(data, label)
            return SparseTable(data, label)
        library = type(data).__module__.partition(".")[0]
        if isinstance(data, getattr(sys.modules.get("anndata"), "AnnData", ())):
            from rgdfast._io.cells.anndata_objects import open_anndata

            key = options.key or options.layer
            table = open_anndata(data, key, lambda X: _open(X, context, label, NO_OPTIONS))
            return without_columns(table, options.exclude)
        if are_samples(data):
            return _open_samples(data, context, label, options)
        if library == "xarray":
            from rgdfast._io.hierarchy.xarray_objects import open_xarray

            return open_xarray(data, context, label, lambda X: _open(X, context, label, NO_OPTIONS))
        if library in ("h5py", "zarr", "anndata", "netCDF4") and not (
            isinstance(data, np.ndarray) or has_columns(data)
        ):
            from rgdfast._io.collection import open_stored

            return open_stored(data, context)
        if hasattr(data, "dask") and hasattr(data, "chunks"):
            from rgdfast._data.dask_arrays import DaskTable

            check_table(data, label)
            return DaskTable(data)
        if isinstance(data, Iterator):
            raise ValueError(
                f"{label} is an iterator, which is spent after one reading. Use StreamingPCA or "
                "StreamingCCA, or pass the batches' paths."
            )
        if has_columns(data) or library in ("pandas", "polars", "pyarrow", "datasets"):
            from rgdfast._io.containers import open_frame

            if (frame := open_frame(data, options, context, label)) is not None:
                return frame
        if "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor):
            matrix, is_bfloat16 = torch_matrix(data)
            table = _open(matrix, context, label, options)
            return Bfloat16(table) if is_bfloat16 else table
        data = _as_array(data, label)
    if data.dtype.kind == "V" and data.dtype.name == "bfloat16":  # from ml_dtypes, as JAX gives it
        return Bfloat16(_open(data.view(np.int16), context, label, options))
    if data.dtype == object and data.ndim == 2:
        data = _from_objects(data, label)
    check_table(data, label)
    return ArrayTable(data, label)


def _open_samples(samples: Any, context: Context, label: str, options: Files) -> Table:
    """A list of AnnData, whose sources are their positions, or a dict, whose sources are its keys."""
    from rgdfast._io.collection import joined_samples

    parts, whole = [], options._replace(exclude=())
    for source, sample in samples.items() if isinstance(samples, dict) else enumerate(samples):
        table = _open(sample, context, label, whole).described(label=f"{label}[{source!r}]")
        parts.append(Sample(table, str(source)))
    filled = [part for part in parts if part.shape[0]] or parts[:1]
    return without_columns(joined_samples(filled, options, context), options.exclude)


def _as_array(data: Any, label: str) -> Array:
    if hasattr(data, "mask") and np.ma.is_masked(data):
        return data.astype(np.result_type(data.dtype, np.float16)).filled(np.nan)
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{label} is not a rectangular table: {error}") from None


def _from_objects(array: Array, label: str) -> Array:
    for (row, column), value in np.ndenumerate(array):
        if isinstance(value, str | bytes):
            raise ValueError(f"{label} holds the text {value!r} at row {row}, column {column}.")
    return array.astype(FLOAT64)


def check_table(table: Any, label: str) -> None:
    if table.ndim != 2:
        ways = "reshape(-1, 1) for one column, or reshape(1, -1) for one row"
        if table.ndim > 2:
            ways = f"reshape({table.shape[0]}, -1) for a row from each entry of the first dimension"
        raise ValueError(
            f"{label} must have 2 dimensions, rows and columns, but has shape {table.shape}. "
            f"Reshape your data: use {ways}."
        )
    if table.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {label} has dtype {table.dtype}.")
    if table.dtype.kind not in "biuf":
        held = "text" if table.dtype.kind in "SUT" else "values"
        raise ValueError(f"{label} holds {held} of dtype {table.dtype}, not numbers.")
