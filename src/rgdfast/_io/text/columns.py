"""Which of a text table's columns are data, by their names and their first cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import (
    EXCLUDE_OR_LIST,
    is_index_name,
    looks_like_an_index,
    looks_numeric,
    may_be_counts,
    named_columns,
)
from rgdfast._io.request import Files
from rgdfast._io.text.layout import Layout
from rgdfast._io.text.numbers import is_number
from rgdfast._io.text.stream import as_lines

DATE_NAME = re.compile(r"(.*[ _.])?(date|timestamp)|day", re.IGNORECASE)
NUMBER_AND_LETTERS = re.compile(r"\d+([^\W\d_]+)")
CELLS_JUDGED = 100
MOST_MARKS = 2  # Numbers among so few words, such as ND, are data with marks that we do not know.


def asked_for(
    names: list[str], layout: Layout, options: Files, wanted: Array | None
) -> list[int] | None:
    """The columns that the user or a fitted model names. Columns of text may share a name."""
    counts, holds_numbers = Counter(names), set(layout.numeric)
    places = [j for j, name in enumerate(names) if counts[name] == 1 or j in holds_numbers]
    taken = {names[j] for j in places}
    places += {name: j for j, name in enumerate(names) if name not in taken}.values()
    if_repeated: Wording | str = ""
    if layout.names is None:
        wanted = None
    else:
        hint = "Name it in {exclude}; or give {skip_lines}, and the columns are numbered."
        if_repeated = Wording(hint, exclude=..., skip_lines=as_lines(range(1, layout.first_line)))
    chosen = named_columns([names[j] for j in places], options, wanted, if_repeated)
    place_of = {names[j]: j for j in places}
    return None if chosen is None else [place_of[name] for name in chosen]


def is_data(name: str | None, column: int, cells: Sequence[str], is_plain: bool) -> bool:
    """`cells` are the column's first few that are not absent. Without a header, it has no name."""
    sample = cells[:: 1 + len(cells) // CELLS_JUDGED]
    if not is_plain:
        words = [cell for cell in sample if not is_number(cell)]
        if len(words) == len(sample):
            return _has_units(words)
        is_mostly_text = 2 * sum(not looks_numeric(word) for word in words) > len(sample)
        if is_mostly_text and len(set(words)) > MOST_MARKS:
            return False
    if column == 0 and name == "":
        return False
    if not all(map(str.isdecimal, sample)):
        return True
    if name is not None and is_index_name(name):
        if may_be_counts(name, sample, is_first=column == 0):
            raise index_refusal(name, cells, "could be an index or data")
        return False
    is_code = any(cell[0] == "0" and len(cell) > 1 for cell in set(sample))
    if is_code or DATE_NAME.fullmatch(name or "") or looks_like_an_index(cells):
        raise index_refusal(name or str(column + 1), cells)
    return True


def numbers_among_marks(cells: Collection[str], absent: frozenset[str]) -> set[str]:
    """Those that would have made a column data, had they been among its first cells."""
    distinct = set(cells) - absent
    numbers = set(filter(is_number, distinct))
    return numbers if len(distinct) - len(numbers) <= MOST_MARKS else set()


def _has_units(words: list[str]) -> bool:
    """Like "5 kg", "7.5 kg", which must not be left out unnoticed; not like 0h, 24h or 1a, 1b."""
    if 2 * sum(map(looks_numeric, words)) <= len(words):
        return False
    codes = [NUMBER_AND_LETTERS.fullmatch(word) for word in words]
    if not all(codes):
        return True
    letters = {code[1] for code in codes if code}
    return len(letters) == 1 and 2 * len(set(words)) > len(words)


def index_refusal(
    name: str, cells: Sequence[str], fault: str = "looks like an index"
) -> InputError:
    cause = f"column {name!r} ({', '.join(cells[:3])}, ...) {fault}"
    return InputError(cause, EXCLUDE_OR_LIST, "ambiguous")
