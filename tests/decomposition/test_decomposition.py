import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.decomposition as theirs
from oracle import decaying, gaussian
from sklearn.utils.estimator_checks import check_estimator

from rgdfast import decomposition as ours
from rgdfast._problems.streams.scatter import Scatter

# What their tests want and we do not give, as docs/scikit-learn.md lists it.
DIFFERENCES = {
    "test_fit_mle_too_few_samples": "the wording of an error",
    "test_incremental_pca_validation": "the wording of an error",
    "test_pca_validation": "the wording of an error, and ARPACK's limits",
    "test_n_components_mle_error": "a refusal of 'mle' with some solvers",
    "test_sparse_pca_solver_error": "a refusal of sparse data with some solvers",
    "test_incremental_pca_sparse": "a refusal of sparse data in partial_fit",
    "test_too_many_components": "ARPACK's limits",
    "test_pca_svd_solver_auto": "a private attribute",
}


def test_scikit_learns_own_tests_pass_with_our_classes(tmp_path):
    files = [
        f"sklearn.decomposition.tests.test_{n}" for n in ("pca", "incremental_pca", "truncated_svd")
    ]
    options = [
        "-p",
        "swap_classes",
        "--disable-plugin-autoload",
        "--tb=no",
        "--junitxml=results.xml",
    ]
    subprocess.run(
        [sys.executable, "-m", "pytest", *options, "-k", "not array_api", "--pyargs", *files],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])},
        check=False,
    )
    cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
    failed = [case for case in cases if {"failure", "error"} & {child.tag for child in case}]
    failed = {case.get("name").partition("[")[0] for case in failed}
    assert failed <= DIFFERENCES.keys()
    assert "test_pca_svd_solver_auto" in failed  # so the classes were swapped
    assert sum(len(case) == 0 for case in cases) >= 400


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ours.__all__)
def test_the_estimator_checks(name):
    check_estimator(getattr(ours, name)())


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PCA", {"n_components": 3, "whiten": True}),
        ("PCA", {"n_components": 0.8}),
        ("PCA", {"n_components": 0}),
        ("TruncatedSVD", {"n_components": 3, "algorithm": "arpack"}),
        ("IncrementalPCA", {"batch_size": 50}),
    ],
)
def test_every_attribute_and_score_is_scikit_learns(name, options, dtype):
    X = (decaying(200, 8) * 20 + 100).astype(dtype)
    X = pd.DataFrame(X, columns=list("abcdefgh"))
    model, exact = getattr(ours, name)(**options), getattr(theirs, name)(**options)
    scores = pickle.loads(pickle.dumps(model.fit(X))).transform(X)
    exact.fit(X.astype(float))
    tol = 1e-4 if dtype == "f4" else 1e-8
    np.testing.assert_allclose(scores, exact.transform(X), atol=100 * tol)
    np.testing.assert_array_equal(model.get_feature_names_out(), exact.get_feature_names_out())
    same_dtype = getattr(theirs, name)(**options).fit(X)
    assert scores.dtype == same_dtype.transform(X).dtype
    for attribute, value in vars(exact).items():
        if attribute.endswith("_") and attribute != "feature_names_in_":
            np.testing.assert_allclose(getattr(model, attribute), value, rtol=tol, atol=tol)
            if np.ndim(value):
                assert getattr(model, attribute).dtype == getattr(same_dtype, attribute).dtype


@pytest.mark.parametrize("seed", range(12))
def test_mle_chooses_as_scikit_learn_does(seed):
    X = gaussian(40 + 9 * seed, 14, seed=seed) * (1 + 4 / np.arange(1, 15) ** (1 + seed / 8))
    model, exact = ours.PCA("mle").fit(X), theirs.PCA("mle").fit(X)
    assert model.n_components_ == exact.n_components_
    np.testing.assert_allclose(model.noise_variance_, exact.noise_variance_)


def test_batches_give_pca_of_all_the_rows_so_far():
    X, model = decaying(300, 10), ours.IncrementalPCA(2)
    for stop in 100, 200, 300:
        model.partial_fit(sp.csr_array(X[stop - 100 : stop]))
        exact = theirs.PCA(2).fit(X[:stop])
        np.testing.assert_allclose(model.components_, exact.components_, atol=1e-10)
        np.testing.assert_allclose(model.var_, X[:stop].var(axis=0))


def test_reading_after_each_batch_multiplies_few_rows_again(monkeypatch):
    counts, absorbed = [], Scatter.absorbed

    def counted(self, table, weights, context):
        counts.append(table.shape[0])
        return absorbed(self, table, weights, context)

    monkeypatch.setattr(Scatter, "absorbed", counted)
    X, model = decaying(4000, 10), ours.IncrementalPCA(2)
    for batch in np.split(X, 40):
        found = model.partial_fit(batch).components_
    assert len(X) <= sum(counts) <= 3 * len(X)
    np.testing.assert_allclose(found, theirs.PCA(2).fit(X).components_, atol=1e-10)


@pytest.mark.parametrize("name", ours.__all__)
def test_frames_out(name):
    X = pd.DataFrame(decaying(30, 4), index=range(5, 35))
    with sklearn.config_context(transform_output="pandas"):
        assert getattr(ours, name)(2).fit_transform(X).index.equals(X.index)


def in_batches(library, X, k, rows):
    """The model, and the most memory that it took."""
    model = library.IncrementalPCA(k)
    tracemalloc.start()
    for batch in np.split(X, len(X) // rows):
        model.partial_fit(batch)
    model.transform(X[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return model, peak


@pytest.mark.parametrize("rows", [8, 100, 400])
@pytest.mark.parametrize("kind", ["flat", "decaying", "sorted", "graded"])
def test_wide_batches_take_little_memory_and_lose_no_more(kind, rows):
    X = gaussian(400, 1200) if kind == "flat" else decaying(400, 1200)
    if kind == "sorted":
        X += np.repeat(0.02 * gaussian(40, 1200, seed=1), 10, axis=0)
    if kind == "graded":
        X[:, 0] *= 1e11
    (model, peak), (rival, rivals_peak) = (in_batches(lib, X, 5, rows) for lib in (ours, theirs))
    assert peak < max(2 * rivals_peak, 4e6)
    right = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:5]
    errors, rivals_errors = (np.abs(own.singular_values_ / right - 1) for own in (model, rival))
    assert errors.max() <= rivals_errors.max() + 1e-8
    assert (errors <= model.report_.residuals).all()
    np.testing.assert_allclose(model.var_, X.var(axis=0))
    whole = ours.IncrementalPCA(5, batch_size=rows).fit(sp.csc_array(X))
    np.testing.assert_allclose(whole.singular_values_, model.singular_values_, rtol=1e-6)
