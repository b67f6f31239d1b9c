"""What the tile loader is told, and the readers that apply it to a block."""

import math
from typing import Any, NamedTuple

from rgdfast import _core
from rgdfast._checks import FLOAT32, Array, Dtype
from rgdfast._data.blocks import Block, Compressed, Packed
from rgdfast._data.table import Table

ROW_READERS: dict[type, Any] = {Compressed: _core.SparseRows, Packed: _core.PackedRows}


class Recipe(NamedTuple):
    """y = root * (fill if x is missing else (x - pivot) * factor), in `precision`.

    `root` has an entry for each sample and the others for each feature; None leaves a step out.
    A sparse table applies the pivot to its stored values alone. A `radius` divides each row,
    and cuts it back to length 1; a row that is not finite then becomes zero.
    """

    precision: Dtype
    pivot: Array | None = None
    factor: Array | None = None
    fill: Array | None = None
    root: Array | None = None
    missing: float = math.nan
    transposed: bool = False
    radius: float = 0.0

    def flipped(self) -> "Recipe":
        return self._replace(transposed=not self.transposed)


class LowRank(NamedTuple):
    """The float64 matrix left right'."""

    left: Array
    right: Array


class Offset(NamedTuple):
    """What products take off Y: rows columns', and then any part that confounds explain.

    None stands for a vector of ones.
    """

    rows: Array | None
    columns: Array | None
    explained: LowRank | None = None

    def flipped(self) -> "Offset":
        explained = self.explained and LowRank(self.explained.right, self.explained.left)
        return Offset(self.columns, self.rows, explained)


def rows_of(block: Block, recipe: Recipe, first: int) -> Any:
    return ROW_READERS.get(type(block), _core.DenseRows)(block, recipe, first)


def is_direct(width: int, recipe: Recipe) -> bool:
    """Whether packed lines of this many calls are multiplied as they are, and not through tiles."""
    are_variants = recipe.transposed and recipe.root is None
    return are_variants and recipe.precision == FLOAT32 and _core.multiplies_directly(width)


def rows_to_multiply(block: Block, recipe: Recipe, first: int) -> _core.Rows:
    if isinstance(block, Packed) and is_direct(block.width, recipe):
        return _core.DirectCalls(block, recipe, first)
    return rows_of(block, recipe, first)


def shape_of(table: Table, recipe: Recipe) -> tuple[int, int]:
    """Of Y: the table put through the recipe, and transposed if the recipe says so."""
    return table.shape[::-1] if recipe.transposed else table.shape
