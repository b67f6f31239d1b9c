"""The one rule that says whether an answer is right, and the report that says so."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._rounding import TINY

FEW_PAIRS = (
    32  # up to which Python's floats are quicker than NumPy, whose calls would fill a small fit
)


class Estimate(NamedTuple):
    """Eigenpairs, most extreme first, in units in which the matrix's size is about 1."""

    values: Array
    vectors: Array
    errors: Array  # |A v - t B v| / |B v|: measured, or a bound that holds for any rows
    rounding: Array | float = 0.0  # what computing that error could make of an exact pair's
    is_settled: bool = True  # whether no larger value can be hiding, and each is resolved
    is_measured: bool = True  # False if the errors are a guess
    has_given_up: bool = False  # whether its method stopped short of the tol that it was given
    solver: str = ""  # the public name of the route that found it
    advice: str = ""  # for the user, if it fails the verdict and more passes would not help

    @classmethod
    def unknown(cls, size: int, k: int, advice: str = "") -> "Estimate":
        """What a route gives if it has no answer: any other is better."""
        errors = np.full(k, np.inf)
        return cls(np.zeros(k), np.zeros((size, k)), errors, is_settled=False, advice=advice)

    @property
    def pairs(self) -> "Estimate":
        return self

    def with_pairs(self, pairs: "Estimate") -> "Estimate":
        """An estimate is the plainest `Answer`."""
        return pairs

    def first(self, k: int) -> "Estimate":
        if k >= len(self.values):
            return self
        rounding = self.rounding[:k] if isinstance(self.rounding, np.ndarray) else self.rounding
        return Estimate(self.values[:k], self.vectors[:, :k], self.errors[:k], rounding, *self[4:])

    def times(self, unit: float) -> "Estimate":
        """For the matrix multiplied by a positive number."""
        values, errors, rounding = self.values * unit, self.errors * unit, self.rounding * unit
        return self._replace(values=values, errors=errors, rounding=rounding)

    def _as_floats(self) -> tuple[Iterable[float], Iterable[float], Iterable[float]]:
        """The values' sizes, their errors and their allowances."""
        rounding = self.rounding
        roundings = rounding.tolist() if isinstance(rounding, np.ndarray) else repeat(rounding)
        return map(abs, self.values.tolist()), self.errors.tolist(), roundings

    @property
    def residuals(self) -> Array:
        """Each error over its value; or, where that is zero to rounding, the error itself."""
        if len(self.values) <= FEW_PAIRS:
            pairs = zip(*self._as_floats(), strict=False)
            return np.array([e / t if t > r else e for t, e, r in pairs])
        sizes = np.abs(self.values)
        with np.errstate(all="ignore"):
            return np.where(sizes > self.rounding, self.errors / sizes, self.errors)

    def excess(self, tol: float) -> float:
        """The largest of the errors over what is allowed: tol |t| + rounding."""
        if len(self.values) <= FEW_PAIRS:
            ratios = list(map(_core.excess, *self._as_floats(), repeat(tol)))
            return math.nan if math.isnan(sum(ratios)) else max(ratios or [0.0])
        with np.errstate(all="ignore"):
            return float((self.errors / (tol * np.abs(self.values) + self.rounding + TINY)).max())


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
