"""W with W'B W = I, within the rank of a dense B."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._operators.pencil import units_for
from rgdfast._rounding import ARITHMETIC, INDEFINITE_FACTOR, LEAST_NEGATIVE

INDEFINITE = "B must be positive semi-definite, but it is indefinite"


class Indefinite(ValueError):
    """A matrix that was to be an inner product has a negative eigenvalue."""


class Whitening(NamedTuple):
    W: Array
    null: Array  # spans the rest, but is not orthonormal
    amplification: float  # at least 1 / the smallest eigenvalue kept, for a unit diagonal


def whitening(B: Array, noise: float = ARITHMETIC, floor: Array | float = 0.0) -> Whitening:
    """With B's diagonal scaled to 1, an eigenvalue is zero below noise x the largest, or sum(floor v^2)."""
    diagonal, size = B.diagonal(), len(B)
    units = units_for(diagonal)
    scaled = B * units * units[:, None]
    idle = np.flatnonzero(units == 0)
    if idle.size and np.abs(B[idle]).max() > noise * np.abs(B).max():
        raise Indefinite(
            f"{INDEFINITE}: diagonal entry {idle[np.abs(B[idle]).max(1).argmax()]} is not positive."
        )
    scaled[idle, idle] = 1
    try:
        W = _core.inverse_cholesky(scaled)
        amplification = float(np.einsum("ij,ij", W, W))  # the trace of the inverse
    except np.linalg.LinAlgError:
        amplification = np.inf
    largest = np.sqrt(np.einsum("ij,ij", scaled, scaled))  # at least the largest eigenvalue
    if amplification * max(noise * largest, np.max(floor)) < 1:
        W *= units[:, None]
        null = np.zeros((size, idle.size))
        null[idle, np.arange(idle.size)] = 1
        return Whitening(np.delete(W, idle, axis=1) if idle.size else W, null, amplification)

    scaled[idle, idle] = 0
    values, axes = _core.eigh(scaled, size)
    cuts = np.maximum(
        noise * values[0], _core.weighted_sums(axes * axes, np.full(size, floor, FLOAT64))
    )
    if values[-1] < -max(INDEFINITE_FACTOR * cuts[-1], LEAST_NEGATIVE):
        raise Indefinite(
            f"{INDEFINITE}: scaled to a unit diagonal, it has the eigenvalue {values[-1]:.2g}."
        )
    # A negative value shows how far rounding has moved the zeros, which it does both ways.
    kept = values > np.maximum(cuts, -4 * values[-1])
    W = axes[:, kept] / np.sqrt(values[kept]) * units[:, None]
    null = axes[:, ~kept] * np.where(units > 0, units, 1)[:, None]
    return Whitening(W, null, 1 / values[kept].min(initial=np.inf))
