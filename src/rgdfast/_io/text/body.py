"""From pieces of a text table to rows. Each is held to what was decided from the head."""

import itertools

import numpy as np

from rgdfast._caching import cached_property
from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._io.request import Files
from rgdfast._io.text.arrow_reader import ArrowReader
from rgdfast._io.text.columns import numbers_among_marks
from rgdfast._io.text.layout import Layout, is_remark
from rgdfast._io.text.numbers import Notation, count_numbers, decimal_mark, is_number
from rgdfast._io.text.rows import Columns, Rows, Texts, Totals
from rgdfast._io.text.separators import is_comment
from rgdfast._io.text.stream import Piece, Row, as_lines, refuse_swallowed_rows, rows_of

WORTH_ARROW = 200_000  # bytes of text that Python reads in less time than Arrow takes to import
LONGEST_SHOWN = 40  # characters of a cell, in a message
SHORT_NAME = 2  # digits; whole numbers no longer than this may well recur as a row of counts


class LateMark(Exception):
    """A piece shows the decimal mark that the head did not, so the table has to be read with it."""

    def __init__(self, mark: str) -> None:
        self.mark = mark


class Interruption(Exception):
    """A title or a row of headings below the first rows of data."""

    def __init__(self, line: int, cells: list[str]) -> None:
        self.line, self.text = line, _shown(", ".join(filter(None, cells)))

    def refusal(self, last_line: int) -> InputError:
        hint = "To read the rows above it, give {skip_lines}."
        if last_line > self.line:
            hint += " If the rows below it belong with them, skip only the lines of words."
        return InputError(
            f"line {self.line} ({self.text!r}) is a note, or the start of another table",
            Wording(hint, skip_lines=as_lines(range(self.line, last_line + 1))),
            "ambiguous",
        )


def _shown(text: str) -> str:
    return text if len(text) <= LONGEST_SHOWN else text[:LONGEST_SHOWN] + "..."


