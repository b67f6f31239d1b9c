"""CCA says that it converged when it is right, and only then."""

import warnings

import numpy as np
import pandas as pd
import pytest
from oracle import gaussian
from sklearn.utils.estimator_checks import check_estimator

import rgdfast as rf


def by_qr(X, Y):
    first, second = (np.linalg.qr(view - view.mean(axis=0))[0] for view in (X, Y))
    return np.linalg.svd(first.T @ second, compute_uv=False)


def two_factors(rows, columns, noise=1.0):
    shared = gaussian(rows, 2, seed=9)
    return [
        shared @ gaussian(2, d, seed=d) + noise * gaussian(rows, d, seed=d + 1) for d in columns
    ]


@pytest.mark.parametrize("noise", [1e-3, 1e-4, 1e-5])
def test_faint_noise_is_resolved_without_a_warning(noise):
    X, Y = two_factors(3000, (10, 6), noise)
    np.testing.assert_allclose(rf.CCA(3).fit(X, Y).correlations_, by_qr(X, Y)[:3], rtol=1e-8)


def test_what_float64_cannot_resolve_warns_and_the_advice_works():
    x = np.random.default_rng(0).random((3000, 1))
    X, Y = (view ** np.arange(1, 19) for view in (x, x + 0.2 * gaussian(3000, 1)))
    with pytest.warns(rf.ConvergenceWarning, match="Raise ridge or tol"):
        assert not rf.CCA(3).fit(X, Y).report_.converged
    assert rf.CCA(3, ridge=1e-6).fit(X, Y).report_.converged
    loose = rf.CCA(3, tol=1e-3).fit(X, Y)
    np.testing.assert_allclose(loose.correlations_, by_qr(X, Y)[:3], rtol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "exact"])
def test_tiny_and_zero_correlations(solver):
    basis = gaussian(200, 8)
    basis = np.linalg.qr(basis - basis.mean(axis=0))[0]
    right = np.array([0.9, 1e-5, 1e-10, 0])
    X, Y = basis[:, :4], basis[:, :4] * right + basis[:, 4:] * np.sqrt(1 - right**2)
    model = rf.CCA(4, solver=solver).fit(X @ gaussian(4, 4), Y @ gaussian(4, 4, seed=1))
    np.testing.assert_allclose(model.correlations_, right, rtol=1e-8, atol=1e-14)
    np.testing.assert_allclose(model.transform(X @ gaussian(4, 4)).std(axis=0, ddof=1), 1)


@pytest.mark.parametrize("shape", [(100, 1000), (400, 30)], ids=str)
@pytest.mark.parametrize(
    ("column", "dtype"),
    [("ns", "f8"), ("s", "f4"), (1.7e9, "f4"), (1.7e12, "f4"), (1e20, "f4"), (1e20, "f8")],
)
def test_one_large_column_leaves_the_others_alone(column, dtype, shape):
    rows, columns = shape
    X, Y = two_factors(rows, (columns, 20))
    seconds = 1.7e9 + 86400 * np.arange(rows)
    X[:, 0] = seconds - seconds[0] if column in ("s", "ns") else 0
    expected = rf.CCA(2, ridge=1.0).fit(X, Y)
    X[:, 0] = {"s": seconds, "ns": seconds * 1e9}.get(column, column)
    model = rf.CCA(2, ridge=1.0).fit(X.astype(dtype), Y.astype(dtype))
    np.testing.assert_allclose(model.correlations_, expected.correlations_, rtol=model.report_.tol)
    assert model.ranks_ == (min(rows - 1, columns - (column not in ("s", "ns"))), 20)


@pytest.mark.parametrize("kind", [rf.CCA, rf.StreamingCCA])
def test_a_ridge_adds_nothing_to_the_rank(kind):
    X = gaussian(20, 20)
    model = kind(20, ridge=1e-9).fit(X, X)
    assert model.ranks_ == (19, 19)
    assert model.correlations_[-1] == 0


@pytest.mark.parametrize("solver", ["exact", "davidson"])
@pytest.mark.parametrize("shape", [(500, 100), (50, 900)], ids=str)
def test_constant_views_have_no_pairs(shape, solver):
    model = rf.CCA(1, ridge=1.0, solver=solver).fit(np.ones(shape), np.ones((shape[0], 2)))
    assert model.correlations_ == 0
    assert not model.x_weights_.any()


@pytest.mark.parametrize("faintness", [2.0**-20, 2.0**-30, 2.0**-33])
@pytest.mark.parametrize("seed", range(3))
def test_repeating_rows_does_not_resolve_a_faint_direction(seed, faintness):
    first, second, Y = np.round(gaussian(8, 3, seed=seed).T[:, :, None] * 1024)
    X = np.c_[first, first + faintness * second]  # exactly
    with warnings.catch_warnings(action="ignore", category=rf.ConvergenceWarning):
        model = rf.CCA(1).fit(np.tile(X, (5000, 1)), np.tile(Y, (5000, 1)))
    is_right = model.correlations_ == pytest.approx(by_qr(np.c_[first, second], Y), rel=1e-8)
    assert is_right or not model.report_.converged
    assert is_right or faintness < 2.0**-20


@pytest.mark.parametrize("offset", [3e4, 4e6])
def test_a_copy_that_a_large_mean_has_coarsened_is_a_column_of_its_own(offset):
    X, Y = (view.astype("f4") for view in two_factors(200, (3, 2)))
    Y = np.c_[Y, Y[:, 0] + np.float32(offset)]
    model = rf.CCA(2, tol=1e-6).fit(X, Y)
    assert model.report_.residuals.max() < 1e-6
    expected = by_qr(X.astype("f8"), Y.astype("f8"))[:2]
    np.testing.assert_allclose(model.correlations_, expected, rtol=1e-6)


