"""A batch's folder: which files are its own, and what each input's outputs are named."""

import functools
import json
import os
import re
import stat
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from rgdfast._cli import display
from rgdfast._io.formats import expand
from rgdfast._io.paths import STANDARD_INPUT, children, exists, is_url, open_path
from rgdfast._io.write.outputs import Outputs, place_of, remove_partial_files
from rgdfast._io.write.stamps import Stamp
from rgdfast._persist.saving import opened
from rgdfast._system import join_path, way_to, with_slashes

LOCK, ORIGIN, SUMMARY = ".rgdfast.lock", ".rgdfast.json", "summary.csv"
OUTPUT = re.compile(r"([\w-]*-[0-9a-f]{12})\.(npz|scores\.\w+)")
OUTPUTS_START = re.compile(r"[\w-]*-[0-9a-f]{12}\..*")
NOT_IN_A_NAME = re.compile(r"[^\w-]+")
LONGEST_NAME = 36  # characters, so that the name of a partial file keeps the digest after them
WITNESSES = 32  # inputs, which show whether they are the ones that were fitted at another path


class Record(NamedTuple):
    """What a batch saves with a model."""

    input: Stamp
    scores: str | None  # a digest of their file
    left_out: str

    @staticmethod
    def from_json(saved: Any) -> "Record":
        stamp, scores, left_out = saved
        return Record(Stamp(*stamp), scores, left_out)


@contextmanager
def alone_in(folder: str) -> Iterator[None]:
    """Waits for any other batch that is writing there. Object stores have no locks."""
    if is_url(folder):
        yield
        return
    from filelock import FileLock, Timeout

    lock = FileLock(join_path(folder, LOCK))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        display.complain(f"Waiting for another batch in {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


class Folder:
    """Outputs are named for their input's path from a root, which follows the inputs if they move."""

    def __init__(self, path: str, patterns: list[str], lists: list[str]) -> None:
        self.path, self.home, self.outputs = path, place_of(path), Outputs(lists)
        self.inputs, self.pipes = list[str](), set[int]()
        lookalikes = self._gather(patterns)
        if not (self.inputs or lookalikes):
            raise ValueError(
                "The inputs are only the output folder, or what a batch has written there."
            )
        self.is_fresh = not _has_outputs(path)
        self._ways = _ways_from(self._settled_root())
        if lookalikes:  # ours only if they are an input's outputs, as a kill may leave them
            names = set(map(self.name_of, self.inputs))
            self.inputs += [path for path, name in lookalikes.items() if name not in names]

    def name_of(self, path: str) -> str:
        return _name(path, self._ways)

    def remove_partial_files(self) -> None:
        remove_partial_files(
            self.path, lambda name: name in (SUMMARY, ORIGIN) or OUTPUTS_START.fullmatch(name)
        )

    def _gather(self, patterns: list[str]) -> dict[str, str]:
        """The inputs, without repeats or our own files. It keeps back, and gives, the files here
        that are named like outputs but are no saved model and have none beside them."""
        seen, lookalikes = {_identity(self.path)[0]}, {}
        for path in _matches(patterns):
            known, is_pipe, target = _identity(path)
            if known in seen:
                continue
            seen.add(known)
            parent, name = os.path.split(target)
            output = OUTPUT.fullmatch(name)
            if (output or name in (LOCK, ORIGIN, SUMMARY)) and place_of(parent) == self.home:
                if output and not _is_model(join_path(self.path, f"{output[1]}.npz")):
                    lookalikes[path] = output[1]
                continue
            if is_pipe:
                self.pipes.add(len(self.inputs))
            self.inputs.append(path)
        return lookalikes

    def _settled_root(self) -> str:
        """At first, the folder of the first input. It changes only if that or this folder has moved,
        and the inputs prove by their content to be the ones that were fitted."""
        file = join_path(self.path, ORIGIN)
        first = next((path for path in self.inputs if not is_url(path)), "")
        root = os.path.realpath(os.path.dirname(os.path.normpath(first)))
        if exists(file):
            with open_path(file) as origin:
                before = json.load(origin)
            if before["home"] == self.home and os.path.isdir(before["root"]):
                return str(before["root"])
            # Where it would be, had it moved with this folder.
            beside = join_path(self.home, way_to(before["root"], before["home"]))
            roots = before["root"], os.path.normpath(beside), root
            root = next(filter(self._has_models_from, roots), root if self.is_fresh else "")
            if not root:
                return str(before["root"])
        with self.outputs.create(file) as origin:
            origin.write(json.dumps({"root": root, "home": self.home}).encode())
        return root

    def _has_models_from(self, root: str) -> bool:
        """Whether most of the models that the first inputs would have were fitted to them."""
        votes, ways = 0, _ways_from(root)
        for path in self.inputs[:WITNESSES]:
            model = join_path(self.path, _name(path, ways) + ".npz")
            with suppress(OSError, ValueError):
                with opened(model) as (_, saved):
                    stamp = Record.from_json(saved).input
                votes += 1 if stamp.fits(path) else -1
        return votes > 0


def _matches(patterns: list[str]) -> Iterator[str]:
    """A pattern that matches nothing stands for itself, and fails by itself."""
    for pattern in patterns:
        try:
            yield from expand((pattern,))
        except FileNotFoundError:
            yield pattern


def _identity(path: str) -> tuple[object, bool, str]:
    """What every name of a file shares; whether it is a pipe; and where it leads, if it is a link."""
    if is_url(path):
        return place_of(path), False, path
    if path in STANDARD_INPUT:
        return STANDARD_INPUT, True, path
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            status, path = os.stat(path), os.path.realpath(path)
    except OSError:
        return path, False, path
    # One number takes a third of the memory of a pair.
    known = status.st_dev << 64 | status.st_ino if status.st_ino else os.path.realpath(path)
    return known, stat.S_ISFIFO(status.st_mode), path


def _is_model(path: str) -> bool:
    try:
        with open_path(path) as file, zipfile.ZipFile(file) as archive:
            return "rgdfast_format.npy" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def _has_outputs(folder: str) -> bool:
    if is_url(folder):
        return exists(folder) and any(map(OUTPUT.fullmatch, children(folder)))
    with os.scandir(folder) as entries:
        return any(OUTPUT.fullmatch(entry.name) for entry in entries)


def _name(path: str, ways: Callable[[str], str]) -> str:
    """The file's own, and a digest of its path, so that equal names do not collide."""
    parent, slash, name = with_slashes(path).rstrip("/").rpartition("/")
    way = parent if is_url(path) else ways(parent + slash)
    digest = xxh3_64_hexdigest(os.fsencode(f"{way}/{name}"))
    return f"{NOT_IN_A_NAME.sub('_', name.partition('.')[0])[:LONGEST_NAME]}-{digest[:12]}"


def _ways_from(root: str) -> Callable[[str], str]:
    """To each input's folder, which most of them share."""
    return functools.lru_cache(lambda folder: way_to(os.path.realpath(folder), root))
