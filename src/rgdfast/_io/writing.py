"""Files that appear only once they are complete."""

import csv
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._data.table import Table

SCORE_SUFFIXES = (".npy", ".csv", ".tsv")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def refuse_overwriting(path: Any, inputs: tuple[str, ...]) -> None:
    real = os.path.realpath(path)
    is_there = os.path.exists(real)
    for other in inputs:
        is_within = os.path.isdir(other) and real.startswith(os.path.realpath(other) + os.sep)
        if is_within or (is_there and os.path.exists(other) and os.path.samefile(real, other)):
            raise ValueError(f"{os.fspath(path)} is an input, and will not be overwritten.")


@contextmanager
def atomically(
    path: Any, mode: str = "wb", durable: bool = True, **options: Any
) -> Iterator[IO[Any]]:
    """Writes beside the path, and renames. An error leaves whatever was there before."""
    target = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    is_there = os.path.exists(target)
    if is_there and not os.path.isfile(target):
        raise ValueError(f"Cannot write {os.fspath(path)}: it is not an ordinary file.")
    folder, name = os.path.split(target)
    partial = os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.partial")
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
    """So that a spreadsheet does not take it for a formula."""
    return "'" + cell if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


class _Rows:
    """Rows of a binary matrix in a file, which any thread may set in any order."""

    def __init__(self, file: IO[bytes], columns: int, dtype: Dtype) -> None:
        file.flush()
        self._descriptor, self._offset = file.fileno(), file.tell()
        self._dtype, self._row_bytes = dtype, columns * dtype.itemsize

    def __setitem__(self, rows: slice, values: Array) -> None:
        rest = np.ascontiguousarray(values, self._dtype).reshape(-1).view(np.uint8)
        place = self._offset + rows.start * self._row_bytes
        while len(rest):
            written = os.pwrite(self._descriptor, rest.data, place)
            rest, place = rest[written:], place + written


@contextmanager
def score_file(
    path: Any,
    shape: tuple[int, int],
    dtype: Dtype,
    table: Table,
    names: Callable[[], Array] | None,
) -> Iterator[_Rows]:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in SCORE_SUFFIXES:
        raise ValueError(f"Scores are written as .npy, .csv or .tsv, so not as {os.fspath(path)}.")
    refuse_overwriting(path, table.schema.paths)
    if suffix == ".npy":
        with atomically(path) as file:
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            yield _Rows(file, shape[1], dtype)
        return

    import tempfile

    with (
        atomically(path, "w", encoding="utf-8", newline="") as text,
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))) as binary,
    ):
        yield _Rows(binary, shape[1], dtype)
        labels = table.row_labels() if table.schema.paths else None
        writer = csv.writer(
            text, delimiter="," if suffix == ".csv" else "\t", quoting=csv.QUOTE_MINIMAL
        )
        columns = labels.columns() if labels else {}
        guarded = str if labels and labels.within else as_text  # PLINK needs its IDs as they are
        writer.writerow([*map(guarded, columns), *(names() if names else range(shape[1]))])
        step = 1 + 100_000 // shape[1]
        for first in range(0, shape[0], step):
            values = np.frombuffer(binary.read(step * shape[1] * dtype.itemsize), dtype)
            rows = values.reshape(-1, shape[1]).astype(str).tolist()
            texts = (map(guarded, column[first : first + step]) for column in columns.values())
            writer.writerows([*own, *row] for *own, row in zip(*texts, rows, strict=True))
