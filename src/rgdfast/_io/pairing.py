"""CCA's views and confounds are read side by side, so rows that may not line up are refused."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.matching import ABSENT, difference, has_repeats, hashed, match
from rgdfast._data.table import Labels, Table
from rgdfast._errors import InputError

LABELS_AT_ONCE = 1 << 16
NO_LABEL = np.iinfo(np.int64).min  # in place of the hash of an empty cell


def require_paired(x: Table, y: Table) -> None:
    ours = _Rows.of(x)
    theirs = ours and _Rows.of(y)
    if ours is None or theirs is None:
        _require_unshifted(x, y)
    elif ours.has_families and theirs.has_families:
        _compare(ours, theirs)
    else:
        _compare(ours._replace(has_families=False), theirs._replace(has_families=False))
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


def _value(label: str) -> object:
    """Containers spell a number or a moment in different ways."""
    if label.isdecimal():
        return int(label)
    with suppress(ValueError):
        return datetime.fromisoformat(label)
    return label


def _local_value(label: str) -> object:
    """A date without a time zone is the same date in any."""
    value = _value(label)
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


class _Rows(NamedTuple):
    """A table's labels, which are read in blocks, since all of them may not fit in memory."""

    table: Table
    heading: str
    has_families: bool

    @classmethod
    def of(cls, table: Table) -> "_Rows | None":
        first: Labels | None = next(table.label_blocks(LABELS_AT_ONCE), None)
        return first and cls(table, first.heading.lower(), first.within is not None)

    def _blocks(self) -> Iterator[Array]:
        for labels in self.table.label_blocks(LABELS_AT_ONCE):
            yield labels.keys() if self.has_families else labels.values

    def hashes(self, reading: Callable[[str], object] | None) -> Array:
        def read(labels: Array) -> Array:
            if labels.dtype.kind in "iu":
                return hashed(labels)
            values = np.fromiter(map(reading, labels), object, len(labels)) if reading else labels
            return np.where(labels == "", NO_LABEL, hashed(values))

        return np.concatenate(list(map(read, self._blocks())))

    def label(self, row: int) -> object:
        for labels in self._blocks():
            if row < len(labels):
                return labels.item(row)
            row -= len(labels)
        raise IndexError(row)

    def alone(self, is_alone: Array) -> tuple[str, int, list[object]]:
        return self.table.label, int(is_alone.sum()), [self.label(int(is_alone.argmax()))]


def _compare(x: _Rows, y: _Rows) -> None:
    """Equal labels prove the pairing. Labels of two kinds, with none in common, say nothing."""
    shared = -1
    for reading in None, _value, _local_value:
        own, other = x.hashes(reading), y.hashes(reading)
        if np.array_equal(own, other):
            return
        count = int(((match(own, other) != ABSENT) & (own != NO_LABEL)).sum())
        if count > shared:
            shared, ours, theirs = count, own, other
        if count == len(own):
            break
    _require_unshifted(x.table, y.table)
    is_ours_alone, is_theirs_alone = match(ours, theirs) == ABSENT, match(theirs, ours) == ABSENT
    if np.array_equal(np.sort(ours), np.sort(theirs)):
        row = int((ours != theirs).argmax())
        raise InputError(
            f"The views list their rows in different orders: row {row} is {x.label(row)!r} "
            f"in {x.table.label}, but {y.label(row)!r} in {y.table.label}.",
            "Sort them alike.",
            "mismatch",
        )
    are_of_one_kind = bool(x.heading) and x.heading == y.heading
    are_categories = has_repeats(ours) and has_repeats(theirs)  # such as yes and no
    if are_of_one_kind or (shared and not are_categories):
        counts = difference(shared, x.alone(is_ours_alone), y.alone(is_theirs_alone))
        sizes = f"{len(ours):,} and {len(theirs):,}"
        if len(ours) != len(theirs):
            counts += f". That makes inconsistent numbers of samples, {sizes}"
        elif not (is_ours_alone.any() or is_theirs_alone.any()):
            row = int((ours != theirs).argmax())
            counts = f"row {row} is {x.label(row)!r} in one, but {y.label(row)!r} in the other"
        raise InputError(
            f"The rows of {x.table.label} and {y.table.label} have different labels: {counts}.",
            "Keep the rows that both have, in one order. To pair them by position, pass arrays.",
            "mismatch",
        )
