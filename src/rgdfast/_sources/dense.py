"""A NumPy array, read where it lies."""

import numpy as np

from rgdfast._checks import Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.source import Source

RUNS = 8


def _spread(lines: Array, count: int) -> Array:
    return lines[:: max(1, len(lines) // count) | 1]  # odd, in case lines alternate


class ArraySource(Source):
    def __init__(self, array: Array, resources: Resources) -> None:
        super().__init__(array.shape, array.dtype, resources)
        self.array = array

    @property
    def is_by_columns(self) -> bool:
        return abs(self.array.strides[0]) < abs(self.array.strides[1])

    def read(self, axis: int, start: int, stop: int) -> Array:
        return (self.array.T if axis else self.array)[start:stop]

    def sample(self, rows: int) -> Array:
        return _spread(self.array, rows)

    def some_lines(self, axis: int, count: int) -> Array:
        """Up to about this many rows or columns, from all over, that are quick to read."""
        lines = self.array.T if axis else self.array
        if axis == self.is_by_columns:
            chosen = _spread(lines, count)
        else:  # each line is spread over all of the memory, so take a few runs of them
            run = max(1, min(count, self.lines_in_bytes(lines[0].nbytes)) // RUNS)
            starts = (len(lines) * number // RUNS for number in range(RUNS))
            chosen = np.concatenate([lines[start : start + run] for start in starts])
        return chosen.T if axis else chosen


class LowerTriangle(ArraySource):
    """A square array whose rows are read only as far as the diagonal."""

    def cuts(self, axis: int, parts: int) -> list[int]:
        return [round(self.shape[0] * (part / parts) ** 0.5) for part in range(parts + 1)]
