"""CSV, TSV and the like, as people save them. Where a file could mean two things, it is refused."""

import csv
import gzip
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Labels
from rgdfast._errors import InputError, Wording
from rgdfast._io.cells import ABSENT, TEXT, decimal_mark, is_value, numbers_in
from rgdfast._io.columns import (
    EXCLUDE_OR_LIST,
    is_index_name,
    looks_like_an_index,
    looks_numeric,
    named_columns,
)
from rgdfast._io.request import Files

HEAD_LINES = 200
QUOTED = re.compile(r'"[^"]*"')
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
DATE_NAME = re.compile(r"(.*[ _.])?(date|day|timestamp)", re.IGNORECASE)
SUMMARY_LABEL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


class Cells(NamedTuple):
    names: list[str] | None
    cells: Array  # text, stripped
    lines: Array  # of the file, for each row


class TextTable(ArrayTable):
    labels: Labels | None = None

    def row_labels(self) -> Labels | None:
        return self.labels


def open_text(path: str, options: Files, wanted: Array | None) -> TextTable:
    try:
        table = _read(path, options)
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise InputError(f"there is no encoding {options.encoding!r}") from None
    except UnicodeError:
        raise InputError(
            f"it is not {(options.encoding or 'utf-8').removesuffix('-sig')} text",
            Wording("Save it as UTF-8, or give its {encoding}, such as cp1252.", encoding=...),
        ) from None
    names = table.names or [str(number + 1) for number in range(table.cells.shape[1])]
    chosen = named_columns(names, options, wanted if table.names else None)
    if chosen is None:
        used = [
            j
            for j, name in enumerate(names)
            if name not in options.exclude and _is_data(table, j, name)
        ]
    else:
        places = {name: j for j, name in enumerate(names)}
        used = [places[name] for name in chosen]
    if not used:
        raise InputError("it has no columns of numbers")
    cells = table.cells[:, used]
    values, bad = numbers_in(cells, options.decimal or decimal_mark(cells))
    if bad is not None:
        row, column = bad
        raise InputError(
            f"line {table.lines[row]} has {cells[row, column]!r} in column {names[used[column]]!r}, "
            "where a number should be"
        )

    others = [
        j
        for j in sorted(set(range(len(names))) - set(used))
        if names[j] or (table.cells[:, j] != "").any()
    ]
    shard = TextTable(values.astype(FLOAT64, copy=False)).described(
        left_out=tuple(names[j] or f"column {j + 1}" for j in others),
        names=np.array([names[j] for j in used], object) if table.names else None,
    )
    if others:
        shard.labels = Labels(
            names[others[0]] if table.names else "",
            table.cells[:, others[0]].astype(object),
        )
        if (
            SUMMARY_LABEL.fullmatch(last := shard.labels[1][-1])
            and last not in shard.labels[1][:-1]
        ):
            raise InputError(
                f"line {table.lines[-1]}, {last!r}, looks like a summary of the rows. Remove it"
            )
    return shard


