"""Tall, thin matrices: products on our own threads, and orthonormal bases."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources import passes
from rgdfast._sources.dense import ArraySource

SMALL_PRODUCT = 8e6  # multiply-adds that one call to BLAS finishes before threads would start


def _is_small(tall: Array, columns: int) -> bool:
    return tall.dtype == FLOAT64 and tall.size * columns <= SMALL_PRODUCT


def inner(left: Array, right: Array, resources: Resources) -> Array:
    """left'right in float64, multiplied in the precision of `left`."""
    if _is_small(left, right.shape[1]):
        return _core.matmul(left.T, right)
    source, recipe = ArraySource(left, resources.quiet()), passes.Recipe(left.dtype)
    return passes.transposed_times(source, recipe, right, None).astype(FLOAT64, copy=False)


def combine(tall: Array, weights: Array, resources: Resources, out: Array | None = None) -> Array:
    """tall @ weights, in the precision of `tall`. `out` may be some of its columns."""
    if not _is_small(tall, weights.shape[1]):
        source, recipe = ArraySource(tall, resources.quiet()), passes.Recipe(tall.dtype)
        return passes.times(source, recipe, weights, None, out)
    if out is None:
        return _core.matmul(tall, weights)
    out[...] = _core.matmul(tall, weights)
    return out


def norms(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns, dtype=FLOAT64))


def random_columns(rows: int, columns: int, rng: "np.random.Generator") -> Array:
    block = rng.random((rows, columns), np.float32)
    block -= 0.5
    return block


def extend_basis(
    basis: Array, start: int, rng: "np.random.Generator", resources: Resources, recent: int = 0
) -> Array:
    """Makes columns `start` on orthonormal, to each other and to the orthonormal ones before.

    Returns R such that those columns were `basis @ R`. Dependent ones become random directions.
    The block is expected to be nearly orthogonal to the columns before `recent`.
    """
    block = basis[:, start:]
    width = block.shape[1]
    R = np.eye(basis.shape[1], width, -start)
    noise = 16 * EPS[basis.dtype]
    for attempt in range(12):
        first = recent if attempt == 0 else 0
        products = inner(basis[:, first:], block, resources)
        H, G = products[:-width], products[-width:]
        lengths = np.sqrt(G.diagonal())
        lengths[lengths == 0] = 1
        # By Pythagoras, the block less its projection has the Gram matrix G - H'H.
        squares, axes = _core.eigh((G - _core.matmul(H.T, H)) / np.outer(lengths, lengths), width)
        sizes = np.sqrt(np.maximum(squares, noise))
        M = axes / sizes / lengths[:, None]
        combine(basis[:, first:], np.vstack([-_core.matmul(H, M), M]), resources, out=block)
        R[first:start] += _core.matmul(H, R[start:])
        R[start:] = _core.matmul((axes * sizes).T * lengths, R[start:])
        if first == 0 and squares[-1] > 0.25:
            return R
        if attempt >= 2 and (lost := np.flatnonzero(squares <= noise)).size:
            block[:, lost] = random_columns(len(block), len(lost), rng)
            R[start + lost] = 0
    raise np.linalg.LinAlgError("Could not find an orthonormal basis.")


def make_orthonormal(
    vectors: Array, real: int, rng: "np.random.Generator", resources: Resources
) -> None:
    """In place: Gram-Schmidt on the first `real` columns, and anything orthonormal after them."""
    if real:
        trusted = vectors[:, :real]
        gram = inner(trusted, trusted, resources)
        combine(trusted, _core.inverse_cholesky(gram), resources, out=trusted)
    if real < vectors.shape[1]:
        extend_basis(vectors, real, rng, resources)
