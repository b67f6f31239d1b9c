"""From the first rows of a text table: its separator, its header, and where its data starts."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rgdfast._errors import InputError, Wording
from rgdfast._io.request import Files
from rgdfast._io.text.number_headings import names_the_columns
from rgdfast._io.text.numbers import is_number
from rgdfast._io.text.stream import SPACES, Piece, Row, rows_of

SEPARATORS = "\t;|," + SPACES
HEAD_CELLS = 10_000  # that are looked at in Python, within these bounds on the rows:
FEWEST_HEAD_ROWS, MOST_HEAD_ROWS = 12, 1000
CELLS_TRIED = 30  # of each row, to tell whether a separator leaves numbers
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
NO_NUMBERS = Wording("If it has, give its {sep} or its {columns}.", sep=..., columns=...)


class Layout(NamedTuple):
    sep: str
    names: list[str] | None
    width: int  # without any empty cells that end every row
    rows: list[Row]  # the first rows of data, each at least that wide
    first_line: int  # of the data
    numeric: list[int]  # the columns that hold mostly numbers


def head_of(rows: Iterable[Row]) -> list[Row]:
    head: list[Row] = []
    cells = widest = wide_rows = 0
    for row in rows:
        head.append(row)
        cells += len(row.cells)
        wide_rows = 1 if len(row.cells) > 2 * widest else wide_rows + 1  # titles do not count
        widest = max(widest, len(row.cells))
        if len(head) == MOST_HEAD_ROWS or (cells >= HEAD_CELLS and wide_rows >= FEWEST_HEAD_ROWS):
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
    tabs, spaces = merits.get("\t"), merits.get(SPACES)
    # Spaces also split a label like "Patient 17", which gains a number but explains no word.
    is_as_regular = tabs and spaces and tabs.rank[:2] >= spaces.rank[:2]
    if is_as_regular and merits["\t"].words <= merits[SPACES].words:
        del merits[SPACES]
    return max(merits, key=lambda sep: merits[sep].rank, default="\t")


class _Merit(NamedTuple):
    agreement: float  # the share of rows that have the usual width
    numbers: float  # in a typical row
    words: float  # its other cells

    @property
    def rank(self) -> tuple[bool, float, float]:
        return (
            self.numbers > 0,
            self.agreement,
            round(self.numbers / (self.numbers + self.words), 9),
        )


def _merit(text: bytes, sep: str) -> _Merit | None:
    """None if the separator does not split most rows."""
    head = [row.cells for row in head_of(rows_of(Piece(text, 1), sep, strict=False))]
    rows = [cells for cells in head if not is_comment(cells)] or head
    width = _usual_width(rows) if rows else 0
    if width < 2:
        return None
    agreeing = [cells for cells in rows if len(cells) == width]
    above = rows[: rows.index(agreeing[0])]
    # R leaves the row names' column out of the header.
    has_short_header = bool(above) and width > 2 and len(above[-1]) == width - 1
    last = agreeing[1:][-FEWEST_HEAD_ROWS:] or agreeing  # past any header
    tried = [cell for cells in last for cell in cells[-CELLS_TRIED:]]
    numbers = sum(map(is_number, tried))
    agreement = round((len(agreeing) + has_short_header) / len(rows), 3)
    return _Merit(agreement, numbers / len(last), (len(tried) - numbers) / len(last))


def _usual_width(rows: list[list[str]]) -> int:
    """Past any titles. Of widths that are as common, the largest."""
    counts = Counter(map(len, rows[len(rows) // 3 :]))
    return max(counts, key=lambda width: (counts[width], width))


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(cells[0])


def layout_of(head: list[Row], sep: str, options: Files) -> Layout:
    rows = [row for row in head if any(row.cells) and not row.cells[0].startswith("sep=")]
    if not rows:
        raise InputError("it is empty")
    plain = [row.cells for row in rows if not _is_remark(row.cells)] or [rows[-1].cells]
    usual = _usual_width(plain)
    body = [cells for cells in plain[len(plain) // 3 :] if len(cells) == usual]
    width = max(map(_filled_width, body))
    absent = options.absent_cells
    numeric = _numeric_columns(body[1:] or body, width, absent)

    def holds_data(cells: list[str]) -> bool:
        filled = [cells[j] for j in numeric if j < len(cells) and cells[j] not in absent]
        is_remark = is_comment(cells) and (0 in numeric or not filled)
        return not is_remark and 2 * sum(map(is_number, filled)) >= len(filled)

    spanning = [row for row in rows if not _is_title(row.cells, width)]
    if not spanning:
        raise InputError("it has no columns of numbers", NO_NUMBERS)
    is_one_name = len(rows[0].cells) == 1 and not is_comment(rows[0].cells)
    if sep == "," and is_one_name and _may_be_decimals(body):
        raise InputError(
            f"{','.join(body[0])!r} under one name could be one number or two",
            Wording(
                "Give {decimal} for one, or {skip_lines} for two.",
                decimal=",",
                skip_lines=rows[0].line,
            ),
            "ambiguous",
        )
    first = next((i for i, row in enumerate(spanning) if holds_data(row.cells)), len(spanning))
    if not numeric:  # a header alone, or text alone
        first = 1
    header = _header(spanning[:first], width)
    if options.header is False and header and not is_comment(header.cells):
        first, header = spanning.index(header), None
    elif options.header is False:
        header = None
    elif header is None and first < len(spanning):
        below = [row.cells for row in spanning[first + 1 :] if len(row.cells) >= width]
        if options.header or names_the_columns(spanning[first].cells, below, numeric, absent):
            header = spanning[first]

    if header is None:
        names, first_line = None, spanning[min(first, len(spanning) - 1)].line
    else:  # nothing below a header is a title
        names = _names(header, width)
        first_line = header.line + 1 + sum(cell.count("\n") for cell in header.cells)
        first_line = next((row.line for row in head if row.line > header.line), first_line)
        width = len(names)
    data = [row for row in rows if row.line >= first_line and len(row.cells) >= width]
    return Layout(sep, names, width, data, first_line, numeric)


def _may_be_decimals(body: list[list[str]]) -> bool:
    return all(re.fullmatch(r"-?\d+,\d+", ",".join(cells)) for cells in body) and len(body[0]) == 2


def _is_remark(cells: list[str]) -> bool:
    """A comment, and not a row whose label starts with #."""
    return is_comment(cells) and (cells[0] == "#" or not any(map(is_number, cells[1:])))


