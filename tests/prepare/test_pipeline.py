"""normalize, log1p, features and clip give what NumPy gives in float64, for every storage and route."""

from typing import NamedTuple

import anndata
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.stats
from genotypes import write_bed
from oracle import as_float64, assert_eigenpairs, assert_signs, counts, gaussian
from storages import FILES, STORAGES

import rgdfast as rf
from rgdfast._io.shard import StoredSparse

SHAPES = {"tall": (700, 150), "wide": (70, 400)}
WORKFLOW = {
    "normalize": 100,
    "log1p": True,
    "features": slice(1, None, 2),
    "scale": True,
    "clip": 3,
}


class Reference(NamedTuple):
    values: np.ndarray  # the chosen features, ready to be multiplied
    chosen: np.ndarray


def by_numpy(model, X, weights=None):
    X = as_float64(X)
    w = np.ones(len(X)) if weights is None else weights
    if model.missing is not None:
        X[np.equal(X, model.missing)] = np.nan
    if model.normalize:
        is_l2 = model.normalize == "l2"
        sizes = np.sqrt(np.nansum(X * X, 1)) if is_l2 else np.nansum(X, 1) / model.normalize
        X /= np.where(sizes, sizes, 1)[:, None]
    chosen = np.arange(X.shape[1])[slice(None) if model.features is None else model.features]
    X = (np.log1p(X) if model.log1p else X)[:, chosen]
    mean = w @ np.nan_to_num(X) / (w @ ~np.isnan(X))
    X = np.where(np.isnan(X), mean, X)
    spread = np.sqrt(w @ (X - mean) ** 2 / (w.sum() - 1))
    Z = (X - mean * model.center) / (np.where(spread, spread, 1) if model.scale else 1)
    if model.clip:
        Z = Z.clip(-model.clip, model.clip)
    return Reference(Z - w @ Z / w.sum() * model.center, chosen)


def assert_right(model, X, *all_scores, weights=None):
    right, tol = by_numpy(model, X, weights), model.report_.tol
    w = np.ones(X.shape[0]) if weights is None else weights
    Z = right.values * np.sqrt(w / (w.sum() - 1))[:, None]
    axes = model.components_[:, right.chosen]
    assert model.report_.converged
    assert not np.delete(model.components_, right.chosen, 1).any()
    variances = np.linalg.svd(Z, compute_uv=False) ** 2
    assert_eigenpairs(Z, variances, model.explained_variance_, axes.T, tol)
    assert_signs(model.components_, tol)
    shares = model.explained_variance_ / variances.sum()
    np.testing.assert_allclose(model.explained_variance_ratio_, shares, rtol=tol)
    expected = right.values @ axes.T
    for scores in map(np.asarray, all_scores):
        assert scores.dtype == axes.dtype
        slack = 300 * np.finfo(scores.dtype).eps * np.abs(expected).max()
        np.testing.assert_allclose(scores, expected, rtol=0, atol=slack)


def check(stored, X, weights=None, **options):
    model = rf.PCA(3, **options)
    scores = model.fit_transform(stored, sample_weight=weights)
    assert_right(model, X, scores, model.transform(stored), weights=weights)
    return model


def raw(shape="tall", dtype=np.float32):
    X = counts(*SHAPES[shape], density=0.5).astype(dtype)
    X[5] = X[:, 3] = 0
    return X


@pytest.fixture(params=["held", "streamed"])
def holding(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
        monkeypatch.setattr("rgdfast._io.holding.HELD_SHARE", 0)
        monkeypatch.setattr("rgdfast._runtime.limits.BLOCK_BYTES", 100_000)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "storage", [*STORAGES, "npy-fortran", "h5ad-csr", "h5ad-csc", "npz-csc shards"]
)
def test_storages(storage, shape, holding, tmp_path):
    X = raw(shape)
    check((STORAGES | FILES)[storage](X, tmp_path), X, **WORKFLOW)


OPTIONS = [
    {"normalize": "l2"},
    {"normalize": "l2", "center": False},
    {"log1p": True, "scale": True},
    {"features": [40, 2, 9, 11, 30]},
    {"clip": 0.3},
    {"clip": 1.5, "scale": True, "center": False},
    {"normalize": "l2", "missing": 2},
    WORKFLOW | {"missing": 2},
]


