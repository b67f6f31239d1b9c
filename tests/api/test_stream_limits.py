"""Streams that are wide, short of memory, awkward, or shared between threads."""

import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from genotypes import write_bed
from oracle import assert_fits, decaying, gaussian, truth

import rgdfast as rf
from rgdfast._api import streaming_pca
from rgdfast._io.shard import Shard
from rgdfast._problems.streams.scatter import Scatter
from rgdfast._runtime.team import Team


def sorted_classes(n, d):
    """Each class outweighs the one factor that they share while it lasts, but not overall."""
    classes = np.repeat(0.6 * gaussian(60, d), n // 60, axis=0)
    common = 3 * gaussian(n, 1, seed=1) * gaussian(1, d, seed=2) / np.sqrt(d)
    return 0.1 * gaussian(n, d, seed=3) + classes + common


def two_views(n, dx, dy):
    """A correlation of 0.9 behind each view's own common factor."""
    X, Y, (shared, x_own, y_own) = (
        gaussian(n, dx),
        gaussian(n, dy, seed=1),
        gaussian(3, n, 1, seed=2),
    )
    X[:, :1] += 3 * shared
    Y[:, :1] += 3 * shared
    return X + 2 * x_own, Y + 2 * y_own


@pytest.mark.parametrize("rows", [600, 2400])
def test_wide_pca_is_exact_before_and_after_the_rows_outnumber_the_columns(rows):
    X = sorted_classes(rows, 2100).astype("f4")
    model, right = rf.StreamingPCA(3).fit(np.split(X, 12)), rf.PCA(3).fit(X)
    assert (model.report_.solver, model.report_.converged) == ("exact", True)
    np.testing.assert_allclose(model.explained_variance_, right.explained_variance_, rtol=2e-4)


def test_wide_cca_is_exact():
    X, Y = two_views(120, 4100, 30)
    model = rf.StreamingCCA(ridge=1).fit(np.split(X, 4), np.split(Y, 4))
    right = rf.CCA(1, ridge=1).fit(X, Y)
    np.testing.assert_allclose(model.x_weights_, right.x_weights_, atol=1e-9)
    with pytest.raises(ValueError, match="Pass a ridge"):
        rf.StreamingCCA().fit(X, Y)


@pytest.mark.parametrize("mean", [0, 30])
@pytest.mark.parametrize("faint", [1e-5, 1e-7, 1e-8, 0])
def test_cca_tells_a_faint_direction_from_a_duplicate(faint, mean):
    a, b, noise = gaussian(3, 12_000)
    X, Y = np.c_[a, a + faint * b, 0 * a] + mean, (a + b + 0.1 * noise)[:, None]
    right = rf.CCA(1).fit(np.c_[a, b] if faint else a[:, None], Y).correlations_
    model = rf.StreamingCCA().fit(np.split(X[:9000], 2), np.split(Y[:9000], 2))
    model.merge(rf.StreamingCCA().fit(X[9000:], Y[9000:]))
    np.testing.assert_allclose(model.correlations_, right, rtol=1e-7)
    assert (model.ranks_, model.total_weight_) == ((1 + bool(faint), 1), 12_000)


def test_no_more_components_than_rows():
    assert rf.StreamingPCA().fit(gaussian(10, 50)).n_components_ == 10
    assert rf.StreamingPCA(12).fit(gaussian(10, 50)).rank_ == 9


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_sketch_warns_and_its_bound_holds(order, options):
    X = sorted_classes(1200, 400)[order]
    with pytest.warns(rf.ConvergenceWarning, match="The exact answer needs 7.68 MB"):
        model = rf.StreamingPCA(3, memory="2MB", **options).fit(np.split(X, 20))
    right, values, V = truth(X, **options), model.explained_variance_, model.components_.T
    bounds = model.report_.residuals * values
    assert (np.linalg.norm(right.Z.T @ (right.Z @ V) - V * values, axis=0) <= bounds).all()
    assert (np.abs(right.variances[:3] - values) <= bounds).all()
    assert bounds.max() < right.variances.sum() / 13  # half of its width
    assert_fits(model.set_params(memory="7.68MB").fit(np.split(X, 20)), X)


def test_a_sketch_of_low_rank_rows_is_vouched_for_and_merges_with_any_state(tmp_path):
    X = gaussian(2000, 12) @ gaussian(12, 400, seed=1) + 5
    for order in [0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2]:
        parts = zip(np.split(X, [700, 1400, 1950]), ["2MB", "1MB", None, None], strict=True)
        models = [rf.StreamingPCA(3, memory=memory).fit(part) for part, memory in parts]
        for index in order[1:]:
            models[index].save(tmp_path / "part.npz")
            models[order[0]].merge(rf.load(tmp_path / "part.npz"))
        assert models[order[0]].report_.solver == "sketch"
        assert_fits(models[order[0]], X)


@pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")
def test_a_stream_stays_within_memory():
    X, model = gaussian(1500, 2000), rf.StreamingPCA(3, memory="20MB")
    tracemalloc.start()
    model.fit(np.split(X, 30))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.report_.solver == "sketch"
    assert peak < 20e6


@pytest.mark.parametrize("rows", [2, 100])
def test_what_cannot_be_exact_is_refused_and_stays_usable(rows):
    X, Y = two_views(400, 300, 10)
    pca = rf.StreamingPCA(2, solver="exact", memory="1MB")
    cca = rf.StreamingCCA(ridge=1, memory="1MB")
    for model, views, advice in (pca, [X], "solver='auto'"), (cca, [X, Y], "'quotient' or 'ssgd'"):
        with pytest.raises(MemoryError, match=advice):  # noqa: PT012
            for start in range(0, 400, rows):
                model.partial_fit(*(view[start : start + rows] for view in views))
        assert model.report_.converged
        assert model.n_samples_ == start
        model.set_params(memory=None).partial_fit(*(view[start:] for view in views))
    assert_fits(pca, X)
    np.testing.assert_allclose(cca.correlations_, rf.CCA(1, ridge=1).fit(X, Y).correlations_)


def test_small_batches_do_not_each_touch_the_matrix(monkeypatch):
    X, sizes, absorbed = gaussian(3000, 40), [], Scatter.absorbed

    def counted(self, table, *others):
        sizes.append(table.shape[0])
        return absorbed(self, table, *others)

    monkeypatch.setattr(Scatter, "absorbed", counted)
    assert_fits(rf.StreamingPCA(2).fit(np.split(X, 3000)), X)
    assert sizes == [3000]


@pytest.mark.parametrize("dtype", ["u1", "i1", "?", "f4"])
def test_one_hot_rows_gain_no_component(dtype):
    for seed in range(3):
        X = np.eye(12, dtype=dtype)[np.random.default_rng(seed).integers(12, size=5000)]
        assert rf.StreamingPCA().fit(np.split(X, 10)).rank_ == 11


@pytest.mark.parametrize("seed", range(6))
def test_repeated_rows_gain_no_component(seed):
    X = gaussian(4, 60, seed=seed)[np.random.default_rng(seed).integers(4, size=20_000)]
    assert rf.StreamingPCA(8, scale=seed % 2 == 1).fit(np.split(X, 2)).rank_ == 3
    assert rf.StreamingCCA().fit(X, gaussian(20_000, 2, seed=9)).ranks_ == (3, 2)


@pytest.mark.parametrize("rows", [30, 2000])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_huge_constant_changes_nothing(store, rows):
    X = decaying(rows, 50, dtype="f4")
    X[:, 7:12] = 0
    right = truth(X).variances[:10]
    X[:, 7:12] = 9.96921e36
    model = rf.StreamingPCA(10).fit([store(batch) for batch in np.split(X, 5)])
    np.testing.assert_allclose(model.explained_variance_, right, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "first", "count"), [("f4", 20240301, 31), ("f2", 2010, 15)])
