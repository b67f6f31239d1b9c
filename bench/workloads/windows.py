"""Rolling PCA of returns with gaps, and the SVD."""

from functools import partial

import numpy as np
from scipy.sparse.linalg import svds
from sklearn.utils.extmath import randomized_svd

import rgdfast as rf

from .. import data, peers
from ..race import Race

SECTORS = 10


def returns(days, assets):
    """A market, sectors of falling weight and heavy-tailed noise. Assets list, delist and halt."""
    rng = np.random.default_rng(0)
    market = rng.standard_t(5, (days, 1)) * rng.normal(1, 0.3, assets)
    sectors = rng.standard_t(5, (days, SECTORS)) * 0.85 ** np.arange(SECTORS)
    X = 0.01 * (
        market + sectors[:, np.arange(assets) % SECTORS] + rng.standard_t(5, (days, assets))
    )
    listed, delisted = rng.integers(-3 * days, days, assets), rng.integers(0, 4 * days, assets)
    day = np.arange(days)[:, None]
    X[(day < listed) | (day > delisted) | (rng.random(X.shape) < 0.005)] = np.nan
    return X


def rolling_with_gaps(days=2520, assets=500, window=250, k=5):
    X, fewest = returns(days, assets), window // 2
    count = days - window + 1

    def prepared(start):
        rows = X[start : start + window]
        gaps = np.isnan(rows)
        kept = window - gaps.sum(axis=0) >= fewest
        rows, gaps = rows[:, kept], gaps[:, kept]
        return np.where(gaps, np.nanmean(rows, axis=0), rows), kept

    def loop(solver):
        components = np.zeros((count, k, assets))
        for start in range(count):
            rows, kept = prepared(start)
            components[start][:, kept] = peers.scikit_learn(rows, k, solver, 1e-4)
        return components

    def error(components):
        chosen = {start: prepared(start) for start in range(0, count, max(1, count // 100))}
        return max(
            peers.residual(rows, components[i][:, kept]) for i, (rows, kept) in chosen.items()
        )

    return Race(
        lambda: rf.rolling_pca(X, window, k, min_periods=fewest).components,
        {"scikit-learn ARPACK loop": partial(loop, "arpack")},
        error,
        1e-7,
    )


def svd(n=4000, d=3072, k=64):
    A = data.decaying(n, d)

    def error(factors):
        U, s, Vt = (np.asarray(part, np.float64) for part in factors)
        both = A @ Vt.T - U * s, A.T @ U - Vt.T * s
        return max(float((np.linalg.norm(errors, axis=0) / s).max()) for errors in both)

    rivals = {
        "svds": partial(svds, A, k, tol=1e-2, rng=0),  # it squares its tolerance
        "svds PROPACK": partial(svds, A, k, tol=1e-4, solver="propack", rng=0),
        "randomized_svd": partial(randomized_svd, A, k, n_oversamples=k, random_state=0),
    }
    return Race(partial(rf.svd, A, k), rivals, error, 1e-3, A.nbytes)


WORKLOADS = {
    "rolling: 2,520 days of 500 assets with gaps, k=5": (20, rolling_with_gaps),
    "svd: 4,000 x 3,072, k=64": (4, svd),
}
