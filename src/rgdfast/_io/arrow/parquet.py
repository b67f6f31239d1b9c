"""Parquet, decoded within the memory limit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.frames import HEAD_ROWS
from rgdfast._data.table import in_steps, spans
from rgdfast._errors import InputError
from rgdfast._io.arrow.columns import Fields, fields_of
from rgdfast._io.arrow.ipc import ArrowFile, open_source
from rgdfast._io.paths import size_of
from rgdfast._io.request import Files
from rgdfast._io.shard import SLIGHT_BYTES, require_plausible
from rgdfast._runtime import costs

SMALL_FILE = (
    2 << 20
)  # bytes of values that take little longer to decode than their file to open again
VALUE_BYTES = 8
ROWS_TOGETHER = 4096  # so that what a batch costs for each column is small beside its values
BATCH_SHARE = 1 / 16  # of the memory, for a batch that is made longer to that end

# What a reader holds for each column.
READ_BUFFER = 1 << 16  # bytes
COLUMN_BYTES = 8 << 10  # of its metadata and decoder
PAGE_COPIES = 3  # as it is stored, decompressed and decoded
PAGED_BYTES = 2 << 20  # its dictionary and one of its pages, from these writers:
PAGING_WRITERS = ("parquet-cpp", "parquet-mr", "parquet-rs", "Polars")

# When that is too much, a stripe of rows is filled a few columns at a time.
COLUMNS_SHARE = 3 / 4  # of the memory, the most that all columns' readers may hold
STRIPE_SHARE = 1 / 4  # of the memory, for the stripe, and as much for those columns
MOST_STRIPES = 32  # in a row group, since each decodes the group from its start


def _counted(
    metadata: parquet.FileMetaData, groups: list[parquet.RowGroupMetaData], fields: Fields
) -> tuple[int, int]:
    """By the footer: the values, those in lists too, and the most bytes of text in a row group."""
    values, text_bytes = metadata.num_rows * metadata.num_columns, [0] * len(groups)
    if fields.are_fixed:
        return values, 0
    for place, leaf in enumerate(metadata.schema):
        is_text = leaf.physical_type.endswith("BYTE_ARRAY")
        if is_text or leaf.max_repetition_level:
            for number, group in enumerate(groups):
                column = group.column(place)
                values += column.num_values - group.num_rows
                text_bytes[number] += column.total_uncompressed_size if is_text else 0
    return values, max(text_bytes, default=0)


class ParquetTable(ArrowFile):
    def __init__(self, path: str, options: Files, wanted: Array | None) -> None:
        self.path, self._kept, self._is_buffered = path, None, False
        self._footer = None
        self._uses_threads = options.threads >= pa.cpu_count()  # Arrow's pool has no smaller share
        with self._open(whole_bytes=SMALL_FILE) as (file, file_bytes):
            metadata, fields = file.metadata, fields_of(file.schema_arrow)
            groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            sizes = [group.total_byte_size for group in groups]
            values, text_bytes = _counted(metadata, groups, fields)
            decoded_bytes = max(sum(sizes), VALUE_BYTES * values)
            # Any row may repeat the longest text, from a dictionary that holds it once.
            require_plausible(decoded_bytes + HEAD_ROWS * text_bytes, [file_bytes])
            if (
                decoded_bytes <= SMALL_FILE
                and metadata.num_rows * text_bytes <= options.memory * STRIPE_SHARE
            ):
                self._kept = file.read(use_threads=False)
        counts, group_bytes = [group.num_rows for group in groups], max(sizes, default=0)
        self._is_buffered = group_bytes > READ_BUFFER * metadata.num_columns
        super().__init__(fields, counts)
        self.choose(options, wanted, costs.WORK_TO_DECODE_A_BYTE)

        # Half of the room, since the values may be copied into one array as well.
        if self._kept is not None and (options.client or self._kept.nbytes > options.room / 2):
            self._kept = None
        if options.file_count == 1 and not options.client:  # a wide table's is slow to parse
            self._footer = metadata
        # Other writers may put all of a row group's column in one page.
        page_bytes = group_bytes / max(len(self.columns), 1)
        if (metadata.created_by or "").startswith(PAGING_WRITERS):
            page_bytes = min(page_bytes, PAGED_BYTES)
        self._plan(COLUMN_BYTES + PAGE_COPIES * page_bytes, max(counts, default=0), options.limit)

    def _plan(self, column_bytes: float, group_rows: int, memory: int) -> None:
        """Settles how many columns and rows are decoded at once."""
        row_bytes = max(self.shape[1], 1) * self.dtype.itemsize
        self._columns_together, read_work = len(self.columns), self.access.read_work
        if len(self.columns) > 1:
            fitting = int(BATCH_SHARE * memory / row_bytes)
            self.rows_together = min(ROWS_TOGETHER, fitting, self.shape[0])
            stripe_rows = max(int(STRIPE_SHARE * memory / row_bytes), 1)
            stripes = math.ceil(group_rows / stripe_rows)
            is_too_much = column_bytes * len(self.columns) > max(
                COLUMNS_SHARE * memory, SLIGHT_BYTES
            )
            if is_too_much and stripes <= MOST_STRIPES:
                self._columns_together = max(int(STRIPE_SHARE * memory / column_bytes), 1)
                self.rows_together = min(stripe_rows, group_rows)
                self._uses_threads = False  # each of them would keep memory of its own
                read_work *= (stripes + 1) / 2
        buffer_bytes = column_bytes * self._columns_together + 2 * self.rows_together * row_bytes
        self.access = self.access._replace(read_work=read_work, buffer_bytes=buffer_bytes)

    @contextmanager
    def _open(self, whole_bytes: int = 0) -> Iterator[tuple[parquet.ParquetFile, int]]:
        """The file and its size. Up to `whole_bytes`, one read takes the place of one for each column."""
        with open_source(self.path) as source:
            size = source.size() if isinstance(source, pa.NativeFile) else size_of(self.path)
            file = parquet.ParquetFile(
                pa.BufferReader(source.read(size)) if size <= whole_bytes else source,
                metadata=self._footer,
                buffer_size=READ_BUFFER if self._is_buffered else 0,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            yield file, size

    def _parts(self, parts: range, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        if self._kept is not None:
            yield from self._kept[self._starts[parts.start] :].to_batches()
            return
        with self._open() as (file, _):
            uses_threads = self._uses_threads and len(columns) > 1
            chosen = None if len(columns) == len(self.fields.names) else columns
            yield from file.iter_batches(step, list(parts), chosen, use_threads=uses_threads)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        if self._columns_together >= len(self.columns):
            yield from super().blocks(axis, start, stop, step)
            return
        for stripe in map(self._stripe, spans(start, stop, self.rows_together)):
            yield from in_steps(stripe, step)

    def _stripe(self, rows: slice) -> Array:
        stripe = np.empty((rows.stop - rows.start, self.shape[1]), self.dtype, "F")
        for own in spans(0, self.shape[1], self._columns_together):
            first = 0
            for batch in self.batches(self.columns[own], rows.start, rows.stop, ROWS_TOGETHER):
                stripe[first : first + len(batch), own] = to_dense(self._matrix(batch, first))
                first += len(batch)
            if first != len(stripe):
                raise InputError("it has fewer rows than it declares")
        return stripe

    def line_bytes(self, axis: int) -> float:
        """A list is decoded with two levels for each value, into buffers that double."""
        return super().line_bytes(axis) * (3 if self.schema.names is None else 1)
