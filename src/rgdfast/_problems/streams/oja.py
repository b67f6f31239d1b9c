"""A per-sample state over a stream, on rows centred and scaled by the running moments."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import to_dense
from rgdfast._data.table import Table
from rgdfast._data.views import rows_in
from rgdfast._methods.ascent import AscentState, starting_point
from rgdfast._methods.driver import Run
from rgdfast._methods.oja import SampledAscent
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.preprocess import Preprocess
from rgdfast._operators.samples import RowRecipe, row_recipe
from rgdfast._problems.streams.moments import Moments, centred, moments_of, no_moments
from rgdfast._problems.streams.summary import PCASettings, Summary
from rgdfast._runtime.context import Context


def running_rows(
    table: Table, moments: Moments, center: bool, factors: Array, weights: Array | None
) -> RowRecipe:
    root = None if weights is None else np.sqrt(weights)
    centre, factor = (
        moments.columns.mean if center else None,
        None if (factors == 1).all() else factors,
    )
    steps = Preprocess.about(centre, FLOAT64, table.is_sparse, factor=factor, root=root)
    return row_recipe(steps, table.is_sparse)


@dataclass(frozen=True)
class OjaSummary(Summary):
    settings: PCASettings
    moments: Moments
    state: AscentState
    rows: int = 0
    unit: float = 0.0  # a power of two near the first rows' size; 0 until they vary

    @classmethod
    def empty(
        cls,
        settings: PCASettings,
        size: int,
        solver: SampledAscent,
        is_sparse: bool,
        context: Context,
    ) -> Self:
        run = Run(context, FLOAT64, random_state=settings.seed)
        # Spare vectors even for one component: without them its intervals cover too seldom.
        start = starting_point(
            None, size, solver.width(max(settings.k, 1 + (solver.step is None)), size, None), run
        )
        return cls(settings, no_moments(size), solver.initial_state(start, 1.0, is_sparse))

    @property
    def name(self) -> str:  # type: ignore[override]
        return "krasulina" if self.state.projects else "oja"

    def batch_rows(self) -> int:
        return max(256, len(self.state.arrays.W))

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        moments, unit = self.moments, self.unit
        state = self.state.copy()
        for first, block in context.scan(
            table, lines=context.lines_in_a_block(8 * table.stored / table.shape[0])
        ):
            piece = rows_in(block, table, first)
            own = None if weights is None else weights[first : first + piece.shape[0]]
            if own is None or own.any():
                moments = moments.merged(moments_of(centred(piece, own, context)))[0]
            factors = moments.scales(self.settings.scale)[1]
            if not unit:
                columns = moments.columns
                size = (
                    (columns.deviation if self.settings.center else columns.size) * factors
                ).max()
                unit = (
                    1.0
                    if state.step or 1e-20 < size < 1e20
                    else size and 2.0 ** math.frexp(size)[1]
                )
            if (moments.columns.size > 1e3 * moments.columns.deviation)[moments.squares > 0].any():
                block = to_dense(block)  # centring sparse rows implicitly would cancel their digits
                piece = rows_in(block, table, first)
            rows = running_rows(piece, moments, self.settings.center, factors / (unit or 1), own)
            state.feed(rows.draw(block, 0))
        if not _core.all_finite(state.arrays.W):
            raise ValueError(f"{self.name} diverged: its iterate overflowed. Use a smaller step.")
        return replace(
            self, moments=moments, state=state, rows=self.rows + table.shape[0], unit=unit
        )

    def eigenpairs(self, run: Run, context: Context) -> Estimate:
        pairs = self.state.estimate(run).first(self.settings.k)
        to_scatter = self.rows * self.unit**2
        return pairs._replace(values=pairs.values * to_scatter, errors=pairs.errors * to_scatter)
