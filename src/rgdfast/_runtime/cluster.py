"""Work that Dask runs. Our kernels go to the data, one thread to a task, and small sums come back."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype, optional
from rgdfast._data.blocks import Block
from rgdfast._data.dask_arrays import dask, table_of_chunk
from rgdfast._data.table import RemoteTable, Table
from rgdfast._runtime.limits import BLOCK_BYTES, lines_within
from rgdfast._runtime.tasks import Rule, Task, merge_sums, numbered

FAN_IN = 8  # of the tree that merges sums
WAVE = 64  # tasks whose results are held at once


class _Opaque:
    """Keeps Dask from looking inside a task or a rule, and rebuilding it."""

    def __init__(self, job: Any, block_bytes: int) -> None:
        self.job, self.block_bytes = job, block_bytes

    def blocks(self, piece: Any, axis: int, start: int, stop: int) -> Iterator[tuple[int, Block]]:
        """A piece is the whole of a table on disk, or just these rows in memory."""
        is_whole = isinstance(piece, Table)
        table = piece if is_whole else table_of_chunk(piece)
        if not is_whole and table.shape[0] != stop - start:
            raise ValueError(
                f"The chunk at row {start} has {table.shape[0]} rows, not the {stop - start} declared."
            )
        own = (start, stop) if is_whole else (0, stop - start)
        step = lines_within(self.block_bytes, table.line_bytes(axis))
        return numbered(table.blocks(axis, *own, step), start)


def _sum(task: _Opaque, *lines: Any) -> list[Array]:
    sums = task.job.zeros()
    for first, block in task.blocks(*lines):
        task.job.add(block, first, sums)
    return sums


def _merge(task: _Opaque, *parts: list[Array]) -> list[Array]:
    total = [np.array(array, FLOAT64) for array in parts[0]]  # a retried task needs its inputs
    for sums in parts[1:]:
        merge_sums(task.job, total, sums)
    return total


def _apply(rule: _Opaque, *lines: Any) -> Array:
    return np.concatenate([rule.job(block, first) for first, block in rule.blocks(*lines)])


def _shared(job: Task | Rule, block_bytes: int) -> Any:
    """Sent to each worker once."""
    return dask.delayed(_Opaque(job, block_bytes), traverse=False)


def _delayed(function: Any, shared: Any, table: RemoteTable) -> list[Any]:
    call, axis = dask.delayed(function), table.access.axis
    return [call(shared, piece, axis, start, stop) for piece, start, stop in table.pieces()]


def reduce(table: RemoteTable, task: Task, block_bytes: int) -> list[Array]:
    shared = _shared(task, block_bytes)
    level = _delayed(_sum, shared, table)
    while len(level) > 1:
        groups = (level[first : first + FAN_IN] for first in range(0, len(level), FAN_IN))
        level = [dask.delayed(_merge)(shared, *group) for group in groups]
    return [np.array(array) for array in level[0].compute(scheduler=table.scheduler)]


def results(table: RemoteTable, rule: Rule, block_bytes: int) -> Iterator[Array]:
    """The rule's results for each piece, in order."""
    jobs = _delayed(_apply, _shared(rule, block_bytes), table)
    for first in range(0, len(jobs), WAVE):
        yield from dask.compute(*jobs[first : first + WAVE], scheduler=table.scheduler)


def lazily(table: RemoteTable, rule: Rule, columns: int, dtype: Dtype) -> Any:
    """The rule's results, as a Dask array."""
    arrays = optional("dask.array", "dask")
    jobs = zip(_delayed(_apply, _shared(rule, BLOCK_BYTES), table), table.pieces(), strict=True)
    chunks = [
        arrays.from_delayed(job, (stop - start, columns), dtype) for job, (_, start, stop) in jobs
    ]
    return arrays.concatenate(chunks)
