"""The residuals of vectors as they will be returned, against A and B as they were given."""

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.pencil import MatrixPencil
from rgdfast._passes.thin import by_columns, inner, norms
from rgdfast._rounding import EIGENVECTOR_ROUNDINGS, STORAGE_ROUNDINGS

DRAWS = 2  # of random weights, for each vector
LEAST_MASS = 1e-50  # keeps a vector in B's null space, which fails the verdict, from overflowing it
MOST_OVERLAP = 1e-3  # between two vectors, beyond which they may be copies of one
BLUR_SLACK = (
    10  # a blur is a bound from a norm of the whole, where rounding is estimated from below
)
RESCALING_SLACK = 100  # times tol: methods converge in other norms than the equilibrated one


def measured(
    pencil: MatrixPencil,
    vectors: Array,
    run: Run,
    blur: float = 0.0,
    spacing: float = 0.0,
    values: Array | None = None,
) -> Estimate:
    """Pairs in the wanted order, whose values are Rayleigh quotients unless they are given.

    `blur` is how far apart values must be for the method to have chosen between them.
    `spacing` is the relative change, if any, that it made to the entries of A and B.
    """
    V = by_columns(vectors.astype(FLOAT64, copy=False))
    images, own = (by_columns(products) for products in pencil.apply(V))
    gram = inner(V, own, pencil.context)
    if values is None:
        values = np.einsum("ij,ij->j", V, images) / np.maximum(gram.diagonal(), LEAST_MASS)
    residuals = images - own * values
    errors = norms(residuals) / np.maximum(norms(own), LEAST_MASS)
    allowed, rounding = run.tol * np.abs(values), np.zeros(len(values))
    order = pencil.order(values)
    last = order[-1]
    if ((errors > allowed).any() or blur > allowed[last]) and run.affords(1):
        # Storing a vector rounds each entry once.
        noise = EIGENVECTOR_ROUNDINGS * EPS[FLOAT64] + STORAGE_ROUNDINGS * max(
            spacing, EPS[vectors.dtype]
        )
        rounding = _allowance(pencil, values, V, own, residuals, noise, run)
    is_orthonormal = np.abs(gram - np.eye(len(gram))).max() <= MOST_OVERLAP
    is_settled = bool(is_orthonormal and blur <= allowed[last] + BLUR_SLACK * rounding[last])
    if (np.diff(order) < 0).any():
        vectors = vectors[:, order]
    return Estimate(values[order], vectors, errors[order], rounding[order], is_settled)


def _magnitudes(matrix: SymmetricMatrix | None, V: Array, run: Run) -> Array:
    """A lower bound on |A| |V|, entry by entry, that needs only a product.

    With weights w in -1..1, |A (w v)| is at most |A| |v|, and is rarely far below it.
    """
    if matrix is None:
        return np.abs(V)
    weighted = np.tile(V, DRAWS) * run.rng.uniform(-1, 1, (len(V), DRAWS * V.shape[1]))
    return np.maximum.reduce(np.hsplit(np.abs(matrix.apply(weighted)), DRAWS))


def _allowance(
    pencil: MatrixPencil,
    values: Array,
    V: Array,
    own: Array,
    residuals: Array,
    noise: float,
    run: Run,
) -> Array:
    """noise (|A| |v| + |t| |B| |v|) over |B v|, or nothing if that does not explain the residual."""
    A, B, sizes = pencil.A, pencil.B, np.abs(values)
    noise += 8 * max(A.skew, 0 if B is None else B.skew)
    masses = _magnitudes(B, V, run)
    entries = noise * (_magnitudes(A, V, run) + sizes * masses)
    # Along a row of zeros, |A| |v| vanishes with the value. The least of the other rows sets the scale.
    lengths, own_lengths = norms(V), np.maximum(norms(own), LEAST_MASS)
    rounding = np.maximum(norms(entries), noise * A.least_row * lengths)
    # A value of zero has no relative error. Its residual is held to tol times that row, at most.
    absolute = min(run.tol * A.least_row, noise * A.norm) * lengths
    rounding = np.where(sizes * own_lengths <= rounding, np.maximum(rounding, absolute), rounding)
    is_explained = np.einsum("ij,ij->j", np.abs(V), masses) * EPS[FLOAT64] < 1  # v'B v is not noise

    # One heavy row's rounding must not excuse the light rows, so look again with the rows equilibrated.
    A_diagonal, B_diagonal = A.diagonal(), np.ones(A.size) if B is None else B.diagonal()
    if A_diagonal is not None and B_diagonal is not None:
        heights = np.abs(A_diagonal)
        least = heights[heights > 0].min() if heights.any() else A.least_row
        roots = np.sqrt(np.maximum(heights, least)[:, None] + sizes * np.abs(B_diagonal)[:, None])
        allowed = RESCALING_SLACK * run.tol * sizes * norms(own / roots)
        allowed += np.maximum(norms(entries / roots), noise * norms(V * roots))
        # Nor can a heavy row have excused anything, if A v is zero beside the lightest.
        is_zero = sizes * own_lengths <= noise * least * lengths
        is_null = is_zero & (norms(residuals) <= run.tol * least * lengths)
        is_explained &= is_null | (norms(residuals / roots) <= allowed)
    return is_explained * rounding / own_lengths
