"""A matrix in Arrow's record batches, whether they come from a file or from memory."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from rgdfast._checks import FLOAT32
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.frames import HEAD_ROWS
from rgdfast._data.table import (
    Access,
    Labels,
    Schema,
    Table,
    in_steps,
    schema_of,
    schema_of_columns,
    with_room_for_nan,
)
from rgdfast._errors import InputError
from rgdfast._io.arrow import values
from rgdfast._io.arrow.columns import Fields

DENSE_SHARE = 0.5  # of Spark's cells that are stored, from which an index for each costs more
LABEL_ROWS = 1 << 16  # at a time


class _Matrix(NamedTuple):
    schema: Schema  # but for its shape
    label_column: str | None
    holding: Literal["spark", "lists", "floats", "numbers"]  # "floats" are all of one type


@functools.lru_cache(1)
def _matrix_of(fields: Fields, columns: tuple[str, ...]) -> _Matrix:
    used, kinds = set(columns), [fields.kinds[name] for name in columns]
    left_out = tuple(name for name in fields.kinds if name not in used)
    # pandas stores an index without a name too, but then it mostly just numbers the rows.
    index = [name for name in fields.index if name in left_out and not name.startswith("__index")]
    flat = (
        name
        for name in (*index, *left_out)
        if not pa.types.is_nested(values.plain_type(fields.kinds[name]))
    )
    label_column = next(flat, None)
    if len(kinds) == 1 and (dtype := values.vector_dtype(kinds[0])) is not None:
        schema = schema_of((0, 0), dtype, left_out=left_out)._replace(
            dtype=with_room_for_nan(dtype)
        )
        return _Matrix(
            schema, label_column, "spark" if values.is_spark_vector(kinds[0]) else "lists"
        )

    dtypes = []
    for name, kind in zip(columns, kinds, strict=True):
        dtype = FLOAT32 if pa.types.is_null(kind) else values.number_dtype(kind)
        if dtype is None:
            raise InputError(f"column {name!r} holds {kind}, not numbers")
        dtypes.append(dtype)
    is_uniform = len(set(dtypes)) == 1 and dtypes[0].itemsize >= FLOAT32.itemsize
    are_floats = is_uniform and all(map(pa.types.is_floating, kinds))
    schema = schema_of_columns(columns, 0, dtypes)
    schema = schema._replace(dtype=with_room_for_nan(schema.dtype), left_out=left_out)
    return _Matrix(schema, label_column, "floats" if are_floats else "numbers")


class ArrowTable(Table):
    """Columns of numbers, or one column of vectors. A subclass calls `settle` once it has chosen."""

    rows_together = 1  # the fewest that are worth decoding at once

    def __init__(self, fields: Fields, rows: int) -> None:
        self.fields, self._rows = fields, rows
        self._cell_shapes: dict[str, tuple[int, ...]] = {}

    @abstractmethod
    def batches(
        self, columns: list[str], start: int, stop: int, step: int
    ) -> Iterator[pa.RecordBatch]:
        """These columns of rows start..stop, at most `step` rows at a time."""

    def settle(self, columns: list[str], byte_work: float, **access: Any) -> None:
        """Makes these columns the matrix."""
        self.columns = columns
        schema, self.label_column, self._holding = _matrix_of(self.fields, tuple(columns))
        width = self.width_of(columns[0]) if schema.names is None else len(columns)
        names = None if schema.names is None else schema.names.copy()  # a model hands them out
        schema = schema._replace(shape=(self._rows, width), names=names)
        stored, is_sparse = math.prod(schema.shape), False
        if self._holding == "spark" and stored:  # a guess, for the choice of route alone
            share = values.spark_sizes(self._first_cells(columns[0]))[1].mean() / schema.shape[1]
            if is_sparse := bool(share < DENSE_SHARE):
                stored = 1 + int(stored * share)
        read_work = byte_work * schema.dtype.itemsize
        super().__init__(schema, Access(stored, 0, is_sparse, read_work, **access))

    def column_names(self) -> list[str]:
        """Of all that `batches` can give."""
        return self.fields.names

    def head(self, columns: list[str]) -> pa.RecordBatch:
        batches = self.batches(columns, 0, min(HEAD_ROWS, self._rows), HEAD_ROWS)
        return next(batches, pa.record_batch({}))

    def _first_cells(self, column: str) -> pa.Array:
        """The first few that are not null."""
        for batch in self.batches([column], 0, self._rows, HEAD_ROWS):
            if batch.column(0).null_count < len(batch):
                return batch.column(0)
        raise InputError(f"column {column!r} holds nothing but nulls")

    def _cell_shape(self, column: str) -> tuple[int, ...]:
        kind = self.fields.kinds[column]
        if (shape := values.fixed_shape(kind)) is not None:
            return shape
        if not self._rows:
            return (0,)
        cells = self._first_cells(column)
        if values.is_spark_vector(kind):
            return (int(values.spark_sizes(cells)[0].max()),)
        return values.first_shape(cells)

    def width_of(self, column: str) -> int:
        if column not in self._cell_shapes:
            self._cell_shapes[column] = self._cell_shape(column)
        return math.prod(self._cell_shapes[column])

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        for batch in self.batches(self.columns, start, stop, max(step, self.rows_together)):
            yield from in_steps(self._matrix(batch, start), step)
            start += len(batch)

    def _matrix(self, batch: pa.RecordBatch, first: int) -> Block:
        if self._holding == "spark":
            block = values.spark_vectors(batch.column(0), self.shape[1], first)
            return block if self.is_sparse else to_dense(block)
        if self._holding == "lists":
            return values.vectors(batch.column(0), self._cell_shapes[self.columns[0]], first)
        if self._holding == "floats":  # one call, where a wide table would take thousands
            return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        columns = np.concatenate(list(map(values.numbers, batch.columns)))
        return columns.reshape(batch.num_columns, -1).T

    def row_labels(self) -> Labels | None:
        blocks = list(self.label_blocks(LABEL_ROWS))
        if self.label_column is None or blocks:
            return Labels.end_to_end(blocks) if blocks else None
        return Labels(self.label_column, np.empty(0, object))

    def label_blocks(self, step: int) -> Iterator[Labels]:
        if self.label_column is None:
            return
        for batch in self.batches([self.label_column], 0, self._rows, step):
            texts = ["" if cell is None else str(cell) for cell in batch.column(0).to_pylist()]
            yield Labels(self.label_column, np.array(texts, object))
