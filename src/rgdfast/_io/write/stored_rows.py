"""The form of the scores that are written, and a binary file of them."""

import os
import tempfile
from collections.abc import Callable, Collection
from typing import IO, NamedTuple

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._errors import InputError, Wording
from rgdfast._io.paths import is_url
from rgdfast._system import write_at


class Layout(NamedTuple):
    """What is written for each row."""

    names: Callable[[], Array]  # of the scores
    width: int
    dtype: Dtype
    carry: str | Collection[str] | None
    group_bytes: float  # encoded at a time
    model: tuple[Array | None, ...]  # the fitted arrays, which tell one model from another


def narrowed(scores: Array, dtype: Dtype) -> Array:
    try:
        with np.errstate(over="raise", under="ignore"):
            return np.ascontiguousarray(scores, dtype)
    except FloatingPointError:
        cause = f"A score of {np.abs(scores).max():.3g} is too large for {dtype}."
        raise InputError(cause, Wording("Choose a wider {dtype}.", dtype=...), "setting") from None


def temporary_beside(path: str) -> IO[bytes]:
    """On the same disk, and without a name, so that no kill leaves it behind."""
    folder = None if is_url(path) else os.path.dirname(os.path.realpath(path))
    return tempfile.TemporaryFile(dir=folder)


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
            written = write_at(self._file.fileno(), rest.data, place)
            rest, place = rest[written:], place + written

    def __getitem__(self, rows: slice) -> Array:
        self._file.seek(self._offset + rows.start * self.row_bytes)
        content = self._file.read((rows.stop - rows.start) * self.row_bytes)
        return np.frombuffer(content, self._dtype).reshape(-1, self._columns)
