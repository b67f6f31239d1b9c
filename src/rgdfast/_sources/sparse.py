"""SciPy sparse matrices. CSR and CSC are read where they lie."""

from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._runtime.resources import Resources
from rgdfast._sources.blocks import (
    Block,
    across,
    compress,
    lines_of,
    without_repeats,
)
from rgdfast._sources.source import Source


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

    def read(self, axis: int, start: int, stop: int) -> Block:
        if axis == self.grain:
            block = lines_of(self._lines, start, stop)
        else:
            block = across(self._lines, start, stop, self._sorted)
        return without_repeats(block) if self._repeats else block  # type: ignore[arg-type]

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
        shares = [int(indptr[0]) + self.stored * part // parts for part in range(1, parts)]
        return [0, *indptr.searchsorted(np.array(shares, indptr.dtype)).tolist(), self.shape[axis]]


def _checked_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, and its constructors check them."""
    if matrix.format == "coo":
        matrix = type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    elif matrix.format == "bsr":
        matrix = matrix.copy()
        matrix.check_format(full_check=True)
    return matrix.tocsr()
