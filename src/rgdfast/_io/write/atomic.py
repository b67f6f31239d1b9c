"""Files that appear only once they are complete."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._errors import InputError, Wording
from rgdfast._io.paths import identity

SCORE_SUFFIXES = (".npy", ".csv", ".tsv", ".parquet")
FORMULA_START = re.compile(r"^ *[-=+@\t\r]")
SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
KEPT_OF_A_NAME = 50  # characters of up to 4 bytes, so that a partial file's name is within 255


def names_a_folder(path: str) -> bool:
    return path.endswith(os.sep) or os.path.isdir(path)


def refuse_overwriting(outputs: Any, inputs: tuple[str, ...]) -> None:
    """Of one path, or of a list of them."""
    present = [path for path in inputs if os.path.exists(path)]
    identities = set(map(identity, present))
    folders = tuple(os.path.realpath(path) + os.sep for path in present if os.path.isdir(path))
    for path in map(os.fspath, outputs if isinstance(outputs, list) else [outputs]):
        is_input = os.path.exists(path) and identity(path) in identities
        if is_input or os.path.realpath(path).startswith(folders):
            raise ValueError(f"{path} is an input, and will not be overwritten.")


@contextmanager
def atomically(
    path: Any, mode: str = "wb", durable: bool = True, **options: Any
) -> Iterator[IO[Any]]:
    """Writes beside the path, and renames. An error leaves whatever was there before."""
    path = os.path.expanduser(path)
    target = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    is_there = os.path.exists(target)
    if is_there and not os.path.isfile(target):
        raise ValueError(f"Cannot write {os.fspath(path)}: it is not an ordinary file.")
    folder, name = os.path.split(target)
    partial = os.path.join(folder, f".{name[:KEPT_OF_A_NAME]}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, mode, **options) as file:
            if is_there:
                os.chmod(partial, os.stat(target).st_mode)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.replace(partial, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError) and error.errno and error.filename in (None, partial):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def as_text(cell: str) -> str:
    """So that a spreadsheet does not take it for a formula. A plain number is none."""
    is_formula = FORMULA_START.match(cell) and not SIGNED_NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell


def narrowed(scores: Array, dtype: Dtype) -> Array:
    try:
        with np.errstate(over="raise", under="ignore"):
            return np.ascontiguousarray(scores, dtype)
    except FloatingPointError:
        cause = f"A score of {np.abs(scores).max():.3g} is too large for {dtype}."
        raise InputError(cause, Wording("Choose a wider {dtype}.", dtype=...), "setting") from None


class StoredRows:
    """Rows of a binary matrix in a file, which any thread may set in any order."""

    def __init__(self, file: IO[bytes], columns: int, dtype: Dtype) -> None:
        file.flush()
        self._file, self._offset = file, file.tell()
        self._columns, self._dtype, self.row_bytes = columns, dtype, columns * dtype.itemsize

    def __setitem__(self, rows: slice, values: Array) -> None:
        rest = narrowed(values, self._dtype).reshape(-1).view(np.uint8)
        place = self._offset + rows.start * self.row_bytes
        while len(rest):
            written = os.pwrite(self._file.fileno(), rest.data, place)
            rest, place = rest[written:], place + written

    def __getitem__(self, rows: slice) -> Array:
        self._file.seek(self._offset + rows.start * self.row_bytes)
        content = self._file.read((rows.stop - rows.start) * self.row_bytes)
        return np.frombuffer(content, self._dtype).reshape(-1, self._columns)
