"""What a solver sees, and two operators that hold no data."""

from abc import ABC, abstractmethod

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._passes.thin import inner, symmetric_times
from rgdfast._rounding import PRODUCT_ROUNDINGS
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

WORK_PER_ENTRY = 1000.0  # a guess, for each entry of a vector that a user's operator takes or gives
FLOAT32_UNITS = (
    1e15  # products with a matrix that is larger, or as much smaller, could leave its range
)


class Operator(ABC):
    """A symmetric matrix, in units in which its largest eigenvalues are near 1 or below."""

    size: int
    context: Context
    precision: Dtype = FLOAT64  # the cheapest in which products lose nothing of the input
    norm = 0.0  # set where every product errs by eps times it, however small its result
    by_size = False  # whether the wanted values are the largest in size, whatever their signs
    work: float  # multiply-adds in a product with 16 columns

    @abstractmethod
    def apply(self, block: Array) -> Array:
        """The product with a block of columns, computed in the block's precision."""

    def block_width(self, k: int) -> int:
        return costs.cache_line_width(self.precision)

    def first_block(self, width: int, rng: "np.random.Generator") -> Array | None:
        """A better start than a random one, that still has a random part along every eigenvector."""
        return None

    def passes_to_apply(self) -> int:
        return 1

    def noise(self, largest: float, precision: Dtype) -> float:
        """How far rounding can move the product with a unit vector."""
        return PRODUCT_ROUNDINGS * EPS[precision] * max(largest, self.norm)

    def strictness(self, values: Array, tol: float) -> Array | float:
        """For a function of another matrix: how far within `tol` these pairs must be, for its to be."""
        return 1.0

    def prepare_for_tiny_values(self) -> None:  # noqa: B027
        """Readies float64 products to resolve tiny eigenvalues, in at most one pass."""

    @property
    def floor(self) -> float:
        """Eigenvalues below this are certainly zero."""
        return 0.0


class ExplicitMatrix(Operator):
    def __init__(self, matrix: Array, context: Context) -> None:
        self.matrix, self.context, self.size = matrix, context, len(matrix)
        self.work = 16.0 * matrix.size

    def apply(self, block: Array) -> Array:
        return symmetric_times(self.matrix, block, self.context)

    def block_width(self, k: int) -> int:
        return costs.symmetric_block_width(self.size, k, FLOAT64)

    def passes_to_apply(self) -> int:
        return 0


class Deflated(Operator):
    """P A P, where P removes the orthonormal columns of `locked`. Works in float64."""

    def __init__(self, operator: Operator, locked: Array) -> None:
        self._operator, self._locked = operator, np.asarray(locked, FLOAT64)
        self.size, self.context, self.work = operator.size, operator.context, operator.work

    def apply(self, block: Array) -> Array:
        return self._project(self._operator.apply(self._project(block)))

    def _project(self, block: Array) -> Array:
        overlap = inner(self._locked, block, self.context)
        return block - _core.matmul(self._locked, overlap)

    def passes_to_apply(self) -> int:
        return self._operator.passes_to_apply()

    @property
    def floor(self) -> float:
        return self._operator.floor
