"""A table hands out blocks of lines: rows along axis 0, columns along axis 1."""

import bisect
import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.blocks import Block, length, lines_of, stitch, to_dense
from rgdfast._errors import InputError, Place

PACKED_LINE_TABLE_BYTES = 64  # the loader's table of a line's four values

# What places columns that have no names: each dimension's name, and its coordinates.
Grid: TypeAlias = tuple[tuple[str, Array], ...]
FILE_COLUMNS = "the file's column"  # the one dimension of a text table without a header


class Schema(NamedTuple):
    """What a table holds."""

    shape: tuple[int, int]
    dtype: Dtype
    spacing: float | Array  # between neighbouring values, over their size; or one for each column
    label: str = "X"  # for messages
    names: Array | None = None
    missing: float | None = None  # a code that the storage itself reserves
    paths: tuple[str, ...] = ()
    empty_paths: tuple[str, ...] = ()  # shards without rows, which are not among `paths`
    left_out: tuple[str, ...] = ()  # a file's other columns
    variants: Array | None = None  # if the columns are genotypes; see variants.py
    missing_marks: tuple[str, ...] = ()  # the user's, which text was read with
    shift: InputError | None = None  # if a row was skipped: the error, should rows go by place
    layer: str | None = None  # the key of an AnnData's matrix, unless that is X
    log_base: float | None = None  # if an AnnData says that its values are logarithms
    grid: Grid = ()


class Access(NamedTuple):
    """What reading a table costs."""

    stored: int  # values
    axis: int | None = None  # the only one along which reading is cheap, if there is one
    is_sparse: bool = False
    read_work: float = 0.0  # multiply-adds to fetch a stored value; none in memory
    is_remote: bool = False  # whether other processes do the work
    crosses: bool = True  # whether `blocks` takes the other axis too
    starts: Sequence[int] | None = None  # the only lines, if any, where reading starts at once
    is_packed: bool = False  # whether blocks hold genotype calls, four to a byte
    buffer_bytes: float = 0  # that each reader holds, however few lines it is asked for


class Labels(NamedTuple):
    """Text that identifies the rows."""

    heading: str
    values: Array
    within: "Labels | None" = None  # where it takes both to tell rows apart, as a family's ID does

    def columns(self) -> dict[str, Array]:
        """All of them by heading, the outermost first."""
        return (self.within.columns() if self.within else {}) | {self.heading: self.values}

    def keys(self) -> Array:
        """One text for each row."""
        return self.within.keys() + " " + self.values if self.within else self.values

    def at(self, rows: Array | slice) -> "Labels":
        return Labels(self.heading, self.values[rows], self.within and self.within.at(rows))

    @staticmethod
    def end_to_end(parts: "Sequence[Labels]") -> "Labels":
        outer = [part.within for part in parts if part.within]
        within = Labels.end_to_end(outer) if len(outer) == len(parts) else None
        return Labels(parts[0].heading, np.concatenate([part.values for part in parts]), within)


