"""The whole Gram matrix, and another look at the data for what it cannot resolve."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._methods.dense import Decomposition
from rgdfast._methods.driver import Iteration, Iterations, Run, drive
from rgdfast._methods.krylov import leading_pairs
from rgdfast._methods.lanczos import checked
from rgdfast._methods.subspace import rayleigh_ritz
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import DataOperator
from rgdfast._operators.gram import Gram
from rgdfast._passes.thin import norms
from rgdfast._rounding import (
    ARITHMETIC,
    EIGENSOLVER_ROUNDINGS,
    FINEST_RESOLUTION,
)
from rgdfast._runtime import costs

Arithmetic: TypeAlias = Literal["shorts", "usual", "float64"]

SMALL_GRAM = 1e7  # multiply-adds below which float32 saves nothing worth a second try
NEAR = 200  # times tol: an error that a few spare vectors are likely to mend
# Refining costs less than a finer matrix, if at least these shares of all the pairs are resolved.
RESOLVED_IN_SHORTS, RESOLVED_IN_FLOAT32 = 7 / 8, 3 / 4
EIGENSOLVER_SHARE = 0.01  # of tol, which leaves the rest for the matrix's rounding
MOST_REFINEMENTS = 16  # each resolves at least two more powers of ten


def first_precision(operator: DataOperator, k: int) -> Dtype:
    """float64 at once, where it costs less than decomposing a second time would."""
    work = operator.table.stored * operator.size / 2
    is_small = work < SMALL_GRAM + costs.eigensolver_work(operator.size, k)
    return FLOAT64 if is_small else operator.precision


def count_for_share(shares: Array, share: float) -> int:
    """How many exceed it by more than rounding; one more than there are, if they do not."""
    return int(np.searchsorted(np.cumsum(shares.clip(0)), share + ARITHMETIC, side="right")) + 1


def exact_gram(
    operator: DataOperator,
    k: int,
    run: Run,
    first: Arithmetic = "usual",
    share: float | None = None,
) -> Estimate:
    """With a `share` of the trace, as many pairs as reach it and one more, in place of k."""
    run.require(operator.passes_for_gram())
    # With no pass left for a second try, the first has to count.
    if first == "float64" or not run.affords(operator.passes_for_gram() + 1):
        gram = operator.gram(FLOAT64)
    elif first == "shorts":
        gram = operator.rounded_gram("shorts")
    else:
        gram = operator.gram(first_precision(operator, k))
    if share is None:
        found = leading_pairs(gram.matrix, k, k, run, EIGENSOLVER_SHARE * run.tol)
    else:
        whole = Decomposition(gram.matrix, run.context)
        k = min(count_for_share(whole.values, share) + 1, operator.size)
        values, vectors = whole.values[:k].copy(), whole.vectors(k)
        found = checked(gram.matrix, values, vectors, run.context, run.tol / 10)
    return drive(_iterations(operator, gram, found, run), k, run).first(k)


def _iterations(operator: DataOperator, gram: Gram, first: Estimate, run: Run) -> Iterations:
    k = len(first.values)
    found, resolved = _with_noise(operator, gram, first, k, run)
    # A product with m columns costs as much as 4m / size of a Gram matrix.
    if gram.dither is not None and resolved < RESOLVED_IN_SHORTS * operator.size:
        yield Iteration(found, 1)
        return  # a float Gram matrix is the cheaper way on
    if gram.precision == FLOAT32 and resolved < RESOLVED_IN_FLOAT32 * operator.size:
        yield Iteration(found, 1)
        gram = operator.gram(FLOAT64)
        found, resolved = _decompose(operator, gram, k, k, run)
    cost = operator.passes_to_apply()
    yield Iteration(found, cost)

    # The tail is refined with a few spare vectors where that may do, and otherwise with all of them.
    count = k + k // 4 + 4
    is_near = found.errors[-1] < NEAR * run.tol * found.values[-1]
    if is_near and count < operator.size and run.affords(4 * cost + 1):
        rough = _decompose(operator, gram, k, count, run)[0]
        noise = rough.errors[resolved:].max()
        for found in _refinements(operator, rough, resolved, k, run):
            is_enclosed = found.is_settled and _is_enclosed(found, resolved, k, noise, run.tol)
            yield Iteration(found._replace(is_settled=is_enclosed), cost)
    if k < operator.size:
        found = _decompose(operator, gram, k, operator.size, run)[0]
    for refined in _refinements(operator, found, resolved, k, run):
        yield Iteration(refined, cost)


def _decompose(
    operator: DataOperator, gram: Gram, k: int, count: int, run: Run
) -> tuple[Estimate, int]:
    found = leading_pairs(gram.matrix, count, count, run, EIGENSOLVER_SHARE * run.tol)
    return _with_noise(operator, gram, found, k, run)


def _with_noise(
    operator: DataOperator, gram: Gram, found: Estimate, k: int, run: Run
) -> tuple[Estimate, int]:
    """The matrix's pairs as the data's, and how many of the first stand clear of its rounding."""
    values, vectors, errors, *_ = found
    noise = gram.errors(values, vectors, run.tol) + EIGENSOLVER_ROUNDINGS * EPS[FLOAT64] * values[0]
    resolved = _count_resolved(operator, values, errors + noise, run)
    rounding = max(FINEST_RESOLUTION * values[0], operator.floor)
    return Estimate(values, vectors, errors + noise, rounding, resolved >= k), resolved


def _count_resolved(operator: DataOperator, values: Array, noise: Array | float, run: Run) -> int:
    resolved = noise <= np.maximum(max(run.tol, FINEST_RESOLUTION) * values, ARITHMETIC**2)
    if resolved.all() or (resolved | (values + noise <= operator.floor)).all():
        return len(values)
    return int(resolved.argmin())


def _is_enclosed(found: Estimate, first: int, k: int, noise: float, tol: float) -> bool:
    """Whether what pairs first..k have outside the span of all of them is too little to matter."""
    values, errors = found.values[first:k], found.errors[first:k]
    outside = values - found.values[-1] - 2 * noise  # the gap to any value that was left out
    # The angle, errors / outside, has to stay below tol over the relative gap to the next value.
    gaps = np.maximum(values - found.values[first + 1 : k + 1], errors)
    is_small = errors <= tol * values + EPS[FLOAT64] * found.values[0]
    return bool((is_small & (errors * gaps < tol * values * outside)).all())


def _refinements(
    operator: DataOperator, found: Estimate, first: int, k: int, run: Run
) -> Iterator[Estimate]:
    """Rayleigh-Ritz on all the vectors from `first` on, with products taken from the data.

    Z'(Z v) errs by eps s_1 s_v, not eps s_1^2, so singular values come out as from an SVD.
    """
    values, vectors, errors, *_ = found
    if run.affords(operator.passes_to_apply() + 1):
        operator.prepare_for_tiny_values()
    for _ in range(MOST_REFINEMENTS):
        if first >= k:
            return
        head, tail = vectors[:, :first], vectors[:, first:]
        images = operator.apply(tail)
        # The tail still holds `leak` of the head. To first order, C (tail - head leak) is
        # images - head overlap, and the Schur complement is C in that corrected basis.
        overlap = _core.matmul(head.T, images)
        leak = overlap / values[:first, None]
        images -= _core.matmul(head, overlap)
        projected = _core.matmul(tail.T, images) - _core.matmul(leak.T, overlap)
        small, rotation = rayleigh_ritz(projected, run.context)
        corrected = _core.matmul(tail - _core.matmul(head, leak), rotation)
        head += _core.matmul(tail, leak.T)
        values[first:], tail[:] = small, corrected
        within = norms(_core.matmul(images, rotation) - corrected * small)
        second_order = small * norms(_core.matmul(leak, rotation))
        errors[first:] = np.hypot(within, second_order)
        largest = max(abs(small[0]), np.abs(overlap).max(initial=0))
        first += _count_resolved(operator, small, ARITHMETIC * largest, run)
        yield found._replace(is_settled=first >= k)
