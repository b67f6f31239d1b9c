"""A small matrix's singular vectors, from our own eigensolver, whose bits repeat on any machine."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.dense import top_pairs
from rgdfast._methods.driver import Run
from rgdfast._passes.thin import make_orthonormal
from rgdfast._rounding import RESOLVED_BY_SQUARE


def singular_pairs(M: Array, k: int, run: Run) -> tuple[Array, Array, Array]:
    """All of M's singular values, and its first k left and right vectors; k is within its shape."""
    if M.shape[0] > M.shape[1]:
        values, right, left = singular_pairs(M.T, k, run)
        return values, left, right
    unit = float(np.abs(M).max(initial=0))
    if not unit:
        return np.zeros(len(M)), np.eye(M.shape[0], k), np.eye(M.shape[1], k)
    M = M / unit
    square = _core.matmul(M, M.T)
    squares, left = _core.eigh(square, k, True)
    values = np.sqrt(squares.clip(0))
    clear = int((values[:k] > RESOLVED_BY_SQUARE * values[0]).sum())
    if clear < k:
        left = top_pairs(square, len(M), run.context)[1]
    right = _core.matmul(M.T, left[:, :k])
    make_orthonormal(right[:, :clear], clear, run.rng, run.context)
    if clear < k:
        # The other pairs are those of what the clear ones leave: U_rest' M (I - V V').
        rest, V = _core.matmul(left[:, clear:].T, M), right[:, :clear]
        rest -= _core.matmul(_core.matmul(rest, V), V.T)
        values[clear:], rotation, right[:, clear:] = singular_pairs(rest, k - clear, run)
        left = np.hstack([left[:, :clear], _core.matmul(left[:, clear:], rotation)])
        nonzero = int((values[:k] > EPS[FLOAT64] * values[0]).sum())
        make_orthonormal(right, nonzero, run.rng, run.context)
    return values * unit, left, right
