"""The one place that stops a solver, records its progress and warns."""

import math
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT32, FLOAT64, Array, ConvergenceWarning, Dtype
from rgdfast._operators.rank import Rounding

PACKAGE = os.path.dirname(os.path.dirname(__file__))
DEFAULT_TOL = {FLOAT32: 1e-4, FLOAT64: 1e-8}
TIGHTEST_FLOAT32_TOL = 1e-5
AMPLE_PASSES = 20  # with fewer, none is risked on a short cut


class Step(NamedTuple):
    """A solver's progress: the reads of the data so far, and the largest residual then."""

    passes: float
    residual: float


class Snapshot(NamedTuple):
    """What a callback is given. `vectors` is the d x k iterate, for the solvers that have one."""

    passes: float
    residual: float
    vectors: Array | None


@dataclass(frozen=True)
class Report:
    """How accurate an answer is, and what it cost.

    Attributes
    ----------
    converged : bool
        Whether every residual met `tol`.
    residuals : ndarray
        ``|C v - t v| / t`` for each component.
    passes : float
        Reads of the data, checks included.
    solver : str
        The route that gave the answer.
    history : tuple of (passes, residual)
        The largest residual each time that the solver looked.
    tol : float
    estimated : bool
        True when no pass was left to check the residuals.
    """

    converged: bool
    residuals: Array
    passes: float
    solver: str
    history: tuple[Step, ...] = field(repr=False)
    tol: float
    estimated: bool = False


class Result(NamedTuple):
    """Eigenvalues (k,), most extreme first, their vectors (d x k), and a report."""

    values: Array
    vectors: Array
    report: Report


class Pairs(NamedTuple):
    """A solver's answer, in its operator's units. `errors` are the norms |A v - t v|."""

    values: Array
    vectors: Array
    errors: Array
    converged: bool
    estimated: bool = False

    def first(self, k: int) -> "Pairs":
        return Pairs(self.values[:k], self.vectors[:, :k], self.errors[:k], *self[3:])

    def within_rank(self, rounding: Rounding) -> tuple["Pairs", int]:
        """With the pairs that rounding explains set to zero and moved last; and how many are not."""
        real = rounding.is_exceeded(self.values, self.vectors)
        if real.all():
            return self, len(real)
        order = np.argsort(~real, kind="stable")
        values, errors = (np.where(real, array, 0)[order] for array in (self.values, self.errors))
        return Pairs(values, self.vectors[:, order], errors, *self[3:]), int(real.sum())

    @property
    def residuals(self) -> Array:
        return self.errors / np.maximum(np.abs(self.values), 1e-300)


class Run:
    """One solve's accuracy, budget, randomness and record."""

    def __init__(
        self,
        precision: Dtype,
        tol: Any = None,
        max_passes: Any = None,
        random_state: Any = 0,
        callback: Callable[[Snapshot], object] | None = None,
    ) -> None:
        self.tol = DEFAULT_TOL[precision] if tol is None else _checks.number("tol", tol, below=1)
        self.precision = precision if self.tol >= TIGHTEST_FLOAT32_TOL else FLOAT64
        self.max_passes = (
            math.inf if max_passes is None else _checks.number("max_passes", max_passes)
        )
        self.count_passes: Callable[[], float] = lambda: 0
        self.reserved = 0.0  # passes that are promised to what follows the solver
        self.solver = ""
        self.advice = "Raise max_passes or tol."  # if it does not converge
        self.needs_moments = True
        self.history: list[Step] = []
        self.callback = callback
        self._seed = _checked_seed(random_state)

    @cached_property
    def rng(self) -> "np.random.Generator":
        return np.random.default_rng(self._seed)

    def inner(self, tol: float) -> "Run":
        """For a solve within this one that does not read the data."""
        return Run(FLOAT64, tol, None, self.rng)

    def aside(self) -> "Run":
        """For a solve that shares this one's budget, but not its record."""
        other = Run(FLOAT64, self.tol, None, self.rng)
        other.max_passes, other.count_passes = self.max_passes, self.count_passes
        return other

    def affords(self, passes: float) -> bool:
        return self.count_passes() + passes + self.reserved <= self.max_passes + 1e-9

    def require(self, passes: float) -> None:
        if not self.affords(passes):
            raise ValueError(
                f"max_passes={self.max_passes:g} is too few: {self.solver} needs "
                f"{self.count_passes() + passes + self.reserved:g} to give any answer here."
            )

    def record(self, residual: float, vectors: Array | None = None) -> None:
        self.history.append(Step(self.count_passes(), float(residual)))
        if self.callback is not None:
            self.callback(Snapshot(*self.history[-1], None if vectors is None else vectors.copy()))

    def report(self, pairs: Pairs, quietly: bool = False) -> Report:
        report = Report(
            bool(pairs.converged),
            pairs.residuals,
            self.count_passes(),
            self.solver,
            tuple(self.history),
            self.tol,
            pairs.estimated,
        )
        if not (report.converged or quietly):
            warn(
                f"{self.solver} stopped after {report.passes:g} passes with "
                f"{'an unchecked' if report.estimated else 'a'} residual of "
                f"{report.residuals.max():.1e}, and cannot vouch for tol={self.tol:g}. "
                + self.advice
            )
        return report


def _checked_seed(seed: Any) -> Any:
    if seed is None or (_checks.is_integer(seed) and seed >= 0):
        return seed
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