def test_a_coarse_column_keeps_its_variance(dtype, first, count):
    X = np.c_[first + np.arange(5000) % count, gaussian(5000, 5)].astype(dtype)
    model = rf.StreamingPCA(2).fit(X)
    np.testing.assert_allclose(model.explained_variance_, truth(X).variances[:2], rtol=1e-4)


def test_the_rank_does_not_depend_on_the_order_of_dtypes():
    X = pd.DataFrame(gaussian(400, 2) @ gaussian(2, 3, seed=1), columns=list("abc"))
    batches = [X[:200].astype({"a": "f4"}), X[200:]]
    assert [rf.StreamingPCA(3).fit(order).rank_ for order in (batches, batches[::-1])] == [2, 2]


@pytest.mark.parametrize("solver", ["auto", "history"])
@pytest.mark.parametrize("shape", [(6000, 6), (20, 24)])
@pytest.mark.parametrize(("total", "forget"), [(1, None), (1e-9, None), (1.9, None), (None, 0.4)])
def test_weights_that_sum_to_less_than_two_are_aweights(total, forget, shape, solver):
    X, weights = gaussian(*shape), 1 + np.arange(shape[0]) % 5.0
    weights = weights * total / weights.sum() if total else np.ones(shape[0])
    right = np.cov(X.T, aweights=weights * (forget or 1) ** np.arange(shape[0])[::-1])
    for cuts in [], [1, 7], [len(X) - 2]:
        model = rf.StreamingPCA(2, solver=solver, forget=forget)
        for batch, own in zip(np.split(X, cuts), np.split(weights, cuts), strict=True):
            model.partial_fit(batch, sample_weight=own)
        np.testing.assert_allclose(model.explained_variance_, np.linalg.eigvalsh(right)[:-3:-1])


