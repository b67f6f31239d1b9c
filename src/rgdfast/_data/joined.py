"""Tables joined end to end along either axis: a set of shards, or two views of the same rows."""

import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, stitch, to_dense
from rgdfast._data.table import (
    Access,
    Labels,
    Schema,
    Table,
    common_dtype,
    in_steps,
    overlaps,
    spans,
)
from rgdfast._data.views import View
from rgdfast._errors import InputError, Place

SOURCE = "source"  # the annotation that says which of the joined inputs a row came from

CROSSING_SHARE = 1 / 8  # of the memory, for lines that are gathered across the way they are stored
MOST_CROSSINGS = 8  # in a pass, if memory allows, since each reads a whole shard


def crossing_step(table: Table, axis: int, step: int, spare_bytes: float) -> int:
    """The lines to gather at once, when each gathering reads everything."""
    fitting = int(spare_bytes / max(2 * Table.line_bytes(table, axis), 1))
    return max(step, min(math.ceil(table.shape[axis] / MOST_CROSSINGS), fitting))


def _end_to_end(arrays: Sequence[Array | None]) -> Array | None:
    """None unless every part has one."""
    known = [array for array in arrays if array is not None]
    return np.concatenate(known) if len(known) == len(arrays) else None


class Sample(View):
    """One of the inputs that are joined. Its rows' SOURCE is its name, unless they have their own."""

    def __init__(self, base: Table, source: str, schema: Schema | None = None) -> None:
        super().__init__(base, schema or base.schema, base.access)
        self.source = source

    def annotation(self, axis: int, name: str) -> Array | None:
        values = self.base.annotation(axis, name)
        if values is None and (axis, name) == (0, SOURCE):
            return np.array([self.source], object).repeat(self.shape[0])
        return values


class Joined(Table):
    def __init__(self, parts: Sequence[Table], axis: int, spare_bytes: float = 0) -> None:
        self.parts, self.axis, self._spare_bytes = parts, axis, spare_bytes
        self._bounds = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
        is_sparse = all(part.is_sparse for part in parts)
        schema = self._joined_schema()
        stored = sum(part.stored for part in parts) if is_sparse else math.prod(schema.shape)
        read_work = max(part.access.read_work for part in parts)
        buffer_bytes = max(part.access.buffer_bytes for part in parts)
        access = Access(stored, axis, is_sparse, read_work, buffer_bytes=buffer_bytes)
        if all(part.access.is_packed and part.access.axis == 1 for part in parts):
            access = access._replace(axis=1, is_packed=True)  # even files of different people
        super().__init__(schema, access)

    def _joined_schema(self) -> Schema:
        first, schemas = self.parts[0].schema, [part.schema for part in self.parts]
        common = first._replace(
            dtype=common_dtype([schema.dtype for schema in schemas]),
            paths=tuple(path for schema in schemas for path in schema.paths),
            log_base=next((schema.log_base for schema in schemas if schema.log_base), None),
        )
        if self.axis == 0:
            coarsest = functools.reduce(np.maximum, (schema.spacing for schema in schemas))
            return common._replace(shape=(self._bounds[-1], first.shape[1]), spacing=coarsest)
        return common._replace(
            shape=(first.shape[0], self._bounds[-1]),
            spacing=np.concatenate([np.broadcast_to(s.spacing, s.shape[1]) for s in schemas]),
            names=_end_to_end([schema.names for schema in schemas]),
            variants=_end_to_end([schema.variants for schema in schemas]),
        )

    def _part_at(self, line: int) -> int:
        return bisect.bisect_right(self._bounds, line) - 1

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        if axis == self.axis:
            blocks = self._one_after_another(start, stop, step)
        else:
            blocks = self._side_by_side(axis, start, stop, step)
        return blocks if self.is_sparse or self.access.is_packed else map(to_dense, blocks)

    def _one_after_another(self, start: int, stop: int, step: int) -> Iterator[Block]:
        for index, first, last in overlaps(self._bounds, start, stop):
            yield from self.parts[index].blocks(self.axis, first, last, step)

    def _side_by_side(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        is_cheap = all(part.access.crosses or part.access.axis == axis for part in self.parts)
        stride = step if is_cheap else crossing_step(self, axis, step, self._spare_bytes)
        for lines in spans(start, stop, stride):
            whole = stitch([part.read(axis, lines.start, lines.stop) for part in self.parts], 1)
            yield from in_steps(whole, step)

    def cuts(self, axis: int, parts: int) -> list[int]:
        cuts = super().cuts(axis, parts)
        if axis == self.axis:
            for number, cut in enumerate(cuts[1:-1], 1):
                index = self._part_at(cut)
                base = self._bounds[index]
                cuts[number] = base + nearest_start(self.parts[index], axis, cut - base)
        return cuts

    def row_labels(self) -> Labels | None:
        found = [part.row_labels() for part in (self.parts[:1] if self.axis else self.parts)]
        known = [labels for labels in found if labels is not None]
        return Labels.end_to_end(known) if len(known) == len(found) else None

    def label_blocks(self, step: int) -> Iterator[Labels]:
        parts = self.parts[:1] if self.axis else self.parts
        if all(next(part.label_blocks(1), None) for part in parts):
            for part in parts:
                yield from part.label_blocks(step)

    def annotation(self, axis: int, name: str) -> Array | None:
        found = [part.annotation(axis, name) for part in self.parts]
        if axis == self.axis:
            return _end_to_end(found)
        known = [values for values in found if values is not None]
        if any(not np.array_equal(own.astype(str), known[0].astype(str)) for own in known[1:]):
            hint = (
                "Choose the genes from all of them, with rf.select.VariableGenes." if axis else ""
            )
            raise InputError(f"The samples differ in {name!r}.", hint, "mismatch")
        return known[0] if known else None

    def locate(self, row: int, column: int) -> Place:
        cell = [row, column]
        index = self._part_at(cell[self.axis])
        cell[self.axis] -= self._bounds[index]
        return self.parts[index].locate(*cell)

    def verify(self) -> None:
        for part in self.parts:
            part.verify()


def nearest_start(table: Table, axis: int, line: int) -> int:
    """The nearest line at which reading can start without decoding what comes before."""
    access = table.access
    starts = access.starts
    if axis != access.axis:
        starts = None if access.crosses else (0,)
    if starts is None:
        return line
    after = bisect.bisect_left(starts, line)
    near = [*starts[max(after - 1, 0) : after + 1], table.shape[axis]]
    return min(near, key=lambda start: abs(start - line))


class TwoViews(Joined):
    """Two views of the same rows, side by side, and read by rows."""

    def __init__(self, x: Table, y: Table) -> None:
        super().__init__((x, y), axis=1)
        self.access = self.access._replace(axis=0)

    def line_bytes(self, axis: int) -> float:
        return 2 * super().line_bytes(axis)  # the pieces, and their copy


def join_views(x: Table, y: Table) -> Table:
    """Of tables whose rows are paired. On the workers, if both views are there."""
    joined = TwoViews(x, y)
    if x.access.is_remote and y.access.is_remote:
        from rgdfast._data.dask_arrays import on_the_workers

        return on_the_workers(joined, x, y)
    return joined
