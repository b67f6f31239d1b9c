"""Two views of the same rows, side by side."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._sources.blocks import Beside, Block, stitch, to_dense
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.source import Source


def require_same_rows(first: Source, second: Source) -> None:
    if first.shape[0] != second.shape[0]:
        raise ValueError(
            f"The views have inconsistent numbers of samples: {first.label} has {first.shape[0]} "
            f"rows, and {second.label} has {second.shape[0]}."
        )


def require_same_order(first: Source, second: Source) -> None:
    """Rows are paired by position, so the same labels in another order are a mistake."""
    if first.row_labels and second.row_labels and first.shape[0] <= 10**6:
        ours, theirs = first.row_labels(), second.row_labels()
        if (
            ours
            and theirs
            and (odd := np.flatnonzero(ours[1] != theirs[1])).size
            and sorted(ours[1]) == sorted(theirs[1])
        ):
            row = odd[0]
            raise ValueError(
                f"The views list their rows in different orders: row {row} is {ours[1][row]!r} in "
                f"{first.label}, but {theirs[1][row]!r} in {second.label}. Sort them alike."
            )


class JoinedSource(Source):
    grain = 0

    def __init__(self, first: Source, second: Source) -> None:
        require_same_rows(first, second)
        shape = first.shape[0], first.shape[1] + second.shape[1]
        super().__init__(shape, np.result_type(first.dtype, second.dtype), first.resources)
        self.parts = first, second
        self.rounding = np.concatenate(
            [np.broadcast_to(p.rounding, p.shape[1]) for p in self.parts]
        )
        self.read_work = max(first.read_work, second.read_work)
        self.is_sparse = first.is_sparse and second.is_sparse
        if self.is_sparse:
            self.stored = first.stored + second.stored

    def read(self, axis: int, start: int, stop: int) -> Block:
        return stitch([part.read(0, start, stop) for part in self.parts], axis=1)

    def block_lines(self, axis: int) -> int:
        row_bytes = (
            self.stored / max(self.shape[0], 1) * (self.dtype.itemsize + 24 * self.is_sparse)
        )
        own = max(min(1024, self.lines_in_bytes(row_bytes)), self.lines_in_bytes(4 * row_bytes))
        return min(own, *(part.block_lines(0) for part in self.parts))

    def verify(self) -> None:
        for part in self.parts:
            part.verify()


class JoinedArrays(JoinedSource):
    """For `reduce` alone, since only the kernels take its blocks."""

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[tuple[int, Any]]:
        left, right = (part.blocks(axis, start, stop, step) for part in self.parts)
        for (first, ours), (_, theirs) in zip(left, right, strict=True):
            yield first, Beside(to_dense(ours), to_dense(theirs))

    def block_lines(self, axis: int) -> int:
        return self.shape[axis]


def join(first: Source, second: Source, to_reduce: bool = False) -> Source:
    """On the workers, if both views are there."""
    in_place = to_reduce and isinstance(first, ArraySource) and isinstance(second, ArraySource)
    joined = (JoinedArrays if in_place else JoinedSource)(first, second)
    require_same_order(first, second)
    remote = first.beside(second)
    if remote is not None:
        remote.parts, remote.rounding = joined.parts, joined.rounding
    return remote or joined
