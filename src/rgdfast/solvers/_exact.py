"""The whole Gram matrix, and another look at the data for what it cannot resolve."""

from dataclasses import dataclass

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._linalg import norms
from rgdfast._operators.covariance import DataOperator
from rgdfast._operators.gram import Gram
from rgdfast.solvers._base import Solver
from rgdfast.solvers._driver import Pairs, Run
from rgdfast.solvers._krylov import eigensolver_work, leading_pairs

SMALL_GRAM = 1e7  # multiply-adds below which float32 saves nothing worth a second try
NEAR = 200  # times tol: an error that a few spare vectors are likely to mend
MOST_REFINEMENTS = 16  # each resolves at least two more powers of ten, of thirty


def first_precision(operator: DataOperator, k: int) -> Dtype:
    """float64 at once, where it costs less than decomposing a second time would."""
    work = operator.source.stored * operator.size / 2
    return (
        FLOAT64
        if work < SMALL_GRAM + min(eigensolver_work(operator.size, k))
        else operator.precision
    )


@dataclass(frozen=True)
class Exact(Solver):
    in_float64: bool = False  # where float32 is known not to do

    def _find(self, operator: DataOperator, k: int, run: Run, start: Array | None = None) -> Pairs:
        run.solver = "exact"
        run.require(operator.passes_for_gram())
        # With no pass left for a second try, the first has to count.
        careful = self.in_float64 or not run.affords(operator.passes_for_gram() + 1)
        gram = operator.gram(FLOAT64 if careful else first_precision(operator, k))
        pairs, resolved = _decompose(operator, gram, k, run)
        # A product with m columns costs as much as 4m / size of a Gram matrix.
        long_tail = resolved < k and 4 * resolved < 3 * operator.size
        if long_tail and gram.precision == FLOAT32 and run.affords(1):
            gram = operator.gram(FLOAT64)
            pairs, resolved = _decompose(operator, gram, k, run)
        if resolved < k:
            pairs = _resolve_tail(operator, gram, pairs, resolved, run)
        run.record(pairs.residuals.max())
        return pairs


def _decompose(operator: DataOperator, gram: Gram, k: int, run: Run) -> tuple[Pairs, int]:
    """The matrix's top pairs, and how many of the first stand clear of its rounding."""
    values, vectors, errors, *_ = leading_pairs(
        gram.matrix, k, k, run, operator.resources, run.tol / 100
    )
    noise = gram.errors(values, vectors) + 4 * EPS[FLOAT64] * values[0]
    pairs = Pairs(values, vectors, errors + noise, True)
    return pairs, _count_resolved(operator, values, noise, run)


def _count_resolved(operator: DataOperator, values: Array, noise: Array | float, run: Run) -> int:
    # Below (16 eps)^2 of the total, an SVD knows no more.
    resolved = noise <= np.maximum(max(run.tol, 1e-12) * values, (16 * EPS[FLOAT64]) ** 2)
    if resolved.all() or (resolved | (values + noise <= operator.floor)).all():
        return len(values)
    return int(resolved.argmin())


def _resolve_tail(operator: DataOperator, gram: Gram, pairs: Pairs, first: int, run: Run) -> Pairs:
    """With a few spare vectors where that proves enough, and otherwise with all of them."""
    k = len(pairs.values)
    count, is_near = k + k // 4 + 4, pairs.errors[-1] < NEAR * run.tol * pairs.values[-1]
    if is_near and count < operator.size and run.affords(4 * operator.passes_to_apply() + 1):
        rough = _decompose(operator, gram, count, run)[0]
        noise = rough.errors[first:].max()
        pairs = _refine_tail(operator, rough, first, k, run)
        if pairs.converged and _is_enclosed(pairs, first, k, noise, run.tol):
            return pairs.first(k)
    if k < operator.size:
        pairs = _decompose(operator, gram, operator.size, run)[0]
    return _refine_tail(operator, pairs, first, k, run).first(k)


def _is_enclosed(pairs: Pairs, first: int, k: int, noise: float, tol: float) -> bool:
    """Whether what pairs first..k have outside the span of all of them is too little to matter."""
    values, errors = pairs.values[first:k], pairs.errors[first:k]
    outside = values - pairs.values[-1] - 2 * noise  # the gap to any value that was left out
    # The angle, errors / outside, has to stay below tol over the relative gap to the next value.
    gaps = np.maximum(values - pairs.values[first + 1 : k + 1], errors)
    is_small = errors <= tol * values + EPS[FLOAT64] * pairs.values[0]
    return bool((is_small & (errors * gaps < tol * values * outside)).all())


def _refine_tail(operator: DataOperator, pairs: Pairs, first: int, k: int, run: Run) -> Pairs:
    """Rayleigh-Ritz on all the vectors from `first` on, with products taken from the data.

    Z'(Z v) errs by eps s_1 s_v, not eps s_1^2, so singular values come out as from an SVD.
    """
    values, vectors, errors, *_ = pairs
    if run.affords(operator.passes_to_apply() + 1):
        operator.sharpen()
    for _ in range(MOST_REFINEMENTS):
        if first >= k or not run.affords(operator.passes_to_apply()):
            break
        head, tail = vectors[:, :first], vectors[:, first:]
        images = operator.apply(tail)
        # What the tail still holds of the head is removed to first order: a Schur complement.
        overlap = _core.matmul(head.T, images)
        leak = overlap / values[:first, None]
        images -= _core.matmul(head, overlap)
        projected = _core.matmul(tail.T, images) - _core.matmul(leak.T, overlap)
        small, rotation = _core.eigh((projected + projected.T) / 2, len(projected))
        cleaned = _core.matmul(tail - _core.matmul(head, leak), rotation)
        head += _core.matmul(tail, leak.T)
        values[first:], tail[:] = small, cleaned
        errors[first:] = norms(_core.matmul(images, rotation) - cleaned * small)
        noise = 16 * EPS[FLOAT64] * max(abs(small[0]), np.abs(overlap).max(initial=0))
        first += _count_resolved(operator, small, noise, run)
    return Pairs(values, vectors, errors, converged=first >= k, estimated=first < k)
