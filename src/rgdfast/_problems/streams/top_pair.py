"""SSGD or the running-quotient step over a stream of two views, side by side."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import to_dense
from rgdfast._data.table import Table
from rgdfast._data.views import densified
from rgdfast._gradient.averaging import joined
from rgdfast._gradient.sampling import RowRecipe
from rgdfast._gradient.scaled_gradient import ScaledGradientState, initial_state
from rgdfast._methods.verdict import Estimate
from rgdfast._passes.loader import Recipe
from rgdfast._problems.cca.canonical import Canonical
from rgdfast._problems.streams.moments import Moments, all_rows, no_moments, weighted_blocks
from rgdfast._problems.streams.outliers import Batch, split_off_huge
from rgdfast._problems.streams.summary import Summary
from rgdfast._runtime.context import Context

SIGNIFICANT = 5  # standard errors, each 1 / sqrt(n), that a correlation has to be from zero


@dataclass(frozen=True)
class TopPairSummary(Summary):
    """Huge rows are left out, of the moments too: in O(d) memory they cannot be added back."""

    moments: Moments
    state: ScaledGradientState
    split: int

    @classmethod
    def empty(cls, size: int, split: int, quotient: bool, seed: int) -> Self:
        start = np.random.default_rng(seed).standard_normal(size)
        return cls(
            no_moments(size),
            initial_state(
                start, split, np.ones(size), quotient=quotient, step=None, batch_size=None
            ),
            split,
        )

    @property
    def name(self) -> str:  # type: ignore[override]
        return "quotient" if self.state.quotient else "ssgd"

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        moments, state = self.moments, self.state.copy()
        lines = context.lines_in_a_block(8 * table.shape[1])
        for piece, _ in weighted_blocks(densified(table), None, context, lines):
            seen = round(moments.weight)
            split = split_off_huge(Batch(piece, None), moments, seen, True, True, context)
            if split.ordinary is not None:
                block = to_dense(all_rows(split.ordinary.table))
                self._feed(state, block, moments, split.moments)
            moments = split.moments
        if not _core.all_finite(state.arrays.vectors):
            raise ValueError(f"{self.name} diverged: its iterate overflowed.")
        return replace(self, moments=moments, state=state)

    def _feed(
        self, state: ScaledGradientState, block: Array, before: Moments, after: Moments
    ) -> None:
        scales, factors = after.scales(True)
        # A column that has not varied yet has had no scale, so its entry is simply kept.
        had_scale = (before.scales(True)[1] > 0) & (before.weight > 0)
        state.factors = np.where(had_scale, state.factors, 1 / scales)
        state.rescale(1 / scales)
        mean = after.columns.mean
        first, second = (
            RowRecipe(Recipe(FLOAT64, mean[part], factors[part]), None).draw(block[:, part], 0)
            for part in (slice(self.split), slice(self.split, None))
        )
        state.feed(first, second)

    @property
    def fewest_rows(self) -> int:
        """For one step. SSGD takes two independent batches."""
        return self.state.batch_size * (1 if self.state.quotient else 2)

    @property
    def has_found_a_pair(self) -> bool:
        """If not, the iterate is on a plateau, where it may move too slowly to be seen moving."""
        correlation = abs(self.state.estimate()[0])
        return correlation * math.sqrt(self.moments.count) > SIGNIFICANT

    def canonical(self, scale: Array) -> Canonical:
        """The top pair, for columns divided by `scale`."""
        state, split = self.state, self.split
        whole = joined(state.after_burn_in())
        value, _, residual = state.estimate()
        weights, covariances = whole.visited / whole.steps * (self.moments.scales(True)[1] > 0)
        # The two parts of an eigenvector have the same variance, so they share one factor.
        variance = float((weights * covariances).sum()) / 2
        gain = variance**-0.5 if variance > 0 else 0.0
        if value < 0:
            weights[split:], covariances[split:] = -weights[split:], -covariances[split:]
        values = np.array([min(abs(value), 1.0)])
        pairs = Estimate(
            values, (weights * scale * gain)[:, None], residual * values, is_measured=False
        )
        return Canonical(pairs, (covariances / scale * gain)[:, None], None, None)
