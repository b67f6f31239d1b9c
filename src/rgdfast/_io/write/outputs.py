"""The one way in which a file is made: it replaces no input, and appears only once it is complete."""

import io
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TypeAlias

from rgdfast._caching import cached_property
from rgdfast._errors import NO_ROOM, temporary_space
from rgdfast._io.formats import sources_of
from rgdfast._io.paths import STANDARD_INPUT, identity, is_url, located, split_chain
from rgdfast._io.write.termination import unwinding_on_sigterm
from rgdfast._system import SEPARATORS, file_on_standard_input, join_path, set_permissions

Path: TypeAlias = str | os.PathLike[str]

SCORE_SUFFIXES = (".npy", ".csv", ".tsv", ".parquet")
LOCAL_PROTOCOL = re.compile(r"^(file|local)://")
KEPT_OF_A_NAME = 50  # characters of up to 4 bytes, so that a partial file's name is within 255
PARTIAL = re.compile(r"\.(.*)\.[0-9a-f]{8}\.partial", re.DOTALL)  # and the start of its name


def destination(path: Path) -> str:
    """An output's path on this machine, or else its URL."""
    path = os.fspath(path)
    if not is_url(path):
        return os.path.expanduser(path)
    if split_chain(path)[1] or "://" not in path.partition("::")[0]:
        raise ValueError(f"Cannot write {path}: an output's URL cannot be a chain.")
    return LOCAL_PROTOCOL.sub("", path)


def names_a_folder(path: str) -> bool:
    return path.endswith(tuple(SEPARATORS)) or os.path.isdir(path)


def make_folder(path: str) -> None:
    if is_url(path):
        system, inner = located(path)
        system.makedirs(inner, exist_ok=True)
    else:
        os.makedirs(path, exist_ok=True)


def remove(path: str) -> None:
    if is_url(path):
        system, inner = located(path)
        system.rm_file(inner)
    else:
        os.unlink(path)


def remove_partial_files(folder: str, is_ours: Callable[[str], object]) -> None:
    """Those that a kill has left, by the start of the name that each was to have."""
    if is_url(folder) or not os.path.isdir(folder):
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if (partial := PARTIAL.fullmatch(entry.name)) and is_ours(partial[1]):
                os.unlink(entry.path)


def on_disk(path: str) -> str:
    """The absolute path of what holds an input's bytes, or its URL if that is not on this machine."""
    if path in STANDARD_INPUT:
        return file_on_standard_input()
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
        self._inputs = list(map(on_disk, inputs))
        self._folders = tuple(
            join_path(place_of(path), "")
            for path in self._inputs
            if is_url(path) or os.path.isdir(path)
        )

    @cached_property
    def _identities(self) -> set[object]:
        """Of the inputs, and of the files beside them that their readers open."""
        local = (path for path in self._inputs if not is_url(path))
        sources = (source for path in local for source in sources_of(path))
        urls = map(place_of, filter(is_url, self._inputs))
        return {identity(source) for source in sources if os.path.exists(source)}.union(urls)

    def _is_input(self, path: str) -> bool:
        if is_url(path):
            return place_of(path) in self._identities
        return os.access(path, os.F_OK) and identity(os.path.abspath(path)) in self._identities

    def check(self, *paths: Path) -> None:
        """Refuses an input, by any name or link; a place within a folder that is one; and a repeat."""
        for path in map(destination, paths):
            if self._inputs and self._is_input(path):
                raise ValueError(f"{path} is an input, and will not be overwritten.")
            if self._folders and place_of(path).startswith(self._folders):
                raise ValueError(f"{path} is in a folder that is an input. Write it elsewhere.")
        if len(paths) > 1:
            places = Counter(place_of(destination(path)) for path in paths)
            place, count = places.most_common(1)[0]
            if count > 1:
                raise ValueError(f"{place} is named for two outputs.")

    @contextmanager
    def create(self, path: Path, sync: bool = True) -> Iterator[IO[bytes]]:
        """Writes beside the path, and renames. An error leaves whatever was there before.

        With `sync` the bytes reach the disk first. They always do where a file is replaced, so
        that a power cut cannot lose both the old and the new.
        """
        path = destination(path)
        self.check(path)
        if is_url(path):
            with _uploaded(path) as file:
                yield file
            return
        target, mode = _target_and_mode(path)
        folder, name = os.path.split(target)
        partial = os.path.join(folder, f".{name[:KEPT_OF_A_NAME]}.{os.urandom(4).hex()}.partial")
        with unwinding_on_sigterm():
            try:
                # Given no size, `open` asks the system whether this is a terminal.
                with open(partial, "xb", io.DEFAULT_BUFFER_SIZE) as file:
                    if mode is not None:
                        set_permissions(file.fileno(), mode)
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


def place_of(path: str) -> str:
    """One spelling for each place."""
    if not is_url(path):
        return os.path.realpath(path)
    system, inner = located(path)
    return system.unstrip_protocol(inner)


@contextmanager
def _uploaded(url: str) -> Iterator[IO[bytes]]:
    """A temporary file, as writers seek. The store shows its copy once that is committed."""
    import shutil
    import tempfile

    system, inner = located(url)
    with unwinding_on_sigterm(), tempfile.TemporaryFile() as file:
        with temporary_space():
            yield file
            file.seek(0)
        remote = system.open(inner, "wb", autocommit=False)
        try:
            with remote:
                shutil.copyfileobj(file, remote)
        except BaseException:
            remote.discard()
            raise
        remote.commit()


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
