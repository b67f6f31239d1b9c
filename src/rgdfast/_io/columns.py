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
# Names of an index that things are counted under too, such as the gene Nr.
DOUBTFUL_INDEX_NAME = re.compile(r"(?i:nr|no\.)|[a-z](Id|ID)")
FEWEST_IN_AN_INDEX = 4  # fewer whole numbers often count up by chance
LONGEST_INDEX = 19  # digits, of a 64-bit integer
# Twenty draws from a hundred values repeat one seven times in eight, and more draws surely do.
FEWEST_ROW_NUMBERS, RANGE_FOR_A_ROW = 20, 5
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


def may_be_counts(name: str, cells: Sequence[str], is_first: bool) -> bool:
    """Whether whole numbers that are named like an index could as well be data."""
    if not DOUBTFUL_INDEX_NAME.fullmatch(name):
        return False
    numbers = list(map(float, cells))
    is_in_order = numbers == sorted(numbers)
    return not (is_in_order or (is_first and len(set(numbers)) == len(numbers)))


def looks_like_an_index(cells: Sequence[str]) -> bool:
    """Whole numbers that count up."""
    if len(cells) < FEWEST_IN_AN_INDEX or not all(map(str.isdecimal, cells)):
        return False
    if max(map(len, cells)) > LONGEST_INDEX:
        return False
    return list(map(int, cells)) == list(range(int(cells[0]), int(cells[0]) + len(cells)))


def numbers_the_rows(column: Array) -> bool:
    """Whole numbers that never repeat, though their range is narrow."""
    is_distinct = len(np.unique(column)) == len(column) >= FEWEST_ROW_NUMBERS
    is_narrow = is_distinct and np.ptp(column) < RANGE_FOR_A_ROW * len(column)
    return bool(is_narrow and (column % 1 == 0).all())


def looks_numeric(text: str) -> bool:
    return NUMERIC.fullmatch(text) is not None and not DATE.fullmatch(text)


def named_columns(
    available: Sequence[str], options: Files, wanted: Array | None, if_repeated: Wording | str = ""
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
            raise InputError(f"{counts[name]} of its columns are named {name!r}", if_repeated)
    return None if names is None else [name for name in names if name not in options.exclude]
