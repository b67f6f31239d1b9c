"""Other ways to the top k components, each at its best settings. All return k x d arrays."""

import importlib.util

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, eigsh, lobpcg
from sklearn.decomposition import PCA


def as_float(X):
    return X if X.dtype.kind == "f" else X.astype(np.float32)


def column_means(X):
    if sp.issparse(X):
        return np.asarray(X.mean(axis=0, dtype=np.float64), X.dtype).ravel()
    return np.ones(len(X), X.dtype) @ X / len(X)


def top_vectors(matrix, k):
    size = len(matrix)
    if size <= 128 or 4 * k > size:
        return np.linalg.eigh(matrix)[1][:, : -k - 1 : -1].T
    return scipy.linalg.eigh(matrix, subset_by_index=(size - k, size - 1))[1][:, ::-1].T


def numpy_gram(X, k):
    X = as_float(X)
    mean = column_means(X)
    if X.shape[1] <= len(X):
        return top_vectors(X.T @ X - len(X) * np.outer(mean, mean), k)
    X = X - mean
    components = top_vectors(X @ X.T, k) @ X
    return components / np.linalg.norm(components, axis=1, keepdims=True)


def covariance_operator(X):
    X = as_float(X)
    mean = column_means(X)

    def multiply(W):
        W = W.astype(X.dtype, copy=False)
        scores = X @ W - mean @ W
        return (X.T @ scores - np.multiply.outer(mean, scores.sum(axis=0))) / X.shape[0]

    return LinearOperator((X.shape[1],) * 2, multiply, matmat=multiply, dtype=X.dtype)


def arpack(X, k, tol):
    return eigsh(covariance_operator(X), k, tol=tol, rng=0)[1].T


def scipy_lobpcg(X, k, tol, smallest):
    """Its tolerance is absolute, so it is told the k-th eigenvalue."""
    operator = covariance_operator(X)
    start = np.random.default_rng(0).standard_normal((X.shape[1], k)).astype(operator.dtype)
    return lobpcg(operator, start, tol=tol * smallest, maxiter=200)[1].T


def primme(X, k, tol):
    import primme

    def has_converged(value, _, residual):
        return residual <= tol * abs(value)

    operator = covariance_operator(X)
    return primme.eigsh(operator, k, which="LA", maxBlockSize=16, convtest=has_converged)[1].T


def has_primme():
    return importlib.util.find_spec("primme") is not None


def scikit_learn(X, k, solver, tol=0.0):
    return PCA(k, svd_solver=solver, tol=tol, random_state=0).fit(as_float(X)).components_


def residual(X, components, allowance=False):
    """The largest |C v - t v| / t, in float64 and independently of rgdfast.

    With `allowance`, what storing v costs, a few eps times the largest t, is taken off first.
    """
    eps = 4 * np.finfo(components.dtype).eps * allowance
    V = np.asarray(components, np.float64).T
    V = V / np.linalg.norm(V, axis=0)
    mean = np.asarray(X.mean(axis=0, dtype=np.float64)).ravel()
    if sp.issparse(X):
        X = X.astype(np.float64)
        mean = np.asarray(X.mean(axis=0)).ravel()
        scores = X @ V - mean @ V
        images = X.T @ scores - np.outer(mean, scores.sum(axis=0))
    else:
        step = max(1, (1 << 23) // X.shape[1])
        blocks = (X[start : start + step] - mean for start in range(0, len(X), step))
        images = sum(block.T @ (block @ V) for block in blocks)
    values = np.einsum("ij,ij->j", V, images)
    errors = np.linalg.norm(images - V * values, axis=0)
    return float(((errors - eps * values.max()).clip(0) / values).max())
