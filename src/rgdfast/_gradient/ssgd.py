"""Stochastic scaled gradient descent (Li and Jordan, 2023), on data that can be read again."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._gradient.sampling import Draw, RowSupply, row_orders, row_recipe
from rgdfast._gradient.scaled_gradient import initial_state, spherical_noise
from rgdfast._gradient.stochastic import DEFAULT_PASSES
from rgdfast._methods.driver import Iteration, Iterations, Run
from rgdfast._methods.generalized_davidson import pencil_errors
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.view_columns import ViewColumns
from rgdfast._operators.views import ViewMatrix, ViewPencil
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._prepare.options import Options
from rgdfast._prepare.preprocess import Preprocess

CHECK_PASSES = 2  # for the scores, and then their products with the columns


class ScaledDescent(NamedTuple):
    """The settings are `rgdfast.solvers.SSGD`'s."""

    step: float | None
    batch_size: int
    sampling: str
    average: bool | None
    noise: float
    center: bool

    @property
    def default_passes(self) -> int:
        return DEFAULT_PASSES

    def iterations(
        self, x: Table, y: Table, is_pencil: bool, start: Array | None, run: Run
    ) -> Iterations:
        options = Options(center=self.center)
        views = [
            ViewMatrix(ViewColumns(table, options, FLOAT64, run.context), False) for table in (x, y)
        ]
        rows, checks = max(x.shape[0], y.shape[0]), run.affords(2 + CHECK_PASSES)
        if checks or self.center:
            run.require(1 + 1 / rows)
            for view in views:
                view.data.measure()
        factors = [self._factors(views[1] if is_pencil else view) for view in views]
        stacked = factors[0] if is_pencil else np.concatenate(factors)
        point = run.rng.standard_normal(len(stacked)) if start is None else start[:, 0] / stacked
        split = None if is_pencil else x.shape[1]
        state = initial_state(
            point,
            split,
            stacked,
            quotient=False,
            step=self.step,
            batch_size=self.batch_size,
            segment_rows=rows // 8,
        )
        noise = spherical_noise(state, self.noise, run.rng) if self.noise else None
        supplies = self._supplies(views, factors, is_pencil, run)
        rows_in_a_pass = (x.stored + y.stored) / (x.shape[1] + y.shape[1])

        def spare_rows() -> int:
            spare = run.spare_passes - (CHECK_PASSES if checks else 0)
            return max(0, min(rows, int(spare * rows_in_a_pass + 1e-3)))

        run.require(1 / rows_in_a_pass)
        while count := spare_rows():
            for first, second in _in_step(supplies, count):
                state.feed(first, second, noise)
            if not _core.all_finite(state.arrays.vectors):
                refuse_non_finite(x, None, run.context)
                refuse_non_finite(y, None, run.context)
                raise ValueError("ssgd diverged: its iterate overflowed. Use a smaller step.")
            value, direction, residual = state.estimate()
            averages = self.step is None if self.average is None else self.average
            vector = (direction if averages else state.iterate)[:, None]
            values = np.array([value])
            found = Estimate(values, vector, residual * np.abs(values), is_measured=False)
            if checks and (residual < run.tol / 4 or not spare_rows()):
                found = _measured(views, vector, is_pencil)
            yield Iteration(found, 0, iterate=state.iterate[:, None])

    def _factors(self, view: ViewMatrix) -> Array:
        """What brings each column near 1, if the steps are ours to choose."""
        if self.step is not None:
            return np.ones(view.size)
        if view.data.columns is not None:
            sizes = view.data.columns.spread(self.center)
        else:
            sample = view.data.table.sample(1024).astype(FLOAT64)
            sizes = np.abs(np.nan_to_num(sample, posinf=0, neginf=0)).mean(axis=0)
        return 1 / np.where(sizes > 0, sizes, sizes.max() or 1)

    def _supplies(
        self, views: list[ViewMatrix], factors: list[Array], is_pencil: bool, run: Run
    ) -> list[RowSupply]:
        """Two views are drawn from in one order, and a pencil's two samples each in its own."""
        lines = min(run.context.block_lines(view.data.table, 0) for view in views)
        orders = [row_orders(view.data.rows, lines, self.sampling, run.rng) for view in views]
        if not is_pencil:
            orders = list(itertools.tee(orders[0]))
        supplies = []
        for view, factor, order in zip(views, factors, orders, strict=True):
            steps = Preprocess(
                pivot=view.data.centre if self.center else None,
                factor=factor if self.step is None else None,
            )
            supplies.append(
                RowSupply(view.data.table, row_recipe(steps, False), order, run.context)
            )
        return supplies


def _measured(views: list[ViewMatrix], vector: Array, is_pencil: bool) -> Estimate:
    if is_pencil:
        images, own = (view.images(view.scores(vector)) for view in views)
    else:
        images, own = ViewPencil(*views).apply(vector)
    values = (vector * images).sum(axis=0) / ((vector * own).sum() or 1)
    return Estimate(values, vector, pencil_errors(values, images, own))


def _in_step(supplies: list[RowSupply], count: int) -> Iterator[tuple[Draw, Draw]]:
    """Draws from both supplies, cut to the same lengths."""
    firsts, seconds = (supply.take(count) for supply in supplies)
    second = next(seconds)
    for first in firsts:
        while len(first.order):
            if not len(second.order):
                second = next(seconds)
            length = min(len(first.order), len(second.order))
            (own, first), (other, second) = first.split(length), second.split(length)
            yield own, other
