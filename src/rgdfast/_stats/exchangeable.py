"""Two views' scores in a basis whose rows can be rearranged, though confounds were removed.

Residuals cannot be: there are more of them than dimensions, and both views lack the same ones.
"""

import math
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._passes.thin import combine, inner, norms
from rgdfast._rounding import LEAST_REMAINDER, TINY
from rgdfast._runtime.context import Context

# A band's log variances span this over (p q)^(1/4), for p and q columns. With more of them, a test
# feels smaller differences in noise, and the rows show their noise more surely.
BAND = 3.0
FAINTEST_BAND = 1e-3  # of the mean variance. Fainter rows add too little to be worth parting


class Unlike(NamedTuple):
    """Rows that cannot all change places. `groups` and `kinds` number them from 0."""

    groups: Array  # independent of each other, though of any size and noise
    kinds: Array  # rows of one kind are in one group, and interchangeable
    sketches: tuple[Array, Array]  # a few columns for each view, whose rows show its noise


class Scores(NamedTuple):
    """Rows change places. Or, given `units`, each keeps its place and takes its unit's sign."""

    U: Array
    V: Array
    units: Array | None = None


def exchangeable(
    U: Array, V: Array, removed: Array, unlike: Unlike | None, context: Context
) -> Scores:
    """What centred scores have at right angles to the columns of `removed`."""
    if unlike is None and not removed.size:
        return Scores(U, V)
    rows, count = len(U), 1 + removed.shape[1]
    whole, split = np.hstack([np.ones((rows, 1)), removed, U, V]), count + U.shape[1]
    whole[:, :count] /= np.maximum(norms(whole[:, :count]), TINY)
    if unlike is None:
        kept = _drop_directions(whole, np.arange(rows), count, context)
        return Scores(whole[kept, count:split], whole[kept, split:])

    # A kind's mean carries its group's effect, and so takes its group's sign. Contrasts have their own.
    units, sketches = rows + np.arange(rows), [sketch.copy() for sketch in unlike.sketches]
    for block in _blocks(unlike.kinds):
        units[block[:, 0]] = unlike.groups[block[:, 0]]
        for values in whole, *sketches:
            _separate_means(values, block)
    # Taking out a direction mixes rows, which leaves them uncorrelated only if their noise is alike.
    width = BAND / (U.shape[1] * V.shape[1]) ** 0.25
    bands = _bands(norms(sketches[0].T) * norms(sketches[1].T), width)
    kept = np.concatenate([_drop_directions(whole, band, count, context) for band in bands])
    units = np.unique(units[kept], return_inverse=True)[1]
    return Scores(whole[kept, count:split], whole[kept, split:], units)


def _blocks(kinds: Array) -> list[Array]:
    """One for each size of kind. It lists rows, one kind to a line."""
    order = np.argsort(kinds, kind="stable")
    sizes = np.bincount(kinds)[kinds[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _orthonormal(directions: Array, context: Context) -> Array:
    """A basis of their span, for directions of length up to 1. It may have no columns."""
    for _ in range(2):  # the second round mends the first's rounding
        if directions.size:
            squares, axes = _core.eigh(inner(directions, directions, context), directions.shape[1])
            real = squares > LEAST_REMAINDER
            directions = combine(directions, axes[:, real] / np.sqrt(squares[real]), context)
    return directions


def _bands(variances: Array, width: float) -> list[Array]:
    """The rows, parted by their variances. One band is centred on the mean."""
    relative = np.maximum(variances / max(variances.mean(), TINY), FAINTEST_BAND)
    numbers = np.rint(np.log(relative) / width)
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]


def _separate_means(whole: Array, block: Array) -> None:
    """In place: a kind's first row becomes its sum over sqrt(size), and the others its contrasts."""
    if block.shape[1] == 1:
        return
    root, values = math.sqrt(block.shape[1]), whole[block]
    sums = values.sum(axis=1) / root
    values[:, 1:] -= ((sums + values[:, 0]) / (root + 1))[:, None]  # a Householder reflection
    values[:, 0] = sums
    whole[block] = values


def _drop_directions(whole: Array, rows: Array, count: int, context: Context) -> Array:
    """In place: takes the first `count` columns' span out of these rows. Returns the rows left.

    Each direction is reflected onto the row that has most of it, and that row is dropped. Every
    other row stays near what it was, so that unequal variances and heavy tails stay in place.
    """
    directions = _orthonormal(whole[rows, :count], context)
    rank, kept = directions.shape[1], np.ones(len(rows), bool)
    values = np.ascontiguousarray(np.hstack([directions, whole[rows, count:]]))
    for number in range(rank):
        normal = values[:, number] * kept
        row = int(np.abs(normal).argmax())
        normal[row] += math.copysign(1, normal[row])
        # (I - 2 h h' / h'h) values, where h'h = 2 |h[row]|
        along = _core.weighted_sums(values, normal) / abs(normal[row])
        _core.subtract_outer(values, normal, along, 1.0, values)
        kept[row] = False
    whole[rows, count:] = values[:, rank:]
    return rows[kept]
