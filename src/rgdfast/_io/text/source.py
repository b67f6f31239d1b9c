"""A text table that is read piece by piece, on several threads."""

import io
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import IO

from rgdfast._errors import InputError, Wording
from rgdfast._io.request import Files
from rgdfast._io.text.body import Body, Interruption
from rgdfast._io.text.layout import layout_of
from rgdfast._io.text.rows import Rows
from rgdfast._io.text.separators import SEPARATORS, head_of, separator_of
from rgdfast._io.text.stream import (
    COPIES_OF_A_PIECE,
    Piece,
    Row,
    count_lines,
    decoded,
    longest_row,
    pieces,
    rows_of,
    too_long,
)
from rgdfast._runtime.team import Team

PIECE_BYTES = 1 << 20  # what Arrow parses fastest, within the cache
# At least, so that Arrow's work for each column stays small beside that for the cells.
ROWS_IN_A_PIECE = 256
LINES_FOR_THE_SEPARATOR = 6  # at least
BYTES_OF_A_COLUMN = 1000  # its name and first cells, in Python
FEWEST_COLUMNS_REFUSED = 10_000  # however little memory there is
MOST_IDLE_LINES = 2_000_000  # on end, without a row: about twice what a spreadsheet can pad with


class Source:
    """The first reading goes on from where the layout was found, so most files are opened once."""

    def __init__(self, opener: Callable[[], IO[bytes]], options: Files) -> None:
        """Whoever gives `opener` closes the files that it opens."""
        self._opener, self._options = opener, options
        chunks = decoded(opener(), options)
        start = _start(chunks, options)
        lines = start[: start.rfind(b"\n") + 1]
        self._sep = options.sep or separator_of(lines, options.decimal)
        row_bytes = len(lines) // count_lines(lines)
        fitting = options.memory // (2 * COPIES_OF_A_PIECE * options.threads)
        self._piece_bytes = max(1, min(max(PIECE_BYTES, ROWS_IN_A_PIECE * row_bytes), fitting))

        rest = pieces(itertools.chain([start], chunks), self._sep, self._piece_bytes, options)
        taken: list[Piece] = []
        head = head_of(self._first_rows(rest, taken))
        self.layout = layout_of(head, self._sep, b'"' in start, options)
        self._unread: Iterator[Piece] | None = itertools.chain(taken, rest)

    def _first_rows(self, source: Iterator[Piece], taken: list[Piece]) -> Iterator[Row]:
        for piece in source:
            _refuse_idle_lines(1, piece.line)
            taken.append(piece)
            yield from rows_of(piece, self._sep)

    def _pieces(self) -> Iterator[Piece]:
        unread, self._unread = self._unread, None
        if unread is not None:
            return unread
        chunks = decoded(self._opener(), self._options)
        return pieces(chunks, self._sep, self._piece_bytes, self._options)

    def read(self, body: Body, keep: Callable[[Rows], None]) -> None:
        """Hands all of the rows to `keep`, in order."""
        try:
            self._read(body, keep)
        except Interruption as found:
            chunks = decoded(self._opener(), self._options)
            raise found.refusal(last_line=sum(map(count_lines, chunks))) from None

    def _read(self, body: Body, keep: Callable[[Rows], None]) -> None:
        """Threads take turns to read a piece and to keep its rows, and parse it meanwhile."""
        source, team, reading = self._pieces(), Team(0), threading.Lock()
        first_two = list(itertools.islice(source, 2))
        numbered = enumerate(itertools.chain(first_two, source))
        idle_from = 1

        def work() -> None:
            nonlocal idle_from
            while True:
                with reading:
                    turn, piece = next(numbered, (0, None))
                if piece is None:
                    return
                try:
                    rows = body.read(piece)
                except Exception:
                    with team.in_turn(turn):  # so that the first fault in the file is named
                        raise
                with team.in_turn(turn):
                    if len(rows.values):
                        idle_from = piece.line + piece.line_count
                    _refuse_idle_lines(idle_from, piece.line)
                    keep(rows)

        team.run(work, body.threads if len(first_two) > 1 else 1)


def _start(chunks: Iterator[bytes], options: Files) -> bytes:
    """The first few lines. An endless one is refused, and so is one of too many cells."""
    start, lines, open_bytes = [], 0, 0
    for chunk in chunks:
        start.append(chunk)
        lines += count_lines(chunk)
        if b"\n" in chunk:
            open_bytes = len(chunk) - chunk.rfind(b"\n")
        else:
            open_bytes += len(chunk)
        if open_bytes > longest_row(options):
            raise too_long(lines + 1, options)
        if lines >= LINES_FOR_THE_SEPARATOR and len(start) > 1:
            break
    text = b"".join(start)
    most = max(FEWEST_COLUMNS_REFUSED, options.memory / BYTES_OF_A_COLUMN)
    if len(text) >= most:  # or it has no room for so many
        longest = max(io.BytesIO(text), key=len)
        columns = 1 + max(longest.count(sep.encode()) for sep in options.sep or SEPARATORS[:-1])
        if columns > most:
            hint = Wording("If it is that wide, give more {memory}.", memory=...)
            raise InputError(f"it has a line of {columns:,} cells", hint)
    return text


def _refuse_idle_lines(first: int, line: int) -> None:
    if line - first > MOST_IDLE_LINES:
        raise InputError(f"from line {first} on, over {MOST_IDLE_LINES:,} lines hold no data")
