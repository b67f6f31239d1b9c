"""Frames in memory, read through Arrow: its own tables, and any frame with a column of vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from rgdfast._data.blocks import Block, across, gathered_across, stitch
from rgdfast._data.frames import NESTED_CELLS, index_labels
from rgdfast._data.table import Labels, Table, spans
from rgdfast._errors import InputError
from rgdfast._io.arrow.columns import candidates, vector_column
from rgdfast._io.arrow.tables import HEAD_ROWS, ArrowTable
from rgdfast._io.columns import named_columns
from rgdfast._io.request import Files
from rgdfast._runtime.limits import BLOCK_BYTES, lines_within


def arrow_piece(frame: Any, columns: list[str], rows: slice) -> Any:
    """Part of a pandas, Polars, Arrow or Hugging Face table, as one of Arrow's."""
    if hasattr(frame, "iloc"):
        places = {str(name): place for place, name in enumerate(frame.columns)}
        part = frame.iloc[rows]
        cells = (
            part.iloc[:, places[name]] if name in places else part.index.get_level_values(name)
            for name in columns
        )
        return pa.table(list(map(pa.array, cells)), columns)
    if hasattr(frame, "to_arrow"):
        return frame[rows].select(columns).to_arrow()
    piece = frame[rows].select(columns)
    return pa.table(piece) if isinstance(piece, pa.RecordBatch) else piece


def _fields_of(frame: Any) -> Any:
    if not hasattr(frame, "iloc"):
        return (frame[:0].to_arrow() if hasattr(frame, "to_arrow") else frame[:0]).schema
    return pa.schema([(str(name), _pandas_type(cells)) for name, cells in frame.items()])


def _pandas_type(cells: Any) -> Any:
    """Python's objects count as text, unless they are lists or records."""
    if cells.dtype != object:
        return pa.array(cells.iloc[:0]).type
    head = cells.dropna().iloc[:HEAD_ROWS]
    is_nested = len(head) and isinstance(head.iloc[0], NESTED_CELLS)
    return pa.array(head).type if is_nested else pa.string()


class ArrowFrame(ArrowTable):
    def __init__(self, frame: Any, options: Files, label: str) -> None:
        self.frame, self.label = frame, label
        with self._naming_faults():
            super().__init__(_fields_of(frame), len(frame))
            columns = named_columns(self.fields.names, options, None)
            if columns is None:
                kinds = candidates(self.fields, options.exclude)
                vectors = vector_column(kinds, self.width_of)
                columns = list(kinds) if vectors is None else [vectors]
            self.settle(columns, byte_work=0)
        Table.__init__(self, self.schema._replace(label=label), self.access)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise error.in_file(self.label) from None

    def batches(self, columns: list[str], start: int, stop: int, step: int) -> Iterator[Any]:
        for rows in spans(start, stop, step):
            yield from filter(len, arrow_piece(self.frame, columns, rows).to_batches())

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        with self._naming_faults():
            if axis:
                yield from map(self._columns_as_lines, spans(start, stop, step))
            else:
                yield from super().blocks(0, start, stop, step)

    def _columns_as_lines(self, lines: slice) -> Block:
        rows = self.shape[0]
        if self.schema.names is not None:
            batches = self.batches(self.columns[lines], 0, rows, rows)
            return stitch(
                [across(self._matrix(batch, 0), 0, batch.num_columns) for batch in batches], 1
            )
        blocks = super().blocks(0, 0, rows, lines_within(BLOCK_BYTES, self.line_bytes(0)))
        return gathered_across(blocks, lines.start, lines.stop)

    def row_labels(self) -> Labels | None:
        return index_labels(self.frame) if hasattr(self.frame, "iloc") else super().row_labels()
