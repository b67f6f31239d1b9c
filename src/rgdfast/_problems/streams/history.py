"""History PCA (Yang, Hsieh and Wang, 2018): the top of the scatter matrix, in d x p numbers.

Each batch B is added to the summary F F', and two steps of subspace iteration cut the sum back to
p columns. The paper takes the SVD of the last product; the Nystrom form used here also recovers a
direction that the old summary had only a little of.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._methods.driver import Run
from rgdfast._methods.singular import singular_pairs
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import Covariance
from rgdfast._passes.thin import combine, extend_basis, inner, norms, random_columns
from rgdfast._problems.streams.moments import (
    Moments,
    centred,
    moments_of,
    no_moments,
    trace_of,
    weighted_blocks,
)
from rgdfast._problems.streams.sketch import least_width
from rgdfast._problems.streams.summary import FEWEST_IN_A_BATCH, PCASettings, PCASummary, Summary
from rgdfast._rounding import EQUAL_VALUES
from rgdfast._runtime.context import Context

FRESH = 8  # random columns in each update, which look for new directions
WORKING_BYTES = 8 * 8  # for each number in F: its copies during an update
STEPS = 2  # of subspace iteration in an update; twice as many from a random start
ROWS_IN_AN_UPDATE = 4096  # at most, unless the summary is very wide


@dataclass(frozen=True)
class History(PCASummary):
    settings: PCASettings
    moments: Moments
    factor: Array  # F, in the data's units
    dropped: float = 0.0  # the sum of the largest eigenvalue cut off at each update
    updates: int = 0

    name = "history"

    @classmethod
    def empty(cls, settings: PCASettings, size: int, context: Context) -> Self:
        width = min(size, _core.padded(least_width(settings.k), 8))
        context.require(
            WORKING_BYTES * size * width, f"A {size} x {width} summary", "Ask for fewer components."
        )
        return cls(settings, no_moments(size), np.zeros((size, width)))

    def batch_rows(self, affordable: int) -> int:
        return min(8 * self.factor.shape[1], max(affordable, FEWEST_IN_A_BATCH))

    def decayed(self, factor: float) -> Self:
        scaled = self.factor * math.sqrt(factor)
        return replace(
            self, moments=self.moments.decayed(factor), factor=scaled, dropped=self.dropped * factor
        )

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        history, lines = self, max(ROWS_IN_AN_UPDATE, 8 * self.factor.shape[1])
        for piece, own in weighted_blocks(table, weights, context, lines):
            history = history._with_batch(Covariance(centred(piece, own, context.aside())))
        return history

    def _with_batch(self, batch: Covariance) -> Self:
        own = moments_of(batch.data)
        moments, between = self.moments.merged(own)
        known = np.column_stack([self.factor, between if self.settings.center else own.mean_row])
        trace = trace_of(batch.data)
        return self._cut(moments, known, lambda block: batch.apply(block) * trace, batch.context)

    def merged(self, other: Summary, context: Context) -> Self:
        if not isinstance(other, History):
            raise ValueError("A stream that is solved by 'history' merges only with another.")
        moments, between = self.moments.merged(other.moments)
        known = np.column_stack([self.factor, other.factor, between * self.settings.center])
        both = replace(self, dropped=self.dropped + other.dropped)
        return both._cut(moments, known, None, context)

    def _cut(
        self,
        moments: Moments,
        known: Array,
        batch: Callable[[Array], Array] | None,
        context: Context,
    ) -> Self:
        """The top of known known' + batch, in the present scales."""
        size, width = self.factor.shape
        scales, factors = (vector[:, None] for vector in moments.scales(self.settings.scale))
        # Units in which the trace is 1, so that nothing overflows when it is squared.
        sizes = moments.columns.spread(self.settings.center)
        unit = float(np.hypot.reduce(sizes * factors[:, 0])) * math.sqrt(moments.weight) or 1.0
        factors = factors / unit
        known = known * factors
        rng = np.random.default_rng([self.settings.seed, self.updates])
        # Start from the columns of F, and of the other summary if there is one; the rest at random.
        count = min(size, width + FRESH if batch else known.shape[1])
        images = random_columns(size, count, rng).astype(FLOAT64)
        held = np.flatnonzero(norms(known[:, : width if batch else count]))
        images[:, held] = known[:, held]
        for _ in range(STEPS if self.updates else 2 * STEPS):
            basis = images
            extend_basis(basis, 0, rng, context)
            images = combine(known, inner(known, basis, context), context)
            if batch is not None:
                images += batch(basis * factors) * factors
        factor = _nystrom(basis, images, context)
        rest = float(norms(factor[:, width : width + 1]).sum()) * unit
        return replace(
            self,
            moments=moments,
            factor=factor[:, :width] * (scales * unit),
            dropped=self.dropped + rest**2,
            updates=self.updates + 1,
        )

    def eigenpairs(self, settings: PCASettings, run: Run) -> Estimate:
        k, factors = settings.k, self.moments.scales(settings.scale)[1]
        advice = "Its summary of the rows is approximate. Call fit to start afresh, exactly."
        singular, axes, _ = singular_pairs(self.factor * factors[:, None], k, run)
        errors = np.full(k, self.dropped)
        return Estimate(singular[:k] ** 2, axes, errors, is_measured=False, advice=advice)


def _nystrom(basis: Array, images: Array, context: Context) -> Array:
    """F with orthogonal columns, longest first, for which F F' = A Q (Q'A Q)^+ Q'A."""
    H = inner(basis, images, context)
    values, axes = _core.eigh((H + H.T) / 2, len(H))
    whitening = axes / np.sqrt(np.where(values > EQUAL_VALUES * values[0], values, np.inf))
    factor = combine(images, whitening, context)
    return combine(factor, _core.eigh(inner(factor, factor, context), len(H))[1], context)
