"""Arrow's own files, and what they share with Parquet."""

import bisect
import itertools
import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TypeAlias

import pyarrow as pa

from rgdfast._checks import Array
from rgdfast._data.table import spans
from rgdfast._errors import InputError
from rgdfast._io.arrow.columns import (
    Fields,
    candidates,
    fields_of,
    inspect_columns,
    refuse_categories,
    vector_column,
)
from rgdfast._io.arrow.tables import ArrowTable
from rgdfast._io.columns import named_columns
from rgdfast._io.paths import is_url, open_path
from rgdfast._io.request import Files
from rgdfast._runtime import costs

Reader: TypeAlias = pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader
END_OF_STREAM = b"\0\0\0\0"  # the length of a message that does not follow


def open_source(path: str) -> IO[bytes] | pa.NativeFile:
    """Arrow reads a local file without Python's lock."""
    return open_path(path) if is_url(path) else pa.OSFile(path)


class ArrowFile(ArrowTable):
    """A file in parts, each of which can be read by itself."""

    def __init__(self, fields: Fields, counts: list[int]) -> None:
        self._starts = [0, *itertools.accumulate(counts)]
        super().__init__(fields, self._starts[-1])

    def choose(self, options: Files, wanted: Array | None, byte_work: float) -> None:
        columns = named_columns(self.fields.names, options, wanted)
        if columns is None:
            columns = self._usual_columns(options)
        self.settle(columns, byte_work, crosses=False, starts=self._starts)

    def _usual_columns(self, options: Files) -> list[str]:
        fields = self.fields
        found = candidates(fields, options.exclude)
        if (vectors := vector_column(found, self.width_of)) is not None:
            return [vectors]
        refuse_categories(fields, found.scalars)
        if found.suspects:
            inspect_columns(self.head(found.suspects), fields.names[0])
        return found.scalars

    @abstractmethod
    def _parts(self, parts: range, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        """Record batches that have at least these columns, of `step` rows if that saves memory."""

    def batches(
        self, columns: list[str], start: int, stop: int, step: int
    ) -> Iterator[pa.RecordBatch]:
        if start == stop:
            return
        parts = range(
            bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, stop)
        )
        first = self._starts[parts.start]
        for batch in self._parts(parts, columns, step):
            own = batch if batch.schema.names == columns else batch.select(columns)
            for rows in spans(max(start - first, 0), min(stop - first, len(batch)), step):
                yield own if rows == slice(0, len(own)) else own[rows]
            first += len(batch)
            if first >= stop:
                return


class IpcTable(ArrowFile):
    """Arrow's file format (Feather), or its stream format, which Hugging Face datasets use."""

    def __init__(self, path: str, options: Files, wanted: Array | None) -> None:
        self.path = path
        with open_path(path) as file:
            magic = file.read(6)
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - len(END_OF_STREAM), 0))
            is_closed = file.read() == END_OF_STREAM
        if magic.startswith(b"FEA1"):
            raise InputError("it is in Feather's first format", "Write it again as version 2.")
        self._is_stream = magic != b"ARROW1"
        if self._is_stream and not is_closed:
            raise InputError("it lacks the mark that ends an Arrow stream, so it may be truncated")

        with self._open() as reader:
            schema = reader.schema
            batches = 0 if self._is_stream else reader.num_record_batches
        # Batches that are too large for the memory must be counted without being read.
        is_mapped = batches > 0 and size / batches > options.limit / 2 and not is_url(path)
        flat = (place for place, kind in enumerate(schema.types) if pa.types.is_primitive(kind))
        with self._open([next(flat, 0)], is_mapped) as reader:
            counts = [len(batch) for batch in self._stored_batches(reader, 0)]
        super().__init__(fields_of(schema), [sum(counts)] if self._is_stream else counts)
        self.choose(options, wanted, costs.WORK_TO_READ_A_BYTE)

        decoded_bytes = self.stored * self.dtype.itemsize
        largest_share = max(counts, default=0) / max(sum(counts), 1)
        # A batch is read whole, and the next before it is dropped.
        copies = min(len(counts), 2) + (size < decoded_bytes)
        self.access = self.access._replace(
            buffer_bytes=copies * largest_share * max(size, decoded_bytes)
        )

    @contextmanager
    def _open(self, places: list[int] | None = None, is_mapped: bool = False) -> Iterator[Reader]:
        """A mapped file gives the lengths of its batches without their values being read."""
        settings = pa.ipc.IpcReadOptions(use_threads=False, included_fields=places)
        with pa.memory_map(self.path) if is_mapped else open_source(self.path) as source:
            yield (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(
                source, options=settings
            )

    def _stored_batches(self, reader: Reader, first: int) -> Iterator[pa.RecordBatch]:
        if self._is_stream:
            return iter(reader)
        return map(reader.get_batch, range(first, reader.num_record_batches))

    def _parts(self, parts: range, columns: list[str], step: int) -> Iterator[pa.RecordBatch]:
        wanted = set(columns)
        places = [place for place, name in enumerate(self.fields.names) if name in wanted]
        with self._open(places if len(places) < len(self.fields.names) else None) as reader:
            yield from self._stored_batches(reader, parts.start)
