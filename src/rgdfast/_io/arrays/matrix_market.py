"""Matrix Market, parsed whole."""

import io
from typing import IO

from scipy.io import mminfo, mmread

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._data.views import table_of
from rgdfast._io.arrays.numpy_files import SPARSE_ENTRY_BYTES, require_room
from rgdfast._io.paths import open_decompressed
from rgdfast._io.request import Files
from rgdfast._io.shard import dense_schema

LONGEST_HEADER = 1 << 20  # bytes, with its comments


class _EndingInANewline:
    """SciPy's reader crashes on a file that ends inside a number."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ending = file, io.BytesIO(b"\n")

    def read(self, size: int) -> bytes:
        return self._file.read(size) or self._ending.read(size)


def open_matrix_market(path: str, options: Files, wanted: Array | None) -> Table:
    with open_decompressed(path) as file:
        head = io.BytesIO(file.read(LONGEST_HEADER) + b"\n")
        rows, columns, entries, layout, _, symmetry = mminfo(head)
        entries *= 1 if symmetry == "general" else 2
        size = 8 * rows * columns if layout == "array" else SPARSE_ENTRY_BYTES * entries + 8 * rows
        require_room(path, size, options)
    with open_decompressed(path) as file:
        matrix = mmread(_EndingInANewline(file), spmatrix=False)
    dense_schema(matrix.shape, matrix.dtype)
    return table_of(matrix)
