"""Awkward views against a QR in long double, at sizes that reach every route."""

import warnings
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import qr

import rgdfast as rf

# Rows, and each view's columns: one call, the joint matrix, the same in float32, and each view.
SHAPES = [(60, 5, 3), (400, 12, 9), (900, 40, 6), (40, 90, 7), (30, 620, 5), (24, 300, 280)]
LONG = (60_000, 30, 12)
STORES = [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array]


class Case(NamedTuple):
    X: np.ndarray
    Y: np.ndarray
    bases: tuple  # for each view, what spans it with no dependent columns
    weights: np.ndarray | None
    options: dict
    confounds: np.ndarray | None = None


def awkward_view(rng, shared, columns, dtype, has_ridge):
    """The view, and the same without the columns that add nothing to its span."""
    rows = len(shared)
    noise = rng.choice([1, 1, 1, 0.05, 1e-4 if dtype == "f8" else 0.02])
    X = shared @ rng.standard_normal((shared.shape[1], columns))
    X += noise * rng.standard_normal((rows, columns))
    if rng.random() < 0.2 and noise == 1:  # mostly zeros
        X *= rng.random(X.shape) < 0.3
    if rng.random() < 0.2 and noise == 1:  # a burst
        X[rng.integers(rows) :][:3] *= 100
    if dtype == "i1":
        X = (X * 5).clip(-127, 127)
    else:
        if rng.random() < 0.3:
            X += rng.choice([10, 1e4 if dtype == "f8" else 30]) * rng.standard_normal(columns)
        if rng.random() < 0.3:
            X *= 10 ** (rng.choice([0, 3, 9]) * rng.uniform(-1, 1, columns))
        if rng.random() < 0.2:
            X[:, 0] *= rng.choice([1e6, 1e15])
    X = basis = X.astype(dtype)
    if rng.random() < 0.25:
        X = np.c_[X, X[:, rng.integers(columns, size=2)]]
    if rng.random() < 0.15 and dtype != "i1" and not has_ridge and columns > 2:
        ordinary = X[:, 1:3] / X[:, 1:3].std(axis=0, dtype="f8")
        X = np.c_[X, ordinary.sum(axis=1).astype(dtype)]  # dependent, but for rounding
    if rng.random() < 0.25:
        constant = 100 if dtype == "i1" else rng.choice([0, 0.1, 1.7e9, 1e20])
        X = np.c_[X, np.full(rows, constant, dtype)]
    return X, basis


