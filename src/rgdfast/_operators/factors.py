"""Factors of symmetric matrices, dense or sparse, that solve systems and count negative values."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._operators.matrices import Entries
from rgdfast._operators.pencil import nonzero_units_for
from rgdfast._rounding import SMALLEST_PIVOT

PIVOT_THRESHOLD = 0.1  # a diagonal pivot is kept unless it is this far below its column's largest


class Halves(NamedTuple):
    """Products with a W for which W W' is a matrix's inverse."""

    W: Callable[[Array], Array]
    transposed: Callable[[Array], Array]


class Factor(NamedTuple):
    solve: Callable[[Array], Array]
    negatives: int | None  # eigenvalues, by Sylvester's law; None if pivoting has hidden them
    entries: int
    halves: Halves | None = None  # if it is positive definite


def times(matrix: Entries, block: Array) -> Array:
    return _core.matmul(matrix, block) if isinstance(matrix, np.ndarray) else matrix @ block


def definite_factor(matrix: Entries, pattern: _core.FactorPattern | None) -> Factor | None:
    """None unless the matrix is positive definite, by more than rounding. A dense one has no pattern."""
    diagonal = matrix.diagonal()
    if (diagonal <= 0).any():
        return None
    if pattern is not None:
        cholesky = _core.SparseCholesky(pattern, matrix)
        if cholesky.least_pivot < SMALLEST_PIVOT:
            return None
        solve = cholesky.solve
        halves = Halves(partial(solve, forward=False), partial(solve, backward=False))
        return Factor(solve, 0, pattern.entries, halves)
    try:
        W = _core.inverse_cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    if (SMALLEST_PIVOT * diagonal * W.diagonal() ** 2 > 1).any():
        return None
    halves = Halves(partial(_core.matmul, W), partial(_core.matmul, W.T))
    return Factor(lambda block: halves.W(halves.transposed(block)), 0, W.size, halves)


def indefinite_factor(matrix: Entries, counts: bool = True) -> Factor | None:
    """None if the matrix is singular. A sparse factor that `counts` pivots only on the diagonal."""
    units = _equilibration(matrix)
    if isinstance(matrix, np.ndarray):
        factor = _bunch_kaufman(matrix * units * units.T)
    else:
        factor = _sparse_lu((matrix * units * units.T).tocsc(), 0 if counts else PIVOT_THRESHOLD)
    if factor is None:
        return None
    solve = factor.solve
    return factor._replace(solve=lambda block: units * solve(units * block))


def _equilibration(matrix: Entries) -> Array:
    """A column of units that bring each row's largest entry near 1, by Ruiz's iteration."""
    sizes, units = abs(matrix), np.ones((matrix.shape[0], 1))
    for _ in range(8):  # each halves the exponents
        rows = units * times(sizes, units)
        units = units * nonzero_units_for(rows)
    return np.exp2(np.round(np.log2(units)))


def _bunch_kaufman(matrix: Array) -> Factor | None:
    from scipy.linalg.lapack import dsytrf, dsytrs

    packed, swaps, singular = dsytrf(matrix, lwork=64 * len(matrix))
    if singular:
        return None
    # Each 2 x 2 pivot has one eigenvalue of each sign.
    negatives = (packed.diagonal()[swaps > 0] < 0).sum() + (swaps < 0).sum() // 2
    return Factor(lambda block: dsytrs(packed, swaps, block)[0], int(negatives), matrix.size)


def _sparse_lu(matrix: Entries, threshold: float) -> Factor | None:
    from scipy.sparse.linalg import splu

    try:
        if threshold:  # rows may be swapped, and only this ordering allows for that
            lu = splu(matrix, "COLAMD", threshold)
        else:
            lu = splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:  # exactly singular
        return None
    if threshold:
        return Factor(lu.solve, None, lu.nnz)

    def refined(block: Array) -> Array:
        """Small pivots lose digits, which a second solve for the residual brings back."""
        solution = lu.solve(block)
        return solution + lu.solve(block - matrix @ solution)

    is_symmetric = (lu.perm_r == lu.perm_c).all()
    return Factor(refined, int((lu.U.diagonal() < 0).sum()) if is_symmetric else None, lu.nnz)
