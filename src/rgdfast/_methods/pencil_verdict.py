"""The residuals of vectors as they will be returned, against A and B as they were given."""

from typing import NamedTuple

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.pencil import MatrixPencil
from rgdfast._passes.thin import by_columns, inner, norms
from rgdfast._rounding import (
    EIGENVECTOR_ROUNDINGS,
    LEAST_B_NORM,
    MOST_OVERLAP,
    RESCALING_SLACK,
    RESOLUTION_SLACK,
    STORAGE_ROUNDINGS,
)

DRAWS = 2  # of random weights, for each vector
LEAST_TO_SQUARE = 1e-140  # a column that is shorter may lose entries to underflow
TINY_UNIT = 1e-200  # in which such a column can be squared


class _Products(NamedTuple):
    values: Array
    V: Array
    BV: Array
    residuals: Array  # A V - B V diag(values)


def measured(
    pencil: MatrixPencil,
    vectors: Array,
    run: Run,
    *,
    resolution: float = 0.0,
    spacing: float = 0.0,
    values: Array | None = None,
    known: Array | float = 0.0,
) -> Estimate:
    """Pairs in the wanted order, whose values are Rayleigh quotients unless they are given.

    `resolution` is how far apart values must be for the method to have chosen between them.
    `spacing` is the relative change, if any, that it made to the entries of A and B.
    `known` are the allowances that the first vectors had when they were last measured.
    """
    V = by_columns(vectors.astype(FLOAT64, copy=False))
    AV, BV = (by_columns(products) for products in pencil.apply(V))
    gram = inner(V, BV, pencil.context)
    if values is None:
        values = np.einsum("ij,ij->j", V, AV) / np.maximum(gram.diagonal(), LEAST_B_NORM)
    residuals = AV - BV * values
    errors = _lengths(residuals) / np.maximum(_lengths(BV), LEAST_B_NORM)
    allowed, rounding = run.tol * np.abs(values), np.zeros(len(values))
    order = pencil.order(values)
    last = order[-1]
    if ((errors > allowed).any() or resolution > allowed[last]) and run.affords(1):
        # Storing a vector rounds each entry once.
        stored = STORAGE_ROUNDINGS * max(spacing, EPS[vectors.dtype])
        noise = EIGENVECTOR_ROUNDINGS * EPS[FLOAT64] + stored
        rounding = _allowance(pencil, _Products(values, V, BV, residuals), noise, run)
    # Each allowance is a random lower bound, so the larger of two holds.
    rounding[: np.size(known)] = np.maximum(rounding[: np.size(known)], known)
    is_orthonormal = np.abs(gram - np.eye(len(gram))).max() <= MOST_OVERLAP
    is_settled = bool(
        is_orthonormal and resolution <= allowed[last] + RESOLUTION_SLACK * rounding[last]
    )
    if (np.diff(order) < 0).any():
        vectors = vectors[:, order]
    return Estimate(values[order], vectors, errors[order], rounding[order], is_settled)


def _lengths(columns: Array) -> Array:
    """Their norms, even where a graded matrix leaves entries too small to square."""
    lengths = norms(columns)
    if (is_tiny := lengths < LEAST_TO_SQUARE).any():
        lengths[is_tiny] = norms(columns[:, is_tiny] / TINY_UNIT) * TINY_UNIT
    return lengths


def _magnitudes(matrix: SymmetricMatrix | None, V: Array, run: Run) -> Array:
    """A lower bound on |A| |V|, entry by entry, that needs only a product.

    With weights w in -1..1, |A (w v)| is at most |A| |v|, and is rarely far below it.
    """
    if matrix is None:
        return np.abs(V)
    weighted = np.tile(V, DRAWS) * run.rng.uniform(-1, 1, (len(V), DRAWS * V.shape[1]))
    return np.maximum.reduce(np.hsplit(np.abs(matrix.apply(weighted)), DRAWS))


def _allowance(pencil: MatrixPencil, products: _Products, noise: float, run: Run) -> Array:
    """noise (|A| |v| + |t| |B| |v|) over |B v|, or nothing if that does not explain the residual."""
    values, V, BV, residuals = products
    A, B, sizes = pencil.A, pencil.B, np.abs(values)
    noise += 8 * max(A.skew, 0 if B is None else B.skew)
    B_magnitudes = _magnitudes(B, V, run)
    entries = noise * (_magnitudes(A, V, run) + sizes * B_magnitudes)
    # Along a row of zeros, |A| |v| vanishes with the value. The least of the other rows sets the scale.
    lengths, BV_lengths = _lengths(V), np.maximum(_lengths(BV), LEAST_B_NORM)
    rounding = np.maximum(_lengths(entries), noise * A.least_row * lengths)
    # A value of zero has no relative error. Its residual is held to tol times that row, at most.
    absolute = min(run.tol * A.least_row, noise * A.norm) * lengths
    rounding = np.where(sizes * BV_lengths <= rounding, np.maximum(rounding, absolute), rounding)
    # Nothing is excused if v'B v, which is 1, may itself be noise.
    is_explained = np.einsum("ij,ij->j", np.abs(V), B_magnitudes) * EPS[FLOAT64] < 1

    # One heavy row's rounding must not excuse the light rows, so look again with the rows equilibrated.
    A_diagonal, B_diagonal = A.diagonal(), np.ones(A.size) if B is None else B.diagonal()
    if A_diagonal is not None and B_diagonal is not None:
        A_sizes = np.abs(A_diagonal)
        least = A_sizes[A_sizes > 0].min() if A_sizes.any() else A.least_row
        roots = np.sqrt(np.maximum(A_sizes, least)[:, None] + sizes * np.abs(B_diagonal)[:, None])
        allowed = RESCALING_SLACK * run.tol * sizes * _lengths(BV / roots)
        allowed += np.maximum(_lengths(entries / roots), noise * _lengths(V * roots))
        # Nor can a heavy row have excused anything, if A v is zero beside the lightest.
        is_zero = sizes * BV_lengths <= noise * least * lengths
        is_null = is_zero & (_lengths(residuals) <= run.tol * least * lengths)
        is_explained &= is_null | (_lengths(residuals / roots) <= allowed)
    return np.where(is_explained, rounding / BV_lengths, 0)
