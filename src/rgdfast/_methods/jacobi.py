"""The SVD of the data itself, by Jacobi's method (Drmač and Veselić, 2008).

Every other method resolves variances down to eps^2 of the total. This one resolves them to eps^2
of the columns that they come from, however large the others are. It is slow, and comes last.
"""

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._passes.thin import make_orthonormal, random_columns
from rgdfast._prepare.standardised import Standardised
from rgdfast._rounding import TINY
from rgdfast._runtime.context import Context

COPIES = 6  # of the rows that are held: the block, its stack, and the core's own
# Where rows repeat, the roundings of a reflection's sums add up. So a tall block is reduced in halves.
LONGEST_SUM = 1024  # rows
TALL = 8  # rows for each column, below which halving would add too much work


def stacked(*blocks: Array) -> Array:
    """No more rows than columns, with the same Gram matrix as all of these.

    Each block is reduced alone first. Under a large factor, its repeated rows would all round alike.
    """
    return _reduced(np.vstack([_reduced(block) for block in blocks]))


def _reduced(rows: Array) -> Array:
    if len(rows) > max(LONGEST_SUM, TALL * rows.shape[1]):
        return stacked(*np.array_split(rows, 2))
    return _core.triangular_factor(rows) if len(rows) > rows.shape[1] else rows


def lines_to_stack(size: int, context: Context) -> int:
    """Rows of this size to take at a time: at least twice as many as the factor that they join."""
    return max(2 * size, context.lines_in_a_block(32 * size))


def graded_pairs(rows: Array, k: int, run: Run) -> tuple[Array, Array]:
    """The top k eigenvalues and vectors of rows'rows."""
    values, vectors = np.zeros(k), random_columns(rows.shape[1], k, run.rng).astype(float)
    varies = rows.any(axis=0)
    rows, found = stacked(rows[:, varies]), 0
    if rows.size:
        # Pivoting leaves rows that are nearly orthogonal, if the columns are graded.
        rows, order = _core.pivoted_factor(rows)
        rows = np.ascontiguousarray(rows)
        _core.orthogonalise_rows(rows, run.context.threads())
        squares = np.einsum("ij,ij->i", rows, rows)
        found = min(k, int((squares > TINY).sum()))
        longest = np.argsort(-squares, kind="stable")[:found]
        values[:found], vectors[:, :found] = squares[longest], 0
        vectors[np.flatnonzero(varies)[order], :found] = rows[longest].T / np.sqrt(values[:found])
    make_orthonormal(vectors, found, run.rng, run.context)
    return values, vectors


def jacobi(data: Standardised, k: int, run: Run) -> Estimate:
    """Its errors are left for the caller to measure."""
    context, size = run.context, data.features
    lines = lines_to_stack(size, context)
    held = 8 * COPIES * size * min(data.rows, lines + size)
    context.require(held, "Resolving columns whose units are so far apart", "Pass scale=True.")
    run.require(3)  # for the mean, the rows and the caller's check
    data.refine_mean()
    rows = np.zeros((0, size))
    for first, block in context.scan(data.table, 0, lines):
        rows = stacked(rows, data.preprocess.dense(block, first))
    values, vectors = graded_pairs(rows, k, run)
    return Estimate(values / data.squares, vectors, np.full(k, np.inf), is_measured=False)
