"""Whether a leading row of numbers, such as years or wavelengths, is headings and not data."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import is_index_name
from rgdfast._io.text.numbers import is_number, number, plain_values

# A clue that ordinary data often gives by chance is weak.
WEAK, STRONG, CONCLUSIVE = 1, 2, 4
ROWS_COMPARED = 50
COLUMNS_COMPARED = 200
FURTHER_LEVELS = 2  # of headings, which would hide the one above them if they were compared
# n values fall in order by chance 2 times in n!: 1 in 3, in 360 and in 2 million, for these.
IN_ORDER_IS_WEAK, IN_ORDER_IS_STRONG, IN_ORDER_IS_CONCLUSIVE = 3, 6, 10
SURELY_A_NUMBERING = 5  # values 0, 1, 2, ..., even above other whole numbers
WHOLE_AMONG_FRACTIONS = 0.25  # the most of a column of fractions that is whole by chance
# How far outside the others' range is far, in ranges: 2 + 20 / n, as few rows span too little.
FAR, FAR_FOR_ONE_ROW = 2, 20
LARGEST_COMPARED = 1e150  # so that nothing overflows
DIGITS = re.compile(r"\d+")


def names_the_columns(
    row: list[str], below: list[list[str]], numeric: list[int], absent: frozenset[str]
) -> bool:
    """Of a table's first row. Two strong clues decide that it does. With one, the user is asked."""
    if not below or not numeric or len(row) <= max(numeric):
        return False
    filled = [j for j in numeric[:COLUMNS_COMPARED] if row[j] not in absent]
    columns = [j for j in filled if is_number(row[j])]
    weight = _corner_clue(row, below) + (STRONG if len(columns) < len(filled) else 0)
    own = [row[j] for j in columns]
    if own and len(set(own)) == len(own):  # names do not repeat
        others = _cells_below(below, columns)
        order = _order_clue(own, others)
        weight += order + _whole_clue(own, others) + _far_clue(own, others)
        # A table that labels its rows mostly names its columns too.
        is_like_names = order >= STRONG or (weight > 0 and _are_whole(own))
        weight += WEAK if 0 not in numeric and is_like_names else 0
    if STRONG <= weight < CONCLUSIVE:
        raise InputError(
            f"its first row ({', '.join(row[:4])}, ...) could be names or data",
            Wording("Say whether it has a header, with {header}.", header=...),
            "ambiguous",
        )
    return weight >= CONCLUSIVE


def may_be_headings(
    row: list[str], below: list[list[str]], used: list[int], absent: frozenset[str]
) -> bool:
    """Of the row under a header. That is mostly data, so one strong clue is not enough."""
    columns = [j for j in used[:COLUMNS_COMPARED] if row[j] not in absent]
    own = [row[j] for j in columns]
    if not below or len(set(own)) < 2:  # codes may repeat, but a row of zeros is data
        return False
    if len(below) > 4 * FURTHER_LEVELS:
        below = below[FURTHER_LEVELS:]
    weight = 0 if 0 in used else _corner_clue(row, below)
    if not (weight or _are_whole(own) or _is_sorted(own)):
        return False
    others = _cells_below(below, columns)
    weight += _order_clue(own, others) + _whole_clue(own, others)
    return weight > 0 and weight + _far_clue(own, others) > STRONG


def _cells_below(below: list[list[str]], columns: list[int]) -> list[tuple[str, ...]]:
    """For each column."""
    cells = list(itertools.islice(zip(*below[:ROWS_COMPARED], strict=False), max(columns) + 1))
    return [cells[j] for j in columns]


def _are_whole(cells: Sequence[str]) -> bool:
    return all(map(str.isdecimal, cells))


def _is_sorted(cells: Sequence[str]) -> bool:
    values = _values(cells)
    return sorted(values) in (values, values[::-1])


def _values(cells: Sequence[str]) -> list[float]:
    return plain_values(cells) or list(map(_value, cells))


def _value(cell: str) -> float:
    readings = number(cell, "."), number(cell, ",")
    return next((reading for reading in readings if reading is not None), np.nan)


def _array(columns: Sequence[Sequence[str]]) -> Array:
    values = np.array(list(map(_values, columns)))
    return np.where(abs(values) < LARGEST_COMPARED, values, np.nan)


def _corner_clue(row: list[str], below: list[list[str]]) -> int:
    """Above the rows' labels: an empty cell, a name like gene_id, or a word unlike them."""
    corner, labels = row[0], [cells[0] for cells in below[:ROWS_COMPARED]]
    is_text = not any(map(is_number, labels))
    is_index = _are_whole(labels) and len(set(labels)) == len(labels)
    if not corner and all(labels) and (is_text or is_index):
        is_counting = is_index and int(labels[-1]) - int(labels[0]) == len(labels) - 1
        return CONCLUSIVE if is_text or is_counting else STRONG
    if not is_text:
        return 0
    if corner and is_index_name(corner) and not any(map(is_index_name, labels)):
        return STRONG
    corner_form, *forms = DIGITS.sub("0", "\0".join([corner, *labels])).split("\0")
    is_one_pattern = len(set(forms)) == 1 and len(set(labels)) > 1  # as in s1, s2, s3
    return WEAK if is_one_pattern and corner_form != forms[0] else 0


def _whole_clue(own: list[str], others: list[tuple[str, ...]]) -> int:
    """Whole numbers above fractions; or 0, 1, 2, ..., as pandas names columns."""
    if len(own) < 2 or not _are_whole(own):
        return 0
    shares = [sum(map(str.isdecimal, cells)) / len(cells) for cells in others]
    is_numbering = own == list(map(str, range(len(own))))
    if is_numbering and (len(own) >= SURELY_A_NUMBERING or min(shares) < 1):
        return CONCLUSIVE
    fractional = sum(share < WHOLE_AMONG_FRACTIONS for share in shares)
    return STRONG if 2 * fractional > len(own) else 0


def _order_clue(own: list[str], others: list[tuple[str, ...]]) -> int:
    """The row rises or falls throughout, as a scale does, and most of the others do not."""
    if len(own) < IN_ORDER_IS_WEAK or not _is_sorted(own):
        return 0
    steps = np.diff(_array([own])[0])
    direction = np.sign(steps[0])
    if not (direction * steps > 0).all():
        return 0
    share_in_order = (direction * np.diff(_array(others), axis=0) > 0).all(axis=0).mean()
    if share_in_order > 0.5:
        return 0
    if len(own) >= IN_ORDER_IS_CONCLUSIVE and not share_in_order:
        return CONCLUSIVE
    is_evenly_spaced = np.allclose(steps, steps[0], rtol=1e-6, atol=0)
    return STRONG if len(own) >= IN_ORDER_IS_STRONG or is_evenly_spaced else WEAK


def _far_clue(own: list[str], others: list[tuple[str, ...]]) -> int:
    """The row lies far outside the others, in most columns."""
    count = len(others[0])
    if count < 2:
        return 0
    first, values = _array([own])[0], _array(others)
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    reach = (high - low) * (FAR + FAR_FOR_ONE_ROW / count)
    is_far = ((first < low - reach) | (first > high + reach)) & (high > low)
    return STRONG if 2 * np.count_nonzero(is_far) > len(own) else 0