def _is_data(table: Cells, column: int, name: str) -> bool:
    cells = table.cells[:, column]
    sample = [cell for cell in cells[:: max(1, len(cells) // 100)].tolist() if cell not in ABSENT]
    sample = sample or [cell for cell in cells.tolist() if cell not in ABSENT]
    if not sample:
        return bool(table.names and name)
    numeric = [cell for cell in sample if _is_numeric(cell)]
    has_placeholder = len(set(sample) - set(numeric)) <= 2 and any(map(is_value, numeric))
    if 2 * len(numeric) < len(sample) and not has_placeholder:
        return False
    whole = all(cell.isdecimal() for cell in sample)
    if table.names and is_index_name(name) and (whole or (column == 0 and not name)):
        return False
    is_code = any(len(cell) > 1 and cell[0] == "0" for cell in sample)
    if whole and (
        is_code
        or DATE_NAME.fullmatch(name)
        or looks_like_an_index(cells.tolist(), is_first=column == 0)
    ):
        raise InputError(
            f"column {name!r} ({', '.join(cells[:3].tolist())}, ...) looks like an index",
            EXCLUDE_OR_LIST,
            "ambiguous",
        )
    return True


def _open(path: str, options: Files) -> IO[str]:
    opener = gzip.open if path.lower().endswith(".gz") else open
    return opener(path, "rt", encoding=options.encoding or "utf-8-sig", newline="")


def _separator(head: list[str]) -> str:
    """The first of the usual ones that most lines have. Commas come late: they may be decimal."""
    if head and (declared := re.fullmatch(r"sep=(.)\s*", head[0])):
        return declared[1]
    lines = [
        QUOTED.sub("", line).strip(" \r\n") for line in head if line.strip() and line[0] != "#"
    ]
    lines = lines[len(lines) // 3 :]  # past any titles

    def separates(mark: str) -> bool:
        cells = (cell for line in lines for cell in line.split(mark))
        is_in_labels = mark in ";|" and 2 * sum(cell.count(",") > 1 for cell in cells) > len(lines)
        return 2 * sum(mark in line for line in lines) > len(lines) and not is_in_labels

    return next(filter(separates, "\t;|, "), "\t")


def _rows(file: IO[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line."""
    head = list(itertools.islice(file, HEAD_LINES))
    separator, lines = _separator(head), itertools.chain(head, file)
    if separator == " ":
        lines = (line.strip() for line in lines)  # type: ignore[assignment]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} cannot be read: {error}") from None


def _read(path: str, options: Files) -> Cells:
    with _open(path, options) as file:
        rows = _rows(file)
        head = [
            (line, [cell.strip() for cell in row])
            for line, row in itertools.islice(rows, HEAD_LINES)
        ]
        names, first = _layout([row for _, row in head], options.header)
        width, blocks, lines = max(len(names or ()), len(head[first][1])), [], []
        body = itertools.chain(head[first:], rows)
        while batch := list(itertools.islice(body, 1 + 100_000 // width)):
            for line, row in batch:
                if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
                    raise InputError(
                        f"line {line} has {len(row)} cells, but the table has {width} columns"
                    )
            lines.append(np.array([line for line, _ in batch]))
            blocks.append(np.strings.strip(np.array([row[:width] for _, row in batch], TEXT)))
    return Cells(names, np.concatenate(blocks), np.concatenate(lines))


def _layout(head: list[list[str]], has_header: bool | None) -> tuple[list[str] | None, int]:
    """The columns' names, if there are any, and the first row of data."""
    if not head:
        raise InputError("it is empty")
    usual = statistics.mode(len(row) for row in head[len(head) // 3 :])
    width = max(_filled_width(row) for row in head[len(head) // 3 :] if len(row) == usual)
    body = [row for row in head[(len(head) + 1) // 2 :] if len(row) >= width] or head[-1:]
    numeric = [
        j
        for j in range(width)
        if 2 * sum(map(_is_numeric, (row[j] for row in body)))
        >= sum(row[j] not in ABSENT for row in body)
        > 0
    ]

    def is_data(row: list[str]) -> bool:
        cells = [row[j] for j in numeric if j < len(row) and row[j] not in ABSENT]
        wordy = sum(not _is_numeric(cell) for cell in cells)
        return not _is_comment(row) and (
            0 < len(cells) >= 2 * wordy
            or (len(row) >= width and not cells and not _is_title(row, width))
        )

    first = next(
        (index for index, row in enumerate(head) if is_data(row) and not _is_title(row, width)),
        None,
    )
    if first is None or not numeric:
        raise InputError("it has no columns of numbers")
    above = [row for row in head[:first] if not _is_title(row, width)]
    above = [row for row in above[:-1] if sum(map(bool, row)) >= width] + above[-1:]
    if above:  # nothing below the header is a title
        first = next(
            i for i in range(head.index(above[-1]) + 1, first + 1) if not _is_comment(head[i])
        )
    if len(above) > 1:
        raise InputError(f"it has {len(above)} rows of headings. Keep one")
    if not above and (
        has_header or (has_header is None and _is_heading(head[first], head[first + 1 :], numeric))
    ):
        above, first = [head[first]], first + 1
    if first == len(head):
        raise InputError("it has no rows of data")
    if not above or (has_header is False and _is_comment(above[0])):
        return None, first
    if has_header is False:
        return None, head.index(above[0])
    names = [above[0][0].removeprefix("#").strip(), *above[0][1:]]
    names = names[1:] if len(names) == width + 1 and above[0][0] == "#" else names
    if len(names) == width - 1:  # R leaves out the name of the row names
        names = ["", *names]
    if len(names) < width:
        raise InputError(f"its header has {len(names)} names, but its rows have {width} cells")
    return names[: max(width, _filled_width(names))], first


def _filled_width(row: list[str]) -> int:
    return max(index + 1 for index, cell in enumerate(row) if cell)


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(row[0])


def _is_numeric(cell: str) -> bool:
    return cell not in ABSENT and (is_value(cell) or looks_numeric(cell))


def _is_title(row: list[str], width: int) -> bool:
    """Words that do not span the table, such as a heading or a line like "Exported:, 2024"."""
    filled = [cell for cell in row if cell]
    if _is_numeric(filled[0]) or width == 1:
        return width == 1 and _is_comment(row)
    if _is_comment(row):
        return len(row) not in (width, width + 1) or len(filled) < 2
    return (len(filled) == 1 and bool(row[0])) or (
        len(filled) <= 2 < width - 1 and (len(row) < width or row[0].endswith(":"))
    )


def _is_heading(row: list[str], rest: list[list[str]], numeric: list[int]) -> bool:
    """Whether a first row that is mostly numbers names the columns."""
    cells = [row[j] for j in numeric if j < len(row)]
    values = [float(cell) for cell in cells if cell not in ABSENT and is_value(cell)]
    steps = {round(b - a, 6) for a, b in itertools.pairwise(values)}
    is_sequence = len(steps) == 1 and steps != {0} and (len(values) >= 3 or values == [0, 1])
    is_sequence = is_sequence or (
        len(values) >= 8 and min(steps) > 0 and not _is_rising(rest[0] if rest else row, numeric)
    )
    has_words = any(cell not in ABSENT and not _is_numeric(cell) for cell in cells)
    has_corner = not row[0] and all(other[0] for other in rest)
    are_whole = all(other[j].isdecimal() for other in rest for j in numeric if j < len(other))
    if is_sequence and (has_words or has_corner or (values[:2] == [0, 1] and not are_whole)):
        return True
    # Rising whole numbers, like years or wavelengths, above cells of another kind or beside labels.
    is_scale = all(map(str.isdecimal, cells)) and min(steps, default=1) > 0
    is_apart = all(_has_fractions(rest, j) for j in numeric)
    is_labelled = (
        0 not in numeric
        and len(values) > 1
        and not any(_is_rising(other, numeric) for other in rest[:3])
    )
    if is_sequence or has_words or (is_scale and (is_apart or is_labelled)):
        raise InputError(
            f"its first row ({', '.join(row[:4])}, ...) could be names or data",
            Wording("Say whether it has a header, with {header}.", header=...),
            "ambiguous",
        )
    return False


def _has_fractions(rows: list[list[str]], column: int) -> bool:
    return 2 * sum(not row[column].isdecimal() for row in rows if column < len(row)) > len(rows)


def _is_rising(row: list[str], numeric: list[int]) -> bool:
    values = [
        float(row[j]) for j in numeric if j < len(row) and row[j] not in ABSENT and is_value(row[j])
    ]
    return values == sorted(values)
