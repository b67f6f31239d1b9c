"""What HDF5 does not do for us: inflating on several threads, and saying what a file lacks."""

import itertools
import math
import os
import zlib
from typing import Any

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._errors import InputError

h5py = optional("h5py", "io")

GZIP, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
SMALLEST_CHUNK = 8 << 10  # bytes that take longer to inflate than Python takes to ask for them


def checked(dataset: Any) -> Any:
    """The dataset, or something quicker to slice. A sound file that we cannot read is refused."""
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(place)[0] for place in range(settings.get_nfilters())]
    for code in filters:
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{dataset.name} is compressed with HDF5's filter {code}, which is not installed",
                "Import hdf5plugin first, or set HDF5_PLUGIN_PATH.",
            )
    if dataset.is_virtual:
        _require_sources(dataset)
    if filters not in ([GZIP], [SHUFFLE, GZIP]) or dataset.dtype.kind not in "iuf":
        return dataset
    is_numpy_type = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    is_large = math.prod(dataset.chunks) * dataset.dtype.itemsize >= SMALLEST_CHUNK
    return Inflated(dataset, SHUFFLE in filters) if is_numpy_type and is_large else dataset


def _require_sources(dataset: Any) -> None:
    """HDF5 reads a source that it cannot find as the fill value."""
    own = dataset.file.filename
    for name, key in {(source.file_name, source.dset_name) for source in dataset.virtual_sources()}:
        if "%b" in name + key:  # a pattern for as many sources as there are
            continue
        paths = [own] if name == "." else _places_of(name.replace("%%", "%"), own)
        path = next(filter(os.path.isfile, paths), None)
        if path is None:
            raise InputError(f"{dataset.name} is made from {name}, which is missing")
        if name == ".":
            is_there = key in dataset.file
        else:
            with h5py.File(path, "r") as source:
                is_there = key in source
        if not is_there:
            raise InputError(f"{dataset.name} is made from {key} in {path}, which is missing")


def _places_of(name: str, own: str) -> list[str]:
    """Where HDF5 looks for a source, in its order."""
    folder = os.path.dirname(os.path.abspath(own))
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", folder)
    folders = [*filter(None, prefixes.split(os.pathsep)), folder, ""]
    if not os.path.isabs(name):
        return [os.path.join(place, name) for place in folders]
    return [name, *(os.path.join(place, os.path.basename(name)) for place in folders)]


class Inflated:
    """A gzip dataset, inflated by zlib: h5py would hold one lock for all threads while it did so."""

    def __init__(self, dataset: Any, is_shuffled: bool) -> None:
        self._dataset, self._is_shuffled = dataset, is_shuffled
        self._shape, self._chunks, self._dtype = dataset.shape, dataset.chunks, dataset.dtype

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Array:
        slices = key if isinstance(key, tuple) else (key,)
        slices += (slice(None),) * (len(self._shape) - len(slices))
        wanted = [range(size)[own] for size, own in zip(self._shape, slices, strict=True)]
        is_by_columns = self._chunks[0] > self._chunks[-1]
        values = np.empty(list(map(len, wanted)), self._dtype, "F" if is_by_columns else "C")
        for overlaps in itertools.product(*map(_overlaps, wanted, self._chunks)):
            corner, in_chunk, in_values = zip(*overlaps, strict=True)
            values[in_values] = self._chunk_at(corner)[in_chunk]
        return values

    def _chunk_at(self, corner: tuple[int, ...]) -> Array:
        try:
            skipped_filters, stored = self._dataset.id.read_direct_chunk(corner)
        except (RuntimeError, OSError):  # never written, so it holds the fill value
            skipped_filters = True
        if skipped_filters:
            ends = np.add(corner, self._chunks).tolist()
            return self._dataset[tuple(map(slice, corner, ends))]
        size = math.prod(self._chunks) * self._dtype.itemsize
        content = np.frombuffer(zlib.decompress(stored, bufsize=size), np.uint8)
        if self._is_shuffled:  # all of the values' first bytes, then all of their second bytes
            content = np.stack(list(content.reshape(self._dtype.itemsize, -1)), axis=1)
        return content.view(self._dtype).reshape(self._chunks)


def _overlaps(wanted: range, chunk: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each chunk's start, and its wanted part, there and in the result."""
    if not wanted:
        return []
    overlaps = []
    for base in range(wanted.start // chunk * chunk, wanted.stop, chunk):
        start, stop = max(base, wanted.start), min(base + chunk, wanted.stop)
        in_result = slice(start - wanted.start, stop - wanted.start)
        overlaps.append((base, slice(start - base, stop - base), in_result))
    return overlaps
