"""Li and Jordan (2023), Nonconvex Stochastic Scaled Gradient Descent and Generalized Eigenvector Problems.

The objective is -v'A v / v'B v on the unit sphere, with B positive definite.
"""

from typing import Any

import numpy as np

from rgdfast._checks import FLOAT64, Array


def _matrices(A: Any, B: Any) -> tuple[Array, Array]:
    A, B = np.asarray(A, FLOAT64), np.asarray(B, FLOAT64)
    if A.ndim != 2 or A.shape != B.shape or A.shape != A.T.shape:
        raise ValueError(f"A and B must be square and alike, not {A.shape} and {B.shape}.")
    return A, B


def _spectrum(A: Array, B: Array) -> tuple[Array, Array]:
    from scipy.linalg import eigh

    values, vectors = eigh(A, B)
    return values[::-1], vectors[:, ::-1]


def manifold_gradient(A: Any, B: Any, v: Any) -> Array:
    """Lemma 21: -2 (A v - q B v) / v'B v, where q is the Rayleigh quotient."""
    A, B = _matrices(A, B)
    length = v @ B @ v
    return -2 * (A @ v - (v @ A @ v) / length * (B @ v)) / length


def manifold_hessian(A: Any, B: Any, v: Any) -> Array:
    """Lemma 21: the Hessian of the Lagrangian, whose multiplier is zero. It acts on tangents."""
    A, B = _matrices(A, B)
    length = v @ B @ v
    cross = np.outer(manifold_gradient(A, B, v), B @ v)
    return -2 * (A - (v @ A @ v) / length * B + cross + cross.T) / length


def lipschitz_constants(A: Any, B: Any) -> tuple[float, float]:
    """Proposition 1: those of the manifold gradient and of the manifold Hessian."""
    A, B = _matrices(A, B)
    least, *_, most = np.repeat(np.linalg.eigvalsh(B), 2)
    size, condition = float(np.linalg.norm(A, 2) / least), float(most / least)
    return 28 * size * condition**2, 56 * size * condition**3


def strict_saddle_curvature(A: Any, B: Any) -> float:
    """Proposition 2: every saddle has a tangent along which the curvature is below minus this."""
    A, B = _matrices(A, B)
    values, sizes = _spectrum(A, B)[0], np.linalg.eigvalsh(B)
    return float((values[0] - values[1]) * sizes[0] / sizes[-1])


def asymptotic_covariance(A: Any, B: Any, step_covariance: Any) -> Array:
    """The covariance of sqrt(steps) (averaged iterate - v): J+ S J+, with J = (v'B v)(l_1 B - A).

    `step_covariance`, S, is that of the stochastic scaled gradient at the top unit vector v.
    """
    A, B = _matrices(A, B)
    values, vectors = _spectrum(A, B)
    v = vectors[:, 0] / np.linalg.norm(vectors[:, 0])
    # J v = 0, so adding v v' makes J invertible, and taking it off again gives the pseudo-inverse.
    inverse = np.linalg.inv((v @ B @ v) * (values[0] * B - A) + np.outer(v, v)) - np.outer(v, v)
    return inverse @ np.asarray(step_covariance, FLOAT64) @ inverse
