"""The one way in which a file is made: it replaces no input, and appears only once it is complete."""

import os
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, TypeAlias

from rgdfast._errors import NO_ROOM
from rgdfast._io.formats import sources_of
from rgdfast._io.paths import STANDARD_INPUT, identity, is_url
from rgdfast._io.write.termination import unwinding_on_sigterm

Path: TypeAlias = str | os.PathLike[str]

SCORE_SUFFIXES = (".npy", ".csv", ".tsv", ".parquet")
LOCAL_PROTOCOL = re.compile(r"^(file|local)://")
KEPT_OF_A_NAME = 50  # characters of up to 4 bytes, so that a partial file's name is within 255


def names_a_folder(path: str) -> bool:
    return path.endswith(os.sep) or os.path.isdir(path)


def on_disk(path: str) -> str:
    """The absolute path of what holds an input's bytes, or its URL if that is not on this machine."""
    if path in STANDARD_INPUT:
        return "/dev/fd/0"  # a link to the file, if the shell redirected one
    if is_url(path):  # the last of a chain, such as zip://x.csv::file://x.zip, is the storage
        path = LOCAL_PROTOCOL.sub("", path.rpartition("::")[2])
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))


@contextmanager
def naming_a_full_disk(path: str) -> Iterator[None]:
    """A write that fails does not say to which file."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM and error.filename is None:
            error.filename = path
        raise


class Outputs:
    """Makes a call's files. `inputs` are the paths that it reads, as the context has them."""

    def __init__(self, inputs: Collection[str]) -> None:
        self._inputs = [path for path in map(on_disk, inputs) if not is_url(path)]
        self._folders = tuple(
            os.path.join(os.path.realpath(path), "") for path in self._inputs if os.path.isdir(path)
        )

    @cached_property
    def _identities(self) -> set[object]:
        """Of the inputs, and of the files beside them that their readers open."""
        sources = (source for path in self._inputs for source in sources_of(path))
        return {identity(source) for source in sources if os.path.exists(source)}

    def check(self, *paths: Path) -> None:
        """Refuses an input, by any name or link; a place within a folder that is one; and a repeat."""
        for path in map(os.path.expanduser, paths):
            is_there = bool(self._inputs) and os.path.exists(path)
            if is_there and identity(os.path.abspath(path)) in self._identities:
                raise ValueError(f"{path} is an input, and will not be overwritten.")
            if self._folders and os.path.realpath(path).startswith(self._folders):
                raise ValueError(f"{path} is in a folder that is an input. Write it elsewhere.")
        if len(paths) > 1:
            places = Counter(os.path.realpath(os.path.expanduser(path)) for path in paths)
            place, count = places.most_common(1)[0]
            if count > 1:
                raise ValueError(f"{place} is named for two outputs.")

    @contextmanager
    def create(self, path: Path, sync: bool = True) -> Iterator[IO[bytes]]:
        """Writes beside the path, and renames. An error leaves whatever was there before.

        With `sync` the bytes reach the disk first. They always do where a file is replaced, so
        that a power cut cannot lose both the old and the new.
        """
        path = os.path.expanduser(path)
        self.check(path)
        target, mode = _target_and_mode(path)
        folder, name = os.path.split(target)
        partial = os.path.join(folder, f".{name[:KEPT_OF_A_NAME]}.{os.urandom(4).hex()}.partial")
        with unwinding_on_sigterm():
            try:
                with open(partial, "xb") as file:
                    if mode is not None:
                        os.fchmod(file.fileno(), mode)
                    yield file
                    if sync or mode is not None:
                        file.flush()
                        os.fsync(file.fileno())
                os.replace(partial, target)
            except BaseException as error:
                with suppress(OSError):
                    os.unlink(partial)
                if isinstance(error, OSError) and error.errno and error.filename in (None, partial):
                    raise OSError(error.errno, error.strerror, path) from None
                raise


def _target_and_mode(path: str) -> tuple[str, int | None]:
    """Where a link leads, and the permissions of the file that is there, if one is."""
    target = path
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            target = os.path.realpath(path)
            mode = os.stat(target).st_mode
    except FileNotFoundError:
        return target, None
    if not stat.S_ISREG(mode):
        raise ValueError(f"Cannot write {path}: it is not an ordinary file.")
    return target, stat.S_IMODE(mode)