def test_weights_on_a_bed_file(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.3, (400, 20)).astype(float)
    weights = np.where(calls[:, 0] > 0, 9.0, 1.0)
    calls[rng.random(calls.shape) < 0.3] = np.nan
    write_bed(tmp_path / "g.bed", calls)
    model = rf.StreamingPCA(2).fit(tmp_path / "g.bed", sample_weight=weights)
    right = truth(calls, missing=np.nan, weights=weights).variances[:2]
    np.testing.assert_allclose(model.explained_variance_, right, rtol=1e-4)


def two_cohorts(folder, gaps):
    """Their frequencies differ, so each one's own means are wrong for the whole."""
    rng = np.random.default_rng(0)
    cohorts = [rng.binomial(2, p, (100, 20)).astype(float) for p in (0.2, 0.7)]
    paths = []
    for number, (calls, share) in enumerate(zip(cohorts, gaps, strict=True)):
        calls[rng.random(calls.shape) < share] = np.nan
        people = range(100 * number, 100 * number + 100)
        paths.append(write_bed(folder / f"{number}.bed", calls, people=people))
    return paths, np.vstack(cohorts)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"log1p": True}, {"forget": 0.98}])
def test_missing_calls_take_the_means_of_all_the_files(tmp_path, options):
    paths, calls = two_cohorts(tmp_path, (0.3, 0.3))
    model = rf.StreamingPCA(2, **options).fit(paths)
    weights = options.get("forget", 1.0) ** np.arange(200)[::-1]
    values = np.log1p(calls) if model.log1p else calls
    right = truth(values, missing=np.nan, weights=weights, scale=model.scale).variances[:2]
    np.testing.assert_allclose(model.explained_variance_, right, rtol=1e-4)


