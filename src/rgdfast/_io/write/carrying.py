"""The columns that are written beside the scores, and the shards that the rows came from."""

import itertools
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from rgdfast._checks import Array
from rgdfast._data.frames import FrameTable
from rgdfast._data.joined import SOURCE, Joined
from rgdfast._data.matching import has_repeats, hashed
from rgdfast._data.table import Table
from rgdfast._data.views import Selection, Transposed, select
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.arrow.frame_pieces import ArrowFrame
from rgdfast._io.arrow.tables import ArrowTable
from rgdfast._io.shard import Shard, reading

BATCH_ROWS = 2048  # few, since a cell may hold a whole document
CELLS = "obs"  # the heading of cells' names. Barcodes say nothing without their sample
MOST_LABELS_COMPARED = 1 << 23  # whose hashes take 64 MB


def shards_of(table: Table) -> list[Table]:
    """Tables of one file each, whose rows make up this one's. Itself, if its rows are mixed."""
    if isinstance(table, Joined) and table.axis == 0:
        return [shard for part in table.parts for shard in shards_of(part)]
    if table.origin is None or isinstance(table, Transposed):
        return [table]
    shards = shards_of(table.origin)
    if not isinstance(table, Selection):
        return shards if len(shards) > 1 else [table]
    rows = table.positions(0)
    if len(shards) == 1 or not _is_ascending(rows):
        return [table]
    bounds = [0, *itertools.accumulate(shard.shape[0] for shard in shards)]
    runs = np.split(rows, rows.searchsorted(bounds[1:-1]))
    return [
        select(shard, run - first)
        for shard, run, first in zip(shards, runs, bounds, strict=False)
        if len(run)
    ]


def _is_ascending(rows: Array) -> bool:
    return bool((np.diff(rows) > 0).all())


def _source_of(table: Table | None) -> ArrowTable | FrameTable | None:
    """What holds the other columns of the table's first rows, if anything does."""
    if table is None or isinstance(table, ArrowTable | FrameTable):
        return table
    if isinstance(table, Joined):
        return _source_of(table.parts[0]) if table.axis == 0 else None
    return None if isinstance(table, Transposed) else _source_of(table.origin)


def _label_names(table: Table) -> list[str]:
    labels = next(table.label_blocks(BATCH_ROWS), None)
    return list(labels.columns()) if labels else []


def _own_columns(table: Table) -> list[str]:
    source = _source_of(table)
    return source.column_names() if source else _label_names(table)


def _usual(table: Table) -> list[str]:
    source = _source_of(table)
    if source is None:
        return _label_names(table)
    if isinstance(source, ArrowFrame) or source.label_column is None:
        return []
    return [source.label_column]


def names_to_carry(
    shards: list[Table], carry: str | Collection[str] | None, are_apart: bool = False
) -> list[str]:
    """By default, the labels of the rows in a file; and its name, if they do not tell files apart.

    `are_apart` says that each shard's scores get a file of their own, which tells them apart.
    """
    if carry is None:
        usual = _usual(shards[0])
        if not usual or len(shards) == 1:
            return usual
        if any(_folded(_usual(shard)) != _folded(usual) for shard in shards[1:]):
            return [] if are_apart else [SOURCE]
        if are_apart or SOURCE in usual or (usual != [CELLS] and _have_own_labels(shards, usual)):
            return usual
        return [*usual, SOURCE]
    names = [carry] if isinstance(carry, str) else list(dict.fromkeys(map(str, carry)))
    for shard in shards if names else ():
        available = _own_columns(shard)
        for name in names:
            is_there = name in available if shard is shards[0] else _heading(name, available)
            if not is_there and shard.annotation(0, name) is None:
                shown = listed(available) or "none"
                cause = "{carry} names {!r}, but the columns that {} can give are: {}."
                where = shard.schema.paths[0] if shard.schema.paths else shard.label
                hint = "Any column of obs will do too." if available == [CELLS] else ""
                raise InputError(Wording(cause, name, where, shown, carry=...), hint, "setting")
    return names


