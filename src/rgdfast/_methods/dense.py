"""A dense symmetric eigensolver whose stages run on the core's threads.

It reduces to a tridiagonal matrix, divides and conquers, and reflects the vectors back. The work is
split by the sizes alone, so the bits are the same on any number of threads.
"""

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

SMALLEST_THREADED = costs.THREADED_FROM[0][0]  # below it, asking costs as much as decomposing


class Decomposition:
    """All of a symmetric matrix's eigenvalues, descending, and then as many vectors as are wanted.

    Only the lower triangle is read.
    """

    def __init__(self, matrix: Array, context: Context) -> None:
        size, threads = len(matrix), context.threads()
        context.require(24 * size**2, f"A dense eigenproblem of size {size}", "Lower k.")
        diagonal, beside = bands = np.empty((2, size))
        self._reduction = _core.Reduction(matrix, diagonal, beside, threads)
        if not _core.all_finite(bands):
            raise np.linalg.LinAlgError("The matrix is not finite.")
        self._tridiagonal = _core.Tridiagonal(diagonal, beside, threads)
        self.values = self._tridiagonal.values

    def vectors(self, count: int) -> Array:
        """The first `count`, as columns."""
        rows = self._tridiagonal.vectors(count)
        self._reduction.reflect(rows)
        return rows.T


def top_pairs(matrix: Array, count: int, context: Context) -> tuple[Array, Array]:
    """The largest eigenvalues and their vectors, by the quicker of our two dense eigensolvers."""
    size = len(matrix)
    if size < SMALLEST_THREADED or not costs.decomposes_on_threads(size, count):
        return _core.eigh(matrix, count)
    whole = Decomposition(matrix, context)
    return whole.values[:count].copy(), whole.vectors(count)
