import copy
import math
import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracle import assert_fits, counts, decaying, gaussian, truth, with_singular_values

import rgdfast as rf

each_solver = pytest.mark.parametrize("solver", ["exact", "history", "oja", "krasulina"])


def pieces(X, seed):
    """Batches of very uneven sizes: the first has one row, and the second none."""
    rng = np.random.default_rng(seed)
    cuts = np.cumsum([1, 0, *(len(X) ** rng.random(60) / 4).astype(int)])
    return np.split(X, cuts[cuts < len(X)])


def lost_share(model, X):
    right = truth(X, model.center, model.scale)
    captured = np.square(right.Z @ model.components_.T).sum()
    return 1 - captured / right.variances[: model.n_components_].sum()


@pytest.mark.parametrize(
    "options", [{}, {"scale": True}, {"center": False}, {"center": False, "scale": True}], ids=str
)
@pytest.mark.parametrize(("dtype", "mean"), [("f4", 100), ("f8", 1e8)])
@pytest.mark.parametrize("seed", range(3))
def test_exact_is_pca_for_any_split_order_and_merge_tree(seed, dtype, mean, options):
    X, rng = (decaying(20_000, 120) + mean).astype(dtype), np.random.default_rng(seed)
    batches = pieces(X, seed)
    assert_fits(rf.StreamingPCA(5, **options).fit(iter(batches)), X)
    models = [rf.StreamingPCA(5, **options) for _ in range(7)]
    for index in rng.permutation(len(batches)):
        models[rng.integers(6)].partial_fit(batches[index])
    while len(models) > 1:
        other = models.pop(rng.integers(len(models)))
        models[rng.integers(len(models))].merge(other)
    assert_fits(models[0], X)
    assert models[0].n_samples_seen_ == len(X)


@pytest.mark.parametrize(("dtype", "smallest"), [("f4", 1e-5), ("f8", 1e-10)])
@pytest.mark.parametrize("k", [20, 30])
def test_graded_and_low_rank(k, dtype, smallest):
    X = with_singular_values(np.geomspace(1, smallest, 20), 20_000, 100, dtype)
    model = rf.StreamingPCA(k).fit(pieces(X, 0))
    assert_fits(model, X)
    assert model.rank_ == 20


def test_batches_of_mixed_storage_and_dtype():
    X = counts(900, 20)
    stores = [sp.csr_array, np.float32, sp.csc_array, pd.DataFrame, np.uint8, np.ndarray.tolist]
    model = rf.StreamingPCA(3)
    for store, batch in zip(stores, np.split(X, 6), strict=True):
        model.partial_fit(store(batch))
    np.testing.assert_allclose(model.components_, rf.PCA(3).fit(X).components_, atol=1e-9)


@pytest.mark.parametrize("solver", ["exact", "history"])
@pytest.mark.parametrize("d", [2, 300])
def test_rows_sorted_by_source(d, solver):
    X = np.pad(
        np.vstack([gaussian(100, 2) * [3, 0.01], gaussian(2000, 2) * [0.01, 2]]),
        [(0, 0), (0, d - 2)],
    )
    model = rf.StreamingPCA(1, solver=solver).fit(np.split(X, 21))
    assert model.explained_variance_[0] == pytest.approx(truth(X).variances[0])
    assert model.components_[0, 1] > 0.999


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize(
    ("solver", "loss"), [("history", 1e-5), ("oja", 5e-3), ("krasulina", 5e-3)]
)
def test_small_summaries_come_close(solver, loss, options, store):
    X = (decaying(20_000, 100) + 0.1) * np.linspace(1, 2, 100)
    model = rf.StreamingPCA(3, solver=solver, **options).fit(map(store, pieces(X, 1)))
    assert lost_share(model, X) < loss
    right = truth(X, **options)
    np.testing.assert_allclose(model.explained_variance_, right.variances[:3], rtol=20 * loss)
    np.testing.assert_allclose(model.mean_, right.mean, atol=1e-12)
    assert model.report_.estimated


def test_history_merges():
    X = decaying(6000, 200)
    X[3000:] += 0.1
    first, second = (rf.StreamingPCA(4, solver="history").fit(half) for half in np.split(X, 2))
    assert lost_share(first.merge(second), X) < 1e-4


@pytest.mark.parametrize("solver", ["exact", "history", "oja"])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_extreme_units(unit, solver):
    X = decaying(5000, 50, 1)
    usual, scaled = (rf.StreamingPCA(2, solver=solver).fit(X * u) for u in (1, unit))
    np.testing.assert_allclose(
        scaled.explained_variance_, usual.explained_variance_ * unit**2, rtol=1e-3
    )


