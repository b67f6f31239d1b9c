"""Work that Dask runs. Our kernels go to the data, one thread to a task, and small sums come back."""

import bisect
import itertools
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array, Dtype, optional
from rgdfast._runtime.resources import Resources
from rgdfast._sources.blocks import Block, across, length, stitch
from rgdfast._sources.faults import refuse_non_finite
from rgdfast._sources.opening import open_source
from rgdfast._sources.passes import NotFinite
from rgdfast._sources.source import Rule, Source, Task, merge_sums

dask = optional("dask", "dask")
FAN_IN = 8
TASK_BYTES = 128 << 20


def _local(piece: Any) -> Source:
    if isinstance(piece, Source):
        return piece
    matrix = piece.tocsr() if hasattr(piece, "tocsr") else piece
    return open_source(matrix, Resources(1), "A chunk", may_be_empty=True)


def _blocks(piece: Any, axis: int, start: int, stop: int) -> Iterator[tuple[int, Block]]:
    """A piece is the whole of a source on disk, or just these rows in memory."""
    source = _local(piece)
    if source is piece:
        return source.blocks(axis, start, stop, source.block_lines(axis))
    if source.shape[0] != stop - start:
        raise ValueError(
            f"The chunk at row {start} has {source.shape[0]} rows, not the {stop - start} declared."
        )
    return ((start + first, block) for first, block in source.scan())


def _sum(task: Task, piece: Any, axis: int, start: int, stop: int) -> list[Array]:
    sums = task.zeros()
    for first, block in _blocks(piece, axis, start, stop):
        task.add(block, first, sums)
    return sums


def _merge(*parts: list[Array]) -> list[Array]:
    total = [np.array(array) for array in parts[0]]  # a retried task must find its inputs unchanged
    for sums in parts[1:]:
        merge_sums(total, sums, widen=True)
    return total


def _apply(rule: Rule, piece: Any, axis: int, start: int, stop: int) -> Array:
    return np.concatenate(
        [rule(block, first) for first, block in _blocks(piece, axis, start, stop)]
    )


def _scores(
    rule: Rule, piece: Any, axis: int, start: int, stop: int, dtype: Dtype, missing: float | None
) -> Array:
    try:
        return _apply(rule, piece, axis, start, stop).astype(dtype, copy=False)
    except NotFinite:
        source = _local(piece)
        source.locate = lambda row, column: ("X", start + row, column)  # type: ignore[method-assign]
        refuse_non_finite(source, missing)
        raise ValueError(
            f"The scores of rows {start} to {stop} are too large for {dtype}."
        ) from None


class RemoteSource(Source):
    is_remote = True
    grain: int
    scheduler: Any = None

    @abstractmethod
    def pieces(self) -> list[tuple[Any, int, int]]:
        """Something for a worker to read, and its first and last lines."""

    def _delayed(self, function: Any, job: Any, *rest: Any) -> list[Any]:
        shared = dask.delayed(job, traverse=False)  # sent to each worker once
        call = dask.delayed(function)
        return [
            call(shared, piece, self.grain, start, stop, *rest)
            for piece, start, stop in self.pieces()
        ]

    def reduce(self, axis: int, task: Task) -> list[Array]:
        if axis != self.grain:
            return super().reduce(axis, task)
        self.begin_pass(self.shape[axis])
        level = self._delayed(_sum, _Opaque(task))
        while len(level) > 1:
            level = [
                dask.delayed(_merge)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)
            ]
        total = level[0].compute(scheduler=self.scheduler)
        self.advance(self.shape[axis])
        self.verify()
        return [np.array(array) for array in total]

    def map(self, axis: int, rule: Rule, out: Any) -> None:
        self.begin_pass(self.shape[axis])
        jobs = list(zip(self._delayed(_apply, _Opaque(rule)), self.pieces(), strict=True))
        for first in range(0, len(jobs), 64):
            wave = jobs[first : first + 64]
            results = dask.compute(*(job for job, _ in wave), scheduler=self.scheduler)
            for result, (_, (_, start, stop)) in zip(results, wave, strict=True):
                out[start:stop] = result
                self.advance(stop - start)
        self.verify()


