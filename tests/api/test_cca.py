import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import as_float64, counts, decaying, gaussian
from sklearn.datasets import load_linnerud
from sklearn.model_selection import GridSearchCV

import rgdfast as rf
from rgdfast._operators.covariance import Covariance

each_solver = pytest.mark.parametrize("solver", ["exact", "davidson"])


def two_views(n, dx, dy, seed=0):
    shared = gaussian(n, 3, seed=seed) * [1, 0.6, 0.3]
    return [
        shared @ gaussian(3, d, seed=seed + d) / d**0.5
        + decaying(n, d, 0.1, seed=seed + 2 * i + 5)
        + 3
        for i, d in enumerate([dx, dy])
    ]


def centred(X, scale):
    X = as_float64(X)
    X = X - X.mean(axis=0)
    return X / (X.std(axis=0, ddof=1) if scale else 1) / np.sqrt(len(X) - 1)


def right_correlations(X, Y, ridges=(0, 0), scale=False):
    bases = []
    for view, ridge in zip((X, Y), ridges, strict=True):
        U, s, _ = np.linalg.svd(centred(view, scale), full_matrices=False)
        bases.append((U * s / np.sqrt(s**2 + ridge + 1e-300))[:, s > 1e-12 * s[0]])
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)


def assert_canonical(model, X, Y):
    ridges, tol, k = np.broadcast_to(model.ridge, 2), model.report_.tol, model.n_components
    assert model.report_.converged
    values = model.correlations_
    np.testing.assert_allclose(values, right_correlations(X, Y, ridges, model.scale)[:k], rtol=tol)
    Zx, Zy = centred(X, model.scale), centred(Y, model.scale)
    wx, wy = model.x_weights_.astype(float), model.y_weights_.astype(float)
    a, b = Zx @ wx, Zy @ wy
    own = np.vstack([Zx.T @ a + ridges[0] * wx, Zy.T @ b + ridges[1] * wy])
    errors = np.linalg.norm(np.vstack([Zx.T @ b, Zy.T @ a]) - own * values, axis=0)
    np.testing.assert_array_less(errors / values / np.linalg.norm(own, axis=0), 2 * tol)
    np.testing.assert_allclose(wx.T @ own[: len(wx)], np.eye(k), atol=100 * tol)
    np.testing.assert_allclose(wy.T @ own[len(wx) :], np.eye(k), atol=100 * tol)
    for scores, expected in zip(model.transform(X, Y), (a, b), strict=True):
        np.testing.assert_allclose(scores, expected * np.sqrt(len(a) - 1), atol=10 * tol)
    for loadings, Z, scores in (model.x_loadings_, Zx, a), (model.y_loadings_, Zy, b):
        spreads = np.outer(np.linalg.norm(Z, axis=0), np.linalg.norm(scores, axis=0))
        np.testing.assert_allclose(loadings, Z.T @ scores / spreads, atol=10 * tol)


def test_linnerud_matches_sas():
    tests = rf.CCA().fit(*load_linnerud(return_X_y=True)).significance()
    np.testing.assert_allclose(tests.wilks_lambda, [0.35039053, 0.95472266, 0.99473355], atol=5e-9)
    np.testing.assert_allclose(tests.p_values, [0.0635, 0.9491, 0.7748], atol=5e-5)


@each_solver
@pytest.mark.parametrize("options", [{}, {"ridge": 0.3}, {"ridge": (0, 2), "scale": True}], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "stores",
    [(np.asarray, np.asfortranarray), (sp.csr_array, sp.csc_array), (sp.csc_array, np.asarray)],
)
def test_against_the_svd(stores, dtype, options, solver):
    views = two_views(9000, 90, 37)
    X, Y = (store(view.astype(dtype)) for store, view in zip(stores, views, strict=True))
    model = rf.CCA(3, solver=solver, **options).fit(X, Y)
    assert model.x_weights_.dtype == dtype
    assert_canonical(model, X, Y)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("options", [{}, {"ridge": 0.3}, {"ridge": (0, 2), "scale": True}], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(12, 3, 3), (700, 3, 8), (4000, 30, 5)], ids=str)
def test_small_views_take_one_pass(shape, dtype, options):
    X, Y = ((view * np.arange(1, view.shape[1] + 1)).astype(dtype) for view in two_views(*shape))
    model = rf.CCA(3, **options).fit(X, Y)
    assert_canonical(model, X, Y)
    assert model.ranks_ == shape[1:]
    assert model.report_.passes == 1


@pytest.fixture
def matrices(monkeypatch):
    """The precision and arithmetic of each covariance matrix that is formed."""
    formed, form = [], Covariance._form

    def noted(self, precision, arithmetic):
        formed.append((precision, arithmetic))
        return form(self, precision, arithmetic)

    monkeypatch.setattr(Covariance, "_form", noted)
    return formed


