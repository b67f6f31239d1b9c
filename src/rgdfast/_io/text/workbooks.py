"""Excel's workbooks. A sheet is laid out as a text table is, so it is read as one."""

import csv
import io
import zipfile
from functools import partial
from typing import Any

from rgdfast._checks import Array, optional
from rgdfast._data.table import Table
from rgdfast._errors import InputError, Wording, choose_a_key
from rgdfast._io.paths import open_path
from rgdfast._io.request import Files
from rgdfast._io.text.source import Source
from rgdfast._io.text.tables import read_text
from rgdfast._runtime.limits import format_bytes

SMALL_WORKBOOK = 1 << 20  # bytes of XML that are read however little memory there is
BYTES_FOR_A_BYTE_OF_XML = 4  # a cell is about 35 bytes of it, and is held parsed and as text


def open_workbook(path: str, options: Files, wanted: Array | None) -> Table:
    with open_path(path) as file:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        needed = BYTES_FOR_A_BYTE_OF_XML * size
        if size > SMALL_WORKBOOK and needed > options.memory:
            hint = Wording("Give more {memory}, or save it as CSV.", memory=...)
            raise InputError(f"a workbook is read whole, which takes {format_bytes(needed)}", hint)
        file.seek(0)
        book = optional("python_calamine", "io").CalamineWorkbook.from_filelike(file)
    text = io.StringIO()
    rows = _sheet(book, options.key).to_python(skip_empty_area=False)
    csv.writer(text).writerows(map(_as_shown, cells) for cells in rows)
    content = text.getvalue().encode()
    options = options._replace(sep=",", decimal=options.decimal or ".", encoding=None)
    return read_text(Source(lambda: io.BytesIO(content), options), options, wanted)


def _sheet(book: Any, key: str | None) -> Any:
    names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    if key is None:
        names = [name for name in names if load(name).width] or names[:1]
        key = names[0] if len(names) == 1 else None
    if key not in names:
        cause = f"it has no sheet {key!r}" if key else f"it has {len(names)} sheets"
        raise InputError(cause, choose_a_key(names), "ambiguous")
    return load(key)


def _as_shown(cell: Any) -> Any:
    """Excel holds every number as a float, and shows 2019.0 as 2019."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell
