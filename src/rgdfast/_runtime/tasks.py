"""The two kinds of work in a pass, whether threads or a cluster run it."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import Block, length


class Task(Protocol):
    """Something summed over lines, in any grouping.

    It may have `maxima`: the places in its list of arrays that keep the largest value instead;
    and `triangles`: those of float64 squares that count only on and below the diagonal.
    If it has `threads`, it shares out each block by itself.
    """

    @property
    def work_per_value(self) -> float: ...

    @property
    def sums_bytes(self) -> int: ...

    def zeros(self) -> list[Array]: ...

    def add(self, block: Block, first: int, sums: list[Array]) -> None: ...


class Rule(Protocol):
    """Something worked out for each line by itself."""

    @property
    def work_per_value(self) -> float: ...

    def __call__(self, block: Block, first: int, room: Array | None = None) -> Array:
        """The result, which is `room` if it could be written there."""


def numbered(blocks: Iterable[Block], first: int) -> Iterator[tuple[int, Block]]:
    """Each block, after the number of its first line."""
    for block in blocks:
        yield first, block
        first += length(block)


def merge_sums(task: Task, total: list[Array], sums: list[Array], widen: bool) -> None:
    for index, partial in enumerate(sums):
        if widen and total[index].dtype != FLOAT64:
            total[index] = total[index].astype(FLOAT64)
        if index in getattr(task, "triangles", ()):
            _core.add_lower(total[index], partial)
            continue
        merge = np.maximum if index in getattr(task, "maxima", ()) else np.add
        merge(total[index], partial, out=total[index])


def clear_sums(task: Task, sums: list[Array]) -> None:
    for index, partial in enumerate(sums):
        if index in getattr(task, "triangles", ()):
            _core.clear_lower(partial)
        else:
            partial.fill(0)
