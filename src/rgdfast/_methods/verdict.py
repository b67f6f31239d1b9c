"""The one rule that says whether an answer is right, and the report that says so."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._rounding import TINY

FEW_PAIRS = 32


class Estimate(NamedTuple):
    """Eigenpairs, most extreme first, in units in which the matrix's size is about 1."""

    values: Array
    vectors: Array
    errors: Array  # |A v - t B v| / |B v|: measured, or a bound that holds for any rows
    rounding: Array | float = 0.0  # what computing that error could make of an exact pair's
    is_settled: bool = True  # whether no larger value can be hiding, and each is resolved
    is_measured: bool = True  # False if the errors are a guess

    def first(self, k: int) -> "Estimate":
        if k >= len(self.values):
            return self
        rounding = self.rounding[:k] if isinstance(self.rounding, np.ndarray) else self.rounding
        return Estimate(self.values[:k], self.vectors[:, :k], self.errors[:k], rounding, *self[4:])

    def times(self, unit: float) -> "Estimate":
        """For the matrix multiplied by a positive number."""
        values, errors, rounding = self.values * unit, self.errors * unit, self.rounding * unit
        return self._replace(values=values, errors=errors, rounding=rounding)

    def _each(self, formula: Callable[[Any, Any, Any], Any]) -> list[float]:
        """Of each value's size, error and allowance. For a few, NumPy would take most of a small fit."""
        values, errors, rounding = self.values, self.errors, self.rounding
        if len(values) > FEW_PAIRS:
            with np.errstate(all="ignore"):
                return formula(abs(values), errors, rounding).tolist()
        roundings = rounding.tolist() if isinstance(rounding, np.ndarray) else repeat(rounding)
        return list(map(formula, map(abs, values.tolist()), errors.tolist(), roundings))

    @property
    def residuals(self) -> Array:
        """Each error over its value; or, where that is zero to rounding, the error itself."""
        return np.array(self._each(lambda t, e, r: e / t ** (t > r)))  # t ** False is 1

    def excess(self, tol: float) -> float:
        """The largest of the errors over what is allowed: tol |t| + rounding."""
        ratios = self._each(lambda t, e, r: e / (tol * t + r + TINY))
        return math.nan if math.isnan(sum(ratios)) else max(ratios or [0.0])


def is_converged(estimate: Estimate, tol: float) -> bool:
    return bool(estimate.is_settled and estimate.is_measured and estimate.excess(tol) <= 1)


class Step(NamedTuple):
    """A solver's progress: the reads of the data so far, and the largest residual then."""

    passes: float
    residual: float


@dataclass(frozen=True)
class Report:
    """How accurate an answer is, and what it cost.

    Attributes
    ----------
    converged : bool
        Whether these are the wanted pairs, and each residual is within `tol` and rounding.
    residuals : ndarray
        ``|C v - t v| / t`` for each component. Where t is zero to rounding, it is
        ``|C v - t v|`` over the size of C: for a covariance, its trace.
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
