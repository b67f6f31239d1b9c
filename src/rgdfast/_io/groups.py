"""A long table, as the groups of rows that share a key."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import compute

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.table import Table, overlaps, spans
from rgdfast._data.views import select
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.group_keys import Keyed
from rgdfast._runtime.context import Context
from rgdfast._runtime.limits import format_bytes

SORTED_SHARE = 1 / 2  # of the memory, for a copy of the table in the order of its groups
PIECE_SHARE = 1 / 8  # of the memory, for the rows of a larger table that are solved at once
BYTES_TO_SORT_A_ROW = 32  # its key, its code and two positions
MOVED_BYTES = 1 << 18  # at a time, so that turning columns into rows stays in cache
WORK_TO_MOVE_A_VALUE = 200
KEYS_AT_ONCE = 1 << 16

Rule: TypeAlias = Callable[[slice, list[Array], list[Array]], object]


class Groups:
    """`keys` are sorted. Groups are read in the order of their first rows, and `order` sorts them.

    A table that fits in memory is copied into that order. A larger one has to be in it already.
    """

    def __init__(self, keyed: Keyed, context: Context) -> None:
        table, keys, is_text, _ = keyed
        self.table, self._context = table, context
        rows, row_bytes = table.shape[0], table.shape[1] * table.dtype.itemsize
        self._piece_rows = max(1, int(PIECE_SHARE * context.memory / row_bytes))
        self._sorted: tuple[Array, Array] | None = None  # the rows, and where each one went
        needed = rows * (row_bytes + BYTES_TO_SORT_A_ROW) / SORTED_SHARE
        if needed <= context.memory:
            distinct, self.sizes = self._sort(pa.concat_tables(keys, promote_options="permissive"))
        else:
            distinct, self.sizes = _runs_of(keyed, needed)
        self._bounds: list[int] = [0, *self.sizes.cumsum().tolist()]
        if is_text:
            distinct = pa.table(list(map(_as_written, distinct.columns)), distinct.column_names)
        ascending = [(name, "ascending") for name in distinct.column_names]
        self.order = compute.sort_indices(distinct, ascending).to_numpy().astype(np.intp)
        self.keys = distinct.take(self.order)

    def _sort(self, keys: pa.Table) -> tuple[pa.Table, Array]:
        codes = _codes(keys)
        sizes = np.bincount(codes)
        # NumPy sorts the narrowest integers by radix.
        order = codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        rows = np.empty(self.table.shape, self.table.dtype)
        self._context.reduce(self.table, 0, _Scattering(rows, places))
        self._sorted = rows, places
        return keys.take(order[sizes.cumsum() - sizes]), sizes

    def pieces(self) -> Iterator[list[Array] | Table]:
        """The rows of each group, several groups at a time. One that is too large stays a table."""
        if self._sorted is not None:
            yield _split(self._sorted[0], self._bounds)
            return
        each = itertools.pairwise(self._bounds)
        for is_large, run in itertools.groupby(
            each, lambda own: own[1] - own[0] > self._piece_rows
        ):
            if is_large:
                yield from (select(self.table, slice(*own)) for own in run)
                continue
            cuts = _within(list(run), self._piece_rows)
            for bounds, rows in zip(
                cuts, self._read([(own[0], own[-1]) for own in cuts]), strict=True
            ):
                yield _split(rows, [bound - bounds[0] for bound in bounds])

    def _read(self, ranges: list[tuple[int, int]]) -> Iterator[Array]:
        """Adjacent ranges of rows, from one reading, since a file may be slow to start anywhere."""
        table, step = self.table, self._context.block_lines(self.table, 0)
        blocks = map(to_dense, table.blocks(0, ranges[0][0], ranges[-1][1], step))
        block = np.empty((0, table.shape[1]))
        for start, stop in ranges:
            rest = rows = np.empty((stop - start, table.shape[1]), table.dtype)
            while len(rest):
                block = block if len(block) else next(blocks)
                count = min(len(rest), len(block))
                rest[:count] = block[:count]
                rest, block = rest[count:], block[count:]
            yield rows
        table.verify()

    def map(self, rule: Rule, blank: Array, out: Any) -> None:
        """Sets the rows of `out`, in the table's own order. `blank` has the width and dtype of one.

        The rule is given a range of groups, some rows of each, and room for their results.
        """

        def applied(rows: Array, start: int) -> Array:
            parts = list(overlaps(self._bounds, start, start + len(rows)))
            bounds = [0, *itertools.accumulate(stop - first for _, first, stop in parts)]
            results = np.empty((len(rows), len(blank)), blank.dtype)
            groups = slice(parts[0][0], parts[-1][0] + 1)
            rule(groups, _split(rows, bounds), _split(results, bounds))
            return results

        pieces = list(spans(0, self.table.shape[0], self._piece_rows))
        if self._sorted is not None:
            results = applied(self._sorted[0], 0)
            for own in pieces:
                out[own] = results.take(self._sorted[1][own], axis=0)
            return
        for own, rows in zip(pieces, self._read([(p.start, p.stop) for p in pieces]), strict=True):
            out[own] = applied(rows, own.start)


class _Scattering(NamedTuple):
    rows: Array
    places: Array
    work_per_value: float = WORK_TO_MOVE_A_VALUE
    sums_bytes: int = 0

    def zeros(self) -> list[Array]:
        return []

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        dense, whole_row = to_dense(block), f"V{self.rows[0].nbytes}"
        targets, places = self.rows.view(whole_row)[:, 0], self.places[first : first + len(dense)]
        for own in spans(0, len(dense), 1 + MOVED_BYTES // self.rows[0].nbytes):
            rows = np.ascontiguousarray(dense[own], self.rows.dtype)
            targets[places[own]] = rows.view(whole_row)[:, 0]


def _as_written(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    """A text table's keys are whole numbers if all are written as such, and not like 007."""
    with suppress(pa.ArrowInvalid):
        numbers = keys.cast(pa.int64())
        if numbers.cast(keys.type).equals(keys):
            return numbers
    return keys


