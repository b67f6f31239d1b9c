"""From a file's bytes to pieces of UTF-8 text that each hold whole rows."""

import codecs
import functools
import importlib.util
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import webencodings

from rgdfast._errors import InputError, Wording
from rgdfast._io.paths import LONGEST_LINE
from rgdfast._io.request import Files

READ_BYTES = 1 << 18  # at a time: what the processor's cache holds while it is decoded
SHORT_ROW = 1 << 20  # bytes that are never refused, however little memory there is
SPACES = " "  # as a separator, it stands for any run of spaces and tabs
SKIP_IT = "Mend it, or leave it out with {skip_lines}."


class Piece(NamedTuple):
    text: bytes  # UTF-8, with \n for every line ending
    line: int  # of the file, at which it starts


class Row(NamedTuple):
    cells: list[str]
    line: int


def decoded(file: IO[bytes], options: Files) -> Iterator[bytes]:
    """The file as UTF-8, in chunks that may end anywhere. The lines to skip are left blank."""
    name = options.encoding or "utf-8"
    try:
        encoding = webencodings.Encoding(name, codecs.lookup(name))
    except LookupError:
        raise InputError(f"there is no encoding {name!r}", kind="setting") from None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    skipped, line = set(options.skip_lines), 1
    last_skipped = max(skipped, default=0)
    try:
        chunks = iter(functools.partial(file.read, READ_BYTES), b"")
        for chunk in webencodings.iter_decode(chunks, encoding, errors="strict")[0]:
            text = newlines.decode(chunk)
            if "\0" in text:
                raise UnicodeError
            if line <= last_skipped:
                lines = text.split("\n")
                text = "\n".join("" if n in skipped else own for n, own in enumerate(lines, line))
                line += len(lines) - 1
            yield text.encode()
    except UnicodeError:
        hint = Wording("Save it as UTF-8, or give its {encoding}, such as cp1252.", encoding=...)
        raise InputError(f"it is not {name.removesuffix('-sig')} text", hint) from None
    yield b"\n"


def longest_row(options: Files) -> int:
    return min(LONGEST_LINE, max(options.memory // 16, SHORT_ROW))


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
            yield Piece(text[:end], line)
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8, end) == ord("\n")))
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
    yield Piece(text, line)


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


def _private_csv() -> Any:
    """Python's CSV parser, loaded again: its limit on a cell's size belongs to the whole module."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_LINE)
    return module


csv = _private_csv()


def rows_of(piece: Piece, sep: str, strict: bool = True) -> Iterator[Row]:
    """The cells of each line that is not blank, without the spaces around them."""
    lines: Iterable[str] = (line.decode(errors="replace") for line in io.BytesIO(piece.text))
    if sep == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)
    line = piece.line
    try:
        for cells in reader:
            if cells:
                yield Row(list(map(str.strip, cells)), line)
            line = piece.line + reader.line_num
    except csv.Error as error:
        cause = f"line {line} cannot be read: {error}"
        raise InputError(cause, Wording(SKIP_IT, skip_lines=line)) from None
