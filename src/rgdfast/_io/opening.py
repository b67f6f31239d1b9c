"""From whatever a user passes, to a table."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.sparse import SparseTable
from rgdfast._data.table import Table
from rgdfast._io.request import Files, open_data
from rgdfast._runtime.context import Context


def open_table(
    data: Any,
    context: Context,
    label: str = "X",
    may_be_empty: bool = False,
    names: Array | None = None,
) -> Table:
    """A table on disk that has all of `names` gives just those columns, in that order."""
    table = _open(data, context, label, names)
    if table.label != label:
        table = table.described(label=label)
    if isinstance(data, np.memmap) and data.filename:
        table = table.described(paths=(os.fspath(data.filename),))
    rows, columns = table.shape
    if not columns or not (rows or may_be_empty):
        noun = "feature" if rows or may_be_empty else "sample"
        raise ValueError(
            f"{label} has 0 {noun}(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def is_path(data: Any) -> bool:
    """Whether this names files: a path, a glob, a list of them, or `open_data`'s result."""
    if type(data) in (list, tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike | Files)


def _open(data: Any, context: Context, label: str, names: Array | None) -> Table:
    if type(data) is not np.ndarray:
        if is_sparse(data):
            check_table(data, label)
            return SparseTable(data, label)
        if is_path(data):
            from rgdfast._io.collection import open_files

            return open_files(data if isinstance(data, Files) else open_data(data), context, names)
        library = type(data).__module__.partition(".")[0]
        if library in ("h5py", "zarr", "anndata"):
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
        if hasattr(data, "columns"):
            from rgdfast._data import frames

            if frames.is_frame(data):
                return frames.open_frame(data, label)
        data = _as_array(data, label)
    if data.dtype == object and data.ndim == 2:
        data = _from_objects(data, label)
    check_table(data, label)
    return ArrayTable(data, label)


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
        raise ValueError(
            f"{label} must have 2 dimensions, rows and columns, but has shape {table.shape}. "
            "Reshape your data: use reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    if table.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {label} has dtype {table.dtype}.")
    if table.dtype.kind not in "biuf":
        held = "text" if table.dtype.kind in "SUT" else "values"
        raise ValueError(f"{label} holds {held} of dtype {table.dtype}, not numbers.")