def _split(rows: Array, bounds: list[int]) -> list[Array]:
    return [rows[start:stop] for start, stop in itertools.pairwise(bounds)]


def _within(ranges: list[tuple[int, int]], most: int) -> list[list[int]]:
    """The bounds of adjacent ranges, in runs of at most so many rows."""
    runs = [[ranges[0][0]]]
    for start, stop in ranges:
        if stop - runs[-1][0] > most:
            runs.append([start])
        runs[-1].append(stop)
    return runs


def _codes(keys: pa.Table) -> Array:
    """For each row, the number of its key, in order of first appearance."""
    codes = None
    for column in keys.columns:
        encoded = column.combine_chunks().dictionary_encode()
        if codes is not None:
            pairs = codes.astype(np.int64) * len(encoded.dictionary) + encoded.indices.to_numpy()
            encoded = pa.array(pairs).dictionary_encode()
        codes = encoded.indices.to_numpy()
    assert codes is not None
    return codes


def _runs_of(keyed: Keyed, needed: float) -> tuple[pa.Table, Array]:
    """The key and the length of each run of rows. A key that comes back is refused."""

    def merged(keys: list[pa.Table], sizes: list[Array]) -> tuple[pa.Table, Array]:
        joined = pa.concat_tables(keys, promote_options="permissive")
        steps = np.diff(_codes(joined), prepend=-1)
        if (steps < 0).any():
            [key] = keyed.values(joined.slice(np.argmax(steps < 0), 1))
            cause = f"The table is too large to sort in memory, and the rows of {key} are apart."
            hint = "Sort it by {}, or raise {memory} to {}."
            names = listed(joined.column_names)
            raise InputError(cause, Wording(hint, names, format_bytes(1.1 * needed), memory=...))
        starts = np.flatnonzero(steps)
        return joined.take(starts), np.add.reduceat(np.concatenate(sizes), starts)

    keys, sizes, count, limit = [], [], 0, KEYS_AT_ONCE
    for batch in keyed.keys:
        keys.append(batch)
        sizes.append(np.ones(len(batch), np.intp))
        count += len(batch)
        if count > limit:  # which doubles with the groups, so that the work is in proportion
            distinct, lengths = merged(keys, sizes)
            keys, sizes, count = [distinct], [lengths], len(lengths)
            limit = KEYS_AT_ONCE + 2 * count
    return merged(keys, sizes)
