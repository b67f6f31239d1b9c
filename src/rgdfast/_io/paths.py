"""Local paths and fsspec's URLs, alike. Readers open a path with `open_path`, and in no other way."""

import glob
import io
import os
import re
from typing import IO, Any

from rgdfast._checks import optional

URL = re.compile(r"[A-Za-z][\w+.-]+(://|::)")


def is_url(path: str) -> bool:
    return URL.match(path) is not None


def located(url: str) -> tuple[Any, str]:
    """A URL's fsspec file system, and its path there."""
    return optional("fsspec", "io").core.url_to_fs(url)


def open_path(path: str) -> IO[bytes]:
    """A binary file that can seek. pyarrow, h5py, zipfile and NumPy all take one."""
    if not is_url(path):
        return open(path, "rb")
    system, inner = located(path)
    if "memory" in system.protocol:  # whose files share one position among all their readers
        return io.BytesIO(system.cat_file(inner))
    return system.open(inner, "rb")


def size_of(path: str) -> int:
    if not is_url(path):
        return os.path.getsize(path)
    system, inner = located(path)
    return system.size(inner)


def exists(path: str) -> bool:
    if not is_url(path):
        return os.path.lexists(path)
    system, inner = located(path)
    return system.exists(inner)


def is_folder(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    system, inner = located(path)
    return system.isdir(inner)


def matches(pattern: str) -> list[str]:
    if not is_url(pattern):
        return glob.glob(pattern, recursive=True)
    system, inner = located(pattern)
    return [system.unstrip_protocol(path) for path in system.glob(inner)]


def children(folder: str) -> list[str]:
    """The names of what is in a folder."""
    if not is_url(folder):
        return os.listdir(folder)
    system, inner = located(folder)
    return [os.path.basename(path.rstrip("/")) for path in system.ls(inner, detail=False)]


def identity(path: str) -> object:
    """The same for every name and link of one file."""
    if is_url(path):
        return path
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def signature(path: str) -> object:
    """Changes when a file, or any file in a folder, does."""
    if is_folder(path):
        return [(name, signature(os.path.join(path, name))) for name in sorted(children(path))]
    if is_url(path):
        system, inner = located(path)
        return system.ukey(inner)
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
