"""One read of a source: its moments, its Gram matrix, or its product with a thin matrix.

Y is the source put through a recipe, and transposed if the recipe says so.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._sources.blocks import Beside, Block, Compressed
from rgdfast._sources.source import Rule, Source

WORK_TO_READ = 20  # a value, in multiply-adds
WORK_PER_PAIR = 60  # of stored values in a sparse Gram matrix
ROW_READERS: dict[type, Any] = {Compressed: _core.SparseRows, Beside: _core.RowsBeside}


class Recipe(NamedTuple):
    """y = root * (fill if x is missing else (x - pivot) * factor), in `precision`.

    `root` has an entry for each sample and the others for each feature; None leaves a step out.
    A sparse source applies the pivot to its stored values alone. A `radius` divides each row,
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


class Offset(NamedTuple):
    """The rank-one matrix `rows` x `columns` that products take off Y. None stands for ones."""

    rows: Array | None
    columns: Array | None

    def flipped(self) -> "Offset":
        return Offset(self.columns, self.rows)


class NotFinite(Exception):
    """A pass met NaN or infinity, in the data or by overflow."""


def rows_of(block: Block, recipe: Recipe, first: int) -> Any:
    return ROW_READERS.get(type(block), _core.dense_rows)(block, recipe, first)


def shape_of(source: Source, recipe: Recipe) -> tuple[int, int]:
    return source.shape[::-1] if recipe.transposed else source.shape


def runs_along(source: Source, transposed: bool) -> bool:
    """Whether Y's rows are cheap to read."""
    return source.grain is None or source.grain == transposed


def _slowdown(source: Source, row_bytes: int = 64) -> int:
    """Of a stored value, against a dense one. It is worse once W has outgrown the cache."""
    if not source.is_sparse:
        return 1
    return 6 if source.shape[not source.grain] * row_bytes <= 1 << 20 else 12


def takes_narrow(source: Source) -> bool:
    """Whether a product with less than a cache line of columns is any cheaper."""
    return source.is_sparse and not source.is_remote


def product_work(source: Source, columns: int, precision: Dtype) -> float:
    """The work of one product, for each stored value."""
    row_bytes = _core.padded(columns, precision.itemsize, source.is_sparse) * precision.itemsize
    return max(row_bytes / 4, 8 + row_bytes / 8) * _slowdown(source, row_bytes) + WORK_TO_READ / 2


def gram_work(
    source: Source, transposed: bool, precision: Dtype, arithmetic: str = "floats"
) -> float:
    fetch = source.read_work * (1 if runs_along(source, transposed) else 8)
    if source.is_sparse:
        size, pairs = source.shape[not transposed], source.stored / source.shape[transposed] / 2 + 8
        slowdown = 1 if size <= 1024 else 5  # once the sums are out of cache
        return WORK_PER_PAIR * slowdown * pairs + fetch + 200 * size * size / (source.stored + 1)
    products = source.shape[not transposed] / 2 + 8
    if arithmetic == "floats":
        return products * precision.itemsize / 4 + WORK_TO_READ + fetch
    return (
        products / _core.speedup(arithmetic) + 1.5 * WORK_TO_READ * precision.itemsize / 4 + fetch
    )


def new_moments(features: int) -> Array:
    """For each feature: the sum, squares, magnitudes and, if sparse, count of its values."""
    return np.zeros((features, 4))


def _require_finite(sums: Array) -> None:
    if not _core.all_finite(sums):
        raise NotFinite


@dataclass
class _Moments:
    recipes: list[Recipe]
    features: int
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return 32 * self.features * len(self.recipes)

    def zeros(self) -> list[Array]:
        return [new_moments(self.features) for _ in self.recipes]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        for recipe, moments in zip(self.recipes, sums, strict=True):
            rows_of(block, recipe, first).moments(moments)


