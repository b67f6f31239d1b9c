"""A symmetric A, and a positive semi-definite B that serves as the inner product."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from rgdfast import _core
from rgdfast._caching import cached_property
from rgdfast._checks import Array
from rgdfast._operators.matrices import Entries, SymmetricMatrix
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context


class Pencil(ABC):
    size: int
    context: Context
    passes_to_apply = 1
    ridge: Array  # the part of B's diagonal that is not data, for two views
    units: Array  # what each coordinate is multiplied by to give B a diagonal near 1

    @property
    def least_norm(self) -> float:
        """A lower bound on A's norm, in the coordinates that `units` give."""
        return 0.0

    @property
    def pays_for_each_column(self) -> bool:
        """Whether a step's cost grows with its columns, so that spare ones are not worth it."""
        return False

    @abstractmethod
    def apply(self, block: Array) -> tuple[Array, Array]:
        """A block and B block, in float64."""

    def precondition(self, residuals: Array) -> Array:
        return residuals * (self.units * self.units)[:, None]


def units_for(diagonal: Array) -> Array:
    """1 / sqrt(diagonal), and zero where that is zero."""
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


def nonzero_units_for(diagonal: Array) -> Array:
    """1 / sqrt(diagonal), and one where that is zero."""
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))


class MatrixPencil(Pencil):
    """A B of None is the identity. The wanted values are the largest, or those nearest `target`."""

    def __init__(
        self, A: SymmetricMatrix, B: SymmetricMatrix | None, target: float | None = None
    ) -> None:
        self.A, self.B, self.target = A, B, target
        self.size, self.context = A.size, A.context
        self.units = np.ones(A.size)
        self.preconditioner: Callable[[Array], Array] | None = None

    def apply(self, block: Array) -> tuple[Array, Array]:
        return self.A.apply(block), self.times_B(block)

    def times_B(self, block: Array) -> Array:
        return block if self.B is None else self.B.apply(block)

    @property
    def least_norm(self) -> float:
        return self.A.norm * float(self.units[self.units > 0].min(initial=1)) ** 2

    @property
    def is_sparse(self) -> bool:
        return self.A.is_sparse and (self.B is None or self.B.is_sparse)

    @property
    def is_lumped(self) -> bool:
        """Whether it is sparse, with a B that is diagonal and positive."""
        B = self.B
        return (
            B is not None and self.is_sparse and B.is_diagonal and B.explicit().diagonal().min() > 0
        )

    @cached_property
    def graph(self) -> Entries:
        """For a sparse pencil: a matrix with an entry wherever A or B has one."""
        A = self.A.explicit()
        return A if self.B is None or self.B.is_diagonal else abs(A) + abs(self.B.explicit())

    @cached_property
    def pattern(self) -> _core.FactorPattern | None:
        """Of the factors of a sparse pencil. Raises MemoryError if they do not fit."""
        most_entries = self.context.memory / costs.BYTES_FOR_A_FACTORS_ENTRY
        return _core.FactorPattern(self.graph, most_entries) if self.is_sparse else None

    @property
    def pays_for_each_column(self) -> bool:
        return self.preconditioner is not None

    def precondition(self, residuals: Array) -> Array:
        return (self.preconditioner or super().precondition)(residuals)

    def order(self, values: Array) -> Array:
        """The places of the values, the most wanted first."""
        if self.target is None:
            return np.argsort(-values, kind="stable")
        # Distances from a far target round alike. On each side, the values themselves then decide.
        inward = np.where(values < self.target, -values, values)
        return np.lexsort((inward, np.abs(values - self.target)))
