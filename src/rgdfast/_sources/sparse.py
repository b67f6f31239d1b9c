"""SciPy sparse matrices. CSR and CSC are read where they lie."""

from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.source import Block, Compressed, Source


def compress(matrix: Any) -> Compressed:
    """The arrays of a CSR or CSC matrix."""
    width = matrix.shape[matrix.format == "csr"]
    indices, indptr = np.ascontiguousarray(matrix.indices), np.ascontiguousarray(matrix.indptr)
    return Compressed(matrix.data, indices, indptr, width)


def as_csr(block: Compressed) -> Any:
    """A copy of a block, for SciPy to work on."""
    from scipy.sparse import csr_array

    start, stop = block.indptr[0], block.indptr[-1]
    arrays = block.values[start:stop], block.indices[start:stop], block.indptr - start
    return csr_array(arrays, shape=(len(block.indptr) - 1, block.width), copy=True)


class SparseSource(Source):
    is_sparse = True
    grain: int

    def __init__(self, matrix: Any, resources: Resources) -> None:
        super().__init__(matrix.shape, matrix.dtype, resources)
        try:
            if matrix.format not in ("csr", "csc"):
                matrix = _checked_csr(matrix)
            self.grain, self._lines = int(matrix.format == "csc"), compress(matrix)
            if len(self._lines.indptr) != self.shape[self.grain] + 1:
                raise ValueError("the length of indptr does not match the shape")
            self._sorted, self._repeats = _core.check_compressed(
                self._lines, 0, ("row", "column")[self.grain]
            )
        except ValueError as error:
            raise ValueError(f"The sparse matrix is damaged: {error}.") from None
        self.stored = int(self._lines.indptr[-1] - self._lines.indptr[0])

    def read(self, axis: int, start: int, stop: int) -> Compressed:
        if axis == self.grain:
            block = self._lines._replace(indptr=self._lines.indptr[start : stop + 1])
        else:
            block = Compressed(*_core.cross_section(self._lines, start, stop, self._sorted))
        if self._repeats:
            matrix = as_csr(block)
            matrix.sum_duplicates()
            return compress(matrix)
        return block

    def block_lines(self, axis: int) -> int:
        if axis == self.grain and not self._repeats:
            return self.shape[axis]
        lines = self.lines_in_bytes(20 * self.stored / self.shape[axis])
        # Across unsorted lines, every read looks at all of the indices.
        return lines if axis == self.grain or self._sorted else max(lines, self.shape[axis] // 32)

    def cuts(self, axis: int, parts: int) -> list[int]:
        if axis != self.grain:
            return super().cuts(axis, parts)
        indptr = self._lines.indptr
        shares = np.linspace(indptr[0], indptr[-1], parts + 1)[1:-1].astype(indptr.dtype)
        return [0, *np.searchsorted(indptr, shares).tolist(), self.shape[axis]]

    def densified(self) -> Source:
        return DensifiedSource(self)


class DensifiedSource(Source):
    """A sparse source, expanded one block at a time."""

    def __init__(self, sparse: Source) -> None:
        super().__init__(sparse.shape, sparse.dtype, sparse.resources)
        self._sparse, self.names, self.label = sparse, sparse.names, sparse.label

    def read(self, axis: int, start: int, stop: int) -> Array:
        return to_dense(self._sparse.read(axis, start, stop))

    def block_lines(self, axis: int) -> int:
        return self.lines_in_bytes(self.shape[1 - axis] * self.dtype.itemsize)


def to_dense(block: Block) -> Array:
    return as_csr(block).toarray() if isinstance(block, Compressed) else block


def _checked_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, and its constructors check them."""
    if matrix.format == "coo":
        matrix = type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    elif matrix.format == "bsr":
        matrix = matrix.copy()
        matrix.check_format(full_check=True)
    return matrix.tocsr()
