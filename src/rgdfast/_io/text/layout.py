"""From the first rows of a text table: its header, and where its data starts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import looks_like_an_index
from rgdfast._io.request import Files
from rgdfast._io.text.number_headings import ROWS_COMPARED, names_the_columns
from rgdfast._io.text.numbers import count_numbers, is_number, plain_values
from rgdfast._io.text.separators import is_comment, past_titles, usual_width
from rgdfast._io.text.stream import Row, as_lines

NO_NUMBERS = Wording("If it has, give its {sep} or its {columns}.", sep=..., columns=...)
CELLS_TRIED = 12  # of each column, to tell whether it holds numbers
LINES_NAMED = 5  # in a message


class Layout(NamedTuple):
    sep: str
    names: list[str] | None
    width: int  # without any empty cells that end every row
    rows: list[Row]  # the first rows of data, each at least that wide
    first_line: int  # of the data
    numeric: list[int]  # the columns that hold mostly numbers

    def name(self, column: int) -> str:
        return self.names[column] if self.names else str(column + 1)


def layout_of(head: list[Row], sep: str, has_quotes: bool, options: Files) -> Layout:
    rows = [row for row in head if any(row.cells) and row.cells[0][:4] != "sep="]
    if not rows:
        raise InputError("it is empty")
    plain = [row.cells for row in rows if not is_remark(row.cells)] or [rows[-1].cells]
    usual = usual_width(plain)
    body = [cells for cells in past_titles(plain) if len(cells) == usual]
    width = usual if body[-1][-1] else max(map(_filled_width, body))
    absent = options.absent_cells
    numeric = _numeric_columns(body[1:] or body, width, absent)

    above, first = _start_of_data(rows, width, numeric, absent)
    if sep == ",":
        _refuse_split_decimals(rows[0], body)
    header = _header(above, first, width)
    if options.header is False:
        if header and not is_comment(header.cells):
            first = header
        header = None
    elif header is None and first is not None:
        below = [row.cells for row in rows if row.line > first.line and len(row.cells) >= width]
        cells = first.cells
        is_as_in_r = has_quotes or (0 not in numeric and is_number(cells[0]))
        if len(cells) == width - 1 and is_as_in_r:
            cells = ["", *cells]
        if options.header or names_the_columns(cells, below, numeric, absent):
            header = first

    if header is None:
        names, first_line = None, (first or above[-1]).line
    else:  # nothing below a header is a title
        names = _names(header, width)
        if len(names) < width:
            _require_row_names(header, body, numeric, has_quotes)
            names.insert(0, "")
        first_line = next((row.line for row in head if row.line > header.line), _end_of(header))
        width = len(names)
    data = [row for row in rows if row.line >= first_line and len(row.cells) >= width]
    return Layout(sep, names, width, data, first_line, numeric)


def present_cells(rows: list[list[str]], width: int, absent: frozenset[str]) -> list[Sequence[str]]:
    """Those of each column that are not absent."""
    columns = list(zip(*rows, strict=False))[:width] or [()] * width
    return [
        cells if absent.isdisjoint(cells) else [cell for cell in cells if cell not in absent]
        for cells in columns
    ]


def is_remark(cells: list[str]) -> bool:
    """A comment, and not a row whose label starts with #."""
    return is_comment(cells) and (cells[0] == "#" or not any(map(is_number, cells[1:])))


