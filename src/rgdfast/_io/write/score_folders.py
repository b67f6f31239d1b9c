"""A folder with a Parquet file of scores for each shard, all of them from one model."""

import itertools
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from rgdfast._checks import Array
from rgdfast._data.table import Table, overlaps
from rgdfast._io.write.outputs import Outputs
from rgdfast._io.write.score_tables import MODEL, SCORES, ScoreTables
from rgdfast._io.write.stored_rows import Layout, StoredRows, temporary_beside

ONLY_PART = "part-0.parquet"  # for rows that come from no one file


def _targets(folder: str, shards: list[Table], inputs: tuple[str, ...]) -> list[str]:
    """Each shard's path below the folder that they share, so that Hive's partitions are kept.

    Those of the inputs that have no rows to score come last.
    """
    if len(shards[0].schema.paths) != 1:
        names = [ONLY_PART]
    else:
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in inputs])
        scored = [shard.schema.paths[0] for shard in shards]
        unscored = sorted(set(inputs) - set(scored))
        paths = (os.path.relpath(path, shared) for path in scored + unscored)
        names = [os.path.splitext(path)[0] + ".parquet" for path in paths]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"The scores of {count} shards would all be written to {name}.")
    return [os.path.join(folder, name) for name in names]


def _parquet_files(folder: str) -> Iterator[str]:
    """Those that a reader of the whole folder would take."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.endswith(".parquet") and not name.startswith("."):
                yield os.path.join(parent, name)


def _model_of(path: str) -> bytes | None:
    """The digest of the model that scored a shard, which may be empty. None is not a shard of scores."""
    if not os.path.isfile(path):
        return None
    try:
        schema = parquet.read_schema(path)
    except pa.ArrowInvalid:
        return None
    if schema.names[-1:] != [SCORES] or not pa.types.is_fixed_size_list(schema.types[-1]):
        return None
    return (schema.metadata or {}).get(MODEL, b"")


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
        self, folder: str, table: Table, layout: Layout, outputs: Outputs, files: ExitStack
    ) -> None:
        self._tables = ScoreTables(table, layout)
        self._shards = self._tables.shards
        inputs = table.schema.paths + table.schema.empty_paths
        self._targets = _targets(folder, self._shards, inputs)
        outputs.check(*self._targets)
        _refuse_another_model(folder, self._targets, self._tables.model)  # before any work
        for parent in set(map(os.path.dirname, self._targets)):
            os.makedirs(parent, exist_ok=True)
        self._layout, self._outputs, self._files = layout, outputs, files
        self._folder, self._lock = folder, threading.Lock()
        self._publishing = threading.Lock()
        self._first_published: str | None = None
        self._unset = [shard.shape[0] for shard in self._shards]
        self._bounds = [0, *itertools.accumulate(self._unset)]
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
            with self._creating(target) as file:
                parquet.write_table(parquet.read_schema(self._targets[0]).empty_table(), file)

    def _publish(self, index: int, complete: _Waiting) -> None:
        with complete.file, self._creating(self._targets[index]) as file:
            self._tables.write(file, ".parquet", [self._shards[index]], complete.scores)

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
                    os.unlink(os.path.realpath(path))
        elif _model_of(self._first_published) != model:
            raise ValueError(f"Another job is writing another model's scores to {self._folder}.")