def agreeing_view(rng, shared, columns, dtype, has_ridge):
    """Values that repeat, so that their roundings add up and do not cancel."""
    rows = len(shared)
    X = shared @ rng.standard_normal((shared.shape[1], columns))
    X += rng.standard_normal((rows, columns))
    kind = rng.choice(["levels", "periodic", "spikes", "blocks"])
    distinct = min(rows, 3 * columns + 40)
    if kind == "levels":
        X = np.sign(X) + (X > 1)
    elif kind == "periodic":
        X = X[np.arange(rows) % distinct]
    elif kind == "blocks":
        X = X[np.arange(rows) * distinct // rows]
    else:  # one value, with a few others among it
        X = 1 + X * (rng.random(X.shape) < max(0.002, 30 / rows))
    if dtype == "i1":
        X = (X * 5).clip(-127, 127)
    else:
        X = X * rng.choice([0.1, 1 / 3, 1.1], columns) + rng.choice([0, 0.7, 30.1])
    X = X.astype(dtype)
    return X, X


def draw(seed, make_view=awkward_view, long_share=0.04):
    rng = np.random.default_rng(seed)
    rows, dx, dy = LONG if rng.random() < long_share else SHAPES[rng.integers(len(SHAPES))]
    dtype = rng.choice(["f8", "f8", "f4", "f4", "i1"])
    ridge = float(rng.choice([1e-3, 0.1, 1, 100]))
    if dx + dy < rows:
        ridges = [(0, 0), (0, 0), (ridge, ridge), (0, ridge)][rng.integers(4)]
    else:
        ridges = (ridge, ridge if dy > rows / 2 or rng.random() < 0.5 else 0)
    shared = rng.standard_normal((rows, 2)) * [1, 0.4]
    (X, x_basis), (Y, y_basis) = (
        make_view(rng, shared, columns, dtype, bool(own))
        for columns, own in zip((dx, dy), ridges, strict=True)
    )
    weights = None
    if rng.random() < 0.25:
        weights = rng.choice([0, 1, 1, 1, 1, 2, 5], rows) * rng.choice([1, 0.7, 1e-6])
    options = {
        "n_components": int(rng.integers(1, 4)),
        "ridge": ridges,
        "scale": bool(rng.random() < 0.4),
        "solver": str(rng.choice(["auto", "auto", "auto", "exact", "davidson"])),
    }
    confounds = None
    if rng.random() < 0.3:
        confounds = shared[:, 1:] + rng.standard_normal((rows, 2))
        confounds[:, 1] = (confounds[:, 1] + rng.choice([0, 1e3])) * rng.choice([1, 1e9])
    return Case(X, Y, (x_basis, y_basis), weights, options, confounds)


def centred(X, weights):
    """Z, in long double, for which Z'Z is the covariance."""
    if weights.sum() < 2:  # as np.cov(aweights=)
        weights = weights * weights.sum() / (weights @ weights)
    X = X.astype("g") - X[weights.argmax()]
    return (X - weights @ X / weights.sum()) * np.sqrt(weights / (weights.sum() - 1))[:, None]


def orthonormal(columns):
    """Gram-Schmidt, twice."""
    Q = columns.T.copy()
    for j, column in enumerate(Q):
        for _ in range(2):
            column -= (Q[:j] @ column) @ Q[:j]
        column /= np.sqrt(column @ column)
    return Q.T


def adjusted(X, case):
    weights = np.ones(len(X)) if case.weights is None else case.weights
    Z = centred(X, weights)
    if case.confounds is None:
        return Z
    Q = orthonormal(centred(case.confounds, weights))
    return Z - Q @ (Q.T @ Z)


def whitened(Z, ridge):
    """U with U U' = Z (Z'Z + ridge)^-1 Z'."""
    rows, columns = Z.shape
    if not ridge:
        return orthonormal(Z).astype("f8")
    if columns > rows:  # Z Z' = R'R. Sorted rows and pivoting make Householder's R good row by row.
        order = np.argsort(-np.abs(Z).max(axis=0))
        R, pivots = qr(Z.T[order].astype("f8"), mode="r", pivoting=True)
        Z, columns = R[:rows, np.argsort(pivots)].T.astype("g"), rows
    return orthonormal(np.vstack([Z, np.sqrt(ridge) * np.eye(columns)]))[:rows].astype("f8")


def expected_correlations(case):
    bases = []
    for view, basis, ridge in zip(case[:2], case.bases, case.options["ridge"], strict=True):
        if ridge and not case.options["scale"]:  # m copies are one column of sqrt(m) times the size
            view, copies = np.unique(view, axis=1, return_counts=True)
            Z = adjusted(view, case) * np.sqrt(copies)
        else:
            Z = adjusted(view if ridge else basis, case)
        sizes = np.sqrt((Z * Z).sum(axis=0))
        Z = Z[:, sizes > 0] / (sizes[sizes > 0] if case.options["scale"] else 1)
        bases.append(whitened(Z, ridge))
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)


def expected_rank(basis, removed):
    if basis.dtype == "i1":  # clipping can make two rows the same
        return np.linalg.matrix_rank(np.c_[removed, basis]) - removed.shape[1]
    return min(np.count_nonzero(np.ptp(basis, axis=0)), len(basis) - removed.shape[1])


def assert_scores(model, case):
    """The weights, as returned and applied, give the correlations and unit variances."""
    pairs = zip(case[:2], (model.x_scale_, model.y_scale_), (model.x_weights_, model.y_weights_))  # noqa: B905
    a, b = (adjusted(view, case) / scale @ own for view, scale, own in pairs)
    slack = 100 * model.report_.tol
    np.testing.assert_allclose((a * b).sum(axis=0), model.correlations_, rtol=slack, atol=1e-13)
    for scores, own, ridge in zip((a, b), (model.x_weights_, model.y_weights_), model.ridge):  # noqa: B905
        lengths = (scores**2).sum(axis=0) + ridge * (own.astype("g") ** 2).sum(axis=0)
        np.testing.assert_allclose(lengths[model.correlations_ > 1e-7], 1, atol=slack)


