import math

import numpy as np
import pytest
import scipy.linalg
from oracle import gaussian

from rgdfast import theory
from rgdfast.solvers import SSGD

pytestmark = pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")

# The eigenvalues are 1, 1/2 and 0. No mean step is longer than 2, and the tests add noise of size 1.
A, B, TAIL = np.diag([2.0, 1, 0]), 2 * np.eye(3), 4


def test_asymptotic_covariance_matches_simulation():
    scales, steps = np.array([2, 1, 0.5]), 20_000
    # At v = e1 the step is b1^2 a1 a - a1^2 b1 b, whose other entries have these variances.
    noise = np.diag([0, *(3 * 4 * scales[1:] ** 2 + 3 * 16)])
    expected = theory.asymptotic_covariance(np.diag(scales**2), np.eye(3), noise).diagonal()
    solver, options = (
        SSGD(1e-3, 1, "order", average=True),
        {"pencil": True, "start": [1, 0, 0], "max_passes": 1},
    )
    ends = [
        solver.solve(
            gaussian(steps, 3, seed=s) * scales, gaussian(steps, 3, seed=s + 999), **options
        ).vectors[:, 0]
        for s in range(300)
    ]
    np.testing.assert_allclose(0.75 * steps * np.var(ends, axis=0)[1:], expected[1:], rtol=0.25)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (1e-10, 1e-10), (1e10, 1e10), (1e-8, 1e8)])
def test_asymptotic_covariance_is_free_of_units(a, b):
    A, B, S = (rows.T @ rows for rows in gaussian(3, 12, 6))
    values, vectors = scipy.linalg.eigh(A, B)
    v = vectors[:, -1] / np.linalg.norm(vectors[:, -1])
    inverse = scipy.linalg.pinvh((v @ B @ v) * (values[-1] * B - A), rtol=1e-10)
    found = theory.asymptotic_covariance(a * A, b * B, (a * b) ** 2 * S)
    np.testing.assert_allclose(found, inverse @ S @ inverse, rtol=1e-9)


def simulate(start, step, steps, noise, strides=2000, runs=200):
    """The last iterates of SSGD on (A, B), with Gaussian noise of the given size along each axis.

    The proofs' steps are too short to take one by one. So k of them are taken at once: their mean
    is k times one step's, and their noise sqrt(k) times.
    """
    v, k, rng = np.tile(start, (runs, 1)), steps / strides, np.random.default_rng(0)
    for _ in range(strides):
        Av, Bv = v @ A, v @ B
        mean = (v * Bv).sum(axis=1, keepdims=True) * Av - (v * Av).sum(axis=1, keepdims=True) * Bv
        v = v + step * (k * mean + math.sqrt(k) * noise * rng.standard_normal(v.shape))
        v /= np.linalg.norm(v, axis=1, keepdims=True)
    return v


@pytest.mark.parametrize("time", [0.1, 5, 10, 50])
def test_the_finite_sample_bound_holds_on_the_way_down_and_at_the_floor(time):
    step = 1e-30
    steps = round(time / step)
    bound = theory.finite_sample_bound(A, B, step, steps, TAIL, alpha=2)
    start = [math.sqrt(1 - bound.start_sine**2), bound.start_sine, 0]
    sines = np.linalg.norm(simulate(start, step, steps, noise=0.5)[:, 1:], axis=1)
    assert sines.max() <= bound.sine <= 2 * bound.start_sine
    assert bound.sine <= max(4 * bound.start_sine * math.exp(-time / 2), 1e6 * math.sqrt(step))


def test_the_finite_sample_bound_by_hand():
    bound = theory.finite_sample_bound(A, B, 1e-30, 10**32, TAIL, 0.1, alpha=2)
    # D = 2, mu = 1/2, L_D = 8, and L_F, L_K and L_Q are about 4, 28 and 232.
    assert bound.start_sine == pytest.approx(1 / (32 * (2 * (264 + 320 + 16) + 8 * 36)), rel=0.01)
    floor_scale = 128 * 2.5912 * TAIL * math.log(26e33)
    assert bound.sine / 1e-15 == pytest.approx(2 * floor_scale, rel=1e-3)
    assert (bound.start_sine / floor_scale) ** 2 / bound.longest_step == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("noise", [0.5, 1e-3])