@pytest.mark.parametrize(
    "options", [{}, {"scale": True}, {"ridge": 1e-3}, {"scale": True, "ridge": (0.01, 0)}], ids=str
)
def test_a_float32_matrix_is_not_formed_again_for_its_bound_alone(options, matrices):
    X, Y = np.hsplit(((gaussian(30_000, 200) + 1) * np.linspace(1, 5, 200)).astype("f4"), 2)
    bounded = rf.CCA(4, **options).fit(X, Y)
    measured = rf.CCA(4, tol=0.8 * bounded.report_.residuals.max(), **options).fit(X, Y)
    assert matrices == 2 * [(np.float32, "floats")]
    assert (bounded.report_.passes, measured.report_.passes) == (1, 2)
    assert_canonical(bounded, X, Y)
    assert_canonical(measured, X, Y)


def test_a_last_pair_within_float32_s_bound_of_the_next_takes_a_float64_matrix(matrices):
    noise = gaussian(30_000, 80)
    U, V = np.hsplit(np.linalg.qr(noise - noise.mean(axis=0))[0], 2)
    correlations = np.r_[0.9, 0.1 + 1e-7, 0.1, np.zeros(37)]
    X, Y = U.astype("f4"), (U * correlations + V * np.sqrt(1 - correlations**2)).astype("f4")
    model = rf.CCA(2, tol=2e-5).fit(X, Y)
    assert [precision for precision, _ in matrices] == [np.float32, np.float64]
    assert model.report_.passes == 2


@pytest.mark.parametrize("rows", [300, 40_000])
def test_weights_that_cancel_keep_their_digits(rows):
    X, Y = np.hsplit(decaying(rows, 90, 2.2, "f4"), [50])
    model = rf.CCA(3).fit(X, Y)
    assert_canonical(model, X, Y)
    assert model.transform(X).dtype == "f4"


@each_solver
@pytest.mark.parametrize(("dy", "ridge"), [(900, 1.0), (5, (1.0, 0))])
def test_wide_views(dy, ridge, solver):
    X, Y = two_views(120, 1500, dy)
    assert_canonical(rf.CCA(2, ridge=ridge, solver=solver).fit(X, Y), X, Y)


def test_views_too_wide_for_any_matrix():
    rng, n, d = np.random.default_rng(0), 30_000, 40_000
    topics = rng.integers(0, 3, n)
    X, Y = (
        sp.csr_array((np.ones(n), (np.arange(n), topics)), (n, d))
        + sp.random_array((n, d), density=1e-4, rng=seed)
        for seed in (1, 2)
    )
    model = rf.CCA(2, ridge=0.01).fit(X, Y)
    assert (model.report_.solver, model.report_.converged) == ("davidson", True)
    np.testing.assert_allclose(model.correlations_, 1 / 1.03, rtol=0.005)


@each_solver
def test_pairs_descend(solver):
    basis = gaussian(200, 4)
    a, b, c, d = np.linalg.qr(basis - basis.mean(axis=0))[0].T
    X, Y = np.c_[a, b], np.c_[0.3 * a + 0.91**0.5 * c, 0.9 * b + 0.19**0.5 * d]
    np.testing.assert_allclose(rf.CCA(solver=solver).fit(X, Y).correlations_, [0.9, 0.3])


@pytest.mark.parametrize(
    "model",
    [rf.CCA(), rf.CCA(solver="davidson"), rf.CCA(ridge=(0, 1)), rf.StreamingCCA()],
    ids=repr,
)
@pytest.mark.parametrize("dx", [50, 900])
def test_too_few_rows_asks_for_a_ridge(dx, model):
    with pytest.raises(ValueError, match="Pass a ridge"):
        model.fit(gaussian(30, dx), gaussian(30, 40, seed=1))