def moments(source: Source, recipes: list[Recipe]) -> list[Array]:
    """Each feature's moments under each recipe."""
    axis = 0 if recipes[0].radius else source.grain or 0
    recipes = [recipe._replace(transposed=bool(axis)) for recipe in recipes]
    work = len(recipes) * WORK_TO_READ * _slowdown(source)
    return source.reduce(axis, _Moments(recipes, source.shape[1], work + source.read_work))


@dataclass
class _Gram:
    recipe: Recipe
    size: int
    arithmetic: str
    measure: bool
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return 8 * _core.padded(self.size) ** 2

    def zeros(self) -> list[Array]:
        square = _core.aligned_zeros(_core.padded(self.size), _core.padded(self.size), FLOAT64)
        return [square, np.zeros(self.size), *([new_moments(self.size)] if self.measure else [])]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        if self.measure and first and not _core.all_finite(sums[2]):
            return  # the caller will refuse these moments, so save the rest of the work
        rows = rows_of(block, self.recipe, first)
        if self.arithmetic == "floats":
            rows.gram(sums[0], *sums[2:])
        else:
            rows.rounded_gram(self.arithmetic, *sums)


def gram(source: Source, recipe: Recipe, arithmetic: str, measure: bool = False) -> list[Array]:
    """Y'Y; each column's sum of squared rounding steps; and the moments if `measure` is set.

    `arithmetic` is "floats", "shorts" (rounded at random to 16 bits), "bytes" (rounded to 8 bits)
    or "integers" (exact, for a Y that holds 8-bit integers).
    """
    size = shape_of(source, recipe)[1]
    work = gram_work(source, recipe.transposed, recipe.precision, arithmetic)
    sums = source.reduce(recipe.transposed, _Gram(recipe, size, arithmetic, measure, work))
    _core.mirror_lower(sums[0])
    return [sums[0][:size, :size], *sums[1:]]


@dataclass
class _Product:
    """Sums Y'T, where T is either given or (Y - offset) W."""

    recipe: Recipe
    W: Array | None
    T: Array | None
    offset: Array | None
    shift: Array
    size: int
    dtype: Dtype
    measure: bool
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return self.size * len(self.shift) * self.dtype.itemsize

    def zeros(self) -> list[Array]:
        columns = len(self.shift)
        sums = [
            _core.aligned_zeros(_core.padded(self.size), columns, self.dtype),
            np.zeros(columns),
        ]
        return [*sums, new_moments(self.size)] if self.measure else sums

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        rows = rows_of(block, self.recipe, first)
        T = None if self.T is None else self.T[first : first + len(rows)]
        rows.product(self.W, T, sums[0], self.offset, self.shift, *sums[1:])


def _cast(vector: Array | None, precision: Dtype) -> Array | None:
    return None if vector is None else vector.astype(precision, copy=False)


def _operands(
    source: Source, W: Array, precision: Dtype, offset: Offset | None
) -> tuple[Array, Any, Array]:
    """W padded for the kernels, and the two vectors of T = Y W - rows shift'."""
    W = _core.pad_columns(W, precision, takes_narrow(source))
    if offset is None:
        return W, None, np.zeros(W.shape[1], precision)
    shift = _core.weighted_sums(W, offset.columns)
    return W, _cast(offset.rows, precision), shift.astype(precision)


def _sum_products(
    source: Source, recipe: Recipe, W: Any, T: Any, rows: Any, shift: Array, measure: bool
) -> list[Array]:
    lines, size = shape_of(source, recipe)
    # Short sums lose nothing in float32, and a long result is costly in float64.
    is_short = lines <= 256 or (source.is_sparse and source.stored <= 256 * size)
    dtype = recipe.precision if is_short else FLOAT64
    work = (
        product_work(source, len(shift), recipe.precision) * (1 if W is None else 2)
        + source.read_work
    )
    task = _Product(recipe, W, T, rows, shift, size, dtype, measure, work)
    sums = source.reduce(recipe.transposed, task)
    sums[0] = sums[0][:size]
    return sums


