"""Tall, thin matrices: products on our own threads, and orthonormal bases."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._data.dense import ArrayTable, is_column_major
from rgdfast._passes import products
from rgdfast._passes.loader import Recipe
from rgdfast._rounding import PRODUCT_ROUNDINGS
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

SMALL_PRODUCT = costs.WORTH_THREADS / 2  # in float64
WORTH_PROBING = 48  # columns, from which Gram-Schmidt costs far more than asking if it is needed


def _is_small(tall: Array, columns: int) -> bool:
    return tall.dtype == FLOAT64 and tall.size * columns <= SMALL_PRODUCT


def _is_by_columns(tall: Array) -> bool:
    return tall.strides[0] == tall.itemsize and tall.size > 0


def by_columns(block: Array) -> Array:
    """With contiguous columns: a copy only if need be."""
    return block if _is_by_columns(block) else _core.transposed(block, block.dtype).T


def inner(left: Array, right: Array, context: Context) -> Array:
    """left'right in float64, multiplied in the precision of `left`."""
    if _is_by_columns(left) and _is_by_columns(right) and left.dtype == right.dtype:
        return _core.inner_columns(left, right, context.threads())
    if _is_small(left, right.shape[1]):
        return _core.matmul(left.T, right)
    total = products.transposed_times(
        ArrayTable(left), Recipe(left.dtype), right, None, context.aside()
    )
    return total.astype(FLOAT64, copy=False)


def combine(tall: Array, weights: Array, context: Context, out: Array | None = None) -> Array:
    """tall @ weights, in the precision and layout of `tall`. `out` may be some of its columns."""
    if _is_by_columns(tall) and weights.size and (out is None or _is_by_columns(out)):
        if out is None:
            out = _core.empty_columns(len(tall), weights.shape[1], tall.dtype)
        _core.combine_columns(tall, weights, out, context.threads())
        return out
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


def symmetric_times(matrix: Array, block: Array, context: Context) -> Array:
    """matrix @ block in the block's precision, from one half of the matrix."""
    lines = matrix.T if is_column_major(matrix) else matrix
    return _core.symmetric_product(lines, by_columns(block), context.threads())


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
    noise, columns = PRODUCT_ROUNDINGS * EPS[basis.dtype], by_columns(basis)
    rounds = _core.GramSchmidt(basis.shape[1], basis.shape[1] - start, noise)
    R = rounds.extend(columns, recent, rng, context.threads())
    if columns is not basis:
        basis[:, start:] = columns[:, start:]
    return R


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