@pytest.mark.parametrize("solver", ["exact", "krylov"])
@pytest.mark.parametrize(
    ("storage", "dtype", "shape", "is_weighted"),
    [
        ("c", "u1", "wide", False),
        ("fortran", "f8", "tall", True),
        ("csr", "f4", "wide", True),
        ("csc", "i8", "tall", False),
    ],
)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options(options, storage, dtype, shape, is_weighted, solver, holding, tmp_path):
    X = raw(shape, dtype)
    weights = np.arange(len(X)) % 3 * 1.0 if is_weighted else None
    check(STORAGES[storage](X, tmp_path), X, weights, solver=solver, **options)


@pytest.mark.parametrize("solver", ["davidson", "irsrg", "rgd"])
def test_other_solvers(solver, holding):
    check(raw(), raw(), solver=solver, normalize=100, log1p=True, features=slice(40), clip=2)


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("sign", [1, -1])
def test_zeros_beyond_the_bounds_are_clipped_too(layout, sign):
    X = raw(dtype=float)
    X[:, 0] = sign * (50 + X[:, 1]) * (np.arange(len(X)) % 100 > 0)
    model = check(layout(X), X, scale=True, clip=3)
    assert (sign * model.clip_bounds_[:, 0] > 0).all()


def test_a_large_mean_costs_clipping_no_digits():
    X = (gaussian(500, 6) * np.arange(1, 7) + 1e5).astype(np.float32)
    check(X, X, clip=4)


