"""A first look at a few rows, which tells the planner how strong the correlations are."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array
from rgdfast._methods.whitening import whitening

SPARE_DIRECTIONS = 8  # in each view, beyond k
ROWS_FOR_A_DIRECTION = 64  # which leave chance correlations near 2 / sqrt(64)


def rows_to_preview(k: int) -> int:
    return 2 * ROWS_FOR_A_DIRECTION * (k + SPARE_DIRECTIONS)


def least_correlation(X: Array, Y: Array, k: int) -> float:
    """About a lower bound on the k-th, since correlations within subspaces are no larger.

    Half of the sample chooses directions of large covariance, and the other half measures them.
    """
    stride = len(X) // rows_to_preview(k)
    X, Y = (view[::stride].astype(FLOAT64, order="C") for view in (X, Y))
    for view in X, Y:
        if not np.isfinite(view).all():
            return 0.0
        view -= view.mean(axis=0)
    half = len(X) // 2
    mixing = np.random.default_rng(0).standard_normal((half, k + SPARE_DIRECTIONS))
    x_axes = _core.matmul(X[:half].T, mixing)
    y_axes = _core.matmul(Y[:half].T, _orthonormal(_core.matmul(X[:half], x_axes)))
    x_axes = _core.matmul(X[:half].T, _orthonormal(_core.matmul(Y[:half], y_axes)))
    a, b = _core.matmul(X[half:], x_axes), _core.matmul(Y[half:], y_axes)
    M = _core.matmul(_orthonormal(a).T, _orthonormal(b))
    if min(M.shape) < k:
        return 0.0
    return float(np.sqrt(max(_core.eigh(_core.matmul(M.T, M), k)[0][-1], 0)))


def _orthonormal(block: Array) -> Array:
    """A basis of the columns' span."""
    return _core.matmul(block, whitening(_core.matmul(block.T, block), EPS[FLOAT32] ** 2).W)
