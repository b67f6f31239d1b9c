"""Frequent Directions (Liberty, 2013): a few rows B whose Gram matrix is close to the scatter S.

New rows are stacked under B, and the stack is cut back to its top `width` directions. With d the
largest squared singular value that a cut drops, 0 <= S - B'B <= sum(d) I, in any order of rows.

The lower half of what is kept also loses d. That makes room for a direction that arrives a little
at a time, and keeps sum(d) below trace(S) / (width / 2). The upper half is left whole (Desai,
Ghashami and Phillips, 2016), so that the top variances are not biased by it.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table, spans
from rgdfast._methods.dense import top_pairs
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import Dual
from rgdfast._passes.thin import combine
from rgdfast._prepare.options import Options
from rgdfast._prepare.standardised import Standardised
from rgdfast._problems.streams.factors import principal_factor
from rgdfast._problems.streams.moments import (
    Moments,
    all_rows,
    centred,
    moments_of,
    no_moments,
    scatter_rows,
    trace_of,
    weighted_blocks,
)
from rgdfast._problems.streams.scatter import Scatter, scatter_bytes
from rgdfast._problems.streams.summary import PCASettings, PCASummary, Summary, pairs_of_rows
from rgdfast._rounding import ARITHMETIC, DEFAULT_TOL
from rgdfast._runtime.context import Context
from rgdfast._runtime.costs import gram_bytes
from rgdfast._runtime.limits import format_bytes

# For each number in B: itself before, during and after a batch, and copies of the new rows as they
# wait, are centred and are stacked.
WORKING_BYTES = 12 * 8
SPARE_ROWS = 16


def least_width(k: int) -> int:
    """The k wanted directions have to be in the upper half."""
    return k + max(k, SPARE_ROWS)


def least_sketch_bytes(k: int, size: int) -> int:
    width = least_width(k)
    return max(WORKING_BYTES * size * width, gram_bytes(2 * width + 1))


@dataclass(frozen=True)
class Sketch(PCASummary):
    settings: PCASettings
    moments: Moments
    width: int
    rows: Array  # B, in the data's units
    factors: Array  # that the columns were multiplied by at the last cut
    bound: float = 0.0  # on S - B'B, for the columns times those factors

    name = "sketch"

    @classmethod
    def empty(cls, settings: PCASettings, size: int, width: int) -> Self:
        return cls(settings, no_moments(size), width, np.zeros((0, size)), np.ones(size))

    @classmethod
    def widest(cls, settings: PCASettings, size: int, context: Context) -> Self:
        """In half of the memory: the rows that it takes over from have the other half."""
        affordable = context.memory // 2 // (WORKING_BYTES * size)
        # A cut decomposes the Gram matrix of 2 width + 1 rows.
        largest_gram = min(math.isqrt(context.memory // gram_bytes(1)), _core.LARGEST_EIGENPROBLEM)
        width = min(affordable, (largest_gram - 1) // 2)
        return cls.empty(settings, size, max(width, least_width(settings.k)))

    def batch_rows(self, affordable: int) -> int:
        return self.width

    @property
    def depth(self) -> int:
        """The most new rows that are stacked under B before a cut."""
        return self.width

    def without_rows(self, context: Context) -> Self:
        return replace(self, rows=principal_factor(self.rows, context))

    def decayed(self, factor: float) -> Self:
        rows, bound = self.rows * math.sqrt(factor), self.bound * factor
        return replace(self, moments=self.moments.decayed(factor), rows=rows, bound=bound)

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        sketch, moments, count = self, self.moments, 0
        new: list[Array] = []
        lines = min(self.depth, context.lines_in_a_block(8 * table.shape[1]))
        for piece, own in weighted_blocks(table, weights, context, lines):
            if count + piece.shape[0] > self.depth:
                sketch, new, count = sketch._with_rows(moments, new, context), [], 0
            batch = centred(piece, own, context.aside())
            moments, between = moments.merged(moments_of(batch))
            new += [between[None], scatter_rows(batch, all_rows(piece))]
            count += piece.shape[0]
        return sketch._with_rows(moments, new, context)

    def merged(self, other: Summary, context: Context) -> Summary:
        if isinstance(other, Scatter):
            both = self._with_group(other.moments, other.square_root(), context)
            rounding = float((other.noise * both.factors**2).max())
            return replace(both, bound=both.bound + rounding)
        if isinstance(other, Sketch):
            both = self._with_group(other.moments, other.rows, context)
            return replace(both, bound=both.bound + other._bound_for(both.factors))
        return other.merged(self, context)

    def _bound_for(self, factors: Array) -> float:
        """|D E D| <= max(D)^2 |E|, where D takes the columns to these factors."""
        if not self.bound:
            return 0.0
        ratios = factors / np.where(self.factors > 0, self.factors, np.inf)
        return self.bound * float(ratios.max()) ** 2

    def _with_group(self, own: Moments, rows: Array, context: Context) -> Self:
        """With a group that has these moments, and whose scatter is rows'rows."""
        moments, between = self.moments.merged(own)
        sketch, rows = self, np.vstack([between, rows])
        for lines in spans(0, len(rows), self.depth + 1):
            sketch = sketch._with_rows(moments, [rows[lines]], context)
        return sketch

    def _with_rows(self, moments: Moments, new: list[Array], context: Context) -> Self:
        """`moments` include the new rows'."""
        factors = moments.scales(self.settings.scale)[1]
        stack, bound = np.vstack([self.rows, *new]), self._bound_for(factors)
        if len(stack) > self.width:
            scaled = stack * factors if self.settings.scale else stack
            weights, dropped = _cut(scaled, self.width, self.settings.k, context)
            stack, bound = combine(stack.T, weights, context).T, bound + dropped
        return replace(self, moments=moments, rows=stack, factors=factors, bound=bound)

    def eigenpairs(self, settings: PCASettings, run: Run) -> Estimate:
        factors = self.moments.scales(settings.scale)[1]
        rows = self.rows if settings.center else np.vstack([self.rows, self.moments.mean_row])
        found = pairs_of_rows(rows * factors, settings.k, run)
        advice = (
            f"memory held only {self.width} directions of the rows. The exact answer needs "
            f"{format_bytes(scatter_bytes(len(factors)))}, or `PCA` on data that can be read again."
        )
        return found._replace(errors=found.errors + self._bound_for(factors), advice=advice)


