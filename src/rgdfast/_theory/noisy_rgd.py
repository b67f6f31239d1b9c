"""Chen, Xu and Li (2022), Noisy Riemannian Gradient Descent for Eigenvalue Computation.

`largest` is the top eigenvalue and `gap` its distance to the next. The start has cos(angle) > gamma
and the potential psi0, and the noise is bounded by rho sin(angle at the start).
"""

import math
from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT64, Array


def relative_gap(largest: float, gap: float) -> float:
    """gap / largest, which is at most 1 since a covariance has no negative eigenvalue."""
    if _checks.number("gap", gap) > _checks.number("largest", largest):
        raise ValueError(f"gap must be at most largest, {largest!r}, not {gap!r}.")
    return gap / largest


def potential(w: Any, top: Any) -> float:
    """psi = -log cos^2 of the angle between w and the span of the orthonormal columns `top`."""
    w = np.asarray(w, FLOAT64).ravel()
    U = np.asarray(top, FLOAT64).reshape(len(w), -1)
    along = U.T @ w
    across = w - U @ along
    return math.log1p(across @ across / (along @ along)) if along.any() else math.inf


def step_bound(
    largest: float, gap: float, gamma: float, rho: float, psi0: float, beta: float = 0.5
) -> float:
    """The longest step that Theorem 1 allows, or 0 if the noise is too large for any.

    The paper prints the largest eigenvalue where its proof needs the square, which is used here.
    """
    relative_gap(largest, gap)
    _checks.number("gamma", gamma, below=1)
    _checks.number("beta", beta, below=1)
    _checks.number("rho", rho, zero=True)
    _checks.number("psi0", psi0, zero=True)

    def is_allowed(step: float) -> bool:
        if 2 * step * rho >= gamma or 16 * largest**2 * step * (1 + step * gap) >= gap:
            return False
        gain = gap * beta / ((8 + 8 * step * gap) * (1 + psi0))
        return gain > rho * (1 + psi0) / (gamma - 2 * step * rho) + step * rho**2

    low, high = 0.0, 1 / largest
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if is_allowed(middle) else (low, middle)
    return low


def potential_bound(steps: Any, step: float, gap: float, psi0: float, beta: float = 0.5) -> Array:
    """Theorem 1's bound on psi after each number of `steps`: ((1 - r)^t + beta / 2) psi0.

    The rate r is the one that the proof supports: the printed one, over 1 + psi0.
    """
    rate = step * gap / (2 + 2 * step * gap) / (1 + psi0)
    return (_decay(rate, steps) + beta / 2) * psi0


def tangent_bound(steps: Any, step: float, gap: float, tangent0: float, rho: float) -> Array:
    """Theorem 1 for d = 2, where any step up to 1 / largest will do: a bound on |tan(angle)|.

    With noise of size e and q = step e tangent0, a step multiplies the tangent by at most
    1 / (1 + step gap - q), and adds at most step e / (1 - q). Appendix D prints its rate with
    step - rho_1, which mixes units: the noise's term has lost a factor of the step.
    """
    push = step * rho * tangent0 / math.hypot(1, tangent0)
    q = push * tangent0
    pull = step * gap - q
    if pull <= 0 or step * gap > 1 or push * (1 + pull) > pull * (1 - q) * tangent0:
        raise ValueError("The step, or the noise, is larger than the bound allows.")
    rate = pull / (1 + pull)
    return _decay(rate, steps) * tangent0 + push / (1 - q) / rate


def good_start_probability(gamma: float, size: int, multiplicity: int = 1) -> float:
    """The chance that a random start has cos(angle) > gamma: cos^2 is Beta(k / 2, (d - k) / 2).

    The paper's Lemma 8 disagrees with simulation, and is not used.
    """
    from scipy.special import betaincc

    _checks.number("gamma", gamma, below=1, zero=True)
    _checks.integer("size", size, least=_checks.integer("multiplicity", multiplicity) + 1)
    return float(betaincc(multiplicity / 2, (size - multiplicity) / 2, gamma**2))


def _decay(rate: float, steps: Any) -> Array:
    """(1 - rate)^steps. Corollary 5's rates can be so small that 1 - rate rounds to 1."""
    return np.exp(np.asarray(steps, FLOAT64) * math.log1p(-rate))
