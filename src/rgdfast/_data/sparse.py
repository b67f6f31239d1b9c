"""SciPy sparse matrices. CSR and CSC are read where they lie."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import Dtype
from rgdfast._data.blocks import Block, Compressed, across, compress, lines_of, without_repeats
from rgdfast._data.table import Access, Table, in_steps, schema_of, spans
from rgdfast._errors import InputError

BYTES_TO_COPY = 20  # a stored value, with its 64-bit indices
MOST_INDEX_SCANS = 32  # in a pass across unsorted lines, since each looks at all of the indices


class SparseTable(Table):
    def __init__(self, matrix: Any, label: str = "X") -> None:
        try:
            if matrix.format not in ("csr", "csc"):
                matrix = _checked_csr(matrix)
            axis = int(matrix.format == "csc")
            self.matrix, self._lines = matrix, compress(matrix)
            if len(self._lines.indptr) != matrix.shape[axis] + 1:
                raise ValueError("the length of indptr does not match the shape")
            line_name = ("row", "column")[axis]
            self._sorted, self._repeats = _core.check_compressed(self._lines, 0, line_name)
        except ValueError as error:
            raise InputError(f"The sparse matrix is damaged: {error}.") from None
        stored = int(self._lines.indptr[-1] - self._lines.indptr[0])
        schema = schema_of(matrix.shape, matrix.dtype, label=label)
        super().__init__(schema, Access(stored, axis, is_sparse=True))

    @property
    def is_tidy(self) -> bool:
        """Whether its blocks are pieces of the matrix's own arrays, which hold nothing else."""
        return not self._repeats and self.stored == len(self.matrix.data)

    def read(self, axis: int, start: int, stop: int) -> Block:
        if axis == self.access.axis:
            block = lines_of(self._lines, start, stop)
        else:
            block = across(self._lines, start, stop, self._sorted)
        return without_repeats(block) if self._repeats else block  # type: ignore[arg-type]

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        is_cheap = axis == self.access.axis or self._sorted
        stride = step if is_cheap else max(step, self.shape[axis] // MOST_INDEX_SCANS)
        for lines in spans(start, stop, stride):
            yield from in_steps(self.read(axis, lines.start, lines.stop), step)

    def line_bytes(self, axis: int) -> float:
        if axis == self.access.axis and not self._repeats:
            return 0
        return BYTES_TO_COPY * self.stored / self.shape[axis]

    def cuts(self, axis: int, parts: int) -> list[int]:
        if axis != self.access.axis:
            return super().cuts(axis, parts)
        indptr = self._lines.indptr
        shares = [int(indptr[0]) + self.stored * part // parts for part in range(1, parts)]
        return [0, *indptr.searchsorted(np.array(shares, indptr.dtype)).tolist(), self.shape[axis]]


def joined_lines(blocks: Sequence[Compressed], dtype: Dtype) -> Any:
    """Compressed blocks, one after another, as a CSR matrix. Each value is copied once."""
    from scipy.sparse import csr_array

    counts = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)])
    shape, indptr = (len(counts) - 1, blocks[0].width), counts.cumsum()
    index_type = np.int32 if max(indptr[-1], *shape) < 2**31 else np.int64
    used = [(block, slice(block.indptr[0], block.indptr[-1])) for block in blocks]
    values = np.concatenate([block.values[entries] for block, entries in used], dtype=dtype)
    indices = np.concatenate([block.indices[entries] for block, entries in used], dtype=index_type)
    return csr_array((values, indices, indptr.astype(index_type)), shape=shape)


def _checked_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, and its constructors check them."""
    if matrix.format == "coo":
        matrix = type(matrix)((matrix.data, matrix.coords), shape=matrix.shape)
    elif matrix.format == "bsr":
        matrix = matrix.copy()
        matrix.check_format(full_check=True)
    return matrix.tocsr()
