"""From a file's bytes to pieces of UTF-8 text that each hold whole rows."""

import codecs
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import webencodings

from rgdfast._errors import InputError, Wording
from rgdfast._io.long_cells import csv
from rgdfast._io.paths import LONGEST_LINE
from rgdfast._io.request import Files

READ_BYTES = 1 << 18  # at a time: what the processor's cache holds while it is decoded
SHORT_ROW = 1 << 20  # bytes that are never refused, however little memory there is
# While it is read: its text three times, its cells' places, and their values twice.
COPIES_OF_A_PIECE = 16
SPACES = " "  # as a separator, it stands for any run of spaces and tabs
PADDING = b" \t\r\v\f\x1c\x1d\x1e\x1f"  # what str.strip removes from a line of ASCII
SKIP_IT = "Mend it, or leave it out with {skip_lines}."


class Piece(NamedTuple):
    text: bytes  # UTF-8, with \n for every line ending
    line: int = 1  # of the file, at which it starts
    line_count: int = 0


class Row(NamedTuple):
    cells: list[str]
    line: int


def as_lines(lines: Sequence[int]) -> int | range | tuple[int, ...]:
    """Lines in order, as a hint gives them to `skip_lines`."""
    if len(lines) == 1:
        return lines[0]
    run = range(lines[0], lines[-1] + 1)
    return run if len(run) == len(lines) else tuple(lines)


def decoded(file: IO[bytes], options: Files) -> Iterator[bytes]:
    """The file as whole lines of UTF-8, in chunks that may end anywhere. Skipped lines are blank."""
    name = options.encoding or "utf-8"
    try:
        encoding = webencodings.Encoding(name, codecs.lookup(name))
    except LookupError:
        raise InputError(f"there is no encoding {name!r}", kind="setting") from None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    skipped, line, text = set(options.skip_lines), 1, ""
    last_skipped = max(skipped, default=0)
    try:
        chunks = iter(functools.partial(file.read, READ_BYTES), b"")
        for chunk in webencodings.iter_decode(chunks, encoding, errors="strict")[0]:
            text = newlines.decode(chunk)
            if "\0" in text:
                hint = "It is damaged, or not text. If it is UTF-16, give {encoding}."
                raise InputError("it has a NUL byte", Wording(hint, encoding="utf-16-le"))
            if line <= last_skipped:
                lines = text.split("\n")
                text = "\n".join("" if n in skipped else own for n, own in enumerate(lines, line))
                line += len(lines) - 1
            yield text.encode()
    except UnicodeError:
        hint = "Save it as UTF-8, or give its {encoding}, such as cp1252."
        cause = f"it is not {name.removesuffix('-sig')} text"
        raise InputError(cause, Wording(hint, encoding=...)) from None
    if not text.endswith("\n"):
        yield b"\n"


