"""Adjacent stages as one compiled sweep over each block, here or on Dask's workers."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, Array, optional
from rgdfast._data.blocks import Block, Compressed, as_matrix, compress, length, to_dense
from rgdfast._data.sparse import SparseTable, joined_lines
from rgdfast._data.table import RemoteTable, Table, precision_for, spans
from rgdfast._data.views import ALL, View, select, standing_for
from rgdfast._errors import InputError, Place, Wording
from rgdfast._io.holding import fits_in_memory, held_if_costly
from rgdfast._prepare.row_factors import Locate, factors_of_rows, line_reader, refuse_non_finite_in
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context
from rgdfast._runtime.tasks import numbered

LOG_ROUNDINGS = 2  # the compiled log1p's error, in spacings of its result
CACHED_VALUES = 1 << 18  # in a dense piece, which is then still in cache when it is multiplied
FEWEST_LINES = 256  # in a piece: with fewer, a product's sums would cost more than its lines
# How much of a sparse table is looked at, to estimate the values that the chosen features have.
SAMPLED_PARTS, SAMPLED_ROWS, SAMPLED_COLUMNS = 8, 16, 32


class Cut(NamedTuple):
    """For each column: y = (x cut to lower..upper - pivot) / scale."""

    lower: Array
    upper: Array
    pivot: Array
    scale: Array
    growth: Array | float = 1.0  # of the values' relative rounding, since the pivot shrinks them


class Sweep(NamedTuple):
    """What the kernel can do, in the order in which it does it. None leaves a step out."""

    normalize: str | float | None = None
    log1p: bool | None = None
    features: Array | None = None  # positions, ascending
    fill: Array | None = None  # for the chosen features. Without it, a missing value becomes NaN
    cut: Cut | None = None

    @property
    def steps(self) -> list[str]:
        return [name for name, step in zip(self._fields, self, strict=True) if step is not None]

    def missing_after(self, missing: float | None) -> float | None:
        return None if missing is None or self.fill is not None else math.nan

    def spacing_after(self, table: Table) -> float | Array:
        """The input's relative spacing, which the steps pass on, and their own roundings."""
        spacing = table.schema.spacing
        if not isinstance(spacing, float):
            spacing = chosen(spacing, self.features)
        roundings = (self.normalize is not None) + LOG_ROUNDINGS * bool(self.log1p)
        roundings += self.fill is not None or self.cut is not None
        spacing = (spacing**2 + (roundings * EPS[precision_for(table.dtype)]) ** 2) ** 0.5
        return spacing if self.cut is None else spacing * self.cut.growth

    def limits(self, columns: int) -> Array | None:
        """The last two steps as the kernel takes them: lower, upper, fill, pivot and factor."""
        if self.fill is None and self.cut is None:
            return None
        lower, upper, pivot, scale = self.cut[:4] if self.cut else (-math.inf, math.inf, 0, 1)
        fill = math.nan if self.fill is None else self.fill
        limits = np.empty((columns, 5))
        for place, vector in enumerate((lower, upper, fill, pivot, 1 / scale)):
            limits[:, place] = vector
        return limits

    def over(self, table: Table, missing: float | None, factors: Array | None) -> "SweptTable":
        kind = _OnTheWorkers if isinstance(table, RemoteTable) else SweptTable
        return kind(table, self, missing, factors, _stored_in(table, self.features))


def chosen(values: Array, features: Array | None) -> Array:
    """These features' entries, along the last axis. None is all."""
    return values if features is None else values[..., features]


def widened(values: Array, features: Array | None, columns: int, others: float = 0) -> Array:
    """The reverse of `chosen`."""
    if features is None:
        return values
    wide = np.full((*values.shape[:-1], columns), others, values.dtype)
    wide[..., features] = values
    return wide


