import numpy as np
import pytest
from oracle import gaussian

from rgdfast import theory
from rgdfast.solvers import RGD

pytestmark = pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")


def trajectory(values, angle, step, rho, steps):
    """RGD's iterates, under the permitted noise aimed straight away from the top vector."""
    d, seen = len(values), []
    start = np.zeros(d)
    start[0], start[1:] = (
        np.cos(angle),
        np.sin(angle)
        * np.sqrt(np.r_[0.9, np.full(d - 2, 0.1 / max(d - 2, 1))] / (1 if d > 2 else 0.9)),
    )

    def adversary(W):
        away = W[:, 0] * W[0, 0] - np.eye(d)[0]
        return rho * np.sin(angle) * away / np.linalg.norm(away)

    X = np.diag(np.sqrt(values * d))
    RGD(step, noise=adversary).solve(X, start=start, max_passes=steps, callback=seen.append)
    return [snapshot.vectors[:, 0] for snapshot in seen]


@pytest.mark.parametrize("largest", [0.1, 1, 30])
@pytest.mark.parametrize("angle", [0.2, 0.9])
def test_theorem_1_holds_along_adversarial_trajectories(angle, largest):
    values, gap = largest * np.array([1, 0.4, 0.3, 0.1, 0]), 0.6 * largest
    gamma, psi0 = 0.999 * np.cos(angle), -2 * np.log(np.cos(angle))
    rho = max(
        r
        for r in gap * np.geomspace(1e-3, 1, 300)
        if theory.step_bound(largest, gap, gamma, r, psi0) * largest > 0.02
    )
    step = theory.step_bound(largest, gap, gamma, rho, psi0)

    def holds(noise):
        psi = [
            theory.potential(w, np.eye(5)[0]) for w in trajectory(values, angle, step, noise, 1200)
        ]
        assert psi[0] == pytest.approx(psi0)
        return (psi <= theory.potential_bound(np.arange(1200), step, gap, psi0)).all()

    assert holds(rho)
    assert not holds(0.7 * gap)
    assert theory.step_bound(largest, gap, gamma, 0.7 * gap, psi0) == 0


@pytest.mark.parametrize("step", [0.1, 1.0])
@pytest.mark.parametrize("angle", [0.2, 1.0])
def test_two_dimensions(angle, step):
    tangents = [abs(w[1] / w[0]) for w in trajectory(np.array([1, 0.5]), angle, step, 0.05, 200)]
    bound = theory.tangent_bound(np.arange(200), step, 0.5, np.tan(angle), 0.05)
    assert (tangents <= bound).all()
    assert bound[-1] < 3 * tangents[-1]


def test_the_bounds_fall_however_short_the_step():
    assert theory.potential_bound(4 * 10**20, 1e-20, 1, 1) == pytest.approx(np.exp(-1) + 0.25)
    assert theory.tangent_bound(10**20, 1e-20, 1, 1, 0) == pytest.approx(np.exp(-1))


@pytest.mark.parametrize("multiplicity", [1, 3])
def test_good_start_probability_matches_simulation(multiplicity):
    starts = gaussian(100_000, 12) ** 2
    seen = np.mean(starts[:, :multiplicity].sum(axis=1) > 0.3**2 * starts.sum(axis=1))
    assert theory.good_start_probability(0.3, 12, multiplicity) == pytest.approx(seen, abs=0.005)
