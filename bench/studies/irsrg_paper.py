"""Chen, Xu and Li's comparison of iRSRG, RSRG and RSVRG: the error l_1 - w'A w against passes."""

import math
import warnings

import numpy as np

import rgdfast as rf
from rgdfast.solvers import IRSRG

from .. import data
from .figures import panels, save


def synthetic(gap, rng, n=10_000, d=20):
    """Gaussian rows from a population with this gap. The sample's own gap is set by chance."""
    values = np.r_[1 - gap * np.arange(6), np.abs(rng.standard_normal(d - 6)) / d]
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
    return rng.standard_normal((n, d)) * np.sqrt(values) @ rotation


def curves(X, passes, rng):
    """The sample's relative gap and, for each method, the error at each whole number of passes."""
    A = X.T @ X / len(X)
    values, vectors = np.linalg.eigh(A)
    away = rf.reference.retraction(
        rf.reference.tangent_vector(vectors[:, -1], rng.standard_normal(len(A)))
    )
    start, size, step = away + 1e-4 * vectors[:, -1], math.isqrt(len(X)), 1 / A.trace()

    def error(w):
        return (
            max((values[-1] - values) @ (vectors.T @ w.ravel()) ** 2, 1e-16 * values[-1])
            / values[-1]
        )

    def ours(solver):
        seen = []
        solver.solve(
            X,
            start=start,
            tol=1e-15,
            max_passes=passes + 3,
            random_state=rng,
            callback=seen.append,
            n_threads=1,
        )
        # A snapshot comes after the outer gradient, which is the next epoch's cost.
        costs = [
            min(1, solver.outer_batch * 10.0**epoch / len(X)) for epoch in range(min(9, len(seen)))
        ]
        spent = [s.passes - cost for s, cost in zip(seen, costs + [1] * len(seen), strict=False)]
        return spent, [error(s.vectors) for s in seen]

    w, errors = start, [error(start)]
    for _ in range(passes // 2):
        batches = (X[rows] for rows in rng.integers(len(X), size=(size, size)))
        w = rf.reference.rsvrg_epoch(X, batches, w, step)
        errors.append(error(w))
    found = {
        "iRSRG": ours(IRSRG(step, size, size, 100, 10, "replacement")),
        "RSRG": ours(IRSRG(step, size, size, len(X), 10, "replacement")),
        "RSVRG": (2 * np.arange(len(errors)), errors),
        "IRSRG()": ours(IRSRG()),
    }
    return 1 - values[-2] / values[-1], {
        name: np.exp(np.interp(np.arange(passes + 1), x, np.log(y)))
        for name, (x, y) in found.items()
    }


def main():
    warnings.simplefilter("ignore", rf.ConvergenceWarning)
    rng, fashion = np.random.default_rng(0), data.fashion_mnist().astype(np.float64)
    # Each synthetic run draws its own rows, so that the mean does not hang on one sample's gap.
    problems = {
        "gap 0.01": ((synthetic(0.01, rng) for _ in range(100)), 100),
        "gap 0.001": ((synthetic(0.001, rng) for _ in range(100)), 100),
        "Fashion-MNIST": ([fashion - fashion.mean(axis=0)] * 5, 8),
    }
    figure, axes = panels(3)
    print("| Data | Sample's gap | Passes | Of the runs | iRSRG | RSRG | RSVRG | `IRSRG()` |")
    print("|---" * 8 + "|")
    for ax, (title, (samples, passes)) in zip(axes, problems.items(), strict=True):
        gaps, runs = zip(*(curves(X, passes, rng) for X in samples), strict=True)
        errors = {name: np.array([run[name] for run in runs]) for name in runs[0]}
        for name, each in errors.items():
            ax.semilogy(each.mean(axis=0), label=name)
        ax.set(title=title, xlabel="Passes", ylabel="Relative error")
        for summary in np.mean, np.median:
            cells = (f"{summary(each[:, -1]):.1e} |" for each in errors.values())
            print(f"| {title} | {summary(gaps):.3f} | {passes} | {summary.__name__} |", *cells)
    axes[0].legend(frameon=False)
    save(figure, "irsrg.png")


if __name__ == "__main__":
    main()
