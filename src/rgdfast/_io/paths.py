"""Local paths and fsspec's URLs, alike. Readers open a path with `open_path`, and in no other way."""

import functools
import glob
import importlib
import io
import os
import re
import stat
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

from rgdfast._checks import optional
from rgdfast._errors import InputError, temporary_space
from rgdfast._system import join_path, with_slashes

URL = re.compile(r"[A-Za-z][\w+.-]+(://|::)")
CHAIN = re.compile(r"(.*?://.*?)(::.*)")
STANDARD_INPUT = "-", "/dev/stdin"
LONGEST_LINE = 64 << 20  # bytes of text, or several million columns
OPENED_BY = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
COMPRESSIONS = (*OPENED_BY, ".zst", ".zip")
COPY = "copy"  # a pipe's, in its scratch folder
COPIED_BYTES = 1 << 20  # at a time
# A table that is 99.9% zeros has 2,000 bytes for each value, which itself takes more than one.
MOST_INFLATION = 2000
ALWAYS_INFLATED = 64 << 20  # bytes, however small the file is
# bgzip writes a series of gzip members, each whole by itself, and ends it with an empty one.
BGZF_START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC", re.DOTALL)
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


class Scratch:
    """A temporary folder, which is removed once nothing refers to it."""

    def __init__(self) -> None:
        import shutil
        import tempfile

        with temporary_space():
            folder, owner = tempfile.mkdtemp(prefix="rgdfast-"), os.getpid()

        def remove() -> None:
            if os.getpid() == owner:  # and not a fork of it
                shutil.rmtree(folder, ignore_errors=True)

        self._folder = folder
        weakref.finalize(self, remove)

    def path(self, name: str) -> str:
        return os.path.join(self._folder, name)


Copies: TypeAlias = dict[str, Scratch]  # of pipes, by their paths


def is_url(path: str) -> bool:
    return URL.match(path) is not None


def located(url: str) -> tuple[Any, str]:
    """A URL's fsspec file system, and its path there."""
    return optional("fsspec", "io").core.url_to_fs(url)


def split_chain(path: str) -> tuple[str, str]:
    """A chained URL's own path, and the rest, which says what holds it: zip://a.npy and ::all.zip."""
    chained = CHAIN.fullmatch(path) if is_url(path) else None
    return (chained[1], chained[2]) if chained else (path, "")


def is_pipe(path: str) -> bool:
    """Standard input, a named pipe, or what a shell's <(...) gives."""
    if path in STANDARD_INPUT:
        return True
    return not is_url(path) and os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)


def open_path(path: str, copies: Copies | None = None) -> IO[bytes]:
    """A binary file that can seek. pyarrow, h5py, zipfile and NumPy all take one.

    A pipe gives its bytes only once, so it is copied, and `copies` keeps the copy.
    """
    if path in STANDARD_INPUT:
        return open(_copy_of_standard_input().path(COPY), "rb")
    if is_url(path):
        system, inner = located(path)
        if "memory" in system.protocol:  # whose files share one position among all their readers
            return io.BytesIO(system.cat_file(inner))
        remote = system.open(inner, "rb")
        remote.system = system  # an archive's is closed once nothing refers to it
        return remote
    if copies and path in copies:
        return open(copies[path].path(COPY), "rb")
    file = open(path, "rb")  # noqa: SIM115
    if file.seekable():
        return file
    with file:
        if copies is None:
            raise InputError("only a text table can be read from a pipe", "Save it to a file.")
        copies[path] = _copy_of(file)
    return open(copies[path].path(COPY), "rb")


@functools.cache
def _copy_of_standard_input() -> Scratch:
    if sys.stdin is None:
        raise InputError("standard input is closed")
    return _copy_of(sys.stdin.buffer)


def _copy_of(pipe: IO[bytes]) -> Scratch:
    copy, line_bytes = Scratch(), 0
    with temporary_space(), open(copy.path(COPY), "wb") as file:
        while chunk := pipe.read(COPIED_BYTES):
            line_bytes = 0 if b"\n" in chunk or b"\r" in chunk else line_bytes + len(chunk)
            if line_bytes > LONGEST_LINE:
                raise InputError(f"a line has not ended after {LONGEST_LINE:,} bytes")
            file.write(chunk)
    return copy


@contextmanager
def open_decompressed(path: str, copies: Copies | None = None) -> Iterator[IO[bytes]]:
    """To be read once, from its start."""
    suffix = os.path.splitext(split_chain(path)[0])[1].lower()
    with open_path(path, copies) as file:
        if suffix not in COMPRESSIONS:
            yield file
            return
        size = _size_if_whole(file)
        if suffix == ".zip":
            opened = _only_member(file)
        elif suffix == ".zst":
            import pyarrow

            opened = pyarrow.input_stream(file, compression="zstd")
        else:
            opened = importlib.import_module(OPENED_BY[suffix]).open(file)
        with opened, io.BufferedReader(_Inflating(opened, size)) as bounded:
            yield bounded


def _size_if_whole(file: IO[bytes]) -> int:
    """Refuses the early ends that decompressors miss: at the very start, and between BGZF blocks."""
    is_bgzf = BGZF_START.match(file.read(len(BGZF_END))) is not None
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - len(BGZF_END)))
    if not size or (is_bgzf and file.read() != BGZF_END):
        raise InputError("it is truncated: its compressed stream has no end")
    file.seek(0)
    return size


class _Inflating(io.RawIOBase):
    """A decompressed stream, which is refused once it has outgrown any real file of its size."""

    def __init__(self, stream: IO[bytes], compressed_bytes: int) -> None:
        self._stream, self._count = stream, 0
        self._most = max(ALWAYS_INFLATED, MOST_INFLATION * compressed_bytes)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.read(len(buffer))
        self._count += len(chunk)
        if self._count > self._most:
            cause = f"it unpacks to more than {MOST_INFLATION:,} times its size"
            raise InputError(cause, "If it is meant to, unpack it first.")
        buffer[: len(chunk)] = chunk
        return len(chunk)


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
        return list(map(with_slashes, glob.glob(pattern, recursive=True)))
    system, inner = located(pattern)
    holder = split_chain(pattern)[1]
    return [system.unstrip_protocol(path) + holder for path in system.glob(inner)]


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
    """Changes when a file, or any file in a folder, does. That of a pipe never changes."""
    if path in STANDARD_INPUT:
        return path
    if holder := split_chain(path)[1]:
        return signature(holder.removeprefix("::"))
    if not is_url(path):
        status = os.stat(path)
        if stat.S_ISFIFO(status.st_mode):
            return path
        if not stat.S_ISDIR(status.st_mode):
            return status.st_size, status.st_mtime_ns
    elif not is_folder(path):
        system, inner = located(path)
        return system.ukey(inner)
    return [(name, signature(join_path(path, name))) for name in sorted(children(path))]
