"""How SSGD with a constant step converges, after Li and Jordan (2023).

A step is v <- unit(v + step g), with the stochastic scaled gradient g = (v'B~ v) A~ v - (v'A~ v) B~ v.
`tail`, the paper's V, is g's size: E exp((|g| / tail)^alpha) <= 2 at every unit vector.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._theory.quotient import (
    as_pencil,
    extreme_eigenvalues,
    lipschitz_constants,
    local_lipschitz_constants,
    spectrum,
    strict_saddle_constants,
    strict_saddle_curvature,
)

# Where Proposition 1's constants are taken. Lemma 11's iterates stay within 3e-4 of the minimum.
NEIGHBOURHOOD = 1e-3


class FiniteSample(NamedTuple):
    """The last iterate's sin(angle) is at most `sine`, if the start's is at most `start_sine`.

    The proof covers steps up to `longest_step`. Beyond it, `sine` is 1.
    """

    sine: float
    start_sine: float
    longest_step: float


class EscapeTime(NamedTuple):
    """The steps to descend from one saddle, and to come near the top vector from any start.

    The proof covers steps up to `longest_step`. Beyond it, both counts are infinite.
    """

    saddle_steps: float
    steps: float
    longest_step: float


def asymptotic_covariance(A: Any, B: Any, step_covariance: Any) -> Array:
    """The covariance of sqrt(steps) (averaged iterate - v): J+ S J+, with J = (v'B v)(l_1 B - A).

    `step_covariance`, S, is that of the stochastic scaled gradient at the top unit vector v.
    """
    A, B = as_pencil(A, B)
    S = np.asarray(step_covariance, FLOAT64)
    if S.shape != A.shape:
        raise ValueError(f"step_covariance must have the shape {A.shape}, not {S.shape}.")
    values, vectors = _simple_spectrum(A, B)
    v = vectors[:, 0] / np.linalg.norm(vectors[:, 0])
    # (l_1 B - A)+ = sum of t t' / (l_1 - l_j), where t is the jth vector less its part along v.
    tangents = vectors[:, 1:] - np.outer(v, v @ vectors[:, 1:])
    inverse = tangents / (values[0] - values[1:]) @ tangents.T / (v @ B @ v)
    return inverse @ S @ inverse


def cca_tail(x_tail: float, y_tail: float) -> float:
    """The `tail` of SSGD's step for CCA, with alpha = 1/2: 400 (V_x^2 + V_y^2) V_x V_y (Appendix B.5).

    `x_tail`, the paper's V_x, is the size of a whole row of X: E exp(|x|^2 / x_tail^2) <= 2.
    `y_tail` is the same for Y. For rows no longer than R, R / sqrt(log 2) will do.
    """
    _checks.number("x_tail", x_tail)
    _checks.number("y_tail", y_tail)
    return 400.0 * (x_tail**2 + y_tail**2) * x_tail * y_tail


def finite_sample_bound(
    A: Any, B: Any, step: float, steps: int, tail: float, failure: float = 0.05, alpha: float = 0.5
) -> FiniteSample:
    """The error after `steps` steps from a close start, but for a chance of `failure`.

    It halves at a steady rate, down to a floor in proportion to sqrt(step). This is Lemma 11, applied
    round after round, with the conditions on the step that its proof uses. Its chance of failing is
    rounded up, by dropping a negative power of log(1 / epsilon), so that it can be solved for
    epsilon. `alpha` is 1/2 for CCA of sub-Gaussian rows, and 2 if g is bounded.
    """
    A, B = as_pencil(A, B)
    _checks.number("step", step)
    _checks.integer("steps", steps)
    _checks.number("tail", tail)
    _checks.number("failure", failure, below=1)
    _checks.number("alpha", alpha)
    top = _simple_spectrum(A, B)[1][:, 0]
    D = float(top @ B @ top / (top @ top)) ** 2 / 2
    rate = D * strict_saddle_curvature(A, B)

    # Lemmas 5 and 8: the mean step is within rho |v - v*|^2 of its linear part.
    L_D, L_F, L_K, L_Q = local_lipschitz_constants(A, B, NEIGHBOURHOOD)
    L_G, L_H, L_N, B_H = L_K + 2 * L_F, L_Q + L_F + L_K, L_F + 3 * L_K + L_Q, L_F + L_K
    rho = D * (L_H + L_N + B_H / 2) + L_D * L_G
    start_sine = rate / (32 * rho)

    # Lemma 18: centring g multiplies its tail by at most G.
    triangle = math.log2(1 + math.exp(1 / alpha)) ** (1 / alpha)
    G = triangle * (1 + triangle)
    # Lemma 11: the floor is 2^7 G V log(1 / epsilon)^(1/2 + 1/alpha) sqrt(step / rate).
    epsilon = failure / (steps * (14 + 8 * (3 / alpha) ** (2 / alpha)))
    floor_scale = 2**7 * G * tail * (-math.log(epsilon)) ** (1 / 2 + 1 / alpha) / math.sqrt(rate)
    longest_step = min(1 / (D * B_H), (start_sine / floor_scale) ** 2)
    if step > longest_step:
        return FiniteSample(1.0, start_sine, longest_step)

    # A round shrinks the linear part fourfold. It halves the error, which may double on the way.
    rounds = steps // math.ceil(math.log(4) / -math.log1p(-step * rate))
    sine = 2 * max(start_sine * 0.5**rounds, floor_scale * math.sqrt(step))
    return FiniteSample(sine, start_sine, longest_step)


def escape_time_bound(
    A: Any, B: Any, step: float, noise: float, tail: float, failure: float = 0.05
) -> EscapeTime:
    """Proposition 13's steps at a saddle, and Theorem 6's from any start.

    Within `steps`, but for a chance of `failure`, an iterate comes within Proposition 2's radius of
    the top vector. `noise` is the least standard deviation of g along any tangent.

    The printed formulas have consistent units only if sigma and V are those of g / D(v), so
    `noise` is divided by the greatest D and `tail` by the least.
    """
    A, B = as_pencil(A, B)
    _checks.number("step", step)
    _checks.number("noise", noise, below=_checks.number("tail", tail))
    _checks.number("failure", failure, below=1)
    d, largest_objective = len(A), float(abs(_simple_spectrum(A, B)[0]).max())
    least_D, most_D = (value**2 / 2 for value in extreme_eigenvalues(B))
    sigma, V = noise / most_D, tail / least_D
    saddle, L_G = strict_saddle_constants(A, B), lipschitz_constants(A, B)[0]

    # Proposition 12: a gradient above sqrt(2 d V^2 L_G D step) outweighs the noise.
    longest_step = saddle.gradient**2 / (2 * d * V**2 * L_G * most_D)
    if step > longest_step:
        return EscapeTime(math.inf, math.inf, longest_step)

    log_growth = math.log(6 * d * V / sigma)
    saddle_steps = log_growth / (2 * saddle.curvature * least_D * step)
    # (25): the mean fall of F in a step, on a slope or at a saddle.
    descent = min(d * L_G / 2, saddle.curvature / log_growth) * (sigma * least_D * step) ** 2
    # F can fall by 2 max|F| at most, so each attempt of twice that time succeeds half of the time.
    attempts = math.ceil(-math.log2(failure))
    return EscapeTime(saddle_steps, attempts * 4 * largest_objective / descent, longest_step)


def _simple_spectrum(A: Array, B: Array) -> tuple[Array, Array]:
    values, vectors = spectrum(A, B)
    if values[0] - values[1] <= len(A) * EPS[FLOAT64] * abs(values).max():
        raise ValueError(
            "The top eigenvalue is repeated, so SSGD has no one vector to converge to."
        )
    return values, vectors
