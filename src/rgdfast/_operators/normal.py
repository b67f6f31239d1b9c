"""A'A, for a matrix A that is known only by its products."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._data.table import precision_for, spacing_of
from rgdfast._operators.operator import FLOAT32_UNITS, WORK_PER_ENTRY, Operator
from rgdfast._passes.thin import inner, norms, random_columns
from rgdfast._prepare.rank import Rounding
from rgdfast._runtime.context import Context

PROBES = 8  # random columns that find A's size and test its transpose


class LinearOperator(Protocol):
    """What is used of SciPy's."""

    shape: tuple[int, int]
    dtype: Dtype
    T: "LinearOperator"

    def matmat(self, block: Array, /) -> Array: ...

    def rmatmat(self, block: Array, /) -> Array: ...


class NormalMatrix(Operator):
    """B'B, where B = A / unit has a Frobenius norm near 1. Each product with A or A' is a pass."""

    def __init__(self, matrix: LinearOperator, context: Context) -> None:
        dtype = np.dtype(matrix.dtype)
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: A has dtype {dtype}.")
        self._matrix, self.context = matrix, context
        self.rows, self.size = matrix.shape
        self.precision = precision_for(dtype)
        self.work = WORK_PER_ENTRY * (self.rows + self.size)
        self.unit = 1.0
        try:
            self._probe()
        except (NotImplementedError, TypeError) as error:  # SciPy raises either
            raise ValueError(
                "A product with A failed. It needs both matvec and rmatvec."
            ) from error
        # Nothing is known of the entries, so the columns are taken to be alike.
        alike = np.ones(self.size)
        self.rounding = Rounding.of(alike, alike, spacing_of(dtype), self.rows, 0 * alike)

    @property
    def floor(self) -> float:
        return self.rounding.floor

    def passes_to_apply(self) -> int:
        return 2

    def apply(self, block: Array) -> Array:
        return self.transposed_times(self.times(block))

    def times(self, block: Array) -> Array:
        return self._product(self._matrix.matmat, block, self.rows)

    def transposed_times(self, block: Array) -> Array:
        return self._product(self._matrix.rmatmat, block, self.size)

    def _product(self, multiply: Callable[[Array], Array], block: Array, rows: int) -> Array:
        self.context.count(1)
        images = np.asarray(multiply(block.copy()))
        if images.shape != (rows, block.shape[1]) or not np.isfinite(images).all():
            raise ValueError("A gave a product that is not finite, or has the wrong shape.")
        return np.divide(images, self.unit, dtype=FLOAT64).astype(block.dtype, copy=False)

    def _probe(self) -> None:
        """Finds the unit, and checks that x'(A'y) = (A x)'y."""
        probes = random_columns(PROBES, self.size, np.random.default_rng(0)).T.astype(FLOAT64)
        probes *= math.sqrt(self.size) / norms(probes)
        images = self.times(probes)
        peak = float(np.abs(images).max()) or 1.0
        self.unit = peak * math.sqrt(np.mean(norms(images / peak) ** 2)) or 1.0
        images /= self.unit
        forms = inner(probes, self.transposed_times(images), self.context)
        if np.abs(forms - inner(images, images, self.context)).max() > EPS[self.precision] ** 0.5:
            raise ValueError("A's rmatvec is not the transpose of its matvec.")
        if not 1 / FLOAT32_UNITS < self.unit < FLOAT32_UNITS:
            self.precision = FLOAT64
