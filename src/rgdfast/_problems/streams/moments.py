"""Running means and variances, merged by Chan, Golub and LeVeque's formula."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._data.blocks import Block
from rgdfast._data.table import Table
from rgdfast._data.views import rows_in
from rgdfast._prepare.options import Options, sample_count
from rgdfast._prepare.rank import Rounding
from rgdfast._prepare.standardised import Columns, Standardised, column_scales
from rgdfast._rounding import QR_ROUNDINGS
from rgdfast._runtime.context import Context

UNDERFLOWS = 1e-150  # the square of less is lost in float64
TOO_SMALL = UNDERFLOWS * 1e15  # a column of this size may vary by no more than that
# In a column of zeros whose earlier values are being forgotten, the mean falls as the square of the
# deviation. It is below this by the time that the column is too small.
FADED_MEAN = 1e-200


@dataclass(frozen=True)
class Moments:
    weight: float
    origin: Array  # the mean is origin + shift
    shift: Array
    squares: Array  # about the mean
    rounding: Array  # the coarsest relative spacing that each column has arrived in
    concentration: float = 0.0  # the sum of the rows' squared shares of the weight

    @property
    def count(self) -> float:
        """How many rows the weights stand for."""
        return self.weight if self.weight >= 2 else sample_count(1.0, self.concentration)

    @property
    def divisor(self) -> float:
        """What takes the scatter matrix to the covariance."""
        return self.weight * (self.count - 1) / self.count

    @property
    def columns(self) -> Columns:
        return Columns(self.origin, self.shift, np.sqrt(self.squares / (self.weight or 1)))

    @property
    def mean_row(self) -> Array:
        """The row whose outer product takes the scatter about the mean to that about zero."""
        return self.columns.mean * math.sqrt(self.weight)

    @property
    def spacing_once_factored(self) -> Array:
        """`rounding`, with what QR, or any rotation of the centred rows, adds to it."""
        # It moves |Z v| by c eps sum_j |v_j| s_j, whose square is at most d (c eps)^2 sum_j v_j^2 s_j^2.
        # A grid adds a twelfth of its squared spacing.
        columns = self.columns
        added = math.sqrt(12 * len(self.origin)) * QR_ROUNDINGS * EPS[FLOAT64] * columns.deviation
        return np.hypot(self.rounding, added / np.where(added > 0, columns.size, 1))

    def decayed(self, factor: float) -> "Moments":
        return replace(self, weight=self.weight * factor, squares=self.squares * factor)

    def moved(self, offset: Array) -> "Moments":
        """Of the rows plus `offset`."""
        total = self.origin + offset
        taken = total - self.origin  # Knuth's two-sum finds what that addition has rounded off
        lost = (self.origin - (total - taken)) + (offset - taken)
        origin, shift = _about_the_mean(total, self.shift + lost)
        return replace(self, origin=origin, shift=shift)

    def merged(self, other: "Moments") -> tuple["Moments", Array]:
        """Both together, and the row whose outer product is the scatter between the two groups."""
        if not (self.weight and other.weight):
            return (self if self.weight else other), np.zeros(len(self.origin))
        weight = self.weight + other.weight
        ours, theirs = self.weight / weight, other.weight / weight
        difference = other.columns.mean_less(self.origin) - self.shift
        between = difference * math.sqrt(ours * theirs * weight)
        with np.errstate(over="ignore"):
            squares = self.squares + other.squares + between * between
            if not math.isfinite(squares.sum()):
                raise ValueError(
                    "These rows are so far from the others that float64 cannot hold the square of "
                    "the distance. Change their units."
                )
        origin, shift = _about_the_mean(self.origin, self.shift + difference * theirs)
        rounding = np.maximum(self.rounding, other.rounding)
        concentration = ours**2 * self.concentration + theirs**2 * other.concentration
        return Moments(weight, origin, shift, squares, rounding, concentration), between

    def scales(self, scale: bool) -> tuple[Array, Array]:
        """What each column is divided by, and the factor that does it: zero if it is constant."""
        if not scale or self.count <= 1:
            return np.ones(len(self.origin)), np.ones(len(self.origin))
        scales, varies = column_scales(self.columns, True, self.count)
        varies &= scales > UNDERFLOWS  # or forgetting has taken all that float64 can hold of it
        scales = np.where(varies, scales, 1.0)
        return scales, varies / scales

    def trace(self, center: bool, factors: Array) -> float:
        """Of the scatter matrix of the columns times `factors`."""
        return self.weight * float(np.square(self.columns.spread(center) * factors).sum())

    def column_rounding(self, center: bool, factors: Array, spacing: Array, rows: int) -> Rounding:
        """Of the columns times `factors`. Batches are centred first, so they have no offset."""
        variances = np.square(self.columns.spread(center) * factors)
        return Rounding.of(variances, self.columns.size * factors, spacing, rows, 0 * factors)

    def require_no_underflow(self, needs_every_column: bool, forgets: bool) -> None:
        """A batch's squares are summed in units of its largest column, or else of 1."""
        sizes, largest = self.columns.size, float(self.columns.deviation.max())
        is_lost = (sizes > 0) & (sizes < TOO_SMALL * max(largest, 1))
        if forgets:
            is_lost &= np.abs(self.origin) > FADED_MEAN
        if is_lost.any() and (needs_every_column or largest < TOO_SMALL):
            raise ValueError(
                f"Column {is_lost.argmax()} is so small, or so small beside the others, that "
                "float64 cannot hold its square. Change its units."
            )


