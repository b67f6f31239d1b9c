"""Shards, joined into one source."""

import bisect
import functools
import glob
import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.blocks import (
    Block,
    Compressed,
    across,
    as_csr,
    length,
    lines_of,
    stitch,
    to_dense,
)
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.files import Files
from rgdfast._sources.files.formats import expand, open_shard, reading, require_whole_set
from rgdfast._sources.files.shard import LoadedShard, Shard, common_dtype, signature, spans
from rgdfast._sources.source import Source, rounding_of
from rgdfast._sources.sparse import SparseSource

SMALL_FILES = 32 << 20  # bytes that are read once and kept


class FileSource(Source):
    grain: int

    def __init__(
        self, shards: list[Shard], signatures: dict[str, object], resources: Resources
    ) -> None:
        self._axis = _joining_axis(shards)
        self._shards = [shard for shard in shards if shard.shape[self._axis]] or shards[:1]
        self._bounds = [0, *itertools.accumulate(shard.shape[self._axis] for shard in self._shards)]
        shards, first = self._shards, self._shards[0]
        shape = (
            (first.shape[0], self._bounds[-1]) if self._axis else (self._bounds[-1], first.shape[1])
        )
        super().__init__(shape, common_dtype([shard.dtype for shard in shards]), resources)
        self._signatures, self.paths = signatures, tuple(shard.path for shard in shards)
        self.names, self.missing, self.left_out = first.names, first.missing, first.left_out
        if self._axis:
            self.names = np.concatenate([shard.names for shard in shards])
        self.grain = first.grain if len(shards) == 1 else self._axis
        self.is_sparse = all(shard.is_sparse for shard in shards)
        if self.is_sparse:
            self.stored = sum(shard.stored for shard in shards)
        self._value_bytes = self.dtype.itemsize + 4 * self.is_sparse
        self.read_work = max(shard.byte_work for shard in shards) * self._value_bytes
        roundings = [rounding_of(s.dtype) if s.rounding is None else s.rounding for s in shards]
        self.rounding = functools.reduce(np.maximum, roundings)
        self.row_labels = self._row_labels

    def _row_labels(self) -> tuple[str, Array] | None:
        found = []
        for shard in self._shards[: 1 if self._axis else None]:
            with reading(shard.path):
                if (labels := shard.row_labels()) is None:
                    return None
            found.append(labels)
        return found[0][0], np.concatenate([text for _, text in found])

    def block_lines(self, axis: int) -> int:
        return self.lines_in_bytes(2 * self._value_bytes * self.stored / max(self.shape[axis], 1))

    def cuts(self, axis: int, parts: int) -> list[int]:
        """Moved to where reading can start without decoding what comes before."""
        cuts = super().cuts(axis, parts)
        if axis != self.grain:
            return cuts
        for index, cut in enumerate(cuts[1:-1], 1):
            place = bisect.bisect_right(self._bounds, cut) - 1 if axis == self._axis else 0
            shard, base = self._shards[place], self._bounds[place]
            starts = shard.starts if axis == shard.grain else None if shard.crosses else (0,)
            if starts is not None:
                after = bisect.bisect_left(starts, cut - base)
                near = [*starts[max(after - 1, 0) : after + 1], shard.shape[axis]]
                cuts[index] = min((abs(base + start - cut), base + start) for start in near)[1]
        return cuts

    def read(self, axis: int, start: int, stop: int) -> Block:
        return stitch([block for _, block in self.blocks(axis, start, stop, stop - start)], 0)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[tuple[int, Block]]:
        for block in (
            self._along(start, stop, step)
            if axis == self._axis
            else self._beside(axis, start, stop, step)
        ):
            yield start, block if self.is_sparse else to_dense(block)
            start += length(block)

    def _along(self, start: int, stop: int, step: int) -> Iterator[Block]:
        for index in range(
            bisect.bisect_right(self._bounds, start) - 1, bisect.bisect_left(self._bounds, stop)
        ):
            base, end = self._bounds[index : index + 2]
            yield from self._from(
                self._shards[index],
                self._axis,
                max(start, base) - base,
                min(stop, end) - base,
                step,
            )

    def _beside(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        if len(self._shards) == 1:
            yield from self._from(self._shards[0], axis, start, stop, step)
            return
        is_cheap = all(shard.crosses or shard.grain == axis for shard in self._shards)
        for lines in spans(start, stop, step if is_cheap else max(step, self._large_step(axis))):
            count = lines.stop - lines.start
            pieces = [
                stitch(list(self._from(shard, axis, lines.start, lines.stop, count)), 0)
                for shard in self._shards
            ]
            whole = stitch(pieces, 1)
            yield from (lines_of(whole, part.start, part.stop) for part in spans(0, count, step))

    def _large_step(self, axis: int) -> int:
        """Each step against a shard's grain reads all of it, so take few."""
        line_bytes = 4 * self._value_bytes * self.stored / self.shape[axis]
        return max(
            1,
            min(
                math.ceil(self.shape[axis] / 8), int(self.resources.memory / 8 / max(line_bytes, 1))
            ),
        )

    def _from(self, shard: Shard, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        count = 0
        try:
            with reading(shard.path):
                is_direct = axis == shard.grain or shard.crosses
                for block in (
                    shard.blocks(axis, start, stop, step)
                    if is_direct
                    else self._crossing(shard, start, stop, step)
                ):
                    count += length(block)
                    yield block
                if count != stop - start:
                    raise ValueError("it has fewer rows than it declares")
        except (ValueError, OSError):
            self.verify()  # a change explains more than what it led to
            raise

    def _crossing(self, shard: Shard, start: int, stop: int, step: int) -> Iterator[Block]:
        along = shard.grain
        for lines in spans(start, stop, max(step, self._large_step(1 - along))):
            blocks = shard.blocks(
                along,
                0,
                shard.shape[along],
                self.lines_in_bytes(2 * self._value_bytes * shard.stored / shard.shape[along]),
            )
            pieces = (across(block, lines.start, lines.stop) for block in blocks)
            whole = stitch(
                [piece if isinstance(piece, Compressed) else piece.copy() for piece in pieces], 1
            )
            yield from (
                lines_of(whole, part.start, part.stop) for part in spans(0, length(whole), step)
            )

    def locate(self, row: int, column: int) -> tuple[str, int, int]:
        place = [row, column]
        index = bisect.bisect_right(self._bounds, place[self._axis]) - 1
        place[self._axis] -= self._bounds[index]
        return self._shards[index].path, place[0], place[1]

    def verify(self) -> None:
        for path, before in self._signatures.items():
            if not os.path.exists(path):
                raise FileNotFoundError(f"{path} was removed while it was being read.")
            if signature(path) != before:
                raise ValueError(f"{path} changed while it was being read.")

    def loaded(self) -> Source:
        """All of it in memory, where that is no burden."""
        is_parsed = len(self._shards) == 1 and isinstance(self._shards[0], LoadedShard)
        if not all(self.shape) or not (
            is_parsed
            or self.stored * self._value_bytes <= min(SMALL_FILES, self.resources.memory / 8)
        ):
            return self
        block = self.read(self.grain, 0, self.shape[self.grain])
        self.verify()
        matrix = as_csr(block) if isinstance(block, Compressed) else block
        source = (SparseSource if self.is_sparse else ArraySource)(
            matrix.T if self.grain else matrix, self.resources
        )
        source.stand_for(self)
        return source


def _joining_axis(shards: list[Shard]) -> int:
    """Rows; but columns for files like one genotype file for each chromosome."""
    if len(shards) == 1:
        return 0
    first, columns = shards[0], shards[0].identity(1)
    for shard in shards[1:]:
        if shard.missing != first.missing:
            raise ValueError(f"{shard.path} and {first.path} are of formats that cannot be joined.")
        if shard.identity(1) == columns or not shard.shape[0]:
            continue
        if first.missing is not None and len({other.identity(0) for other in shards}) == 1:
            return 1
        if shard.shape[1] != first.shape[1]:
            raise ValueError(
                f"{shard.path} has {shard.shape[1]} columns, but {first.path} has {first.shape[1]}."
            )
        raise ValueError(
            f"{shard.path} has other columns than {first.path}, or has them in another order."
        )
    return 0


def open_files(files: Files, resources: Resources, wanted: Array | None) -> Source:
    paths = expand(files.patterns)
    for path, count in Counter(map(os.path.abspath, paths)).most_common(1):
        if count > 1:
            raise ValueError(
                f"{path} is named {count} times, so its rows would count {count} times."
            )
    if any(glob.has_magic(pattern) for pattern in files.patterns):
        require_whole_set(paths)
    if files.client is not None:
        paths = [os.path.abspath(path) for path in paths]
    signatures = {path: signature(path) for path in paths}
    source = FileSource([open_shard(path, files, wanted) for path in paths], signatures, resources)
    if files.client is None:
        return source.loaded()
    from rgdfast._sources.remote import RemoteFiles

    return RemoteFiles(source, files.client)


def open_stored(array: Any, resources: Resources) -> Source:
    """An HDF5 or Zarr array that is open already, or a backed AnnData matrix."""
    from rgdfast._sources.files.hierarchies import Node, shard_of

    if type(array).__name__ == "AnnData":
        raise ValueError("Pass the AnnData's matrix, such as adata.X, or the path of its file.")
    element = getattr(array, "group", array)
    name = str(
        getattr(getattr(element, "file", None), "filename", None)
        or getattr(element, "store", "the array")
    )
    with reading(name):
        return FileSource([shard_of(Node(name, opened=element))], {}, resources).loaded()
