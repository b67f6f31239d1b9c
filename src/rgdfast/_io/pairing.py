"""Rows are paired by position, so tables whose rows may not line up are refused."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Labels, Table
from rgdfast._errors import InputError


class _Hashes(NamedTuple):
    """Of each row's label. They take far less memory than the labels do."""

    values: Array
    keys: Array | None  # with the outer label too, such as a family's ID, if there is one


def require_paired(x: Table, y: Table) -> None:
    ours = _hashes_of(x)
    theirs = ours and _hashes_of(y)
    if ours is None or theirs is None:
        _require_unshifted(x, y)
    elif ours.keys is None or theirs.keys is None:
        _compare_labels(x, y, ours.values, theirs.values)
    else:
        _compare_labels(x, y, ours.keys, theirs.keys)
    if x.shape[0] != y.shape[0]:
        raise InputError(
            f"The views have inconsistent numbers of samples: {x.label} has {x.shape[0]} "
            f"rows, and {y.label} has {y.shape[0]}.",
            kind="mismatch",
        )


def _require_unshifted(x: Table, y: Table) -> None:
    """Two files could each skip another row, and still be of one length."""
    are_two_files = x.schema.paths and y.schema.paths and x.schema.paths != y.schema.paths
    if are_two_files and (refusal := x.schema.shift or y.schema.shift):
        raise refusal


def _compare_labels(x: Table, y: Table, ours: Array, theirs: Array) -> None:
    """Equal labels prove the pairing, and the same ones in another order disprove it."""
    if np.array_equal(ours, theirs):
        return
    _require_unshifted(x, y)
    if np.array_equal(np.sort(ours), np.sort(theirs)):
        row = int((ours != theirs).argmax())
        raise InputError(
            f"The views list their rows in different orders: row {row} is {_label_at(x, row)!r} "
            f"in {x.label}, but {_label_at(y, row)!r} in {y.label}.",
            "Sort them alike.",
            "mismatch",
        )


def _labels_by_file(table: Table) -> Iterator[Labels | None]:
    """A file's at a time, since all of them may not fit in memory."""
    if len(table.schema.paths) < 2:
        return iter([table.row_labels()])
    from rgdfast._io.write.carrying import shards_of

    return (shard.row_labels() for shard in shards_of(table))


def _hashes_of(table: Table) -> _Hashes | None:
    values, keys = [], []
    for labels in _labels_by_file(table):
        if labels is None:
            return None
        values.append(_hashed(labels.values))
        if labels.within:
            keys.append(_hashed(labels.keys()))
    return _Hashes(np.concatenate(values), np.concatenate(keys) if keys else None)


def _hashed(labels: Array) -> Array:
    if labels.dtype.kind in "iu":
        return labels.astype(np.int64)
    return np.fromiter(map(hash, labels), np.int64, len(labels))


def _label_at(table: Table, row: int) -> str | int:
    for labels in filter(None, _labels_by_file(table)):
        if row < len(labels.values):
            return labels.at(slice(row, row + 1)).keys().item()
        row -= len(labels.values)
    raise IndexError(row)
