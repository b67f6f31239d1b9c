"""Tests of whether the canonical correlations from each one on are all zero."""

import functools
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._methods.whitening import whitening
from rgdfast._passes.thin import combine, inner, norms
from rgdfast._runtime.context import Context
from rgdfast._stats.permutations import Scores, p_values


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

    if count - 1 < sum(ranks):
        raise ValueError(
            f"Wilks' tests count weights as rows, and {count:g} are too few for views of rank "
            f"{ranks[0]} and {ranks[1]}."
        )
    logs = _log_lambdas(correlations)
    p, q = (rank - np.arange(len(correlations), dtype=float) for rank in ranks)
    root = np.sqrt(
        np.divide((p * q) ** 2 - 4, p * p + q * q - 5, out=np.ones(len(p)), where=p * q > 2)
    )
    df1, df2 = p * q, root * (count - 1.5 - sum(ranks) / 2) - p * q / 2 + 1
    f_values = np.expm1(np.minimum(-logs / root, 700)) * df2 / df1
    return Significance(correlations, np.exp(logs), fdtrc(df1, df2, f_values), f_values, df1, df2)


def in_sequence(correlations: Array, p_values: Array) -> Significance:
    """A pair is tested only if the earlier ones pass, so no p-value falls below an earlier one."""
    k = len(p_values)
    lambdas = np.exp(_log_lambdas(correlations))
    return Significance(correlations[:k], lambdas[:k], np.maximum.accumulate(p_values))


def stepwise_tests(
    scores: Scores, k: int, permutations: int, rng: "np.random.Generator", context: Context
) -> Array:
    """P-values for orthonormal scores whose first k columns are the canonical pairs.

    Test j takes Wilks' statistic without the first j pairs (Winkler and others, 2020).
    """
    statistics = functools.partial(_core.wilks_statistics, k=k)
    return p_values(scores, statistics, permutations, rng, context)


def ridge_tests(
    scores: Scores, pairs: Scores, permutations: int, rng: "np.random.Generator", context: Context
) -> Array:
    """P-values for scores that were whitened with a ridge. `pairs` are the canonical ones.

    With a ridge, what is left of a view still holds the earlier pairs. So test j takes both views'
    first j scores out of the rows' space, and permutes in what remains. Its statistic is the largest
    correlation, since in wide views the many others would drown it.
    """
    rows, k = pairs.U.shape
    found = np.ones(k)
    for j in range(min(k, (rows - 1) // 2)):
        left = scores
        if j:
            earlier = np.hstack([np.ones((rows, 1)), pairs.U[:, :j], pairs.V[:, :j]])
            left = scores.without(_basis(earlier, context), context)
        (found[j],) = p_values(left, _core.largest_singular_values, permutations, rng, context)
    return found


def _basis(columns: Array, context: Context) -> Array:
    """Orthonormal columns with the same span. Two views' scores may be all but the same."""
    for _ in range(2):
        columns = combine(columns, whitening(inner(columns, columns, context)).W, context)
    return columns


def held_out_tests(
    scores: Scores, permutations: int, rng: "np.random.Generator", context: Context
) -> Significance:
    """For centred scores on new rows: whether each pair still correlates, with the same sign."""
    U, V = (view / np.maximum(norms(view), 1e-300) for view in scores[:2])

    def diagonals(batch: Array, k: int) -> Array:
        return batch.reshape(k, -1, k).diagonal(axis1=0, axis2=2)

    found = p_values(scores._replace(U=U, V=V), diagonals, permutations, rng, context)
    return in_sequence(np.einsum("ij,ij->j", U, V), found)