@pytest.mark.parametrize(
    "model", [rf.CCA(4), rf.CCA(4, solver="davidson"), rf.StreamingCCA(4)], ids=repr
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_singular_views(dtype, model):
    X = two_views(30_000, 60, 3)[0].astype(dtype)
    labels = np.eye(4, dtype=dtype)[np.digitize(X[:, 0] + X[:, 1] ** 2 / 6, [4, 4.6, 5.2])]
    model.fit(np.c_[X, X[:, 2], np.full(len(X), 7, dtype)], labels)
    expected = right_correlations(X, labels[:, :3])
    np.testing.assert_allclose(model.correlations_, [*expected, 0], rtol=model.report_.tol)
    assert not model.x_weights_[-1].any()


def test_nearly_collinear_columns():
    t = np.random.default_rng(0).uniform(1, 2, 3000)
    X, Y = t[:, None] ** np.arange(1, 7), np.c_[np.sin(9 * t), np.cos(14 * t)] + gaussian(3000, 2)
    model = rf.CCA().fit(X, Y)
    np.testing.assert_allclose(model.correlations_, right_correlations(X, Y), rtol=1e-8)


@each_solver
def test_units_and_means_do_not_matter(solver):
    X, Y = two_views(2000, 8, 5)
    model = rf.CCA(solver=solver).fit((X + 1e6) * np.logspace(-30, 30, 8), Y * 1e-50)
    np.testing.assert_allclose(model.correlations_, right_correlations(X, Y)[:2], rtol=1e-8)


@each_solver
def test_weights_and_missing_values(solver):
    (X, Y), weights = two_views(500, 6, 4), np.arange(500) % 3
    X[::7, 1] = np.nan
    filled = np.repeat(X, weights, axis=0)
    filled[np.isnan(filled)] = np.nanmean(filled[:, 1])
    model = rf.CCA(missing=np.nan, solver=solver).fit(X, Y, sample_weight=weights)
    expected = rf.CCA().fit(filled, np.repeat(Y, weights, axis=0))
    np.testing.assert_allclose(model.x_weights_, expected.x_weights_, atol=1e-6)


def test_eight_bit_views_and_a_vector():
    X = counts(5000, 90, 2).astype("u1")
    assert_canonical(rf.CCA(3).fit(X[:, :50], X[:, 50:]), X[:, :50], X[:, 50:])
    assert_canonical(rf.CCA(1).fit(X[:, 1:], X[:, 0]), X[:, 1:], X[:, :1])


@pytest.mark.parametrize("ridge", [0, 0.1])
def test_permutation_test_finds_only_what_is_there(ridge):
    X, Y = gaussian(150, 4), gaussian(150, 3, seed=1)
    Y[:, 0] += X[:, 0]
    model = rf.CCA(3, ridge=ridge).fit(X, Y)
    tests = model.significance(X, Y, permutations=399)
    np.testing.assert_allclose(tests.correlations, model.correlations_)
    assert tests.p_values[0] == 1 / 400
    assert tests.p_values[1] > 0.05
    if not ridge:  # then the statistic is Wilks' too
        assert tests.p_values[1] == pytest.approx(model.significance().p_values[1], abs=0.08)


def test_grid_search_and_errors():
    X, Y = two_views(60, 15, 15)
    assert GridSearchCV(rf.CCA(1), {"ridge": [1e-6, 1]}).fit(X, Y).best_params_ == {"ridge": 1}
    with pytest.raises(ValueError, match="X has 60 rows, and Y has 59"):
        rf.CCA().fit(X, Y[1:])
    with pytest.raises(ValueError, match="Wilks' tests need"):
        rf.CCA(ridge=1).fit(X, Y).significance()
    with pytest.raises(ValueError, match="more than the views allow"):
        rf.CCA(16).fit(X, Y)
    Y[4, 2] = np.nan
    with pytest.raises(ValueError, match="Y holds NaN at row 4, column 2"):
        rf.CCA().fit(X, Y)


@pytest.mark.parametrize("options", [{}, {"ridge": 0.5, "scale": True}], ids=str)
def test_exact_stream_merges_to_the_batch_answer(options):
    X, Y = two_views(9000, 12, 7)
    first = rf.StreamingCCA(3, **options).fit(
        iter([(X[:1], Y[:1]), (X[:0], Y[:0]), (X[1:50], Y[1:50])])
    )
    second = rf.StreamingCCA(3, **options).fit([X[50:8000], X[8000:]], [Y[50:8000], Y[8000:]])
    assert_canonical(pickle.loads(pickle.dumps(second)).merge(first), X, Y)
    with pytest.raises(ValueError, match="Y ends after 1 batches"):
        rf.StreamingCCA().fit([X[:99], X[99:]], [Y[:99]])


@pytest.mark.parametrize("model", [rf.CCA(1), rf.StreamingCCA()], ids=repr)
def test_one_view_s_mean_does_not_blur_the_other(model):
    X = gaussian(300, 25).astype("f4")
    Y = (X[:, :3] + 0.5 * gaussian(300, 3, seed=1)).astype("f4") + 1000
    X[5] *= 1e4
    assert model.fit(X, Y).ranks_ == (25, 3)


def test_a_faint_direction_is_no_duplicate():
    a, b = gaussian(1000, 2).T
    assert rf.CCA(1).fit(np.c_[a, a + 1e-8 * b], a + b).correlations_ == pytest.approx(1)


def test_a_stream_refuses_units_too_far_apart():
    X, Y = two_views(500, 4, 3)
    with pytest.raises(ValueError, match="Change its units"):
        rf.StreamingCCA().fit(X * 1e-120, Y * 1e120)
