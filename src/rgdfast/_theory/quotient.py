"""Li and Jordan (2023), Nonconvex Stochastic Scaled Gradient Descent and Generalized Eigenvector Problems.

The shape of their objective, F(v) = -v'A v / v'B v on the unit sphere, with B positive definite.
SSGD's mean step is -D(v) times F's gradient, where D(v) = (v'B v)^2 / 2.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT64, Array
from rgdfast._rounding import ENTRY_ASYMMETRY


class LocalLipschitz(NamedTuple):
    """Proposition 1's L_D, L_F, L_K and L_Q: those of D, F, F's gradient and F's Hessian."""

    scale: float
    objective: float
    gradient: float
    hessian: float


class StrictSaddle(NamedTuple):
    """Proposition 2's mu, beta, gamma and delta.

    A unit vector whose gradient is no longer than `gradient` either has a tangent with a curvature
    below -`curvature`, or is within `radius` of a minimum. Within twice that radius, every
    tangent's curvature is above `convexity`.
    """

    convexity: float
    curvature: float
    gradient: float
    radius: float


def as_pencil(A: Any, B: Any) -> tuple[Array, Array]:
    A, B = np.asarray(A, FLOAT64), np.asarray(B, FLOAT64)
    if A.ndim != 2 or A.shape != B.shape or A.shape != A.T.shape:
        raise ValueError(f"A and B must be square and alike, not {A.shape} and {B.shape}.")
    for name, M in ("A", A), ("B", B):
        if not np.isfinite(M).all() or abs(M - M.T).max() > ENTRY_ASYMMETRY * abs(M).max():
            raise ValueError(f"{name} must be finite and symmetric.")
    return A, B


def extreme_eigenvalues(B: Array) -> tuple[float, float]:
    """B's least and greatest. Those of its Cholesky factor keep the least above rounding."""
    try:
        roots = np.linalg.svd(np.linalg.cholesky(B), compute_uv=False)
    except np.linalg.LinAlgError as error:
        raise ValueError("B must be positive definite.") from error
    return float(roots[-1] ** 2), float(roots[0] ** 2)


def spectrum(A: Array, B: Array) -> tuple[Array, Array]:
    """The eigenvalues, largest first, and B-orthonormal vectors."""
    from scipy.linalg import eigh

    if len(A) < 2:
        raise ValueError("A and B must be at least 2 x 2, to have a gap.")
    values, vectors = eigh(A, B)
    return values[::-1], vectors[:, ::-1]


def manifold_gradient(A: Any, B: Any, v: Any) -> Array:
    """Lemma 21: -2 (A v - q B v) / v'B v, where q is the Rayleigh quotient."""
    A, B = as_pencil(A, B)
    length = v @ B @ v
    return -2 * (A @ v - (v @ A @ v) / length * (B @ v)) / length


def manifold_hessian(A: Any, B: Any, v: Any) -> Array:
    """Lemma 21: the Hessian of the Lagrangian, whose multiplier is zero. It acts on tangents."""
    A, B = as_pencil(A, B)
    length = v @ B @ v
    cross = np.outer(manifold_gradient(A, B, v), B @ v)
    return -2 * (A - (v @ A @ v) / length * B + cross + cross.T) / length


def lipschitz_constants(A: Any, B: Any) -> tuple[float, float]:
    """Lemma 22: those of the manifold gradient and of the manifold Hessian, on the whole sphere."""
    A, B = as_pencil(A, B)
    least, most = extreme_eigenvalues(B)
    size, condition = float(np.linalg.norm(A, 2)) / least, most / least
    return 28 * size * condition**2, 56 * size * condition**3


def local_lipschitz_constants(A: Any, B: Any, radius: float) -> LocalLipschitz:
    """Proposition 1, as printed: inside the unit ball, within `radius` of a minimum."""
    A, B = as_pencil(A, B)
    least, most = extreme_eigenvalues(B)
    shortest = 1 - _checks.number("radius", radius, below=1, zero=True)
    # Each derivative costs one more factor of |B| / ((1 - radius) l_min(B)).
    size, factor = float(np.linalg.norm(A, 2)) / (shortest * least), most / (shortest * least)
    return LocalLipschitz(
        2 * most**2, 4 * size * factor, 28 * size * factor**2, 232 * size * factor**3
    )


def strict_saddle_curvature(A: Any, B: Any) -> float:
    """Proposition 2: every saddle has a tangent along which the curvature is below minus this."""
    A, B = as_pencil(A, B)
    least, most = extreme_eigenvalues(B)
    values = spectrum(A, B)[0]
    return float(values[0] - values[1]) * least / most


def strict_saddle_constants(A: Any, B: Any) -> StrictSaddle:
    """Proposition 2's four constants.

    The gradient and the radius are those that its proof gives, in Appendix D, and not its closed
    forms. The proof takes the least gap between any two eigenvalues, which is zero in most CCA
    problems. The top gap is enough, and is used here: near any lower eigenvalue, repeated or not,
    the tangent towards the top vector has the negative curvature.
    """
    curvature = strict_saddle_curvature(A, B)
    if curvature == 0:
        return StrictSaddle(0.0, 0.0, 0.0, 0.0)
    # At an eigenvector the curvature is twice this. By (36), half of it is left at twice the radius.
    of_gradient, of_hessian = lipschitz_constants(A, B)
    radius = curvature / (2 * (2 * of_gradient + of_hessian))
    # Lemma 25: the distance to an eigenvector is at most 4 sqrt(2) condition |gradient| / gap,
    # and gap / condition is the curvature.
    gradient = radius * curvature / (4 * math.sqrt(2))
    return StrictSaddle(curvature, curvature, gradient, radius)
