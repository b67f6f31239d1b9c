"""Factors F of a scatter matrix F'F that depend on it alone, and so keep nothing else of the rows."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import spans
from rgdfast._methods.dense import top_pairs
from rgdfast._passes import sums
from rgdfast._passes.loader import Recipe
from rgdfast._passes.thin import combine, norms
from rgdfast._rounding import TINY
from rgdfast._runtime.context import Context


def _gram(rows: Array, context: Context) -> Array:
    """Of the rows, with each column at length 1, so that no column hides the others."""
    lengths = norms(rows)
    factors = (lengths > 0) / np.sqrt(np.maximum(lengths * lengths, TINY))
    recipe = Recipe(FLOAT64, factor=factors).flipped()
    return sums.gram(ArrayTable(rows), recipe, "floats", context.aside()).matrix


def principal_factor(rows: Array, context: Context) -> Array:
    """U'rows, for their left singular vectors U. The Gram matrix is the same, and U is not kept."""
    if len(rows) < 2:
        return rows
    left = top_pairs(_gram(rows, context), len(rows), context)[1]
    return np.ascontiguousarray(combine(rows.T, left, context).T)


def shares_with(concentration: float, count: int) -> Array:
    """Shares of the weight whose squares have this sum. All but the first are equal."""
    excess = math.sqrt(max(concentration * count - 1, 0) / (count - 1))
    shares = np.full(count, max(1 - excess, np.finfo(float).eps) / count)
    shares[0] += excess
    return shares


def reflection(root: Array) -> Array:
    """Orthonormal columns that span all that is orthogonal to the positive unit vector `root`."""
    mirror = root.copy()
    mirror[0] += 1
    return np.eye(len(root))[:, 1:] - np.outer(mirror, mirror[1:] / mirror[0])


def replace_by_stand_ins(rows: Array, old: Array, new: Array, context: Context) -> None:
    """In place, for centred rows with the shares `old`: the same covariance, under the shares `new`.

    They are their scatter's principal factor, reflected so that its mean is zero.
    """
    root, count = np.sqrt(old), len(rows)
    rows *= root[:, None]
    # Centring leaves nothing along `root`. That direction is made the least, and left out.
    gram = _gram(rows, context)
    _core.subtract_outer(gram, root, root * (gram.trace() + 1), 1.0, gram)
    left = top_pairs(gram, count - 1, context)[1]
    del gram
    mixing = combine(left, reflection(np.sqrt(new)).T, context) / np.sqrt(new)
    for columns in spans(0, rows.shape[1], context.lines_in_a_block(8 * count)):
        rows[:, columns] = combine(rows[:, columns].T, mixing, context).T
