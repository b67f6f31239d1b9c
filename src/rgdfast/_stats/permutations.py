"""Rearrangements of rows, and the share of them that give as large a statistic as the rows do."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._rounding import STATISTIC_TIE
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import in_ranges
from rgdfast._stats.exchangeable import Scores, Unlike

BATCH_VALUES = 1 << 17  # of permuted scores, which then stay in cache
BATCH_COLUMNS = 64  # at least, to pay for reading the other view
WORK_TO_SHUFFLE = 1000  # a row


def _rearranged(V: Array, units: Array | None, count: int, rng: "np.random.Generator") -> Array:
    """rows x count x columns: V with its rows permuted, or with each unit's given a random sign."""
    if units is None:
        places = np.broadcast_to(np.arange(len(V)), (count, len(V)))
        return V.take(rng.permuted(places, axis=1).T, axis=0)
    signs = rng.choice([-1.0, 1.0], (int(units.max()) + 1, count))
    return signs[units, :, None] * V[:, None]


class Design(NamedTuple):
    """How a test permutes."""

    permutations: int
    confounds: Array  # n x q, orthonormal: what has been removed from the rows, beside a constant
    unlike: Unlike | None
    rng: "np.random.Generator"
    context: Context


def p_values(
    scores: Scores,
    statistics: Callable[[Array, int], Array],
    design: Design,
    discount: Array | float = 1.0,
) -> Array:
    """`statistics(batch, q)` gives a row for each of the p x q matrices U'V that lie side by side.

    The rows' own statistics are multiplied by `discount`. Batches and their seeds follow from
    the shapes alone, so the threads change nothing.
    """
    permutations, context = design.permutations, design.context
    U, V = sorted(scores[:2], key=lambda view: -view.shape[1])  # the narrower one is permuted
    (rows, q), V = V.shape, np.ascontiguousarray(V)
    if rows < 2:
        return np.ones_like(statistics(np.zeros((U.shape[1], q)), q)[0])
    observed = statistics(_core.matmul(U.T, V), q)[0] * discount
    least = np.where(observed > 0, 1 - STATISTIC_TIE, 1 + STATISTIC_TIE) * observed
    fewest_columns = min(BATCH_COLUMNS, context.block_bytes // (8 * rows))
    size = max(BATCH_VALUES // rows, fewest_columns, q) // q  # permutations in a batch
    batches, seed = math.ceil(permutations / size), int(design.rng.integers(2**63))
    counts = np.zeros((batches, len(observed)))

    def run_batches(start: int, stop: int) -> None:
        for batch in range(start, stop):
            count = min(size, permutations - batch * size)
            rng = np.random.default_rng([seed, batch])
            permuted = _rearranged(V, scores.units, count, rng).reshape(rows, count * q)
            counts[batch] = (statistics(_core.matmul(U.T, permuted), q) >= least).sum(axis=0)

    work = size * rows * (2 * U.shape[1] * q + WORK_TO_SHUFFLE)
    in_ranges(batches, work, run_batches, context.threads(8 * rows * size * (q + 2)))
    return (1 + counts.sum(axis=0)) / (1 + permutations)
