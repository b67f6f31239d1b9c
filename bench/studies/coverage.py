"""How often the 95% intervals hold the truth, on skewed rows with means and mixed units."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import scipy.linalg

import rgdfast as rf

HARD = 12, 8, (0.6, 0.45)  # a population on which the iterates take far longer to settle


class Population:
    """Two views that mix independent exponential variables, some of them shared."""

    def __init__(self, dx=5, dy=4, correlations=(0.8, 0.3)):
        self.split, size = dx, dx + dy
        joint = np.eye(size)
        for index, correlation in enumerate(correlations):
            joint[dx + index, [index, dx + index]] = correlation, np.sqrt(1 - correlation**2)
        rng = np.random.default_rng(1)
        blocks = [
            np.linalg.cholesky(scipy.linalg.toeplitz(0.6 ** np.arange(d)))
            @ np.linalg.qr(rng.standard_normal((d, d)))[0]
            * rng.permutation(np.geomspace(0.3, 10, d))[:, None]
            for d in (dx, dy)
        ]
        self.mixing = scipy.linalg.block_diag(*blocks) @ joint
        self.mean = 5 * rng.standard_normal(size)
        covariance = self.mixing @ self.mixing.T
        B = scipy.linalg.block_diag(covariance[:dx, :dx], covariance[dx:, dx:])
        direction = scipy.linalg.eigh(covariance - B, B)[1][:, -1]
        self.direction = direction / np.linalg.norm(direction)
        self.component = np.linalg.eigh(covariance)[1][:, -1]

    def rows(self, count, seed):
        sources = np.random.default_rng(seed).standard_exponential((count, len(self.mean)))
        return np.einsum("ij,kj->ik", sources - 1, self.mixing) + self.mean


def trial(population, rows, seed, solvers):
    """For each solver: sin^2 of its error, and the share of its intervals that hold the truth.

    The share is NaN if it gives no intervals.
    """
    data, results = population.rows(rows, seed), {}
    for name in solvers:
        kind, solver = name.split()
        options = {"solver": solver, "random_state": seed, "n_threads": 1}
        batches = np.array_split(data, max(1, rows // 10_000))
        if kind == "CCA":
            views = (np.hsplit(batch, [population.split]) for batch in batches)
            model = rf.StreamingCCA(**options).fit(views)
            estimate, truth = model.direction_, population.direction
        else:
            model = rf.StreamingPCA(int(kind[3:]), **options).fit(batches)
            estimate, truth = model.components_[0], population.component
        truth, covered = truth * np.sign(truth @ estimate), np.nan
        with suppress(ValueError):
            lower, upper = model.confidence_intervals()
            covered = np.mean((lower <= truth) & (truth <= upper))
        results[name] = np.square(estimate - truth * (truth @ estimate)).sum(), covered
    return results


SOLVERS = ["CCA exact", "CCA quotient", "CCA ssgd", "PCA1 exact"] + [
    f"PCA{k} {solver}" for k in (1, 3) for solver in ("oja", "krasulina")
]


def study(rows, runs, solvers=SOLVERS, population=None):
    population = population or Population()
    with ThreadPoolExecutor(2) as pool:
        trials = list(pool.map(lambda seed: trial(population, rows, seed, solvers), range(runs)))
    return {name: summary(*np.array([result[name] for result in trials]).T) for name in solvers}


def summary(errors, covered):
    """The mean error, the share of the runs that give intervals, and the coverage of those."""
    is_given = ~np.isnan(covered)
    return errors.mean(), is_given.mean(), covered[is_given].mean() if is_given.any() else np.nan


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--hard", action="store_true", help="12 + 8 columns, and a narrow gap")
    arguments = parser.parse_args()
    population = Population(*HARD) if arguments.hard else Population()
    results = study(arguments.rows, arguments.runs, population=population)
    print("| Solver | Mean sin² | Runs with intervals | Coverage |\n|---|---|---|---|")
    for name, (error, given, covered) in results.items():
        print(f"| {name} | {error:.1e} | {given:.0%} | {f'{covered:.1%}' if given else ''} |")