class Body:
    """Arrow reads the pieces that are regular, and Python the others."""

    bytes_read = 0  # by this process, so that many small files are worth Arrow too

    def __init__(self, layout: Layout, columns: Columns, options: Files) -> None:
        self._layout, self._columns = layout, columns
        self._absent = options.absent_cells
        self._keeps_empty_rows = options.keeps_every_row
        # A mark like -999 stands for -999.0 too.
        notation = Notation(columns.mark or ".", absent=frozenset())
        codes = map(notation.value, options.missing_marks)
        self._codes = [code for code in codes if code is not None]
        self._heading = self._heading_values(notation)
        self._arrow = ArrowReader(layout, columns, options)
        self.threads = self._arrow.threads

    def _heading_values(self, notation: Notation) -> list[float] | None:
        """Headings that are numbers would pass for a row, if they came again."""
        layout, numbers = self._layout, self._columns.numbers
        if not (layout.names and layout.rows and numbers):
            return None
        if notation.value(layout.names[numbers[0]]) is None:
            return None
        names, row = [layout.names[j] for j in numbers], layout.rows[-1].cells
        has_counts = all(row[j].isdecimal() for j in numbers)
        if has_counts and max(map(len, names)) <= SHORT_NAME:
            return None
        return notation.values(names)

    def read(self, piece: Piece) -> Rows:
        if (above := self._layout.first_line - piece.line) > 0:
            text = b"".join(piece.text.split(b"\n", above)[above:])
            self._check_quotes(Piece(piece.text[: len(piece.text) - len(text)], piece.line))
            piece = Piece(text, self._layout.first_line, piece.line_count - above)
        Body.bytes_read += len(piece.text)
        rows = self._by_arrow(piece) if Body.bytes_read >= WORTH_ARROW else None
        if rows is None or len(rows.values) != piece.line_count:
            self._check_quotes(piece)
        return self._cell_by_cell(piece) if rows is None else rows

    def _check_quotes(self, piece: Piece) -> None:
        if b'"' in piece.text:
            layout = self._layout
            refuse_swallowed_rows(piece, layout.sep, layout.width, self._looks_like_a_row)

    def _without_codes(self, values: Array) -> tuple[Array, Totals]:
        if self._codes:
            values = np.where(np.isin(values, self._codes), np.nan, values)
        return values, Totals.of(values)

    def _looks_like_a_row(self, cells: list[str]) -> bool:
        """Of a line that is split without regard to quotes."""
        if len(cells) < self._layout.width:
            return False
        own = (cells[j].strip(' "') for j in self._layout.numeric)
        return all(cell in self._absent or is_number(cell) for cell in own)

    def _by_arrow(self, piece: Piece) -> Rows | None:
        if (found := self._arrow.read(piece.text)) is None or self._heading_rows(found[0]):
            return None
        values, texts = found

        def line_of(row: int) -> int:
            return next(itertools.islice(rows_of(piece, self._layout.sep), row, None)).line

        return Rows(*self._without_codes(values), texts, line_of)

    def _cell_by_cell(self, piece: Piece) -> Rows:
        """Reads what people write, and says where it cannot."""
        rows: list[Row] = []
        skipped_line = None
        for row in rows_of(piece, self._layout.sep):
            if self._is_a_row(row):
                rows.append(row)
            elif not any(row.cells) and len(row.cells) >= self._layout.width:
                skipped_line = skipped_line or row.line
        cells = list(zip(*(row.cells for row in rows), strict=False)) or [()] * self._layout.width
        numbers = self._columns.numbers
        if self._columns.mark is None:
            present = [[c for c in cells[j] if c not in self._absent] for j in numbers]
            if mark := decimal_mark(present, self._layout.sep):
                raise LateMark(mark)
        values = np.empty((len(rows), len(numbers)))
        for place, j in enumerate(numbers):
            if (column := self._columns.notation(j, self._absent).values(cells[j])) is None:
                raise self._not_a_number(rows, j)
            values[:, place] = column
        if repeats := self._heading_rows(values):
            raise self._interruption(rows, repeats[0])
        for j in self._columns.watched:
            if found := numbers_among_marks(cells[j], self._absent):
                raise self._late_number(next(row for row in rows if row.cells[j] in found), j)
        texts: list[Texts] = [list(cells[j]) for j in self._columns.texts]
        return Rows(
            *self._without_codes(values),
            texts,
            [row.line for row in rows].__getitem__,
            skipped_line,
        )

    def _is_a_row(self, row: Row) -> bool:
        cells, width = row.cells, self._layout.width
        if not any(cells):
            return self._keeps_empty_rows and len(cells) >= width
        fits = len(cells) >= width and not any(cells[width:])
        if is_comment(cells) and self._is_a_comment(cells, fits):
            return False
        if fits:
            return True
        if not count_numbers(cells) and row.line > self._layout.first_line:
            raise Interruption(row.line, cells)
        hint = "Mend it, give the {sep}, or leave it out with {skip_lines}."
        raise InputError(
            f"line {row.line} has {len(cells)} cells, but the table has {width} columns",
            Wording(hint, sep=..., skip_lines=row.line),
        )

    def _is_a_comment(self, cells: list[str], fits: bool) -> bool:
        """Of a line that starts with #, as a row's label may too."""
        is_prose = cells[0].split()[0].strip("#") == ""  # "# note", and not "#17"
        if not fits:
            return is_prose or is_remark(cells)
        could_be_a_label = 0 not in self._layout.numeric and not is_prose
        if any(cells[1:]):
            return not (could_be_a_label or count_numbers(cells[1:]))
        # A spreadsheet pads a comment with empty cells. But a row may have only its label.
        return not (could_be_a_label and self._has_labels_like_comments)

    @cached_property
    def _has_labels_like_comments(self) -> bool:
        return any(is_comment(row.cells) and not is_remark(row.cells) for row in self._layout.rows)

    def _heading_rows(self, values: Array) -> list[int]:
        """Those that repeat the header."""
        if self._heading is None:
            return []
        places = np.flatnonzero(values[:, 0] == self._heading[0])
        return places[(values[places] == self._heading).all(axis=1)].tolist()

    def _not_a_number(self, rows: list[Row], column: int) -> Exception:
        notation = self._columns.notation(column, self._absent)
        place = [notation.value(row.cells[column]) for row in rows].index(None)
        row, name = rows[place], self._layout.name(column)
        own = [row.cells[j] for j in self._layout.numeric]
        # Headings differ from each other, where marks like ND repeat.
        is_words = not count_numbers(own) and len(set(own) - self._absent) > 1
        if (is_words or row.cells[column] == name) and row.line > self._layout.first_line:
            return self._interruption(rows, place)
        cell = _shown(row.cells[column])
        hint = "Mend it, or use {exclude}, {missing_marks} or {skip_lines}."
        return InputError(
            f"line {row.line} has {cell!r} in column {name!r}, where a number should be",
            Wording(hint, exclude=..., missing_marks=..., skip_lines=row.line),
        )

    def _interruption(self, rows: list[Row], place: int) -> Interruption:
        """From any titles above it, which a spreadsheet has padded with empty cells."""
        while place > 1 and not any(rows[place - 1].cells[1:]) and self._layout.width > 1:
            place -= 1
        return Interruption(rows[place].line, rows[place].cells)

    def _late_number(self, row: Row, column: int) -> InputError:
        name, cell = self._layout.name(column), _shown(row.cells[column])
        hint = "If the words stand for gaps, give them as {missing_marks}. If not, {exclude} it."
        return InputError(
            f"column {name!r} starts with words, but has {cell!r} at line {row.line}",
            Wording(hint, missing_marks=..., exclude=...),
            "ambiguous",
        )
