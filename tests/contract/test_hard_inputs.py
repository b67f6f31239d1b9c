"""Inputs on which PCA implementations are known to go silently wrong."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracle import assert_fits, decaying, gaussian, truth, with_singular_values

import rgdfast as rf

each_solver = pytest.mark.parametrize("solver", ["auto", "exact", "krylov", "davidson"])
SPREADS = np.array([3, 2, 1, 0.5, 0.1])


def fit(X, k=None, **options):
    model = rf.PCA(k, **options).fit(X)
    assert_fits(model, X)
    return model


@each_solver
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(("dtype", "mean"), [("f4", 1e3), ("f8", 1e8), ("f8", 1e12)])
def test_large_mean(dtype, mean, store, solver):
    X = store((gaussian(10_000, 5) * SPREADS + mean).astype(dtype))
    assert fit(X, 3, solver=solver).explained_variance_[0] == pytest.approx(9, rel=0.05)


@each_solver
def test_one_large_mean_in_very_sparse_data(solver):
    X = sp.random_array((3000, 400), density=0.01, rng=0, dtype=np.float32).toarray()
    X[:, 7] = 1e5 + gaussian(3000)
    fit(sp.csr_array(X), 4, solver=solver)


@each_solver
def test_long_sums(solver):
    X = (gaussian(10**6, 3) * [1, 0.5, 0.1] + 100).astype("f4")
    np.testing.assert_allclose(fit(X, 2, solver=solver).explained_variance_, [1, 0.25], rtol=0.01)


@each_solver
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("dtype", "unit"), [("f4", 1e-25), ("f4", 1e18), ("f4", 1e33), ("f8", 1e-120), ("f8", 1e120)]
)
def test_extreme_units(dtype, unit, store, solver):
    X = decaying(3000, 200) + 1
    usual, model = fit(X, 3), fit(store((X * unit).astype(dtype)), 3, solver=solver, whiten=True)
    np.testing.assert_allclose(model.components_, usual.components_, atol=1e-3)
    scores = model.transform(store((X * unit).astype(dtype)))
    np.testing.assert_allclose(scores.std(axis=0, ddof=1), 1, rtol=1e-3)


@each_solver
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_that_no_sample_of_rows_shows(unit, solver):
    X = np.zeros((5000, 200), "f4")
    X[[1, 2, 4, 8]] = gaussian(4, 200) * unit
    assert fit(X, 3, solver=solver).rank_ == 3


def test_variance_beyond_float64_is_refused_unless_scaled():
    X = gaussian(50, 3)
    with pytest.raises(ValueError, match="float64 cannot hold"):
        rf.PCA().fit(X * 1e200)
    scaled = rf.PCA(scale=True).fit(X * [1e200, 1, 1e-200])
    np.testing.assert_allclose(scaled.explained_variance_, truth(X, scale=True).variances)


@each_solver
@pytest.mark.parametrize("shape", [(3000, 20), (3000, 300), (300, 3000)])
@pytest.mark.parametrize(("dtype", "smallest"), [("f4", 1e-5), ("f8", 1e-10)])
def test_graded_spectrum(dtype, smallest, shape, solver):
    X = with_singular_values(np.geomspace(1, smallest, 20), *shape, dtype)
    assert fit(X, 20, solver=solver).rank_ == 20


@each_solver
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_column_in_other_units(dtype, solver):
    X = decaying(2000, 400, 0.25)
    X[:, 3] *= 1e7
    assert fit(X.astype(dtype), 6, solver=solver).rank_ == 6


@each_solver
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_slow_decay(dtype, solver):
    fit((gaussian(1000, 600) * np.arange(1, 601) ** -0.25).astype(dtype), 50, solver=solver)


@each_solver
@pytest.mark.parametrize("copies", [5, 20, 40, 600])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_repeated_top_value(dtype, copies, solver):
    diagonal = np.concatenate([np.full(copies, 10), np.linspace(9.9, 1, 600 - copies)])
    k = min(copies, 40)
    model = fit(np.diag(diagonal).astype(dtype), k, center=False, solver=solver)
    np.testing.assert_allclose(model.singular_values_, 10, rtol=1e-4)


@pytest.mark.parametrize(
    ("rest", "top"), [(np.linspace(0, 1, 20_000), 2), (np.ones(20_000), 1.002)]
)
def test_one_value_above_twenty_thousand(rest, top):
    diagonal = rest.astype("f4")
    diagonal[777] = top
    model = rf.PCA(1, center=False).fit(sp.diags_array(diagonal))
    assert model.singular_values_[0] == pytest.approx(top, rel=1e-4)
    assert model.components_[0, 777] > 0.99


@each_solver
def test_rare_strong_rows(solver):
    X = decaying(40_000, 200, dtype="f4")
    X[:, 50] = 0
    X[[1234, 23_456], 50] = 500, -400
    assert fit(X, 3, solver=solver).components_[0, 50] > 0.999


@each_solver
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(1000, 6), (1000, 400), (200, 1000)])
def test_low_rank_whitened(shape, dtype, solver):
    X = (gaussian(shape[0], 3) @ gaussian(3, shape[1], seed=1)).astype(dtype)
    model = fit(X, 6, whiten=True, solver=solver)
    scores = model.transform(X)
    assert model.rank_ == 3
    assert not scores[:, 3:].any()
    assert model.report_.residuals[3:].max() < 1e-14  # as shares of the total variance
    np.testing.assert_allclose(scores[:, :3].std(axis=0, ddof=1), 1, rtol=1e-4)


@each_solver
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    "X", [np.ones((10, 4)), np.full((300, 400), 0.1, "f4"), sp.csr_array((500, 300))], ids=repr
)
def test_no_variance(X, scale, solver):
    model = fit(X, 3, solver=solver, scale=scale, whiten=True)
    assert model.rank_ == 0
    assert not model.transform(X).any()


@each_solver
@pytest.mark.parametrize(
    ("shape", "rank"), [((9, 1), 1), ((2, 1), 1), ((7, 7), 6), ((5, 30), 4), ((30, 5), 5)]
)
def test_every_component_of_small_data(shape, rank, solver):
    assert fit(gaussian(*shape), solver=solver).rank_ == rank


@each_solver
@pytest.mark.parametrize("filler", [0.1, np.nan])
def test_constant_or_all_missing_column_scaled(filler, solver):
    X = decaying(500, 200)
    options = {"scale": True, "missing": np.nan, "solver": solver}
    model, without = fit(np.insert(X, 2, filler, axis=1), 3, **options), fit(X, 3, **options)
    np.testing.assert_allclose(
        model.components_, np.insert(without.components_, 2, 0, 1), atol=1e-7
    )


def test_scaling_divides_by_n_minus_one():
    model = fit(gaussian(10, 4), scale=True)
    assert model.explained_variance_.sum() == pytest.approx(4)
    assert model.explained_variance_ratio_.sum() == pytest.approx(1)


def test_fit_transform_is_fit_then_transform():
    X = decaying(900, 700, 0.1, "f4")
    np.testing.assert_array_equal(rf.PCA(9).fit_transform(X), rf.PCA(9).fit(X).transform(X))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_a_row_alone_has_the_scores_it_has_in_a_batch(dtype):
    X = (decaying(300, 77) * 100 + 1000).astype(dtype)
    model = rf.PCA(5, scale=True, whiten=True).fit(X[:200])
    mean, batch = model.mean_.copy(), model.transform(X[200:])
    alone = np.vstack([model.transform(X[row : row + 1]) for row in range(200, 300)])
    np.testing.assert_allclose(alone, batch, rtol=0, atol=30 * np.finfo(batch.dtype).eps)
    np.testing.assert_array_equal(model.mean_, mean)


@each_solver
def test_narrow_integers_do_not_wrap(solver):
    X = np.random.default_rng(0).choice(np.array([-128, 127], "i1"), (300_000, 40))
    X[:, 1] = X[:, 0]
    fit(X, 2, solver=solver)


def test_more_than_two_to_the_31_entries():
    pattern = np.random.default_rng(0).integers(0, 256, 2**25 + 128, "u1")
    X = np.lib.stride_tricks.sliding_window_view(pattern, 65)[: 2**25]
    model = rf.PCA(1).fit(X)
    assert X.size > 2**31
    np.testing.assert_allclose(model.mean_, pattern.mean(), rtol=1e-5)
    assert model.explained_variance_[0] == pytest.approx(pattern.var(), rel=0.01)


@each_solver
@pytest.mark.parametrize(
    "store", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array, pd.DataFrame]
)
@pytest.mark.parametrize("shape", [(900, 200), (200, 900)])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "-inf")])
def test_non_finite_values_are_located(value, word, shape, store, solver):
    X = gaussian(*shape).astype("f4")
    model = rf.PCA(2, solver=solver).fit(X)
    X[123, 45] = value
    for method in model.transform, model.score, model.fit:
        with pytest.raises(ValueError, match=f"{word} .*at row 123, column 45"):
            method(store(X))
    with pytest.raises(ValueError, match="at row 0, column 45"):
        model.transform(X[123:124])


def test_infinity_is_an_error_even_when_nan_is_missing():
    X = gaussian(50, 4)
    X[1, 1], X[7, 2] = np.nan, np.inf
    with pytest.raises(ValueError, match="row 7, column 2"):
        rf.PCA(missing=np.nan).fit(X)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("array", "place", "value", "message"),
    [
        ("indices", 5, 99, "holds the index 99"),
        ("indices", 0, -1, "holds the index -1"),
        ("indptr", 3, 0, "indptr falls"),
        ("indptr", 3, 10**6, "indptr falls"),
        ("indptr", -1, 10**6, "outside the stored values"),
        ("indptr", 0, -4, "outside the stored values"),
    ],
)
def test_damaged_sparse(kind, array, place, value, message):
    X = kind(gaussian(8, 8))
    getattr(X, array)[place] = value
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        rf.PCA(2).fit(X)


def test_damaged_coordinates():
    X = sp.coo_array(gaussian(8, 8))
    X.coords[0][3] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        rf.PCA(2).fit(X)


@pytest.mark.parametrize("shape", [(700, 300), (300, 700)])
@pytest.mark.parametrize("k", [60, 100, 140, 200])
def test_components_just_below_what_a_gram_matrix_resolves(k, shape):
    X = with_singular_values(np.arange(1.0, 291) ** -2, *shape)
    model = rf.PCA(k, solver="exact").fit(X)
    right = assert_fits(model, X)
    axes = np.linalg.svd(right.Z, full_matrices=False)[2][:k]
    signs = np.sign((axes * model.components_).sum(axis=1, keepdims=True))
    gaps = 1 - right.variances[1 : k + 1] / right.variances[:k]
    np.testing.assert_array_less(
        np.linalg.norm(model.components_ - signs * axes, axis=1), 1e-8 / gaps
    )


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
def test_fuzzed_sparse_arrays_are_refused_or_read_as_scipy_reads_them(kind):
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(1500):
        X = kind(sp.random_array(tuple(rng.integers(2, 30, 2)), density=0.3, rng=rng))
        for name in rng.choice(["indices", "indptr", "data"], 2):
            array = getattr(X, name).astype(float if name == "data" else rng.choice(["i4", "i8"]))
            if rng.random() < 0.1:
                array = array[:-1]
            elif len(array):
                array[rng.integers(len(array))] += rng.choice([-1, 1, -40, 40, 2**29])
            setattr(X, name, array)
        try:
            model = rf.PCA(1).fit(X)
        except ValueError as error:
            refusals += "damaged" in str(error)
        else:
            arrays = X.data[X.indptr[0] :], X.indices[X.indptr[0] :], X.indptr - X.indptr[0]
            stored = arrays[2][-1]
            assert_fits(model, kind((arrays[0][:stored], arrays[1][:stored], arrays[2]), X.shape))
    assert 500 < refusals < 1400


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_column_that_varies_only_in_rows_without_weight(dtype, scale):
    X, weights = np.eye(7, dtype=dtype), np.array([1, 3, 3, 1, 0, 2, 2])
    assert_fits(rf.PCA(3, scale=scale).fit(X, sample_weight=weights), X, weights)


@pytest.mark.parametrize("solver", ["rgd", "irsrg"])
def test_gradient_methods_resolve_small_variances(solver):
    assert fit(gaussian(1000, 3) * [1e9, 2, 1], solver=solver).rank_ == 3
    assert fit(gaussian(1000, 3) @ gaussian(3, 6, seed=1), 5, solver=solver).rank_ == 3


def test_one_row_a_trillion_times_the_others():
    X = gaussian(60, 6)
    X[17] += 1e12
    assert rf.rolling_pca(X, 20, 4).ok.all()


OUTPUTS = {
    "reversed columns": lambda room: room[1:301, ::-1],
    "reversed rows": lambda room: room[300:0:-1],
    "every other row": lambda room: room[1:601:2],
    "plain": lambda room: room[1:301],
}


@pytest.mark.parametrize("layout", OUTPUTS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("d", "k"), [(5, 2), (40, 2), (40, 8), (40, 16), (40, 19)])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_scores_fill_out_and_nothing_else(store, d, k, order, layout):
    X = store(decaying(300, d))
    model, (room, expected) = rf.PCA(k).fit(X), (np.zeros((602, k), order=order) for _ in range(2))
    model.transform(X, out=OUTPUTS[layout](room))
    OUTPUTS[layout](expected)[:] = model.transform(X)
    np.testing.assert_array_equal(room, expected)


@pytest.mark.parametrize("seed", range(5))
def test_small_components_of_wide_data_hold_nothing_of_the_large(seed):
    sizes = np.arange(1, 71.0) ** -1.2
    X = (gaussian(200, 70, seed=seed) * sizes @ gaussian(70, 3000, seed=9)).astype("f4")
    model = rf.PCA(60).fit(X)
    Z, V, values = assert_fits(model, X).Z, model.components_.T, model.explained_variance_
    errors = np.linalg.norm(Z.T @ (Z @ V) - V * values, axis=0)
    np.testing.assert_array_less(errors, 2e-4 * values + np.finfo("f4").eps * values[0] / 2)


@pytest.mark.parametrize("solver", ["davidson", "krylov"])
def test_too_few_passes_to_tell_noise_from_rank(solver):
    X = np.zeros((500, 12_000), "f4")
    X[1:3] = gaussian(2, 12_000)
    with pytest.warns(rf.ConvergenceWarning):
        model = rf.PCA(10, solver=solver, max_passes=5).fit(X)
    assert model.rank_ == 2
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(10), atol=1e-5)


@pytest.mark.parametrize("solver", ["exact", "krylov"])
def test_a_second_measuring_does_not_break_the_budget(solver):
    X = gaussian(300, 3000).astype("f4")
    X[:, 5] = np.nan
    X[1:20, 5] = 10 + 0.01 * gaussian(19)
    with pytest.raises(ValueError, match="max_passes=3 is too few"):
        rf.PCA(1, solver=solver, missing=np.nan, max_passes=3).fit(X)
    model = rf.PCA(1, solver="exact", missing=np.nan, max_passes=4)
    assert model.fit_transform(X).shape == (300, 1)


def test_a_short_cut_that_fails_counts_as_a_pass():
    X = gaussian(100, 3)[:, [0, 1, 2, 2]]
    assert rf.PCA().fit(X).report_.passes == rf.PCA(solver="exact").fit(X).report_.passes + 1


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("elsewhere", [0, 5])
def test_a_sparse_column_that_is_constant_where_there_is_weight_is_not_scaled(layout, elsewhere):
    rng = np.random.default_rng(0)
    X = rng.random((200, 16)) * (rng.random((200, 16)) < 0.5)
    weights = 3 * rng.random(200) * (rng.random(200) < 0.7)
    X[:, 6:] *= elsewhere
    X[weights > 0, 6:] = 10 * rng.random(10)
    model = rf.PCA(2, scale=True).fit(layout(X), sample_weight=weights)
    correlations = np.cov(X[:, :6].T, aweights=weights)
    correlations /= np.sqrt(np.outer(correlations.diagonal(), correlations.diagonal()))
    assert (model.scale_[6:] == 1).all()
    np.testing.assert_allclose(model.explained_variance_, np.linalg.eigvalsh(correlations)[:-3:-1])
