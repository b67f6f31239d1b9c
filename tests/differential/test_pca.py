"""PCA of awkward inputs, by every route, against a Jacobi SVD and against itself."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_signs
from scipy.linalg.lapack import dgejsv

import rgdfast as rf
from rgdfast._problems.pca import plan
from rgdfast._problems.pca.routes import CorrectedGram, ExactGram

EPS = np.finfo(float).eps
SOLVERS = ["auto", "auto", "exact", "krylov", "davidson", rf.solvers.Davidson(16)]
STORAGES = [np.ascontiguousarray, np.asfortranarray, sp.csr_array, sp.csc_array]
SIZES = [(12, 6), (300, 12), (40, 40), (1500, 130), (20_000, 64), (30, 200), (130, 900)]


def draw_values(rng, n, d):
    rank = min(n, d) if rng.random() < 0.7 else rng.integers(1, min(n, d, 6) + 1)
    sizes = np.arange(1, rank + 1) ** -rng.choice([0.0, 0.3, 1, 3])
    X = rng.standard_normal((n, rank)) * sizes @ rng.standard_normal((rank, d))
    if rng.random() < 0.1:  # a few distinct rows
        X = X[rng.integers(min(n, 4), size=n)]
    if rng.random() < 0.2:  # mixed units
        X *= 10 ** rng.uniform(-4, 4, d)
    if rng.random() < 0.15:  # one huge column
        X[:, rng.integers(d)] *= 10 ** rng.uniform(4, 14)
    if rng.random() < 0.15:  # a burst
        start = rng.integers(n)
        X[start : start + 1 + n // 50] *= 10 ** rng.uniform(1, 4)
    if rng.random() < 0.3:  # offsets
        X += X.std(axis=0) * 10 ** rng.uniform(0, 5) * rng.standard_normal(d)
    if rng.random() < 0.15:  # huge constants
        X[:, rng.integers(d)] = rng.choice([1.7e9, 1e20, 9.96921e36])
    return X[np.argsort(X[:, 0])] if rng.random() < 0.2 else X


def draw_repeats(rng, n, d):
    """Values whose roundings agree: few of them, in groups of columns that are copies but for sign."""
    groups = rng.integers(1, min(d, 6) + 1)
    levels = rng.uniform(0.1, 1, (rng.integers(2, 5), groups))
    period = rng.choice([2, 3, 4, 16, 128, 256, n])
    pattern = np.resize(rng.integers(len(levels), size=period), n)
    signals = levels[pattern] * rng.choice([-1, 1], (n, groups)) ** rng.integers(2)
    signals *= 10 ** -rng.uniform(0, rng.choice([0, 1, 3]), groups)
    if rng.random() < 0.4:  # each group has its own block of rows
        signals *= np.arange(n)[:, None] * groups // n == np.arange(groups)
    group = np.sort(rng.integers(groups, size=d))
    X = signals[:, group] * rng.choice([-1, 1], d)
    if rng.random() < 0.6:  # periodic spikes, in one group or all
        spiked = (group == group[0]) | (rng.random() < 0.5)
        X[:: rng.choice([16, 64, 128, 256, 1024]), spiked] = 10 ** rng.uniform(0, 3.5)
    if rng.random() < 0.3:
        X += 10 ** rng.uniform(-4, -1) * rng.standard_normal((n, d))
    if rng.random() < 0.2:
        X *= 10 ** rng.uniform(-2, 2, d)
    return X


def draw_case(rng, repeats=False):
    n, d = (max(2, int(size * rng.uniform(0.6, 1))) for size in SIZES[rng.integers(len(SIZES))])
    if repeats:
        X = draw_repeats(rng, max(n, d), min(n, d))
        X = (X if n >= d else X.T).astype(rng.choice(["f4", "f4", "f8"]))
    elif rng.random() < 0.15:
        levels = rng.integers(min(d, 12), size=n)
        X = np.eye(d)[levels] if rng.random() < 0.5 else rng.poisson(rng.gamma(0.5, 2, d), (n, d))
        X = X.astype(rng.choice(["?", "u1", "i1", "i2", "i8"]))
    else:
        X = draw_values(rng, n, d).astype(rng.choice(["f4", "f8"]))
    weights = None
    if rng.random() < 0.2:
        weights = rng.integers(0, 4, n) + (np.arange(n) < 2.0)
        weights = weights / weights.sum() if rng.random() < 0.3 else weights
    options = {
        "n_components": int(np.exp(rng.uniform(0, np.log(min(n, d, 40) + 1)))),
        "center": bool(rng.random() < 0.85),
        "scale": bool(rng.random() < 0.25),
        "solver": SOLVERS[rng.integers(len(SOLVERS))],
    }
    return X, weights, options


def spacing_of(X):
    return float(np.finfo(X.dtype).eps) if X.dtype.kind == "f" else EPS


def column_sums(values, weights):
    """In pairs, since some systems' long double is only float64."""
    return np.multiply(values.T, weights, order="C").sum(axis=1)


