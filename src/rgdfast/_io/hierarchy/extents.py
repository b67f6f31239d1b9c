"""Plain HDF5 vectors, read straight from their file: h5py holds one lock for all threads while it reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdfast._checks import Array, Dtype, optional
from rgdfast._data.table import overlaps
from rgdfast._io.hierarchy.nodes import is_plain


@dataclass(frozen=True)
class Extents:
    """Entries bounds[i] to bounds[i + 1] lie together in the file, from byte offsets[i] on."""

    path: str
    dtype: Dtype
    bounds: list[int]
    offsets: list[int]

    def __getitem__(self, entries: slice) -> Array:
        values = np.empty(entries.stop - entries.start, self.dtype)
        unread, size = values.view(np.uint8), self.dtype.itemsize
        with open(self.path, "rb") as file:
            for extent, start, stop in overlaps(self.bounds, entries.start, entries.stop):
                count = (stop - start) * size
                file.seek(self.offsets[extent] + start * size)
                if file.readinto(unread[:count].data) < count:
                    raise EOFError("it ends within an array")
                unread = unread[count:]
        return values


def extents_of(array: Any, path: str) -> Extents | None:
    """None unless every entry is in that file, as NumPy would hold it."""
    if not (is_plain(array) and array.ndim == 1 and array.dtype.kind in "iuf"):
        return None
    # Versions of HDF5 disagree on whether an address counts the user's block.
    if array.file.filename != path or array.file.userblock_size:
        return None
    if array.id.get_type() != optional("h5py", "io").h5t.py_create(array.dtype):
        return None
    if array.chunks is not None:
        return _of_chunks(array, path) if hasattr(array.id, "chunk_iter") else None
    offset = array.id.get_offset()  # None if it is compact, external, virtual or never written
    return None if offset is None else Extents(path, array.dtype, [0, len(array)], [offset])


def _of_chunks(array: Any, path: str) -> Extents | None:
    """Chunks that follow each other in the file make one extent."""
    bounds, offsets, (length,) = [], [], array.chunks
    next_entry, next_byte = 0, -1

    def add(chunk: Any) -> bool | None:
        nonlocal next_entry, next_byte
        if chunk.chunk_offset[0] != next_entry:
            return True  # which stops HDF5: the chunk before was never written
        if chunk.byte_offset != next_byte:
            bounds.append(next_entry)
            offsets.append(chunk.byte_offset)
        next_entry, next_byte = next_entry + length, chunk.byte_offset + chunk.size
        return None

    array.id.chunk_iter(add)
    if next_entry < len(array):
        return None
    return Extents(path, array.dtype, [*bounds, len(array)], offsets)
