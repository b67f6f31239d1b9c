"""What the per-sample solvers share: their settings, their units and their exact checks."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast import _checks, _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._operators.covariance import Covariance
from rgdfast._operators.preparation import Preparation
from rgdfast._operators.samples import SAMPLINGS, Draw, RowSupply, row_orders, standardised_rows
from rgdfast._operators.standardised import Standardised
from rgdfast._runtime.resources import Resources
from rgdfast._sources.faults import refuse_non_finite
from rgdfast._sources.opening import open_source
from rgdfast.solvers._base import Solver, checked_start
from rgdfast.solvers._driver import Pairs, Result, Run
from rgdfast.solvers._krylov import Krylov
from rgdfast.solvers._lanczos import Lanczos, is_unresolved
from rgdfast.solvers._walk import STEPS, Walk, ritz_pairs, starting_point


class Stochastic(Solver):
    step: float | None
    batch_size: int | None
    sampling: str

    _works_in_either_dimension = False
    _default_passes = 20

    def __post_init__(self) -> None:
        if self.step is not None:
            _checks.number("step", self.step)
        if self.batch_size is not None:
            _checks.integer("batch_size", self.batch_size)
        _checks.choice("sampling", self.sampling, SAMPLINGS)

    def _width(self, k: int, size: int, start: Array | None) -> int:
        """Spare vectors widen the gap that the k-th one has to close. The published rules have none."""
        is_free = k > 1 and start is None and self.step is None
        return min(size, k + 2 + k // 4) if is_free else k

    def _find(self, operator: Covariance, k: int, run: Run, start: Array | None = None) -> Pairs:
        run.solver = type(self).__name__.lower()
        if run.max_passes == math.inf:
            run.max_passes = self._default_passes
        # Sparse rows are not sampled for their units, so they are measured where that is affordable.
        if run.needs_moments or (operator.source.is_sparse and run.affords(4)):
            run.require(1 + 1 / operator.data.rows)
            operator.data.measure()
        point = starting_point(start, operator.size, self._width(k, operator.size, start), run.rng)
        descent = Descent(operator, k, run, self)
        pairs = self._descend(descent, point).first(k)
        pairs = pairs._replace(
            values=pairs.values / descent.share, errors=pairs.errors / descent.share
        )
        if pairs.converged and is_unresolved(operator, pairs.values, run.tol, FLOAT64):
            return _resolving_small_values(operator, pairs, run)
        return (
            _ruling_out_saddles(operator, pairs, run)
            if start is not None and pairs.converged
            else pairs
        )

    @abstractmethod
    def _descend(self, descent: "Descent", start: Array) -> Pairs:
        """The top pairs, in the rows' units."""

    def _solve_stream(self, batches: Iterator[Any], k: int, start: Any, run: Run) -> Result:
        run.solver, run.advice = type(self).__name__.lower(), "A stream allows no check."
        run.count_passes = lambda: 1
        follower: Any = None
        for number, batch in enumerate(batches):
            source = open_source(batch, Resources(), f"Batch {number}", may_be_empty=True)
            if not source.shape[0]:
                continue
            if follower is None:
                size = source.shape[1]
                if k > size:
                    raise ValueError(f"k={k} is more than the {size} columns of X.")
                data = Standardised(source, Preparation(center=False), FLOAT64)
                rows, start = standardised_rows(data), checked_start(start, size, k)
                point = starting_point(start, size, self._width(k, size, start), run.rng)
                follower = self._follower(point, data.unit**2, run.rng)
            if source.shape[1] != size:
                raise ValueError(f"Batch {number} has {source.shape[1]} columns, not {size}.")
            refuse_non_finite(source, None)
            for first, block in source.scan():
                follower.feed(rows.draw(block, first))
        if follower is None:
            raise ValueError("The iterator gave no rows. Has it been used up already?")
        pairs = follower.estimate(run.rng).first(k)
        run.record(pairs.residuals.max(), follower.iterate)
        return Result(pairs.values * data.unit**2, pairs.vectors, run.report(pairs, quietly=True))

    @abstractmethod
    def _follower(self, start: Array, unit: float, rng: Any) -> Any:
        """Something to `feed` a stream to, and ask for an `estimate`. Variances are in `unit`s."""


