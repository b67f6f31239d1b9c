"""One file's table. It holds no open file, so it can be kept, and sent to a worker.

A reader's path may be an fsspec URL. `rgdfast._io.paths` has `open_path`, which gives a binary file
for either, and `size_of`, `exists` and `is_url`. A reader that uses only those sets `takes_urls` in
its row of `FORMATS`. Readers of different files run on different threads.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from rgdfast._checks import Dtype
from rgdfast._data.blocks import (
    Block,
    Compressed,
    checked_lines,
    gathered_across,
    length,
)
from rgdfast._data.joined import CROSSING_SHARE, Sample, crossing_step, nearest_start
from rgdfast._data.table import Access, Labels, Schema, Table, in_steps, schema_of, spans
from rgdfast._errors import NO_ROOM, InputError, Place
from rgdfast._io.columns import NotNames
from rgdfast._io.paths import COMPRESSIONS, signature
from rgdfast._runtime.context import Context
from rgdfast._runtime.limits import format_bytes
from rgdfast._system import register_at_fork

SLIGHT_BYTES = 4 << 20  # less than importing a reader takes, so never a reason to refuse
# Codecs reach 30,000 on nothing but zeros. Beyond this ratio, a file holds next to no values.
MOST_INFLATION = 100_000
ALWAYS_PLAUSIBLE = 128 << 20  # bytes of values, however small their file is
SMALLER_PARTS = "Raise the limit, or write the file in smaller row groups, batches or chunks."


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Whatever a reader raises, the error names the file."""
    try:
        yield
    except (ImportError, MemoryError, FileNotFoundError, PermissionError, NotNames):
        raise
    except InputError as error:
        raise error.in_file(path) from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise
        cause = str(error).strip().rstrip(".") or type(error).__name__
        cause = f"it is truncated, corrupt or of another format ({cause})"
        raise InputError(cause, path=path) from error


class Shard(Sample):
    """What every reader's table gains: errors that name the file, and reads along either axis."""

    def __init__(self, table: Table, path: str, opened_as: object, context: Context) -> None:
        """`opened_as` is the file's signature from before it was opened, or None."""
        super().__init__(
            table, source_name(os.path.basename(path)), table.schema._replace(paths=(path,))
        )
        if table.access.buffer_bytes > SLIGHT_BYTES:
            context.require(table.access.buffer_bytes, f"Reading {path}", SMALLER_PARTS)
        self.path, self._signature = path, opened_as
        self._block_bytes, self._spare_bytes = context.block_bytes, CROSSING_SHARE * context.memory

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        is_direct = self.access.crosses or axis == self.access.axis
        blocks, count = self.base.blocks if is_direct else self._crossing, 0
        try:
            with reading(self.path):
                for block in blocks(axis, start, stop, step):
                    count += length(block)
                    yield block
                if count != stop - start:
                    raise InputError("it has fewer rows than it declares")
        except (ValueError, OSError):
            self.verify()  # a change explains more than what it led to
            raise

    def _crossing(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        """Lines of the other axis, gathered from a read of the whole file."""
        along = 1 - axis
        own_step = max(1, int(self._block_bytes / max(self.line_bytes(along), 1)))
        for lines in spans(start, stop, crossing_step(self, axis, step, self._spare_bytes)):
            blocks = self.base.blocks(along, 0, self.shape[along], own_step)
            yield from in_steps(gathered_across(blocks, lines.start, lines.stop), step)

    def cuts(self, axis: int, parts: int) -> list[int]:
        return [nearest_start(self, axis, cut) for cut in Table.cuts(self, axis, parts)]

    def row_labels(self) -> Labels | None:
        with reading(self.path):
            return self.base.row_labels()

    def label_blocks(self, step: int) -> Iterator[Labels]:
        with reading(self.path):
            yield from self.base.label_blocks(step)

    def locate(self, row: int, column: int) -> Place:
        return self.base.locate(row, column)._replace(label=self.path)

    def verify(self) -> None:
        if self._signature is None:
            return
        try:
            is_same = signature(self.path) == self._signature
        except FileNotFoundError:
            raise FileNotFoundError(f"{self.path} was removed while it was being read.") from None
        if not is_same:
            raise InputError(f"{self.path} changed while it was being read.")


def source_name(path: str) -> str:
    """Without its format's suffix, or any for compression."""
    stem, suffix = os.path.splitext(path)
    return os.path.splitext(stem)[0] if suffix.lower() in COMPRESSIONS else stem


def dense_schema(shape: Sequence[int], dtype: Dtype) -> Schema:
    if dtype.kind not in "biuf":
        held = "Python objects, which are never unpickled" if dtype.hasobject else f"{dtype} values"
        raise InputError(f"it holds {held}, not real numbers")
    if len(shape) != 2:
        hint = (
            "For a row from each entry of the first, save reshape(len(X), -1)."
            if len(shape) > 2
            else ""
        )
        raise InputError(
            f"it must have 2 dimensions, rows and columns, but has shape {shape}", hint
        )
    return schema_of(shape, dtype)


def require_plausible(declared_bytes: float, stored_sizes: Iterable[int]) -> None:
    """Refuses a shape that the sizes of a file's parts cannot account for. It takes few of them."""
    if declared_bytes <= ALWAYS_PLAUSIBLE:
        return
    stored = 0
    for size in stored_sizes:
        stored += size
        if declared_bytes <= MOST_INFLATION * stored:
            return
    raise InputError(
        f"it declares {format_bytes(declared_bytes)} of values in {format_bytes(stored)}, "
        "so nearly all of them were never written, or are one value repeated"
    )


def fork_safe_lock() -> AbstractContextManager[bool]:
    """One that no child process inherits held. Its holder may take it again, as a finaliser might."""
    lock = threading.RLock()
    register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def dense_access(schema: Schema, axis: int, byte_work: float, **fields: Any) -> Access:
    cells = schema.shape[0] * schema.shape[1]
    return Access(cells, axis, read_work=byte_work * schema.dtype.itemsize, **fields)


class StoredSparse(Table):
    """CSR or CSC, stored as three arrays."""

    def __init__(
        self, schema: Schema, layout: str, indptr: Any, stored: int, byte_work: float, **access: Any
    ) -> None:
        axis, ends = int(layout == "csc"), np.asarray(indptr).astype(np.int64)
        is_whole = len(ends) == schema.shape[axis] + 1 and ends[0] == 0 and ends[-1] <= stored
        if not is_whole or (np.diff(ends) < 0).any():
            raise InputError("its indptr is damaged")
        read_work = byte_work * (schema.dtype.itemsize + 4)
        super().__init__(
            schema, Access(int(ends[-1]), axis, True, read_work, crosses=False, **access)
        )
        self._indptr = ends

    def arrays(self) -> AbstractContextManager[tuple[Any, Any]]:
        """The values and the indices, open for slicing in order."""
        raise NotImplementedError

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        with self.arrays() as (values, indices):
            for lines in spans(start, stop, step):
                indptr = self._indptr[lines.start : lines.stop + 1]
                entries = slice(int(indptr[0]), int(indptr[-1]))
                places = indices[entries]
                if places.dtype not in (np.int32, np.int64) and places.dtype.kind in "iu":
                    places = places.astype(np.int64)
                width = self.shape[1 - axis]
                block = Compressed(values[entries], places, indptr - indptr[0], width)
                yield checked_lines(block, lines.start, ("row", "column")[axis])
