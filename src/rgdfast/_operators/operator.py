"""What a solver sees, and two operators that hold no data."""

import math
from abc import ABC, abstractmethod

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._linalg import inner, symmetric_times
from rgdfast._runtime.resources import Resources


class Operator(ABC):
    """A symmetric matrix, in units in which its largest eigenvalues are near 1 or below."""

    size: int
    resources: Resources
    precision: Dtype = FLOAT64  # the cheapest in which products lose nothing of the input
    norm = 0.0  # set where every product errs by eps times it, however small its result
    work: float  # multiply-adds in a product with 16 columns

    @abstractmethod
    def apply(self, block: Array) -> Array:
        """The product with a block of columns, computed in the block's precision."""

    def block_width(self, k: int) -> int:
        """A cache line of columns costs little more than one column."""
        return _core.padded(1, self.precision.itemsize)

    def _symmetric_block_width(self, k: int) -> int:
        """For a dense matrix. Once it is out of cache, wider blocks cost little more."""
        line = Operator.block_width(self, k)
        return line // 2 if k <= (16 if self.size < 1200 else 4) else line * (1 + (k > 64))

    def _sparse_block_width(self, k: int, values: float) -> int:
        """For a product that touches this many values. Wider blocks take fewer, dearer steps."""
        best = math.sqrt(k) * min((values / self.size / 50) ** 0.2, 1.5)
        size = self.precision.itemsize
        return min(max(2 ** round(math.log2(max(best, 1))), 16 // size), 64 // size)

    def first_block(self, width: int, rng: "np.random.Generator") -> Array | None:
        """A better start than a random one, that still has a random part along every eigenvector."""
        return None

    def passes_to_apply(self) -> int:
        return 1

    def noise(self, largest: float, precision: Dtype) -> float:
        """How far rounding can move the product with a unit vector."""
        return 16 * EPS[precision] * max(largest, self.norm)

    def sharpen(self) -> None:  # noqa: B027
        """Readies float64 products to resolve tiny eigenvalues, in at most one pass."""

    @property
    def floor(self) -> float:
        """Eigenvalues below this are certainly zero."""
        return 0.0


class ExplicitMatrix(Operator):
    def __init__(self, matrix: Array, resources: Resources) -> None:
        self.matrix, self.resources, self.size = matrix, resources, len(matrix)
        self.work = 16.0 * matrix.size

    def apply(self, block: Array) -> Array:
        return symmetric_times(self.matrix, block, self.resources)

    def block_width(self, k: int) -> int:
        return self._symmetric_block_width(k)

    def passes_to_apply(self) -> int:
        return 0


class Deflated(Operator):
    """P A P, where P removes the orthonormal columns of `locked`. Works in float64."""

    def __init__(self, operator: Operator, locked: Array) -> None:
        self._operator, self._locked = operator, np.asarray(locked, FLOAT64)
        self.size, self.resources, self.work = operator.size, operator.resources, operator.work

    def apply(self, block: Array) -> Array:
        return self._project(self._operator.apply(self._project(block)))

    def _project(self, block: Array) -> Array:
        overlap = inner(self._locked, block, self.resources)
        return block - _core.matmul(self._locked, overlap)

    def passes_to_apply(self) -> int:
        return self._operator.passes_to_apply()

    @property
    def floor(self) -> float:
        return self._operator.floor
