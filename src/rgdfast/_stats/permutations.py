"""Permutations of rows, and the share of them that give as large a statistic as the rows do."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import in_ranges

BATCH_VALUES = 1 << 17  # of permuted scores, which then stay in cache
BATCH_COLUMNS = 64  # at least, to pay for reading the other view
WORK_TO_SHUFFLE = 1000  # a row
TIE = 1e-10  # statistics that are this close, in proportion, differ only by rounding


class Scores(NamedTuple):
    """Two views' scores, whose rows are exchangeable if the views are independent."""

    U: Array
    V: Array

    def without(self, directions: Array, context: Context) -> "Scores":
        """In an orthonormal basis of what is orthogonal to these orthonormal columns.

        Residuals are not exchangeable, as there are more of them than dimensions. Each direction is
        reflected onto the row that has most of it, and that row is dropped (after Theil, 1965).
        """
        count, split = directions.shape[1], directions.shape[1] + self.U.shape[1]
        whole, kept = np.hstack([directions, self.U, self.V]), np.ones(len(self.U), bool)
        for number in range(count):
            normal = whole[:, number] * kept
            row = int(np.abs(normal).argmax())
            normal[row] += math.copysign(1, normal[row])
            # (I - 2 h h' / h'h) whole, where h'h = 2 |h[row]|
            along = _core.weighted_sums(whole, normal) / abs(normal[row])
            _core.subtract_outer(whole, normal, along, 1.0, whole)
            kept[row] = False
        return Scores(whole[kept, count:split], whole[kept, split:])


def p_values(
    scores: Scores,
    statistics: Callable[[Array, int], Array],
    permutations: int,
    rng: "np.random.Generator",
    context: Context,
) -> Array:
    """`statistics(batch, q)` gives a row for each of the p x q matrices U'V that lie side by side.

    Batches and their seeds follow from the shapes alone, so the threads change nothing.
    """
    U, V = sorted(scores[:2], key=lambda view: -view.shape[1])  # the narrower one is permuted
    (rows, q), V = V.shape, np.ascontiguousarray(V)
    observed = statistics(_core.matmul(U.T, V), q)[0]
    least = np.where(observed > 0, 1 - TIE, 1 + TIE) * observed
    size = max(
        BATCH_VALUES // (rows * q), min(BATCH_COLUMNS, context.block_bytes // (8 * rows)) // q, 1
    )
    batches, seed = math.ceil(permutations / size), int(rng.integers(2**63))
    counts = np.zeros((batches, len(observed)))

    def run_batches(start: int, stop: int) -> None:
        for batch in range(start, stop):
            count = min(size, permutations - batch * size)
            own = np.random.default_rng([seed, batch])
            orders = own.permuted(np.broadcast_to(np.arange(rows), (count, rows)), axis=1)
            permuted = V.take(orders.T, axis=0).reshape(rows, count * q)
            counts[batch] = (statistics(_core.matmul(U.T, permuted), q) >= least).sum(axis=0)

    work = size * rows * (2 * U.shape[1] * q + WORK_TO_SHUFFLE)
    in_ranges(batches, work, run_batches, context.threads(8 * rows * size * (q + 2)))
    return (1 + counts.sum(axis=0)) / (1 + permutations)
