"""The one place that stops a method, records its progress, and warns."""

import math
import os
import sys
import warnings
from collections.abc import Callable, Generator
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from rgdfast import _checks
from rgdfast._caching import cached_property
from rgdfast._checks import FLOAT64, Array, ConvergenceWarning, Dtype
from rgdfast._errors import TooFewPasses
from rgdfast._methods.verdict import Estimate, Report, Step, is_converged
from rgdfast._rounding import DEFAULT_TOL, TIGHTEST_FLOAT32_TOL
from rgdfast._runtime.context import Context

PACKAGE = os.path.dirname(os.path.dirname(__file__))
AMPLE_PASSES = 20  # with fewer, none is risked on a short cut
DEFAULT_PATIENCE = 3000  # steps, where max_passes is not given
RECENT_STEPS = 4  # over which a rate of convergence is taken
OVERTIME = 2  # times its worth, after which a method is stopped however near it seems
SLOWEST_MARGIN = 1.5  # for the error in an estimate of the most steps that a method takes
MORE_PASSES = "Raise max_passes or tol."  # the advice, where an estimate has none of its own

Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"


class Snapshot(NamedTuple):
    """What a callback is given. `vectors` is the d x k iterate, for the solvers that have one."""

    passes: float
    residual: float
    vectors: Array | None


class Run:
    """One solve's accuracy, budget, randomness and record.

    Its settings never change. A step that needs others derives a run, which shares the generator.
    """

    _reserved = 0.0  # passes that are promised to what follows

    def __init__(
        self,
        context: Context,
        precision: Dtype,
        tol: float | None = None,
        max_passes: float | None = None,
        random_state: Seed = 0,
        callback: Callable[[Snapshot], object] | None = None,
    ) -> None:
        self.context, self.callback = context, callback
        self.tol = DEFAULT_TOL[precision] if tol is None else _checks.number("tol", tol, below=1)
        self.precision = precision if self.tol >= TIGHTEST_FLOAT32_TOL else FLOAT64
        self.max_passes = (
            math.inf if max_passes is None else _checks.number("max_passes", max_passes)
        )
        self.history: list[Step] = []
        self._seed = _checked_seed(random_state)

    @cached_property
    def rng(self) -> "np.random.Generator":
        return np.random.default_rng(self._seed)

    def inner(self, tol: float) -> "Run":
        """For a solve within this one that does not read the data."""
        return Run(self.context.aside(), FLOAT64, tol, None, self.rng)

    def aside(self, tol: float | None = None) -> Self:
        """For a solve that shares this one's budget, but not its record."""
        return self._derived(tol=tol or self.tol, precision=FLOAT64, history=[], callback=None)

    def with_tol(self, tol: float) -> Self:
        return self._derived(tol=tol)

    def with_default_budget(self, passes: float) -> Self:
        """With this many passes, unless the user has given a number."""
        return self._derived(max_passes=passes) if self.max_passes == math.inf else self

    def reserving(self, passes: float) -> Self:
        """For a step that has to leave this many passes to what follows it."""
        return self._derived(_reserved=self._reserved + passes)

    def _derived(self, **changes: object) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), rng=self.rng, **changes)
        return other

    @property
    def spare_passes(self) -> float:
        return self.max_passes - self.context.passes - self._reserved

    def affords(self, passes: float) -> bool:
        return passes <= self.spare_passes + 1e-9

    def require(self, passes: float) -> None:
        if not self.affords(passes):
            needed = self.context.passes + passes + self._reserved
            raise TooFewPasses(self.max_passes, f"it takes {needed:g} to give any answer here")

    def record(self, estimate: Estimate, iterate: Array | None = None) -> None:
        self.history.append(Step(self.context.passes, float(estimate.residuals.max(initial=0))))
        if self.callback is not None:
            self.callback(Snapshot(*self.history[-1], None if iterate is None else iterate.copy()))

    def report(self, estimate: Estimate, quietly: bool = False) -> Report:
        """The verdict on an answer as it will be returned. Warns if it is not converged."""
        passes, residuals = self.context.passes, estimate.residuals
        history = tuple(self.history) or (Step(passes, max(residuals.tolist())),)
        converged, estimated = is_converged(estimate, self.tol), not estimate.is_measured
        if not (converged or quietly):
            warn(
                f"{estimate.solver} stopped after {passes:g} passes with "
                f"{'an unchecked' if estimated else 'a'} residual of {residuals.max():.1e}, "
                f"and cannot vouch for tol={self.tol:g}. {estimate.advice or MORE_PASSES}"
            )
        return Report(converged, residuals, passes, estimate.solver, history, self.tol, estimated)


class Iteration(NamedTuple):
    """What a method yields each time that it looks at its progress."""

    estimate: Estimate
    next_passes: float  # that going on would cost
    number: int = 0  # of steps so far, for a method whose rate is worth following
    iterate: Array | None = None  # for a callback


# A method is sent the number of steps that it is expected to need still. It may ignore that.
Iterations: TypeAlias = Generator[Iteration, float, None]


class Patience(NamedTuple):
    """After `trial` steps, a method goes on only while it is expected to need at most `worth` more."""

    trial: float
    worth: float
    slowest: float = math.inf  # the steps that a flat spectrum takes, however long its plateau

    def has_run_out(self, steps: int, steps_left: float) -> bool:
        if steps < SLOWEST_MARGIN * self.slowest:
            steps_left = min(steps_left, self.slowest - steps)
        is_slow = steps >= self.trial and steps_left > self.worth
        return is_slow or steps >= self.trial + OVERTIME * self.worth


def drive(
    iterations: Iterations, k: int, run: Run, patience: Patience | float | None = None
) -> Estimate:
    """Iterates until the first k pairs converge, or the method, the budget or the patience ends.

    A number stands for both the trial and the worth.
    """
    if patience is None:
        patience = DEFAULT_PATIENCE if run.max_passes == math.inf else math.inf
    if not isinstance(patience, Patience):
        patience = Patience(patience, patience)
    excesses: dict[int, float] = {}
    now = next(iterations)
    while True:
        wanted = now.estimate.first(k)
        run.record(wanted, now.iterate)
        excesses[now.number] = wanted.excess(run.tol)
        if excesses[now.number] <= 1 and is_converged(wanted, run.tol):
            return now.estimate
        steps_left = _steps_left(excesses)
        if patience.has_run_out(now.number, steps_left) or not run.affords(now.next_passes):
            break
        try:
            now = iterations.send(steps_left)
        except StopIteration:
            break
    return now.estimate._replace(has_given_up=True)


def _steps_left(excesses: dict[int, float]) -> float:
    """From the excesses at some steps, in order, if they keep falling at their recent rate."""
    now = next(reversed(excesses))
    earlier = (step for step in reversed(excesses) if step <= now - RECENT_STEPS)
    then = next(earlier, next(iter(excesses)))
    if excesses[now] <= 1:
        return 0
    if not excesses[now] < excesses[then] < math.inf:
        return math.inf
    return (now - then) * math.log(excesses[now]) / math.log(excesses[then] / excesses[now])


def _checked_seed(seed: Seed) -> "int | np.random.Generator | None":
    if seed is None or (_checks.is_integer(seed) and seed >= 0):  # type: ignore[operator]
        return seed  # type: ignore[return-value]
    if isinstance(seed, np.random.RandomState):
        return seed.randint(2**31)
    if isinstance(seed, np.random.Generator):
        return seed
    raise ValueError(
        f"random_state must be None, an integer of at least 0 or a NumPy generator, not {seed!r}."
    )


def warn(message: str) -> None:
    """Warns at the line of the user's code that called us."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