def _resolving_small_values(operator: Covariance, pairs: Pairs, run: Run) -> Pairs:
    """Gradient steps cannot see values that the largest one's rounding swamps. Deflation can."""
    k = len(pairs.values)
    if not run.affords(2 + k):
        return pairs._replace(converged=False)
    return Krylov()._find(operator, k, run.aside())


def _ruling_out_saddles(operator: Covariance, pairs: Pairs, run: Run) -> Pairs:
    """A random start leaves a saddle, but a chosen one may sit on it, with no residual."""
    k = len(pairs.values)
    run.advice = "No pass was left to show that `start` did not lead to a saddle."
    if run.affords(operator.passes_to_apply()):
        check = run.aside()
        top = Lanczos(operator, check, k, _core.padded(k + 8, 8), FLOAT64, pairs.vectors).solve(
            k, guard=True
        )
        if (top.values > pairs.values * (1 + 2 * run.tol) + 16 * EPS[FLOAT64]).any():
            run.advice = "It stopped at a saddle: `start` has nothing of a top eigenvector."
        elif top.converged:
            return pairs
    return pairs._replace(converged=False)


class Descent:
    """One stochastic solve of data that can be read again."""

    def __init__(self, operator: Covariance, k: int, run: Run, solver: Stochastic) -> None:
        self.operator, self.k, self.run, self.solver = operator, k, run, solver
        data = operator.data
        self.rows, self.unit = data.rows, data.unit**2
        orders = row_orders(data.rows, data.source.block_lines(0), solver.sampling, run.rng)
        self.supply = RowSupply(data.source, standardised_rows(data), orders)
        self._steps_seen = 0.0

    @property
    def share(self) -> float:
        """The operator's 1, in the rows' units."""
        data = self.operator.data
        return (data.squares / data.rows or 1) * (data.unit**2 / self.unit)

    def affords_check(self) -> bool:
        return self.run.affords(self.operator.passes_to_apply())

    def spare_rows(self, checks: int) -> int:
        """The rows left in the budget, beside that many exact products."""
        run = self.run
        spare = run.max_passes - run.count_passes() - checks * self.operator.passes_to_apply()
        return max(0, int(spare * self.rows + 1e-3))

    def take(self, count: int, walk: Walk) -> Iterator[Draw]:
        for draw in self.supply.take(count):
            yield draw
            self.require_finite(walk)

    def require_finite(self, walk: Walk) -> None:
        if not _core.all_finite(walk.arrays.W):
            refuse_non_finite(self.supply.source, self.operator.data.preparation.missing)
            raise ValueError(
                f"{self.run.solver} diverged: its iterate overflowed. Use a smaller step"
                + (" or less noise." if getattr(self.solver, "noise", 0) else ".")
            )

    def images(self, vectors: Array) -> Array:
        return self.operator.apply(np.ascontiguousarray(vectors)) * self.share

    def judge(self, vectors: Array, images: Array) -> Pairs:
        values, ritz, errors = ritz_pairs(vectors, images)
        noise = 16 * EPS[FLOAT64] * abs(values[0])
        converged = (errors <= self.run.tol * values + noise)[: self.k].all()
        return Pairs(values, ritz, errors, bool(converged))

    def record(self, pairs: Pairs, walk: Walk) -> None:
        """Notes progress, and whether a given step is too long for the iterate to settle."""
        self.run.record(pairs.residuals[: self.k].max(), walk.iterate)
        steps = walk.arrays.counters[STEPS] - self._steps_seen
        self._steps_seen += steps
        if not steps or self.solver.step is None:
            walk.turn(steps)
            return
        turn, largest = walk.turn(steps), pairs.values[0] * self.unit
        self.run.advice = "Raise max_passes or tol."
        if turn > 0.1 or (turn > 1e-3 and walk.projects and self.solver.step * largest > 1):
            self.run.advice = (
                f"step={self.solver.step:g} diverges: each step still turns the iterate by "
                f"{turn:.2g} radians. With exact gradients, steps below 2 / (largest eigenvalue), "
                f"here at most {2 / largest:.2g}, are stable, and noisy ones need far less. "
                "step=None chooses its own."
            )