class Table:
    """Storage and nothing else. A subclass defines `read` or `blocks`, whichever suits it."""

    origin: "Table | None" = None  # the same table held in another way, which knows its labels

    def __init__(self, schema: Schema, access: Access) -> None:
        self.schema, self.access = schema, access
        self.shape, self.dtype, self.label = schema.shape, schema.dtype, schema.label
        self.stored, self.is_sparse = access.stored, access.is_sparse

    def read(self, axis: int, start: int, stop: int) -> Block:
        """Lines start..stop, as the rows of one block."""
        return stitch(list(self.blocks(axis, start, stop, stop - start)), 0)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        """Lines start..stop in order, at most `step` at a time."""
        return (self.read(axis, lines.start, lines.stop) for lines in spans(start, stop, step))

    def line_bytes(self, axis: int) -> float:
        """The memory that reading one line takes. Zero if lines are read where they lie."""
        if self.access.is_packed:
            return self.shape[1 - axis] / 4 + PACKED_LINE_TABLE_BYTES
        value_bytes = self.dtype.itemsize + 4 * self.is_sparse
        return 2 * value_bytes * self.stored / max(self.shape[axis], 1)

    def cuts(self, axis: int, parts: int) -> list[int]:
        """The bounds of `parts` runs of lines that cost about the same."""
        return [self.shape[axis] * part // parts for part in range(parts + 1)]

    def sample(self, rows: int) -> Array:
        """About this many rows, as a dense array."""
        return to_dense(self.read(0, 0, min(rows, self.shape[0])))

    def row_labels(self) -> Labels | None:
        return None if self.origin is None else self.origin.row_labels()

    def label_blocks(self, step: int) -> Iterator[Labels]:
        """`row_labels`, about `step` rows at a time, so that a reader need not hold them all."""
        has_own_labels = type(self).row_labels is not Table.row_labels
        if self.origin is not None and not has_own_labels:
            yield from self.origin.label_blocks(step)
        elif labels := self.row_labels():
            yield from map(labels.at, spans(0, self.shape[0], step))

    def annotation(self, axis: int, name: str) -> Array | None:
        """The annotation of the rows (0) or columns (1) that has this name, if any."""
        return None if self.origin is None else self.origin.annotation(axis, name)

    def locate(self, row: int, column: int) -> Place:
        """What holds a cell, and its place there."""
        if self.origin is not None:
            return self.origin.locate(row, column)
        names = self.schema.names
        return Place(self.label, row, column, None if names is None else names[column])

    def verify(self) -> None:
        """Raises an error if the data is no longer what was opened."""

    def described(self, **changes: Any) -> Self:
        """The same storage, with these fields of its schema changed."""
        table = copy.copy(self)
        Table.__init__(table, self.schema._replace(**changes), self.access)
        return table


class RemoteTable(Table):
    """A table that Dask's workers read, along `access.axis`."""

    scheduler: Any = None

    def pieces(self) -> list[tuple[Any, int, int]]:
        """For each task: a delayed chunk or whole table, and its first and last lines."""
        raise NotImplementedError


def spans(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


def overlaps(bounds: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each part that has some of lines start..stop, and their start and stop within it.

    Part i holds the lines from bounds[i] to bounds[i + 1].
    """
    for part in range(bisect.bisect_right(bounds, start) - 1, bisect.bisect_left(bounds, stop)):
        base, end = bounds[part : part + 2]
        yield part, max(start, base) - base, min(stop, end) - base


def in_steps(block: Block, step: int) -> Iterator[Block]:
    return (lines_of(block, lines.start, lines.stop) for lines in spans(0, length(block), step))


def schema_of(shape: Sequence[int], dtype: Dtype, **fields: Any) -> Schema:
    return Schema((int(shape[0]), int(shape[1])), dtype, spacing_of(dtype), **fields)


def schema_of_columns(
    names: Sequence[object], rows: int, dtypes: Sequence[Dtype], label: str = "X"
) -> Schema:
    """Each column keeps the spacing of its own dtype. The names count only if all are text."""
    schema = schema_of((rows, len(dtypes)), common_dtype(dtypes).newbyteorder("="), label=label)
    if len(set(dtypes)) > 1:
        schema = schema._replace(spacing=np.array(list(map(spacing_of, dtypes))))
    if all(isinstance(name, str) for name in names):
        schema = schema._replace(names=np.array(list(names), dtype=object))
    return schema


def precision_for(*dtypes: Dtype) -> Dtype:
    """The narrower of float32 and float64 that holds every value."""
    for dtype in dtypes:
        if dtype.itemsize > (4 if dtype.kind == "f" else 2):
            return FLOAT64
    return FLOAT32


def with_room_for_nan(dtype: Dtype) -> Dtype:
    return dtype if dtype.kind == "f" else precision_for(dtype)


def common_dtype(dtypes: Sequence[Dtype]) -> Dtype:
    return np.result_type(*set(dtypes)) if dtypes else FLOAT64


@functools.cache
def spacing_of(dtype: Dtype) -> float:
    """The relative spacing of a dtype's values, once they are in float64."""
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else EPS[FLOAT64]
