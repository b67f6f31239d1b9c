"""Tests of whether the canonical correlations from each one on are all zero."""

from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._passes.thin import combine, inner
from rgdfast._runtime.context import Context


class Significance(NamedTuple):
    """Entry j tests that correlation j and all later ones are zero.

    `f_values`, `df1` and `df2` belong to Rao's approximation, and are None for a permutation test.
    """

    correlations: Array
    wilks_lambda: Array
    p_values: Array
    f_values: Array | None = None
    df1: Array | None = None
    df2: Array | None = None


def _log_lambdas(correlations: Array) -> Array:
    return np.cumsum(np.log1p(-np.minimum(correlations**2, 1 - 1e-16))[::-1])[::-1]


def wilks_tests(correlations: Array, ranks: tuple[int, int], count: float) -> Significance:
    """With Rao's F approximation, which assumes independent, normal rows."""
    from scipy.special import fdtrc

    logs = _log_lambdas(correlations)
    p, q = (rank - np.arange(len(correlations), dtype=float) for rank in ranks)
    root = np.sqrt(
        np.divide((p * q) ** 2 - 4, p * p + q * q - 5, out=np.ones(len(p)), where=p * q > 2)
    )
    df1, df2 = p * q, root * (count - 1.5 - sum(ranks) / 2) - p * q / 2 + 1
    f_values = np.expm1(np.minimum(-logs / root, 700)) * df2 / df1
    return Significance(correlations, np.exp(logs), fdtrc(df1, df2, f_values), f_values, df1, df2)


def permutation_tests(
    U: Array, V: Array, k: int, permutations: int, rng: Any, context: Context
) -> Significance:
    """For two views' whitened scores, by the stepwise test of Winkler and others (2020).

    Test j leaves out the first j pairs, and no p-value may fall below an earlier one.
    """
    left, correlations, right = np.linalg.svd(inner(U, V, context))
    U, V, k = combine(U, left, context), combine(V, right.T, context), min(k, len(correlations))
    observed, as_extreme = _log_lambdas(correlations)[:k], np.ones(k)
    for _ in range(permutations):
        M = inner(U, V[rng.permutation(len(V))], context)
        M = M if M.shape[0] <= M.shape[1] else M.T
        for j in range(k):
            squares, _ = _core.eigh(_core.matmul(M[j:, j:], M[j:, j:].T), 1, True)
            as_extreme[j] += _log_lambdas(np.sqrt(squares.clip(0)))[0] <= observed[j] + 1e-12
    p_values = np.maximum.accumulate(as_extreme / (permutations + 1))
    return Significance(correlations[:k], np.exp(observed), p_values)
