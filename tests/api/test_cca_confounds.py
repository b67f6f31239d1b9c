"""CCA with confounds is CCA of the residuals."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from genotypes import write_bed
from oracle import gaussian
from scipy.stats import t
from sklearn.model_selection import GridSearchCV, GroupKFold

import rgdfast as rf


def confounded(rows, dx, dy=5):
    confounds, shared = gaussian(rows, 3, seed=7) + np.array([0, 50, -2]), gaussian(rows, 2, seed=8)
    X, Y = (
        np.c_[confounds, shared] @ gaussian(5, d, seed=d) + gaussian(rows, d, seed=d + 1)
        for d in (dx, dy)
    )
    return X, Y, confounds


def residuals(view, confounds, fitted=slice(None)):
    """Of each column's regression over the fitted rows that have a value. A gap's is zero."""
    design, left = np.c_[np.ones(len(view)), confounds], []
    for column in view.T:
        rows = np.arange(len(view))[fitted]
        rows = rows[~np.isnan(column[rows])]
        left.append(column - design @ np.linalg.lstsq(design[rows], column[rows])[0])
    return np.nan_to_num(np.transpose(left))


def with_gaps(view, seed=0):
    return np.where(np.random.default_rng(seed).random(view.shape) < 0.15, np.nan, view)


@pytest.mark.parametrize("solver", ["auto", "davidson"])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((300, 12), {}),
        ((300, 12), {"ridge": 2, "scale": True}),
        ((60, 700), {"ridge": 2}),
        ((60, 700), {"ridge": (2, 0), "scale": True}),
    ],
    ids=str,
)
def test_new_rows_are_adjusted_as_the_fitted_ones(shape, options, store, solver):
    (X, Y, confounds), old, new = confounded(*shape), slice(-5), slice(-5, None)
    model = rf.CCA(solver=solver, **options).fit(store(X[old]), Y[old], confounds=confounds[old])
    x, y = residuals(X, confounds, old), residuals(Y, confounds, old)
    expected = rf.CCA(**options).fit(x[old], y[old])
    for name in "correlations_", "x_weights_", "y_loadings_", "x_scale_":
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-6)
    scores = model.transform(store(X[new]), Y[new], confounds=confounds[new])
    np.testing.assert_allclose(scores, expected.transform(x[new], y[new]), atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("shape", "ridge"), [((300, 12), 0), ((60, 700), 1)], ids=str)
def test_columns_that_the_confounds_explain_take_no_part(shape, ridge, dtype):
    X, Y, confounds = confounded(*shape)
    expected = rf.CCA(ridge=ridge, scale=True).fit(X, Y, confounds=confounds)
    X = np.c_[X, confounds[:, 1], confounds @ [1, 2, 3]]
    model = rf.CCA(ridge=ridge, scale=True).fit(X, Y, confounds=confounds.astype(dtype))
    np.testing.assert_allclose(model.correlations_, expected.correlations_, rtol=1e-5)
    assert model.ranks_ == expected.ranks_
    assert not model.x_weights_[-2:].any()


@pytest.mark.parametrize("strength", [1e3, 1e6])
@pytest.mark.parametrize(("shape", "ridge"), [((300, 12), 0), ((60, 700), 1)], ids=str)
def test_what_strong_confounds_leave_keeps_its_digits(shape, ridge, strength):
    X, Y, confounds = confounded(*shape)
    expected = rf.CCA(ridge=ridge, scale=True).fit(X, Y, confounds=confounds)
    X[:, :4] += strength * confounds[:, :1]
    model = rf.CCA(ridge=ridge, scale=True).fit(X, Y, confounds=confounds)
    np.testing.assert_allclose(model.correlations_, expected.correlations_, rtol=1e-8)


def test_indicators_constants_weights_and_missing_values():
    (X, Y, confounds), weights = confounded(300, 6), np.arange(300) % 3
    sites = np.eye(4)[np.arange(300) // 75]
    X[::7, 1] = np.nan
    model = rf.CCA(missing=np.nan).fit(
        X, Y, weights, confounds=np.c_[confounds, sites, sites[:, 0] * 0]
    )
    X, Y, design = (np.repeat(own, weights, axis=0) for own in (X, Y, np.c_[confounds, sites]))
    expected = rf.CCA().fit(residuals(X, design), residuals(Y, design))
    np.testing.assert_allclose(model.x_weights_, expected.x_weights_, atol=1e-8)
    assert model.confound_rank_ == 6


@pytest.mark.parametrize("code", [np.nan, -999.0])
@pytest.mark.parametrize(
    "store",
    [np.asarray, sp.csr_array, sp.csc_array, lambda view: da.from_array(view, (25, -1))],
    ids=["dense", "csr", "csc", "dask"],
)
@pytest.mark.parametrize(("shape", "ridge"), [((100, 12), 0), ((60, 520), 2)], ids=str)
def test_gaps_take_what_their_confounds_predict(shape, ridge, store, code, tmp_path):
    (X, Y, confounds), old, new = confounded(*shape), slice(-9), slice(-9, None)
    X, Y = with_gaps(X), with_gaps(Y, 1)
    x, y = residuals(X, confounds, old), residuals(Y, confounds, old)
    expected = rf.CCA(ridge=ridge, scale=True).fit(x[old], y[old])
    X, Y = np.nan_to_num(X, nan=code), np.nan_to_num(Y, nan=code)
    model = rf.CCA(ridge=ridge, scale=True, missing=code)
    model.fit(store(X[old]), Y[old], confounds=confounds[old]).save(tmp_path / "model.npz")
    np.testing.assert_allclose(model.correlations_, expected.correlations_, rtol=1e-8)

    loaded, given = rf.load(tmp_path / "model.npz"), store(X[new])
    scores = loaded.transform(given, Y[new], confounds=confounds[new])
    assert isinstance(scores[0], da.Array) == isinstance(given, da.Array)
    np.testing.assert_allclose(scores, expected.transform(x[new], y[new]), atol=1e-6)
    score = loaded.score(given, Y[new], confounds=confounds[new])
    assert score == pytest.approx(expected.score(x[new], y[new]))


def test_missing_calls_take_what_their_confounds_predict(tmp_path):
    _, Y, confounds = confounded(90, 4)
    calls = with_gaps((gaussian(90, 6, seed=3) + confounds[:, :1]).round().clip(0, 2))
    write_bed(tmp_path / "calls.bed", np.nan_to_num(calls, nan=-1).astype("i1"))
    model = rf.CCA().fit(tmp_path / "calls.bed", Y, confounds=confounds)
    x, y = residuals(calls, confounds), residuals(Y, confounds)
    scores = model.transform(tmp_path / "calls.bed", confounds=confounds)
    assert scores.dtype == "f4"
    np.testing.assert_allclose(scores, rf.CCA().fit(x, y).transform(x), atol=1e-5)


def test_columns_with_too_few_values_for_their_confounds():
    X, Y, confounds = confounded(120, 7)
    confounds = np.c_[confounds, np.eye(3)[np.arange(120) // 40]]
    X[:40, 3] = X[:, 4] = X[3:, 5] = np.nan  # a site, every row, and all but three
    X[:, 6] = np.where(np.arange(120) % 9, np.nan, confounds[:, 1])
    model = rf.CCA(missing=np.nan).fit(X, Y, confounds=confounds)
    expected = rf.CCA().fit(residuals(X[:, :4], confounds), residuals(Y, confounds))
    np.testing.assert_allclose(model.correlations_, expected.correlations_, rtol=1e-8)
    assert not model.x_weights_[4:].any()


def test_a_search_scores_each_fold_with_its_confounds():
    (X, Y, confounds), families = confounded(90, 6), np.arange(90) // 3
    folds, ridges = GroupKFold(3), [100, 0.01]
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(rf.CCA(1), {"ridge": ridges}, cv=folds)
        search.fit(X, Y, confounds=confounds, groups=families)
        renamed = rf.CCA(1).set_fit_request(confounds="age").set_score_request(confounds="age")
        other = GridSearchCV(renamed, {"ridge": ridges}, cv=folds)
        other.fit(X, Y, age=confounds, groups=families)
    train, test = next(folds.split(X, groups=families))
    x, y = residuals(X, confounds, train), residuals(Y, confounds, train)
    scores = [rf.CCA(1, ridge=r).fit(x[train], y[train]).score(x[test], y[test]) for r in ridges]
    for found in search, other:
        np.testing.assert_allclose(found.cv_results_["split0_test_score"], scores)


def test_a_constant_confound_changes_nothing():
    X, Y, _ = confounded(50, 4)
    model, constant = rf.CCA(), np.full(50, 3.0)
    scores = model.fit_transform(X, Y, confounds=constant)
    np.testing.assert_allclose(scores, rf.CCA().fit_transform(X, Y), atol=1e-9)
    assert model.significance(X, Y, confounds=constant, permutations=9).p_values[0] == 0.1


def test_wilks_test_is_that_of_a_partial_correlation():
    x, y, confounds = gaussian(20, 1), gaussian(20, 1, seed=1), gaussian(20, 4, seed=2)
    r = abs(np.corrcoef(residuals(x, confounds).T, residuals(y, confounds).T)[0, 1])
    tests = rf.CCA(1).fit(x, y, confounds=confounds).significance()
    assert tests.p_values == pytest.approx(2 * t.sf(r * (14 / (1 - r * r)) ** 0.5, 14))


def test_no_view_is_copied():
    X, Y, confounds = confounded(40_000, 100)
    tracemalloc.start()
    model = rf.CCA(memory="40MB", n_threads=1).fit(X, Y, confounds=confounds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert model.report_.passes == 2


def test_the_model_keeps_them_until_it_is_fitted_without(tmp_path):
    X, Y, confounds = confounded(80, 4)
    confounds = pd.DataFrame(confounds, columns=["age", "height", "motion"])
    model = rf.CCA().fit(X, Y, confounds=confounds)
    model.save(tmp_path / "model.npz")
    loaded = rf.load(tmp_path / "model.npz")
    assert loaded.score(X, Y, confounds=confounds) == pytest.approx(model.correlations_.mean())
    assert loaded.significance().p_values.tolist() == model.significance().p_values.tolist()
    for call in loaded.transform, loaded.score, loaded.significance:
        with pytest.raises(ValueError, match="needs the rows' own confounds"):
            call(X, Y)
    with pytest.raises(ValueError, match="same order"):
        loaded.transform(X, confounds=confounds.iloc[:, ::-1])
    with pytest.raises(ValueError, match="not the rows that were fitted"):
        loaded.significance(X, Y, confounds=confounds**2)
    with pytest.raises(ValueError, match="fitted without confounds"):
        loaded.fit(X, Y).transform(X, confounds=confounds)
    np.testing.assert_array_equal(loaded.transform(X), rf.CCA().fit(X, Y).transform(X))


@pytest.mark.parametrize("missing", [None, np.nan])
def test_arrays_in_column_order_score_alike(missing):
    X, Y, confounds = confounded(80, 4)
    by_rows = (
        rf.CCA(missing=missing).fit(X, Y, confounds=confounds).transform(X, confounds=confounds)
    )
    X, Y, confounds = map(np.asfortranarray, (X, Y, confounds))
    model = rf.CCA(missing=missing).fit(X, Y, confounds=confounds)
    np.testing.assert_allclose(model.transform(X, confounds=confounds), by_rows, atol=1e-10)


def test_bad_confounds_are_refused():
    X, Y, confounds = confounded(30, 4)
    model = rf.CCA().fit(X, Y, confounds=confounds)
    with pytest.raises(ValueError, match="confounds has 29"):
        rf.CCA().fit(X, Y, confounds=confounds[1:])
    with pytest.raises(ValueError, match="different orders"):
        rf.CCA().fit(pd.DataFrame(X), Y, confounds=pd.DataFrame(confounds)[::-1])
    with pytest.raises(ValueError, match="leaves nothing"):
        rf.CCA().fit(X, Y, confounds=gaussian(30, 40))
    with pytest.raises(ValueError, match="Pass a ridge"):
        rf.CCA().fit(X, Y, confounds=gaussian(30, 22))
    confounds[4, 1] = np.nan
    for call in rf.CCA().fit, model.transform:
        with pytest.raises(ValueError, match="confounds holds NaN at row 4, column 1"):
            call(X, Y, confounds=confounds)
