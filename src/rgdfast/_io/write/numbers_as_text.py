"""Matrices as lines of text, through Arrow's CSV writer."""

import numpy as np
import pyarrow as pa
from pyarrow import csv

from rgdfast._checks import FLOAT32, Array


def as_arrow(vector: Array) -> pa.Array:
    """Of contiguous numbers. `pa.array` would import pandas, which takes longer than most fits."""
    kind = pa.from_numpy_dtype(vector.dtype)
    return pa.Array.from_buffers(kind, len(vector), [None, pa.py_buffer(vector)])


def columns_of(numbers: Array) -> list[pa.Array]:
    """As Arrow can print them, which it does with the fewest digits that read back the same."""
    dtype = np.promote_types(numbers.dtype, FLOAT32)
    return [as_arrow(column) for column in numbers.T.astype(dtype, order="C")]


def tabulated(words: Array, numbers: Array) -> bytes:
    """A line for each row: its words as they are, and then its numbers, with tabs between."""
    columns, text = columns_of(numbers), pa.BufferOutputStream()
    table = pa.Table.from_arrays(columns, [""] * len(columns))
    csv.write_csv(table, text, csv.WriteOptions(include_header=False, delimiter="\t"))
    lines = text.getvalue().to_pybytes().decode().splitlines(keepends=True)
    return "".join(map("\t".join, zip(*words.T.tolist(), lines, strict=True))).encode()