def standardised(X, weights, center, scale):
    """Z, whose Z'Z is the covariance; and the variance that storing X added to each column."""
    w = np.ones(len(X)) if weights is None else weights
    divisor = w.sum() - (1 if w.sum() >= 2 else (w * w).sum() / w.sum())
    values = X.astype(np.longdouble)
    centred = values - values[w.argmax()]
    centred -= column_sums(centred, w) / w.sum()
    variances, sizes = column_sums(centred**2, w) / divisor, w @ values**2 / divisor
    factors = np.ones(X.shape[1])
    if scale:
        varies = variances > 0
        factors = varies / np.sqrt(np.where(varies, variances, 1))
    Z = (centred if center else values) * factors * np.sqrt(w / divisor)[:, None]
    stored = np.minimum(spacing_of(X) ** 2 * sizes / 12, variances if center else sizes)
    return Z.astype(float), (stored * factors**2).astype(float)


def without_copies(Z):
    """The same Z'Z from one of each row, since the reference's roundings of copies add up too."""
    rows = np.ascontiguousarray(Z).view(f"V{Z[0].nbytes}").ravel()
    _, firsts, copies = np.unique(rows, return_index=True, return_counts=True)
    spare = np.zeros((max(0, Z.shape[1] - len(firsts)), Z.shape[1]))
    return np.vstack([Z[firsts] * np.sqrt(copies)[:, None], spare])


def jacobi_svd(Z):
    """Singular values and right vectors, as accurate for small columns as for large ones."""
    if len(Z) > 2 * Z.shape[1]:
        Z = without_copies(Z)
    is_wide = Z.shape[0] < Z.shape[1]
    values, left, right, work, _, failure = dgejsv(
        Z.T if is_wide else Z, joba=2, jobu=0 if is_wide else 3, jobv=3 if is_wide else 0, jobr=0
    )
    assert not failure
    return values * work[0] / work[1], left if is_wide else right


def assert_right(model, X, weights):
    Z, stored = standardised(X, weights, model.center, model.scale)
    singular, axes = jacobi_svd(Z)
    k, rank, tol, (n, d) = model.n_components_, model.rank_, model.report_.tol, X.shape
    sizes, values = np.linalg.norm(Z, axis=0), model.explained_variance_
    V, eps = model.components_.T.astype(float), np.finfo(model.components_.dtype).eps
    np.testing.assert_allclose(V.T @ V, np.eye(k), atol=40 * eps * np.sqrt(k))
    assert_signs(model.components_, tol)
    assert not V[sizes == 0, : np.count_nonzero(sizes)].any()

    # Rounding each entry of Z moves a singular value by at most eps sum_j |Z_j| |v_j|.
    # The reference's own rotations mix the smallest columns as well.
    blurs = 100 * EPS * (sizes @ np.abs(axes) + np.sqrt(d) * min(sizes[sizes > 0], default=0))
    blur = blurs[:k]
    assert (np.abs(np.sqrt(values) - singular[:k]) <= tol * singular[:k] + blur)[:rank].all()
    assert not values[rank:].any()
    if rank < k:
        tail, effective = axes[:, rank:], n if weights is None else np.count_nonzero(weights)
        noise = 10 * (1 + np.sqrt(d / effective)) ** 2 * stored @ tail**2
        assert (singular[rank:] ** 2 <= noise + blurs[rank:] ** 2).all()

    errors = np.linalg.norm(Z.T @ (Z @ V) - V * values, axis=0)[:rank]
    storing = (4 * eps + 64 * EPS) * np.linalg.norm(sizes) * (sizes @ np.abs(V))[:rank]
    assert (errors <= 2 * tol * values[:rank] + storing).all()
    return singular[: k + 1] ** 2, blur


