import dataclasses
import math

import numpy as np
import pytest

from rgdfast import reference, theory
from rgdfast.solvers import IRSRG

# Three rows of unit length, whose covariance has the eigenvalues 5/6 and 1/6, along the axes.
ROWS = np.array([[1, 0], [0.75**0.5, 0.5], [0.75**0.5, -0.5]])
LARGEST, GAP = 5 / 6, 2 / 3


@pytest.mark.parametrize("gap", [1, 0.5, 1e-6])
@pytest.mark.parametrize("psi0", [1e-4, 0.5, 1, 3, 10])
def test_corollary_5_halves_the_potential_in_every_epoch(psi0, gap):
    gamma = 0.99 * math.exp(-psi0 / 2)
    settings, epochs, rho = theory.corollary5_schedule(1, gap, 3, gamma, psi0, psi0 / 1000)
    assert epochs == 10
    assert 0 < theory.failure_bound(settings, epochs, 1, 3, rho, psi0=psi0) <= 0.5
    for epoch in range(epochs):
        psi = psi0 / 2**epoch
        assert settings.step < theory.step_bound(1, gap, gamma, rho, psi)
        assert theory.potential_bound(settings.inner_steps, settings.step, gap, psi) <= psi / 2
        B = settings.outer_batch * settings.growth**epoch * (1 - math.exp(-psi))
        c_B = B * (rho / 3) ** 2
        assert c_B >= 0.999 * 36 * math.log(4) * epochs


@pytest.mark.parametrize("gap", [1, 0.5, 1e-6])
@pytest.mark.parametrize("tangent0", [1e-3, 1, 100])
def test_corollary_5_halves_the_tangent_in_every_epoch(tangent0, gap):
    settings, epochs, rho = theory.corollary5_schedule_2d(1, gap, 3, tangent0, tangent0 / 1000)
    assert 0 < theory.failure_bound_2d(settings, epochs, 1, gap, 3, rho, tangent0) <= 0.5
    for tangent in tangent0 / 2 ** np.arange(epochs):
        after = theory.tangent_bound(settings.inner_steps, settings.step, gap, tangent, rho)
        assert after <= tangent / 2


SCHEDULES = {
    "any d": lambda unit, gap: theory.corollary5_schedule(unit, gap * unit, 3 * unit, 0.5, 1, 1e-3),
    "d = 2": lambda unit, gap: theory.corollary5_schedule_2d(unit, gap * unit, 3 * unit, 1, 1e-3),
}


@pytest.mark.parametrize(("name", "power"), [("any d", 3), ("d = 2", 2)])
def test_an_epoch_s_rows_grow_as_the_corollary_says(name, power):
    wide, narrow = (SCHEDULES[name](1, gap)[0] for gap in (0.1, 0.01))
    ratio = narrow.inner_steps * narrow.batch_size / (wide.inner_steps * wide.batch_size)
    assert ratio == pytest.approx(10**power, rel=0.02)


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("unit", [2.0**-60, 2.0**60])
def test_schedules_are_free_of_units(name, unit):
    (settings, epochs, rho), scaled = SCHEDULES[name](1, 0.1), SCHEDULES[name](unit, 0.1)
    assert scaled == (dataclasses.replace(settings, step=settings.step / unit), epochs, rho * unit)


def epoch(settings, outer_batch, w, rng, runs):
    """Many runs of one epoch on ROWS: the last iterates, and the recursion's worst errors."""
    products = np.einsum("ni,nj->nij", ROWS, ROWS)

    def sampled(size, w):
        shares = rng.multinomial(size, np.full(3, 1 / 3), runs) / size
        return np.einsum("rn,nij,rj->ri", shares, products, w)

    w = np.broadcast_to(w, (runs, 2))
    v, worst = sampled(outer_batch, w), 0
    for _ in range(settings.inner_steps):
        worst = np.maximum(worst, np.linalg.norm(v - w @ products.mean(axis=0), axis=1))
        moved = w + settings.step * (v - w * (w * v).sum(axis=1, keepdims=True))
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
        v, w = v + sampled(settings.batch_size, moved - w), moved
    return w, worst


def test_the_schedule_for_two_dimensions_works_on_sampled_rows():
    settings, epochs, rho = theory.corollary5_schedule_2d(LARGEST, GAP, 1, 0.4, 0.1)
    w, rng = reference.retraction(np.array([1, 0.4])), np.random.default_rng(0)
    assert epochs == 2
    for s, tangent in enumerate([0.4, 0.2]):
        w, worst = epoch(settings, settings.outer_batch * settings.growth**s, w, rng, runs=10)
        assert worst.max() <= rho * math.sin(math.atan(tangent))
        assert abs(w[:, 1] / w[:, 0]).max() <= tangent / 2


@pytest.mark.parametrize("angle", [0.03, 0.7])
def test_failure_bounds_hold_in_simulation(angle):
    settings, rho = IRSRG(0.01, 400, 30, round(300 / math.sin(angle) ** 2)), 0.1
    start = np.array([math.cos(angle), math.sin(angle)])
    worst = epoch(settings, settings.outer_batch, start, np.random.default_rng(0), runs=20_000)[1]
    seen = np.mean(worst > rho * math.sin(angle))
    psi0 = theory.potential(start, [1, 0])
    general = theory.failure_bound(settings, 1, LARGEST, 1, rho, psi0=psi0)
    special = theory.failure_bound_2d(settings, 1, LARGEST, GAP, 1, rho, math.tan(angle))
    assert seen <= special < general < 0.4
    # It is Markov's inequality, so the mean square of the error is what it has to bound.
    mean_square = np.mean((worst / (rho * math.sin(angle))) ** 2)
    assert special / 10 < mean_square < special


def test_failure_bound_by_hand():
    settings = IRSRG(step=0.01, batch_size=1000, inner_steps=10, outer_batch=10**5)
    tau = 1 - 0.01 * (10**0.5 + 1) / 2 - 4e-6
    each = 400 * (1e-5 + 1e-5 / tau + 4e-11 / tau)
    assert theory.failure_bound(settings, 3, 1, 2, 0.1, 0.2) == pytest.approx(3 * each + 0.2)
    each = 400 * (2e-5 + 0.1e-5 / tau + 8e-11 / tau)
    assert theory.failure_bound_2d(settings, 1, 1, 0.1, 2, 0.1, 1) == pytest.approx(each)


def test_a_batch_that_does_not_grow_fails_in_the_end():
    settings, epochs, rho = SCHEDULES["any d"](1, 0.1)
    assert theory.failure_bound(dataclasses.replace(settings, growth=1), epochs, 1, 3, rho) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((1, 2, 3, 1, 0.1), "gap"),
        ((1, 0.5, -3, 1, 0.1), "row_squares"),
        ((1, 0.5, 3, 0, 0.1), "tangent0"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        theory.corollary5_schedule_2d(*arguments)
