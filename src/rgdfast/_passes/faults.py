"""Finding the cell that a pass stumbled on."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from rgdfast._checks import EPS, FLOAT32, Array
from rgdfast._data.blocks import Block, Compressed, to_dense
from rgdfast._data.table import Table
from rgdfast._errors import InputError, Place, Wording
from rgdfast._rounding import LARGEST_WHOLE_FLOAT64
from rgdfast._runtime.context import Context

Test: TypeAlias = Callable[[Array], Array]  # from values to a mask
FILL_THEM = Wording("PCA and CCA take {missing}, to fill in column means.", missing=math.nan)


class NotFinite(Exception):
    """A pass met NaN or infinity, in the data or by overflow."""


def is_missing(values: Array, code: float) -> Array:
    """As the loaders have it: a whole code matches exactly, and another to float32's accuracy."""
    if math.isnan(code):
        return np.isnan(values)
    if math.isinf(code) or (abs(code) < LARGEST_WHOLE_FLOAT64 and code == int(code)):
        return values == code
    slack = np.float64(EPS[FLOAT32] * abs(code))
    return (code - slack <= values) & (values <= code + slack)


def refuse_non_finite(
    table: Table, missing: float | None, context: Context, hint: str | Wording = FILL_THEM
) -> None:
    """Raises an error that names the first infinity, or NaN that is not missing, if any."""
    if missing is not None and not math.isnan(missing) and table.schema.paths:
        both = "For a text table with both marks, give {missing_marks} and {missing}."
        hint = Wording(both, missing_marks=missing, missing=math.nan)
    if found := first_bad_cell(table, partial(_is_bad, missing=missing), context):
        raise non_finite_error(*found, hint)


def first_bad_cell(table: Table, is_bad: Test, context: Context) -> tuple[float, Place] | None:
    axis = table.access.axis or 0
    lines = context.lines_in_a_block(8 * table.stored / table.shape[axis])
    for first, block in context.aside().scan(table, axis, lines):
        if (found := _first_bad(block, is_bad)) is not None:
            value, line, entry = found
            cell = (entry, first + line) if axis else (first + line, entry)
            return value, table.locate(*cell)
    return None


def values_of(block: Block) -> Array:
    """Those that are stored."""
    if isinstance(block, Compressed):
        return block.values[block.indptr[0] : block.indptr[-1]]
    return to_dense(block)


def first_non_finite(block: Block, missing: float | None) -> tuple[float, int, int] | None:
    return _first_bad(block, partial(_is_bad, missing=missing))


def _first_bad(block: Block, is_bad: Test) -> tuple[float, int, int] | None:
    """The value, its line and its place in the line."""
    values = values_of(block)
    if not (bad := is_bad(values)).any():
        return None
    index = np.unravel_index(bad.argmax(), bad.shape)
    if not isinstance(block, Compressed):
        return float(values[index]), int(index[0]), int(index[1])
    entry = block.indptr[0] + index[0]
    line = np.searchsorted(block.indptr, entry, "right") - 1
    return float(values[index]), int(line), int(block.indices[entry])


def _is_bad(values: Array, missing: float | None) -> Array:
    if missing is None:
        return ~np.isfinite(values)
    return ~np.isfinite(values) & ~is_missing(values, missing)


def non_finite_error(value: float, place: Place, hint: str | Wording = FILL_THEM) -> InputError:
    if math.isnan(value):
        return InputError(f"{place.label} holds NaN at {place}.", hint, "not finite", place)
    return InputError(
        f"{place.label} holds {value} (infinity) at {place}.", "", "not finite", place
    )
