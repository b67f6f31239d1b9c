"""Lanczos on a Chebyshev polynomial of a matrix whose products cost less than orthogonalising."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.driver import Run
from rgdfast._methods.krylov import krylov, width_for
from rgdfast._methods.lanczos import Lanczos
from rgdfast._methods.verdict import Estimate, excess, is_converged
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.operator import Operator
from rgdfast._passes.thin import by_columns, by_rows, combine, inner, norms

SURVEY_STEPS = 12
CACHED_BYTES = 32 << 20
MARGIN = 0.05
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
        for order in range(self._degree):  # T_n+1 = 2 x T_n - T_n-1
            gain, past = (2 / self._radius, -1.0) if order else (1 / self._radius, 0.0)
            before, current = (
                current,
                self._operator.recur(current, gain, -gain * self._centre, before, past),
            )
        return current

    def block_width(self, k: int) -> int:
        return self._operator.block_width(k)

    def first_block(self, width: int, rng: "np.random.Generator") -> Array:
        return combine(
            self._hints, rng.standard_normal((self._hints.shape[1], width)), self.context
        )

    def passes_to_apply(self) -> int:
        return self._degree


def filtered_pairs(operator: SymmetricMatrix, k: int, run: Run) -> Estimate:
    """The k largest pairs. A short survey finds what to damp; plain Lanczos has the last word."""
    width = width_for(operator, k, run.tol)
    survey = Lanczos(operator, run, k, width, operator.precision)
    if survey.is_small or operator.work > 1.5e4 * operator.size or not run.affords(500):
        return krylov(operator, k, run)
    pairs = survey.solve(k + width, max(SURVEY_STEPS, 2 * math.ceil(k / width) + 4))
    low, top = survey.lowest_bound(), pairs.values[0] + pairs.errors[0]
    # Even in a cluster, the wanted values have to stand clear of the damped ones.
    high = min(pairs.values[-1], pairs.values[k - 1] - MARGIN * (pairs.values[k - 1] - low))
    # A higher degree takes more products, and saves orthogonalising: dearer once out of cache.
    most_degree = 3 if survey.Q.nbytes < CACHED_BYTES else 5
    del survey
    reach = math.acosh(max(1 + 2 * (top - high) / max(high - low, 1e-300), 1 + 1e-9))
    degree = min(most_degree, int(math.log(2 * MOST_GROWTH) / reach)) - 1 | 1
    if pairs.residuals[:k].max() < math.sqrt(run.tol) or degree < 3 or high - low < 1e-6:
        return krylov(operator, k, run)

    filtered, tol, start = Chebyshev(operator, low, high, degree, pairs.vectors), run.tol, None
    for _ in range(4):
        check = run.aside()
        check.tol, check.reserved = tol, 1
        found = krylov(filtered, k, check, start)
        vectors = found.vectors.astype(FLOAT64)
        images = by_columns(operator.apply(vectors))
        H = inner(vectors, images, operator.context)
        values, rotation = _core.eigh((H + H.T) / 2, k)
        start = combine(vectors, rotation, operator.context)
        errors = norms(combine(images, rotation, operator.context) - start * values)
        pairs = Estimate(values, start, errors, 16 * EPS[FLOAT64] * max(abs(top), abs(low)))
        run.solver = "krylov"
        run.record(pairs)
        if is_converged(pairs, run.tol) or not (
            is_converged(found, tol) and run.affords(4 * degree)
        ):
            break
        tol /= 4 * excess(pairs, run.tol)
    return pairs
