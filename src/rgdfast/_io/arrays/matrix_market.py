"""Matrix Market, parsed whole.

SciPy's parser drops the rest of a line at the first character that it does not expect, so it would
read 1e+05 as the integer 1. The lines are checked on their way to it.
"""

import io
import re
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from scipy.io import mminfo, mmread

from rgdfast._errors import InputError
from rgdfast._io.arrays.numpy_files import SPARSE_ENTRY_BYTES, require_room
from rgdfast._io.paths import open_decompressed
from rgdfast._io.request import Files
from rgdfast._io.shard import dense_schema

LONGEST_HEADER = 1 << 20  # bytes, with its comments
CHECKED_BYTES = 1 << 18  # at a time, so that they stay in the cache
HEADER = re.compile(rb"(?:[ \t]*(?:%.*)?\r?\n)*+.*\n")  # comments, and the line of sizes
INTEGER = rb"[-+]?\d+"
WHOLE = INTEGER + rb"(?:\.0*)?"
REAL = rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?|nan))"
# What is left of a line without its digits, ranked in the order in which it may come.
BLANK, SIGN, POINT, EXPONENT, EXPONENT_SIGN, NEWLINE, STRANGE = range(7)
MARKS = {b" \t": BLANK, b"-+": SIGN, b".": POINT, b"eE": EXPONENT, b"\n": NEWLINE}
RANK_OF_CODE = {code: rank for codes, rank in MARKS.items() for code in codes}
RANKS = bytes(RANK_OF_CODE.get(code, STRANGE) for code in range(256))
LAST_MARK = {INTEGER: BLANK, WHOLE: SIGN, REAL: EXPONENT_SIGN}


class _CheckedLines(io.RawIOBase):
    """The file's bytes, with a newline at the end, without which SciPy crashes inside a number."""

    def __init__(self, file: IO[bytes], header_bytes: int, layout: str, field: str) -> None:
        self._file, self._field = file, field
        self._checked = io.BytesIO(file.read(header_bytes).removesuffix(b"\n") + b"\n")
        indices = [INTEGER] * 2 if layout == "coordinate" else []
        self._numbers = indices
        if field != "pattern":
            self._numbers = [*indices, WHOLE if "integer" in field else REAL]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._checked.readinto(buffer):
            return count
        lines = self._file.read(CHECKED_BYTES) + self._file.readline(LONGEST_HEADER)
        if lines and not lines.endswith(b"\n"):
            lines += b"\n"
        if not self._are_plain(lines):
            self._require_whole_numbers(lines)
        self._checked = io.BytesIO(lines)
        return self._checked.readinto(buffer)

    def _are_plain(self, lines: bytes) -> bool:
        """A quick test that the usual files pass: one sign, point and exponent at most, at the end."""
        codes = np.frombuffer(lines, np.uint8)
        is_blank, is_digit = codes <= ord(" "), codes - ord("0") < 10  # below "0", it wraps round
        words = np.count_nonzero(is_blank[1:] > is_blank[:-1])
        if words != len(self._numbers) * np.count_nonzero(codes == ord("\n")):
            return False
        if (is_blank | is_digit).all():
            return True
        is_sign = (codes == ord("-")) | (codes == ord("+"))
        if (is_digit[:-1] & is_sign[1:]).any():  # Fortran's 1-100
            return False
        if (is_blank[1:] & ~(is_blank | is_digit)[:-1]).any():  # cut short, as 1.5e- is
            return False
        ranks = np.frombuffer(lines.translate(RANKS, b"0123456789\r"), np.uint8).copy()
        is_exponent_sign = (ranks[:-1] == EXPONENT) & (ranks[1:] == SIGN)
        ranks[1:] += is_exponent_sign * np.uint8(EXPONENT_SIGN - SIGN)
        is_mark = (ranks != BLANK) & (ranks != NEWLINE)
        is_out_of_place = (ranks[:-1] >= ranks[1:]) | (ranks[:-1] > LAST_MARK[self._numbers[-1]])
        return not (is_mark[:-1] & is_out_of_place).any()

    def _require_whole_numbers(self, lines: bytes) -> None:
        entry = rb"[ \t]+".join(self._numbers)
        sound = re.match(rb"(?:[ \t]*+(?:%s)?[ \t\r]*+\n)*+" % entry, lines)
        if sound is None or sound.end() == len(lines):
            return
        line = lines[sound.end() :].partition(b"\n")[0].strip()
        hint = ""
        if self._field != "real" and re.fullmatch(rb"(?:\d+\s+\d+\s+)?" + REAL, line):
            hint = f"If its numbers are right, change {self._field!r} to 'real' in its first line."
        elif re.search(rb"[\d.][dD][-+]?\d", line):
            hint = "Write its exponents with E in place of D."
        shown = line[:80].decode(errors="replace")
        raise InputError(
            f"its line {shown!r} is no entry of a matrix of the type {self._field!r}", hint
        )


def read_matrix_market(path: str, options: Files) -> Any:
    """A NumPy array, or a SciPy array of coordinates."""
    with open_decompressed(path) as file:
        head = file.read(LONGEST_HEADER) + b"\n"
    rows, columns, entries, layout, field, symmetry = mminfo(io.BytesIO(head))
    dense_schema((rows, columns), np.dtype(complex if field == "complex" else float))
    stored = entries if symmetry == "general" else 2 * entries
    size = 8 * rows * columns if layout == "array" else SPARSE_ENTRY_BYTES * stored + 8 * rows
    require_room(path, size, options)
    header = HEADER.match(head)
    assert header is not None  # it ends in a newline, and has a line of sizes
    with open_decompressed(path) as file:
        lines = _CheckedLines(file, header.end(), layout, field)
        buffered = io.BufferedReader(lines, CHECKED_BYTES)  # SciPy asks for a kilobyte at a time
        matrix = mmread(SimpleNamespace(read=buffered.read), spmatrix=False)
    if symmetry != "general" and layout == "coordinate":
        _require_one_triangle(matrix, entries, symmetry)
    return matrix


def _require_one_triangle(matrix: Any, entries: int, symmetry: str) -> None:
    """The file's own entries come first, and then their mirror images, which would be added to them."""
    rows, columns = (own[:entries].astype(np.int64) for own in matrix.coords)
    above, below, size = rows < columns, rows > columns, matrix.shape[0]
    if not (above.any() and below.any()):
        return
    twice = np.intersect1d(rows[above] * size + columns[above], columns[below] * size + rows[below])
    if twice.size:
        row, column = (index + 1 for index in divmod(int(twice[0]), size))
        raise InputError(
            f"it is marked {symmetry}, but lists both ({row}, {column}) and ({column}, {row})",
            f"If it lists every entry, change {symmetry!r} to 'general' in its first line.",
        )