def assert_residuals(model, case):
    """Each is within `tol`, and the few eps (|A| + t |B|) |v| that rounding the weights may add."""
    Zx, Zy = adjusted(case.X, case) / model.x_scale_, adjusted(case.Y, case) / model.y_scale_
    views = (Zx, model.x_weights_), (Zy, model.y_weights_)
    t, sides = model.correlations_, []
    for (Z, v), (other, w), ridge in zip(views, views[::-1], model.ridge, strict=True):
        Av, Bv = Z.T @ (other @ w), Z.T @ (Z @ v) + ridge * v
        rough = Z.astype("f8")
        sizes = abs(rough.T @ other.astype("f8")) @ abs(w) + t * (abs(rough.T @ rough) @ abs(v))
        sides.append([Av - t * Bv, t * Bv, sizes])
    errors, lengths, sizes = np.linalg.norm(np.concatenate(sides, axis=1), axis=1)
    allowed = 2 * model.report_.tol * lengths + 64 * np.finfo(float).eps * sizes
    assert (errors <= allowed)[t > 0].all()


def variant(case, rng):
    """The same problem, given in another way."""
    X, Y, weights, confounds = case.X, case.Y, case.weights, case.confounds
    change = rng.integers(4)
    if change == 0:
        X = np.c_[np.full(len(X), 100 if X.dtype == "i1" else 1.7e12, X.dtype), X]
    elif change == 1:  # a shift that is exact
        Y = Y.astype("f8") + 1e9 if Y.dtype == "i1" else Y - Y[0] * (np.ptp(Y, axis=0) == 0)
        X = X.astype("f8") - X[0] if X.dtype == "i1" else X
    elif change == 2:
        order = np.argsort(X[:, 0])
        X, Y, weights = X[order], Y[order], None if weights is None else weights[order]
        confounds = None if confounds is None else confounds[order]
    else:
        X, Y = (STORES[rng.integers(len(STORES))](view) for view in (X, Y))
    return {"X": X, "y": Y, "sample_weight": weights, "confounds": confounds}


def check(seed, *kind):
    """Raises AssertionError for a wrong answer that does not warn. Warnings are let through."""
    case = draw(seed, *kind)
    expected = np.pad(expected_correlations(case), (0, 3))[: case.options["n_components"]]
    model = rf.CCA(**case.options).fit(case.X, case.Y, case.weights, confounds=case.confounds)
    other = rf.CCA(**case.options).fit(**variant(case, np.random.default_rng(seed)))
    for fit in model, other:
        if fit.report_.converged:
            tol = max(model.report_.tol, fit.report_.tol)
            np.testing.assert_allclose(fit.correlations_, expected, rtol=3 * tol, atol=1e-13)
    if model.report_.converged:
        assert_scores(model, case)
        assert_residuals(model, case)
    if model.ranks_ is not None:
        used = slice(None) if case.weights is None else case.weights > 0
        removed = np.ones((len(case.X), 1))
        if case.confounds is not None:
            removed = np.c_[removed, case.confounds / case.confounds.std(axis=0)]
        assert model.ranks_ == tuple(
            expected_rank(basis[used], removed[used]) for basis in case.bases
        )


@pytest.mark.parametrize("seed", [*range(100), 13489, 13629])
def test_awkward_views(seed):
    with warnings.catch_warnings(action="error"):
        check(seed)


@pytest.mark.parametrize("seed", range(30))
def test_views_whose_roundings_agree(seed):
    with warnings.catch_warnings(action="error"):
        check(seed, agreeing_view, 0.2)


def test_products_give_way_soon_on_wide_views_in_mixed_units():
    case = draw(9)
    assert case.options["solver"] == "davidson"
    report = rf.CCA(**case.options).fit(case.X, case.Y, confounds=case.confounds).report_
    assert report.converged
    assert report.passes < 500


def test_products_that_stop_short_among_close_correlations():
    with warnings.catch_warnings(action="error"):
        check(7000949)
