"""Products of Y, a table put through a recipe, with a thin matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.blocks import Block, Packed
from rgdfast._data.table import Table
from rgdfast._passes.faults import NotFinite
from rgdfast._passes.loader import (
    LowRank,
    Offset,
    Recipe,
    is_direct,
    rows_of,
    rows_to_multiply,
    shape_of,
)
from rgdfast._passes.sums import new_moments
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

TILE_BYTES_FOR_A_COLUMN = 256  # about, in a product
SHORT_SUM = 256  # terms, which lose nothing in float32


class Operands(NamedTuple):
    """T = Y W - rows shift', with columns padded for the kernels."""

    W: Array | None
    rows: Array | None
    shift: Array


class ProductSums(NamedTuple):
    G: Array  # Y'T
    total: Array  # rows'T
    moments: Array  # empty unless they were asked for


class _Product(NamedTuple):
    """Sums Y'T, where T is either given or made from the operands."""

    recipe: Recipe
    operands: Operands
    T: Array | None
    size: int
    dtype: Dtype
    measure: bool
    work_per_value: float
    threads: int | None

    @property
    def sums_bytes(self) -> int:
        return self.size * len(self.operands.shift) * self.dtype.itemsize

    def zeros(self) -> list[Array]:
        columns = len(self.operands.shift)
        G = _core.aligned_zeros(_core.padded(self.size), columns, self.dtype)
        return [G, np.zeros(columns), new_moments(self.size if self.measure else 0)]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        (W, offset, shift), (G, total, moments) = self.operands, sums
        rows = rows_to_multiply(block, self.recipe, first)
        T = None if self.T is None else self.T[first : first + len(rows)]
        rows.product(W, T, G, offset, shift, total, moments if self.measure else None, self.threads)


class _Scores(NamedTuple):
    recipe: Recipe
    columns: int
    operands: Operands
    explained: LowRank | None  # that part of the offset, times W
    work_per_value: float
    threads: int | None = None

    def __call__(self, block: Block, first: int, room: Array | None = None) -> Array:
        lines, precision = rows_to_multiply(block, self.recipe, first), self.recipe.precision
        if room is None or not _is_room(room, precision):
            room = np.empty((len(lines), self.columns), precision)
        W, offset, shift = self.operands
        total = np.zeros(len(shift))
        lines.product(W, room, None, offset, shift, total, None, self.threads)
        _require_finite(total)
        if self.explained is not None:
            left, right = self.explained
            room -= _core.matmul(left[first : first + len(room)], right.T)
        return room


def _is_room(out: object, precision: Dtype) -> bool:
    """Whether the kernels can write scores straight into it."""
    return isinstance(out, np.ndarray) and out.dtype == precision and out.flags.aligned


def _require_finite(sums: Array) -> None:
    if not _core.all_finite(sums):
        raise NotFinite


def _rows_of_offset(offset: Offset | None, precision: Dtype) -> Array | None:
    if offset is None or offset.rows is None:
        return None
    return offset.rows.astype(precision, copy=False)


def _explained_times(offset: Offset | None, W: Array) -> LowRank | None:
    if offset is None or offset.explained is None:
        return None
    left, right = offset.explained
    return LowRank(left, _core.matmul(W.T, right))


def _takes_narrow(table: Table, recipe: Recipe) -> bool:
    """Whether the kernels take less than a cache line of columns."""
    if table.access.is_packed and not table.access.is_remote:
        return is_direct(shape_of(table, recipe)[1], recipe)
    return costs.takes_narrow(table.access)


def _operands(W: Array, precision: Dtype, offset: Offset | None, is_narrow: bool) -> Operands:
    W = _core.pad_columns(W, precision, is_narrow)
    shift = np.zeros(W.shape[1]) if offset is None else _core.weighted_sums(W, offset.columns)
    return Operands(W, _rows_of_offset(offset, precision), shift.astype(precision, copy=False))


def _sum_products(
    table: Table,
    recipe: Recipe,
    operands: Operands,
    T: Array | None,
    context: Context,
    measure: bool = False,
) -> ProductSums:
    lines, size = shape_of(table, recipe)
    # A long result is costly in float64, so short sums stay in the recipe's precision.
    is_short = lines <= SHORT_SUM or (table.is_sparse and table.stored <= SHORT_SUM * size)
    dtype = recipe.precision if is_short else FLOAT64
    each = costs.product_work(table.shape, table.access, len(operands.shift), recipe.precision)
    work = each * (2 if T is None else 1) + table.access.read_work
    sums_bytes = size * len(operands.shift) * recipe.precision.itemsize
    bytes_each = costs.bytes_for_a_thread(table.access, sums_bytes, TILE_BYTES_FOR_A_COLUMN * size)
    threads = context.core_threads(table, recipe.transposed, work, bytes_each)
    task = _Product(recipe, operands, T, size, dtype, measure, work, threads)
    G, total, moments = context.reduce(table, recipe.transposed, task)
    return ProductSums(G[:size], total, moments)