def fused(
    source: Source, recipe: Recipe, W: Array, offset: Offset | None, measure: bool = False
) -> list[Array]:
    """[Y'T, rows'T] for T = (Y - offset) W, with padded columns; then the moments if `measure`."""
    W, rows, shift = _operands(source, W, recipe.precision, offset)
    return _sum_products(source, recipe, W, None, rows, shift, measure)


def transposed_times(source: Source, recipe: Recipe, T: Array, offset: Offset | None) -> Array:
    """(Y - offset)'T."""
    if not runs_along(source, recipe.transposed):
        return times(source, recipe.flipped(), T, offset and offset.flipped())
    columns = T.shape[1]
    width = _core.padded(columns, recipe.precision.itemsize, takes_narrow(source))
    shift = np.zeros(width, recipe.precision)
    rows = None if offset is None else _cast(offset.rows, recipe.precision)
    G, total = _sum_products(source, recipe, None, T, rows, shift, False)
    if offset is not None:
        _core.subtract_outer(G, offset.columns, total, 1.0, G)
    return G[:, :columns]


@dataclass
class _Scores:
    recipe: Recipe
    columns: int
    W: Array
    offset: Array | None
    shift: Array
    finish: Callable[[Array, int], None] | None
    work_per_value: float

    def __call__(self, block: Block, first: int, room: Array | None = None) -> Array:
        lines, precision = rows_of(block, self.recipe, first), self.recipe.precision
        if room is None or room.dtype != precision or not room.flags.aligned:
            room = np.empty((len(lines), self.columns), precision)
        total = np.zeros(len(self.shift))
        lines.product(self.W, room, None, self.offset, self.shift, total)
        _require_finite(total)
        if self.finish is not None:
            self.finish(room, first)
        return room


def product_rule(
    source: Source,
    recipe: Recipe,
    W: Array,
    offset: Offset | None,
    finish: Callable[[Array, int], None] | None = None,
) -> Rule:
    work = product_work(source, W.shape[1], recipe.precision) + source.read_work
    return _Scores(
        recipe, W.shape[1], *_operands(source, W, recipe.precision, offset), finish, work
    )


def times(
    source: Source,
    recipe: Recipe,
    W: Array,
    offset: Offset | None,
    out: Any = None,
    finish: Callable[[Array, int], None] | None = None,
) -> Array:
    """(Y - offset) W. `out` may be any array of that shape, even a part of the source.

    `finish(rows, first)` may change each piece of the result while it is still in cache.
    """
    if not runs_along(source, recipe.transposed):
        result = transposed_times(source, recipe.flipped(), W, offset and offset.flipped())
        if out is None:
            return result
        _require_finite(result)
        out[0 : len(result)] = result
        return out
    if out is None:
        out = _core.aligned_empty(shape_of(source, recipe)[0], W.shape[1], recipe.precision)
    source.map(recipe.transposed, product_rule(source, recipe, W, offset, finish), out)
    return out


def normal_times(source: Source, recipe: Recipe, W: Array, offset: Offset, scale: float) -> Array:
    """scale (Y - offset)'(Y - offset) W, in the recipe's precision."""
    if not runs_along(source, recipe.transposed):
        T = times(source, recipe, W, offset)
        result = times(source, recipe.flipped(), T, offset.flipped())
        result *= scale
        return result
    G, total = fused(source, recipe, W, offset)
    return finish_product(G, total, offset, scale, recipe.precision)[:, : W.shape[1]]


def finish_product(G: Array, total: Array, offset: Offset, scale: float, precision: Dtype) -> Array:
    """scale (Y - offset)'T, from the sums of `fused`."""
    out = G if G.dtype == precision else np.empty(G.shape, precision)
    _core.subtract_outer(G, offset.columns, total, scale, out)
    return out