def test_a_wide_stream_is_exact_and_stored_in_as_many_numbers_as_its_rows():
    X, model = gaussian(300, 5000).astype("f4"), rf.StreamingPCA(5, memory="30MB")
    for batch in np.split(X, 6):
        model.partial_fit(batch)
    assert len(pickle.dumps(model)) < 1.1 * 8 * X.size
    assert_fits(model, X)


@pytest.mark.parametrize("solver", ["exact", "history"])
def test_forgetting_weights_rows_by_age(solver):
    X = decaying(9000, 10) + np.linspace(0, 3, 9000)[:, None]
    expected = rf.PCA(3).fit(X, sample_weight=0.999 ** np.arange(9000)[::-1])
    streamed = rf.StreamingPCA(3, solver=solver, forget=0.999).fit(pieces(X, 0))
    early, late = (
        rf.StreamingPCA(3, solver=solver, forget=0.999).fit(part) for part in (X[:8500], X[8500:])
    )
    for model in streamed, early.merge(late):
        np.testing.assert_allclose(model.explained_variance_, expected.explained_variance_)
        np.testing.assert_allclose(model.mean_, expected.mean_)


def test_weights():
    X, weights, model = decaying(6000, 8), np.arange(6000) // 1000, rf.StreamingPCA(3)
    for batch, own in zip(pieces(X, 0), pieces(weights, 0), strict=True):
        model.partial_fit(batch, sample_weight=own)
    assert_fits(model, X, weights)


@each_solver
@pytest.mark.parametrize("rows", [3, 9000])
def test_a_rejected_batch_changes_nothing(rows, solver):
    model = (
        rf.StreamingPCA(2, solver=solver).partial_fit(gaussian(5000, 6)).partial_fit(gaussian(5, 6))
    )
    before, bad = pickle.dumps(model), gaussian(rows, 6)
    bad[-1, 4] = np.inf
    for batch, message in [
        (bad, f"row {rows - 1}, column 4"),
        (gaussian(rows, 7), "7 features"),
        (gaussian(rows, 6) * 1e200, "cannot hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
        assert pickle.dumps(model) == before


@each_solver
def test_storing_and_reading_in_mid_stream_change_nothing(solver):
    batches = pieces(decaying(9000, 60), 2)
    model = rf.StreamingPCA(3, solver=solver).partial_fit(np.vstack(batches[:3]))
    plain, resumed = copy.deepcopy(model), copy.deepcopy(model)
    for batch in batches[3:]:
        reused = batch.copy()
        model.partial_fit(reused)
        reused[:] = np.nan
        assert "components_" not in vars(model)
        model.transform(batches[0])
        pickle.dumps(model)
        plain.partial_fit(batch)
        resumed = pickle.loads(pickle.dumps(resumed.partial_fit(batch)))
    np.testing.assert_array_equal(model.components_, plain.components_)
    # Storing takes in the rows that wait, so the stored stream's batches end elsewhere.
    assert (
        lost_share(resumed, np.vstack(batches)) < 1.1 * lost_share(plain, np.vstack(batches)) + 1e-7
    )
    if solver == "exact":
        assert_fits(resumed, np.vstack(batches))


@pytest.mark.parametrize("solver", ["exact", "history"])
@pytest.mark.parametrize("level", [0, 5])
@pytest.mark.parametrize(("rows", "d", "forget"), [(150, 5, 0.9), (9000, 5, 0.9), (40, 1500, 0.6)])
def test_a_column_that_goes_quiet_and_comes_back(rows, d, forget, level, solver):
    """Its old variance passes through all of float64's range, and out of it."""
    model = rf.StreamingPCA(1, scale=True, forget=forget, solver=solver)
    count = math.ceil(-800 / math.log(forget) / rows)
    X = gaussian(rows * (count + 1), 1) + gaussian(rows * (count + 1), d, seed=1)
    X[10:-rows, 0] = level
    for stop in range(rows, len(X) + 1, rows):
        model.partial_fit(X[stop - rows : stop])
        recent = X[max(stop - 400, 0) : stop]
        if stop > 400 or stop == rows < 400:
            weights = forget ** np.arange(len(recent))[::-1]
            right = rf.PCA(1, scale=True).fit(recent, sample_weight=weights).explained_variance_
            np.testing.assert_allclose(
                model.explained_variance_, right, rtol=1e-2 if d > 5 else 1e-8
            )


def test_a_view_s_column_that_goes_quiet():
    X, Y = gaussian(9000, 3), gaussian(9000, 2, seed=1)
    Y[:, 0] += X[:, 1]
    X[10:, 0] = 0
    model = rf.StreamingCCA(forget=0.9)
    for stop in range(150, 9001, 150):
        found = model.partial_fit(X[stop - 150 : stop], Y[stop - 150 : stop]).correlations_
        if stop > 400:
            recent, weights = slice(stop - 390, stop), 0.9 ** np.arange(390)[::-1]
            right = rf.CCA(1).fit(X[recent, 1:], Y[recent], sample_weight=weights).correlations_
            np.testing.assert_allclose(found, right, rtol=1e-7)


def test_all_columns_may_go_quiet():
    model = rf.StreamingPCA(2, forget=0.5).partial_fit(gaussian(20, 3))
    for _ in range(60):
        assert model.partial_fit(np.zeros((20, 3))).explained_variance_[0] < 1e-4
    assert model.rank_ == 0


@each_solver
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(6000, 40), (30, 60)])
def test_a_constant_column_has_no_loading(shape, scale, solver):
    X = decaying(*shape)
    X[:, [0, 7]] = 0.1, 1e9 / 3
    model = rf.StreamingPCA(3, scale=scale, solver=solver).fit(np.split(X, 3))
    assert not model.components_[:, [0, 7]].any()
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-12)


