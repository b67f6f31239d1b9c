"""The estimator's interface."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.decomposition
from oracle import assert_fits, counts, decaying, gaussian, truth
from scipy.stats import multivariate_normal
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from storages import named_columns

import rgdfast as rf
from rgdfast import _core


def test_iris_matches_prcomp():
    deviations = np.sqrt(rf.PCA().fit(datasets.load_iris().data).explained_variance_)
    np.testing.assert_allclose(deviations, [2.0562689, 0.4926162, 0.2796596, 0.1543862], atol=5e-8)


def test_wine_matches_its_published_eigenvalues():
    variances = rf.PCA(3, scale=True).fit(datasets.load_wine().data).explained_variance_
    np.testing.assert_allclose(variances, [4.7058503, 2.4969737, 1.4460720], atol=5e-8)


@pytest.mark.filterwarnings(
    "ignore:.*does not inherit", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize("estimator", [rf.PCA, rf.StreamingPCA])
def test_check_estimator(estimator):
    reason = "compares arbitrary null directions"
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    estimator_checks.check_estimator(estimator(), expected_failed_checks=excused)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_scikit_learn_frame_checks(check):
    getattr(estimator_checks, check)("PCA", rf.PCA())


@pytest.mark.parametrize("k", [None, 5, 0.9])
@pytest.mark.parametrize("whiten", [False, True])
def test_drop_in_for_scikit_learn(k, whiten):
    X = decaying(200, 12) + 3
    ours, theirs = (kind(k, whiten=whiten).fit(X) for kind in (rf.PCA, sklearn.decomposition.PCA))
    for name in (name for name in vars(theirs) if name.endswith("_")):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)
    scores = theirs.transform(X)
    np.testing.assert_allclose(ours.transform(X), scores, atol=1e-10)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    theirs.whiten = False  # whitening is no part of the model
    np.testing.assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-10)
    np.testing.assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    assert ours.score(X) == pytest.approx(theirs.score(X))


def test_a_scaled_model_is_in_the_units_of_the_data():
    X = decaying(200, 6) * np.logspace(-1, 1, 6) + 3
    model = rf.PCA(2, scale=True).fit(X)
    density = multivariate_normal(model.mean_, model.get_covariance())
    np.testing.assert_allclose(model.score_samples(sp.csr_array(X)), density.logpdf(X))
    np.testing.assert_allclose(model.get_precision() @ model.get_covariance(), np.eye(6), atol=1e-9)
    whole = rf.PCA(scale=True, whiten=True).fit(X)
    np.testing.assert_allclose(whole.inverse_transform(whole.transform(X)), X)


def test_pipeline_grid_search_and_pickle():
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(rf.PCA(scale=True), LogisticRegression()).set_output(
        transform="pandas"
    )
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 4]}).fit(X, y)
    model = pickle.loads(pickle.dumps(search.best_estimator_[0]))
    assert repr(model) == "PCA(n_components=4, scale=True)"
    pd.testing.assert_frame_equal(model.transform(X), search.best_estimator_[0].transform(X))


@pytest.mark.parametrize("solver", ["auto", "exact", "krylov", "davidson"])
@pytest.mark.parametrize("shape", [(2000, 400), (300, 1500)])
@pytest.mark.parametrize("share", [0.05, 0.7, 0.999999])
def test_variance_share(share, shape, solver):
    X = decaying(*shape, dtype="f4")
    model = rf.PCA(share, solver=solver).fit(X)
    variances = assert_fits(model, X).variances
    assert model.n_components_ == np.searchsorted(variances.cumsum() / variances.sum(), share) + 1


def test_weights_count_rows():
    X, weights = decaying(300, 20) + 5, np.arange(300) % 4
    weighted = rf.PCA(4, scale=True).fit(X, sample_weight=weights)
    repeated = rf.PCA(4, scale=True).fit(np.repeat(X, weights, axis=0))
    for name in "components_", "explained_variance_", "singular_values_", "mean_", "scale_":
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "exact", "krylov", "davidson"])
def test_missing_calls_make_no_false_cluster(solver):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, rng.uniform(0.2, 0.8, 3000), (100, 3000)).astype("i1")
    calls[:20][rng.random((20, 3000)) < 0.5] = -1
    model = rf.PCA(2, scale="binomial", missing=-1, solver=solver).fit(calls)
    assert_fits(model, calls)
    scores = model.transform(calls)[:, 0]
    assert abs(scores[:20].mean() - scores[20:].mean()) < scores.std()


def test_masked_entries_are_not_read_as_values():
    X = np.ma.masked_greater(gaussian(60, 4), 1.5)
    with pytest.raises(ValueError, match="NaN"):
        rf.PCA().fit(X)
    np.testing.assert_allclose(rf.PCA(missing=np.nan).fit(X).mean_, X.mean(axis=0))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("shape", [(70_000, 40), (900, 3000)])
def test_large_frames_of_mixed_columns(library, shape):
    X = counts(*shape).astype(float)
    X[:, 0] = X[:, 0] > 0
    columns = named_columns(X) | {"x0": X[:, 0] > 0, "x1": X[:, 1].astype("i2")}
    model = rf.PCA(3).fit(library.DataFrame(columns))
    assert_fits(model, X)
    assert list(model.feature_names_in_) == list(columns)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [1.0, 2, 4]}),
        pl.DataFrame({"a": [1, None, 3], "b": [1, 2, 4]}),
    ],
    ids=["pandas", "polars"],
)
def test_nulls_in_frames_are_nan(frame):
    with pytest.raises(ValueError, match=r"row 1, column 0 \('a'\)"):
        rf.PCA().fit(frame)
    assert rf.PCA(missing=np.nan).fit(frame).mean_[0] == 2


def test_transform_into_an_array():
    X = decaying(100, 8)
    model, out = rf.PCA(3).fit(X), np.zeros((3, 100), "f4").T
    assert model.transform(X, out=out) is out
    np.testing.assert_allclose(out, model.transform(X), atol=1e-6)
    for bad in np.zeros((100, 4)), np.zeros((100, 3), int), X[:, :3]:
        with pytest.raises(ValueError, match="out must"):
            model.transform(X, out=bad)


def test_transform_follows_edited_components():
    X = decaying(100, 8)
    model = rf.PCA(3).fit(X)
    scores = model.transform(X)
    model.components_ *= -1
    np.testing.assert_array_equal(model.transform(X), -scores)


@pytest.mark.parametrize("solver", ["auto", "exact", "krylov", "davidson"])
@pytest.mark.parametrize("store", [np.asarray, np.transpose, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("budget", [1, 2, 3, 5, 9])
def test_max_passes_is_kept_and_the_report_is_honest(budget, store, solver, recwarn):
    X = store(decaying(1500, 300, 0.3, "f4"))
    try:
        model = rf.PCA(5, solver=solver, max_passes=budget).fit(X)
    except ValueError as error:
        message = str(error)
        assert "too few" in message
        assert budget <= 3
        return
    assert model.report_.passes <= budget
    if model.report_.converged:
        assert_fits(model, X)
        assert not recwarn
    else:
        assert recwarn.pop(rf.ConvergenceWarning).filename == __file__


def test_reported_residuals_are_the_true_ones():
    X = decaying(1500, 400, 0.2)
    with pytest.warns(rf.ConvergenceWarning, match="after 6 passes"):
        model = rf.PCA(4, solver="krylov", max_passes=6).fit(X)
    Z, V, values = truth(X).Z, model.components_.T, model.explained_variance_
    true = np.linalg.norm(Z.T @ (Z @ V) - V * values, axis=0) / values
    np.testing.assert_allclose(model.report_.residuals, true, rtol=1e-6)
    assert model.report_.history[-1] == (6, pytest.approx(true.max()))


@pytest.mark.parametrize("solver", ["auto", "exact", "krylov", "davidson"])
@pytest.mark.parametrize(
    ("dtype", "tol"), [("f4", 1e-2), ("f4", 1e-9), ("f8", 1e-3), ("f8", 1e-13)]
)
def test_other_tolerances(dtype, tol, solver):
    X = decaying(3000, 300, dtype=dtype)
    assert_fits(rf.PCA(6, solver=solver, tol=tol).fit(X), X)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones(5), {}, "2 dimensions"),
        (np.ones((2, 3, 4)), {}, "2 dimensions"),
        (np.ones((0, 3)), {}, r"0 sample\(s\)"),
        (np.ones((1, 3)), {}, "more than 1 sample"),
        ([[1, 2], [3]], {}, "not a rectangular table"),
        (np.ones((4, 2), complex), {}, "Complex"),
        (np.array([["1", "2"]] * 3), {}, "holds text"),
        (np.array([[1, 2], [3, "x"]], object), {}, "'x' at row 1, column 1"),
        (pd.DataFrame({"a": [1, 2], "id": ["p", "q"]}), {}, "Column 'id' holds str"),
        (np.eye(4), {"n_components": 5}, "more than the 4"),
        (np.eye(4), {"n_components": 0}, "n_components must"),
        (np.eye(4), {"n_components": 1.0}, "n_components must"),
        (np.eye(4), {"n_components": True}, "n_components must"),
        (np.eye(4), {"solver": "arpack"}, "solver must be one of 'auto'"),
        (np.eye(4), {"scale": "yes"}, "scale must"),
        (np.eye(4), {"center": None}, "center must"),
        (np.eye(4), {"tol": 0}, "tol must"),
        (np.eye(4), {"n_threads": 0}, "n_threads must"),
        (np.eye(4), {"memory": "lots"}, "memory must"),
        (np.eye(4), {"random_state": -1}, "random_state must"),
        (np.eye(4, dtype="u1"), {"missing": -1}, "cannot occur in data of dtype uint8"),
        (sp.eye_array(4), {"missing": 0}, "cannot be told from"),
        (np.eye(4) * 9, {"scale": "binomial"}, "holds 9 at row 0, column 0"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        rf.PCA(**options).fit(X)


@pytest.mark.parametrize(
    "options", [{}, {"n_components": 2, "solver": "exact"}, {"n_components": 900, "memory": "1GB"}]
)
def test_a_job_too_large_for_memory_is_refused(options):
    with pytest.raises(MemoryError, match="the memory limit is"):
        rf.PCA(**options).fit(sp.eye_array(10**6, format="csr"))


def test_a_failed_fit_leaves_the_model():
    model = rf.PCA(2).fit(gaussian(20, 3))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((5, 4), np.nan))
    assert pickle.dumps(model) == before


def test_progress(capsys):
    X = gaussian(5000, 100)
    rf.PCA().fit(X)
    assert not capsys.readouterr().err
    rf.PCA(progress=True).fit(X)
    assert "pass 1" in capsys.readouterr().err


def test_show_config_names_the_kernels(capsys):
    rf.show_config()
    assert f"kernels  {_core.instruction_set()} " in capsys.readouterr().out
