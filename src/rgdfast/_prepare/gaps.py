"""A view's gaps: where they are, and the view with each one filled from its row's confounds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, optional
from rgdfast._data.blocks import Block, Compressed, as_matrix, to_dense
from rgdfast._data.table import RemoteTable, Table
from rgdfast._data.views import View
from rgdfast._passes.faults import is_missing
from rgdfast._passes.loader import LowRank
from rgdfast._runtime.context import Context
from rgdfast._runtime.tasks import numbered

BYTES_FOR_A_GAP = 48  # its row and column, their copies, and their sorting


def _stored_gaps(block: Compressed, missing: float) -> tuple[Array, Array]:
    """The gaps' places among the block's values, and their lines."""
    start, stop = block.indptr[0], block.indptr[-1]
    places = start + np.flatnonzero(is_missing(block.values[start:stop], missing))
    return places, block.indptr.searchsorted(places, "right") - 1


def gaps_in(table: Table, missing: float, context: Context) -> tuple[Array, Array]:
    """Each gap's row and column, from one pass."""
    axis, found, count = table.access.axis or 0, [], 0
    for first, block in context.scan(table, axis):
        if isinstance(block, Compressed):
            places, lines = _stored_gaps(block, missing)
            entries = block.indices[places]
        else:
            lines, entries = np.nonzero(is_missing(to_dense(block), missing))
        found.append(np.array([first + lines, entries]))
        count += len(lines)
        purpose = f"A list of the gaps in {table.label}"
        context.require(BYTES_FOR_A_GAP * count, purpose, "Leave out the columns with the most.")
    lines, entries = np.hstack(found)
    return (entries, lines) if axis else (lines, entries)


class Imputed(View):
    """In float64, with a gap at (i, j) read as mean[j] + explained[i, j]. Sparse lines stay sparse."""

    def __init__(self, base: Table, missing: float, mean: Array, explained: LowRank) -> None:
        schema = base.schema._replace(dtype=FLOAT64, missing=None)
        super().__init__(base, schema, base.access._replace(is_remote=False, is_packed=False))
        self._missing = missing
        self._factors = (
            np.column_stack([np.ones(base.shape[0]), explained.left]),
            np.column_stack([mean, explained.right]),
        )

    def line_bytes(self, axis: int) -> float:
        return self.base.line_bytes(axis) + Table.line_bytes(self, axis)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        across = self._factors[1 - axis]
        for first, block in numbered(self.base.blocks(axis, start, stop, step), start):
            along = self._factors[axis][first:]
            if isinstance(block, Compressed):
                yield self._sparse(block, along, across)
            else:
                values = to_dense(block)
                filled = _core.matmul(along[: len(values)], across.T)
                np.copyto(filled, values, where=~is_missing(values, self._missing))
                yield filled

    def _sparse(self, block: Compressed, along: Array, across: Array) -> Compressed:
        start, stop = block.indptr[0], block.indptr[-1]
        places, lines = _stored_gaps(block, self._missing)
        entries, fills = block.indices[places], np.zeros(len(places))
        for left, right in zip(along.T, across.T, strict=True):
            fills += left[lines] * right[entries]
        values = block.values[start:stop].astype(FLOAT64)
        values[places - start] = fills
        return Compressed(values, block.indices[start:stop], block.indptr - start, block.width)


class _ImputedChunks(Imputed, RemoteTable):
    """Of a Dask array, so that its scores stay lazy."""

    base: RemoteTable

    def __init__(self, base: RemoteTable, missing: float, mean: Array, explained: LowRank) -> None:
        super().__init__(base, missing, mean, explained)
        self.access, self.scheduler = base.access, base.scheduler
        self._mean, self._explained = mean, explained

    def pieces(self) -> list[tuple[Any, int, int]]:
        fill, (left, right) = optional("dask", "dask").delayed(_imputed_chunk), self._explained
        return [
            (fill(chunk, self._missing, self._mean, left[start:stop], right), start, stop)
            for chunk, start, stop in self.base.pieces()
        ]


def _imputed_chunk(chunk: Any, missing: float, mean: Array, left: Array, right: Array) -> Any:
    from rgdfast._data.dask_arrays import table_of_chunk

    table = Imputed(table_of_chunk(chunk), missing, mean, LowRank(left, right))
    return as_matrix(table.read(0, 0, table.shape[0]))


def imputed_for_scores(table: Table, missing: float, mean: Array, explained: LowRank) -> Table:
    if isinstance(table, RemoteTable) and not table.schema.paths:
        return _ImputedChunks(table, missing, mean, explained)
    return Imputed(table, missing, mean, explained)
