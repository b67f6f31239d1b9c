"""From whatever a user passes, to a source."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.blocks import Block, Compressed, as_csr
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.files import Files, open_data
from rgdfast._sources.source import Source
from rgdfast._sources.sparse import SparseSource


def open_source(
    data: Any,
    resources: Resources,
    label: str = "X",
    may_be_empty: bool = False,
    as_stored: bool = False,
    names: Array | None = None,
) -> Source:
    """Without `as_stored`, values that the storage marks as missing become column means.

    A table on disk that has all of `names` gives just those columns, in that order.
    """
    source = _open(data, resources, label, names)
    if source.missing is not None and not as_stored:
        from rgdfast._sources.filled import FilledSource

        source = FilledSource(source)
    source.label = label
    if isinstance(data, np.memmap) and data.filename:
        source.paths = (os.fspath(data.filename),)
    for count, noun in zip(source.shape, ("sample", "feature"), strict=True):
        if not count and not (may_be_empty and noun == "sample"):
            raise ValueError(
                f"{label} has 0 {noun}(s) (shape={source.shape}) while a minimum of 1 is required."
            )
    return source


def source_of_block(block: Block, parent: Source) -> Source:
    """Some rows of a source, as a source of their own."""
    data = as_csr(block) if isinstance(block, Compressed) else block
    source = open_source(data, parent.resources.quiet(), parent.label)
    source.rounding, source.whole = parent.rounding, parent
    return source


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def is_path(data: Any) -> bool:
    """Whether this names files: a path, a glob, a list of them, or `open_data`'s result."""
    if type(data) in (list, tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike | Files)


def _open(data: Any, resources: Resources, label: str, names: Array | None) -> Source:
    if type(data) is not np.ndarray:
        if is_sparse(data):
            check_table(data, label)
            return SparseSource(data, resources)
        if is_path(data):
            from rgdfast._sources.files.collection import open_files

            return open_files(
                data if isinstance(data, Files) else open_data(data), resources, names
            )
        library = type(data).__module__.partition(".")[0]
        if library in ("h5py", "zarr", "anndata"):
            from rgdfast._sources.files.collection import open_stored

            return open_stored(data, resources)
        if hasattr(data, "dask") and hasattr(data, "chunks"):
            from rgdfast._sources.remote import DaskSource

            check_table(data, label)
            return DaskSource(data, resources)
        if isinstance(data, Iterator):
            raise ValueError(
                f"{label} is an iterator, which is spent after one reading. Use StreamingPCA or "
                "StreamingCCA, or pass the batches' paths."
            )
        if hasattr(data, "columns"):
            from rgdfast._sources import frames

            if frames.is_frame(data):
                return frames.open_frame(data, resources)
        data = _as_array(data, label)
    if data.dtype == object and data.ndim == 2:
        data = _from_objects(data, label)
    check_table(data, label)
    return ArraySource(data, resources)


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
