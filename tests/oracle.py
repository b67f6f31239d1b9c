"""The float64 answer that everything is compared with, and ways to make data."""

from typing import NamedTuple

import numpy as np
import scipy.sparse


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def decaying(n, d, power=0.5, dtype=np.float64, seed=0):
    """Gaussian rows whose j-th standard deviation is j^-power, along random axes."""
    axes = np.linalg.qr(gaussian(d, min(n, d), seed=seed + 1))[0]
    sizes = np.arange(1.0, min(n, d) + 1) ** -power
    return ((gaussian(n, min(n, d), seed=seed) * sizes) @ axes.T).astype(dtype)


def with_singular_values(values, n, d, dtype=np.float64, seed=0):
    """Centred data that has exactly these singular values, before rounding."""
    left = gaussian(n, len(values), seed=seed)
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(gaussian(d, len(values), seed=seed + 1))[0]
    return ((left * values) @ right.T).astype(dtype)


def counts(n, d, density=0.2, seed=0):
    """Small integers with a few factors behind them, mostly zero."""
    rng = np.random.default_rng(seed)
    rates = rng.gamma(0.5, 1, (n, 6)) @ (rng.gamma(0.5, 1, (6, d)) / np.arange(1, 7)[:, None])
    return rng.poisson(rates * density / rates.mean()).clip(0, 100)


def as_float64(X):
    return (X.toarray() if scipy.sparse.issparse(X) else np.asarray(X)).astype(np.float64)


def rounding_of(X):
    dtype = np.dtype(getattr(X, "dtype", float))
    return max(float(np.finfo(dtype).eps) if dtype.kind == "f" else 0, 1e-14)


class Truth(NamedTuple):
    Z: np.ndarray  # Z'Z is the covariance
    standardised: np.ndarray
    variances: np.ndarray
    mean: np.ndarray
    scale: np.ndarray


def truth(X, center=True, scale=False, missing=None, weights=None):
    X = as_float64(X)
    w = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    absent = np.zeros(X.shape, bool) if missing is None else np.isnan(X) | (X == missing)  # noqa: SIM300
    heaviest = np.where(absent, -1, w[:, None]).argmax(axis=0), np.arange(X.shape[1])
    origin = np.where(absent, 0, X)[heaviest]  # which makes a constant exactly zero
    X = np.where(absent, 0, X - origin)
    shift = w @ X / np.maximum(w @ ~absent, 1e-300)
    centred = np.where(absent, 0, X - shift)
    mean, divisor = origin + shift, w.sum() - 1
    spread = np.sqrt(w @ centred**2 / divisor)
    varies = spread > 0
    scales = np.sqrt(mean * (1 - mean / 2)) if scale == "binomial" else spread
    scales = np.where(varies & bool(scale), scales, 1)
    standardised = (centred if center else centred + mean) / scales * (varies | (not scale))
    Z = standardised * np.sqrt(w / divisor)[:, None]
    variances = np.linalg.svd(Z, compute_uv=False) ** 2
    return Truth(Z, standardised, variances, mean * center, scales)


def assert_eigenpairs(Z, expected, values, vectors, tol):
    """The accuracy promise, for the d x k `vectors` of Z'Z."""
    eps, unit = np.finfo(vectors.dtype).eps, expected[0] or 1
    Z, expected, values = Z / np.sqrt(unit), expected / unit, values / unit
    V, k = vectors.astype(np.float64), len(values)
    np.testing.assert_allclose(V.T @ V, np.eye(k), atol=40 * eps * np.sqrt(k))
    images = Z.T @ (Z @ V)
    quotients = np.einsum("ij,ij->j", V, images)
    errors = np.linalg.norm(images - V * quotients, axis=0)
    np.testing.assert_array_less(errors, 2 * tol * quotients + 8 * eps * expected[0] + 1e-300)
    # An SVD knows a singular value to a few eps of the largest.
    slack = 100 * np.finfo(float).eps * np.sqrt(expected[0] * expected[:k])
    real = values > 0
    if not real.all():  # a direction within the input's rounding may fall between two real ones
        expected = expected[np.abs(values[:, None] - expected[:k]).argmin(axis=1)]
    np.testing.assert_array_less(
        np.abs(values - expected[:k])[real], (tol * expected[:k] + slack)[real]
    )


def assert_signs(components, tol):
    """The first entry that is within 4 tol of the largest is positive."""
    sizes = np.abs(components, dtype=float)  # float32 would round the limit itself
    first = (sizes >= (1 - min(4 * tol, 1e-2)) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    assert (components[np.arange(len(components)), first] > 0).all()


def assert_fits(model, X, weights=None):
    """Everything that a converged PCA promises, against an SVD of X."""
    right = truth(X, model.center, model.scale, model.missing, weights)
    report, k = model.report_, model.n_components_
    assert report.converged
    assert not report.estimated
    values = model.explained_variance_
    assert_eigenpairs(right.Z, right.variances, values, model.components_.T, report.tol)
    assert model.rank_ == np.count_nonzero(values)
    size = np.square(right.standardised + right.mean / right.scale).mean(axis=0).sum()
    assert (right.variances[model.rank_ : k] <= 100 * rounding_of(X) ** 2 * size).all()
    total = right.variances.sum() or 1
    np.testing.assert_allclose(model.explained_variance_ratio_, values / total, rtol=report.tol)
    spread = np.abs(right.standardised * right.scale).max(axis=0)
    np.testing.assert_array_less(
        np.abs(model.mean_ - right.mean), 1e-6 * spread + 1e-13 * np.abs(right.mean) + 1e-300
    )
    np.testing.assert_allclose(model.scale_, right.scale, rtol=report.tol)
    assert_signs(model.components_, report.tol)
    return right
