"""Oja's or Krasulina's rule over a stream, on rows centred and scaled by the running moments."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import Compressed, to_dense
from rgdfast._data.table import Table
from rgdfast._gradient.ascent import AscentState, starting_point
from rgdfast._gradient.oja import SampledAscent
from rgdfast._gradient.sampling import Draw, row_recipe
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._problems.streams.moments import Moments, all_rows, no_moments, weighted_blocks
from rgdfast._problems.streams.outliers import Batch, split_off_huge
from rgdfast._problems.streams.sketch import Sketch, least_width
from rgdfast._problems.streams.summary import PCASettings, PCASummary, pairs_of_rows
from rgdfast._runtime.context import Context

FAR_MEAN = 1e3  # deviations from zero, beyond which centring sparse rows implicitly loses digits
SAFE_SIZE = 1e20  # values between this and its inverse need no unit: their fourth powers are safe


@dataclass(frozen=True)
class OjaSummary(PCASummary):
    """Huge rows take no step. They are kept apart, and added to the answer at the end."""

    settings: PCASettings
    ordinary: Moments  # of the rows that took steps
    state: AscentState
    rows: int = 0  # likewise
    unit: float = 0.0  # a power of two near the first rows' size; 0 until they vary
    huge: Sketch | None = None

    @classmethod
    def empty(
        cls,
        settings: PCASettings,
        size: int,
        solver: SampledAscent,
        is_sparse: bool,
        context: Context,
    ) -> Self:
        # Spare vectors even for one component: without them its intervals cover too seldom.
        k = max(settings.k, 2) if solver.step is None else settings.k
        run = Run(context, FLOAT64, random_state=settings.seed)
        start = starting_point(None, size, solver.width(k, size, None), run)
        return cls(settings, no_moments(size), solver.initial_state(start, 1.0, is_sparse))

    @property
    def name(self) -> str:  # type: ignore[override]
        return "krasulina" if self.state.projects else "oja"

    @property
    def moments(self) -> Moments:  # type: ignore[override]
        return self.ordinary if self.huge is None else self.ordinary.merged(self.huge.moments)[0]

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        summary = replace(self, state=self.state.copy())
        lines = context.lines_in_a_block(8 * table.stored / table.shape[0])
        for piece, own in weighted_blocks(table, weights, context, lines):
            summary = summary._with_block(Batch(piece, own), context)
        if not _core.all_finite(summary.state.arrays.W):
            raise ValueError(f"{self.name} diverged: its iterate overflowed. Use a smaller step.")
        return summary

    def without_rows(self, context: Context) -> Self:
        return self if self.huge is None else replace(self, huge=self.huge.without_rows(context))

    def _with_block(self, block: Batch, context: Context) -> Self:
        """It changes the state in place."""
        k, center, scale, _ = self.settings
        split = split_off_huge(block, self.ordinary, self.rows, center, scale, context)
        huge = self.huge
        for rows in split.huge:
            unscaled = self.settings._replace(scale=False)
            huge = huge or Sketch.empty(unscaled, self.state.size, least_width(k))
            huge = huge.absorbed(*rows, context.aside())
        if split.ordinary is None:
            return replace(self, huge=huge)
        factors = split.moments.scales(scale)[1]
        unit = self.unit or self._unit_for(split.moments.columns.spread(center) * factors)
        self.state.feed(_draw(split.ordinary, split.moments, center, factors / (unit or 1)))
        count = self.rows + split.ordinary.table.shape[0]
        return replace(self, ordinary=split.moments, rows=count, unit=unit, huge=huge)

    def _unit_for(self, sizes: Array) -> float:
        size = float(sizes.max())
        if self.state.step or 1 / SAFE_SIZE < size < SAFE_SIZE:
            return 1.0
        return 2.0 ** math.frexp(size)[1] if size else 0.0

    def eigenpairs(self, settings: PCASettings, run: Run) -> Estimate:
        found = self.state.estimate(run).times(self.rows * self.unit**2)
        if self.huge is None:
            return found.first(settings.k)
        # The scatter is about V diag(t) V', plus the huge rows' own, plus that between the two.
        old_scales = self.ordinary.scales(settings.scale)[0]
        ordinary = (found.vectors * np.sqrt(found.values.clip(0))).T * old_scales
        moments, between = self.ordinary.merged(self.huge.moments)
        mean_row = between if settings.center else self.huge.moments.mean_row
        rows = np.vstack([ordinary, self.huge.rows, mean_row]) * moments.scales(settings.scale)[1]
        both = pairs_of_rows(rows, settings.k, run)
        return both._replace(errors=found.errors[: settings.k], is_measured=False)


def _draw(rows: Batch, moments: Moments, center: bool, factors: Array) -> Draw:
    block, columns = all_rows(rows.table), moments.columns
    if ((columns.size > FAR_MEAN * columns.deviation) & (moments.squares > 0)).any():
        block = to_dense(block)
    is_sparse = isinstance(block, Compressed)
    steps = Preprocess.about(
        columns.mean if center else None,
        FLOAT64,
        is_sparse,
        factor=None if (factors == 1).all() else factors,
        root=None if rows.weights is None else np.sqrt(rows.weights),
    )
    return row_recipe(steps, is_sparse).draw(block, 0)