class SweptTable(Table):
    """Rows are normalised as they pass. Columns can be read only if all rows' `factors` are given."""

    def __init__(
        self, base: Table, sweep: Sweep, missing: float | None, factors: Array | None, stored: int
    ) -> None:
        """`missing` is the code as the base stores it."""
        names, features = base.schema.names, sweep.features
        schema = base.schema._replace(
            shape=base.shape if features is None else (base.shape[0], len(features)),
            dtype=precision_for(base.dtype),
            spacing=sweep.spacing_after(base),
            names=None if names is None else chosen(names, features),
            variants=None,  # its values are no longer counts of alleles
            missing=sweep.missing_after(base.schema.missing),
        )
        read_work = costs.transform_work(base.access, stored, bool(sweep.log1p))
        access = base.access._replace(stored=stored, read_work=read_work, is_packed=False)
        super().__init__(schema, access)
        self.base, self.sweep, self._missing, self._factors = base, sweep, missing, factors
        self._limits = sweep.limits(self.shape[1])
        self.origin = self._columns = select(base, ALL, ALL if features is None else features)
        if features is not None and self.is_sparse:
            self._places = np.full(base.shape[1], -1, np.int32)  # of the base's columns, among ours
            self._places[features] = np.arange(len(features))

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        source = self._columns if axis else self.base
        lines = max(FEWEST_LINES, CACHED_VALUES // source.shape[1 - axis])
        swept = self._swept_columns if axis else self._swept_rows
        for first, block in numbered(source.blocks(axis, start, stop, step), start):
            if self.is_sparse:
                yield swept(block, first)
                continue
            dense = to_dense(block)
            for piece in spans(0, len(dense), lines):
                yield swept(dense[piece], first + piece.start)

    def _swept_rows(self, block: Block, first: int) -> Block:
        def locate(row: int, column: int) -> Place:
            return self.locate(first + row, column)

        factors, features = self._factors_of(block, first), self.sweep.features
        if features is not None and isinstance(block, Compressed):
            block = Compressed(*_core.chosen_entries(block, self._places), len(features))
        elif features is not None:
            block = to_dense(block).take(features, axis=1)
        return self._swept(block, 0, factors, self._limits, locate)

    def _swept_columns(self, block: Block, first: int) -> Block:
        def locate(column: int, row: int) -> Place:
            return self.locate(row, first + column)

        assert self._factors is not None or self.sweep.normalize is None
        limits = None if self._limits is None else self._limits[first : first + length(block)]
        return self._swept(block, 1, self._factors, limits, locate)

    def _factors_of(self, rows: Block, first: int) -> Array | None:
        if self.sweep.normalize is None:
            return None
        if self._factors is not None:
            return self._factors[first : first + length(rows)]

        def locate(row: int, column: int) -> Place:
            return self.base.locate(first + row, column)

        return factors_of_rows(rows, self.sweep.normalize, self._missing, self.dtype, locate)

    def _swept(
        self, block: Block, axis: int, factors: Array | None, limits: Array | None, locate: Locate
    ) -> Block:
        """The block holds the chosen features alone. Its lines are rows if `axis` is 0."""
        reader, is_turned = line_reader(block, axis, self._missing, self.dtype)
        result: Block
        if isinstance(block, Compressed):
            start, stop = block.indptr[0], block.indptr[-1]
            values = np.empty(stop - start, self.dtype)
            indices, indptr = block.indices[start:stop], block.indptr - start
            result = Compressed(values, indices, indptr, block.width)
        else:
            values = np.empty(to_dense(block).size, self.dtype)
            result = values.reshape((length(block), -1), order="F" if is_turned else "C")
        if not reader.transform(factors, bool(self.sweep.log1p), limits, values):
            return result
        refuse_non_finite_in(block, self._missing, locate)
        reader.transform(factors, False, None, values)  # what the logarithm was to be taken of
        raise _without_logarithm(to_dense(result), factors is not None, locate)

    def line_bytes(self, axis: int) -> float:
        """What is read, and its swept copy."""
        return self.base.line_bytes(axis) + Table.line_bytes(self.base, axis) / 2

    def cuts(self, axis: int, parts: int) -> list[int]:
        return (self._columns if axis else self.base).cuts(axis, parts)

    def verify(self) -> None:
        self.base.verify()

    def held(self, context: Context) -> Table:
        """In memory, if it fits and is worth keeping."""
        base = self.base
        keeps_indices = self.sweep.features is None and fits_in_memory(self, context)
        if keeps_indices and isinstance(base, SparseTable) and base.is_tidy:
            values = np.empty(self.stored, self.dtype)
            task = _NewValues(values, base.matrix.indptr, self.access.read_work)
            context.reduce(self, self.access.axis or 0, task)
            matrix = copy.copy(base.matrix)
            matrix.data = values
            return standing_for(self, matrix)
        only_scales_rows = self.sweep.steps == ["normalize"]
        if only_scales_rows and not self.is_sparse and self.stored > CACHED_VALUES:
            return self  # in cache, that takes about as long as reading a copy would
        return held_if_costly(self, context, is_costly=True)


def _without_logarithm(values: Array, is_normalised: bool, locate: Locate) -> InputError:
    line, entry = (int(index) for index in np.argwhere(values <= -1)[0])
    place, when = locate(line, entry), " once it is normalised" if is_normalised else ""
    cause = "{log1p} needs values above -1, but {} holds {:g} at {}{}."
    wording = Wording(cause, place.label, values[line, entry], place, when, log1p=True)
    return InputError(wording, "Has it been scaled already?", "not finite", place)


class _NewValues(NamedTuple):
    """A task that writes each block's values where the matrix has its old ones."""

    values: Array
    indptr: Array
    work_per_value: float
    sums_bytes: int = 0

    def zeros(self) -> list[Array]:
        return []

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        assert isinstance(block, Compressed)
        self.values[self.indptr[first] : self.indptr[first + length(block)]] = block.values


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


class _OnTheWorkers(SweptTable, RemoteTable):
    base: RemoteTable

    @property
    def scheduler(self) -> Any:
        return self.base.scheduler

    def pieces(self) -> list[tuple[Any, int, int]]:
        delayed = optional("dask", "dask").delayed
        piece_sweep = _PieceSweep(self.sweep, self._missing, self._factors, self.label)
        shared = delayed(piece_sweep, traverse=False)
        return [
            (delayed(_PieceSweep.applied)(shared, piece, start), start, stop)
            for piece, start, stop in self.base.pieces()
        ]

    def held(self, context: Context) -> Table:
        """Dense chunks stay on the workers, whose products outweigh the sweeps that they repeat."""
        if not (self.is_sparse and fits_in_memory(self, context)) or self.schema.paths:
            return self
        context.begin_pass(self, 0)
        pieces = [piece for piece, _, _ in self.pieces()]
        chunks = optional("dask", "dask").compute(*pieces, scheduler=self.scheduler)
        context.advance(self.shape[0])
        return standing_for(self, joined_lines([compress(chunk) for chunk in chunks], self.dtype))


class _PieceSweep:
    """Not a tuple, which Dask would take apart."""

    def __init__(
        self, sweep: Sweep, missing: float | None, factors: Array | None, label: str
    ) -> None:
        self.sweep, self.missing, self.factors, self.label = sweep, missing, factors, label

    def applied(self, piece: Any, first: int) -> Any:
        """A piece is the whole of a table on disk, or a chunk of rows."""
        from rgdfast._data.dask_arrays import table_of_chunk

        if isinstance(piece, Table):
            return SweptTable(piece, self.sweep, self.missing, self.factors, piece.stored)
        chunk = _Chunk(table_of_chunk(piece), self.label, first)
        rows = SweptTable(chunk, self.sweep, self.missing, None, chunk.stored)
        return as_matrix(rows.read(0, 0, rows.shape[0]))


class _Chunk(View):
    """Rows that know where they lie in the whole."""

    def __init__(self, base: Table, label: str, first: int) -> None:
        super().__init__(base, base.schema._replace(label=label), base.access)
        self._first = first

    def locate(self, row: int, column: int) -> Place:
        return Place(self.label, self._first + row, column)