@pytest.mark.parametrize("layout", [np.asarray, sp.csc_array])
def test_rows_of_any_length_are_normalised(layout):
    X = gaussian(200, 8) * np.arange(1, 9)
    lengths = 10.0 ** np.linspace(-290, 290, 200)
    check(layout(X * lengths[:, None]), X, normalize="l2")


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("options", [{}, {"scale": True, "clip": 100}], ids=str)
def test_rows_with_one_sum_lose_one_rank(dtype, options):
    X = (1000 + counts(400, 60, 5)).astype(dtype)
    assert rf.PCA(normalize=7, **options).fit(X).rank_ == 59


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_array, da.from_array])
@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (-1, {"log1p": True, "features": [2, 7]}, "above -1, but X holds -1 at row 650, column 7"),
        (np.inf, {"clip": 2}, "infinity. at row 650, column 7"),
        (np.nan, {"normalize": 5, "features": [0, 1]}, "NaN at row 650, column 7"),
        (np.nan, {"log1p": True, "missing": 2}, "NaN at row 650, column 7"),
        (-4, {"normalize": 5}, "Row 650 of X cannot be normalised"),
    ],
)
def test_faults_are_placed(layout, value, options, message):
    X = raw()
    model = rf.PCA(1, **options).fit(X)
    X[650] = 0
    X[650, :8] = 4, 0, 0, 0, 0, 0, 0, value
    stored = layout(X, (200, -1)) if layout is da.from_array else layout(X)
    with pytest.raises(ValueError, match=message):
        np.asarray(model.transform(stored))
    with pytest.raises(ValueError, match=message):
        model.fit(stored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": "l1"}, "normalize must be 'l2', 'median' or a positive sum"),
        ({"normalize": True}, "normalize must be"),
        ({"log1p": "yes"}, "log1p must be"),
        ({"clip": 0}, "clip must be a finite number above 0"),
        ({"features": [0, 1, 1, 0]}, "more than once"),
        ({"features": slice(0)}, "chooses nothing"),
        ({"features": [0, 1]}, "more than the 2 that X can have"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        rf.PCA(3, **options).fit(raw())


def named(X):
    data = anndata.AnnData(sp.csr_matrix(X))
    data.var_names = [f"gene{i}" for i in range(X.shape[1])]
    data.var["variable"] = np.arange(X.shape[1]) % 2 == 1
    return data


def test_a_saved_model_takes_raw_counts_with_its_genes_in_any_order(tmp_path):
    data = named(raw())
    model = rf.PCA(3, **WORKFLOW | {"features": "variable"})
    scores = model.fit_transform(data)
    model.save(tmp_path / "model.npz")
    data[:50, np.random.default_rng(0).permutation(150)].copy().write_h5ad(tmp_path / "query.h5ad")
    loaded = rf.load(tmp_path / "model.npz")
    np.testing.assert_allclose(loaded.transform(tmp_path / "query.h5ad"), scores[:50], atol=1e-4)
    np.testing.assert_allclose(loaded.transform(data[7]), scores[7:8], atol=1e-4)
    with pytest.raises(ValueError, match="lacks 1 of the fitted columns"):
        loaded.transform(data[:, 1:])  # it counts in each cell's total


@pytest.mark.parametrize("features", [slice(2, 9), {4, 8, 6}, ["gene7", "gene1", "gene2"]], ids=str)
def test_any_choice_of_features_is_saved(features, tmp_path):
    data = named(raw())
    model = rf.PCA(2, features=features).fit(data)
    model.save(tmp_path / "model.npz")
    refitted = rf.load(tmp_path / "model.npz").fit(data)
    np.testing.assert_array_equal(refitted.components_, model.components_)


def test_without_normalising_only_the_features_are_needed():
    data = named(raw())
    model = rf.PCA(3, log1p=True, features="variable", scale=True, clip=3).fit(data)
    np.testing.assert_allclose(model.transform(data[:, ::-2]), model.transform(data), atol=1e-4)


def test_least_squares_fits_around_a_gap():
    X = raw(dtype=float)
    model = rf.PCA(3, log1p=True, scale=True, clip=2).fit(X)
    rows = (np.log1p(X[:4]).clip(*model.clip_bounds_) - model.mean_) / model.scale_
    X[:4, 0] = np.nan
    expected = np.linalg.lstsq(model.components_[:, 1:].T, rows[:, 1:].T)[0].T
    np.testing.assert_allclose(model.transform(X[:4], least_squares=True), expected, atol=1e-9)


def test_a_file_is_read_once(tmp_path, monkeypatch):
    named(raw()).write_h5ad(tmp_path / "a.h5ad")
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    monkeypatch.setattr("rgdfast._prepare.census.SAMPLED_ROWS", 4)
    lines, blocks = [], StoredSparse.blocks

    def counted(table, axis, start, stop, step):
        lines.append(stop - start)
        return blocks(table, axis, start, stop, step)

    monkeypatch.setattr(StoredSparse, "blocks", counted)
    rf.PCA(3, **WORKFLOW).fit_transform(tmp_path / "a.h5ad")
    assert 700 <= sum(lines) <= 700 + 128 + 32  # and samples: for the size to hold, and the shares


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_array])
def test_streams(layout, tmp_path):
    X = raw(dtype=float)
    options = {"normalize": 100, "log1p": True, "features": np.arange(150) % 2 == 1, "scale": True}
    first = rf.StreamingPCA(3, **options).partial_fit(layout(X[:200])).partial_fit(layout(X[:0]))
    first.save(tmp_path / "stream.npz")
    stream = rf.load(tmp_path / "stream.npz").partial_fit(layout(X[200:300]))
    stream.merge(rf.StreamingPCA(3, **options).fit(layout(X[300:])))
    stream.clip = None
    assert_right(stream, X, stream.transform(layout(X)))


def test_the_inverse_and_the_density():
    X = raw(dtype=float)[:, 4:12]
    whole = rf.PCA(log1p=True, scale=True).fit(X)
    np.testing.assert_allclose(whole.inverse_transform(whole.transform(X)), X, atol=1e-9)
    np.testing.assert_allclose(whole.get_covariance(), np.cov(np.log1p(X).T), atol=1e-9)

    part = rf.PCA(log1p=True, features=[1, 2, 5], scale=True, clip=2).fit(X)
    values = np.log1p(X).clip(*part.clip_bounds_)[:, [1, 2, 5]]
    normal = scipy.stats.multivariate_normal(values.mean(axis=0), np.cov(values.T))
    np.testing.assert_allclose(part.score_samples(X), normal.logpdf(values))
    for refused in (
        part.get_covariance,
        part.get_precision,
        lambda: part.inverse_transform(X[:, :3]),
    ):
        with pytest.raises(ValueError, match="has 3 features of 8"):
            refused()


def test_reduced_embeddings_keep_their_shards_and_ids(tmp_path):
    X = raw()
    model = rf.PCA(3, normalize="l2")
    shards = FILES["parquet-lists shards"](X, tmp_path)
    scores = model.fit_transform(shards)
    model.transform(shards, out=f"{tmp_path}/reduced/", carry="id")
    assert len(list((tmp_path / "reduced").glob("*.parquet"))) >= 11
    assert_right(model, X, scores, rf.PCA(3, normalize="l2").fit_transform(X))


