"""The two kinds of work in a pass, whether threads or a cluster run it."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._data.blocks import Block, length


class Task(Protocol):
    """Something summed over lines, in any grouping.

    It may have `maxima`: the places in its list of arrays that keep the largest value instead;
    and `triangles`: those of float64 squares that count only on and below the diagonal.
    If it has `threads`, as a rule may too, the core shares out each block among that many.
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


def merge_sums(task: Task, total: list[Array], sums: list[Array]) -> None:
    for index, partial in enumerate(sums):
        if index in getattr(task, "triangles", ()):
            _core.add_lower(total[index], partial)
            continue
        merge = np.maximum if index in getattr(task, "maxima", ()) else np.add
        merge(total[index], partial, out=total[index])


class SumTree:
    """Adds up the parts' sums in pairs, then those in pairs, and so on.

    Whoever finishes the later of a pair does the adding, so nobody waits. a + b has the bits of b + a.
    """

    total: list[Array]  # once every part has been added

    def __init__(self, task: Task, parts: int) -> None:
        self._task, self._parts = task, parts
        self._waiting: dict[tuple[int, int], list[Array]] = {}  # under each pair's level and number
        self._spare: list[list[Array]] = []

    def zeros(self) -> list[Array]:
        try:
            sums = self._spare.pop()
        except IndexError:
            return self._task.zeros()
        for index, partial in enumerate(sums):
            if index in getattr(self._task, "triangles", ()):
                _core.clear_lower(partial)
            else:
                partial.fill(0)
        return sums

    def add(self, part: int, sums: list[Array]) -> None:
        for level in range((self._parts - 1).bit_length()):
            number = part >> level
            sibling = number ^ 1
            if sibling << level >= self._parts:
                continue
            pair = level, number // 2
            if self._waiting.setdefault(pair, sums) is sums:  # one atomic step
                return
            earlier = self._waiting.pop(pair)
            merge_sums(self._task, sums, earlier)
            self._spare.append(earlier)
        self.total = sums
