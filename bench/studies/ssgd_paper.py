"""Li and Jordan's experiment: SSGD for CCA from random starts and saddles, and against its step."""

import warnings

import numpy as np
import scipy.linalg

import rgdfast as rf
from rgdfast.solvers import SSGD

from .figures import panels, save

DX, DY, STEPS, CHUNK = 65, 70, 10**6, 10**4


def population(rng):
    spreads = np.sqrt(3 + rng.random(DX + DY))
    u, v = (rf.reference.retraction(rng.standard_normal(d)) for d in (DX, DY))
    cross = rng.standard_normal((DX, DY)) / np.sqrt(DX + DY) + 0.5 * np.outer(
        spreads[:DX] * u, spreads[DX:] * v
    )
    A = np.block([[np.zeros((DX, DX)), cross], [cross.T, np.zeros((DY, DY))]])
    return A, np.diag(spreads**2)


def trajectory(rows, start, step, steps, top, rng):
    """sin^2 after each CHUNK of steps, on rows drawn afresh from a large sample."""
    solver, v, errors = SSGD(step, 1, "replacement", average=False), start, []
    for _ in range(steps // CHUNK):
        result = solver.solve(*rows, start=v, max_passes=2 * CHUNK / len(rows[0]), random_state=rng)
        v = result.vectors[:, 0]
        errors.append(1 - (v @ top) ** 2)
    return np.array(errors)


def main():
    warnings.simplefilter("ignore", rf.ConvergenceWarning)
    rng = np.random.default_rng(0)
    A, B = population(rng)
    # A sample whose covariance is exactly A + B stands in for the population.
    sample = np.linalg.qr(rng.standard_normal((100_000, DX + DY)))[0] * np.sqrt(100_000)
    rows = [view.copy() for view in np.hsplit(sample @ np.linalg.cholesky(A + B).T, [DX])]
    vectors = scipy.linalg.eigh(A, B)[1].T[::-1]
    top, step = rf.reference.retraction(vectors[0]), np.log(STEPS) / (5 * STEPS)

    figure, (left, right) = panels(2, width=5)
    starts = {"random starts": rng.standard_normal((4, DX + DY)), "saddles": vectors[1:5]}
    for color, (name, points) in zip(("C0", "C1"), starts.items(), strict=True):
        runs = np.array([trajectory(rows, start, step, 2 * STEPS, top, rng) for start in points])
        left.semilogy(CHUNK * np.arange(1, runs.shape[1] + 1), runs.T, color, linewidth=0.8)[
            0
        ].set_label(name)
        early, late = np.median(runs[:, [STEPS // CHUNK - 1, -1]], axis=0)
        print(f"median sin^2 from {name}: {early:.1e} at {STEPS:,} steps, {late:.1e} at twice that")
    left.set(xlabel="Steps", ylabel="sin²")
    left.legend(frameon=False)

    steps = step * np.geomspace(0.5, 8, 5)
    errors = [trajectory(rows, top, size, 2 * STEPS, top, rng)[100:].mean() for size in steps]
    slope = np.polyfit(np.log(steps), np.log(errors), 1)[0]
    right.loglog(steps, errors, "o-")
    right.set(xlabel="Step size", ylabel="sin² at rest", title=f"slope {slope:.2f}")
    right.tick_params(axis="x", which="minor", labelbottom=False)
    right.set_xlim(1e-6, 3e-5)
    print(f"slope {slope:.2f}")
    save(figure, "ssgd.png")


if __name__ == "__main__":
    main()