def _cut(rows: Array, width: int, k: int, context: Context) -> tuple[Array, float]:
    """The combinations of the rows to keep, and a bound on what their Gram matrix then lacks."""
    values, left = _left_pairs(rows, width + 1, k, context)
    dropped, half = max(float(values[width]), 0.0), width // 2
    if dropped:  # s_i^2 <- s_i^2 - d
        left[:, half:] *= np.sqrt(1 - dropped / np.maximum(values[half:], dropped))
    rounding = 2 * ARITHMETIC * float(values[0])  # in the Gram matrix, and in combining the rows
    return left[:, :width], dropped + rounding


def _left_pairs(rows: Array, count: int, k: int, context: Context) -> tuple[Array, Array]:
    """The top pairs of rows rows'. The first k are resolved, however far they are below the first."""
    data = Standardised(ArrayTable(rows), Options(center=False), FLOAT64, context.aside())
    gram = Dual(data).gram(FLOAT64).matrix
    shares, left = top_pairs(gram, count, context)
    values = shares * trace_of(data)
    clear = int((DEFAULT_TOL[FLOAT64] * shares >= ARITHMETIC * shares[0]).sum())
    if clear >= k:
        return values, left
    # The others are the top pairs of what the clear ones leave.
    left = top_pairs(gram, len(gram), context)[1]
    rest = combine(rows.T, left[:, clear:], context).T
    values[clear:], rotation = _left_pairs(rest, count - clear, k - clear, context)
    return values, np.hstack([left[:, :clear], combine(left[:, clear:], rotation, context)])
