"""Matrix Market, parsed whole."""

import gzip
import io

from scipy.io import mmread

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._data.views import table_of
from rgdfast._io.request import Files
from rgdfast._io.shard import dense_schema


def open_matrix_market(path: str, options: Files, wanted: Array | None) -> Table:
    # SciPy's reader crashes on a file that ends inside a number, so it always gets a last newline.
    with (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
        matrix = mmread(io.BytesIO(file.read() + b"\n"), spmatrix=False)
    dense_schema(matrix.shape, matrix.dtype)
    return table_of(matrix)
