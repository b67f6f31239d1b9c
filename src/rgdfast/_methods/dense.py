"""A dense symmetric eigensolver whose stages run on our threads.

It reduces to a tridiagonal matrix, divides and conquers, and reflects the vectors back. The work is
split by the sizes alone, so the bits are the same on any number of threads.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import in_ranges

LARGEST_PIECE = 128  # of the tridiagonal matrix, that LAPACK solves whole
FEWEST_VECTORS, MOST_VECTORS = 32, 128  # in a block: enough for fast products, few enough to share
BLOCKS_WANTED = 8
WORK_OF_A_ROOT = 800  # for each pole: a few sweeps of divisions
WORK_OF_A_DIVISION = 80
WORK_OF_A_COPY = 50


class Pairs(NamedTuple):
    values: Array
    vectors: Array  # rows


class Merge(NamedTuple):
    """Two halves' eigenvectors, and the update that couples them."""

    upper: Array
    lower: Array
    update: _core.RankOneUpdate

    def write_vectors(self, chosen: Array, out: Array) -> None:
        weights, split = self.update.vectors(chosen), len(self.upper)
        out[:, :split] = _core.matmul(weights[:, :split], self.upper)
        out[:, split:] = _core.matmul(weights[:, split:], self.lower)


class Decomposition:
    """All of a symmetric matrix's eigenvalues, descending, and then as many vectors as are wanted.

    Only the lower triangle is read.
    """

    def __init__(self, matrix: Array, context: Context) -> None:
        size, self._threads = len(matrix), context.threads()
        context.require(28 * size**2, f"A dense eigenproblem of size {size}", "Lower k.")
        self._reflectors, diagonal, beside = _reduced(matrix, self._threads)
        if not np.isfinite([diagonal, beside]).all():
            raise np.linalg.LinAlgError("The matrix is not finite.")
        self._couplings = np.zeros((size, _core.REFLECTOR_BLOCK))

        def couple(start: int, stop: int) -> None:
            _core.couple_reflectors(self._reflectors, self._couplings, start, stop)

        block = _core.REFLECTOR_BLOCK
        in_ranges(size, size * block, couple, self._threads, multiple=block)
        self._merge = _merged_halves(diagonal, beside, self._threads)
        self._descending = np.argsort(-self._merge.update.values, kind="stable")
        self.values: Array = self._merge.update.values[self._descending]

    def vectors(self, count: int) -> Array:
        """The first `count`, as columns."""
        chosen, size = self._descending[:count], len(self.values)
        rows = np.empty((len(chosen), size))

        def find(block: slice) -> None:
            self._merge.write_vectors(chosen[block], rows[block])
            _core.reflect(self._reflectors, self._couplings, rows[block])

        _in_blocks(len(chosen), 3 * size**2, find, self._threads)
        return rows.T


def _in_blocks(count: int, work: float, call: Callable[[slice], None], threads: int) -> None:
    """A product's bits depend on its shape, so the blocks must not depend on the threads."""
    step = _core.padded(math.ceil(count / BLOCKS_WANTED), 8)
    step = min(max(step, FEWEST_VECTORS), MOST_VECTORS)

    def call_each(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            call(slice(first, first + step))

    in_ranges(count, work, call_each, threads, multiple=step)


def _reduced(matrix: Array, threads: int) -> tuple[Array, Array, Array]:
    """The reflectors, and the tridiagonal matrix: beside[i] is between i - 1 and i."""
    size = len(matrix)
    rows = _core.padded(size, 8)
    # An odd number of cache lines in a row spreads the rows over the cache's sets.
    work = _core.aligned_empty(rows, rows | 8, FLOAT64)

    def copy(block: slice) -> None:
        start, stop, _ = block.indices(size)
        work[start:stop] = 0
        work[start:stop, :stop] = matrix[start:stop, :stop]
        work[start:stop, start:stop] = np.tril(work[start:stop, start:stop])

    work[size:] = 0
    _in_blocks(size, size * WORK_OF_A_COPY, copy, threads)
    diagonal, beside = np.empty((2, size))
    reduction = _core.Reduction(work, diagonal, beside, threads)
    while reduction.reduce_panel():  # Ctrl-C is noticed between panels
        pass
    return work, diagonal, beside


def _merged_halves(diagonal: Array, beside: Array, threads: int) -> Merge:
    """Every merge but the last gives all of its vectors."""
    size = len(diagonal)
    if size == 1:
        update = _core.RankOneUpdate(diagonal, np.ones(1), 0.0)
        return Merge(np.ones((1, 1)), np.ones((0, 0)), update)
    count = 2 ** max(1, math.ceil(math.log2(size / LARGEST_PIECE)))
    cuts = size * np.arange(count + 1) // count
    # At a cut, T = diag(T1, T2) + |b| z z', where z has 1 just before it and b's sign just after.
    torn, inner = diagonal.copy(), cuts[1:-1]
    torn[inner - 1] -= np.abs(beside[inner])
    torn[inner] -= np.abs(beside[inner])
    pieces: dict[int, Pairs] = {}

    def solve_pieces(start: int, stop: int) -> None:
        for number in range(start, stop):
            own = slice(cuts[number], cuts[number + 1])
            pieces[number] = Pairs(*_core.tridiagonal_eigh(torn[own], beside[own]))

    in_ranges(count, 4 * WORK_OF_A_ROOT * (size / count) ** 2, solve_pieces, threads)

    def merged(start: int, stop: int) -> Merge:
        middle = (start + stop) // 2
        halves = solved(start, middle), solved(middle, stop)
        return _merge(*halves, float(beside[cuts[middle]]), threads)

    def solved(start: int, stop: int) -> Pairs:
        return pieces.pop(start) if stop == start + 1 else _all_pairs(merged(start, stop), threads)

    return merged(0, count)


def _merge(upper: Pairs, lower: Pairs, coupling: float, threads: int) -> Merge:
    poles = np.concatenate([upper.values, lower.values])
    ends = upper.vectors[:, -1], math.copysign(1, coupling) * lower.vectors[:, 0]
    update = _core.RankOneUpdate(poles, np.concatenate(ends) / math.sqrt(2), 2 * abs(coupling))
    if live := update.live:
        in_ranges(live, live * WORK_OF_A_ROOT, update.find_roots, threads)
        in_ranges(live, live * WORK_OF_A_DIVISION, update.refit_weights, threads)
    return Merge(upper.vectors, lower.vectors, update)


def _all_pairs(merge: Merge, threads: int) -> Pairs:
    size = len(merge.update.values)
    positions, vectors = np.arange(size), np.empty((size, size))

    def write(block: slice) -> None:
        merge.write_vectors(positions[block], vectors[block])

    _in_blocks(size, size * (size + WORK_OF_A_DIVISION), write, threads)
    return Pairs(merge.update.values, vectors)
