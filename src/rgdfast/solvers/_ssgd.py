"""Stochastic scaled gradient descent (Li and Jordan, 2023)."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdfast import _checks, _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._operators.preparation import Preparation
from rgdfast._operators.samples import SAMPLINGS, RowRecipe, RowSupply, row_orders
from rgdfast._operators.views import View, ViewPencil
from rgdfast._runtime.resources import Resources
from rgdfast._sources.faults import refuse_non_finite
from rgdfast._sources.joined import require_same_rows
from rgdfast._sources.opening import open_source
from rgdfast._sources.passes import Recipe
from rgdfast._sources.source import Source, precision_for
from rgdfast.solvers._base import checked_start
from rgdfast.solvers._driver import Pairs, Result, Run, Snapshot
from rgdfast.solvers._pencil import pencil_errors
from rgdfast.solvers._scaled_walk import spherical_noise, start_walk

DEFAULT_PASSES = 20
CHECK_PASSES = 2


@dataclass(frozen=True)
class SSGD:
    """v <- unit(v + step ((v'B~ v) A~ v - (v'A~ v) B~ v + noise)), with A~ and B~ independent.

    It finds the top vector of A v = t B v in O(d) a step. A numeric `step` with `batch_size=1`
    is the published rule.

    Parameters
    ----------
    step : float, optional
        A constant step. By default the columns are brought to the same size, and step t is
        2 / (rms(gradient) t^0.67).
    batch_size : int
        Rows for A~, and as many again for B~.
    sampling : "shuffle", "replacement" or "order"
    average : bool
        Whether to return the mean of the iterates after a burn-in of about a quarter of them.
    noise : float
        The radius of the spherical noise, which helps to leave a saddle.
    center : bool
        Whether to take off the columns' means, at the cost of a pass. The paper does not.
    """

    step: float | None = None
    batch_size: int = 64
    sampling: str = "shuffle"
    average: bool = True
    noise: float = 0.0
    center: bool = False

    def __post_init__(self) -> None:
        if self.step is not None:
            _checks.number("step", self.step)
        _checks.integer("batch_size", self.batch_size)
        _checks.choice("sampling", self.sampling, SAMPLINGS)
        _checks.number("noise", self.noise, zero=True)
        _checks.flag("average", self.average)
        _checks.flag("center", self.center)

    def solve(
        self,
        X: Any,
        Y: Any = None,
        k: int = 1,
        *,
        pencil: bool = False,
        start: Any = None,
        tol: float | None = None,
        max_passes: float | None = None,
        random_state: Any = 0,
        callback: Callable[[Snapshot], object] | None = None,
        n_threads: int | None = None,
    ) -> Result:
        """The top canonical pair of two views, as one stacked unit vector.

        The views may also be given together, as ``solve((X, Y))``. With ``pencil=True``, X and Y are
        instead samples of rows for A = X'X / len(X) and B = Y'Y / len(Y). The other arguments are
        those of every solver's `solve`.
        """
        if isinstance(X, tuple) and len(X) == 2 and (Y is None or _checks.is_integer(Y)):
            (X, Y), k = X, k if Y is None else Y
        if Y is None or k != 1:
            raise ValueError("SSGD takes two sets of rows, X and Y, and finds k=1 vector.")
        resources = Resources(n_threads)
        x, y = (
            open_source(data, resources, label).densified() for data, label in ((X, "X"), (Y, "Y"))
        )
        if not pencil:
            require_same_rows(x, y)
        elif x.shape[1] != y.shape[1]:
            raise ValueError(f"X has {x.shape[1]} columns, but Y has {y.shape[1]}.")
        precision = precision_for(x.dtype, y.dtype)
        run = Run(
            precision,
            tol,
            DEFAULT_PASSES if max_passes is None else max_passes,
            random_state,
            callback,
        )
        run.solver, longer = "ssgd", x if x.shape[0] >= y.shape[0] else y
        run.count_passes = lambda: longer.passes
        size = x.shape[1] if pencil else x.shape[1] + y.shape[1]
        pairs = self._descend(x, y, pencil, checked_start(start, size, 1), run)
        return Result(pairs.values, pairs.vectors.astype(precision), run.report(pairs))

    def _descend(self, x: Source, y: Source, pencil: bool, start: Array | None, run: Run) -> Pairs:
        views = [View(source, Preparation(center=self.center), equalise=False) for source in (x, y)]
        rows, checks = max(x.shape[0], y.shape[0]), run.affords(2 + CHECK_PASSES)
        if checks or self.center:
            run.require(1 + 1 / rows)
            for view in views:
                view.data.measure()
        factors = [self._factors(view) for view in ((views[1], views[1]) if pencil else views)]
        stacked = factors[0] if pencil else np.concatenate(factors)
        point = run.rng.standard_normal(len(stacked)) if start is None else start[:, 0] / stacked
        walk = start_walk(
            point,
            None if pencil else x.shape[1],
            stacked,
            False,
            self.step,
            self.batch_size,
            rows // 8,
        )
        noise = spherical_noise(walk, self.noise, run.rng) if self.noise else None
        supplies = self._supplies(views, factors, pencil, run)

        run.reserved = CHECK_PASSES * checks
        while count := min(
            rows, int((run.max_passes - run.count_passes() - run.reserved) * rows + 1e-3)
        ):
            for first, second in _in_step(supplies, count):
                walk.feed(first, second, noise)
            if not _core.all_finite(walk.arrays.vectors):
                refuse_non_finite(x, None)
                refuse_non_finite(y, None)
                raise ValueError("ssgd diverged: its iterate overflowed. Use a smaller step.")
            run.record(walk.estimate()[2], walk.iterate[:, None])
            if run.history[-1].residual < run.tol / 4:
                break

        value, direction, residual = walk.estimate()
        vector = (direction if self.average else walk.iterate)[:, None]
        if not checks:
            return Pairs(np.array([value]), vector, np.array([residual * abs(value)]), False, True)
        images, own = (
            (view.images(view.scores(vector)) for view in views)
            if pencil
            else ViewPencil(*views).apply(vector)
        )
        values = (vector * images).sum(axis=0) / ((vector * own).sum() or 1)
        pairs = Pairs(values, vector, pencil_errors(values, images, own), False)
        run.record(pairs.residuals[0], vector)
        return pairs._replace(converged=pairs.residuals[0] <= run.tol)

    def _factors(self, view: View) -> Array:
        """What brings each column near 1, if the steps are ours to choose."""
        if self.step is not None:
            return np.ones(view.size)
        if view.data.columns is not None:
            sizes = view.data.columns.deviation if self.center else view.data.columns.size
        else:
            sizes = np.abs(
                np.nan_to_num(view.source.sample(1024).astype(FLOAT64), posinf=0, neginf=0)
            ).mean(axis=0)
        return 1 / np.where(sizes > 0, sizes, sizes.max() or 1)

    def _supplies(
        self, views: list[View], factors: list[Array], pencil: bool, run: Run
    ) -> list[RowSupply]:
        lines = min(view.source.block_lines(0) for view in views)
        orders: Any = [
            row_orders(view.data.rows, view.source.block_lines(0), self.sampling, run.rng)
            for view in views
        ]
        if not pencil:
            orders = itertools.tee(row_orders(views[0].data.rows, lines, self.sampling, run.rng))
        recipes = [
            RowRecipe(
                Recipe(
                    FLOAT64,
                    view.data.centre if self.center else None,
                    factor if self.step is None else None,
                ),
                None,
            )
            for view, factor in zip(views, factors, strict=True)
        ]
        return list(map(RowSupply, (view.source for view in views), recipes, orders))


def _in_step(supplies: list[RowSupply], count: int) -> Any:
    """Draws from both supplies, cut to the same lengths."""
    streams, left = [supply.take(count) for supply in supplies], [None, None]
    while count:
        draws: Any = [
            rest if rest and len(rest.order) else next(stream)
            for rest, stream in zip(left, streams, strict=True)
        ]
        length = min(len(draw.order) for draw in draws)
        pieces, left = zip(*(draw.split(length) for draw in draws), strict=True)  # type: ignore[assignment]
        count -= length
        yield pieces
