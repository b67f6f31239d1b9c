"""The Rayleigh-Ritz step, and Cholesky QR in any inner product."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._methods.dense import top_pairs
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.pencil import nonzero_units_for
from rgdfast._passes.thin import combine, inner, norms
from rgdfast._runtime.context import Context


def rayleigh_ritz(H: Array, context: Context, count: int | None = None) -> tuple[Array, Array]:
    """From H = Q'A Q: the largest Ritz values, or all of them, and their vectors' coordinates in Q.

    H is symmetric but for the rounding in its products.
    """
    return top_pairs((H + H.T) / 2, len(H) if count is None else count, context)


def ritz_pairs(Q: Array, images: Array, context: Context) -> Estimate:
    """The best pairs in the span of an orthonormal Q, whose `images` are A Q."""
    values, rotation = rayleigh_ritz(inner(Q, images, context), context)
    vectors = combine(Q, rotation, context)
    return Estimate(values, vectors, norms(combine(images, rotation, context) - vectors * values))


def cholesky_qr(
    V: Array, context: Context, images: Array | None = None, shift: float = 0.0
) -> tuple[Array, Array]:
    """Q = V W with Q'B Q = I, and the upper triangular W. `images` are B V, unless B is I.

    The columns' lengths do not affect it. Dependent columns raise LinAlgError, unless a `shift` is
    added to the unit diagonal; Q then needs another round (Fukaya and others, 2020).
    """
    gram = inner(V, V if images is None else images, context)
    units = nonzero_units_for(gram.diagonal())[:, None]
    W = units * _core.inverse_cholesky(gram * units * units.T + shift * np.eye(len(gram)))
    return combine(V, W, context), W
