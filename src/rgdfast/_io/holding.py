"""Whether a table on disk is read once and kept, or read again in every pass."""

from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, Compressed, Packed, across, empty_packed, lines_of, to_dense
from rgdfast._data.dense import ArrayTable
from rgdfast._data.sparse import SparseTable, joined_lines
from rgdfast._data.table import PACKED_LINE_TABLE_BYTES, Access, Table
from rgdfast._data.views import held, standing_for
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

SMALL_FILES = 32 << 20  # bytes that are simply loaded, whatever their format
SMALL_SHARE = 1 / 8  # of the memory, the most that is loaded only because it is small
COSTLY = 1.5  # times the work of a plain read
HELD_SHARE = 1 / 3  # of the memory: CCA holds two views, and the solver needs the rest
SPARSE_COPIES = 2  # while sparse blocks are being joined
WORK_TO_OPEN_A_FILE = 5e6  # multiply-adds, or about 0.1 ms


class PackedTable(Table):
    """Genotype calls held in memory as PLINK packs them."""

    def __init__(self, original: Table, lines: Packed) -> None:
        """`lines` are all of the original's, along its cheap axis."""
        access = Access(original.stored, original.access.axis, is_packed=True)
        super().__init__(original.schema, access)
        self.origin, self._lines = original, lines

    def read(self, axis: int, start: int, stop: int) -> Block:
        return (lines_of if axis == self.access.axis else across)(self._lines, start, stop)

    def line_bytes(self, axis: int) -> float:
        return PACKED_LINE_TABLE_BYTES if axis == self.access.axis else super().line_bytes(axis)


def _value_bytes(table: Table) -> float:
    return 1 / 4 if table.access.is_packed else table.dtype.itemsize + 4 * table.is_sparse


def fits_in_memory(table: Table, context: Context) -> bool:
    size = table.stored * _value_bytes(table)
    return size * (SPARSE_COPIES if table.is_sparse else 1) <= HELD_SHARE * context.memory


def held_if_costly(
    table: Table, context: Context, is_read_once: bool = False, is_costly: bool = False
) -> Table:
    """Decodes a table on all threads, if it is small, or costly to read and fits in memory."""
    if not all(table.shape) or isinstance(table, ArrayTable | SparseTable | PackedTable):
        return table
    value_bytes = _value_bytes(table)
    size = table.stored * value_bytes
    opening = WORK_TO_OPEN_A_FILE * len(table.schema.paths) / max(table.stored, 1)
    work = table.access.read_work + opening
    if size <= min(SMALL_FILES, SMALL_SHARE * context.memory):
        is_plain = table.access.read_work <= costs.WORK_TO_READ_A_BYTE * value_bytes
        is_one_read = is_plain and len(table.schema.paths) == 1 and not table.access.is_packed
        return held(table) if is_one_read else _decoded(table, work, context.aside())
    is_costly |= work > COSTLY * costs.WORK_TO_READ_A_BYTE * value_bytes
    is_costly |= table.access.is_packed  # whose passes are so quick that a plain read counts
    if is_read_once or not (is_costly and fits_in_memory(table, context)):
        return table
    before, copy = context.passes, _decoded(table, work, context)
    context.passes = before  # the passes over the copy are what is counted
    return copy


def _decoded(table: Table, work_per_value: float, context: Context) -> Table:
    axis = table.access.axis or 0
    if table.access.is_packed:
        lines = empty_packed(table.shape[axis], table.shape[1 - axis])
        context.map(table, axis, _Copying(work_per_value), lines.codes)
        return PackedTable(table, lines)
    if table.is_sparse:
        gathering = _Gathering({}, work_per_value)
        context.reduce(table, axis, gathering)
        firsts = sorted(gathering.blocks)
        matrix = joined_lines([gathering.blocks.pop(first) for first in firsts], table.dtype)
    else:
        matrix = np.empty((table.shape[axis], table.shape[1 - axis]), table.dtype)
        context.map(table, axis, _Copying(work_per_value), matrix)
    return standing_for(table, matrix.T if axis else matrix)


class _Copying(NamedTuple):
    work_per_value: float

    def __call__(self, block: Block, first: int, room: Array | None = None) -> Array:
        return block.codes if isinstance(block, Packed) else to_dense(block)


class _Gathering(NamedTuple):
    blocks: dict[int, Compressed]
    work_per_value: float
    sums_bytes: int = 0

    def zeros(self) -> list[Array]:
        return []

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        assert isinstance(block, Compressed)
        self.blocks[first] = block
