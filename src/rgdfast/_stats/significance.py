"""Tests of whether the canonical correlations from each one on are all zero."""

import functools
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._passes.thin import norms
from rgdfast._rounding import TINY
from rgdfast._stats.exchangeable import exchangeable
from rgdfast._stats.permutations import Design, p_values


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
    return np.cumsum(np.log1p(-np.minimum(correlations**2, 1 - EPS[FLOAT64] / 2))[::-1])[::-1]


def wilks_tests(correlations: Array, ranks: tuple[int, int], count: float) -> Significance:
    """With Rao's F approximation, which assumes independent, normal rows."""
    from scipy.special import fdtrc

    if count - 1 < sum(ranks):
        raise ValueError(
            f"The weights stand for {count:g} independent rows, too few for Wilks' tests of views "
            f"of rank {ranks[0]} and {ranks[1]}."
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


def stepwise_tests(U: Array, V: Array, k: int, design: Design) -> Array:
    """P-values for orthonormal scores whose first k columns are the canonical pairs.

    Test j takes Wilks' statistic without the first j pairs (Winkler and others, 2020).
    """
    scores = exchangeable(U, V, design.confounds, design.unlike, design.context)
    # Each earlier pair uses up a dimension of the rows, which a permutation gets back. The statistic
    # is inversely proportional to Bartlett's factor, dimensions - (p + q + 1) / 2.
    earlier, dimensions = np.arange(k), len(U) - 1 - design.confounds.shape[1]
    permuted = dimensions - (U.shape[1] + V.shape[1] - 2 * earlier + 1) / 2
    statistics = functools.partial(_core.wilks_statistics, k=k)
    return p_values(scores, statistics, design, 1 - earlier / permuted)


def projected_tests(
    U: Array, V: Array, pairs: tuple[Array, Array], has_ridge: bool, design: Design
) -> Array:
    """P-values for whitened scores, with a ridge or unlike rows. `pairs` are the canonical ones.

    There, a view without its earlier pairs still holds some of what made them correlate. So test j
    takes both views' first j scores out of the rows' space, and permutes in what remains. With a ridge
    its statistic is the largest correlation, since in wide views the many others would drown it.
    """
    wilks = functools.partial(_core.wilks_statistics, k=1)
    statistic = _core.largest_singular_values if has_ridge else wilks
    found = np.ones(pairs[0].shape[1])
    for j in range(len(found)):
        removed = np.hstack([design.confounds, pairs[0][:, :j], pairs[1][:, :j]])
        scores = exchangeable(U, V, removed, design.unlike, design.context)
        (found[j],) = p_values(scores, statistic, design)
    return found


def held_out_tests(U: Array, V: Array, design: Design) -> Significance:
    """Whether each pair still correlates, with the same sign, on new rows less their own confounds."""
    U, V = (view / np.maximum(norms(view), TINY) for view in (U, V))

    def diagonals(batch: Array, k: int) -> Array:
        return batch.reshape(k, -1, k).diagonal(axis1=0, axis2=2)

    scores = exchangeable(U, V, design.confounds, design.unlike, design.context)
    found = p_values(scores, diagonals, design)
    return in_sequence(np.einsum("ij,ij->j", U, V), found)
