"""Where scores go: one file, or a folder with a file for each shard.

A pass sets rows in any order, so a table's scores wait in a temporary file until all are there.
"""

import itertools
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._data.table import Table, overlaps
from rgdfast._errors import InputError, Wording
from rgdfast._io.paths import is_url
from rgdfast._io.write.atomic import (
    SCORE_SUFFIXES,
    StoredRows,
    atomically,
    names_a_folder,
    refuse_overwriting,
)

ONLY_PART = "part-0.parquet"  # in a folder, for rows that come from no one file


class Layout(NamedTuple):
    """What is written for each row."""

    names: Callable[[], Array]  # of the scores
    width: int
    dtype: Dtype
    carry: Any
    group_bytes: float  # encoded at a time


@contextmanager
def score_file(out: Any, table: Table, layout: Layout) -> Iterator[Any]:
    """Something whose rows can be set. Each file appears only once it is complete."""
    path = os.path.expanduser(out)
    suffix = os.path.splitext(path)[1].lower()
    if is_url(path):
        raise ValueError(f"Scores are written only to a disk, so not to {path}.")
    if not (names_a_folder(path) or suffix in SCORE_SUFFIXES):
        raise ValueError(
            f"Scores are written as {', '.join(SCORE_SUFFIXES)} or to a folder/, so not as {path}."
        )
    refuse_overwriting(path, _inputs(table))
    if names_a_folder(path):
        with ExitStack() as files:
            folder = _Folder(path, table, layout, files)
            yield folder
            folder.publish_empty_shards()
    elif suffix == ".npy":
        refuse_carrying(layout.carry, "a .npy file")
        with atomically(path) as file:
            shape = table.shape[0], layout.width
            header = {"descr": layout.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            yield StoredRows(file, layout.width, layout.dtype)
    else:
        shards, names = _shards_and_names(table, layout)
        with atomically(path) as file, _temporary_beside(path) as binary:
            scores = StoredRows(binary, layout.width, layout.dtype)
            yield scores
            _encode(file, suffix, shards, names, scores, layout)


def refuse_carrying(carry: Any, target: str) -> None:
    if carry is not None and len(carry):
        cause = Wording("{carry} needs Parquet or text: {} has only numbers.", target, carry=...)
        raise InputError(cause, kind="setting")


def _inputs(table: Table) -> tuple[str, ...]:
    return table.schema.paths + table.schema.empty_paths


def _temporary_beside(path: str) -> IO[bytes]:
    return tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path)))


def _shards_and_names(table: Table, layout: Layout) -> tuple[list[Table], list[str]]:
    from rgdfast._io.write.carrying import names_to_carry, shards_of
    from rgdfast._io.write.score_tables import SCORES

    shards = shards_of(table)
    names = names_to_carry(shards, layout.carry)
    if SCORES in names:
        hint = Wording("Name other columns in {carry}.", carry=...)
        raise InputError(f"A column named {SCORES!r} cannot be carried.", hint, "setting")
    return shards, names


def _encode(
    file: IO[bytes],
    suffix: str,
    shards: list[Table],
    names: list[str],
    scores: StoredRows,
    layout: Layout,
) -> None:
    from rgdfast._io.write import score_tables
    from rgdfast._io.write.carrying import has_family_labels

    groups = score_tables.groups_of_rows(shards, names, scores, layout.group_bytes)
    if suffix == ".parquet":
        score_tables.write_parquet(file, groups)
    else:
        header, separator = [*names, *layout.names()], "," if suffix == ".csv" else "\t"
        is_guarded = not has_family_labels(shards[0])  # PLINK needs its IDs as they are
        score_tables.write_text(file, groups, header, separator, is_guarded)
    for shard in shards:
        shard.verify()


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
    targets = [os.path.join(folder, name) for name in names]
    refuse_overwriting(targets, inputs)
    return targets


class _Waiting(NamedTuple):
    file: IO[bytes]
    scores: StoredRows
    is_set: Array  # for each row, since a pass that is tried again sets rows twice


class _Folder:
    """The thread that sets a shard's last row writes its file."""

    def __init__(self, folder: str, table: Table, layout: Layout, files: ExitStack) -> None:
        self._shards, self._names = _shards_and_names(table, layout)
        self._targets = _targets(folder, self._shards, _inputs(table))
        for parent in set(map(os.path.dirname, self._targets)):
            os.makedirs(parent, exist_ok=True)
        self._layout, self._files, self._lock = layout, files, threading.Lock()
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
                file = self._files.enter_context(_temporary_beside(self._targets[index]))
                scores = StoredRows(file, self._layout.width, self._layout.dtype)
                self._waiting[index] = _Waiting(file, scores, np.zeros(self._unset[index], bool))
            waiting = self._waiting[index]
            waiting.scores[rows] = values
            self._unset[index] -= int(np.count_nonzero(~waiting.is_set[rows]))
            waiting.is_set[rows] = True
            return None if self._unset[index] else self._waiting.pop(index)

    def publish_empty_shards(self) -> None:
        """So that a set named like part-00003-of-00010 is whole, and no earlier run's rows stay."""
        from pyarrow import parquet

        for target in self._targets[len(self._shards) :]:
            with atomically(target) as file:
                parquet.write_table(parquet.read_schema(self._targets[0]).empty_table(), file)

    def _publish(self, index: int, complete: _Waiting) -> None:
        shards = [self._shards[index]]
        with complete.file, atomically(self._targets[index]) as file:
            _encode(file, ".parquet", shards, self._names, complete.scores, self._layout)