def _numeric_columns(body: list[list[str]], width: int, absent: frozenset[str]) -> list[int]:
    filled = ([cells[j] for cells in body[-50:] if cells[j] not in absent] for j in range(width))
    return [j for j, own in enumerate(filled) if own and 2 * sum(map(is_number, own)) >= len(own)]


def _filled_width(cells: list[str]) -> int:
    return next((j + 1 for j in reversed(range(len(cells))) if cells[j]), 0)


def _is_title(cells: list[str], width: int) -> bool:
    """Words that do not span the table, such as a heading or a line like "Exported:, 2024"."""
    filled = [cell for cell in cells if cell]
    if is_comment(cells):
        return len(filled) < 2 or not width <= _filled_width(cells) <= width + 1
    if width == 1 or is_number(filled[0]):
        return False
    if len(filled) == 1:
        return bool(cells[0])
    is_short = len(cells) < width - 1 and (len(filled) == 2 or 2 * len(cells) <= width)
    return is_short or (len(filled) == 2 and width > 2 and cells[0].endswith(":"))


def _header(above: list[Row], width: int) -> Row | None:
    """Of the rows above the data, the last. A comment serves only if nothing else does."""
    rows = [row for row in above if not is_comment(row.cells)]
    if not rows:
        return above[-1] if above else None
    full = [row for row in rows[:-1] if sum(map(bool, row.cells[1:])) >= max(width - 1, 1)]
    if full and all(row.cells != rows[-1].cells for row in full):
        lines = " and ".join(str(row.line) for row in [*full, rows[-1]][:5])
        raise InputError(
            f"it has {len(full) + 1} rows of headings, at lines {lines}",
            Wording("Leave out all but one, with {skip_lines}.", skip_lines=...),
            "ambiguous",
        )
    return rows[-1]


def _names(header: Row, width: int) -> list[str]:
    names = list(header.cells)
    if names[0] == "#" and _filled_width(names) > width:
        del names[0]
    elif names[0] != "#":
        names[0] = names[0].removeprefix("#").strip()
    if len(names) == width - 1:  # R leaves out the name of the row names
        names.insert(0, "")
    if len(names) < width:
        raise InputError(
            f"its header, line {header.line}, has {len(names)} names, but its rows have {width} cells",
            Wording(
                "Give its {sep}, or leave it out with {skip_lines}.",
                sep=...,
                skip_lines=header.line,
            ),
        )
    return names[: max(width, _filled_width(names))]
