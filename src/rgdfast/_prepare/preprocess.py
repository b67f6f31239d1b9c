"""What is done to a table's values before they are multiplied. Z itself is never formed.

    Z = root (X - centre) factor, where a missing x stands for its column's fill

The tile loader gives Y = root (X - pivot) factor, with a pivot near the centre, so that float32
loses nothing. Products then take off what is left, an offset of low rank: Z = Y - root r'.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.blocks import Block, length, to_dense
from rgdfast._passes.loader import LowRank, Offset, Recipe, rows_of


class Preprocess(NamedTuple):
    """One value serves fits, scores and streams. Vectors are float64; None leaves a step out."""

    pivot: Array | None = None  # exact in the precision that is used
    rest: Array | None = None  # centre - pivot
    factor: Array | None = None
    missing: float | None = None
    fill: Array | None = None  # less the pivot
    root: Array | None = None  # of each row's weight
    radius: float = 0.0  # if set, each row is divided by it, and cut back to length 1
    explained: LowRank | None = None  # by confounds, of root (X - centre); it is taken off too

    @classmethod
    def about(
        cls,
        centre: Array | None,
        precision: Dtype,
        is_sparse: bool,
        fill: Array | None = None,
        **steps: Any,
    ) -> "Preprocess":
        """For a known centre. Sparse rows keep their zeros, so their offset is all of it."""
        if centre is None or is_sparse:
            return cls(None, centre, fill=fill, **steps)
        pivot = centre.astype(precision).astype(FLOAT64, copy=False)
        return cls(pivot, centre - pivot, fill=None if fill is None else fill - pivot, **steps)

    def times_factor(self, values: Array) -> Array:
        return values if self.factor is None else values * self.factor

    def recipe(self, precision: Dtype) -> Recipe:
        def cast(vector: Array | None) -> Array | None:
            return None if vector is None else vector.astype(precision, copy=False)

        vectors = cast(self.pivot), cast(self.factor)
        if self.missing is None or self.fill is None:
            return Recipe(precision, *vectors, None, cast(self.root), math.nan, False, self.radius)
        fill = cast(self.times_factor(self.fill))
        return Recipe(precision, *vectors, fill, cast(self.root), self.missing, False, self.radius)

    @property
    def offset(self) -> Offset | None:
        if self.rest is None:
            return None
        part = self.explained
        explained = part and LowRank(part.left, self.times_factor(part.right.T).T)
        return Offset(self.root, self.times_factor(self.rest), explained)

    def without_offset(self) -> "Preprocess":
        """The same for dense rows in float64, where the pivot can be the centre itself."""
        if self.rest is None:
            return self
        pivot = self.rest if self.pivot is None else self.pivot + self.rest
        fill = None if self.fill is None else self.fill - self.rest
        return self._replace(pivot=pivot if pivot.any() else None, rest=None, fill=fill)

    def dense(self, block: Block, first: int = 0) -> Array:
        """These rows of Z, in float64."""
        values, offset = to_dense(block), self.offset
        lines, columns = length(block), values.shape[1]
        rows = _core.aligned_empty(_core.padded(lines), _core.padded(columns, 8), FLOAT64)
        rows_of(values, self.recipe(FLOAT64), first).load_into(rows)
        rows = rows[:lines, :columns]
        if offset is not None and offset.columns is not None:
            roots = np.ones(lines) if offset.rows is None else offset.rows[first : first + lines]
            _core.subtract_outer(rows, roots, offset.columns, 1.0, rows)
            if offset.explained is not None:
                left, right = offset.explained
                rows -= _core.matmul(left[first : first + lines], right.T)
        return rows
