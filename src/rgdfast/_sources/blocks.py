"""Blocks of lines: dense arrays, or compressed sparse ones."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rgdfast._checks import Array


class Compressed(NamedTuple):
    """Sparse lines. `indptr` need not start at zero."""

    values: Array
    indices: Array
    indptr: Array
    width: int


Block: TypeAlias = Array | Compressed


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


def to_dense(block: Block) -> Array:
    return as_csr(block).toarray() if isinstance(block, Compressed) else block
