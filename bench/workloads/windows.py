"""Rolling PCA of returns with gaps, and the SVD."""

from functools import partial

import numpy as np
from scipy.sparse.linalg import svds
from sklearn.decomposition import TruncatedSVD
from sklearn.utils.extmath import randomized_svd

import rgdfast as rf

from .. import peers
from ..race import Race
from ..tracked import synthetic
from ..tracked.many import returns


def prepared(rows, fewest, halflife):
    """A window's kept columns: filled; and with a halflife, centred and weighted."""
    kept = np.isfinite(rows).sum(axis=0) >= fewest
    rows, gaps = rows[:, kept], np.isnan(rows[:, kept])
    if halflife is None:
        return np.where(gaps, np.nanmean(rows, axis=0), rows), kept
    weights = 0.5 ** (np.arange(len(rows))[::-1] / halflife)
    means = weights @ np.where(gaps, 0, rows) / (weights @ ~gaps)
    return np.where(gaps, 0, rows - means) * np.sqrt(weights)[:, None], kept


def against_a_loop(ours, windows, k, fewest, halflife=None):
    def loop():
        components = np.zeros((len(windows), k, windows[0].shape[1]))
        for own, window in zip(components, windows, strict=True):
            rows, kept = prepared(window, fewest, halflife)
            if halflife is None:
                own[:, kept] = peers.scikit_learn(rows, k, "arpack", 1e-4)
            else:  # its PCA takes no weights, and would centre these rows again
                own[:, kept] = TruncatedSVD(k, algorithm="arpack", tol=1e-4).fit(rows).components_
        return components

    def error(components):
        errors = []
        for number in range(0, len(windows), max(1, len(windows) // 100)):
            rows, kept = prepared(windows[number], fewest, halflife)
            rows = rows if halflife is None else np.vstack([rows, -rows])  # whose mean is zero
            errors.append(peers.residual(rows, components[number][:, kept]))
        return max(errors)

    return Race(lambda: ours().components, {"scikit-learn ARPACK loop": loop}, error, 1e-7)


def rolling_with_gaps(days=2520, assets=500, window=250, k=5, halflife=None, scores=False):
    """A `window` of None expands."""
    X, fewest = returns(days, assets), (window or 250) // 2
    ends = range(window or fewest, days + 1)
    windows = [X[end - (window or end) : end] for end in ends]
    ours = partial(
        rf.rolling_pca, X, window, k, min_periods=fewest, halflife=halflife, scores=scores
    )
    return against_a_loop(ours, windows, k, fewest, halflife)


def batch_with_gaps(count, rows, d, k):
    stack = synthetic.decaying(count * rows, d, dtype=np.float64).reshape(count, rows, d)
    stack[np.random.default_rng(0).random(stack.shape) < 0.02] = np.nan
    return against_a_loop(partial(rf.batch_pca, stack, k, missing=np.nan), stack, k, 1)


def svd(n=4000, d=3072, k=64):
    A = synthetic.decaying(n, d)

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
    "svd: 2,000 x 1,000, k=5": (1, partial(svd, 2000, 1000, 5)),
    "svd: 300 x 300, k=2": (1, partial(svd, 300, 300, 2)),
}
