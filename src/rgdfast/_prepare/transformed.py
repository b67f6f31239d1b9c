"""A table whose blocks are transformed as they are read, here or on Dask's workers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array, Dtype, optional
from rgdfast._data.blocks import Block, Compressed, as_matrix, length, to_dense
from rgdfast._data.table import RemoteTable, Table, precision_for, spans
from rgdfast._data.views import ALL, View, select
from rgdfast._errors import Place
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._prepare import transforms
from rgdfast._prepare.transforms import BlockSteps, Transforms
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context
from rgdfast._runtime.tasks import numbered

CACHED_VALUES = 1 << 18  # in a dense piece, which is then still in cache when it is multiplied
FEWEST_LINES = 256  # in a piece: with fewer, a product's sums would cost more than its lines
# How much of a sparse table is looked at, to estimate the values that the chosen features have.
SAMPLED_PARTS, SAMPLED_ROWS, SAMPLED_COLUMNS = 8, 16, 32


def transformed(
    table: Table, steps: Transforms, context: Context, both_axes: bool = False
) -> Table:
    """`both_axes` says that columns may be read from a table whose rows are cheap too."""
    if steps.is_identity:
        return table
    factors = None
    if steps.normalize is not None and (both_axes or table.access.axis == 1):
        factors = _all_row_factors(table, steps.normalize, steps.missing, context)
    kind = _OnTheWorkers if isinstance(table, RemoteTable) else Transformed
    return kind(table, steps, factors, _stored_in(table, steps.features))


class Transformed(View):
    """Rows are normalised as they pass. Columns can be read only if all rows' `factors` are given."""

    def __init__(self, base: Table, steps: Transforms, factors: Array | None, stored: int) -> None:
        names, features = base.schema.names, steps.features
        schema = base.schema._replace(
            shape=steps.shape_after(base),
            dtype=precision_for(base.dtype),
            spacing=steps.spacing_after(base),
            names=None if names is None else steps.chosen(names),
            variants=None,  # its values are no longer counts of alleles
            missing=None if base.schema.missing is None else steps.missing_after,
        )
        read_work = costs.transform_work(base.access, stored, steps.log1p)
        access = base.access._replace(stored=stored, read_work=read_work, is_packed=False)
        super().__init__(base, schema, access)
        self.steps, self._factors = steps, factors
        self._limits = None if steps.limits is None else np.column_stack(steps.limits)
        self._columns = select(base, ALL, ALL if features is None else features)
        self._places = np.full(base.shape[1], -1, np.int32)  # of the base's columns, among ours
        self._places[ALL if features is None else features] = np.arange(self.shape[1])

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        source = self._columns if axis else self.base
        lines = max(FEWEST_LINES, CACHED_VALUES // source.shape[1 - axis])
        finish = self._finished_columns if axis else self._finished_rows
        for first, block in numbered(source.blocks(axis, start, stop, step), start):
            if self.is_sparse:
                yield finish(block, first)
                continue
            dense = to_dense(block)
            for piece in spans(0, len(dense), lines):
                yield finish(dense[piece], first + piece.start)

    def _finished_rows(self, block: Block, first: int) -> Block:
        factors, features = self._factors_of(block, first), self.steps.features
        if features is not None and isinstance(block, Compressed):
            block = Compressed(*_core.chosen_entries(block, self._places), len(features))
        elif features is not None:
            block = to_dense(block).take(features, axis=1)
        steps = self._steps_for(0, factors, self._limits)
        return steps.applied(block, lambda row, column: self.locate(first + row, column))

    def _finished_columns(self, block: Block, first: int) -> Block:
        assert self._factors is not None or self.steps.normalize is None
        limits = None if self._limits is None else self._limits[first : first + length(block)]
        steps = self._steps_for(1, self._factors, limits)
        return steps.applied(block, lambda column, row: self.locate(row, first + column))

    def _steps_for(self, axis: int, factors: Array | None, limits: Array | None) -> BlockSteps:
        return BlockSteps(axis, self.dtype, self.steps.missing, factors, self.steps.log1p, limits)

    def _factors_of(self, rows: Block, first: int) -> Array | None:
        normalize, missing = self.steps.normalize, self.steps.missing
        if normalize is None:
            return None
        if self._factors is not None:
            return self._factors[first : first + length(rows)]

        def locate(row: int, column: int) -> Place:
            return self.base.locate(first + row, column)

        return transforms.factors_of_rows(rows, normalize, missing, self.dtype, locate)

    def line_bytes(self, axis: int) -> float:
        """What is read, and its transformed copy."""
        return self.base.line_bytes(axis) + Table.line_bytes(self.base, axis) / 2

    def cuts(self, axis: int, parts: int) -> list[int]:
        return (self._columns if axis else self.base).cuts(axis, parts)

    def locate(self, row: int, column: int) -> Place:
        return self._columns.locate(row, column)


def _stored_in(table: Table, features: Array | None) -> int:
    """Exact for a dense table. For a sparse one, an estimate from a few lines of each part."""
    if features is None or not table.shape[0]:
        return table.stored
    if not table.is_sparse:
        return table.shape[0] * len(features)
    if table.access.axis == 1:
        if table.access.starts is not None:  # reaching a column means decoding those before it
            return min(table.stored, table.shape[0] * len(features))
        columns = features[:: math.ceil(len(features) / SAMPLED_COLUMNS)].tolist()
        counts = [len(_indices(table.read(1, column, column + 1))) for column in columns]
        return max(1, sum(counts) * len(features) // len(columns))
    starts = {0} if table.access.is_remote else set(table.cuts(0, SAMPLED_PARTS)) - {table.shape[0]}
    samples = (table.read(0, start, min(start + SAMPLED_ROWS, table.shape[0])) for start in starts)
    is_chosen = np.isin(np.concatenate([_indices(rows) for rows in samples]), features)
    return max(1, table.stored * (1 + int(is_chosen.sum())) // (1 + len(is_chosen)))


def _indices(block: Block) -> Array:
    assert isinstance(block, Compressed)
    return block.indices[block.indptr[0] : block.indptr[-1]]


class _RowSums(NamedTuple):
    axis: int
    rows: int
    missing: float | None
    precision: Dtype
    unit: float
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return 16 * self.rows

    def zeros(self) -> list[Array]:
        return [np.zeros((2, self.rows))]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        rows = ALL if self.axis else slice(first, first + length(block))
        own = sums[0][:, rows]
        transforms.add_row_sums(block, self.axis, self.missing, self.precision, self.unit, own)


def _all_row_factors(
    table: Table, normalize: str | float, missing: float | None, context: Context
) -> Array:
    """Takes a pass."""
    axis, precision = table.access.axis or 0, precision_for(table.dtype)
    work = costs.moments_work(table.shape, table.access) + table.access.read_work

    def sums_in(unit: float) -> Array:
        task = _RowSums(axis, table.shape[0], missing, precision, unit, work)
        with np.errstate(over="ignore", invalid="ignore"):
            return context.reduce(table, axis, task)[0]

    factors = transforms.row_factors(normalize, sums_in, precision)
    if (is_bad := np.isnan(factors)).any():
        refuse_non_finite(table, missing, context)
        raise transforms.without_factor(table.locate(int(is_bad.argmax()), 0))
    return factors


class _OnTheWorkers(Transformed, RemoteTable):
    base: RemoteTable

    @property
    def scheduler(self) -> Any:
        return self.base.scheduler

    def pieces(self) -> list[tuple[Any, int, int]]:
        delayed = optional("dask", "dask").delayed
        shared = delayed(_PieceSteps(self.steps, self._factors, self.label), traverse=False)
        return [
            (delayed(_PieceSteps.applied)(shared, piece, start), start, stop)
            for piece, start, stop in self.base.pieces()
        ]


class _PieceSteps:
    """Not a tuple, which Dask would take apart."""

    def __init__(self, steps: Transforms, factors: Array | None, label: str) -> None:
        self.steps, self.factors, self.label = steps, factors, label

    def applied(self, piece: Any, first: int) -> Any:
        """A piece is the whole of a table on disk, or a chunk of rows."""
        from rgdfast._data.dask_arrays import table_of_chunk

        if isinstance(piece, Table):
            return Transformed(piece, self.steps, self.factors, piece.stored)
        chunk = _Chunk(table_of_chunk(piece), self.label, first)
        rows = Transformed(chunk, self.steps, None, chunk.stored)
        return as_matrix(rows.read(0, 0, rows.shape[0]))


class _Chunk(View):
    """Rows that know where they lie in the whole."""

    def __init__(self, base: Table, label: str, first: int) -> None:
        super().__init__(base, base.schema._replace(label=label), base.access)
        self._first = first

    def locate(self, row: int, column: int) -> Place:
        return Place(self.label, self._first + row, column)
