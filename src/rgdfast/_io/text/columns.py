"""Which of a text table's columns are data, by their names and their first cells."""

import re
from collections import Counter

from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import (
    EXCLUDE_OR_LIST,
    is_index_name,
    looks_like_an_index,
    looks_numeric,
    named_columns,
)
from rgdfast._io.request import Files
from rgdfast._io.text.numbers import is_number

DATE_NAME = re.compile(r"(.*[ _.])?(date|timestamp)|day", re.IGNORECASE)
NUMBER_AND_LETTERS = re.compile(r"\d+([^\W\d_]+)")
CELLS_JUDGED = 100


def asked_for(
    names: list[str], numeric: list[int], options: Files, wanted: Array | None
) -> list[int] | None:
    """The columns that the user or a fitted model names. Columns of text may share a name."""
    counts, holds_numbers = Counter(names), set(numeric)
    places = [j for j, name in enumerate(names) if counts[name] == 1 or j in holds_numbers]
    taken = {names[j] for j in places}
    places += {name: j for j, name in enumerate(names) if name not in taken}.values()
    chosen = named_columns([names[j] for j in places], options, wanted)
    place_of = {names[j]: j for j in places}
    return None if chosen is None else [place_of[name] for name in chosen]


def is_data(name: str | None, column: int, cells: list[str]) -> bool:
    """`cells` are the column's first few that are not absent. Without a header, it has no name."""
    sample = cells[:: 1 + len(cells) // CELLS_JUDGED]
    words = [cell for cell in sample if not is_number(cell)]
    if len(words) == len(sample):
        return _has_units(words)
    # Numbers among one or two words, such as ND, are data with a mark that we do not know.
    if 2 * sum(not looks_numeric(word) for word in words) > len(sample) and len(set(words)) > 2:
        return False
    is_whole = all(map(str.isdecimal, sample))
    if name is not None and is_index_name(name) and (is_whole or (column == 0 and not name)):
        return False
    is_code = any(len(cell) > 1 and cell[0] == "0" for cell in sample)
    is_date = DATE_NAME.fullmatch(name or "")
    if is_whole and (is_code or is_date or looks_like_an_index(cells)):
        raise index_refusal(name or str(column + 1), cells)
    return True


def _has_units(words: list[str]) -> bool:
    """Like "5 kg", "7.5 kg", which must not be left out unnoticed; not like 0h, 24h or 1a, 1b."""
    if 2 * sum(map(looks_numeric, words)) <= len(words):
        return False
    codes = [NUMBER_AND_LETTERS.fullmatch(word) for word in words]
    if not all(codes):
        return True
    letters = {code[1] for code in codes if code}
    return len(letters) == 1 and 2 * len(set(words)) > len(words)


def index_refusal(name: str, cells: list[str]) -> InputError:
    cause = f"column {name!r} ({', '.join(cells[:3])}, ...) looks like an index"
    return InputError(cause, EXCLUDE_OR_LIST, "ambiguous")


def not_a_number(cell: str, line: int, name: str) -> InputError:
    shown = cell if len(cell) <= 40 else cell[:40] + "..."
    hint = "Mend it, or use {exclude}, {missing_marks} or {skip_lines}."
    return InputError(
        f"line {line} has {shown!r} in column {name!r}, where a number should be",
        Wording(hint, exclude=..., missing_marks=..., skip_lines=line),
    )
