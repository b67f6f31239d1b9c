"""A piece of a text table through Arrow's CSV reader, which gives up on anything irregular."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._io.request import Files
from rgdfast._io.text.columns import CELLS_JUDGED, numbers_among_marks
from rgdfast._io.text.layout import Layout
from rgdfast._io.text.rows import Columns, Texts, as_list
from rgdfast._io.text.stream import SPACES

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow import csv

# read_csv starts a thread on each call. open_csv borrows one, but from a pool that may be small.
WORTH_A_THREAD = 250_000  # bytes
# Arrow holds this much for each column, and more for each mark of an absent cell that it knows.
ARROW_COLUMN_BYTES, ARROW_MARK_BYTES = 4500, 600
NO_MARK = "\x01"  # as Arrow's decimal point, it lets only whole numbers through


class _Kinds(NamedTuple):
    """The places of a row's cells, by what Arrow is to make of them."""

    reals: tuple[int, ...]
    strings: tuple[int, ...]
    categories: tuple[int, ...]
    empty: range  # the last


@functools.lru_cache(maxsize=1)  # for the next piece, and the next file like this one
def _conversion(
    kinds: _Kinds, marks: frozenset[str], point: str
) -> tuple[list[bytes], csv.ConvertOptions]:
    """With the columns' names, which are their places."""
    import pyarrow as pa
    from pyarrow import csv

    names = [b"%d" % j for j in range(kinds.empty.stop)]
    types = pa.float64(), pa.string(), pa.dictionary(pa.int32(), pa.string()), pa.null()
    type_of = {names[j]: own for places, own in zip(kinds, types, strict=True) for j in places}
    return names, csv.ConvertOptions(
        check_utf8=False,
        column_types=type_of,
        include_columns=list(type_of),
        null_values=[space + mark for mark in marks for space in ("", " ")],
        decimal_point=point,
    )


class ArrowReader:
    def __init__(self, layout: Layout, columns: Columns, options: Files) -> None:
        self._layout, self._columns, self._absent = layout, columns, options.absent_cells
        self._cells = len(layout.rows[-1].cells) if layout.rows else layout.width
        self._kinds = _Kinds(
            reals=tuple([j for j in columns.numbers if j not in columns.signs]),
            strings=(*columns.signs, *columns.texts),
            categories=tuple(columns.watched),
            empty=range(layout.width, self._cells),
        )
        # Arrow builds a table of marks for every column, so at first it gets only the head's.
        self._marks = columns.gaps | {""}
        self._room = options.memory / 2
        fitting = int(self._room / self._bytes(self._absent))
        self.threads = max(1, min(options.threads, fitting))

    def _bytes(self, marks: frozenset[str]) -> int:
        return self._cells * (ARROW_COLUMN_BYTES + ARROW_MARK_BYTES * len(marks))

    def read(self, piece: bytes) -> tuple[Array, list[Texts]] | None:
        """The numbers and the columns of text, or None if Python has to look at the piece."""
        sep, marks = self._layout.sep, self._marks
        text = _single_spaced(piece) if sep == SPACES else piece
        if not text:
            return None
        if sep.encode() + b' "' in text[: text.find(b"\n")]:  # after a space, Arrow keeps quotes
            return None
        table = self._parsed(text, marks)
        if table is None and marks != self._absent:
            table = self._parsed(text, self._absent)
            if table is not None:
                self._marks = self._absent
        if table is None or not table.num_rows or (values := self._values(table)) is None:
            return None
        without_first = np.isnan(values[:, :1]).nonzero()[0]
        has_empty_rows = len(without_first) and np.isnan(values[without_first]).all(axis=1).any()
        if has_empty_rows and self._has_rows_to_drop(text):
            return None
        for j in self._columns.watched:
            distinct = table[str(j)].chunk(0).dictionary[:CELLS_JUDGED]
            if numbers_among_marks(as_list(distinct), self._absent):
                return None
        return values, [table[str(j)] for j in self._columns.texts]

    def _parsed(self, text: bytes, marks: frozenset[str]) -> pa.Table | None:
        """Its columns of plain numbers come first."""
        if self._bytes(marks) > self._room:
            return None
        import pyarrow as pa
        from pyarrow import csv

        sep, columns = self._layout.sep, self._columns
        # Between semicolons, even a point may mark thousands.
        point = columns.mark or (NO_MARK if sep == ";" else ".")
        names, conversion = _conversion(self._kinds, marks, point)
        parsing = csv.ParseOptions(delimiter=sep, newlines_in_values=True)
        reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names)
        # On the main thread, read_csv swaps in signal handlers of its own, which can lose a signal.
        is_main_thread = threading.current_thread() is threading.main_thread()
        try:
            if is_main_thread or len(text) < WORTH_A_THREAD:
                return csv.open_csv(pa.BufferReader(text), reading, parsing, conversion).read_all()
            return csv.read_csv(pa.BufferReader(text), reading, parsing, conversion)
        except pa.ArrowInvalid:
            return None

    def _values(self, table: pa.Table) -> Array | None:
        numbers, signs = self._columns.numbers, self._columns.signs
        plain_values = np.empty((table.num_rows, 0))
        if count := len(self._kinds.reals):
            reals = table if count == table.num_columns else table.select(range(count))
            (batch,) = reals.combine_chunks().to_batches()
            plain_values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        if not signs:
            return plain_values
        values = np.empty((table.num_rows, len(numbers)))
        values[:, [j not in signs for j in numbers]] = plain_values
        for place, j in enumerate(numbers):
            if j not in signs:
                continue
            cells = as_list(table[str(j)])
            is_first_mark = self._columns.mark is None and not set(".,").isdisjoint("".join(cells))
            if (
                is_first_mark
                or (column := self._columns.notation(j, self._absent).values(cells)) is None
            ):
                return None
            values[:, place] = column
        return values

    def _has_rows_to_drop(self, text: bytes) -> bool:
        """Lines of separators alone, or comments that a spreadsheet has padded with them."""
        filler = self._layout.sep.encode() + b' "'
        lines = (line for line in text.split(b"\n") if line)
        return any(line.startswith((b"#", b'"#')) or not line.strip(filler) for line in lines)


def _single_spaced(text: bytes) -> bytes | None:
    """None if spaces between quotes might be lost."""
    if not text.startswith(b" ") and not any(run in text for run in (b"  ", b"\t", b"\n ", b" \n")):
        return text
    if b'"' in text:
        return None
    return b"\n".join(b" ".join(line.split()) for line in text.split(b"\n"))
