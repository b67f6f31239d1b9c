"""Columns that are constant, barely vary, or have values only in rows of little weight."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_fits, decaying, gaussian

import rgdfast as rf

STORAGES = [np.ascontiguousarray, np.asfortranarray, sp.csr_array, sp.csc_array]
each_storage = pytest.mark.parametrize("store", STORAGES)
each_precision = pytest.mark.parametrize("dtype", ["f4", "f8"])


@each_storage
@each_precision
@pytest.mark.parametrize("shape", [(600, 70), (40, 150)])
@pytest.mark.parametrize("solver", ["auto", "exact", "krylov", "davidson"])
@pytest.mark.parametrize(("center", "scale"), [(True, False), (True, True), (False, True)])
def test_a_constant_has_no_loading(store, dtype, shape, solver, center, scale):
    X = (decaying(*shape) + 1).astype(dtype)
    X[:, [2, 9]] = 1.7e18, 0.1
    model = rf.PCA(3, center=center, scale=scale, solver=solver).fit(store(X))
    assert not model.components_[:, [2, 9]].any()
    assert_fits(model, X)
    later = X.copy()
    later[:, 2] *= 1.01
    np.testing.assert_array_equal(model.transform(later), model.transform(X))


@each_storage
@pytest.mark.parametrize("k", [5, 6, 8])
def test_constants_come_last_beyond_the_rank(store, k):
    X = gaussian(300, 2) @ gaussian(2, 8)
    X[:, [0, 3]] = 5.1
    model = rf.PCA(k, solver="exact").fit(store(X))
    assert_fits(model, X)
    assert not model.components_[:6, [0, 3]].any()
    np.testing.assert_array_equal(model.components_[6:], np.eye(8)[[0, 3]][: max(k - 6, 0)])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("solver", ["auto", "exact", "krylov"])
def test_a_column_that_varies_in_its_last_bit_is_scaled(dtype, solver):
    steps = np.random.default_rng(0).integers(3, size=500)
    start = 2.0 ** (np.finfo(dtype).nmant + 1) - 8  # where the spacing is 1
    X = np.column_stack([start + steps, steps + gaussian(500) / 2]).astype(dtype)
    model = rf.PCA(1, scale=True, solver=solver).fit(X)
    assert model.scale_[0] == pytest.approx(steps.std(ddof=1), rel=1e-5)
    assert model.explained_variance_[0] == pytest.approx(
        1 + np.corrcoef(steps, X[:, 1])[0, 1], 1e-4
    )


@each_storage
@each_precision
@pytest.mark.parametrize("halflife", [60, 10, 1])
@pytest.mark.parametrize("options", [{}, {"center": False}, {"scale": True}])
def test_a_column_that_stopped_long_ago(store, dtype, halflife, options):
    X = (gaussian(1000, 1) + gaussian(1000, 4, seed=1) + 5).astype(dtype)
    X[300:, 0] = np.nan
    weights = 0.5 ** (np.arange(1000)[::-1] / halflife) * 4
    model = rf.PCA(2, missing=np.nan, **options).fit(store(X), sample_weight=weights)
    mean = np.average(X[:300, 0].astype(float), weights=weights[:300])
    assert model.fill_[0] == pytest.approx(mean, rel=model.report_.tol / 100)
    assert model.empty_columns_ is None
    assert_fits(model, X, weights)


@each_storage
def test_float32_fills_are_right_without_centring(store):
    X = (decaying(3000, 20) + 1e4 * np.arange(1, 21) / 7).astype("f4")
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    model = rf.PCA(3, center=False, missing=np.nan).fit(store(X))
    np.testing.assert_allclose(model.fill_, np.nanmean(X.astype(float), axis=0), rtol=0, atol=1e-6)
    assert_fits(model, X)


TRIPS = {
    "widened": lambda code: float(np.float32(code)),
    "nine digits": lambda code: float(f"{np.float32(code):.9g}"),
    "shortest": lambda code: float(str(np.float32(code))),
}


@each_storage
@pytest.mark.parametrize("code", [1e20, 9.969209968386869e36, -999.9, 99_999_999])
@pytest.mark.parametrize("options", [{}, {"clip": 10, "scale": True}])
def test_a_code_matches_after_a_trip_through_float32(store, code, options):
    X = decaying(90, 20)
    marked = X.copy()
    for row, trip in enumerate([float, *TRIPS.values()]):
        X[row::9, row], marked[row::9, row] = np.nan, trip(code)
    right = rf.PCA(2, missing=np.nan, **options).fit(X)
    model = rf.PCA(2, missing=code, **options).fit(store(marked))
    np.testing.assert_allclose(model.explained_variance_, right.explained_variance_, rtol=1e-8)
    np.testing.assert_allclose(model.transform(store(marked)), right.transform(X), atol=1e-7)


def marked_and_gapped(X, code):
    """The code has been through float32, and the other values have not."""
    is_gap = gaussian(*X.shape, seed=5) > 1.6
    return np.where(is_gap, float(np.float32(code)), X), np.where(is_gap, np.nan, X)


@each_storage
@pytest.mark.parametrize("code", [1e20, -999.9])
def test_such_a_code_is_filled_from_confounds(store, code):
    X, Y, confounds = np.hsplit(decaying(300, 11), [5, 9])
    marked, gapped = marked_and_gapped(X, code)
    right = rf.CCA(2, missing=np.nan).fit(gapped, Y, confounds=confounds)
    model = rf.CCA(2, missing=code).fit(store(marked), Y, confounds=confounds)
    np.testing.assert_allclose(model.correlations_, right.correlations_, rtol=1e-8)
    scores = model.transform(store(marked), confounds=confounds)
    np.testing.assert_allclose(scores, right.transform(gapped, confounds=confounds), atol=1e-7)


@each_storage
@pytest.mark.parametrize("code", [1e20, -999.9])
def test_such_a_code_is_no_logarithm_of_a_count(store, code):
    rng = np.random.default_rng(0)
    logs = np.log1p(rng.poisson(rng.gamma(1, 2, 30), (300, 30)))
    marked, gapped = marked_and_gapped(logs, code)
    genes = rf.select.VariableGenes(8)
    right = rf.PCA(2, missing=np.nan, features=genes).fit(gapped)
    model = rf.PCA(2, missing=code, features=genes).fit(store(marked))
    np.testing.assert_allclose(model.components_, right.components_, atol=1e-7)


@pytest.mark.parametrize(("code", "dtype"), [(99_999_999, "i4"), (-9999, "f8")])
def test_the_neighbours_of_a_whole_code_are_data(code, dtype):
    neighbour = code + (1 if dtype == "i4" else 1e-4)
    X = np.array([[code, 1], [neighbour, 2], [3, 5], [7, 1]], dtype)
    assert rf.PCA(1, missing=code).fit(X).fill_[0] == pytest.approx((neighbour + 10) / 3)


@each_storage
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("weight", [1e-9, 1e-60])
def test_a_column_that_varies_only_in_light_rows(store, center, weight):
    X, weights = decaying(400, 5), np.where(np.arange(400) < 300, 1, weight)
    X[:300, 0], X[300::2, 0] = 3.3, 0
    assert_fits(
        rf.PCA(2, scale=True, center=center).fit(store(X), sample_weight=weights), X, weights
    )
