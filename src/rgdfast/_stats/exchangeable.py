"""Two views' scores in a basis whose rows can be permuted, though confounds were removed.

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


class Scores(NamedTuple):
    """Each block lists rows, one group to a line. Lines can change places, as can rows in a line."""

    U: Array
    V: Array
    blocks: list[Array]


def exchangeable(
    U: Array, V: Array, removed: Array, groups: Array | None, context: Context
) -> Scores:
    """What centred scores have at right angles to the columns of `removed`.

    Rows with the same number in `groups` are related.
    """
    rows = len(U)
    blocks = _blocks(np.arange(rows), groups)
    if not removed.size:
        return Scores(U, V, blocks)
    count, split = 1 + removed.shape[1], 1 + removed.shape[1] + U.shape[1]
    whole = np.empty((rows, split + V.shape[1]))
    whole[:, 0], whole[:, 1:count], whole[:, count:split], whole[:, split:] = 1, removed, U, V
    whole[:, :count] /= np.maximum(norms(whole[:, :count]), TINY)

    # Groups' means vary more than the differences within them, and more or less with the group's
    # size. Mixing such rows would spoil them for permuting, so each kind loses the directions apart.
    for block in blocks:
        _separate_means(whole, block)
    means = [_drop_directions(whole, block[:, 0], count, context) for block in blocks]
    others = np.concatenate([block[:, 1:].ravel() for block in blocks])
    others = _drop_directions(whole, others, count, context)

    kept = np.concatenate([*means, others])
    places = np.split(np.arange(len(kept)), np.cumsum([len(own) for own in means]))
    blocks = [own[:, None] for own in places[:-1]]
    if groups is not None:
        blocks += _blocks(places[-1], groups[others])
    return Scores(whole[kept, count:split], whole[kept, split:], blocks)


def _blocks(rows: Array, groups: Array | None) -> list[Array]:
    """One for each size of group."""
    if groups is None:
        return [rows[:, None]]
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    return [rows[order[sizes == size]].reshape(-1, size) for size in np.unique(sizes)]


def _separate_means(whole: Array, block: Array) -> None:
    """In place: a group's first row becomes its sum over sqrt(size), and the others its contrasts."""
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
    if not len(rows):
        return rows
    directions = whole[rows, :count]
    for _ in range(2):  # the second round mends the first's rounding
        squares, axes = _core.eigh(inner(directions, directions, context), directions.shape[1])
        real = squares > LEAST_REMAINDER
        directions = combine(directions, axes[:, real] / np.sqrt(squares[real]), context)
        if not real.any():
            return rows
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
