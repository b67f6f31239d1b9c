"""A user's symmetric matrix: an array, a sparse matrix or a LinearOperator."""

from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._data.blocks import Compressed, as_csr, to_dense
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table, precision_for
from rgdfast._io.opening import open_table
from rgdfast._operators.operator import Operator
from rgdfast._passes import products
from rgdfast._passes.faults import NotFinite, refuse_non_finite
from rgdfast._passes.loader import Recipe
from rgdfast._passes.thin import by_columns, by_rows, inner, norms, random_columns, symmetric_times
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

PROBES = 4
ASYMMETRY = {FLOAT32: 1e-5, FLOAT64: 1e-10}  # in the Frobenius norm; rounding stays below it


class SymmetricMatrix(Operator):
    """sign matrix / unit, where the unit is the root mean square of the eigenvalues."""

    def __init__(self, matrix: Any, label: str, context: Context, sign: int = 1) -> None:
        self.label, self.context, self.sign = label, context, sign
        self.table: Table | None = None
        if hasattr(matrix, "matmat"):
            if np.dtype(matrix.dtype).kind == "c":
                raise ValueError(f"Complex data not supported: {label} has dtype {matrix.dtype}.")
            self._matmat = matrix.matmat
        else:
            matrix = self.table = open_table(matrix, context, label)
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"{label} must be square, but has shape {matrix.shape}.")
        self.size, self.precision = matrix.shape[0], precision_for(np.dtype(matrix.dtype))
        self.stored_precision = self.precision
        self.work = 1000.0 * self.size
        if self.table is not None:
            self.work = self.table.stored * (
                costs.product_work(self.table.shape, self.table.access, 16, self.precision)
                + self.table.access.read_work
            )
        self.unit, self.norm = 1.0, 1.0
        self._first_block: Array | None = None
        self._probe()

    def block_width(self, k: int) -> int:
        if self.table is not None and costs.takes_narrow(self.table.access):
            return costs.sparse_block_width(self.size, self.table.stored, k, self.precision)
        if isinstance(self.table, ArrayTable):
            return costs.symmetric_block_width(self.size, k, self.precision)
        return super().block_width(k)

    def first_block(self, width: int, rng: "np.random.Generator") -> Array | None:
        """The probes have taken a power step already."""
        return None if self._first_block is None else self._first_block[:, : width // 2]

    def _probe(self) -> None:
        """One product finds the matrix's size, and shows whether x'A y = y'A x."""
        probes = random_columns(PROBES, self.size, np.random.default_rng(0)).T.astype(FLOAT64)
        probes /= norms(probes)
        images = by_columns(self.recur(probes, 1.0, 0.0, probes, 0.0))
        peak = float(np.abs(images).max()) or 1.0
        images /= peak
        typical = float(np.sqrt(np.mean(norms(images) ** 2))) or 1.0
        forms = inner(probes, images, self.context)
        if (
            np.abs(forms - forms.T).max() * np.sqrt(self.size)
            > 4 * ASYMMETRY[self.precision] * typical
        ):
            raise ValueError(f"{self.label} is not symmetric{self._worst_entry()}.")
        self.unit = peak * typical
        if not self.is_sparse:  # the shift keeps the null space in
            self._first_block = images / typical + probes / 100
        if not 1e-15 < self.unit < 1e15:
            self.precision = FLOAT64

    def _worst_entry(self) -> str:
        if self.table is None or (not self.table.is_sparse and self.size > 8000):
            return ""
        matrix = self.explicit()
        row, column = divmod(int(abs(matrix - matrix.T).argmax()), self.size)
        return (
            f": entry ({row}, {column}) is {matrix[row, column] * self.sign:g}, "
            f"but ({column}, {row}) is {matrix[column, row] * self.sign:g}"
        )

    def apply(self, block: Array) -> Array:
        if not isinstance(self.table, ArrayTable):
            return self.recur(block, 1.0, 0.0, block, 0.0)
        self.context.count(1)
        images = symmetric_times(self.table.array, block, self.context)
        images *= self.sign / self.unit
        return images

    def recur(self, block: Array, gain: float, own: float, before: Array, past: float) -> Array:
        """gain A block + own block + past before."""
        self.context.count(1)
        gain *= self.sign / self.unit
        if before is block:
            block = before = by_rows(block)

        def finish(images: Array, first: int) -> None:
            rows = slice(first, first + len(images))
            _core.recur(images, gain, block[rows], own, before[rows], past)

        if self.table is None:
            images = np.array(self._matmat(block.copy()), block.dtype, order="C")
            if images.shape != block.shape or not np.isfinite(images).all():
                raise ValueError(
                    f"{self.label} gave a product that is not finite, or has the wrong shape."
                )
            finish(images, 0)
            return images
        try:
            recipe = Recipe(block.dtype, transposed=self.table.access.axis == 1)
            return products.times(
                self.table, recipe, block, None, self.context.aside(), finish=finish
            )
        except NotFinite:
            refuse_non_finite(self.table, None, self.context, hint="")
            raise ValueError(f"{self.label} holds values too large to multiply.") from None

    @property
    def is_sparse(self) -> bool:
        return self.table is not None and self.table.is_sparse

    def explicit(self) -> Any:
        """A float64 copy: sparse if the matrix is."""
        if self.table is None:
            return self.apply(np.eye(self.size))
        block = self.table.read(self.table.access.axis or 0, 0, self.size)
        matrix = as_csr(block) if isinstance(block, Compressed) else to_dense(block)
        matrix = matrix.T if self.table.access.axis else matrix
        return matrix.astype(FLOAT64, copy=False) * (self.sign / self.unit)

    def dense(self) -> Array:
        self.context.require(32 * self.size**2, f"A dense copy of {self.label}", "Lower k.")
        return self.explicit().toarray() if self.is_sparse else self.explicit()