def _about_the_mean(origin: Array, shift: Array) -> tuple[Array, Array]:
    """The origin moves to the mean, and the shift keeps what that addition rounds off."""
    mean = origin + shift
    return mean, shift - (mean - origin)


def no_moments(size: int) -> Moments:
    origin, shift, squares, rounding = np.zeros((4, size))
    return Moments(0.0, origin, shift, squares, rounding)


def weighted_blocks(
    table: Table, weights: Array | None, context: Context, lines: int | None = None
) -> Iterator[tuple[Table, Array | None]]:
    """One pass: each block of rows that has any weight, in memory, with its weights."""
    for first, block in context.scan(table, lines=lines):
        piece = rows_in(block, table, first)
        own = None if weights is None else weights[first : first + piece.shape[0]]
        if own is None or own.any():
            yield piece, own


def all_rows(table: Table) -> Block:
    return table.read(0, 0, table.shape[0])


def centred(
    table: Table, weights: Array | None, context: Context, precision: Dtype = FLOAT64
) -> Standardised:
    """A batch about its own mean."""
    return Standardised(table, Options(weights=weights), precision, context)


def scatter_rows(batch: Standardised, block: Block, first: int = 0) -> Array:
    """A block of a measured batch, as rows whose Gram matrix is their part of its scatter."""
    return batch.preprocess.dense(block, first) * (batch.unit * math.sqrt(batch.count / batch.rows))


def trace_of(batch: Standardised) -> float:
    """Of a measured batch's scatter. One too large to square is refused; a tiny one adds nothing."""
    return batch.total_variance(1) if batch.unit > UNDERFLOWS else 0.0


def moments_of(batch: Standardised) -> Moments:
    columns = batch.measure()
    # A batch's own origin may be one of its rows.
    (origin, shift), deviation = _about_the_mean(columns.origin, columns.shift), columns.deviation
    squares = np.square(deviation) * batch.count if trace_of(batch) else np.zeros(len(origin))
    rounding = np.broadcast_to(batch.table.schema.spacing, len(origin)).copy()
    weights, concentration = batch.options.weights, 1 / batch.rows
    if weights is not None:
        concentration = float(np.square(weights / batch.count).sum())
    return Moments(batch.count, origin, shift, squares, rounding, concentration)
