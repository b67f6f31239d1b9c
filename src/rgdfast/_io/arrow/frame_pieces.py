"""Frames in memory, read through Arrow: its own tables, and any frame with a column of vectors."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from rgdfast._data.blocks import Block, across, gathered_across, stitch
from rgdfast._data.frames import Frame
from rgdfast._data.table import Labels, Table, spans
from rgdfast._errors import InputError
from rgdfast._io.arrow.columns import Fields, candidates, refuse_categories, vector_column
from rgdfast._io.arrow.tables import ArrowTable
from rgdfast._io.columns import named_columns
from rgdfast._io.request import Files
from rgdfast._runtime.limits import BLOCK_BYTES, lines_within


class ArrowFrame(ArrowTable):
    def __init__(self, adapter: Frame, options: Files, label: str) -> None:
        self.adapter, self.label = adapter, label
        with self._naming_faults():
            super().__init__(Fields(adapter.fields()), len(adapter.native))
            columns = named_columns(self.fields.names, options, None)
            if columns is None:
                found = candidates(self.fields, options.exclude)
                vectors = vector_column(found, self.width_of)
                columns = list(found.kinds) if vectors is None else [vectors]
                refuse_categories(self.fields, columns)
            self.settle(columns, byte_work=0)
        Table.__init__(self, self.schema._replace(label=label), self.access)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise error.in_file(self.label) from None

    def column_names(self) -> list[str]:
        return self.adapter.names()

    def batches(
        self, columns: list[str], start: int, stop: int, step: int
    ) -> Iterator[pa.RecordBatch]:
        return self.adapter.batches(columns, start, stop, step)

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
        return self.adapter.index() or super().row_labels()

    def label_blocks(self, step: int) -> Iterator[Labels]:
        if index := self.adapter.index():
            return map(index.at, spans(0, self.shape[0], step))
        return super().label_blocks(step)
