"""Which of a table's columns are data."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.request import Files

INDEX_NAME = re.compile(
    r"(?i:|#|unnamed: ?\d+|__index_level_\d+__|\.\.\.1|id|idx|index|no\.|nr\.?"
    r"|row[ _.]?(names?|no|num|number)?|.*[ _.-]id)|.*[a-z](Id|ID)"
)
# Digits with at most a sign, a comparison, a currency, separators and a short unit around them.
NUMERIC = re.compile(
    r"[-+\u2212\u2013(<>=~'$\u20ac\u00a3\u00a5\s]*[.,]?\d[\d\s.,'\u2019_]*([eEdD][-+]?\d+)?\s?(%|[)*$\u20ac\u00a3]+|[^\W\d]{1,3}|-)?"
)
DATE = re.compile(r"\d{1,4}\.\d{1,2}\.\d{1,4}")


EXCLUDE_OR_LIST = Wording(
    "Name it in {exclude}, or list the {columns} to use.", exclude=..., columns=...
)


class NotNames(Exception):
    """None of the whole numbers in `columns` names a column, so they are positions."""


def is_index_name(name: str) -> bool:
    return INDEX_NAME.fullmatch(name) is not None


def looks_like_an_index(cells: list[str]) -> bool:
    """Whole numbers that count up."""
    if len(cells) < 4 or not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    return list(map(int, cells)) == list(range(int(cells[0]), int(cells[0]) + len(cells)))


def numbers_the_rows(column: Array) -> bool:
    """Whole numbers that never repeat, though their range is narrow."""
    is_distinct = len(np.unique(column)) == len(column) >= 20
    return bool(is_distinct and (column % 1 == 0).all() and np.ptp(column) < 5 * len(column))


def looks_numeric(text: str) -> bool:
    return NUMERIC.fullmatch(text) is not None and not DATE.fullmatch(text)


def named_columns(
    available: Sequence[str], options: Files, wanted: Array | None
) -> list[str] | None:
    """The columns that the user, or else a fitted model, asks for. None leaves it to the table."""
    counts = Counter(available)
    names = options.columns if options.columns is not None or wanted is None else tuple(wanted)
    if options.may_be_positions and not counts.keys() & set(names or ()):
        raise NotNames
    for name in (*(names or ()), *options.exclude):
        if name not in counts:
            raise InputError(f"it has no column {name!r}. It has {listed(available)}")
    for name in names or counts:
        if counts[name] > 1 and name and name not in options.exclude:
            raise InputError(f"{counts[name]} of its columns are named {name!r}")
    return None if names is None else [name for name in names if name not in options.exclude]
