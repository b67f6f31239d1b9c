"""The first rows of a text table, and what separates their cells."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rgdfast._io.text.numbers import count_numbers
from rgdfast._io.text.stream import SPACES, Piece, Row, rows_of

SEPARATORS = "\t;|," + SPACES
# The head is read in Python. Past any titles, it has this many rows and cells,
HEAD_ROWS, HEAD_CELLS = 50, 1000
# or these in a wide table,
WIDE_HEAD_ROWS, WIDE_HEAD_CELLS = 12, 10_000
MOST_HEAD_ROWS = 1000  # but never more than this.
CELLS_TRIED = 30  # of each row, to tell whether a separator leaves numbers
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")


def head_of(rows: Iterable[Row]) -> list[Row]:
    head: list[Row] = []
    cells = widest = titles = 0
    for row in rows:
        width = len(row.cells)
        if width > widest:
            if width > 2 * widest:
                titles = len(head)
            widest = width
        head.append(row)
        cells += width
        count = len(head) - titles
        is_enough = count >= HEAD_ROWS and count >= 2 * titles and cells >= HEAD_CELLS
        is_enough_if_wide = count >= WIDE_HEAD_ROWS and cells >= WIDE_HEAD_CELLS
        if is_enough or is_enough_if_wide or len(head) == MOST_HEAD_ROWS:
            break
    return head


def separator_of(text: bytes, decimal: str | None) -> str:
    """The one that gives most rows the same width; of equals, the one that leaves most numbers."""
    if declared := re.match(rb'"?sep=([ -~\t])', text):
        return declared[1].decode()
    candidates = [sep for sep in SEPARATORS if sep.encode() in text]
    if decimal == "," and b'"' not in text:  # so no comma is in a number and between cells too
        candidates = [sep for sep in candidates if sep != ","]
    if len(candidates) == 1 and candidates != [SPACES]:
        return candidates[0]
    merits = {sep: merit for sep in candidates if (merit := _merit(text, sep))}
    if "\t" in merits and SPACES in merits:
        # Spaces also split a label like "Patient 17", which gains a number but explains no word.
        tabs, spaces = merits["\t"], merits[SPACES]
        if tabs.regularity >= spaces.regularity and tabs.words <= spaces.words:
            del merits[SPACES]
    return max(merits, key=lambda sep: merits[sep].rank, default="\t")


class _Merit(NamedTuple):
    agreement: float  # the share of rows that have the usual width
    agreement_below: float  # the same past any titles, whose spaces may give that width by chance
    numbers: float  # in a typical row
    words: float  # its other cells

    @property
    def regularity(self) -> tuple[bool, float]:
        """Agreement, but behind any separator that leaves numbers where this one leaves none."""
        return self.numbers > 0, self.agreement_below

    @property
    def rank(self) -> tuple[tuple[bool, float], float, float]:
        share_of_numbers = round(
            self.numbers / (self.numbers + self.words), 9
        )  # so that equals tie
        return self.regularity, self.agreement, share_of_numbers


def _merit(text: bytes, sep: str) -> _Merit | None:
    """None if the separator does not split most rows."""
    head = [row.cells for row in head_of(rows_of(Piece(text), sep))]
    rows = [cells for cells in head if not is_comment(cells)] or head
    width = usual_width(rows) if rows else 0
    if width < 2:
        return None
    agreeing = [cells for cells in rows if len(cells) == width]
    above = rows[: rows.index(agreeing[0])]
    # R leaves the row names' column out of the header.
    has_short_header = bool(above) and width > 2 and len(above[-1]) == width - 1
    last = agreeing[1:][-WIDE_HEAD_ROWS:] or agreeing  # past any header
    tried = [cell for cells in last for cell in cells[-CELLS_TRIED:]]
    numbers = count_numbers(tried)
    agreement = round((len(agreeing) + has_short_header) / len(rows), 3)
    below = past_titles(rows)
    agreement_below = sum(len(cells) == width for cells in below) / len(below)
    words = len(tried) - numbers
    return _Merit(agreement, agreement_below, numbers / len(last), words / len(last))


def past_titles(rows: list[list[str]]) -> list[list[str]]:
    """Titles take at most the first third of the head."""
    return rows[len(rows) // 3 :]


def usual_width(rows: list[list[str]]) -> int:
    """Of widths that are as common, the largest."""
    counts = Counter(map(len, past_titles(rows)))
    return max(counts, key=lambda width: (counts[width], width))


def is_comment(cells: list[str]) -> bool:
    return cells[0][:1] == "#" and not SPREADSHEET_ERROR.fullmatch(cells[0])
