"""What each row is multiplied by, to bring it to length 1 or to a given sum."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array, Dtype
from rgdfast._data.blocks import Block, Compressed, length, to_dense
from rgdfast._data.dense import is_column_major
from rgdfast._data.table import Table, precision_for
from rgdfast._data.views import ALL
from rgdfast._errors import InputError, Place, Wording
from rgdfast._passes.faults import first_non_finite, non_finite_error, refuse_non_finite
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

Locate: TypeAlias = Callable[[int, int], Place]  # from a line of a block, and an entry of that line

# A sum of squares outside this range has overflowed or lost digits. One of the units brings it back.
SAFE_SQUARES = 1e-280, 1e280
SMALL_UNIT, LARGE_UNIT = 2.0**-600, 2.0**600


def line_reader(
    block: Block, axis: int, missing: float | None, precision: Dtype
) -> tuple["_core.LineReader", bool]:
    """The kernels' view of a block, and whether it is turned so that its lines are contiguous."""
    if isinstance(block, Compressed):
        return _core.LineReader(block, bool(axis), missing, precision.itemsize), False
    array = to_dense(block)
    is_turned = is_column_major(array) and len(array) > 1
    lines = array.T if is_turned else array
    return _core.LineReader(lines, bool(axis) != is_turned, missing, precision.itemsize), is_turned


def factors_for(sizes: Array, normalize: str | float) -> Array:
    """What rows of these sums or lengths are multiplied by: 0 for a row of zeros."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.where(sizes == 0, 0, (1.0 if isinstance(normalize, str) else normalize) / sizes)


def _sizes(normalize: str | float, sums_in: Callable[[float], Array], precision: Dtype) -> Array:
    """Each row's sum or length, and NaN where no factor will do.

    `sums_in(unit)` is 2 x rows: the sums of `unit` times each row's values, and of their squares.
    """
    sums, squares = sums_in(1.0)
    sizes = np.sqrt(squares) if isinstance(normalize, str) else sums
    if isinstance(normalize, str) and precision.itemsize == 8:
        least, most = SAFE_SQUARES
        for unsafe, unit in (squares < least, LARGE_UNIT), (squares > most, SMALL_UNIT):
            if unsafe.any():
                sizes[unsafe] = np.sqrt(sums_in(unit)[1, unsafe]) / unit
    cancels = (sizes == 0) & (squares != 0)
    is_usable = np.isfinite(sizes) & np.isfinite(factors_for(sizes, normalize)) & ~cancels
    return np.where(is_usable, sizes, math.nan)


def sizes_of_rows(
    block: Block, normalize: str | float, missing: float | None, precision: Dtype
) -> Array:
    """For a block of whole rows."""

    def sums_in(unit: float) -> Array:
        sums = np.zeros((2, length(block)))
        line_reader(block, 0, missing, precision)[0].add_row_sums(unit, *sums)
        return sums

    return _sizes(normalize, sums_in, precision)


def factors_of_rows(
    block: Block, normalize: str | float, missing: float | None, precision: Dtype, locate: Locate
) -> Array:
    sizes = sizes_of_rows(block, normalize, missing, precision)
    if (is_bad := np.isnan(sizes)).any():
        refuse_non_finite_in(block, missing, locate)
        raise _without_factor(locate(int(is_bad.argmax()), 0))
    return factors_for(sizes, normalize)


def _without_factor(place: Place) -> InputError:
    return InputError(
        f"Row {place.row} of {place.label} cannot be normalised: its values sum to zero, or their "
        "size is beyond float64.",
        Wording("A number as {normalize} is meant for counts.", normalize=...),
    )


def refuse_non_finite_in(block: Block, missing: float | None, locate: Locate) -> None:
    if (found := first_non_finite(block, missing)) is not None:
        value, line, entry = found
        raise non_finite_error(value, locate(line, entry))


class _RowSums(NamedTuple):
    axis: int
    rows: int
    missing: float | None
    precision: Dtype
    unit: float
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return 16 * self.rows

    def zeros(self) -> list[Array]:
        return [np.zeros((2, self.rows))]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        rows = ALL if self.axis else slice(first, first + length(block))
        reader, _ = line_reader(block, self.axis, self.missing, self.precision)
        reader.add_row_sums(self.unit, *sums[0][:, rows])


def sizes_of_table(
    table: Table, normalize: str | float, missing: float | None, context: Context
) -> Array:
    """Takes a pass."""
    axis, precision = table.access.axis or 0, precision_for(table.dtype)
    work = costs.moments_work(table.shape, table.access) + table.access.read_work

    def sums_in(unit: float) -> Array:
        task = _RowSums(axis, table.shape[0], missing, precision, unit, work)
        with np.errstate(over="ignore", invalid="ignore"):
            return context.reduce(table, axis, task)[0]

    sizes = _sizes(normalize, sums_in, precision)
    require_sizes(sizes, table, missing, context)
    return sizes


def require_sizes(sizes: Array, table: Table, missing: float | None, context: Context) -> None:
    if (is_bad := np.isnan(sizes)).any():
        refuse_non_finite(table, missing, context)
        raise _without_factor(table.locate(int(is_bad.argmax()), 0))