def rearranged(rng, X, weights, options):
    """The same problem: in another order, with a constant column, or shifted exactly."""
    order = rng.permutation(len(X))
    X, weights = X[order], None if weights is None else weights[order]
    if options["center"] and X.dtype.kind == "f":
        X = np.column_stack([X, np.full(len(X), rng.choice([0, 3.7, 1e20]), X.dtype)])
    elif options["center"] and X.dtype.itemsize > 1:
        X = X + X.dtype.type(1000)
    return X, weights


def as_if_very_tall(job, sampled, usual=plan.plan):
    """The routes that the planner keeps for far more rows than a reference can afford."""
    if job.takes_stride and job.can_correct:
        return plan.with_fallbacks(CorrectedGram(8, stride=3), job)
    if job.access.is_sparse or job.is_eight_bit:
        return usual(job, sampled)
    return plan.with_fallbacks(ExactGram("shorts"), job)


def fit(rng, X, weights, options):
    stored = STORAGES[rng.integers(len(STORAGES))](X)
    with patch.object(plan, "plan", as_if_very_tall if len(X) % 2 else plan.plan):
        return rf.PCA(**options).fit(stored, sample_weight=weights)


def check(seed):
    """Returns the route taken."""
    rng = np.random.default_rng(seed)
    X, weights, options = draw_case(rng, repeats=seed % 4 == 2)
    model = fit(rng, X, weights, options)
    variances, blur = assert_right(model, X, weights)

    other = fit(rng, *rearranged(rng, X, weights, options), options)
    rank, tol = min(model.rank_, other.rank_), model.report_.tol
    ours, theirs = (np.sqrt(own.explained_variance_[:rank]) for own in (model, other))
    assert (np.abs(ours - theirs) <= 2 * tol * ours + 2 * blur[:rank]).all()
    if rank and len(variances) > 1 and variances[1] < 0.8 * variances[0]:
        first, second = model.components_[0], other.components_[0, : X.shape[1]]
        assert min(np.abs(first - second).max(), np.abs(first + second).max()) < 30 * tol
    return model.report_.solver, len(X) < X.shape[1]


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_awkward_inputs_by_every_route(first):
    taken = {check(seed) for seed in range(first, first + 100)}
    assert taken >= {(name, wide) for name in ("exact", "krylov") for wide in (False, True)}
    assert ("davidson", False) in taken


def test_a_deflated_operator_that_is_all_but_zero():
    check(15459)


def test_the_scales_of_a_steep_spectrum_in_float32():
    check(119137)


@pytest.mark.parametrize("seed", [600214, 3015835, 3019770, 8005550])
def test_sums_of_repeated_rows_add_no_rank(seed):
    check(seed)


@pytest.mark.parametrize("seed", [2002923, 3011689])
def test_a_column_whose_squares_underflow(seed):
    check(seed)


@pytest.mark.parametrize("seed", [4012954, 7000966])
def test_long_sparse_sums_of_repeated_values(seed):
    check(seed)


def test_a_lift_whose_first_error_passes_to_the_last_vector():
    check(8015958)


def test_a_value_that_float32_hides_between_right_ones():
    check(7006802)


def test_an_entry_at_the_limit_of_a_tie_for_the_sign():
    check(5001886)


def test_corrections_by_products_whose_roundings_agree():
    check(3007354)


def test_a_constant_column_beside_one_that_dwarfs_the_rest():
    check(3008429)


@pytest.mark.parametrize("seed", [2008618, 2012862])
def test_a_solve_that_only_its_tail_kept_from_converging(seed):
    check(seed)


def test_a_real_direction_after_one_that_rounding_explains():
    check(2011365)


def test_corrections_of_a_steep_spectrum_in_float32():
    check(601358)
