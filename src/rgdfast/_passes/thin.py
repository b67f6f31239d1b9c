"""Tall, thin matrices: products on our own threads, and orthonormal bases."""

from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._data.dense import ArrayTable, LowerTriangle, is_column_major
from rgdfast._passes import products
from rgdfast._passes.loader import Recipe
from rgdfast._rounding import PRODUCT_ROUNDINGS
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import in_ranges

SMALL_PRODUCT = costs.WORTH_THREADS / 2  # in float64
WORTH_PROBING = 48  # columns, from which Gram-Schmidt costs far more than asking if it is needed


def _is_small(tall: Array, columns: int) -> bool:
    return tall.dtype == FLOAT64 and tall.size * columns <= SMALL_PRODUCT


def _is_by_columns(tall: Array) -> bool:
    return tall.strides[0] == tall.itemsize and tall.size > 0


def by_columns(block: Array) -> Array:
    """With contiguous columns: a copy only if need be."""
    return block if _is_by_columns(block) else _core.transposed(block, block.dtype).T


def by_rows(block: Array) -> Array:
    """With contiguous rows, laid out as the sparse kernels take them: a copy only if need be."""
    return _core.pad_columns(block, block.dtype, True)[:, : block.shape[1]]


def _column_work(tall: Array, columns: int) -> float:
    """For each of its values. Reading one takes as long as a few multiply-adds."""
    return max(columns + 2, 8) * tall.itemsize / 4


def _is_worth_threads(tall: Array, columns: int) -> bool:
    return tall.size * _column_work(tall, columns) > costs.WORTH_THREADS


class _Inner(NamedTuple):
    right: Array
    shape: tuple[int, int]
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return 8 * self.shape[0] * self.shape[1]

    def zeros(self) -> list[Array]:
        return [np.zeros(self.shape)]

    def add(self, block: Any, first: int, sums: list[Array]) -> None:
        _core.add_inner(block, self.right[first : first + len(block)], sums[0])


def inner(left: Array, right: Array, context: Context) -> Array:
    """left'right in float64, multiplied in the precision of `left`."""
    if _is_by_columns(left) and _is_by_columns(right) and left.dtype == right.dtype:
        shape, work = (left.shape[1], right.shape[1]), _column_work(left, right.shape[1])
        if _is_worth_threads(left, right.shape[1]):
            return context.aside().reduce(ArrayTable(left), 0, _Inner(right, shape, work))[0]
        total = np.zeros(shape)
        _core.add_inner(left, right, total)
        return total
    if _is_small(left, right.shape[1]):
        return _core.matmul(left.T, right)
    total = products.transposed_times(
        ArrayTable(left), Recipe(left.dtype), right, None, context.aside()
    )
    return total.astype(FLOAT64, copy=False)


def combine(tall: Array, weights: Array, context: Context, out: Array | None = None) -> Array:
    """tall @ weights, in the precision and layout of `tall`. `out` may be some of its columns."""
    if _is_by_columns(tall) and weights.size and (out is None or _is_by_columns(out)):
        return _combine_columns(tall, weights, context, out)
    if not _is_small(tall, weights.shape[1]):
        return products.times(
            ArrayTable(tall), Recipe(tall.dtype), weights, None, context.aside(), out
        )
    if out is None:
        return _core.matmul(tall, weights)
    out[...] = _core.matmul(tall, weights)
    return out


def combine_in_float64(tall: Array, weights: Array, context: Context) -> Array:
    return products.times(ArrayTable(tall), Recipe(FLOAT64), weights, None, context.aside())


def _combine_columns(tall: Array, weights: Array, context: Context, out: Array | None) -> Array:
    result = _core.empty_columns(len(tall), weights.shape[1], tall.dtype) if out is None else out
    work = tall.shape[1] * _column_work(tall, weights.shape[1])
    if not _is_worth_threads(tall, weights.shape[1]):
        _core.combine_columns(tall, weights, result)
        return result

    def combine_rows(start: int, stop: int) -> None:
        _core.combine_columns(tall[start:stop], weights, result[start:stop])

    in_ranges(len(tall), work, combine_rows, context.threads(), multiple=48)
    return result