def _numeric_columns(body: list[list[str]], width: int, absent: frozenset[str]) -> list[int]:
    last = [cell for cells in body[-CELLS_TRIED // 2 :] for cell in cells[:width]]
    if absent.isdisjoint(last) and plain_values(last):  # half are numbers, whatever the rest are
        return list(range(width))
    columns = present_cells(body[-ROWS_COMPARED:], width, absent)
    tried = enumerate(cells[-CELLS_TRIED:] for cells in columns)
    return [j for j, cells in tried if cells and 2 * count_numbers(cells) >= len(cells)]


def _filled_width(cells: list[str]) -> int:
    return next((j + 1 for j in reversed(range(len(cells))) if cells[j]), 0)


def _end_of(row: Row) -> int:
    """The line after it."""
    return row.line + 1 + "".join(row.cells).count("\n")


def _start_of_data(
    rows: list[Row], width: int, numeric: list[int], absent: frozenset[str]
) -> tuple[list[Row], Row | None]:
    """The rows of words that span the table, and the first row of data below them."""
    above: list[Row] = []
    for row in rows:
        cells = row.cells
        if _is_title(cells, width):
            continue
        filled = [cells[j] for j in numeric if j < len(cells) and cells[j] not in absent]
        is_note = is_comment(cells) and (0 in numeric or not filled)
        is_header_of_text = not numeric and not above
        if not (is_note or is_header_of_text) and 2 * count_numbers(filled) >= len(filled):
            return above, row
        above.append(row)
    if not above:
        raise InputError("it has no columns of numbers", NO_NUMBERS)
    return above, None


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


def _refuse_split_decimals(top: Row, body: list[list[str]]) -> None:
    """One name above rows like 1,5."""
    if len(top.cells) != 1 or is_comment(top.cells) or len(body[0]) != 2:
        return
    if all(re.fullmatch(r"-?\d+,\d+", ",".join(cells)) for cells in body):
        hint = "Give {decimal} for one, or {skip_lines} for two."
        raise InputError(
            f"{','.join(body[0])!r} under one name could be one number or two",
            Wording(hint, decimal=",", skip_lines=top.line),
            "ambiguous",
        )


def _header(above: list[Row], first: Row | None, width: int) -> Row | None:
    """Of the rows above the data, the last. A comment serves only if nothing else does."""
    rows = [row for row in above if not is_comment(row.cells)]
    if not rows:
        return above[-1] if above else None
    *upper, last = rows
    full = [row for row in upper if sum(map(bool, row.cells[1:])) >= max(width - 1, 1)]
    if not full or any(row.cells == last.cells for row in full):
        return last
    levels = [*full, last]
    lines = range(rows[0].line, first.line if first else _end_of(last))
    kept = next((row for row in levels if len(set(row.cells[1:])) == len(row.cells[1:])), None)
    if kept is None:
        hint = "None names each column once. Give {skip_lines}, and the columns are numbered."
        skipped = list(lines)
    else:
        hint = f"To name the columns by line {kept.line}, give {{skip_lines}}."
        skipped = [line for line in lines if not kept.line <= line < _end_of(kept)]
    named = " and ".join(str(row.line) for row in levels[:LINES_NAMED])
    raise InputError(
        f"it has {len(levels)} rows of headings, at lines {named}",
        Wording(hint, skip_lines=as_lines(skipped)),
        "ambiguous",
    )


def _names(header: Row, width: int) -> list[str]:
    """One may be lacking."""
    names = list(header.cells)
    if names[0] == "#" and _filled_width(names) > width:
        del names[0]
    elif names[0] != "#":
        names[0] = names[0].removeprefix("#").strip()
    if len(names) < width - 1:
        raise _too_few_names(header, width)
    return names[: max(width, _filled_width(names))]


def _require_row_names(
    header: Row, body: list[list[str]], numeric: list[int], has_quotes: bool
) -> None:
    """R gives its row names no heading. But it may be a last column of notes that has none."""
    width = len(header.cells) + 1
    rows = [cells for cells in body if len(cells) >= width]
    labels = [cells[0] for cells in rows]
    is_distinct = len(set(labels)) == len(labels)
    is_like_names = 0 not in numeric or all(map(str.isdecimal, labels))
    ends_in_numbers = width - 1 in numeric
    is_as_in_r = has_quotes or looks_like_an_index(labels) or (is_like_names and ends_in_numbers)
    if not (is_distinct and is_as_in_r):
        raise _too_few_names(header, width)


def _too_few_names(header: Row, width: int) -> InputError:
    count = len(header.cells)
    hint = "Add the names that it lacks, give the {sep}, or leave it out with {skip_lines}."
    return InputError(
        f"its header, line {header.line}, has {count} names, but its rows have {width} cells",
        Wording(hint, sep=..., skip_lines=as_lines(range(header.line, _end_of(header)))),
    )