@pytest.mark.parametrize("solver", ["exact", "history"])
@pytest.mark.parametrize("shape", [(6000, 4), (30, 60)])
def test_a_column_of_neighbouring_values_is_not_constant(shape, solver):
    X = gaussian(*shape).astype("f2")
    X[:, 0] = 2023 + np.digitize(X[:, 1], [-0.5, 0.5])
    model = rf.StreamingPCA(1, scale=True, solver=solver).fit(np.split(X, 3))
    assert model.scale_[0] == pytest.approx(X[:, 0].astype(float).std(ddof=1))
    right = np.linalg.eigvalsh(np.corrcoef(X.T.astype(float)))[-1]
    assert model.explained_variance_[0] == pytest.approx(right, rel=1e-4)


@pytest.mark.parametrize("solver", ["exact", "quotient", "ssgd"])
def test_a_constant_column_has_no_weight(solver):
    X, Y = gaussian(6000, 5), gaussian(6000, 2, seed=1)
    X[:, [0, 3]], X[:, 1] = (0.1, 1e9 / 3), X[:, 1] + Y[:, 0]
    model = rf.StreamingCCA(solver=solver).fit(np.split(X, 3), np.split(Y, 3))
    assert not model.x_weights_[[0, 3]].any()


def test_later_batches_read_the_first_one_s_layer():
    X = decaying(60, 5)
    first, second = (anndata.AnnData(0 * half, layers={"counts": half}) for half in np.split(X, 2))
    model = rf.StreamingPCA(2).partial_fit(rf.open_data(first, key="layers/counts"))
    assert_fits(model.partial_fit(second), X)


def test_refusals():
    X = gaussian(50, 4)
    oja = rf.StreamingPCA(2, solver="oja").fit(X)
    with pytest.raises(ValueError, match="'oja' cannot merge"):
        oja.merge(oja)
    with pytest.raises(ValueError, match="same settings"):
        rf.StreamingPCA(2).fit(X).merge(rf.StreamingPCA(2, scale=True).fit(X))
    with pytest.raises(ValueError, match="columns differ"):
        rf.StreamingPCA(2).fit(X).merge(rf.StreamingPCA(2).fit(X[:, :3]))
    with pytest.raises(ValueError, match="Call fit to start afresh"):
        rf.StreamingPCA(2).fit(X).set_params(n_components=3).partial_fit(X)
    with pytest.raises(ValueError, match="used up"):
        rf.StreamingPCA(2).fit(iter([]))
    with pytest.raises(ValueError, match="In batch 1: X has 3 features"):
        rf.StreamingPCA(2).fit([X, X[:, :3]])
    with pytest.raises(ValueError, match="more than 1 sample"):
        rf.StreamingPCA(2).partial_fit(X[:1]).transform(X)
    with pytest.raises(ValueError, match="Intervals need"):
        rf.StreamingPCA(2).fit(X).confidence_intervals()


def test_sparse_rows_with_a_large_mean():
    X = gaussian(3000, 17) * np.r_[3, 2, np.ones(15)] + 1e8
    assert lost_share(rf.StreamingPCA(2, solver="oja").fit(sp.csr_array(X)), X) < 0.02


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_repeated_rows_add_no_rank(store, seed):
    """Their rounding errors are alike, and so add up where others cancel."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((4, 47))[rng.integers(4, size=60_000)]
    model = rf.StreamingPCA(6, scale=True)
    for batch in np.split(X, 12):
        model.partial_fit(store(batch))
    assert model.rank_ == 3
