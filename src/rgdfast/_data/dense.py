"""A NumPy array, read where it lies."""

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Access, Schema, Table, spacing_of

RUNS = 8  # of neighbouring lines in a sample, where a line is spread over all of the memory


def is_column_major(array: Array) -> bool:
    return abs(array.strides[0]) < abs(array.strides[1])


def _spread(lines: int, count: int) -> slice:
    return slice(0, lines, max(1, lines // count) | 1)  # an odd step, in case lines alternate


class ArrayTable(Table):
    def __init__(self, array: Array, label: str = "X") -> None:
        schema = Schema(array.shape, array.dtype, spacing_of(array.dtype), label)
        super().__init__(schema, Access(array.size))
        self.array = array

    def read(self, axis: int, start: int, stop: int) -> Array:
        return (self.array.T if axis else self.array)[start:stop]

    def line_bytes(self, axis: int) -> float:
        return 0

    def sample(self, rows: int) -> Array:
        return self.array[_spread(self.shape[0], rows)]

    def scattered_lines(self, axis: int, count: int, most_bytes: int) -> slice | Array:
        """Up to about this many rows or columns, from all over, that are quick to read."""
        lines = self.shape[axis]
        if axis == is_column_major(self.array):
            return _spread(lines, count)
        fitting = most_bytes // (self.shape[1 - axis] * self.dtype.itemsize)
        run = np.arange(max(1, min(count, fitting) // RUNS))
        return np.concatenate([lines * number // RUNS + run for number in range(RUNS)])
