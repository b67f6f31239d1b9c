"""Theorem 4 and Corollary 5 of Chen, Xu and Li (2022): iRSRG's chance of failing, and its settings.

`row_squares`, the paper's K, bounds each row's squared norm. An epoch fails if the error of its
recursive gradient ever exceeds rho sin(angle at the epoch's start). The paper's outer batch is
B / sin^2 of that angle. The angle is unknown, so here it is the bound that earlier epochs give.
"""

import math

from rgdfast import _checks
from rgdfast._theory.noisy_rgd import relative_gap
from rgdfast.solvers import IRSRG

# An epoch shrinks the start's share of the error to 1/4, and the noise may add another 1/4.
LOG_4 = math.log(4)
# The most that sin^2 falls when psi is halved, and when the tangent is.
GROWTH, GROWTH_2D = 2, 4


def corollary5_schedule(
    largest: float, gap: float, row_squares: float, gamma: float, psi0: float, tol: float
) -> tuple[IRSRG, int, float]:
    """Corollary 5's settings for halving psi each epoch, the epochs to reach `tol`, and its rho.

    They fail with a chance below 1/2. The constants are Appendix G's, in units of the largest
    eigenvalue, with two changes. An epoch is 1 + psi0 times as long, to match the rate of
    `potential_bound`. And the failure bound needs c_eta <= c_rho / (12 epochs), in place of the
    printed 1 / (6 c_rho epochs); that implies Theorem 1's conditions on the step.
    """
    gap, K = relative_gap(largest, gap), _checks.number("row_squares", row_squares) / largest
    epochs = _halvings(_checks.number("psi0", psi0), tol)
    c_rho = _checks.number("gamma", gamma, below=1) / (128 * (1 + psi0) ** 2)
    c_eta = min(1 / (2 * (_smoothness(1, K) + 3 * LOG_4)), c_rho / (12 * epochs))
    rho = c_rho * gap
    settings = IRSRG(
        step=c_eta * gap / largest,
        batch_size=math.ceil(K**2 / rho),
        inner_steps=math.ceil(3 * LOG_4 * (1 + psi0) / (c_eta * gap**2)),
        outer_batch=_first_batch(epochs, K, rho, -math.expm1(-psi0)),
        growth=GROWTH,
        sampling="replacement",
    )
    return settings, epochs, rho * largest


def corollary5_schedule_2d(
    largest: float, gap: float, row_squares: float, tangent0: float, tol: float
) -> tuple[IRSRG, int, float]:
    """Corollary 5 for d = 2: settings that halve the tangent each epoch, the epochs, and rho.

    The step does not shrink with the gap, so an epoch's steps take 1 / gap^2 rows, not 1 / gap^3.
    Appendix G's rho_1 = step / 2 mixes units, so the noise is held to what `tangent_bound` needs:
    c_rho = cos(angle) / 8, printed as 1 / (8 gamma). The failure bound then needs
    c_eta <= c_rho^2 / (12 epochs), where the paper has that square in the denominator.
    """
    gap, K = relative_gap(largest, gap), _checks.number("row_squares", row_squares) / largest
    epochs = _halvings(_checks.number("tangent0", tangent0), tol)
    cosine = 1 / math.hypot(1, tangent0)
    c_rho = cosine / 8
    c_eta = min(1 / (_smoothness(1, K) + 6 * LOG_4), c_rho**2 / (12 * epochs))
    rho = c_rho * gap
    settings = IRSRG(
        step=c_eta / largest,
        batch_size=math.ceil(K**2 / gap),
        inner_steps=math.ceil(3 * LOG_4 / (c_eta * gap)),
        outer_batch=_first_batch(epochs, K, rho, (tangent0 * cosine) ** 2),
        growth=GROWTH_2D,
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
    *,
    psi0: float = math.inf,
) -> float:
    """Theorem 4's bound on the chance that iRSRG fails, given the chance of a bad start.

    `psi0` is the start's potential: by default that of a right angle, which a random start nearly
    has. The paper's B is the outer batch times sin^2, so a closer start needs a larger batch. If
    the batch does not double as psi halves, the last epoch's B counts for all of them.
    """
    if psi0 != math.inf:
        _checks.number("psi0", psi0)
    B = _least_batch(settings, epochs, -math.expm1(-psi0), GROWTH)
    return _failure(settings, epochs, B, largest, largest, row_squares, rho, bad_start)


def failure_bound_2d(
    settings: IRSRG,
    epochs: int,
    largest: float,
    gap: float,
    row_squares: float,
    rho: float,
    tangent0: float,
    bad_start: float = 0.0,
) -> float:
    """Theorem 4 for d = 2, where the inner steps' term has the gap for the largest eigenvalue.

    `rho` is that of `tangent_bound`; Appendix F writes it as rho_1 rho_2 gamma gap. The outer batch
    should grow fourfold, as the tangent halves.
    """
    relative_gap(largest, gap)
    sine = _checks.number("tangent0", tangent0) / math.hypot(1, tangent0)
    B = _least_batch(settings, epochs, sine**2, GROWTH_2D)
    return _failure(settings, epochs, B, largest, gap, row_squares, rho, bad_start)


def _halvings(start: float, tol: float) -> int:
    return max(1, math.ceil(math.log2(start / _checks.number("tol", tol))))


def _first_batch(epochs: int, K: float, rho: float, sine_squared: float) -> int:
    """B / sin^2, where B = c_B K^2 / rho^2 and c_B = 36 log(4) epochs."""
    return math.ceil(36 * LOG_4 * epochs * K**2 / rho**2 / sine_squared)


def _least_batch(settings: IRSRG, epochs: int, sine_squared: float, needed_growth: int) -> float:
    """The least B = outer batch x sin^2 of any epoch."""
    growth = settings.growth or 2  # the solver's default on a stream; on stored rows it is larger
    shortfall = min(1, growth / needed_growth)
    return (
        settings.outer_batch * sine_squared * shortfall ** (_checks.integer("epochs", epochs) - 1)
    )


def _failure(
    settings: IRSRG,
    epochs: int,
    B: float,
    largest: float,
    spread: float,
    row_squares: float,
    rho: float,
    bad_start: float,
) -> float:
    """Proposition 3, summed over the epochs. `spread` bounds (largest - w'A w) / sin^2."""
    step, b, m = settings.step, settings.batch_size, settings.inner_steps
    if step is None or b is None or m is None:
        raise ValueError("The bound needs settings with a step, a batch_size and inner_steps.")
    K = _checks.number("row_squares", row_squares)
    _checks.number("largest", largest)
    _checks.number("rho", rho)
    _checks.number("bad_start", bad_start, zero=True)
    recursion = m * (step * K) ** 2 / b
    tau = 1 - step * _smoothness(largest, K) / 2 - recursion
    if tau <= 0 or B == 0:
        return 1.0
    each = (K / rho) ** 2 * (1 / B + spread * step / (b * tau) + recursion / (tau * B))
    return min(1.0, epochs * each + bad_start)


def _smoothness(largest: float, row_squares: float) -> float:
    """Lemma 6's L, for the objective along a retraction."""
    return math.sqrt(10) * largest + row_squares / 2
