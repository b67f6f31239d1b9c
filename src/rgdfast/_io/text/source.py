"""A text table that can be read again, piece by piece, on several threads."""

import itertools
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing
from typing import IO

from rgdfast._errors import InputError, Wording
from rgdfast._io.request import Files
from rgdfast._io.text.body import Body, Rows
from rgdfast._io.text.layout import SEPARATORS, head_of, layout_of, separator_of
from rgdfast._io.text.stream import (
    READ_BYTES,
    Piece,
    decoded,
    longest_row,
    pieces,
    rows_of,
    too_long,
)
from rgdfast._io.text.summaries import Totals
from rgdfast._runtime.team import Team

PIECE_BYTES = 1 << 20  # what Arrow parses fastest, within the cache
# At least, so that Arrow's work for each column stays small beside that for the cells.
ROWS_IN_A_PIECE = 256
# While it is read: its text three times, its cells' places, and their values twice.
COPIES_OF_A_PIECE = 16
LINES_FOR_THE_SEPARATOR = 6  # at least
BYTES_OF_A_COLUMN = 1000  # its name and first cells in Python, and its arrays in Arrow
FEWEST_COLUMNS_REFUSED = 10_000  # however little memory there is


class Source:
    def __init__(
        self, opener: Callable[[], AbstractContextManager[IO[bytes]]], options: Files
    ) -> None:
        self._opener, self._options = opener, options
        with opener() as file:
            chunks = decoded(file, options)
            start = self._start(chunks)
            lines = start[: start.rfind(b"\n") + 1]
            row_bytes = len(lines) // lines.count(b"\n")
            sep = options.sep or separator_of(lines, options.decimal)
            first_pieces = pieces(itertools.chain([start], chunks), sep, READ_BYTES, options)
            head = head_of(row for piece in first_pieces for row in rows_of(piece, sep))
        self.layout = layout_of(head, sep, options)
        fitting = options.memory // (2 * COPIES_OF_A_PIECE * options.threads)
        self._piece_bytes = max(1, min(max(PIECE_BYTES, ROWS_IN_A_PIECE * row_bytes), fitting))

    def _start(self, chunks: Iterator[bytes]) -> bytes:
        """The first few lines. An endless one is refused, and so is one of too many cells."""
        start, lines, open_bytes = [], 0, 0
        for chunk in chunks:
            start.append(chunk)
            lines += chunk.count(b"\n")
            open_bytes = (
                len(chunk) - chunk.rfind(b"\n") if b"\n" in chunk else open_bytes + len(chunk)
            )
            if open_bytes > longest_row(self._options):
                raise too_long(lines + 1, self._options)
            if lines >= LINES_FOR_THE_SEPARATOR and len(start) > 1:
                break
        text = b"".join(start)
        longest = max(text.split(b"\n"), key=len)
        columns = 1 + max(
            longest.count(sep.encode()) for sep in self._options.sep or SEPARATORS[:-1]
        )
        if columns > max(FEWEST_COLUMNS_REFUSED, self._options.memory / BYTES_OF_A_COLUMN):
            hint = Wording("If it is that wide, give more {memory}.", memory=...)
            raise InputError(f"it has a line of {columns:,} cells", hint)
        return text

    def pieces(self) -> Generator[Piece, None, None]:
        with self._opener() as file:
            chunks = decoded(file, self._options)
            yield from pieces(chunks, self.layout.sep, self._piece_bytes, self._options)

    def in_order(self, body: Body, keep: Callable[[Rows, Totals], None]) -> None:
        """Threads take turns to read a piece and to keep its rows, and parse it meanwhile."""
        team, reading = Team(0), threading.Lock()
        with closing(self.pieces()) as source:
            first_two = list(itertools.islice(source, 2))
            numbered = enumerate(itertools.chain(first_two, source))

            def work() -> None:
                while True:
                    with reading:
                        turn, piece = next(numbered, (0, None))
                    if piece is None:
                        return
                    try:
                        rows = body.read(piece)
                    except InputError:
                        with team.in_turn(turn):  # so that the first fault in the file is named
                            raise
                    totals = Totals.of(rows.values)
                    with team.in_turn(turn):
                        keep(rows, totals)

            team.run(work, self._options.threads if len(first_two) > 1 else 1)
