"""Tables that read another one: selected, transposed, made dense, or held in memory."""

import copy
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, as_matrix, length, stitch, taken, to_dense
from rgdfast._data.dense import ArrayTable
from rgdfast._data.sparse import SparseTable
from rgdfast._data.table import Access, Labels, RemoteTable, Schema, Table, spans
from rgdfast._errors import Place

Positions: TypeAlias = Array | slice
ALL = slice(None)


class View(Table):
    """The base table's lines, unless a subclass says otherwise."""

    def __init__(self, base: Table, schema: Schema, access: Access) -> None:
        super().__init__(schema, access)
        self.base = self.origin = base

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        return self.base.blocks(axis, start, stop, step)

    def line_bytes(self, axis: int) -> float:
        return self.base.line_bytes(axis)

    def cuts(self, axis: int, parts: int) -> list[int]:
        return self.base.cuts(axis, parts)

    def verify(self) -> None:
        self.base.verify()


class Densified(View):
    """A sparse table, expanded one block at a time."""

    def __init__(self, base: Table) -> None:
        cells = base.shape[0] * base.shape[1]
        read_work = base.access.read_work * base.stored / max(cells, 1)
        super().__init__(base, base.schema, Access(cells, read_work=read_work))

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        return map(to_dense, self.base.blocks(axis, start, stop, step))

    def line_bytes(self, axis: int) -> float:
        return max(self.shape[1 - axis] * self.dtype.itemsize, self.base.line_bytes(axis))


class Transposed(View):
    """Rows for columns. The row labels become the names, and the names the labels."""

    def __init__(self, base: Table) -> None:
        labels, axis = base.row_labels(), base.access.axis
        schema = base.schema._replace(
            shape=base.shape[::-1],
            spacing=float(np.max(base.schema.spacing)),
            names=labels and labels.keys().astype(str).astype(object),
            variants=None,
            grid=(),
        )
        access = base.access._replace(axis=None if axis is None else 1 - axis, is_remote=False)
        super().__init__(base, schema, access)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        return self.base.blocks(1 - axis, start, stop, step)

    def line_bytes(self, axis: int) -> float:
        return self.base.line_bytes(1 - axis)

    def cuts(self, axis: int, parts: int) -> list[int]:
        return self.base.cuts(1 - axis, parts)

    def row_labels(self) -> Labels | None:
        names = self.base.schema.names
        return None if names is None else Labels("", names)

    def annotation(self, axis: int, name: str) -> Array | None:
        return self.base.annotation(1 - axis, name)

    def locate(self, row: int, column: int) -> Place:
        return self.base.locate(column, row)


