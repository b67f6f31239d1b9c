"""Blocks of lines: dense arrays, compressed sparse ones, or packed genotypes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._errors import InputError


class Compressed(NamedTuple):
    """Sparse lines. `indptr` need not start at zero."""

    values: Array
    indices: Array
    indptr: Array
    width: int


class Packed(NamedTuple):
    """Lines of `width` genotype calls, four to a byte as PLINK packs them. They stand for int8."""

    codes: Array
    width: int


Block: TypeAlias = Array | Compressed | Packed

COUNT_OF_CODE = np.frombuffer(_core.COUNT_OF_CODE, np.int8)
MISSING_CALL = float(COUNT_OF_CODE.min())
CODES_IN_A_BYTE = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
CALLS_IN_A_BYTE = COUNT_OF_CODE[CODES_IN_A_BYTE].view(np.uint32)[:, 0]


def packed_bytes(width: int) -> int:
    return -(-width // 4)


def empty_packed(lines: int, width: int) -> Packed:
    return Packed(np.empty((lines, packed_bytes(width)), np.uint8), width)


def _gathered_calls(parts: Sequence[tuple[Packed, Array]]) -> Packed:
    """Each block's calls at its positions, side by side."""
    whole, start = empty_packed(len(parts[0][0].codes), sum(len(own) for _, own in parts)), 0
    for block, positions in parts:
        _core.copy_calls(block, positions, whole, start)
        start += len(positions)
    return whole


def compress(matrix: Any) -> Compressed:
    """The arrays of a CSR or CSC matrix."""
    width = matrix.shape[1 if matrix.format == "csr" else 0]
    indices, indptr = np.ascontiguousarray(matrix.indices), np.ascontiguousarray(matrix.indptr)
    return Compressed(matrix.data, indices, indptr, width)


def as_csr(block: Compressed) -> Any:
    """A copy of a block, for SciPy to work on."""
    from scipy.sparse import csr_array

    start, stop = block.indptr[0], block.indptr[-1]
    arrays = block.values[start:stop], block.indices[start:stop], block.indptr - start
    return csr_array(arrays, shape=(len(block.indptr) - 1, block.width), copy=True)


def to_dense(block: Block) -> Array:
    if isinstance(block, Packed):
        return CALLS_IN_A_BYTE[block.codes].view(np.int8)[:, : block.width]
    return as_csr(block).toarray() if isinstance(block, Compressed) else block


def as_matrix(block: Block) -> Any:
    """A NumPy or a SciPy array."""
    return as_csr(block) if isinstance(block, Compressed) else to_dense(block)


def length(block: Block) -> int:
    if isinstance(block, Packed):
        return len(block.codes)
    return len(block.indptr) - 1 if isinstance(block, Compressed) else len(block)


def lines_of(block: Block, start: int, stop: int) -> Block:
    if isinstance(block, Compressed):
        return block._replace(indptr=block.indptr[start : stop + 1])
    if isinstance(block, Packed):
        return block._replace(codes=block.codes[start:stop])
    return to_dense(block)[start:stop]


def taken(block: Block, chosen: Array | None, axis: int) -> Block:
    """Some of the lines along axis 0, or some entries of every line along axis 1. None is all."""
    if chosen is None:
        return block
    if isinstance(block, Compressed):
        matrix = as_csr(block)
        return compress(matrix[:, chosen] if axis else matrix[chosen])
    if isinstance(block, Packed):
        if axis:
            return _gathered_calls([(block, chosen)])
        return block._replace(codes=block.codes[chosen])
    array = to_dense(block)
    return array[:, chosen] if axis else array[chosen]


def across(block: Block, start: int, stop: int, is_sorted: bool = False) -> Block:
    """Entries start..stop of every line, as the lines of a new block."""
    if isinstance(block, Compressed):
        return Compressed(*_core.cross_section(block, start, stop, is_sorted))
    if isinstance(block, Packed):
        return Packed(_core.transposed_calls(block, start, stop), len(block.codes))
    return to_dense(block).T[start:stop]


def stitch(blocks: Sequence[Block], axis: int) -> Block:
    """One after another along axis 0, or side by side along axis 1. Sparse or packed if all are."""
    packed = [block for block in blocks if isinstance(block, Packed)]
    if packed and len(packed) == len(blocks):
        if len(packed) == 1:
            return packed[0]
        if axis:
            return _gathered_calls([(block, np.arange(block.width)) for block in packed])
        return packed[0]._replace(codes=np.concatenate([block.codes for block in packed]))
    if not all(isinstance(block, Compressed) for block in blocks):
        dense = [to_dense(block) for block in blocks]
        return dense[0] if len(dense) == 1 else np.concatenate(dense, axis)
    if len(blocks) == 1:
        return blocks[0]
    from scipy.sparse import hstack, vstack

    return compress((hstack if axis else vstack)([as_csr(b) for b in blocks], format="csr"))  # type: ignore[arg-type]


def gathered_across(blocks: Iterable[Block], start: int, stop: int) -> Block:
    """`across`, for the lines of all the blocks. Only one block is held at a time."""
    pieces = (across(block, start, stop) for block in blocks)
    return stitch([own.copy() if isinstance(own, np.ndarray) else own for own in pieces], 1)


def checked_lines(block: Compressed, first: int, line_name: str) -> Compressed:
    """A file's lines from `first` on: refused if they are damaged, and with repeats summed."""
    try:
        order = _core.check_compressed(block, first, line_name)
    except ValueError as error:
        raise InputError(str(error)) from None
    return without_repeats(block) if order.repeats else block


def without_repeats(block: Compressed) -> Compressed:
    matrix = as_csr(block)
    matrix.sum_duplicates()
    return compress(matrix)