@pytest.mark.parametrize("gaps", [(0.3, 0), (0, 0.3)])
def test_missing_calls_in_a_part_of_a_stream_are_refused(tmp_path, gaps):
    (first, second), _ = two_cohorts(tmp_path, gaps)
    rf.StreamingPCA(2).partial_fit(first).save(tmp_path / "model.npz")
    model, Y = rf.load(tmp_path / "model.npz"), gaussian(100, 2)
    for call in (
        lambda: model.partial_fit(second),
        lambda: model.merge(rf.StreamingPCA(2).fit(second)),
        lambda: rf.StreamingCCA().partial_fit(Y, first).partial_fit(Y, second),
    ):
        with pytest.raises(ValueError, match="all of the files to fit at once"):
            call()
    assert model.n_samples_seen_ == 100


def test_a_refit_keeps_nothing_of_the_last_input(tmp_path):
    (first, _), calls = two_cohorts(tmp_path, (0.3, 0))
    calls[:100][gaussian(100, 20) > 1] = np.nan
    other = write_bed(tmp_path / "other.bed", calls[:100, :5], people=range(100))
    model, views = rf.StreamingCCA().fit(first, other), (gaussian(90, 3), gaussian(90, 2, seed=1))
    with pytest.raises(ValueError, match=r"gaps|missing"):
        model.significance()
    assert vars(model.fit(*views)).keys() == vars(rf.StreamingCCA().fit(*views)).keys()
    assert (
        vars(model.fit(first, other)).keys()
        >= vars(rf.StreamingCCA().partial_fit(first, other)).keys()
    )


def test_whole_calls_may_come_in_parts(tmp_path):
    paths, calls = two_cohorts(tmp_path, (0, 0))
    model = rf.StreamingPCA(2).fit(iter(paths))
    np.testing.assert_allclose(model.explained_variance_, truth(calls).variances[:2], rtol=1e-4)


def test_an_accepted_batch_cannot_jam_the_stream():
    X = decaying(6000, 10)
    batches = [X, X[:10] * 1e-170, X, X[:10] * 1e-170]
    assert_fits(rf.StreamingPCA(2).fit(batches), np.vstack(batches))
    model = rf.StreamingPCA(2).partial_fit(X * 1e-170)
    with pytest.raises(ValueError, match="Change its units"):
        model.transform(X)
    assert_fits(model.partial_fit(X), np.vstack([X * 1e-170, X]))
    far = rf.StreamingPCA(2).partial_fit(np.c_[X, np.full(6000, 1e200)])
    before = pickle.dumps(far)
    with pytest.raises(ValueError, match="cannot hold"):
        far.partial_fit(np.ones((3, 11)))
    assert pickle.dumps(far) == before


