"""What one public call may use, and the only way in which it reads a table."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np

from rgdfast import _checks, _core
from rgdfast._checks import Array
from rgdfast._data.blocks import Block, length
from rgdfast._data.table import RemoteTable, Table
from rgdfast._errors import TooFewPasses
from rgdfast._runtime import costs, limits
from rgdfast._runtime.progress import Progress
from rgdfast._runtime.tasks import Rule, SumTree, Task, numbered
from rgdfast._runtime.team import Team

FEWEST_LINES_IN_A_PART = 32
FEWEST_LINES_IN_A_CALL = 1024


class Context:
    """Owns the threads, the memory budget, the progress bar and the count of passes."""

    passes: float = 0
    inputs: frozenset[str] = (
        frozenset()
    )  # the files that the call reads, which no output may replace
    _most_passes = math.inf  # solvers plan within it, but awkward columns can cost them a pass
    _cells = 0  # in one pass; until it is set, any table counts as the whole
    _aside: "Context | None" = None

    def __init__(self, n_threads: Any = None, memory: Any = None, progress: Any = False) -> None:
        self._threads = None if n_threads is None else _checks.integer("n_threads", n_threads)
        self.memory = limits.default_memory() if memory is None else limits.parse_bytes(memory)
        _checks.choice("progress", progress, ("auto", True, False))
        self._progress = Progress(automatic=progress == "auto") if progress else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress:
            self._progress.close()

    def aside(self) -> "Context":
        """The same limits, for work that is not a pass over the data."""
        if self._aside is None:
            self._aside = Context(self._threads, self.memory)
        return self._aside

    def note_inputs(self, *paths: str) -> None:
        self.inputs = self.inputs.union(paths)

    # Limits.

    def threads(self, bytes_each: float = 0) -> int:
        """When memory is short, fewer threads run. Half of it is left for the solver."""
        if self._threads is None:
            self._threads = limits.available_threads()
        fitting = int(self.memory / 2 / (bytes_each + 1))
        return max(1, min(self._threads, _core.MOST_THREADS, fitting))

    def core_threads(
        self, table: Table, axis: int, work_per_value: float, bytes_each: float
    ) -> int | None:
        """The threads for a pass that the core shares out, or None if reading has to be shared too."""
        reading = table.stored * table.access.read_work
        reading += table.shape[axis] * table.line_bytes(axis) * costs.WORK_TO_COPY_A_BYTE
        if table.access.is_remote or reading > costs.SERIAL_SHARE * table.stored * work_per_value:
            return None
        return self.threads(bytes_each)

    def require(self, size: float, purpose: str, advice: str) -> None:
        if size > self.memory:
            raise MemoryError(
                f"{purpose} needs {limits.format_bytes(size)}, but the memory limit is "
                f"{limits.format_bytes(self.memory)}. {advice}"
            )

    @property
    def block_bytes(self) -> int:
        return min(limits.BLOCK_BYTES, self.memory // 16)

    def lines_in_a_block(self, line_bytes: float) -> int:
        return limits.lines_within(self.block_bytes, line_bytes)

    def block_lines(self, table: Table, axis: int) -> int:
        """The most lines to read at once."""
        return min(max(table.shape[axis], 1), self.lines_in_a_block(table.line_bytes(axis)))

    # Counting passes.

    def count_reads_of(self, *tables: Table) -> None:
        """Starts the count. One pass reads all of these tables; a part counts as its share."""
        self.passes, self._cells = 0, sum(table.shape[0] * table.shape[1] for table in tables)

    def count(self, passes: float) -> None:
        self.passes += passes
        if self.passes % 1:  # so that the shares of one pass add up to it exactly
            self.passes = round(self.passes, 12)
        if self.passes > self._most_passes + 1e-6:
            reason = "the columns were far from the first guess, and had to be measured again"
            raise TooFewPasses(self._most_passes, reason)

    @contextmanager
    def limited_to(self, passes: float) -> Iterator[None]:
        """Within it, a pass beyond these raises an error."""
        before, self._most_passes = self._most_passes, passes
        try:
            yield
        finally:
            self._most_passes = before

    def begin_pass(self, table: Table, axis: int, lines: int | None = None) -> None:
        """Counts a read of all of the table's lines, or of this many."""
        lines = table.shape[axis] if lines is None else lines
        cells = self._cells or table.shape[0] * table.shape[1] or 1
        self.count(lines * table.shape[1 - axis] / cells)
        if self._progress:
            self._progress.begin(self.passes, lines)

    def advance(self, lines: int) -> None:
        if self._progress:
            self._progress.advance(lines)

    # Passes.

    def scan(
        self, table: Table, axis: int = 0, lines: int | None = None
    ) -> Iterator[tuple[int, Block]]:
        """Every block in order, of at most `lines`, after the number of its first line."""
        self.begin_pass(table, axis)
        step = min(lines or math.inf, self.block_lines(table, axis))
        for first, block in numbered(table.blocks(axis, 0, table.shape[axis], int(step)), 0):
            yield first, block
            self.advance(length(block))
        table.verify()

    def map(self, table: Table, axis: int, rule: Rule, out: Any) -> None:
        """Sets `out`'s rows to the rule's result for each line, in no order."""
        if not (isinstance(table, RemoteTable) and axis == table.access.axis):
            self.reduce(table, axis, _Mapping(rule, out))
            return
        from rgdfast._runtime import cluster

        self.begin_pass(table, axis)
        for first, result in numbered(cluster.results(table, rule, self.block_bytes), 0):
            out[first : first + length(result)] = result
            self.advance(length(result))
        table.verify()

    def reduce(self, table: Table, axis: int, task: Task) -> list[Array]:
        """Sums a task over all lines. The bits depend on neither the threads nor the processors."""
        self.begin_pass(table, axis)
        if isinstance(table, RemoteTable) and axis == table.access.axis:
            from rgdfast._runtime import cluster

            total = cluster.reduce(table, task, self.block_bytes)
            self.advance(table.shape[axis])
        else:
            total = self._reduce_here(table, axis, task)
        table.verify()
        return total

    def _reduce_here(self, table: Table, axis: int, task: Task) -> list[Array]:
        lines, work = table.shape[axis], table.stored * task.work_per_value
        if getattr(task, "threads", None):
            parts, calls = 1, math.ceil(work / costs.WORK_PER_SHARED_CALL)
        else:
            parts = costs.count_parts(
                work, task.sums_bytes, hasattr(task, "triangles"), self.memory
            )
            parts = min(parts, math.ceil(lines / FEWEST_LINES_IN_A_PART) or 1)
            calls = math.ceil(work / costs.WORK_PER_CALL / parts)
        step = max(math.ceil(lines / parts / (calls or 1)), FEWEST_LINES_IN_A_CALL)
        step = min(step, self.block_lines(table, axis))
        if parts > 1:
            return self._reduce_in_parts(table, axis, task, parts, step)
        total = task.zeros()
        for first, block in numbered(table.blocks(axis, 0, lines, step), 0):
            task.add(block, first, total)
            self.advance(length(block))
        return total

    def _reduce_in_parts(
        self, table: Table, axis: int, task: Task, parts: int, step: int
    ) -> list[Array]:
        cuts, team, tree = table.cuts(axis, parts), Team(parts), SumTree(task, parts)

        def work_on_parts() -> None:
            for part in team.parts:
                sums, blocks = tree.zeros(), table.blocks(axis, cuts[part], cuts[part + 1], step)
                for first, block in numbered(blocks, cuts[part]):
                    team.checkpoint()
                    task.add(block, first, sums)
                    self.advance(length(block))
                tree.add(part, sums)

        # Each thread holds its sums, and the block that it reads beside the one that it multiplies.
        bytes_each = 2 * task.sums_bytes + 1.5 * step * table.line_bytes(axis)
        bytes_each += table.access.buffer_bytes
        team.run(work_on_parts, min(parts, self.threads(bytes_each)))
        return tree.total


class _Mapping(NamedTuple):
    rule: Rule
    out: Any
    sums_bytes: int = 0

    @property
    def work_per_value(self) -> float:
        return self.rule.work_per_value

    @property
    def threads(self) -> int | None:
        return getattr(self.rule, "threads", None)

    def zeros(self) -> list[Array]:
        return []

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        place = slice(first, first + length(block))
        room = self.out[place] if isinstance(self.out, np.ndarray) else None
        result = self.rule(block, first, room)
        if result is not room:
            self.out[place] = result
