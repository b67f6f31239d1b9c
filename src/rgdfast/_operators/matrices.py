"""A user's symmetric matrix: an array, a sparse matrix or a LinearOperator."""

import copy
import math
from typing import Any, NoReturn, Self, TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.blocks import as_matrix
from rgdfast._data.dense import ArrayTable, is_column_major
from rgdfast._data.sparse import SparseTable
from rgdfast._data.table import Table, precision_for
from rgdfast._io.opening import open_table
from rgdfast._operators.operator import FLOAT32_UNITS, WORK_PER_ENTRY, Operator
from rgdfast._passes import products
from rgdfast._passes.faults import NotFinite, refuse_non_finite
from rgdfast._passes.loader import Recipe
from rgdfast._passes.thin import by_columns, inner, norms, random_columns, symmetric_times
from rgdfast._rounding import ASYMMETRY, BASIS_ERROR
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

PROBES = 4  # random columns that find a matrix's size and test its symmetry
LARGEST_TO_SEARCH = 8000  # a dense matrix's size, beyond which its asymmetry is not located

Entries: TypeAlias = Any  # a float64 array or a SciPy sparse array, for which SciPy has no types


class SymmetricMatrix(Operator):
    """sign matrix / unit, where the unit is about the root mean square of the eigenvalues.

    The unit is a power of 4, so that dividing by it, or by its root, rounds nothing.
    """

    copies = 1  # of the first value, that a block should have room for

    def __init__(self, matrix: Any, label: str, context: Context) -> None:
        self.label, self.context, self.sign = label, context, 1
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
        self.work = WORK_PER_ENTRY * self.size
        if self.table is not None:
            self.work = self.table.stored * (
                costs.product_work(self.table.shape, self.table.access, 16, self.precision)
                + self.table.access.read_work
            )
        self.unit, self.norm = 1.0, 1.0
        self._explicit: Entries = None
        self._lines: dict[Dtype, _core.SquareLines] = {}
        self._probe()

    def negated(self) -> Self:
        other = copy.copy(self)
        other.sign, other._explicit = -self.sign, None
        return other

    def block_width(self, k: int) -> int:
        if self.table is not None and costs.takes_narrow(self.table.access):
            width = costs.sparse_block_width(self.size, self.table.stored, k, self.precision)
            return max(width, min(k, self.copies))
        if isinstance(self.table, ArrayTable):
            return costs.symmetric_block_width(self.size, k, self.precision)
        return super().block_width(k)

    @property
    def floor(self) -> float:
        return BASIS_ERROR * self.norm

    def _probe(self) -> None:
        """One product finds the matrix's size, and shows whether x'A y = y'A x."""
        probes = random_columns(PROBES, self.size, np.random.default_rng(0)).T.astype(FLOAT64)
        probes /= norms(probes)
        images = by_columns(self._checked_product(probes))
        peak = float(np.abs(images).max()) or 1.0
        images /= peak
        typical = float(np.sqrt(np.mean(norms(images) ** 2))) or 1.0
        forms = inner(probes, images, self.context)
        # The relative size of A - A'. For an operator, that includes its own rounding.
        self.skew = float(np.abs(forms - forms.T).max()) * math.sqrt(self.size) / typical / 4
        if self.skew > ASYMMETRY[self.precision]:
            name = self.label
            raise ValueError(
                f"{name} is not symmetric{self._worst_entry()}. If that is only rounding, "
                f"pass ({name} + {name}.T) / 2."
            )
        self.unit = 4.0 ** round(math.log(peak * typical, 4))
        self.norm = peak * typical / self.unit
        rows = norms(images.T) * (peak / self.unit * math.sqrt(self.size / PROBES))
        self.least_row = float(rows[rows > 0].min(initial=self.norm))  # its length, roughly
        if not 1 / FLOAT32_UNITS < self.unit < FLOAT32_UNITS:
            self.precision = FLOAT64

    def _worst_entry(self) -> str:
        if self.table is None or (not self.table.is_sparse and self.size > LARGEST_TO_SEARCH):
            return ""
        matrix = self._entries()
        row, column = divmod(int(abs(matrix - matrix.T).argmax()), self.size)
        # As few digits as tell each from any other number of its precision.
        entry, mirrored = (
            self.stored_precision.type(matrix[place]) for place in ((row, column), (column, row))
        )
        return f": entry ({row}, {column}) is {entry!s}, but ({column}, {row}) is {mirrored!s}"

    def apply(self, block: Array) -> Array:
        if isinstance(self.table, ArrayTable):
            self.context.count(1)
            images = symmetric_times(self.table.array, block, self.context)
        else:
            images = self._checked_product(block)
        images *= self.sign / self.unit
        return images

    def _checked_product(self, block: Array) -> Array:
        """With all of the matrix as it was given. A product that is not finite is refused."""
        self.context.count(1)
        if self.table is None:
            images = np.array(self._matmat(block.copy()), block.dtype, order="C")
            if images.shape != block.shape or not np.isfinite(images).all():
                raise ValueError(
                    f"{self.label} gave a product that is not finite, or has the wrong shape."
                )
            return images
        if (lines := self._lines_in(block.dtype)) is not None:
            product = lines.times(block, self.context.threads())
            return self._refuse_product() if product is None else product
        try:
            recipe = Recipe(block.dtype, transposed=self.table.access.axis == 1)
            return products.times(self.table, recipe, block, None, self.context.aside())
        except NotFinite:
            self._refuse_product()

    def _lines_in(self, precision: Dtype) -> _core.SquareLines | None:
        """A sparse matrix in memory, whose products in the working precision need no Python."""
        if precision not in self._lines:
            if not isinstance(self.table, SparseTable) or precision != self.precision:
                return None
            block: Any = self.table.read(self.table.access.axis or 0, 0, self.size)
            values = np.ascontiguousarray(block.values, precision)
            self._lines[precision] = _core.SquareLines(block._replace(values=values))
        return self._lines[precision]

    def _refuse_product(self) -> NoReturn:
        assert self.table is not None
        refuse_non_finite(self.table, None, self.context, hint="")
        raise ValueError(f"{self.label} holds values too large to multiply.") from None

    @property
    def is_sparse(self) -> bool:
        return self.table is not None and self.table.is_sparse

    @property
    def is_diagonal(self) -> bool:
        """Whether it is sparse, with no other entries."""
        return self.is_sparse and self.explicit().nnz == np.count_nonzero(
            self.explicit().diagonal()
        )

    def _entries(self) -> Entries:
        if self.table is None:
            return self.apply(np.eye(self.size)) * (self.sign * self.unit)
        block = self.table.read(self.table.access.axis or 0, 0, self.size)
        matrix = as_matrix(block).astype(FLOAT64, copy=False)
        return matrix.T if self.table.access.axis else matrix

    def explicit(self) -> Entries:
        """The entries in float64, sparse if the matrix is. They are not to be changed."""
        if self._explicit is None:
            self._explicit = self._symmetrised()
        return self._explicit

    def _symmetrised(self) -> Entries:
        """Without whatever asymmetry rounding left."""
        if not self.is_sparse:
            self.context.require(32 * self.size**2, f"A dense copy of {self.label}", "Lower k.")
        matrix = self._entries()
        if isinstance(self.table, ArrayTable):  # the half that products read
            matrix = matrix.T if is_column_major(self.table.array) else matrix
            matrix = np.multiply(matrix, self.sign / self.unit, order="C")
            _core.mirror_lower(matrix)
            return matrix
        matrix = matrix + matrix.T
        matrix *= self.sign / self.unit / 2
        return matrix.tocsr() if self.is_sparse else matrix

    def dense(self) -> Array:
        self.context.require(32 * self.size**2, f"A dense copy of {self.label}", "Lower k.")
        return self.explicit().toarray() if self.is_sparse else self.explicit()

    def diagonal(self) -> Array | None:
        """None where it would take a copy of a dense matrix to know."""
        if self.is_sparse or self._explicit is not None:
            return self.explicit().diagonal()
        if isinstance(self.table, ArrayTable):
            return self.table.array.diagonal().astype(FLOAT64) * (self.sign / self.unit)
        return None