@pytest.mark.parametrize("ridge", [0, 1, np.inf])
@pytest.mark.parametrize("solver", ["exact", "davidson"])
@pytest.mark.parametrize("shape", [(200, 8), (30, 600)], ids=str)
def test_a_constant_column_has_no_weight_and_no_loading(shape, solver, ridge):
    X, Y = two_factors(shape[0], (shape[1], 4))
    X[:, 1], X[:, 3], X[:, 6], Y[:, 2] = 0.1, X[:, 2], 1.7e9, -3
    ridges = (ridge or float(shape[1] > shape[0]), ridge)
    model = rf.CCA(2, ridge=ridges, solver=solver).fit(X, Y)
    for found in model.x_weights_, model.x_loadings_:
        assert not found[[1, 6]].any()
    for found in model.y_weights_, model.y_loadings_:
        assert not found[2].any()


def test_units_whose_squares_overflow_are_refused_unless_scaled():
    X, Y = two_factors(300, (4, 3))
    with pytest.raises(ValueError, match=r"Column 0 of Y .* pass scale=True"):
        rf.CCA().fit(X, Y * 1e200)
    model = rf.CCA(scale=True).fit(X, Y * 1e200)
    np.testing.assert_allclose(model.correlations_, by_qr(X, Y)[:2])


@pytest.mark.parametrize("total", [1, 1e-9, 3])
def test_weights_with_a_small_sum(total):
    (X, Y), weights = two_factors(300, (4, 3)), np.random.default_rng(0).random(300)
    weights *= total / weights.sum()
    model = rf.CCA().fit(X, Y, sample_weight=weights)
    covariance = np.cov(np.hstack(model.transform(X, Y)).T, aweights=weights, ddof=total < 2)
    covariance *= 1 if total < 2 else total / (total - 1)
    np.testing.assert_allclose(covariance.diagonal(), 1)
    np.testing.assert_allclose(covariance.diagonal(2), model.correlations_)


@pytest.mark.parametrize("index", [None, [f"subject {i}" for i in range(50)]])
def test_frames_in_different_orders_are_refused(index):
    X, Y = (pd.DataFrame(view, index) for view in two_factors(50, (3, 2)))
    model, shuffled = rf.CCA(1).fit(X, Y), Y.sample(frac=1, random_state=0)
    calls = [model.transform, model.score, model.significance, rf.CCA(1).fit, rf.StreamingCCA().fit]
    for call in *calls, rf.StreamingCCA().partial_fit:
        with pytest.raises(ValueError, match="different orders"):
            call(X, shuffled)
    with pytest.raises(ValueError, match="different orders"):
        rf.CCA(1).fit(X, shuffled[0])


@pytest.mark.parametrize(
    ("shape", "options"),
    [((3000, 40), {}), ((40, 700), {"ridge": 1}), ((3000, 40), {"solver": "davidson"})],
    ids=str,
)
def test_passes_are_the_values_that_were_read(shape, options, monkeypatch):
    X, Y = two_factors(shape[0], (shape[1], 5))
    values, read = [], rf._data.dense.ArrayTable.read

    def counted(table, *lines):
        block = read(table, *lines)
        values.append(block.size * (table.array is X or table.array is Y))
        return block

    monkeypatch.setattr("rgdfast._data.dense.ArrayTable.read", counted)
    passes = rf.CCA(**{"solver": "exact"} | options).fit(X, Y).report_.passes
    # The first guess at the means reads 64 rows, which are not counted.
    assert passes <= sum(values) / (X.size + Y.size) + 1e-9 <= passes + 0.03


def test_max_passes_is_never_exceeded():
    X, Y = two_factors(3000, (10, 6), 1e-5)
    with pytest.warns(rf.ConvergenceWarning, match="max_passes"):
        assert rf.CCA(3, max_passes=1).fit(X, Y).report_.passes == 1
    with pytest.raises(ValueError, match="max_passes=1 is too few"):
        rf.CCA(ridge=1, max_passes=1).fit(*two_factors(40, (700, 5)))


def test_a_refused_fit_leaves_the_last_one_whole():
    X, Y = two_factors(3000, (10, 6), 1e-5)
    model = rf.CCA(3).fit(X[:, :5], Y).set_params(max_passes=1)
    before = dict(vars(model))
    with pytest.raises(rf.ConvergenceWarning):
        model.fit(X, Y)
    assert all(vars(model)[name] is value for name, value in before.items())


def test_the_second_view_has_two_names():
    X, Y = two_factors(50, (3, 2))
    model = rf.CCA().fit(X=X, Y=Y)
    np.testing.assert_array_equal(model.transform(X, Y=Y), rf.CCA().fit_transform(X, y=Y))
    assert model.score(X, Y=Y) == model.score(X, y=Y)
    with pytest.raises(TypeError, match="only one"):
        model.fit(X, Y, Y=Y)


@pytest.mark.filterwarnings(
    "ignore:.*does not inherit", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize("ridge", [0, 0.1])
def test_scikit_learn_s_checks(ridge):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    excused = {} if ridge else dict.fromkeys(names, "15 rows of 30 columns need a ridge")
    check_estimator(rf.CCA(1, ridge=ridge), expected_failed_checks=excused)
