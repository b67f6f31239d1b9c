"""When the report says converged, the answer is right: rank, signs, weights and error bounds."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_fits, gaussian, truth

import rgdfast as rf

each_solver = pytest.mark.parametrize("solver", ["auto", "exact", "krylov", "davidson"])
N = 3000
NOISE = gaussian(N, 5)
COARSE = {
    "dates": np.c_[20240301 + np.arange(N) % 31, NOISE].astype("f4"),
    "seconds": np.c_[1.7e9 + np.linspace(0, 1800, N), NOISE].astype("f4"),
    "a column of rounding alone": np.c_[1.7e9 + 128 * (np.arange(N) % 2), NOISE].astype("f4"),
    "metres": np.c_[5.4e6 + 2 * NOISE[:, 0], 4.5e5 + NOISE[:, 1]].astype("f4"),
    "years": np.c_[2010 + np.arange(N) % 15, NOISE].astype("f2"),
    "kelvin": (288 + NOISE).astype("f2"),
}


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("name", COARSE)
def test_coarsely_stored_columns_keep_their_variance(name, k):
    X = COARSE[name]
    right = truth(X).variances[:k]
    for model in rf.PCA(k), rf.PCA(k, solver="exact"), rf.StreamingPCA(k):
        np.testing.assert_allclose(model.fit(X).explained_variance_, right, rtol=1e-4)
    np.testing.assert_allclose(rf.batch_pca(X[None], k).explained_variance[0], right, rtol=1e-4)


@each_solver
@pytest.mark.parametrize("value", [1.7e12, 1e20, 9.96921e36])
@pytest.mark.parametrize("shape", [(800, 300), (100, 700)])
def test_a_constant_column_changes_nothing(shape, value, solver):
    X = (gaussian(*shape) / np.arange(1, shape[1] + 1) ** 0.5).astype("f4")
    X[:, 7] = 0
    right = truth(X).variances[:3]
    X[:, 7] = value
    model = rf.PCA(3, solver=solver, whiten=True).fit(X)
    np.testing.assert_allclose(model.explained_variance_, right, rtol=1e-4)
    np.testing.assert_allclose(model.transform(X).std(axis=0, ddof=1), 1, rtol=1e-3)


@each_solver
@pytest.mark.parametrize("shape", [(500, 60), (40, 300)])
def test_nanoseconds_beside_units(shape, solver):
    rest, time = gaussian(*shape), 1e16 * gaussian(shape[0], 1, seed=1)
    model = rf.PCA(4, solver=solver).fit(np.hstack([time, rest]))
    # In the limit, the later components are those of the rest with the time regressed out.
    time, rest = time - time.mean(), rest - rest.mean(axis=0)
    rest -= time @ (time.T @ rest) / (time.T @ time)
    np.testing.assert_allclose(model.explained_variance_[1:], truth(rest).variances[:3], rtol=1e-8)


def test_units_too_far_apart_for_the_memory_warn_with_advice_that_works():
    X = sp.hstack([1e16 * gaussian(400, 1), sp.random_array((400, 3000), density=0.01, rng=0)])
    with pytest.warns(rf.ConvergenceWarning, match="scale=True"):
        rf.PCA(3, memory="20MB").fit(X)
    assert rf.PCA(3, memory="20MB", scale=True).fit(X).report_.converged


@pytest.mark.parametrize("dtype", ["u1", "i1", "?"])
def test_constant_bytes(dtype):
    assert rf.PCA().fit(np.tile([1, 0, 0], (10, 1)).astype(dtype)).rank_ == 0


@pytest.mark.parametrize("seed", range(4))
def test_weighted_wide_data_of_low_rank(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 100, (3, 900)).astype("f4" if seed % 2 else "u1")[rng.integers(3, size=700)]
    weights = rng.integers(1, 4, len(X))
    model = rf.PCA(5).fit(X, sample_weight=weights)
    assert model.rank_ == 2
    assert_fits(model, X, weights)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_weights_that_sum_to_one_are_not_frequencies(dtype):
    X = gaussian(250, 20)
    for halflife in range(5, 120, 9):
        weights = (0.5 ** (np.arange(250) / halflife)).astype(dtype)
        weights /= weights.sum()
        right = np.linalg.eigvalsh(np.cov(X.T, aweights=weights))[:-3:-1]
        model = rf.PCA(2).fit(X, sample_weight=weights)
        np.testing.assert_allclose(model.explained_variance_, right, rtol=1e-7)


def test_tied_entries_give_one_sign_for_every_storage():
    for seed in range(30):
        X = gaussian(200, 2, seed=seed) @ [[1, -0.6], [0, 1]]
        for stored in X, sp.csr_array(X), X.astype("f4"), X[::-1]:
            assert rf.PCA(1, scale=True).fit(stored).components_[0, 0] > 0
        assert rf.batch_pca(X[None], 1, scale=True).components[0, 0, 0] > 0


def test_the_16_bit_bound_holds_through_a_burst_of_large_rows():
    d = 128
    axes = np.linalg.qr(gaussian(d, d))[0] / np.arange(1, d + 1)[:, None] ** 0.75
    X = (gaussian(100_000, d, seed=1) @ axes).astype("f4")
    X[12_345:12_745] *= 100
    model = rf.PCA(40, solver=rf.solvers.Davidson(16), tol=1e-2).fit(X)
    C, V, values = np.cov(X.T), model.components_.T, model.explained_variance_
    assert model.report_.passes == 1
    assert (np.linalg.norm(C @ V - V * values, axis=0) <= model.report_.residuals * values).all()


@pytest.mark.parametrize("seed", range(2))
def test_one_value_just_above_a_vast_plateau(seed):
    values = 1 + 3e-4 * np.random.default_rng(0).uniform(-1, 1, 300_000)
    values[5] = 1.001
    X = sp.diags_array(np.sqrt(values).astype("f4")).tocsr()
    assert rf.PCA(1, center=False, random_state=seed).fit(X).components_[0, 5] > 0.99


def test_a_nan_is_not_blamed_on_the_budget():
    X = gaussian(3000, 40)
    X[5, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 5, column 3"):
        rf.PCA(2, max_passes=1).fit(X)


@pytest.mark.parametrize(("constant", "dtype"), [(1e20, "f4"), (1e37, "f8")])
def test_components_keep_entries_that_are_too_small_for_float32(constant, dtype):
    X = np.c_[np.full(N, constant), 1e-6 * NOISE * np.arange(1, 6)].astype("f4")
    # The later components cancel the other columns' means with the constant one.
    values = X[:, 1:].astype("f8")
    models = rf.PCA(3, center=False).fit(X), rf.StreamingPCA(3, center=False).fit(X)
    for components in *(model.components_ for model in models), rf.svd(X, 3).Vt:
        assert components.dtype == dtype
        right = -components[1:, 1:] @ values.mean(axis=0) / float(X[0, 0])
        np.testing.assert_allclose(components[1:, 0], right, rtol=1e-5)