@pytest.mark.parametrize(("power", "passes"), [(0.5, 1), (5, 3)])
def test_passes_are_the_reads_that_were_made(power, passes, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    np.save(tmp_path / "x.npy", decaying(20_000, 30, power))
    read, blocks = [], Shard.blocks

    def counted(self, axis, start, stop, step):
        read.append(stop - start)
        return blocks(self, axis, start, stop, step)

    monkeypatch.setattr(Shard, "blocks", counted)
    assert rf.StreamingPCA(30).fit(tmp_path / "x.npy").report_.passes == passes
    assert sum(read) // 20_000 == passes


def test_an_interrupted_solve_leaves_nothing_stale(monkeypatch):
    X = gaussian(300, 4)
    model = rf.StreamingPCA(3).partial_fit(X[:5])
    with monkeypatch.context() as patch:
        patch.setattr(streaming_pca, "component_attributes", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.transform(X)
    assert model.partial_fit(X[5:100]).n_samples_ == 100
    assert_fits(model.partial_fit(X[100:]), X)


def test_a_batch_that_arrives_during_a_solve_is_not_missed(monkeypatch):
    X, finish = gaussian(300, 4), streaming_pca.component_attributes
    model = rf.StreamingPCA(3).partial_fit(X[:100])
    with monkeypatch.context() as patch:
        patch.setattr(
            streaming_pca,
            "component_attributes",
            lambda *parts, **named: model.partial_fit(X[100:]) and finish(*parts, **named),
        )
        assert model.n_samples_ == 100
    assert_fits(model, X)


def test_concurrent_transforms_leave_nothing_stale():
    X, interval = gaussian(1000, 6), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            for _ in range(100):
                model = rf.StreamingPCA(2).partial_fit(X[:500])
                list(pool.map(model.transform, [X[:2]] * 4))
                assert model.partial_fit(X[500:] + 100).mean_[0] > 40
    finally:
        sys.setswitchinterval(interval)


def test_hasattr_solves_only_for_a_result():
    model = rf.StreamingCCA(solver="ssgd").partial_fit(*two_views(10, 3, 3))
    assert not hasattr(model, "correlations_")
    model.partial_fit(*two_views(200, 3, 3))
    assert not hasattr(model, "anything_")
    assert "correlations_" not in vars(model)
    assert hasattr(model, "correlations_")


@pytest.mark.parametrize("solver", ["auto", "history", "oja"])
def test_one_thread_is_one_thread(solver, monkeypatch):
    used, run = [1], Team.run
    monkeypatch.setattr(Team, "run", lambda *call: used.append(call[2]) or run(*call))
    rf.StreamingPCA(30, solver=solver, n_threads=1).fit(gaussian(200, 20_000))
    assert max(used) == 1


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("size", [100, 1e6])
@pytest.mark.parametrize("row", [0, 900, 15_000, 19_999])
def test_one_huge_row_does_not_wreck_oja(row, size, center, store):
    X = decaying(20_000, 12, 1) + 0.2
    X[row] = size * gaussian(12, seed=5)
    batches = [store(batch) for batch in np.split(X, [10_000, 10_100, 19_999])]
    model = rf.StreamingPCA(3, solver="oja", center=center).fit(batches)
    right = truth(X, center)
    np.testing.assert_allclose(model.explained_variance_, right.variances[:3], rtol=0.05)
    np.testing.assert_allclose(model.mean_, right.mean)


@pytest.mark.parametrize("solver", ["quotient", "ssgd"])
@pytest.mark.parametrize("row", [0, 900, 45_000])
def test_one_huge_row_does_not_wreck_a_pair(row, solver):
    X, Y = gaussian(60_000, 4), gaussian(60_000, 3, seed=1)
    Y[:, 0] += 2 * X[:, 0]
    right = rf.CCA(1).fit(X, Y)
    X[row] *= 1e6
    model = rf.StreamingCCA(solver=solver).fit(np.split(X, 60), np.split(Y, 60))
    assert model.total_weight_ == len(X) - 1
    for name in "correlations_", "x_weights_", "x_loadings_":
        np.testing.assert_allclose(getattr(model, name), getattr(right, name), atol=0.04)


def test_intervals_allow_for_a_huge_row_and_for_its_absence():
    X = gaussian(20_000, 3) * [3, 1, 1]
    X[5000] = 0, 1e5, 0
    lower, upper = rf.StreamingPCA(1, solver="oja").fit(X).confidence_intervals(0.999)
    assert (lower[:2] < 0.01).all()
    assert upper[1] > 0.99
    assert max(-lower[0], upper[0]) > 0.99


@pytest.mark.parametrize("solver", ["quotient", "ssgd"])
@pytest.mark.parametrize("rows", [2000, 8000])
def test_no_interval_while_a_pair_is_travelling(rows, solver):
    model = rf.StreamingCCA(solver=solver).fit(*two_views(rows, 400, 50))
    with pytest.raises(ValueError, match="still travelling"):
        model.confidence_intervals()


def test_no_interval_while_a_component_is_travelling():
    X = gaussian(6000, 200) * np.r_[1.15, np.ones(199)]
    slow = rf.solvers.Oja(step=1e-6, average=True)
    for solver, rows in ("oja", X), (slow, X[:, :5] * [3, 1, 1, 1, 1]):
        with pytest.raises(ValueError, match="still travelling"):
            rf.StreamingPCA(1, solver=solver).fit(rows).confidence_intervals()
