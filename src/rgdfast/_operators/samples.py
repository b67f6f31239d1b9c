"""Centred and scaled rows, drawn for the stochastic rules."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._operators.standardised import Standardised
from rgdfast._sources.blocks import Block, to_dense
from rgdfast._sources.passes import Recipe, rows_of
from rgdfast._sources.source import Source

SAMPLINGS = ("shuffle", "replacement", "order")
VALUES_PER_DRAW = 1 << 24  # so that Ctrl-C is noticed


class Draw(NamedTuple):
    """Some rows of a block, in order. Sparse rows still have `centre` to lose."""

    rows: Any
    order: Array
    centre: Array | None

    def split(self, count: int) -> tuple["Draw", "Draw"]:
        return self._replace(order=self.order[:count]), self._replace(order=self.order[count:])

    def sampler(self, in_batches: bool) -> Any:
        return _core.Sampler(*self, in_batches)


class RowRecipe(NamedTuple):
    """Rows (x - centre) factor, in float64."""

    recipe: Recipe
    centre: Array | None

    def draw(self, block: Block, first: int, order: Array | None = None) -> Draw:
        rows = rows_of(block, self.recipe, first)
        return Draw(rows, np.arange(len(rows)) if order is None else order, self.centre)


def row_recipe(source: Source, recipe: Recipe, rest: Array | None) -> RowRecipe:
    """For Y - root rest'. Dense rows lose `rest` with the pivot, and sparse rows implicitly."""
    if rest is None or not rest.any():
        pivot = recipe.pivot if recipe.pivot is not None and recipe.pivot.any() else None
        return RowRecipe(recipe._replace(pivot=pivot), None)
    if source.is_sparse:
        return RowRecipe(recipe, _core.pad_columns(rest[None], FLOAT64)[0])
    shift = rest
    if recipe.factor is not None:
        shift = np.divide(rest, recipe.factor, out=np.zeros_like(rest), where=recipe.factor > 0)
    pivot = shift if recipe.pivot is None else recipe.pivot + shift
    fill = None if recipe.fill is None else recipe.fill - rest
    return RowRecipe(recipe._replace(pivot=pivot, fill=fill), None)


def standardised_rows(data: Standardised) -> RowRecipe:
    return row_recipe(data.source, data.recipe(FLOAT64), data.r if data.columns else None)


def row_orders(rows: int, lines: int, sampling: str, rng: Any) -> Iterator[tuple[int, int, Array]]:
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
    """A source's rows without end. Each row taken adds its share of a pass."""

    def __init__(
        self,
        source: Source,
        rows: RowRecipe,
        orders: Iterator[tuple[int, int, Array]],
    ):
        self.source, self._rows, self._orders = source, rows, orders
        self._left: Draw | None = None
        self._most = max(1024, VALUES_PER_DRAW * source.shape[0] // max(source.stored, 1))

    def take(self, count: int) -> Iterator[Draw]:
        source = self.source
        source.begin_pass(count, count / source.shape[0])
        while count:
            if self._left is None or not len(self._left.order):
                start, stop, order = next(self._orders)
                self._left = self._rows.draw(source.read(0, start, stop), start, order)
            draw, self._left = self._left.split(min(count, self._most))
            count -= len(draw.order)
            yield draw
            source.advance(len(draw.order))


def dense_blocks(data: Standardised) -> Iterator[Array]:
    """Z itself, in float64, a block at a time."""
    source, root = data.source, data.root
    data.sharpen()
    for first, block in source.scan(
        lines=max(2 * data.features, source.lines_in_bytes(32 * data.features))
    ):
        block = to_dense(block)
        rows = _core.aligned_empty(
            _core.padded(len(block)), _core.padded(data.features, 8), FLOAT64
        )
        rows_of(block, data.recipe(FLOAT64), first).load_into(rows)
        weights = 1 if root is None else root[first : first + len(block), None]
        yield rows[: len(block), : data.features] - weights * data.r