class _SymmetricProduct(NamedTuple):
    block: Array
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return self.block.nbytes

    def zeros(self) -> list[Array]:
        total = _core.empty_columns(len(self.block), self.block.shape[1], self.block.dtype)
        total.fill(0)
        return [total]

    def add(self, rows: Any, first: int, sums: list[Array]) -> None:
        _core.add_symmetric_product(rows, first, self.block, sums[0])


def symmetric_times(matrix: Array, block: Array, context: Context) -> Array:
    """matrix @ block in the block's precision, from one half of the matrix."""
    task = _SymmetricProduct(by_columns(block), _column_work(block, block.shape[1]))
    lines = matrix.T if is_column_major(matrix) else matrix
    if matrix.size * task.work_per_value <= costs.WORTH_THREADS:
        task.add(lines, 0, sums := task.zeros())
        return sums[0]
    return context.aside().reduce(LowerTriangle(lines), 0, task)[0].astype(block.dtype, copy=False)


def norms(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns, dtype=FLOAT64))


def random_columns(rows: int, columns: int, rng: "np.random.Generator") -> Array:
    block = rng.random((rows, columns), np.float32)
    block -= 0.5
    return block


def extend_basis(
    basis: Array, start: int, rng: "np.random.Generator", context: Context, recent: int = 0
) -> Array:
    """Makes columns `start` on orthonormal, to each other and to the orthonormal ones before.

    Returns R such that those columns were `basis @ R`. Dependent ones become random directions.
    The block is expected to be nearly orthogonal to the columns before `recent`.
    """
    block = basis[:, start:]
    noise = PRODUCT_ROUNDINGS * EPS[basis.dtype]
    rounds = _core.GramSchmidt(basis.shape[1], block.shape[1], noise)
    R, squares = rounds.R, rounds.squares
    for attempt in range(12):
        first = recent if attempt == 0 else 0
        against = basis[:, first:]
        if _is_by_columns(against) and not _is_worth_threads(against, block.shape[1]):
            rounds.round(against)
        else:
            combine(against, rounds.weights(inner(against, block, context)), context, out=block)
        if first == 0 and squares[-1] > 0.25:
            return R
        if attempt >= 2 and (lost := np.flatnonzero(squares <= noise)).size:
            block[:, lost] = random_columns(len(block), len(lost), rng)
            R[start + lost] = 0
    raise np.linalg.LinAlgError("Could not find an orthonormal basis.")


def _skew(vectors: Array, rng: "np.random.Generator", context: Context) -> float:
    """The typical length of a row of V'V - I, from a few random probes."""
    probes = rng.choice([-1.0, 1.0], (vectors.shape[1], 4))
    errors = inner(vectors, combine(vectors, probes, context), context) - probes
    return float(np.sqrt(np.mean(errors * errors)))


def make_orthonormal(
    vectors: Array, real: int, rng: "np.random.Generator", context: Context, harmless: float = 0
) -> None:
    """In place: Gram-Schmidt on the first `real` columns, and anything orthonormal after them.

    Columns whose overlaps are within rounding, and `harmless`, are left as they are.
    """
    trusted, eps = vectors[:, :real], EPS[vectors.dtype]
    may_pass = real >= WORTH_PROBING and harmless > eps
    if real and not (
        may_pass and _skew(trusted, rng, context) <= min(harmless, PRODUCT_ROUNDINGS * eps)
    ):
        gram = inner(trusted, trusted, context)
        combine(trusted, _core.inverse_cholesky(gram), context, out=trusted)
    if real < vectors.shape[1]:
        extend_basis(vectors, real, rng, context)
