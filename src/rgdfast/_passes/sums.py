"""The moments and the Gram matrix of Y, a table put through a recipe."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import Block
from rgdfast._data.table import Table
from rgdfast._passes.loader import Recipe, rows_of, shape_of
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

SUM, SQUARES, MAGNITUDE, STORED = range(4)  # the columns of an array of moments
TILE_BYTES_FOR_A_COLUMN = 2048  # at most, in a Gram matrix


def new_moments(features: int) -> Array:
    """For each feature: the sum, squares, magnitudes and, if sparse, count of its values."""
    return np.zeros((features, 4))


class _Moments(NamedTuple):
    recipes: list[Recipe]
    features: int
    work_per_value: float
    threads: int | None

    @property
    def sums_bytes(self) -> int:
        return 32 * self.features * len(self.recipes)

    def zeros(self) -> list[Array]:
        return [new_moments(self.features) for _ in self.recipes]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        for recipe, moments in zip(self.recipes, sums, strict=True):
            rows_of(block, recipe, first).moments(moments, self.threads)


class _MomentsOfLines(NamedTuple):
    """Where each line is a feature, threads add to different rows, and need no sums of their own."""

    task: _Moments
    totals: list[Array]
    work_per_value: float
    sums_bytes: int = 0

    def zeros(self) -> list[Array]:
        return []

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        self.task.add(block, first, self.totals)


def moments(table: Table, recipes: list[Recipe], context: Context) -> list[Array]:
    """Each feature's moments under each recipe."""
    axis = 0 if recipes[0].radius else table.access.axis or 0
    recipes = [recipe._replace(transposed=bool(axis)) for recipe in recipes]
    work = len(recipes) * costs.moments_work(table.shape, table.access) + table.access.read_work
    threads = context.core_threads(table, axis, work, 2 * 32 * table.shape[1])
    task = _Moments(recipes, table.shape[1], work, threads)
    if threads or not axis or table.is_sparse or table.access.is_remote:
        return context.reduce(table, axis, task)
    context.reduce(table, axis, _MomentsOfLines(task, totals := task.zeros(), work))
    return totals


class GramSums(NamedTuple):
    matrix: Array
    step_squares: Array  # each column's squared rounding steps, summed over the rows
    moments: Array  # empty unless they were asked for
    peak_squares: Array  # each column's largest squared step


class _Gram(NamedTuple):
    recipe: Recipe
    size: int
    arithmetic: str
    measure: bool
    work_per_value: float
    threads: int | None
    maxima: tuple[int, ...] = (3,)
    triangles: tuple[int, ...] = (0,)

    @property
    def sums_bytes(self) -> int:
        return 8 * _core.padded(self.size) ** 2

    def zeros(self) -> list[Array]:
        square = _core.aligned_zeros(_core.padded(self.size), _core.padded(self.size), FLOAT64)
        moments = new_moments(self.size if self.measure else 0)
        return list(GramSums(square, np.zeros(self.size), moments, np.zeros(self.size)))

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        matrix, step_squares, moments, peak_squares = sums
        if first and not _core.all_finite(moments):
            return  # the caller will refuse these moments, so save the rest of the work
        rows, wanted = rows_of(block, self.recipe, first), moments if self.measure else None
        if self.arithmetic == "floats":
            rows.gram(matrix, wanted, self.threads)
        else:
            steps = step_squares, peak_squares
            rows.rounded_gram(self.arithmetic, matrix, *steps, wanted, self.threads)


def gram(
    table: Table, recipe: Recipe, arithmetic: str, context: Context, measure: bool = False
) -> GramSums:
    """Y'Y, and the moments if `measure` is set.

    `arithmetic` is "floats", "shorts" (rounded at random to 16 bits), "bytes" (rounded to 8 bits)
    or "integers" (exact, for a Y that holds 8-bit integers).
    """
    size, axis = shape_of(table, recipe)[1], int(recipe.transposed)
    work = costs.gram_work(table.shape, table.access, axis, recipe.precision, arithmetic)
    bytes_each = costs.bytes_for_a_thread(table.access, 8 * size**2, TILE_BYTES_FOR_A_COLUMN * size)
    threads = context.core_threads(table, axis, work, bytes_each)
    task = _Gram(recipe, size, arithmetic, measure, work, threads)
    sums = GramSums(*context.reduce(table, axis, task))
    _core.mirror_lower(sums.matrix)
    return sums._replace(matrix=sums.matrix[:size, :size])
