"""Rare huge rows, which the per-sample methods have to be kept from.

Their steps shrink with the root of the sum of the squared gradients, so a row whose squared length
is sqrt(t) times the usual outweighs the t before it, and stops the iterate for good. And a variance
that is averaged after a burn-in counts such a row either too much or not at all.
"""

import math
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Compressed, as_csr
from rgdfast._data.table import Table
from rgdfast._data.views import held, select
from rgdfast._problems.streams.moments import Moments, all_rows, centred, moments_of
from rgdfast._runtime.context import Context

LEAST_RATIO = 100  # of a huge row's squared length to the usual one, however short the stream
RARE = 0.01  # more of a block than this is a change in the stream, which the steps should follow


class Batch(NamedTuple):
    table: Table
    weights: Array | None

    def chosen(self, mask: Array) -> "Batch":
        weights = None if self.weights is None else self.weights[mask]
        return Batch(held(select(self.table, np.flatnonzero(mask))), weights)


class Split(NamedTuple):
    ordinary: Batch | None
    moments: Moments  # of the ordinary rows, earlier ones included
    huge: list[Batch]


def split_off_huge(
    rows: Batch, before: Moments, seen: int, center: bool, scale: bool, context: Context
) -> Split:
    """`before` are the moments of the `seen` ordinary rows so far."""
    huge: list[Batch] = []
    while rows.weights is None or rows.weights.any():  # again, since one huge row can hide another
        after = before.merged(moments_of(centred(*rows, context.aside())))[0]
        is_huge = _huge_rows(rows, before, after, seen, center, scale)
        if not is_huge.any():
            return Split(rows, after, huge)
        huge.append(rows.chosen(is_huge))
        if is_huge.all():
            break
        rows = rows.chosen(~is_huge)
    return Split(None, before, huge)


def _huge_rows(
    rows: Batch, before: Moments, after: Moments, seen: int, center: bool, scale: bool
) -> Array:
    count = rows.table.shape[0]
    ratio = max(LEAST_RATIO, 2 * math.sqrt(seen + count))
    reference = before if before.count > 1 else after
    factors = reference.scales(scale)[1]
    usual = before.trace(center, factors) / max(seen, 1)
    with np.errstate(over="ignore"):
        # The moments show most blocks to have no room for a huge row.
        if after.trace(center, factors) < (seen + count + ratio / 2) * usual:
            return np.zeros(count, bool)
        centre = reference.columns.mean if center else np.zeros(len(factors))
        squares = _squared_lengths(rows, centre, factors)
    common = np.sort(squares)[: count - math.ceil(RARE * count)]
    if len(common):
        usual = max(usual, float(common.mean()), float(common[-1]) / ratio)
    return squares > ratio * usual if usual else np.zeros(count, bool)


def _squared_lengths(rows: Batch, centre: Array, factors: Array) -> Array:
    """Of each row of (X - centre) factors, times its weight."""
    block = all_rows(rows.table)
    if isinstance(block, Compressed):  # |c|^2, with each stored value's term put in place of c_j^2
        terms = as_csr(block).astype(float)
        own, unstored = factors[terms.indices], np.square(centre * factors)
        terms.data = np.square((terms.data - centre[terms.indices]) * own) - unstored[terms.indices]
        squares = terms.sum(axis=1) + unstored.sum()
    else:
        values = block - centre
        values *= factors
        squares = np.einsum("ij,ij->i", values, values)
    return np.asarray(squares if rows.weights is None else squares * rows.weights)
