"""A symmetric A, and a positive semi-definite B that serves as the inner product."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._runtime.context import Context


class Pencil(ABC):
    size: int
    context: Context
    passes_to_apply = 1
    ridge: Array  # the part of B's diagonal that is not data, for two views
    units: Array  # what each coordinate is multiplied by to give B a diagonal near 1

    @property
    def least_norm(self) -> float:
        """Of A in those coordinates, whatever the products so far suggest."""
        return 0.0

    @abstractmethod
    def apply(self, block: Array) -> tuple[Array, Array]:
        """A block and B block, in float64."""

    def precondition(self, residuals: Array) -> Array:
        return residuals * (self.units * self.units)[:, None]


def units_for(diagonal: Array) -> Array:
    """1 / sqrt(diagonal), and zero where that is zero."""
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


class MatrixPencil(Pencil):
    """A B of None is the identity. With `null`, both act only on what is orthogonal to it."""

    def __init__(self, A: SymmetricMatrix, B: SymmetricMatrix | None) -> None:
        self.A, self.B, self.size, self.context = A, B, A.size, A.context
        self.units = np.ones(A.size)
        self.null: Array | None = None
        self.solve: Callable[[Array], Array] | None = None

    def apply(self, block: Array) -> tuple[Array, Array]:
        return self.in_range(self.A.apply(block)), block if self.B is None else self.B.apply(block)

    @property
    def least_norm(self) -> float:
        return self.A.norm * float(self.units[self.units > 0].min(initial=1)) ** 2

    def in_range(self, block: Array) -> Array:
        if self.null is None:
            return block
        return block - _core.matmul(self.null, _core.matmul(self.null.T, block))

    def precondition(self, residuals: Array) -> Array:
        return self.in_range((self.solve or super().precondition)(residuals))
