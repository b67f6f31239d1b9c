"""A user's symmetric matrix: an array, a sparse matrix or a LinearOperator."""

from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._linalg import by_columns, by_rows, inner, norms, random_columns, symmetric_times
from rgdfast._operators.operator import Operator
from rgdfast._runtime.resources import Resources
from rgdfast._sources import passes
from rgdfast._sources.blocks import Compressed, as_csr, to_dense
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.faults import refuse_non_finite
from rgdfast._sources.opening import open_source
from rgdfast._sources.source import Source, precision_for

PROBES = 4
ASYMMETRY = {FLOAT32: 1e-5, FLOAT64: 1e-10}  # in the Frobenius norm; rounding stays below it


class SymmetricMatrix(Operator):
    """sign matrix / unit, where the unit is the root mean square of the eigenvalues."""

    def __init__(self, matrix: Any, label: str, resources: Resources, sign: int = 1) -> None:
        self.label, self.resources, self.sign, self.passes = label, resources, sign, 0
        self.source: Source | None = None
        if hasattr(matrix, "matmat"):
            if np.dtype(matrix.dtype).kind == "c":
                raise ValueError(f"Complex data not supported: {label} has dtype {matrix.dtype}.")
            self._matmat = matrix.matmat
        else:
            matrix = self.source = open_source(matrix, resources, label)
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"{label} must be square, but has shape {matrix.shape}.")
        self.size, self.precision = matrix.shape[0], precision_for(np.dtype(matrix.dtype))
        self.stored_precision = self.precision
        self.work = 1000.0 * self.size
        if self.source is not None:
            self.work = self.source.stored * (
                passes.product_work(self.source, 16, self.precision) + self.source.read_work
            )
        self.unit, self.norm = 1.0, 1.0
        self._first_block: Array | None = None
        self._probe()

    def block_width(self, k: int) -> int:
        if self.source is not None and passes.takes_narrow(self.source):
            return self._sparse_block_width(k, self.source.stored)
        if isinstance(self.source, ArraySource):
            return self._symmetric_block_width(k)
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
        forms = inner(probes, images, self.resources)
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
        if self.source is None or (not self.source.is_sparse and self.size > 8000):
            return ""
        matrix = self.explicit()
        row, column = divmod(int(abs(matrix - matrix.T).argmax()), self.size)
        return (
            f": entry ({row}, {column}) is {matrix[row, column] * self.sign:g}, "
            f"but ({column}, {row}) is {matrix[column, row] * self.sign:g}"
        )

    def apply(self, block: Array) -> Array:
        if not isinstance(self.source, ArraySource):
            return self.recur(block, 1.0, 0.0, block, 0.0)
        self.passes += 1
        images = symmetric_times(self.source.array, block, self.resources)
        images *= self.sign / self.unit
        return images

    def recur(self, block: Array, gain: float, own: float, before: Array, past: float) -> Array:
        """gain A block + own block + past before."""
        self.passes += 1
        gain *= self.sign / self.unit
        if before is block:
            block = before = by_rows(block)

        def finish(images: Array, first: int) -> None:
            rows = slice(first, first + len(images))
            _core.recur(images, gain, block[rows], own, before[rows], past)

        if self.source is None:
            images = np.array(self._matmat(block.copy()), block.dtype, order="C")
            if images.shape != block.shape or not np.isfinite(images).all():
                raise ValueError(
                    f"{self.label} gave a product that is not finite, or has the wrong shape."
                )
            finish(images, 0)
            return images
        try:
            recipe = passes.Recipe(block.dtype, transposed=self.source.grain == 1)
            return passes.times(self.source, recipe, block, None, finish=finish)
        except passes.NotFinite:
            refuse_non_finite(self.source, None, advise=False)
            raise ValueError(f"{self.label} holds values too large to multiply.") from None

    @property
    def is_sparse(self) -> bool:
        return self.source is not None and self.source.is_sparse

    def explicit(self) -> Any:
        """A float64 copy: sparse if the matrix is."""
        if self.source is None:
            return self.apply(np.eye(self.size))
        block = self.source.read(self.source.grain or 0, 0, self.size)
        matrix = as_csr(block) if isinstance(block, Compressed) else to_dense(block)
        matrix = matrix.T if self.source.grain else matrix
        return matrix.astype(FLOAT64, copy=False) * (self.sign / self.unit)

    def dense(self) -> Array:
        self.resources.require(32 * self.size**2, f"A dense copy of {self.label}", "Lower k.")
        return self.explicit().toarray() if self.is_sparse else self.explicit()
