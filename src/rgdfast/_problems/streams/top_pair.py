"""SSGD or the running-quotient step over a stream of two views, side by side."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import to_dense
from rgdfast._data.table import Table
from rgdfast._data.views import rows_in
from rgdfast._methods.averaging import joined
from rgdfast._methods.scaled_gradient import ScaledGradientState, initial_state
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.samples import RowRecipe
from rgdfast._passes.loader import Recipe
from rgdfast._problems.cca import Canonical
from rgdfast._problems.streams.moments import Moments, centred, moments_of, no_moments
from rgdfast._problems.streams.summary import Summary
from rgdfast._runtime.context import Context


@dataclass(frozen=True)
class TopPairSummary(Summary):
    moments: Moments
    state: ScaledGradientState
    split: int

    @classmethod
    def empty(cls, size: int, split: int, quotient: bool, seed: int) -> Self:
        start = np.random.default_rng(seed).standard_normal(size)
        return cls(
            no_moments(size),
            initial_state(start, split, np.ones(size), quotient, None, None),
            split,
        )

    @property
    def name(self) -> str:  # type: ignore[override]
        return "quotient" if self.state.quotient else "ssgd"

    def batch_rows(self) -> int:
        return 256

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        moments = self.moments
        state = self.state.copy()
        for row, stored in context.scan(table, lines=context.lines_in_a_block(8 * table.shape[1])):
            block, was_idle = to_dense(stored), moments.scales(True)[1] == 0
            is_first = not moments.weight
            moments = moments.merged(
                moments_of(centred(rows_in(block, table, row), None, context))
            )[0]
            scales, factors = moments.scales(True)
            # A column that has not varied yet has had no scale, so its entry is simply kept.
            state.factors = np.where(was_idle | is_first, 1 / scales, state.factors)
            state.rescale(1 / scales)
            mean = moments.columns.mean
            first, second = (
                RowRecipe(Recipe(FLOAT64, mean[part], factors[part]), None).draw(block[:, part], 0)
                for part in (slice(self.split), slice(self.split, None))
            )
            state.feed(first, second)
        if not _core.all_finite(state.arrays.vectors):
            raise ValueError(f"{self.name} diverged: its iterate overflowed.")
        return replace(self, moments=moments, state=state)

    def canonical(self, scale: Array) -> Canonical:
        """The top pair, for columns divided by `scale`."""
        state, split = self.state, self.split
        whole, (value, _, residual) = joined(state.after_burn_in()), state.estimate()
        if not whole.steps:
            raise ValueError(f"solver={self.name!r} needs at least {2 * state.batch_size} samples.")
        weights, covariances = whole.visited / whole.steps * (self.moments.scales(True)[1] > 0)
        # The two parts of an eigenvector have the same variance, so they share one factor.
        variance = float((weights * covariances).sum()) / 2
        gain = variance**-0.5 if variance > 0 else 0.0
        if value < 0:
            weights[split:], covariances[split:] = -weights[split:], -covariances[split:]
        values = np.array([min(abs(value), 1)])
        pairs = Estimate(
            values, (weights * scale * gain)[:, None], residual * values, is_measured=False
        )
        return Canonical(pairs, (covariances / scale * gain)[:, None], None, None)