class Selection(View):
    """Some rows and columns, by position. Only a block at a time is ever copied."""

    def __init__(self, base: Table, rows: Positions, columns: Positions) -> None:
        self._chosen = rows, columns
        shape = _count(rows, base.shape[0]), _count(columns, base.shape[1])
        names, spacing, variants = base.schema.names, base.schema.spacing, base.schema.variants
        schema = base.schema._replace(
            shape=shape,
            names=None if names is None else names[columns],
            variants=None if variants is None else variants[columns],
            spacing=spacing if isinstance(spacing, float) else spacing[columns],
            grid=base.schema.grid if columns is ALL else (),
        )
        share = shape[0] * shape[1] / max(base.shape[0] * base.shape[1], 1)
        access = base.access._replace(
            stored=round(base.stored * share),
            read_work=base.access.read_work / (share or 1),
            is_remote=False,
            starts=None,
        )
        super().__init__(base, schema, access)

    def positions(self, axis: int) -> Array:
        chosen = self._chosen[axis]
        if isinstance(chosen, slice):
            return np.arange(*chosen.indices(self.base.shape[axis]))
        return chosen

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        wanted = self.positions(axis)[start:stop]
        if (np.diff(wanted) > 0).all():
            yield from self._ascending(axis, wanted, step)
            return
        for lines in spans(0, len(wanted), step):
            ascending, order = np.unique(wanted[lines], return_inverse=True)
            yield taken(stitch(list(self._ascending(axis, ascending, step)), 0), order, 0)

    def _ascending(self, axis: int, wanted: Array, step: int) -> Iterator[Block]:
        """One sweep of the base table, from the first line that is wanted to the last."""
        if not len(wanted):
            return
        entries = None if self._chosen[1 - axis] is ALL else self.positions(1 - axis)
        first = int(wanted[0])
        for block in self.base.blocks(axis, first, int(wanted[-1]) + 1, step):
            count = length(block)
            low, high = wanted.searchsorted([first, first + count])
            if high > low:
                own = None if high - low == count else wanted[low:high] - first
                yield taken(taken(block, own, 0), entries, 1)
            first += count

    def line_bytes(self, axis: int) -> float:
        return max(self.base.line_bytes(axis), Table.line_bytes(self.base, axis))

    def cuts(self, axis: int, parts: int) -> list[int]:
        return Table.cuts(self, axis, parts)

    def row_labels(self) -> Labels | None:
        labels = self.base.row_labels()
        return labels and labels.at(self._chosen[0])

    def label_blocks(self, step: int) -> Iterator[Labels]:
        rows, first = self.positions(0), 0
        if (np.diff(rows) <= 0).any():
            yield from super().label_blocks(step)
            return
        for labels in self.base.label_blocks(step):
            low, high = rows.searchsorted([first, first + len(labels.values)])
            if high > low:
                yield labels.at(rows[low:high] - first)
            first += len(labels.values)

    def annotation(self, axis: int, name: str) -> Array | None:
        values = self.base.annotation(axis, name)
        return None if values is None else values[self._chosen[axis]]

    def locate(self, row: int, column: int) -> Place:
        return self.base.locate(int(self.positions(0)[row]), int(self.positions(1)[column]))


def _count(chosen: Positions, lines: int) -> int:
    return len(range(lines)[chosen]) if isinstance(chosen, slice) else len(chosen)


def table_of(matrix: Any, label: str = "X") -> Table:
    """A NumPy array or a SciPy sparse matrix."""
    return (SparseTable if hasattr(matrix, "tocsr") else ArrayTable)(matrix, label)


def standing_for(original: Table, matrix: Any) -> Table:
    """A matrix that holds the original's values, with its names, labels and places."""
    table = table_of(matrix).described(**original.schema._asdict())
    table.origin = original
    return table


def held(table: Table) -> Table:
    """All of a table, read once and kept in memory."""
    axis = table.access.axis or 0
    matrix = as_matrix(table.read(axis, 0, table.shape[axis]))
    table.verify()
    return standing_for(table, matrix.T if axis else matrix)


def rows_in(block: Block, table: Table, first: int) -> Table:
    """A block of a table's rows, as a table of its own."""
    rows = slice(first, first + length(block))
    return standing_for(Selection(table, rows, ALL), as_matrix(block))


def select(table: Table, rows: Positions = ALL, columns: Positions = ALL) -> Table:
    """Slices of an array are an array still, with its fast paths."""
    if rows is ALL and columns is ALL:
        return table
    if isinstance(table, RemoteTable) and isinstance(table, View):  # the workers do the selecting
        remote = copy.copy(table)
        part = select(table.base.described(label=table.label), rows, columns)
        View.__init__(remote, part, part.schema, part.access._replace(is_remote=True))
        return remote
    selection = Selection(table, rows, columns)
    if isinstance(table, ArrayTable) and isinstance(rows, slice) and isinstance(columns, slice):
        return standing_for(selection, table.array[rows, columns])
    return selection


def transposed(table: Table) -> Table:
    view = Transposed(table)
    if isinstance(table, ArrayTable):
        return standing_for(view, table.array.T)
    return standing_for(view, table.matrix.T) if isinstance(table, SparseTable) else view


def densified(table: Table) -> Table:
    return Densified(table) if table.is_sparse else table
