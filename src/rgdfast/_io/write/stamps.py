"""What an output was made from, so that a later run can tell whether it is still right."""

import json
import os
import stat
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_128, xxh3_128_hexdigest

from rgdfast._checks import optional
from rgdfast._io.folders import shards_at
from rgdfast._io.formats import sources_of
from rgdfast._io.paths import STANDARD_INPUT, is_url, signature
from rgdfast._system import HAS_CHANGE_TIME

READ_BYTES = 1 << 20  # at a time
HDF5_SUFFIXES = ".h5", ".hdf5", ".hdf", ".h5ad", ".nc", ".nc4"


class Stamp(NamedTuple):
    """Three digests. An empty one is unknown, and matches nothing."""

    settings: str = ""
    state: str = ""  # sizes and times, which are quick to get, and which any write or copy changes
    content: str = ""  # the bytes, which a copy keeps

    def fits(self, path: str) -> bool:
        """Whether the input holds what it held. It is read unless its state vouches for it."""
        source = Source(path)
        if not (self.state and source.state):
            return False
        is_untouched = self.state == source.state and (HAS_CHANGE_TIME or is_url(path))
        return is_untouched or "" != self.content == source.content()


def digest_of(*things: object) -> str:
    return xxh3_128_hexdigest(json.dumps(things).encode())


class Source:
    """An input as it is now, with the files beside or within it that its reader opens."""

    def __init__(self, path: str) -> None:
        self._sizes: list[tuple[str, int]] = []
        self.state = ""  # if nothing can vouch for it, as for a pipe
        if is_url(path):
            self.state = digest_of(signature(path))
        elif path not in STANDARD_INPUT and (files := _files_of(path)):
            self._sizes = [(file, status.st_size) for file, status in files]
            # The change time moves even where a tool puts the modification time back.
            times = [
                (own.st_ino, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for _, own in files
            ]
            self.state = xxh3_128_hexdigest(repr(times).encode())
        self._path = path

    def content(self) -> str:
        """Empty for a URL, whose store has a tag of its own for each version."""
        digest = xxh3_128()
        for file, left in self._sizes:
            name = "" if file == self._path else os.path.relpath(file, self._path)
            digest.update(os.fsencode(f"{name}\0{left}\0"))
            with open(file, "rb", buffering=0) as opened:
                while left > 0 and (chunk := opened.read(min(left, READ_BYTES))):
                    digest.update(chunk)
                    left -= len(chunk)
        return digest.hexdigest() if self._sizes else ""

    def stamp(self, settings: str) -> Stamp:
        return Stamp(settings, self.state, self.content())


def _files_of(path: str) -> list[tuple[str, os.stat_result]]:
    """Empty if some of the data is in no file that we know."""
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        shards = shards_at(path)
        if shards == [path]:  # a Zarr store
            walk = os.walk(path, followlinks=True)
            names = sorted(os.path.join(folder, name) for folder, _, own in walk for name in own)
            return [(name, os.stat(name)) for name in names]
        parts = list(map(_files_of, shards))
        return [file for part in parts for file in part] if all(parts) else []
    if not stat.S_ISREG(status.st_mode):
        return []
    if path.lower().endswith(HDF5_SUFFIXES) and _reaches_other_files(path):
        return []
    return [(path, status), *[(side, os.stat(side)) for side in sources_of(path)[1:]]]


def _reaches_other_files(path: str) -> bool:
    """Through an external link, a virtual dataset, or values that are stored outside."""
    with suppress(OSError, ImportError):  # it is not HDF5, or its reader will say what is wrong
        h5py = optional("h5py", "io")
        with h5py.File(path, "r") as file:

            def leads_out(name: str, link: object) -> bool | None:
                if not isinstance(link, h5py.HardLink):
                    return isinstance(link, h5py.ExternalLink) or None
                node = file[name]
                is_outside = isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)
                return True if is_outside else None  # None goes on to the next

            return bool(file.visititems_links(leads_out))
    return False
