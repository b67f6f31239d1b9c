"""Chen, Xu and Li (2022), Noisy Riemannian Gradient Descent for Eigenvalue Computation.

`largest` is the top eigenvalue and `gap` its distance to the next. The start has cos(angle) > gamma
and the potential psi0, and the noise is bounded by rho sin(angle at the start).
"""

import math
from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT64, Array
from rgdfast.solvers import IRSRG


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
    _checks.number("gap", gap, below=math.nextafter(_checks.number("largest", largest), math.inf))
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
    return ((1 - rate) ** np.asarray(steps) + beta / 2) * psi0


def tangent_bound(steps: Any, step: float, gap: float, tangent0: float, rho: float) -> Array:
    """Theorem 1 for d = 2, where any step up to 1 / largest will do: a bound on |tan(angle)|.

    With noise of size e and q = step e tangent0, a step multiplies the tangent by at most
    1 / (1 + step gap - q), as in Appendix D, and adds at most step e / (1 - q).
    """
    push = step * rho * tangent0 / math.hypot(1, tangent0)
    q = push * tangent0
    rate = 1 - 1 / (1 + step * gap - q) if q < step * gap <= 1 else 0
    if push > rate * (1 - q) * tangent0 or not rate:
        raise ValueError("The step, or the noise, is larger than the bound allows.")
    return (1 - rate) ** np.asarray(steps) * tangent0 + push / (1 - q) / rate


def good_start_probability(gamma: float, size: int, multiplicity: int = 1) -> float:
    """The chance that a random start has cos(angle) > gamma: cos^2 is Beta(k / 2, (d - k) / 2).

    The paper's Lemma 8 disagrees with simulation, and is not used.
    """
    from scipy.special import betaincc

    _checks.number("gamma", gamma, below=1, zero=True)
    _checks.integer("size", size, least=_checks.integer("multiplicity", multiplicity) + 1)
    return float(betaincc(multiplicity / 2, (size - multiplicity) / 2, gamma**2))


def corollary5_schedule(
    largest: float, gap: float, row_squares: float, gamma: float, psi0: float, tol: float
) -> tuple[IRSRG, int, float]:
    """Corollary 5's settings for halving psi each epoch, the epochs to reach `tol`, and its rho.

    `row_squares` bounds each row's squared norm. The constants are Appendix G's, in units of the
    largest eigenvalue, but for c_eta <= c_rho / (12 epochs): its failure bound needs that in place
    of the printed 1 / (6 c_rho epochs).
    """
    gap, K = gap / largest, row_squares / largest
    epochs = max(1, math.ceil(math.log2(psi0 / _checks.number("tol", tol))))
    c_rho = min(1 / 4, gamma / (128 * (1 + psi0) ** 2))
    c_eta = min(
        gamma / 2,
        1 / 32,
        1 / (16 * (1 + psi0)),
        1 / (2 * (_smoothness(1, K) + 3 * math.log(4))),
        c_rho / (12 * epochs),
    )
    rho = c_rho * gap
    settings = IRSRG(
        step=c_eta * gap / largest,
        batch_size=math.ceil(K**2 / rho),
        inner_steps=math.ceil(3 * math.log(4) / (c_eta * gap**2)),
        outer_batch=math.ceil(36 * math.log(4) * epochs * K**2 / rho**2),
        growth=2,
        sampling="replacement",
    )
    return settings, epochs, rho * largest


def failure_bound(
    settings: IRSRG,
    epochs: int,
    largest: float,
    row_squares: float,
    rho: float,
    bad_start: float = 0.0,
) -> float:
    """Theorem 4's bound on the chance that iRSRG fails, given the chance of a bad start."""
    step, b, m, B = settings.step, settings.batch_size, settings.inner_steps, settings.outer_batch
    if step is None or b is None or m is None:
        raise ValueError("The bound needs settings with a step, a batch_size and inner_steps.")
    K = row_squares
    tau = 1 - step * _smoothness(largest, K) / 2 - m * step**2 * K**2 / b
    if tau <= 0:
        return 1.0
    each = K**2 / rho**2 * (1 / B + largest * step / (b * tau) + m * step**2 * K**2 / (b * tau * B))
    return min(1.0, epochs * each + bad_start)


def _smoothness(largest: float, row_squares: float) -> float:
    return math.sqrt(10) * largest + row_squares / 2
