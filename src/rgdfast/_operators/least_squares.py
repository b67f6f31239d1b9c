"""Scores fitted to the values that a row has, as smartpca's lsqproject fits them.

With z a standardised row and V the k x d axes, both cut down to the columns that the row has, the
scores s solve (V V') s = V z. Where too few values are left to settle s, it is the shortest solution.
Each row's V V' is held as a triangle: its lower half, row by row. Triangles grow as k^2, so
genotypes with many components are solved by conjugate gradients, which only multiply by V V'.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import Block, Packed, across, length
from rgdfast._data.table import Table, spans
from rgdfast._data.views import ALL, select
from rgdfast._errors import InputError, Wording
from rgdfast._passes import products
from rgdfast._passes.loader import Recipe
from rgdfast._rounding import UNDETERMINED_SHARE
from rgdfast._runtime.context import Context

LEAST_PIVOT = 1e-4  # below which a system may be singular, and its eigenvalues have to say
TRIANGLE_COPIES = 4  # at a time: the threads' sums, and the systems
MOST_AXES_IN_TRIANGLES = 40  # where a triangle, k^2 / 2, costs about five products of 4 k
MOST_STEPS = 30  # of conjugate gradients, which take about five at the usual share of gaps
RESIDUAL = 1e-10  # at which they stop, relative to V z
VECTOR_COPIES = 10  # of k numbers for each row, that they hold
USUAL_GAPS = 0.01  # the share of missing calls, for sharing out the work
WORK_TO_ADD = 8  # multiply-adds of a product, in the time of one addition to a sum in memory
# Values are too few for a model if they hold less than this share of its squared loadings,
AMPLE_SHARE = 1 / 3
# and the scores' expected squared error is more than this share of their variance.
MOST_ERROR = 1 / 2


def _is_iterated(table: Table, k: int) -> bool:
    return table.access.is_packed and k > MOST_AXES_IN_TRIANGLES


def row_runs(
    table: Table, k: int, context: Context, may_iterate: bool = True
) -> Iterator[tuple[int, Table]]:
    """Runs of rows whose systems take a quarter of the memory."""
    is_iterated = may_iterate and _is_iterated(table, k)
    values = VECTOR_COPIES * k if is_iterated else TRIANGLE_COPIES * k * (k + 1) / 2
    step = max(1, int(context.memory / 4 / (8 * values)))
    for rows in spans(0, table.shape[0], step):
        yield rows.start, table if step >= table.shape[0] else select(table, rows)


def fitted_scores(
    inner: Array, axes: Array, table: Table, missing: float | None, context: Context
) -> tuple[Array, Array]:
    """From V z for each of the table's rows, with zeros in z where values are missing.

    Also gives the share of the model's squared loadings that each row holds.
    """
    axes, k = axes.astype(FLOAT64), len(axes)
    whole = _core.matmul(axes, axes.T)
    if not _is_iterated(table, k):
        return _from_triangles(inner, axes, whole, table, missing, context)

    loadings = np.ascontiguousarray(axes.T)
    lengths = np.sqrt(_row_dots(loadings, loadings))[:, None]
    shares = (np.trace(whole) - _lost_calls(table, lengths, None, context)[:, 0]) / k
    scores, unsettled = _iterated(inner, loadings, whole, table, context)
    if unsettled.size:
        for first, run in row_runs(select(table, unsettled), k, context, may_iterate=False):
            rows = unsettled[first : first + run.shape[0]]
            scores[rows] = _from_triangles(inner[rows], axes, whole, run, missing, context)[0]
    return scores, shares


def _row_dots(left: Array, right: Array) -> Array:
    return np.asarray((left * right).sum(axis=1))


def _iterated(
    inner: Array, loadings: Array, whole: Array, table: Table, context: Context
) -> tuple[Array, Array]:
    """Every row's own conjugate gradients, a pass to a step. Also gives the rows that they fail on."""
    scores, residuals, directions = np.zeros_like(inner), inner.copy(), inner.copy()
    squares = _row_dots(inner, inner)
    targets, is_singular = RESIDUAL**2 * squares, np.zeros(len(inner), bool)
    for _ in range(MOST_STEPS):
        if not ((squares > targets) & ~is_singular).any():
            break
        images = _core.matmul(directions, whole) - _lost_calls(table, loadings, directions, context)
        curvatures = _row_dots(directions, images)
        is_flat = curvatures <= LEAST_PIVOT * _row_dots(directions, directions)
        is_singular |= is_flat & (squares > targets)
        rows = np.flatnonzero((squares > targets) & ~is_singular)
        sizes = (squares[rows] / curvatures[rows])[:, None]
        scores[rows] += sizes * directions[rows]
        residuals[rows] -= sizes * images[rows]
        before, squares = squares, _row_dots(residuals, residuals)
        directions[rows] = (
            residuals[rows] + (squares[rows] / before[rows])[:, None] * directions[rows]
        )
    return scores, np.flatnonzero(squares > targets)


def _from_triangles(
    inner: Array, axes: Array, whole: Array, table: Table, missing: float | None, context: Context
) -> tuple[Array, Array]:
    k = len(axes)
    scores = _core.matmul(inner, _pseudo_inverse(whole))
    shares = np.full(len(inner), np.trace(whole) / k)
    if missing is None:
        return scores, shares

    rows, lost = _lost_triangles(table, missing, axes, context)
    if rows.size:
        left, right = np.tril_indices(k)
        systems, solutions = np.subtract(whole[left, right], lost, out=lost), inner[rows]
        shares[rows] = systems[:, left == right].mean(axis=1)
        square = np.zeros((k, k))
        for row in np.flatnonzero(_core.solve_triangles(systems, solutions, LEAST_PIVOT)):
            square[left, right] = systems[row]
            solutions[row] = _row_dots(_pseudo_inverse(square), solutions[row])
        scores[rows] = solutions
    return scores, shares