def test_weak_noise_along_the_way_out_of_a_saddle_outgrows_strong_noise_across_it(noise):
    step = 1e-14
    steps = theory.escape_time_bound(A, B, step, noise, TAIL).saddle_steps

    def mean_gain(steps):
        v = simulate([0.0, 1, 0], step, steps, np.array([noise, 0, 1]))
        return np.mean(v[:, 0] ** 2 - v[:, 2] ** 2) / 2

    promised = 0.5 * (noise / 2) ** 2 * 2 * step  # sigma^2 D step / 2, where D = 2
    assert mean_gain(steps) > promised > mean_gain(steps / 10)


def test_the_escape_time_brings_the_worst_start_to_the_top():
    step, radius = 1e-14, theory.strict_saddle_constants(A, B).radius
    bound = theory.escape_time_bound(A, B, step, 0.5, TAIL, failure=0.25)
    by_hand = 2 * 4 / (0.5 / math.log(6 * 3 * 8) * (0.5 * step) ** 2)
    assert bound.steps == pytest.approx(by_hand)
    ends = simulate([0.0, 0, 1], step, min(bound.steps, 20 / step), noise=0.5)
    assert np.linalg.norm(ends[:, 1:], axis=1).max() < radius


BOUNDS = {
    "finite sample": lambda A, B, step, tail: theory.finite_sample_bound(A, B, step, 10**40, tail),
    "escape time": lambda A, B, step, tail: theory.escape_time_bound(A, B, step, tail / 8, tail),
}


@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.parametrize(("a", "b"), [(1e-9, 1e-9), (1e9, 1e-3)])
def test_bounds_are_free_of_units(name, a, b):
    graded, unit = np.diag([1, 2, 3]), a * b
    usual = BOUNDS[name](A, graded, 1e-38, TAIL)
    scaled = BOUNDS[name](a * A, b * graded, 1e-38 / unit, TAIL * unit)
    assert usual.longest_step > 1e-38
    np.testing.assert_allclose(np.multiply(scaled, [1, 1, unit]), usual, rtol=1e-9)


@pytest.mark.parametrize(("name", "nothing"), [("finite sample", 1), ("escape time", math.inf)])
def test_bounds_promise_nothing_beyond_the_longest_step(name, nothing):
    longest = BOUNDS[name](A, B, 1, TAIL).longest_step
    assert BOUNDS[name](A, B, longest, TAIL)[0] < nothing
    assert BOUNDS[name](A, B, 1.01 * longest, TAIL)[0] == nothing


def test_a_repeated_top_eigenvalue_is_refused():
    with pytest.raises(ValueError, match="repeated"):
        theory.asymptotic_covariance(np.diag([1, 1, 0]), B, np.eye(3))


@pytest.mark.parametrize("unit", [1e-3, 1, 50])
def test_the_cca_tail_bounds_the_steps(unit):
    assert theory.cca_tail(unit, 2 * unit) == pytest.approx(4000 * unit**4)
    x, x2, y, y2 = (unit * gaussian(20_000, 3, seed=seed) for seed in range(4))
    y, y2 = 0.8 * x + 0.6 * y, 0.8 * x2 + 0.6 * y2
    # For d standard normal columns, E exp(|x|^2 / V^2) = (1 - 2 / V^2)^(-d / 2).
    row_tail = unit * math.sqrt(2 / (1 - 2 ** (-2 / 3)))
    a, b, a2, b2 = (rows[:, :1] / math.sqrt(2) for rows in (x, y, x2, y2))
    steps = (a2**2 + b2**2) * np.hstack([b * x, a * y]) - 2 * a * b * np.hstack([a2 * x2, b2 * y2])
    shares = np.linalg.norm(steps, axis=1) / theory.cca_tail(row_tail, row_tail)
    assert np.exp(np.sqrt(shares)).mean() <= 2
    with pytest.raises(ValueError, match="y_tail"):
        theory.cca_tail(1, -1)
