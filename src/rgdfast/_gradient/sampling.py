"""Centred and scaled rows, drawn for the stochastic rules."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.blocks import Block, Packed, to_dense
from rgdfast._data.table import Table
from rgdfast._passes.loader import Recipe, rows_of
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._runtime.context import Context

SAMPLINGS = ("shuffle", "replacement", "order")
VALUES_PER_DRAW = 1 << 24  # so that Ctrl-C is noticed


class Draw(NamedTuple):
    """Some rows of a block, in order. Sparse rows still have `centre` to lose."""

    rows: _core.Rows
    order: Array
    centre: Array | None
    threads: int = 1  # that a mini-batch may use

    def split(self, count: int) -> tuple["Draw", "Draw"]:
        return self._replace(order=self.order[:count]), self._replace(order=self.order[count:])

    def sampler(self) -> _core.Sampler:
        return _core.Sampler(*self)


class RowRecipe(NamedTuple):
    """Rows (x - centre) factor. Only mini-batches of dense rows can be in float32."""

    recipe: Recipe
    centre: Array | None

    def draw(self, block: Block, first: int, order: Array | None = None) -> Draw:
        if isinstance(block, Packed):  # the sampler picks single rows out of plain arrays
            block = to_dense(block)
        rows = rows_of(block, self.recipe, first)
        return Draw(rows, np.arange(len(rows)) if order is None else order, self.centre)


def row_recipe(steps: Preprocess, is_sparse: bool, precision: Dtype = FLOAT64) -> RowRecipe:
    """Dense rows lose all of their centre as they are loaded, and sparse rows implicitly."""
    offset = steps.offset
    if is_sparse and offset is not None and offset.columns is not None and offset.columns.any():
        return RowRecipe(steps.recipe(FLOAT64), _core.pad_columns(offset.columns[None], FLOAT64)[0])
    return RowRecipe(steps.without_offset().recipe(precision), None)


def float32_bias(steps: Preprocess) -> float:
    """The variance that dense rows gain from a centre that is rounded to float32."""
    centre = steps.without_offset().pivot
    if centre is None:
        return 0.0
    error = steps.times_factor(centre - centre.astype(FLOAT32))
    return float((error * error).sum())


def row_orders(
    rows: int, lines: int, sampling: str, rng: "np.random.Generator"
) -> Iterator[tuple[int, int, Array]]:
    """Endless (start, stop, order within them). Rows are shuffled within blocks of `lines`."""
    starts = np.arange(0, rows, lines)
    while True:
        for start in (starts if sampling == "order" else rng.permutation(starts)).tolist():
            count = min(lines, rows - start)
            if sampling == "replacement":
                order = rng.integers(count, size=count)
            else:
                order = np.arange(count)
                if sampling == "shuffle":
                    _core.shuffle(order, int(rng.integers(2**63)))
            yield start, start + count, order


class RowSupply:
    """A table's rows without end. Each row taken adds its share of a pass.

    `rows` may be replaced, and then applies from the next block that is read.
    """

    def __init__(
        self,
        table: Table,
        rows: RowRecipe,
        orders: Iterator[tuple[int, int, Array]],
        context: Context,
    ) -> None:
        self.table, self.rows, self._orders, self._context = table, rows, orders, context
        self._left: Draw | None = None
        self._most = max(1024, VALUES_PER_DRAW * table.shape[0] // max(table.stored, 1))

    def take(self, count: int) -> Iterator[Draw]:
        self._context.begin_pass(self.table, 0, count)
        while count:
            if self._left is None or not len(self._left.order):
                start, stop, order = next(self._orders)
                whole = self.rows.draw(self.table.read(0, start, stop), start, order)
                self._left = whole._replace(threads=self._context.threads())
            draw, self._left = self._left.split(min(count, self._most))
            count -= len(draw.order)
            yield draw
            self._context.advance(len(draw.order))
