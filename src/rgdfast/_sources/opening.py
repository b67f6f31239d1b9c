"""From whatever a user passes, to a source."""

import sys
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.blocks import Block, Compressed, as_csr
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.source import Source
from rgdfast._sources.sparse import SparseSource


def open_source(
    data: Any, resources: Resources, label: str = "X", may_be_empty: bool = False
) -> Source:
    source = _open(data, resources, label)
    source.label = label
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


def _open(data: Any, resources: Resources, label: str) -> Source:
    if type(data) is not np.ndarray:
        if is_sparse(data):
            _check_table(data, label)
            return SparseSource(data, resources)
        if hasattr(data, "columns"):
            from rgdfast._sources import frames

            if frames.is_frame(data):
                return frames.open_frame(data, resources)
        data = _as_array(data, label)
    if data.dtype == object and data.ndim == 2:
        data = _from_objects(data, label)
    _check_table(data, label)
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


def _check_table(table: Any, label: str) -> None:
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
