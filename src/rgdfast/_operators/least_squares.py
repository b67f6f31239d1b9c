"""Scores fitted to the values that a row has, as smartpca's lsqproject fits them.

With z a standardised row and V the k x d axes, both cut down to the columns that the row has, the
scores s solve (V V') s = V z. Where too few values are left to settle s, it is the shortest solution.
"""

from collections.abc import Iterator

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table, spans
from rgdfast._data.views import select
from rgdfast._passes import products
from rgdfast._passes.loader import Recipe
from rgdfast._rounding import UNDETERMINED_SHARE
from rgdfast._runtime.context import Context


def row_runs(table: Table, k: int, context: Context) -> Iterator[tuple[int, Table]]:
    """Runs of rows whose k x k systems, with an eigensolver's copies, take a quarter of the memory."""
    step = max(1, int(context.memory / 4 / (4 * 8 * k * k)))
    for rows in spans(0, table.shape[0], step):
        yield rows.start, table if step >= table.shape[0] else select(table, rows)


def fitted_scores(
    inner: Array, axes: Array, table: Table, missing: float | None, context: Context
) -> Array:
    """From V z for each of the table's rows, with zeros in z where values are missing."""
    axes = axes.astype(FLOAT64)
    whole = _core.matmul(axes, axes.T)
    scores = _core.matmul(inner, _pseudo_inverse(whole))
    if missing is None:
        return scores
    counts = _sums_over_gaps(table, missing, np.ones((table.shape[1], 1)), context)
    rows = np.flatnonzero(counts[:, 0])
    if rows.size:
        gapped = table if len(rows) == len(inner) else select(table, rows)
        inverses = _pseudo_inverse(whole - _lost_grams(gapped, missing, axes, context))
        scores[rows] = np.einsum("nij,nj->ni", inverses, inner[rows])
    return scores


def _sums_over_gaps(table: Table, missing: float, weights: Array, context: Context) -> Array:
    """For each row, the sum of the rows of `weights` for the columns that it lacks."""
    ones = np.ones(table.shape[1])
    indicator = Recipe(FLOAT64, factor=0 * ones, fill=ones, missing=missing)
    return products.times(table, indicator, weights, None, context)


def _lost_grams(table: Table, missing: float, axes: Array, context: Context) -> Array:
    """n x k x k: for each row, V V' over the columns that it lacks."""
    k = len(axes)
    grams = np.empty((table.shape[0], k, k))
    left, right = np.tril_indices(k)
    # A pass holds the products of some pairs of axes about four times over.
    pairs_in_a_pass = max(1, int(context.memory / 4 / (4 * 8 * table.shape[1])))
    for pairs in spans(0, len(left), pairs_in_a_pass):
        i, j = left[pairs], right[pairs]
        sums = _sums_over_gaps(table, missing, (axes[i] * axes[j]).T, context)
        grams[:, i, j] = grams[:, j, i] = sums
    return grams


def _pseudo_inverse(grams: Array) -> Array:
    values, vectors = np.linalg.eigh(grams)
    inverses = 1 / np.where(values > UNDETERMINED_SHARE, values, np.inf)
    return (vectors * inverses[..., None, :]) @ vectors.swapaxes(-1, -2)
