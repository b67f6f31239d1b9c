"""Whether a first row of numbers, such as years or wavelengths, names a table's columns."""

import re

import numpy as np

from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._io.text.numbers import is_number, number

# A clue that ordinary data often gives by chance is weak.
WEAK, STRONG, CONCLUSIVE = 1, 2, 4
ROWS_COMPARED = 50
COLUMNS_COMPARED = 200


def names_the_columns(
    row: list[str], below: list[list[str]], numeric: list[int], absent: frozenset[str]
) -> bool:
    """Two strong clues decide that it does. With one, the user is asked."""
    if not below or len(row) <= max(numeric):
        return False
    below, numeric = below[:ROWS_COMPARED], numeric[:COLUMNS_COMPARED]
    words = [j for j in numeric if row[j] not in absent and not is_number(row[j])]
    columns = [j for j in numeric if row[j] not in absent and j not in words]
    weight = STRONG * bool(words) + _corner_clue(row[0], [cells[0] for cells in below])
    own, others = [row[j] for j in columns], [[cells[j] for j in columns] for cells in below]
    if own and len(set(own)) == len(own):  # names do not repeat
        weight += _value_clues(own, others, has_labels=0 not in numeric)
    if STRONG <= weight < CONCLUSIVE:
        raise InputError(
            f"its first row ({', '.join(row[:4])}, ...) could be names or data",
            Wording("Say whether it has a header, with {header}.", header=...),
            "ambiguous",
        )
    return weight >= CONCLUSIVE


def _corner_clue(corner: str, labels: list[str]) -> int:
    """An empty cell above the rows' labels, or a word unlike them."""
    is_text = not any(map(is_number, labels))
    is_index = all(map(str.isdecimal, labels)) and len(set(labels)) == len(labels)
    if not corner and all(labels) and (is_text or is_index):
        is_counting = is_index and int(labels[-1]) - int(labels[0]) == len(labels) - 1
        return CONCLUSIVE if is_text or is_counting else STRONG
    forms = {re.sub(r"\d+", "0", label) for label in labels}
    is_one_pattern = len(forms) == 1 and len(set(labels)) > 1  # as in s1, s2, s3
    is_unlike = is_one_pattern and re.sub(r"\d+", "0", corner) not in forms
    return WEAK if is_text and is_unlike else 0


def _value_clues(own: list[str], others: list[list[str]], has_labels: bool) -> int:
    values = np.array([[_value(cell) for cell in cells] for cells in [own, *others]])
    is_whole = np.array([[cell.isdecimal() for cell in cells] for cells in [own, *others]])
    is_numbering = len(own) > 1 and own == list(map(str, range(len(own))))
    if is_numbering and (len(own) > 4 or not is_whole[1:].all()):
        return CONCLUSIVE  # as pandas names columns
    is_whole_above_fractions = is_whole[0].all() and (is_whole[1:].mean(axis=0) < 0.25).all()
    order = _order_clue(values)
    weight = order + STRONG * _is_far_outside(values[0], values[1:])
    weight += STRONG if len(own) > 1 and is_whole_above_fractions else 0
    # A table that labels its rows mostly names its columns too.
    is_like_a_scale = order >= STRONG or (weight > 0 and is_whole[0].all())
    return weight + (WEAK if has_labels and is_like_a_scale else 0)


def _value(cell: str) -> float:
    readings = number(cell, "."), number(cell, ",")
    value = next((reading for reading in readings if reading is not None), np.nan)
    return value if abs(value) < 1e150 else np.nan


def _order_clue(values: Array) -> int:
    """The first row rises or falls throughout, as a scale does, and the others do not."""
    steps = np.diff(values, axis=1)
    count = values.shape[1]
    is_in_order = (np.sign(steps) == np.sign(steps[:1, :1])).all(axis=1)
    if count < 3 or not is_in_order[0] or is_in_order[1:].mean() > 0.5:
        return 0
    # n values fall in order by chance 2 times in n!: 1 in 360 for 6, and 1 in 2 million for 10.
    if count >= 10:
        return CONCLUSIVE
    is_evenly_spaced = np.allclose(steps[0], steps[0, 0], rtol=1e-6, atol=0)
    return STRONG if count >= 6 or is_evenly_spaced else WEAK


def _is_far_outside(first: Array, others: Array) -> bool:
    """In most columns, by several times the others' range: by more, if there are few of them."""
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    reach = (high - low) * (2 + 20 / len(others))
    is_far = (first < low - reach) | (first > high + reach)
    return len(others) > 1 and bool((is_far & (high > low)).mean() > 0.5)
