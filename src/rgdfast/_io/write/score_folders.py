"""A folder with a Parquet file of scores for each shard, all of them from one model."""

import itertools
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from rgdfast._checks import Array
from rgdfast._data.table import Table, overlaps
from rgdfast._io.paths import children, exists, is_folder, is_url, open_path
from rgdfast._io.write.outputs import (
    KEPT_OF_A_NAME,
    Outputs,
    Path,
    destination,
    make_folder,
    place_of,
    remove,
    remove_partial_files,
)
from rgdfast._io.write.score_tables import MODEL, SCORES, ScoreTables
from rgdfast._io.write.stamps import Source, Stamp
from rgdfast._io.write.stored_rows import Layout, StoredRows, temporary_beside
from rgdfast._system import join_path

ONLY_PART = "part-0.parquet"  # for rows that come from no one file
STAMP = b"rgdfast.input"  # the key, in a shard's metadata, of what it was made from


def targets_of(folder: str, paths: Sequence[str]) -> dict[str, str]:
    """Each shard's path below the folder that they share, so that Hive's partitions are kept."""
    shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    names = [os.path.splitext(os.path.relpath(path, shared))[0] + ".parquet" for path in paths]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"The scores of {count} shards would all be written to {name}.")
    return {path: join_path(folder, name) for path, name in zip(paths, names, strict=True)}


class Resumable(os.PathLike[str]):
    """A folder whose shards say what they were made from, so that a job skips those that are done.

    `settings` is a digest of the model and of all else that decides the scores. With
    `reads_content`, a shard stays done when its input is copied, at the cost of reading it.
    """

    def __init__(self, folder: str, paths: list[str], settings: str, reads_content: bool) -> None:
        self._folder, self._settings, self._reads_content = folder, settings, reads_content
        self.targets = targets_of(folder, paths)
        self._sources = {self.targets[path]: Source(path) for path in paths}
        self.done: set[str] = set()  # of the targets
        sample = None
        for path, target in self.targets.items():
            footer = _footer_of(target)
            saved = (footer.metadata or {}).get(STAMP) if footer else None
            stamp = Stamp(*json.loads(saved)) if saved else Stamp()
            if footer and stamp.settings == settings and stamp.fits(path):
                self.done.add(target)
                sample = sample or (path if footer.num_rows else None)
        # One that is done is opened too: the others' columns have to match its own.
        self.to_open = [p for p in paths if p == sample or self.targets[p] not in self.done]
        self._remove_partial_files()

    def __fspath__(self) -> str:
        return self._folder

    def _remove_partial_files(self) -> None:
        starts: dict[str, set[str]] = {}
        for parent, name in map(os.path.split, self.targets.values()):
            starts.setdefault(parent, set()).add(name[:KEPT_OF_A_NAME])
        for parent, own in starts.items():
            remove_partial_files(parent, own.__contains__)

    def metadata(self, target: str) -> dict[bytes, bytes]:
        if (source := self._sources.get(target)) is None:
            return {}
        content = source.content() if self._reads_content else ""
        return {STAMP: json.dumps(Stamp(self._settings, source.state, content)).encode()}


def _targets(out: Path, shards: list[Table], inputs: tuple[str, ...]) -> list[str]:
    """Those of the inputs that have no rows to score come last."""
    if len(shards[0].schema.paths) != 1:
        return [join_path(destination(out), ONLY_PART)]
    scored = [shard.schema.paths[0] for shard in shards]
    paths = scored + sorted(set(inputs) - set(scored))
    targets = out.targets if isinstance(out, Resumable) else targets_of(destination(out), paths)
    return [targets[path] for path in paths]


def _parquet_files(folder: str) -> Iterator[str]:
    """Those that a reader of the whole folder would take."""
    if not is_folder(folder):
        return
    for name in sorted(name for name in children(folder) if not name.startswith(".")):
        path = join_path(folder, name)
        if name.endswith(".parquet") and not is_folder(path):
            yield path
        elif not os.path.islink(path):
            yield from _parquet_files(path)


def _footer_of(path: str) -> parquet.FileMetaData | None:
    if not (exists(path) if is_url(path) else os.path.isfile(path)):
        return None
    try:
        with open_path(path) as file:
            return parquet.read_metadata(file)
    except pa.ArrowInvalid:
        return None


def _model_of(path: str) -> bytes | None:
    """The digest of the model that scored a shard, which may be empty. None is not a shard of scores."""
    if (footer := _footer_of(path)) is None:
        return None
    schema = footer.schema.to_arrow_schema()
    if schema.names[-1:] != [SCORES] or not pa.types.is_fixed_size_list(schema.types[-1]):
        return None
    return (footer.metadata or {}).get(MODEL, b"")