def _pseudo_inverse(gram: Array) -> Array:
    """From its lower half."""
    values, vectors = _core.eigh(gram, len(gram))
    inverses = 1 / np.where(values > UNDETERMINED_SHARE, values, np.inf)
    return _core.matmul(vectors * inverses, vectors.T)


def _lost_triangles(
    table: Table, missing: float, axes: Array, context: Context
) -> tuple[Array, Array]:
    """The rows with gaps, and for each of them V V' over the columns that it lacks."""
    if table.access.is_packed:
        lost = _lost_calls(table, np.ascontiguousarray(axes.T), None, context)
        rows = np.flatnonzero(lost.any(axis=1))
        return rows, lost[rows]

    counts = _sums_over_gaps(table, missing, np.ones((table.shape[1], 1)), context)
    rows = np.flatnonzero(counts[:, 0])
    left, right = np.tril_indices(len(axes))
    lost = np.empty((len(rows), len(left)))
    if rows.size:
        gapped = table if len(rows) == table.shape[0] else select(table, rows)
        # A pass holds the products of some pairs of axes about four times over.
        pairs_in_a_pass = max(1, int(context.memory / 4 / (4 * 8 * table.shape[1])))
        for pairs in spans(0, len(left), pairs_in_a_pass):
            weights = (axes[left[pairs]] * axes[right[pairs]]).T
            lost[:, pairs] = _sums_over_gaps(gapped, missing, weights, context)
    return rows, lost


def _sums_over_gaps(table: Table, missing: float, weights: Array, context: Context) -> Array:
    """For each row, the sum of the rows of `weights` for the columns that it lacks."""
    ones = np.ones(table.shape[1])
    indicator = Recipe(FLOAT64, factor=0 * ones, fill=ones, missing=missing)
    return products.times(table, indicator, weights, None, context)


def _lost_calls(table: Table, loadings: Array, scores: Array | None, context: Context) -> Array:
    """For each person, V V' over their missing calls: as a triangle, or times their `scores`."""
    axis, k = table.access.axis or 0, loadings.shape[1]
    shape = table.shape[0], k * (k + 1) // 2 if scores is None else k
    work = 1 + table.access.read_work + USUAL_GAPS * WORK_TO_ADD * shape[1]
    task = _LostCalls(loadings, scores, axis, shape, work, 8 * shape[0] * shape[1])
    return context.reduce(table, axis, task)[0]


class _LostCalls(NamedTuple):
    """Finds the missing calls while they are still packed."""

    loadings: Array  # d x k
    scores: Array | None
    axis: int
    shape: tuple[int, int]
    work_per_value: float
    sums_bytes: int

    def zeros(self) -> list[Array]:
        return [np.zeros(self.shape)]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        lines = slice(first, first + length(block))
        people, variants = (ALL, lines) if self.axis else (lines, ALL)
        calls = block if self.axis else across(block, 0, len(self.loadings))
        assert isinstance(calls, Packed)
        loadings, own = self.loadings[variants], sums[0][people]
        if self.scores is None:
            _core.add_lost_triangles(calls, loadings, own)
        else:
            _core.add_lost_products(calls, loadings, self.scores[people], own)


def require_enough_columns(axes: Array, variances: Array, noise: float, label: str) -> None:
    """Refuses columns that hold too little of a model. `noise` is its residual variance in each.

    Along an eigenvector of V V' with the value g, fitting adds the variance noise (1 / g - 1).
    Where g is zero, the score's own variance is lost instead.
    """
    axes = axes.astype(FLOAT64)
    gram = _core.matmul(axes, axes.T)
    share = np.trace(gram) / len(gram)
    if share >= AMPLE_SHARE:
        return
    values, vectors = _core.eigh(gram, len(gram))
    is_settled = values > UNDETERMINED_SHARE
    added = noise * (1 / values[is_settled] - 1).sum()
    lost = (variances[:, None] * vectors[:, ~is_settled] ** 2).sum()
    if added + lost > MOST_ERROR * variances.sum():
        raise InputError(
            f"{label}, which hold {100 * share:.2g}% of the model's squared loadings. Scores "
            "fitted to so little would be mostly error.",
            "Check that both name their columns alike, or fit a model to those that they share.",
            "mismatch",
        )


def least_share(variances: Array, noise: float) -> float:
    """Of the squared loadings, for a row whose gaps fall at random: the same rule, with every g equal."""
    added = noise * len(variances)
    return min(AMPLE_SHARE, added / (added + MOST_ERROR * variances.sum())) if added else 0.0


def require_enough_calls(shares: Array, least: float, table: Table) -> None:
    rows = np.flatnonzero(shares < least)
    if least and rows.size:
        labels, row = table.row_labels(), int(rows[0])
        name = f"row {row}" if labels is None else repr(labels.keys()[row])
        cause = (
            f"{len(rows):,} of the people have too few calls to be scored, such as {name}, whose "
            f"calls hold {100 * abs(shares[row]):.2g}% of the model's squared loadings, where "
            f"{100 * least:.2g}% is needed."
        )
        hint = "Leave them out, as plink2 --mind does. Or transform with {least_squares}, which scores them."
        raise InputError(cause, Wording(hint, least_squares=True), "mismatch")
