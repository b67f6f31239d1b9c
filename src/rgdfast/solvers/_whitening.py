"""W with W'B W = I, within the rank of a dense B."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._operators.pencil import units_for

INDEFINITE = "B must be positive semi-definite, but it is indefinite"


class Whitening(NamedTuple):
    W: Array
    null: Array  # spans the rest, but is not orthonormal
    amplification: float  # at least 1 / the smallest eigenvalue kept, for a unit diagonal


def whitening(B: Array, noise: float = 16 * EPS[FLOAT64], floor: float = 0.0) -> Whitening:
    """With B's diagonal scaled to 1, eigenvalues below noise x the largest, or `floor`, are zero."""
    diagonal, size = B.diagonal(), len(B)
    units = units_for(diagonal)
    scaled = B * units * units[:, None]
    idle = np.flatnonzero(units == 0)
    if idle.size and np.abs(B[idle]).max() > noise * np.abs(B).max():
        raise ValueError(
            f"{INDEFINITE}: diagonal entry {idle[np.abs(B[idle]).max(1).argmax()]} is not positive."
        )
    scaled[idle, idle] = 1
    try:
        W = _core.inverse_cholesky(scaled)
        amplification = float(np.einsum("ij,ij", W, W))  # the trace of the inverse
    except np.linalg.LinAlgError:
        amplification = np.inf
    if amplification * max(noise * size, floor) < 1:
        W *= units[:, None]
        null = np.zeros((size, idle.size))
        null[idle, np.arange(idle.size)] = 1
        return Whitening(np.delete(W, idle, axis=1) if idle.size else W, null, amplification)

    scaled[idle, idle] = 0
    values, axes = _core.eigh(scaled, size)
    cut = max(noise * values[0], floor)
    if values[-1] < -max(100 * cut, 1e-10):
        raise ValueError(
            f"{INDEFINITE}: scaled to a unit diagonal, it has the eigenvalue {values[-1]:.2g}."
        )
    rank = int((values > max(cut, -4 * values[-1])).sum())
    W = axes[:, :rank] / np.sqrt(values[:rank]) * units[:, None]
    null = axes[:, rank:] * np.where(units > 0, units, 1)[:, None]
    return Whitening(W, null, 1 / values[rank - 1] if rank else 0.0)