def test_missing_genotypes_are_left_out_of_a_rows_length(tmp_path):
    X = raw().clip(0, 2)
    X[::7, ::5] = np.nan
    write_bed(tmp_path / "a.bed", X)
    expected = rf.PCA(3, normalize="l2", missing=np.nan).fit(X)
    for kind in rf.PCA, rf.StreamingPCA:
        model = kind(3, normalize="l2").fit(tmp_path / "a.bed")
        np.testing.assert_allclose(
            model.transform(tmp_path / "a.bed", least_squares=False),
            expected.transform(X),
            atol=1e-4,
        )


def test_scores_of_dask_chunks_are_a_dask_array(holding, tmp_path):
    chunks = STORAGES["dask-sparse"](raw(), tmp_path)
    model = rf.PCA(3, **WORKFLOW)
    assert isinstance(model.fit_transform(chunks), da.Array)
    assert isinstance(model.transform(chunks), da.Array)


@pytest.mark.parametrize("storage", ["h5ad-csr shards", "h5ad-csc", "npy"])
def test_files_that_workers_read(storage, tmp_path):
    X = raw()
    check(rf.open_data(FILES[storage](X, tmp_path), client="synchronous"), X, **WORKFLOW)


def test_adjacent_stages_run_as_one_sweep():
    X = raw()
    table = rf.PCA(3, **WORKFLOW).fit(X).scoring(X).table
    assert table.sweep.steps == ["normalize", "log1p", "features", "cut"]
    assert table.base.array is X


def test_a_model_keeps_its_steps_when_its_parameters_change():
    X = raw()
    model = rf.PCA(3, **WORKFLOW).fit(X)
    scores = model.transform(X)
    np.testing.assert_array_equal(model.set_params(log1p=False, normalize=1).transform(X), scores)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_clipped_constant_column_keeps_its_mean(layout):
    X = raw(dtype=float)
    X[:, 0] = 7
    assert check(layout(X), X, scale=True, clip=3).mean_[0] == pytest.approx(7)


def test_least_squares_on_workers_in_runs_of_rows(tmp_path):
    X = raw(dtype=float)
    model = rf.PCA(3, **WORKFLOW).fit(X)
    np.save(tmp_path / "x.npy", X)
    remote = rf.open_data(tmp_path / "x.npy", client="synchronous")
    scores = model.set_params(memory=400_000).transform(remote, least_squares=True)
    np.testing.assert_allclose(scores, model.transform(X), atol=1e-9)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"scale": True, "clip": 2}, {"log1p": True}], ids=str)
def test_a_column_without_values_comes_back_as_nan(options, is_weighted):
    X = raw()[:, :6]
    X[:, 2] = X[1:, 4] = np.nan
    weights = 1 + np.arange(len(X)) % 3 / 7 if is_weighted else None
    model = rf.PCA(2, missing=np.nan, **options).fit(X, sample_weight=weights)
    rows = model.inverse_transform(model.transform(X))
    assert np.array_equal(np.isnan(rows), np.broadcast_to(np.arange(6) == 2, X.shape))
    assert rf.PCA(2, missing=np.nan, features=[1, 2, 4]).fit(X).empty_columns_.tolist() == [2]


@pytest.mark.parametrize("client", [None, "synchronous"])
def test_cca_and_streams_fill_missing_calls_with_the_means(client, tmp_path):
    calls, traits = raw()[:, :12].clip(0, 2), gaussian(700, 3)
    calls[::7, ::5] = np.nan
    X = rf.open_data(write_bed(tmp_path / "a.bed", calls), client=client)
    whole = np.where(np.isnan(calls), np.nanmean(calls, axis=0, dtype=float), calls)
    right = rf.CCA(2).fit(whole, traits).correlations_
    for kind in rf.CCA, rf.StreamingCCA:
        np.testing.assert_allclose(kind(2).fit(X, traits).correlations_, right, rtol=1e-4)
    stream = rf.StreamingPCA(2, features=slice(1, 9)).fit(X)
    right = rf.PCA(2).fit(whole[:, 1:9]).explained_variance_
    np.testing.assert_allclose(stream.explained_variance_, right, rtol=1e-4)
