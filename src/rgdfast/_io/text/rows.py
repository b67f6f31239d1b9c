"""What is asked of a piece of a text table, and what reading it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from rgdfast._checks import Array
from rgdfast._io.text.numbers import Notation

if TYPE_CHECKING:
    import pyarrow as pa

Texts: TypeAlias = "list[str] | pa.ChunkedArray"  # the cells of a column


class Columns(NamedTuple):
    """What to read, and how."""

    numbers: Sequence[int] = ()
    texts: Sequence[int] = ()
    mark: str | None = "."  # of decimals; None if the head has no fractions to show it
    signs: Mapping[int, str] = {}  # the columns whose numbers are not plain, with any sign on them
    watched: Sequence[int] = ()  # left out for a word or two, which may only stand for gaps
    gaps: frozenset[str] = frozenset()  # the marks of absent cells that the head has

    def notation(self, column: int, absent: frozenset[str]) -> Notation:
        return Notation(self.mark or ".", self.signs.get(column, ""), absent)


class Totals(NamedTuple):
    """Of each column's values that are present."""

    sums: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> Totals:
        with np.errstate(all="ignore"):
            sums, counts = values.sum(axis=0), np.full(values.shape[1], len(values))
            if np.isnan(sums).any():
                is_present = ~np.isnan(values)
                sums, counts = values.sum(axis=0, where=is_present), is_present.sum(axis=0)
        return cls(sums, counts)


class Rows(NamedTuple):
    values: Array
    totals: Totals
    texts: list[Texts]
    line_of: Callable[[int], int]  # a row's line in the file
    skipped_line: int | None = None  # the first row of empty cells that was left out


def as_list(texts: Texts) -> list[str]:
    return texts if isinstance(texts, list) else [text.strip() for text in texts.to_pylist()]
