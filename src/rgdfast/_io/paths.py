"""Local paths and fsspec's URLs, alike. Readers open a path with `open_path`, and in no other way."""

import functools
import glob
import importlib
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from rgdfast._checks import optional
from rgdfast._errors import InputError

URL = re.compile(r"[A-Za-z][\w+.-]+(://|::)")
STANDARD_INPUT = "-", "/dev/stdin"
LONGEST_LINE = 64 << 20  # bytes of text, or several million columns
OPENED_BY = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
COMPRESSIONS = (*OPENED_BY, ".zst", ".zip")


def is_url(path: str) -> bool:
    return URL.match(path) is not None


def located(url: str) -> tuple[Any, str]:
    """A URL's fsspec file system, and its path there."""
    return optional("fsspec", "io").core.url_to_fs(url)


def open_path(path: str) -> IO[bytes]:
    """A binary file that can seek. pyarrow, h5py, zipfile and NumPy all take one."""
    if path in STANDARD_INPUT:
        return open(_copy_of_standard_input().name, "rb")
    if not is_url(path):
        return open(path, "rb")
    system, inner = located(path)
    if "memory" in system.protocol:  # whose files share one position among all their readers
        return io.BytesIO(system.cat_file(inner))
    return system.open(inner, "rb")


@functools.cache
def _copy_of_standard_input() -> IO[bytes]:
    """A pipe can be read only once. The copy is removed when the process ends."""
    import tempfile

    if sys.stdin is None:
        raise InputError("standard input is closed")
    copy, line_bytes = tempfile.NamedTemporaryFile(prefix="rgdfast-"), 0  # noqa: SIM115
    while chunk := sys.stdin.buffer.read(1 << 20):
        line_bytes = 0 if b"\n" in chunk or b"\r" in chunk else line_bytes + len(chunk)
        if line_bytes > LONGEST_LINE:
            copy.close()
            raise InputError(f"a line has not ended after {LONGEST_LINE:,} bytes")
        copy.write(chunk)
    copy.flush()
    return copy


@contextmanager
def open_decompressed(path: str) -> Iterator[IO[bytes]]:
    """To be read once, from its start."""
    suffix = os.path.splitext(path)[1].lower()
    with open_path(path) as file:
        if suffix not in COMPRESSIONS:
            yield file
            return
        if suffix == ".zip":
            opened = _only_member(file)
        elif suffix == ".zst":
            import pyarrow

            opened = pyarrow.input_stream(file, compression="zstd")
        else:
            opened = importlib.import_module(OPENED_BY[suffix]).open(file)
        with opened:
            yield opened


def _only_member(file: IO[bytes]) -> IO[bytes]:
    import zipfile

    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.match(r"__MACOSX/|.*/$", name)]
    if len(names) != 1:
        raise InputError(f"it holds {len(names)} files, not one", "Unpack the one to use.")
    return archive.open(names[0])


def size_of(path: str) -> int:
    if not is_url(path):
        return os.path.getsize(path)
    system, inner = located(path)
    return system.size(inner)


def exists(path: str) -> bool:
    if not is_url(path):
        return path in STANDARD_INPUT or os.path.lexists(path)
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
    if is_url(path) or path in STANDARD_INPUT:
        return path
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def signature(path: str) -> object:
    """Changes when a file, or any file in a folder, does."""
    if path in STANDARD_INPUT:
        return path
    if is_folder(path):
        return [(name, signature(os.path.join(path, name))) for name in sorted(children(path))]
    if is_url(path):
        system, inner = located(path)
        return system.ukey(inner)
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