class _Opaque:
    """Keeps Dask from looking inside a task or a rule, and rebuilding it."""

    def __init__(self, job: Any) -> None:
        self._job = job

    def zeros(self) -> list[Array]:
        return self._job.zeros()

    def add(self, *arguments: Any) -> None:
        self._job.add(*arguments)

    def __call__(self, *arguments: Any) -> Array:
        return self._job(*arguments)


class DaskSource(RemoteSource):
    grain = 0

    def __init__(self, array: Any, resources: Resources) -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        super().__init__((int(array.shape[0]), int(array.shape[1])), array.dtype, resources)
        self.is_sparse = hasattr(array._meta, "tocsr")
        if len(array.chunks[1]) > 1:
            rows = (
                -1
                if self.is_sparse
                else max(1, TASK_BYTES // (self.shape[1] * self.dtype.itemsize))
            )
            array = array.rechunk(
                {0: array.chunks[0] if rows < 0 or max(array.chunks[0]) <= rows else rows, 1: -1}
            )
        self.array, self.read_work = array, 100.0 * self.dtype.itemsize
        self._bounds = [0, *itertools.accumulate(map(int, array.chunks[0]))]
        self._chunks, self._last = array.to_delayed().ravel(), (-1, self)
        if self.is_sparse and all(self.shape):  # a guess, for the choice of route alone
            first = self._chunk(bisect.bisect_right(self._bounds, 0) - 1)
            self.stored = 1 + first.stored * self.shape[0] // first.shape[0]

    def pieces(self) -> list[tuple[Any, int, int]]:
        spans = zip(self._chunks, self._bounds, self._bounds[1:], strict=False)
        return [(chunk, start, stop) for chunk, start, stop in spans if stop > start]

    def _chunk(self, index: int) -> Source:
        last: tuple[int, Source] = self._last
        if last[0] != index:
            self._last = last = index, _local(self._chunks[index].compute())  # type: ignore[assignment]
        return last[1]

    def read(self, axis: int, start: int, stop: int) -> Block:
        if axis:
            return stitch([across(self.read(0, a, b), start, stop) for _, a, b in self.pieces()], 1)
        pieces = []
        for index in range(
            bisect.bisect_right(self._bounds, start) - 1, bisect.bisect_left(self._bounds, stop)
        ):
            base, end = self._bounds[index : index + 2]
            pieces.append(
                self._chunk(index).read(0, max(start, base) - base, min(stop, end) - base)
            )
        return stitch([piece for piece in pieces if length(piece)], 0)

    def sample(self, rows: int) -> Array:
        return super().sample(rows) if self.is_sparse else np.asarray(self.array[:rows].compute())

    def block_lines(self, axis: int) -> int:
        return self.lines_in_bytes(self.dtype.itemsize * self.stored / max(self.shape[axis], 1) / 4)

    def beside(self, other: Source) -> Source | None:
        if not isinstance(other, DaskSource) or self.is_sparse or other.is_sparse:
            return None
        return DaskSource(
            optional("dask.array", "dask").hstack([self.array, other.array]), self.resources
        )

    def lazily(self, rule: Rule, columns: int, dtype: Dtype, missing: float | None) -> Any:
        arrays = optional("dask.array", "dask")
        jobs = zip(
            self._delayed(_scores, _Opaque(rule), dtype, missing), self.pieces(), strict=True
        )
        return arrays.concatenate(
            [
                arrays.from_delayed(job, (stop - start, columns), dtype)
                for job, (_, start, stop) in jobs
            ]
        )


class RemoteFiles(RemoteSource):
    def __init__(self, files: Source, client: Any) -> None:
        super().__init__(files.shape, files.dtype, files.resources)
        self.stand_for(files)
        for name in "grain is_sparse stored read_work block_lines blocks verify".split():
            setattr(self, name, getattr(files, name))
        self._files, self.scheduler = files, client

    def read(self, axis: int, start: int, stop: int) -> Block:
        return self._files.read(axis, start, stop)

    def pieces(self) -> list[tuple[Any, int, int]]:
        parts = max(len(self.paths), -(-self.stored * self.dtype.itemsize // TASK_BYTES))
        files = dask.delayed(self._files, traverse=False)
        cuts = self._files.cuts(self.grain, parts)
        return [(files, start, stop) for start, stop in itertools.pairwise(cuts) if stop > start]
