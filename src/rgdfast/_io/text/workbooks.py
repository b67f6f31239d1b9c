"""Excel's workbooks. A sheet is laid out as a text table is, so it is read as one."""

from __future__ import annotations

import csv
import io
import re
import string
import zipfile
from typing import IO, TYPE_CHECKING

from rgdfast._checks import Array, optional
from rgdfast._data.table import Table, spans
from rgdfast._errors import InputError, Wording, choose_a_key
from rgdfast._io.paths import open_path
from rgdfast._io.request import Files
from rgdfast._io.text.numbers import decimal_mark
from rgdfast._io.text.source import Source
from rgdfast._io.text.tables import read_text
from rgdfast._runtime.limits import format_bytes

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

SMALL_WORKBOOK = 4 << 20  # bytes that are taken however little memory there is
BYTES_FOR_A_BYTE_OF_XML = 4  # a cell is about 35 bytes of it, and is held parsed and as text
BYTES_FOR_A_PLACE = 48  # in the rectangle from A1 to a sheet's last value, filled or not
CELL_WITH_A_VALUE = re.compile(rb""" r=["']([A-Z]++\d++)["'][^<>]*+(?<!/)>\s*+<(?!/)""")
LETTERS, DIGITS = string.ascii_uppercase.encode(), string.digits.encode()
SCANNED_BYTES, LONGEST_TAG = 1 << 18, 1000  # of XML at a time, and the overlap between them


def open_workbook(path: str, options: Files, wanted: Array | None) -> Table:
    with open_path(path) as file:
        _require_room(file, options)
        file.seek(0)
        book = optional("python_calamine", "io").CalamineWorkbook.from_filelike(file)
    rows = _sheet(book, options.key).to_python(skip_empty_area=False, preserve_errors=True)
    # Only numbers that were typed as text have a notation. The others are written to match it.
    typed = [cell for cells in rows for cell in cells if isinstance(cell, str)]
    text, mark = io.StringIO(), options.decimal or decimal_mark([typed], ",") or "."
    csv.writer(text).writerows([_as_shown(cell, mark) for cell in cells] for cells in rows)
    content = text.getvalue().encode()
    del book, rows, typed, text
    options = options._replace(sep=",", decimal=mark, encoding=None)
    return read_text(Source(lambda: io.BytesIO(content), options), options, wanted)


def _require_room(file: IO[bytes], options: Files) -> None:
    """A sheet is loaded as a full rectangle, which one stray cell can make vast."""
    room = max(options.memory, SMALL_WORKBOOK)
    with zipfile.ZipFile(file) as archive:
        needed = BYTES_FOR_A_BYTE_OF_XML * sum(member.file_size for member in archive.infolist())
        if needed > room:
            hint = Wording("Give more {memory}, or save it as CSV.", memory=...)
            raise InputError(f"a workbook is read whole, which takes {format_bytes(needed)}", hint)
        for name in archive.namelist():
            if not re.search(r"worksheets/[^/]+\.xml$", name, re.IGNORECASE):
                continue
            letters, rows = _extent(archive.read(name))
            needed = BYTES_FOR_A_PLACE * _column_number(letters) * rows
            if needed > room:
                extent = f"column {letters.decode()} and row {rows}"
                hint = Wording("Clear any stray cells, or give more {memory}.", memory=...)
                cause = f"a sheet has cells as far as {extent}, which takes {format_bytes(needed)}"
                raise InputError(cause, hint)


def _extent(xml: bytes) -> tuple[bytes, int]:
    """The last column and row with a value. The extent that a sheet declares may be wrong."""
    columns, rows = {b""}, {b"0"}
    for part in spans(0, len(xml), SCANNED_BYTES):
        places = b" ".join(CELL_WITH_A_VALUE.findall(xml, part.start, part.stop + LONGEST_TAG))
        columns.update(places.translate(None, DIGITS).split())
        rows.update(places.translate(None, LETTERS).split())
    return max(columns, key=_column_number), max(map(int, rows))


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _sheet(book: CalamineWorkbook, key: str | None) -> CalamineSheet:
    def load(name: str) -> CalamineSheet:
        return book.get_sheet_by_name(name, load_merged_cells=False)

    names = book.sheet_names
    if key in names:
        return load(key)
    if key is not None:
        raise InputError(f"it has no sheet {key!r}", choose_a_key(names), "ambiguous")
    filled, only = [], None
    for name in names:
        if (sheet := load(name)).width:
            filled.append(name)
            only = sheet if len(filled) == 1 else None
    if not filled:
        raise InputError("it is empty")
    if only is None:
        raise InputError(f"it has {len(filled)} sheets", choose_a_key(filled), "ambiguous")
    return only


def _as_shown(cell: object, mark: str) -> object:
    """Excel holds every number as a float, and shows 2019.0 as 2019."""
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 2**53:
            return int(cell)
        return cell if mark == "." else repr(cell).replace(".", mark)
    if isinstance(cell, str):
        return " ".join(cell.splitlines())
    return getattr(cell, "value", cell)  # that of an error, such as #DIV/0!