def fused(
    table: Table,
    recipe: Recipe,
    W: Array,
    offset: Offset | None,
    context: Context,
    measure: bool = False,
) -> ProductSums:
    """Y'T for T = (Y - offset) W, in one read, with padded columns. The offset has rank one."""
    operands = _operands(W, recipe.precision, offset, _takes_narrow(table, recipe))
    return _sum_products(table, recipe, operands, None, context, measure)


def finish_product(sums: ProductSums, offset: Offset, scale: float, precision: Dtype) -> Array:
    """scale (Y - offset)'T, from the sums of `fused`."""
    out = sums.G if sums.G.dtype == precision else np.empty(sums.G.shape, precision)
    _core.subtract_outer(sums.G, offset.columns, sums.total, scale, out)
    return out


def transposed_times(
    table: Table, recipe: Recipe, T: Array, offset: Offset | None, context: Context
) -> Array:
    """(Y - offset)'T."""
    if not costs.runs_along(table.access, recipe.transposed):
        return times(table, recipe.flipped(), T, offset and offset.flipped(), context)
    precision, columns = recipe.precision, T.shape[1]
    width = _core.padded(columns, precision.itemsize, _takes_narrow(table, recipe))
    operands = Operands(None, _rows_of_offset(offset, precision), np.zeros(width, precision))
    sums = _sum_products(table, recipe, operands, T, context)
    G = sums.G if offset is None else finish_product(sums, offset, 1.0, sums.G.dtype)
    G = G[:, :columns]
    if explained := _explained_times(offset and offset.flipped(), T):
        G -= _core.matmul(explained.left, explained.right.T)
    return G


def product_rule(table: Table, recipe: Recipe, W: Array, offset: Offset | None) -> _Scores:
    columns, precision = W.shape[1], recipe.precision
    work = costs.product_work(table.shape, table.access, columns, precision)
    operands = _operands(W, precision, offset, _takes_narrow(table, recipe))
    explained = _explained_times(offset, W)
    return _Scores(recipe, columns, operands, explained, work + table.access.read_work)


def times(
    table: Table, recipe: Recipe, W: Array, offset: Offset | None, context: Context, out: Any = None
) -> Array:
    """(Y - offset) W. `out` may be any array of that shape, even a part of the table."""
    if not costs.runs_along(table.access, recipe.transposed):
        result = transposed_times(table, recipe.flipped(), W, offset and offset.flipped(), context)
        if out is None:
            return result
        _require_finite(result)
        out[0 : len(result)] = result
        return out
    if out is None:
        out = _core.aligned_empty(shape_of(table, recipe)[0], W.shape[1], recipe.precision)
    rule = product_rule(table, recipe, W, offset)
    if rule.explained is None and _is_room(out, recipe.precision):
        threads = context.core_threads(table, recipe.transposed, rule.work_per_value, 0)
        rule = rule._replace(threads=threads)  # nothing is left for Python to do on each piece
    context.map(table, recipe.transposed, rule, out)
    return out


def normal_times(
    table: Table, recipe: Recipe, W: Array, offset: Offset, scale: float, context: Context
) -> Array:
    """scale (Y - offset)'(Y - offset) W, in the recipe's precision."""
    # Taking the explained part off the finished product would lose twice the digits.
    if offset.explained is not None or not costs.runs_along(table.access, recipe.transposed):
        T = times(table, recipe, W, offset, context)
        result = times(table, recipe.flipped(), T, offset.flipped(), context)
        result *= scale
        return result
    sums = fused(table, recipe, W, offset, context)
    return finish_product(sums, offset, scale, recipe.precision)[:, : W.shape[1]]


class NoisyCopy:
    """Y in 16-bit integers, for a table in memory. Making it counts as a pass, as each product does."""

    def __init__(self, table: Table, recipe: Recipe, context: Context) -> None:
        self._table, self._axis, self._context = table, int(recipe.transposed), context
        self._rows: _core.NoisyCalls | _core.NoisyRows
        with self._pass():
            block = table.read(self._axis, 0, table.shape[self._axis])
            if isinstance(block, Packed):
                self._rows = _core.NoisyCalls(block, recipe, context.threads())
            else:
                self._rows = _core.NoisyRows(rows_of(block, recipe, 0), context.threads())
        self.error = self._rows.error()  # in the 2-norm

    @contextmanager
    def _pass(self) -> Iterator[None]:
        self._context.begin_pass(self._table, self._axis)
        yield
        self._context.advance(self._table.shape[self._axis])

    def normal_times(self, W: Array, offset: Offset, scale: float) -> Array:
        """As the function of that name, for an offset of rank one."""
        padded, rows, shift = _operands(W, FLOAT32, offset, is_narrow=True)
        G, total = (
            _core.aligned_zeros(_core.padded(len(W)), len(shift), FLOAT32),
            np.zeros(len(shift)),
        )
        with self._pass():
            self._rows.product(padded, None, G, rows, shift, total, None, self._context.threads())
        sums = ProductSums(G[: len(W)], total, new_moments(0))
        return finish_product(sums, offset, scale, FLOAT32)[:, : W.shape[1]]
