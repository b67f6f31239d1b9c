""".npy and .npz. Blocks are read, not mapped, so that they do not stay in resident memory."""

import functools
import io
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._data.blocks import Block
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table, spans
from rgdfast._data.views import table_of
from rgdfast._errors import InputError
from rgdfast._io.keys import Shape, chosen_key, shape_of_numbers
from rgdfast._io.paths import is_url, open_path
from rgdfast._io.request import Files
from rgdfast._io.shard import SLIGHT_BYTES, StoredSparse, dense_access, dense_schema, fork_safe_lock
from rgdfast._runtime import costs
from rgdfast._runtime.limits import format_bytes

LONGEST_HEADER = 1 << 16  # bytes; NumPy refuses far shorter ones
SMALL_FILE = 1 << 18  # bytes that take less time to read than their file to open again
SPARSE_ENTRY_BYTES = 12  # in CSR
# NumPy parses headers with `ast`, which in some releases of Python fails on two threads at once.
_PARSING = fork_safe_lock()


class Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: Dtype
    offset: int  # bytes before the values

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize


def _header_of(file: IO[bytes]) -> Header:
    is_first = np.lib.format.read_magic(file) == (1, 0)
    length = file.read(2 if is_first else 4)
    text = file.read(min(int.from_bytes(length, "little"), LONGEST_HEADER))
    return _parsed(is_first, length + text)


@functools.lru_cache(256)
def _parsed(is_first: bool, header: bytes) -> Header:
    """Shards mostly share one header, and parsing it takes as long as reading a megabyte."""
    formats = np.lib.format
    read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    with _PARSING:
        return Header(*read(io.BytesIO(header)), formats.MAGIC_LEN + len(header))


class StoredArray:
    """An open .npy stream, sliced as a flat vector."""

    def __init__(self, file: Any, header: Header | None = None) -> None:
        header = header or _header_of(file)
        self.shape, self.is_fortran, self.dtype, self.offset = self.header = header
        self.file, self.size = file, math.prod(self.shape)

    def __getitem__(self, entries: slice) -> Array:
        values = np.empty(entries.stop - entries.start, self.dtype)
        self.read_into(values, entries.start)
        return values

    def read_into(self, values: Array, first: int) -> None:
        self.file.seek(self.offset + first * self.dtype.itemsize)
        if self.file.readinto(values.view(np.uint8)) != values.nbytes:
            raise InputError("it is truncated")


class NpyTable(Table):
    """An array's bytes in a file."""

    def __init__(self, path: str, byte_work: float, header: Header, **access: Any) -> None:
        self.path, self._header, self._axis = path, header, int(header.is_fortran)
        schema = dense_schema(header.shape, header.dtype)
        super().__init__(schema, dense_access(schema, self._axis, byte_work, **access))

    @contextmanager
    def _open(self) -> Iterator[StoredArray]:
        with open_path(self.path) as file:
            yield StoredArray(file, self._header)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        width = self.shape[1 - self._axis]
        with self._open() as array:
            for lines in spans(start, stop, step):
                if axis == self._axis:
                    self._read_ahead(
                        array, lines.stop * width, min(step, stop - lines.stop) * width
                    )
                    yield array[lines.start * width : lines.stop * width].reshape(-1, width)
                    continue
                block = np.empty((self.shape[self._axis], lines.stop - lines.start), self.dtype)
                for line, piece in enumerate(block):
                    array.read_into(piece, line * width + lines.start)
                yield block.T

    def _read_ahead(self, array: StoredArray, first: int, count: int) -> None:
        """The system fetches the next block while this one is multiplied."""
        if self.access.crosses and count and hasattr(os, "posix_fadvise") and not is_url(self.path):
            size = self.dtype.itemsize
            os.posix_fadvise(
                array.file.fileno(),
                array.offset + first * size,
                count * size,
                os.POSIX_FADV_WILLNEED,
            )


def open_npy(path: str, options: Files, wanted: Array | None) -> Table:
    with open_path(path) as file:
        array = StoredArray(file)
        dense_schema(array.shape, array.dtype)
        size, needed = file.seek(0, os.SEEK_END), array.header.end
        if size != needed:
            fault = "is truncated" if size < needed else "has more after its array"
            raise InputError(f"it {fault}: its header calls for {needed} bytes, and it has {size}")
        # Half of the room, since the values may be copied into one array as well.
        if size <= min(SMALL_FILE, options.room / 2) and not options.client:
            order: Literal["F", "C"] = "F" if array.is_fortran else "C"
            return ArrayTable(array[0 : array.size].reshape(array.shape, order=order))
    return NpyTable(path, costs.WORK_TO_READ_A_BYTE, array.header)


@contextmanager
def _member(path: str, name: str) -> Iterator[StoredArray]:
    with (
        open_path(path) as file,
        zipfile.ZipFile(file) as archive,
        archive.open(name + ".npy") as member,
    ):
        yield StoredArray(member)


def _whole(path: str, name: str) -> Array:
    with _member(path, name) as array:
        return array[0 : array.size]


class NpzTable(NpyTable):
    def __init__(self, path: str, name: str) -> None:
        self._name = name
        with _member(path, name) as array:
            header = array.header
        super().__init__(path, costs.WORK_TO_DECODE_A_BYTE, header, crosses=False, starts=(0,))

    def _open(self) -> AbstractContextManager[StoredArray]:  # type: ignore[override]
        return _member(self.path, self._name)


class SparseNpzTable(StoredSparse):
    def __init__(self, path: str, layout: str) -> None:
        self.path = path
        with self.arrays() as (values, indices):
            schema = dense_schema(tuple(_whole(path, "shape")), values.dtype)
            stored = min(values.size, indices.size)
        byte_work = costs.WORK_TO_DECODE_A_BYTE
        super().__init__(schema, layout, _whole(path, "indptr"), stored, byte_work, starts=(0,))

    @contextmanager
    def arrays(self) -> Iterator[tuple[StoredArray, StoredArray]]:
        with _member(self.path, "data") as values, _member(self.path, "indices") as indices:
            yield values, indices


def open_npz(path: str, options: Files, wanted: Array | None) -> Table:
    with open_path(path) as file, np.lib.npyio.NpzFile(file) as archive:
        if {"format", "shape", "data"} <= set(archive) and options.key is None:
            layout = _whole(path, "format").astype(str).item()
            if layout in ("csr", "csc"):
                return SparseNpzTable(path, layout)
            from scipy.sparse import load_npz

            with _member(path, "data") as values:
                size = SPARSE_ENTRY_BYTES * values.size + 8 * int(_whole(path, "shape")[0])
            require_room(path, size, options)
            file.seek(0)
            with _PARSING:
                return table_of(load_npz(file))  # its layout cannot be read in pieces
        shapes: dict[str, Shape] = {}
        for name in archive:
            with suppress(KeyError), _member(path, name) as array:  # or it is no array
                shapes[name] = shape_of_numbers(array.shape, array.dtype)
    return NpzTable(path, chosen_key(options.key, shapes))


def require_room(path: str, size: int, options: Files) -> None:
    """For a matrix that is loaded whole. The rest of the memory goes to its copies on the way."""
    if size > max(options.room, SLIGHT_BYTES):
        raise MemoryError(
            f"{path} is loaded whole, as {format_bytes(size)}, but the memory limit leaves it "
            f"{format_bytes(options.room)}. Raise the limit, or save it as .npy or as CSR in .npz."
        )
