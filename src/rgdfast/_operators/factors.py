"""Factors of symmetric matrices, dense or sparse, that solve systems and count negative values."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._operators.matrices import Entries
from rgdfast._operators.pencil import nonzero_units_for
from rgdfast._rounding import SMALLEST_PIVOT

# A pivot is taken unless it is this far below its column's largest entry. Where so many are put off
# that the factor would outgrow its pattern, the later thresholds serve, with a second solve to refine.
PIVOT_THRESHOLDS = (0.1, 1e-4, 0.0)
GROWTH = 4  # of a factor's entries, by the pivots that are put off
SMALL_FACTOR = 1e6  # entries, which any factor may have


class Halves(NamedTuple):
    """Products with a W for which W W' is a matrix's inverse."""

    W: Callable[[Array], Array]
    transposed: Callable[[Array], Array]


class Factor(NamedTuple):
    solve: Callable[[Array], Array]
    negatives: int  # eigenvalues, by Sylvester's law
    entries: int
    halves: Halves | None = None  # if it is positive definite
    refined: Callable[[Array], Array] | None = None  # a solve without the error that pivots add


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


def indefinite_factor(matrix: Entries, pattern: _core.FactorPattern | None) -> Factor | None:
    """None if the matrix is singular. A dense one has no pattern."""
    units = _equilibration(matrix)
    matrix = matrix * units * units.T
    if pattern is not None:
        matrix = matrix.tocsr()
    most_entries = math.inf if pattern is None else max(GROWTH * pattern.entries, SMALL_FACTOR)
    for threshold in PIVOT_THRESHOLDS:
        try:
            factor = _core.IndefiniteFactor(pattern, matrix, threshold, most_entries)
            break
        except np.linalg.LinAlgError:
            return None
        except MemoryError:
            if pattern is None:
                raise
    else:  # exact zeros, which a shift that is a little different will not have
        return None

    def solve(block: Array) -> Array:
        return units * factor.solve(units * block)

    def refined(block: Array) -> Array:
        """Small pivots lose digits, which a second solve for the residual brings back."""
        solution = factor.solve(units * block)
        return units * (solution + factor.solve(units * block - times(matrix, solution)))

    is_stable = threshold == PIVOT_THRESHOLDS[0]
    return Factor(solve if is_stable else refined, factor.negatives, factor.entries, None, refined)


def _equilibration(matrix: Entries) -> Array:
    """A column of units that bring each row's largest entry near 1, by Ruiz's iteration."""
    sizes, units = abs(matrix), np.ones((matrix.shape[0], 1))
    for _ in range(8):  # each halves the exponents
        rows = units * times(sizes, units)
        units = units * nonzero_units_for(rows)
    return np.exp2(np.round(np.log2(units)))