def _folded(names: list[str]) -> list[str]:
    return [name.casefold() for name in names]


def _heading(name: str, available: list[str]) -> str | None:
    """Files that were made apart may head one column Sample and sample."""
    if name in available:
        return name
    alike = [own for own in available if own.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _have_own_labels(shards: list[Table], names: list[str]) -> bool:
    """Whether no label is in two shards. False too if there are more than are worth comparing."""
    if sum(shard.shape[0] for shard in shards) > MOST_LABELS_COMPARED:
        return False
    distinct = [np.empty(0, np.int64)]
    for shard in filter(lambda shard: shard.shape[0], shards):
        distinct.append(np.unique(np.concatenate(list(map(_hashes, carried(shard, names))))))
    return not has_repeats(np.concatenate(distinct))


def _hashes(batch: pa.RecordBatch) -> Array:
    columns = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
    if len(columns) == 1:
        return hashed(columns[0])
    return hashed(np.fromiter(zip(*columns, strict=True), object, len(batch)))


def carried(table: Table, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Record batches of these columns, with a row for each of the table's."""
    if isinstance(table, Joined) and table.axis == 0:
        for part in table.parts:
            yield from carried(part, names)
        return
    available = _own_columns(table)
    annotations = {name: table.annotation(0, name) for name in names if name not in available}
    beside = {
        name: pa.array(own, from_pandas=True)
        for name, own in annotations.items()
        if own is not None
    }
    headings = {name: _heading(name, available) or name for name in names if name not in beside}
    if not headings:
        yield from pa.table(beside).to_batches(BATCH_ROWS)
        return
    first = 0
    for batch in _stored(table, list(dict.fromkeys(headings.values()))):
        rows, first = slice(first, first + len(batch)), first + len(batch)
        columns = [
            beside[name][rows] if name in beside else batch[headings[name]] for name in names
        ]
        yield pa.record_batch(columns, names)


def _stored(table: Table, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Of the table's own columns."""
    if isinstance(table, Joined) and table.axis == 0:
        yield from carried(table, names)
    elif _source_of(table) is None:
        for labels in table.label_blocks(BATCH_ROWS):
            columns = labels.columns()
            yield pa.record_batch({name: columns[name] for name in names})
    elif isinstance(table, ArrowTable | FrameTable):
        for batch in table.batches(names, 0, table.shape[0], BATCH_ROWS):
            yield pa.record_batch(list(map(_copied, batch.columns)), names)
    elif isinstance(table, Selection):
        yield from _chosen(_stored(table.base, names), table.positions(0))
    elif isinstance(table, Shard):
        with reading(table.path):
            yield from _stored(table.base, names)
    elif table.origin is not None:
        yield from _stored(table.origin, names)


def _copied(cells: pa.Array) -> pa.Array:
    """A view would keep all of a file's batch alive, and Arrow can do little with Polars' text."""
    if pa.types.is_dictionary(cells.type):
        parts = _copied(cells.indices), _copied(cells.dictionary)
        return pa.DictionaryArray.from_arrays(*parts, ordered=cells.type.ordered)
    if pa.types.is_string_view(cells.type):
        return pa.array(cells.to_pylist(), pa.large_string())
    return pa.concat_arrays([cells])


def _chosen(batches: Iterator[pa.RecordBatch], rows: Array) -> Iterator[pa.RecordBatch]:
    if not _is_ascending(rows):
        tables = [pa.table(batch) for batch in batches]
        whole = pa.concat_tables(tables, promote_options="permissive")
        yield from whole.take(rows).to_batches(BATCH_ROWS)
        return
    first = 0
    for batch in batches:
        low, high = rows.searchsorted([first, first + len(batch)])
        yield batch if high - low == len(batch) else batch.take(rows[low:high] - first)
        first += len(batch)