def _refuse_another_model(folder: str, targets: list[str], model: bytes) -> None:
    """Among the shards that would stay. They are of one model, so the first speaks for them all."""
    replaced = set(map(os.path.normpath, targets))
    for path in _parquet_files(folder):
        found = None if os.path.normpath(path) in replaced else _model_of(path)
        if found == model:
            return
        if found is not None:
            raise ValueError(
                f"{path} holds the scores of another model, and would stay among the new ones. "
                "Remove that model's files, or write to another folder."
            )


class _Waiting(NamedTuple):
    file: IO[bytes]
    scores: StoredRows
    is_set: Array  # for each row, since a pass that is tried again sets rows twice


class ScoreFolder:
    """The thread that sets a shard's last row writes its file."""

    def __init__(
        self, out: Path, table: Table, layout: Layout, outputs: Outputs, files: ExitStack
    ) -> None:
        self._tables = ScoreTables(table, layout, are_apart=True)
        self._shards = self._tables.shards
        inputs = table.schema.paths + table.schema.empty_paths
        folder, self._targets = destination(out), _targets(out, self._shards, inputs)
        self._resumed = out if isinstance(out, Resumable) else None
        self._done = self._resumed.done if self._resumed else set()
        outputs.check(*self._targets)
        _refuse_another_model(folder, self._targets, self._tables.model)  # before any work
        for parent in set(map(os.path.dirname, self._targets)):
            make_folder(parent)
        self._layout, self._outputs, self._files = layout, outputs, files
        self._folder, self._lock = folder, threading.Lock()
        self._publishing = threading.Lock()
        self._first_published: str | None = None
        self._bounds = [0, *itertools.accumulate(shard.shape[0] for shard in self._shards)]
        self._unset = [
            0 if target in self._done else shard.shape[0]
            for shard, target in zip(self._shards, self._targets, strict=False)
        ]
        self._waiting: dict[int, _Waiting] = {}

    def __setitem__(self, rows: slice, values: Array) -> None:
        for index, start, stop in overlaps(self._bounds, rows.start, rows.stop):
            own, values = values[: stop - start], values[stop - start :]
            if complete := self._set(index, slice(start, stop), own):
                self._publish(index, complete)

    def _set(self, index: int, rows: slice, values: Array) -> _Waiting | None:
        """Gives the shard's scores, if these were the last."""
        with self._lock:
            if not self._unset[index]:
                return None
            if index not in self._waiting:
                file = self._files.enter_context(temporary_beside(self._targets[index]))
                scores = StoredRows(file, self._layout.width, self._layout.dtype)
                self._waiting[index] = _Waiting(file, scores, np.zeros(self._unset[index], bool))
            waiting = self._waiting[index]
            waiting.scores[rows] = values
            self._unset[index] -= int(np.count_nonzero(~waiting.is_set[rows]))
            waiting.is_set[rows] = True
            return None if self._unset[index] else self._waiting.pop(index)

    def publish_empty_shards(self) -> None:
        """So that a set named like part-00003-of-00010 is whole, and no earlier run's rows stay."""
        for target in self._targets[len(self._shards) :]:
            if target in self._done:
                continue
            with open_path(self._targets[0]) as first:
                schema = parquet.read_schema(first).with_metadata(self._metadata(target))
            with self._creating(target) as file:
                parquet.write_table(schema.empty_table(), file)

    def _publish(self, index: int, complete: _Waiting) -> None:
        target, shards = self._targets[index], [self._shards[index]]
        with complete.file, self._creating(target) as file:
            self._tables.write(file, ".parquet", shards, complete.scores, self._metadata(target))

    def _metadata(self, target: str) -> dict[bytes, bytes]:
        stamp = self._resumed.metadata(target) if self._resumed else {}
        return {MODEL: self._tables.model} | stamp

    @contextmanager
    def _creating(self, target: str) -> Iterator[IO[bytes]]:
        """A shard is written at leisure, but appears only once the folder is known to be its model's."""
        with ExitStack() as turn:
            with self._outputs.create(target) as file:
                yield file
                if self._first_published is None:
                    turn.enter_context(self._publishing)
                self._claim_folder()
            self._first_published = self._first_published or target

    def _claim_folder(self) -> None:
        """Another model's shards go before the first new one appears, so no kill leaves some of each."""
        model = self._tables.model
        if self._first_published is None:
            _refuse_another_model(self._folder, self._targets, model)
            for path in self._targets:
                if _model_of(path) not in (None, model):
                    remove(place_of(path))
        elif _model_of(self._first_published) != model:
            raise ValueError(f"Another job is writing another model's scores to {self._folder}.")
