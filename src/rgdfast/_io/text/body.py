"""From pieces of a text table to numbers. Arrow's reader takes those that are large and regular."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._io.request import Files
from rgdfast._io.text.columns import not_a_number
from rgdfast._io.text.layout import Layout, is_comment
from rgdfast._io.text.numbers import Notation, decimal_mark
from rgdfast._io.text.stream import SPACES, Piece, Row, rows_of

WORTH_ARROW = 200_000  # bytes of text that Python reads in less time than Arrow takes to import


class Rows(NamedTuple):
    values: Array
    texts: list[Any]  # for each column of text: a list, or an Arrow array
    lines: Sequence[int]
    skipped_line: int | None = None  # the first row of empty cells that was left out


def as_list(texts: Any) -> list[str]:
    return texts if isinstance(texts, list) else [text.strip() for text in texts.to_pylist()]


class Body:
    """Reads the `numbers` columns as numbers, and the `texts` columns as they are."""

    def __init__(
        self,
        layout: Layout,
        options: Files,
        numbers: Sequence[int] = (),
        texts: Sequence[int] = (),
        mark: str | None = None,
        signs: dict[int, str] | None = None,
    ) -> None:
        """`signs` has the columns whose numbers are not plain, each with any sign that they carry."""
        self._layout, self._numbers, self._texts = layout, list(numbers), list(texts)
        self._mark, self._signs = mark, signs or {}
        self._absent = options.absent_cells
        self._keeps_empty_rows = options.keeps_every_row
        self._worth_arrow = WORTH_ARROW / options.file_count
        self._cells = len(layout.rows[-1].cells) if layout.rows else layout.width
        # A mark like -999 stands for -999.0 too.
        codes = map(Notation(mark or ".", absent=frozenset()).value, options.missing_marks)
        self._codes = [code for code in codes if code is not None]

    def read(self, piece: Piece) -> Rows:
        is_large = piece.line > 1 or len(piece.text) >= self._worth_arrow
        if (above := self._layout.first_line - piece.line) > 0:
            text = b"".join(piece.text.split(b"\n", above)[above:])
            piece = Piece(text, self._layout.first_line)
        rows = self._by_arrow(piece) if is_large else None
        if rows is None:
            rows = self._cell_by_cell(piece)
        if not self._codes:
            return rows
        is_code = np.isin(rows.values, self._codes)
        return rows._replace(values=np.where(is_code, np.nan, rows.values))

    def _cell_by_cell(self, piece: Piece) -> Rows:
        """Reads what people write, and says where it cannot."""
        rows, skipped_line = [], None
        for row in rows_of(piece, self._layout.sep):
            if self._is_a_row(row):
                rows.append(row)
            elif not any(row.cells) and len(row.cells) >= self._layout.width:
                skipped_line = skipped_line or row.line
        lines = [row.line for row in rows]
        columns = {j: [row.cells[j] for row in rows] for j in {*self._numbers, *self._texts}}
        cells = (cell for j in self._numbers for cell in columns[j])
        mark = self._mark or decimal_mark(cells, self._layout.sep) or "."
        values = np.empty((len(rows), len(self._numbers)))
        for place, j in enumerate(self._numbers):
            values[:, place] = self._values(columns[j], j, lines, mark)
        return Rows(values, [columns[j] for j in self._texts], lines, skipped_line)

    def _is_a_row(self, row: Row) -> bool:
        count, width = len(row.cells), self._layout.width
        if not any(row.cells):
            return self._keeps_empty_rows and count >= width
        fits = count >= width and not any(row.cells[width:])
        if is_comment(row.cells) and not (fits and any(row.cells[1:])):
            return False
        if not fits:
            hint = "Mend it, give the {sep}, or leave it out with {skip_lines}."
            raise InputError(
                f"line {row.line} has {count} cells, but the table has {width} columns",
                Wording(hint, sep=..., skip_lines=row.line),
            )
        return True

    def _values(self, cells: list[str], column: int, lines: Sequence[int], mark: str) -> list[Any]:
        values = list(map(Notation(mark, self._signs.get(column, ""), self._absent).value, cells))
        if None in values:
            row, names = values.index(None), self._layout.names
            raise not_a_number(cells[row], lines[row], names[column] if names else str(column + 1))
        return values

    def _by_arrow(self, piece: Piece) -> Rows | None:
        """None if a row is irregular, or a cell is more than a plain number."""
        import pyarrow as pa
        from pyarrow import csv

        text = _single_spaced(piece.text) if self._layout.sep == SPACES else piece.text
        if not text:
            return None
        names, parsing, conversion = self._arrow_options
        reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names)
        try:
            table = csv.read_csv(pa.BufferReader(text), reading, parsing, conversion)
        except pa.ArrowInvalid:
            return None
        if not table.num_rows:
            return None
        lines = _Lines(piece, self._layout.sep, table.num_rows)
        plain = [place for place, j in enumerate(self._numbers) if j not in self._signs]
        values = np.empty((table.num_rows, 0))
        if plain:
            (batch,) = table.select(range(len(plain))).combine_chunks().to_batches()
            values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        if self._signs:
            values, plain_values = np.empty((table.num_rows, len(self._numbers))), values
            values[:, plain] = plain_values
            for place, j in enumerate(self._numbers):
                if j in self._signs:
                    cells = as_list(table[str(j)])
                    values[:, place] = self._values(cells, j, lines, self._mark or ".")
        without_first = values[np.isnan(values[:, :1]).any(axis=1)]
        if np.isnan(without_first).all(axis=1).any() and self._has_rows_to_drop(text):
            return None
        return Rows(values, [table[str(j)] for j in self._texts], lines)

    def _has_rows_to_drop(self, text: bytes) -> bool:
        """Lines of separators alone, or comments that a spreadsheet has padded with them."""
        filler = self._layout.sep.encode() + b' "'
        lines = (line for line in text.split(b"\n") if line)
        return any(line.startswith(b"#") or not line.strip(filler) for line in lines)

    @functools.cached_property
    def _arrow_options(self) -> tuple[list[str], Any, Any]:
        import pyarrow as pa
        from pyarrow import csv

        kinds = {str(j): pa.float64() for j in self._numbers if j not in self._signs}
        kinds |= {str(j): pa.string() for j in [*self._signs, *self._texts]}
        kinds |= {str(j): pa.null() for j in range(self._layout.width, self._cells)}
        conversion = csv.ConvertOptions(
            check_utf8=False,
            column_types=kinds,
            include_columns=list(kinds),
            null_values=[space + mark for mark in self._absent for space in ("", " ")],
            decimal_point=self._mark or ".",
        )
        parsing = csv.ParseOptions(delimiter=self._layout.sep, newlines_in_values=True)
        return list(map(str, range(self._cells))), parsing, conversion


def _single_spaced(text: bytes) -> bytes | None:
    """None if spaces between quotes might be lost."""
    if not text.startswith(b" ") and not any(run in text for run in (b"  ", b"\t", b"\n ", b" \n")):
        return text
    if b'"' in text:
        return None
    return b"\n".join(b" ".join(line.split()) for line in text.split(b"\n"))


class _Lines(Sequence[int]):
    """The line of each of a piece's rows, worked out only for a message."""

    def __init__(self, piece: Piece, sep: str, count: int) -> None:
        self._piece, self._sep, self._count = piece, sep, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        return [own.line for own in rows_of(self._piece, self._sep, strict=False)][row]
