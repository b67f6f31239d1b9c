"""Finding the cell that a pass stumbled on."""

import math

import numpy as np

from rgdfast._checks import Array
from rgdfast._sources.blocks import Compressed
from rgdfast._sources.source import Source


def refuse_non_finite(source: Source, missing: float | None, advise: bool = True) -> None:
    """Raises an error that names the first infinity, or NaN that is not missing, if any."""
    source = source.whole or source
    for part in source.parts:
        refuse_non_finite(part, missing, advise)
    if source.parts or (source.dtype.kind != "f" and source.names is None and not source.paths):
        return
    axis = source.grain or 0
    lines = source.lines_in_bytes(8 * source.stored / source.shape[axis])
    for first, block in source.scan(axis, lines):
        if isinstance(block, Compressed):
            values = block.values[block.indptr[0] : block.indptr[-1]]
        else:
            values = block
        if np.isfinite(values).all() or not (bad := _is_bad(values, missing)).any():
            continue
        place = np.unravel_index(bad.argmax(), bad.shape)
        if isinstance(block, Compressed):
            entry = block.indptr[0] + place[0]
            line, index = np.searchsorted(block.indptr, entry, "right") - 1, block.indices[entry]
        else:
            line, index = place
        row, column = (index, first + line) if axis else (first + line, index)
        raise ValueError(_describe(source, float(values[place]), int(row), int(column), advise))


def _is_bad(values: Array, missing: float | None) -> Array:
    if missing is None:
        return ~np.isfinite(values)
    return np.isinf(values) if math.isnan(missing) else ~np.isfinite(values) & (values != missing)


def _describe(source: Source, value: float, row: int, column: int, advise: bool) -> str:
    label, row, own_column = source.locate(row, column)
    place = f"at row {row}, column {own_column}"
    if source.names is not None:
        place += f" ({source.names[column]!r})"
    if math.isnan(value):
        advice = " PCA and CCA take missing=np.nan, to fill in column means." if advise else ""
        return f"{label} holds NaN {place}.{advice}"
    return f"{label} holds {value} (infinity) {place}."
