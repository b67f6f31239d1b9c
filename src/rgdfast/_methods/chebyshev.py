"""Lanczos on a Chebyshev polynomial of a matrix whose products cost less than orthogonalising."""

import math

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.driver import Iteration, Iterations, Run, drive
from rgdfast._methods.krylov import krylov, width_for
from rgdfast._methods.lanczos import Lanczos
from rgdfast._methods.subspace import ritz_pairs
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.operator import Operator
from rgdfast._passes.thin import by_columns, by_rows, combine
from rgdfast._rounding import BASIS_ERROR, TINY

SURVEY_STEPS = 12  # of plain Lanczos, at least, to see where the spectrum lies
DEAREST_ROW = (
    1.5e4  # work in a product, for each row; beyond it, orthogonalising is the lesser cost
)
FEWEST_PASSES = 500  # a filter takes more products, so it is not for a tight budget
CACHED_BYTES = 32 << 20  # of a basis
MARGIN = 0.05  # of the spectrum's width, between the wanted values and the damped ones
NARROWEST = 1e-6  # a range of values that is worth damping
TYPICAL_REACH = 0.7  # of the errors in a Ritz vector, as a share of the farthest
MOST_GROWTH = 1e3  # of the largest value over those that are damped


class Chebyshev(Operator):
    """T_degree of the operator, with low..high mapped to -1..1. The degree is odd, so that
    anything below `low` stays out of the way."""

    def __init__(
        self, operator: SymmetricMatrix, low: float, high: float, degree: int, hints: Array
    ) -> None:
        """`hints` are Ritz vectors from a random start."""
        self._operator, self._degree, self._hints = operator, degree, hints
        self._centre, self._radius = (high + low) / 2, (high - low) / 2
        self.size = operator.size
        self.context = operator.context
        self.precision = operator.precision
        self.work, self.norm = operator.work * degree, 1.0

    def apply(self, block: Array) -> Array:
        before = current = by_rows(block)
        gain, past = 1 / self._radius, 0.0  # T_1 = x
        for _ in range(self._degree):
            following = self._operator.recur(current, gain, -gain * self._centre, before, past)
            before, current = current, following
            gain, past = 2 / self._radius, -1.0  # T_n+1 = 2 x T_n - T_n-1
        return current

    def block_width(self, k: int) -> int:
        return self._operator.block_width(k)

    def first_block(self, width: int, rng: "np.random.Generator") -> Array:
        return combine(
            self._hints, rng.standard_normal((self._hints.shape[1], width)), self.context
        )

    def strictness(self, values: Array, tol: float) -> Array:
        # T(x) = cosh(degree acosh x). An error in the damped range is up to t - low from t.
        x = np.cosh(np.arccosh(np.maximum(values, 1)) / self._degree)
        sizes = np.abs(self._centre + self._radius * x) + self._operator.floor / tol
        return np.maximum(TYPICAL_REACH * self._radius * (x + 1) / sizes, 1)

    def passes_to_apply(self) -> int:
        return self._degree


def filtered_pairs(operator: SymmetricMatrix, k: int, run: Run, patience: float) -> Estimate:
    """The k largest pairs. A short survey finds what to damp."""
    width = width_for(operator, k, run.tol)
    survey = Lanczos(operator, run, k, width, operator.precision)
    is_dear = operator.work > DEAREST_ROW * operator.size
    if survey.is_small or is_dear or not run.affords(FEWEST_PASSES):
        return krylov(operator, k, run, patience=patience)
    pairs = survey.solve(k + width, max(SURVEY_STEPS, 2 * math.ceil(k / width) + 4))
    low, top = survey.lowest_bound(), pairs.values[0] + pairs.errors[0]
    # Even in a cluster, the wanted values have to stand clear of the damped ones.
    high = min(pairs.values[-1], pairs.values[k - 1] - MARGIN * (pairs.values[k - 1] - low))
    # A higher degree takes more products, and saves orthogonalising: dearer once out of cache.
    most_degree = 3 if survey.Q.nbytes < CACHED_BYTES else 5
    del survey
    reach = math.acosh(max(1 + 2 * (top - high) / max(high - low, TINY), 1 + 1e-9))
    degree = min(most_degree, int(math.log(2 * MOST_GROWTH) / reach))
    if degree % 2 == 0:  # it has to be odd
        degree -= 1
    if pairs.residuals[:k].max() < math.sqrt(run.tol) or degree < 3 or high - low < NARROWEST:
        return krylov(operator, k, run, patience=patience)

    filtered = Chebyshev(operator, low, high, degree, pairs.vectors)
    rounding = BASIS_ERROR * max(abs(top), abs(low))
    rounds = _rounds(operator, filtered, k, run, rounding=rounding, patience=patience / degree)
    return drive(rounds, k, run)


def _rounds(
    operator: Operator, filtered: Chebyshev, k: int, run: Run, *, rounding: float, patience: float
) -> Iterations:
    """Solves for the polynomial, more tightly each time that the matrix's residuals fall short."""
    context, start, own = operator.context, None, run.aside().reserving(1)
    while True:
        found = krylov(filtered, k, own, start, patience=patience)
        vectors = found.vectors.astype(FLOAT64)
        pairs = ritz_pairs(vectors, by_columns(operator.apply(vectors)), context)
        is_found, start = is_converged(found, own.tol), pairs.vectors
        pairs = pairs._replace(rounding=rounding, is_settled=is_found)
        yield Iteration(pairs, 4 * filtered.passes_to_apply())
        if not is_found or own.tol < EPS[FLOAT64]:
            return
        own = own.with_tol(own.tol / (4 * pairs.excess(run.tol)))
