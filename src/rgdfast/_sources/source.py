"""A source hands out blocks of lines: rows along axis 0, columns along axis 1."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._runtime.limits import PROCESSORS
from rgdfast._runtime.resources import Resources
from rgdfast._runtime.team import Team
from rgdfast._sources.blocks import Block, length, to_dense

# Work is counted in float32 multiply-adds, of which a core does about 1e11 a second.
WORK_PER_CALL = 5e9  # between two looks at Ctrl-C
WORK_TO_START_A_PART = 5e6
WORK_TO_MERGE_A_BYTE = 30
BLOCK_BYTES = 16 << 20  # for storage that has to be copied to be read
DESCRIPTION = "label names missing rounding paths parts left_out row_labels locate".split()


class Task(Protocol):
    """Something summed over lines, in any grouping."""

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


def precision_for(*dtypes: Dtype) -> Dtype:
    """The narrower of float32 and float64 that holds every value."""
    for dtype in dtypes:
        if dtype.itemsize > (4 if dtype.kind == "f" else 2):
            return FLOAT64
    return FLOAT32


@functools.cache
def rounding_of(dtype: Dtype) -> float:
    """The relative spacing of a dtype's values, once they are in float64."""
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else EPS[FLOAT64]


class Source(ABC):
    grain: int | None = None  # the only axis along which reading is cheap, if there is one
    is_sparse = False
    is_remote = False  # whether other processes do the work
    missing: float | None = None  # a code that the storage itself reserves
    read_work = 0.0  # to fetch each stored value
    paths: tuple[str, ...] = ()
    names: Array | None = None
    left_out: tuple[str, ...] = ()  # a table's other columns
    row_labels: Callable[[], tuple[str, Array] | None] | None = None
    label = "X"
    most_passes = math.inf  # solvers plan within it, but awkward columns can cost them a pass
    parts: tuple["Source", ...] = ()  # what this is made of, for error messages
    whole: "Source | None" = None  # what this is a part of, for error messages

    def __init__(self, shape: tuple[int, int], dtype: Dtype, resources: Resources) -> None:
        self.shape, self.dtype, self.resources = shape, dtype, resources
        self.stored = shape[0] * shape[1]
        self.rounding: float | Array = rounding_of(dtype)
        self.passes: float = 0

    @abstractmethod
    def read(self, axis: int, start: int, stop: int) -> Block:
        """Lines start..stop, as the rows of a block."""

    def block_lines(self, axis: int) -> int:
        """The most lines to read at once."""
        return self.shape[axis]

    def lines_in_bytes(self, line_bytes: float) -> int:
        budget = min(BLOCK_BYTES, self.resources.memory // 16)
        return max(1, int(budget / max(line_bytes, 1)))

    def cuts(self, axis: int, parts: int) -> list[int]:
        """The bounds of `parts` runs of lines that cost about the same."""
        return [self.shape[axis] * part // parts for part in range(parts + 1)]

    def sample(self, rows: int) -> Array:
        """About this many rows, as a dense array."""
        dense = self.densified()
        return dense.read(0, 0, min(rows, self.shape[0], dense.block_lines(0)))  # type: ignore[return-value]

    def densified(self) -> "Source":
        """The same data, read as dense blocks."""
        return DensifiedSource(self) if self.is_sparse else self

    def beside(self, other: "Source") -> "Source | None":
        """Both sources' columns, where there is a better way than reading them here."""
        return None

    def locate(self, row: int, column: int) -> tuple[str, int, int]:
        """What holds a cell, and its place there."""
        return self.label, row, column

    def stand_for(self, other: "Source") -> None:
        """Takes on what is known of the same table, held in another way."""
        for name in DESCRIPTION:
            setattr(self, name, getattr(other, name))

    def verify(self) -> None:  # noqa: B027
        """Raises an error if the data is no longer what was opened."""

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[tuple[int, Block]]:
        """Lines start..stop in order, at most `step` at a time, each block with its first's number."""
        for first in range(start, stop, step):
            yield first, self.read(axis, first, min(first + step, stop))

    def scan(self, axis: int = 0, lines: int | None = None) -> Iterator[tuple[int, Block]]:
        """One pass, in order."""
        self.begin_pass(self.shape[axis])
        step = max(1, min(lines or self.shape[axis], self.block_lines(axis)))
        for first, block in self.blocks(axis, 0, self.shape[axis], step):
            yield first, block
            self.advance(length(block))
        self.verify()

    def map(self, axis: int, rule: Rule, out: Any) -> None:
        """Sets `out`'s rows to the rule's result for each line, in no order."""
        self.reduce(axis, _Mapping(rule, out))

    def reduce(self, axis: int, task: Task) -> list[Array]:
        """Sums a task over all lines. The bits do not depend on the number of threads."""
        self.begin_pass(self.shape[axis])
        work = self.stored * task.work_per_value
        lines = self.shape[axis]
        parts = min(_count_parts(work, task.sums_bytes), math.ceil(lines / 32))
        total = task.zeros()
        if (
            parts == 1
            and work <= WORK_PER_CALL
            and lines <= self.block_lines(axis)
            and not self.paths
        ):
            task.add(self.read(axis, 0, lines), 0, total)
            self.advance(lines)
            return total

        calls = math.ceil(work / parts / WORK_PER_CALL)
        step = min(self.block_lines(axis), max(math.ceil(lines / parts / calls), 1024))
        cuts, team = self.cuts(axis, parts), Team(parts)

        def work_on_parts() -> None:
            own = None
            for part in team.parts:
                if part and own:
                    for partial in own:
                        partial.fill(0)
                elif part:
                    own = task.zeros()
                sums = own if part and own else total
                for first, block in self.blocks(axis, cuts[part], cuts[part + 1], step):
                    team.checkpoint()
                    task.add(block, first, sums)
                    self.advance(length(block))
                if total:
                    with team.in_turn(part):
                        if part:
                            merge_sums(total, sums, widen=parts > 2)

        team.run(
            work_on_parts,
            min(parts, self.resources.threads(2 * task.sums_bytes + self._block_bytes(axis))),
        )
        self.verify()
        return total

    def _block_bytes(self, axis: int) -> float:
        share = self.block_lines(axis) / self.shape[axis] if self.read_work else 0
        return 3 * self.dtype.itemsize * self.stored * share

    def begin_pass(self, lines: int, share: float = 1) -> None:
        self.passes = round(self.passes + share, 12)
        if self.passes > self.most_passes + 1e-6:
            raise ValueError(
                f"max_passes={self.most_passes:g} is too few to give any answer here: the columns' "
                "means or sizes were far from the first guess, and had to be measured again."
            )
        if self.resources.progress:
            self.resources.progress.begin(self.passes, lines)

    def advance(self, lines: int) -> None:
        if self.resources.progress:
            self.resources.progress.advance(lines)


class DensifiedSource(Source):
    """A sparse source, expanded one block at a time."""

    def __init__(self, sparse: Source) -> None:
        super().__init__(sparse.shape, sparse.dtype, sparse.resources)
        self.stand_for(sparse)
        self._sparse = sparse
        self.read_work = sparse.read_work * sparse.stored / max(self.stored, 1)

    def read(self, axis: int, start: int, stop: int) -> Array:
        return to_dense(self._sparse.read(axis, start, stop))

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[tuple[int, Block]]:
        return (
            (first, to_dense(block))
            for first, block in self._sparse.blocks(axis, start, stop, step)
        )

    def cuts(self, axis: int, parts: int) -> list[int]:
        return self._sparse.cuts(axis, parts)

    def verify(self) -> None:
        self._sparse.verify()

    def block_lines(self, axis: int) -> int:
        lines = self.lines_in_bytes(self.shape[1 - axis] * self.dtype.itemsize)
        return min(lines, self._sparse.block_lines(axis))


def _count_parts(work: float, sums_bytes: int) -> int:
    """Enough parts for every processor, and more, to even the load, while they cost under 2%."""
    affordable = work / (WORK_TO_START_A_PART + WORK_TO_MERGE_A_BYTE * sums_bytes)
    rounds = max(1, min(int(affordable / 50 / PROCESSORS), 8))
    return max(1, min(rounds * PROCESSORS, int(affordable / 2)))


def merge_sums(total: list[Array], sums: list[Array], widen: bool) -> None:
    for index, partial in enumerate(sums):
        if widen and total[index].dtype != FLOAT64:
            total[index] = total[index].astype(FLOAT64)
        total[index] += partial


class _Mapping(NamedTuple):
    rule: Rule
    out: Any
    sums_bytes: int = 0

    @property
    def work_per_value(self) -> float:
        return self.rule.work_per_value

    def zeros(self) -> list[Array]:
        return []

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        place = slice(first, first + length(block))
        room = self.out[place] if isinstance(self.out, np.ndarray) else None
        result = self.rule(block, first, room)
        if result is not room:
            self.out[place] = result