def longest_row(options: Files) -> int:
    return min(LONGEST_LINE, max(options.memory // COPIES_OF_A_PIECE, SHORT_ROW))


def too_long(line: int, options: Files) -> InputError:
    cause = f"the row at line {line} has not ended after {longest_row(options):,} bytes"
    if longest_row(options) == LONGEST_LINE:
        return InputError(cause, Wording(SKIP_IT, skip_lines=line))
    return InputError(cause, Wording("If it is that long, give more {memory}.", memory=...))


def pieces(chunks: Iterable[bytes], sep: str, size: int, options: Files) -> Iterator[Piece]:
    """Whole rows, about `size` bytes at a time."""
    waiting: list[bytes] = []
    line, count, enough = 1, 0, size
    for chunk in chunks:
        waiting.append(chunk)
        count += len(chunk)
        if count < enough:
            continue
        text = b"".join(waiting)
        end = _end_of_rows(text, sep)
        if end:
            piece = _piece(text[:end], line)
            line += piece.line_count
            yield piece
        waiting, count = [text[end:]], len(text) - end
        if count > longest_row(options):
            raise too_long(line, options)
        enough = max(size, 2 * count)  # so that a long row is searched only a few times
    text = b"".join(waiting)
    end = _end_of_rows(text, sep)
    if end < len(text):
        line += text.count(b"\n", 0, end)
        cause = f"line {line} opens a quote that is never closed"
        raise InputError(cause, Wording(SKIP_IT, skip_lines=line))
    if text:
        yield _piece(text, line)


def _piece(text: bytes, line: int) -> Piece:
    return Piece(text, line, count_lines(text))


def count_lines(text: bytes) -> int:
    """Several times as fast as bytes.count."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _end_of_rows(text: bytes, sep: str) -> int:
    """Just past the last line ending that is not between quotes."""
    end = text.rfind(b"\n") + 1
    if b'"' not in text or text.count(b'"', 0, end) % 2 == 0:
        return end
    # A quote opens a cell only at the cell's start. Elsewhere, as in 5" disk, it is a character.
    within = b"[^\n " + re.escape(sep.encode()) + b"]"
    quoted = b"(?<!" + within + b')"(?:[^"]++|"")*+"'
    row = b'(?:[^"\n]++|' + quoted + b"|(?<=" + within + b')")*+\n'
    whole_rows = re.match(b"(?:" + row + b")*+", text)
    return whole_rows.end() if whole_rows else 0


def refuse_swallowed_rows(
    piece: Piece, sep: str, width: int, is_row: Callable[[list[str]], bool]
) -> None:
    """A cell in quotes may span lines, but not two that are each a row of the table."""
    text, splitter, separator = piece.text, None if sep == SPACES else sep, sep.encode()
    within = b"[^\\s" + re.escape(separator) + b"]"
    quoted = re.compile(b'"(?<!' + within + b'")[^"]*+(?:""[^"]*+)*+"?')
    # From one row's cell to the same cell of the next, there are this many separators.
    fewest = 0 if sep == SPACES else width - 1
    counts = map(bytes.count, quoted.findall(text), itertools.repeat(separator))
    if max(counts, default=0) < fewest:
        return
    for cell in quoted.finditer(text):
        if b"\n" not in cell[0] or cell[0].count(separator) < fewest:
            continue
        start, stop = text.rfind(b"\n", 0, cell.start()) + 1, text.find(b"\n", cell.end() - 1)
        lines = text[start:stop].decode().split("\n")
        if sum(is_row(line.split(splitter)) for line in lines) > 1:
            first = piece.line + text.count(b"\n", 0, start)
            cause = f"line {first} opens a quote that swallows the rows after it"
            raise InputError(cause, Wording(SKIP_IT, skip_lines=first))


def _has_padding(text: bytes, sep: str) -> bool:
    """Whether it may have any white space but separators and line endings."""
    return not text.isascii() or any(space in text for space in PADDING if chr(space) != sep)


def rows_of(piece: Piece, sep: str) -> Iterator[Row]:
    """The cells of each line that is not blank, without the spaces around them."""
    lines: Iterable[str] = map(bytes.decode, io.BytesIO(piece.text))
    if sep == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    if b'"' not in piece.text:  # so each line is a row, and splitting is quicker than parsing
        may_be_padded = sep == SPACES or _has_padding(piece.text, sep)
        for line, text in enumerate(lines, piece.line):
            if text == "\n":
                continue
            if may_be_padded:
                parts = filter(None, text.split(sep)) if sep == SPACES else text.split(sep)
                yield Row(list(map(str.strip, parts)), line)
            else:
                yield Row(text.removesuffix("\n").split(sep), line)
        return
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    line = piece.line
    try:
        for cells in reader:
            if cells:
                yield Row(list(map(str.strip, cells)), line)
            line = piece.line + reader.line_num
    except csv.Error as error:
        cause = f"line {line} cannot be read: {error}"
        raise InputError(cause, Wording(SKIP_IT, skip_lines=line)) from None
