"""What is done to each row before a model sees it: normalise, log1p, choose features, clip."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, Array, Dtype
from rgdfast._data.blocks import Block, Compressed, length, to_dense
from rgdfast._data.dense import is_column_major
from rgdfast._data.table import Table, precision_for
from rgdfast._errors import InputError, Place, Wording
from rgdfast._passes.faults import first_non_finite, non_finite_error

Locate: TypeAlias = Callable[[int, int], Place]  # from a line of a block, and an entry of that line

LOG_ROUNDINGS = 2  # the compiled log1p's error, in spacings of its result
# A sum of squares outside this range has overflowed or lost digits. One of the units brings it back.
SAFE_SQUARES = 1e-280, 1e280
SMALL_UNIT, LARGE_UNIT = 2.0**-600, 2.0**600


class Limits(NamedTuple):
    """For each feature: y = (x cut to lower..upper - pivot) factor, where a missing x is `fill`."""

    lower: Array
    upper: Array
    fill: Array
    pivot: Array
    factor: Array

    @classmethod
    def about(cls, centre: Array, bounds: Array, factor: Array, is_sparse: bool) -> "Limits":
        """Missing values stay missing. A sparse table's pivot is what a zero is cut to, so zeros stay."""
        lower, upper = bounds
        pivot = np.clip(0, lower, upper) if is_sparse else centre
        return cls(lower, upper, np.full(len(pivot), math.nan), pivot, factor)

    def applied(self, values: Array) -> Array:
        return (np.clip(values, self.lower, self.upper) - self.pivot) * self.factor


class Transforms(NamedTuple):
    """The steps, in the order in which they are taken. A missing value comes out as NaN."""

    missing: float | None = None  # the code, as the table stores it
    normalize: str | float | None = None
    log1p: bool = False
    features: Array | None = None  # positions, ascending
    limits: Limits | None = None  # for the chosen features

    @property
    def changes_values(self) -> bool:
        return self.normalize is not None or self.log1p or self.limits is not None

    @property
    def is_identity(self) -> bool:
        return not self.changes_values and self.features is None

    @property
    def missing_after(self) -> float | None:
        return self.missing if self.is_identity or self.missing is None else math.nan

    def shape_after(self, table: Table) -> tuple[int, int]:
        return table.shape if self.features is None else (table.shape[0], len(self.features))

    def chosen(self, values: Array) -> Array:
        """The chosen features' entries, along the last axis."""
        return values if self.features is None else values[..., self.features]

    def widened(self, values: Array, columns: int, others: float = 0) -> Array:
        """The reverse of `chosen`."""
        if self.features is None:
            return values
        wide = np.full((*values.shape[:-1], columns), others, values.dtype)
        wide[..., self.features] = values
        return wide

    def spacing_after(self, table: Table) -> float | Array:
        """The input's relative spacing, which the steps pass on, and their own roundings."""
        spacing = table.schema.spacing
        if not isinstance(spacing, float):
            spacing = self.chosen(spacing)
        roundings = (self.normalize is not None) + LOG_ROUNDINGS * self.log1p
        roundings += self.limits is not None
        return (spacing**2 + (roundings * EPS[precision_for(table.dtype)]) ** 2) ** 0.5


# One block at a time. Its lines are rows if `axis` is 0, and else columns.


def _reader(block: Block, axis: int, missing: float | None, precision: Dtype) -> tuple[Any, bool]:
    """The kernels' view of a block, and whether it is turned so that its lines are contiguous."""
    if isinstance(block, Compressed):
        return _core.LineReader(block, bool(axis), missing, precision.itemsize), False
    array = to_dense(block)
    is_turned = is_column_major(array) and len(array) > 1
    lines = array.T if is_turned else array
    return _core.LineReader(lines, bool(axis) != is_turned, missing, precision.itemsize), is_turned


def add_row_sums(
    block: Block, axis: int, missing: float | None, precision: Dtype, unit: float, sums: Array
) -> None:
    """`sums` is 2 x rows: of `unit` times the values that are present, and of their squares."""
    _reader(block, axis, missing, precision)[0].add_row_sums(unit, *sums)


def row_factors(
    normalize: str | float, sums_in: Callable[[float], Array], precision: Dtype
) -> Array:
    """What each row is multiplied by: 0 for a row of zeros, and NaN where no factor will do.

    `sums_in(unit)` gives the sums of `add_row_sums`, over all columns.
    """
    sums, squares = sums_in(1.0)
    sizes, target = (np.sqrt(squares), 1.0) if isinstance(normalize, str) else (sums, normalize)
    if isinstance(normalize, str) and precision.itemsize == 8:
        least, most = SAFE_SQUARES
        for unsafe, unit in (squares < least, LARGE_UNIT), (squares > most, SMALL_UNIT):
            if unsafe.any():
                sizes[unsafe] = np.sqrt(sums_in(unit)[1, unsafe]) / unit
    with np.errstate(divide="ignore", over="ignore"):
        factors = np.where((sizes == 0) & (squares == 0), 0, target / sizes)
    return np.where(np.isfinite(sizes) & np.isfinite(factors), factors, math.nan)


def factors_of_rows(
    block: Block, normalize: str | float, missing: float | None, precision: Dtype, locate: Locate
) -> Array:
    """For a block of whole rows."""

    def sums_in(unit: float) -> Array:
        sums = np.zeros((2, length(block)))
        add_row_sums(block, 0, missing, precision, unit, sums)
        return sums

    factors = row_factors(normalize, sums_in, precision)
    if (is_bad := np.isnan(factors)).any():
        _refuse_non_finite(block, missing, locate)
        raise without_factor(locate(int(is_bad.argmax()), 0))
    return factors


def without_factor(place: Place) -> InputError:
    return InputError(
        f"Row {place.row} of {place.label} cannot be normalised: its values sum to zero, or their "
        "size is beyond float64.",
        Wording("A number as {normalize} is meant for counts.", normalize=...),
    )


def _refuse_non_finite(block: Block, missing: float | None, locate: Locate) -> None:
    if (found := first_non_finite(block, missing)) is not None:
        value, line, entry = found
        raise non_finite_error(value, locate(line, entry))


class BlockSteps(NamedTuple):
    """The steps for the chosen features of one block, with the vectors cut to its lines."""

    axis: int
    precision: Dtype
    missing: float | None
    factors: Array | None
    log1p: bool
    limits: Array | None  # features x 5

    def applied(self, block: Block, locate: Locate) -> Block:
        result, fault = self._attempt(block)
        if fault:
            _refuse_non_finite(block, self.missing, locate)
            raise self._without_logarithm(block, locate)
        return result

    def _attempt(self, block: Block) -> tuple[Block, int]:
        reader, is_turned = _reader(block, self.axis, self.missing, self.precision)
        result: Block
        if isinstance(block, Compressed):
            start, stop = block.indptr[0], block.indptr[-1]
            values = np.empty(stop - start, self.precision)
            result = Compressed(
                values, block.indices[start:stop], block.indptr - start, block.width
            )
        else:
            values = np.empty(to_dense(block).size, self.precision)
            result = values.reshape((length(block), -1), order="F" if is_turned else "C")
        return result, reader.transform(self.factors, self.log1p, self.limits, values)

    def _without_logarithm(self, block: Block, locate: Locate) -> InputError:
        before = to_dense(self._replace(log1p=False, limits=None)._attempt(block)[0])
        line, entry = (int(index) for index in np.argwhere(before <= -1)[0])
        place, value = locate(line, entry), before[line, entry]
        normalised = "" if self.factors is None else " once it is normalised"
        cause = "{log1p} needs values above -1, but {} holds {:g} at {}{}."
        wording = Wording(cause, place.label, value, place, normalised, log1p=True)
        return InputError(wording, "Has it been scaled already?", "not finite", place)
