"""The median total and the variable genes, against scanpy."""

import warnings

import anndata
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp

import rgdfast as rf
from rgdfast._io.shard import StoredSparse
from rgdfast.select import VariableGenes

with warnings.catch_warnings(action="ignore"):
    import scanpy as sc

STEPS = {"normalize": "median", "log1p": True}
N = 80


def simulated(rows=600, genes=400, seed=0):
    """Three samples, shuffled, with types of cell, genes that a sample lacks, and rare genes."""
    rng = np.random.default_rng(seed)
    sample, kind = rng.integers(3, size=(2, rows))
    rates = rng.gamma(0.4, 2, genes) * rng.lognormal(0, 0.7, (3, genes))
    present = rng.random((3, genes)) > 0.1
    depths = rng.lognormal(0, 0.4, (rows, 1))
    counts = rng.poisson(rates[kind] * present[sample] * depths)
    cells = anndata.AnnData(sp.csr_matrix(counts.astype("f4")))
    cells.obs["sample"] = np.array(["a", "b", "c"])[sample]
    cells.obs["sample"] = cells.obs["sample"].astype("category")
    cells.var_names = [f"g{number}" for number in rng.permutation(genes)]
    return cells


@pytest.fixture(scope="module")
def cells():
    return simulated()


def logged(cells, target=None, base=None):
    """Dense, so that scanpy compiles nothing."""
    cells = cells.copy()
    cells.X = cells.X.toarray().astype("f8")
    with warnings.catch_warnings(action="ignore"):
        sc.pp.normalize_total(cells, target_sum=target)
    sc.pp.log1p(cells, base=base)
    return cells


def scanpys_genes(logs, n=N, batch=None):
    """Some of its releases break ties by name, and some by position. Sorted, those are the same."""
    names = logs.var_names
    with warnings.catch_warnings(action="ignore"):
        logs = logs[:, names.argsort()].copy()
        sc.pp.highly_variable_genes(logs, n_top_genes=n, batch_key=batch)
    return np.flatnonzero(logs.var["highly_variable"].loc[names])


def stored(cells, storage, folder):
    cells = cells.copy()
    if "csc" in storage:
        cells.X = cells.X.tocsc()
    if "dense" in storage:
        cells.X = cells.X.toarray().astype("i2", order="F" if "columns" in storage else "C")
    if "dask" in storage:
        cells.X = da.from_array(cells.X, (170, -1), asarray=False)
    if "file" not in storage:
        return cells
    cells.write_h5ad(folder / "cells.h5ad")
    return folder / "cells.h5ad"


@pytest.mark.parametrize("batch", [None, "sample"])
@pytest.mark.parametrize(
    "storage", ["csr", "csc", "dense", "dense columns", "dask", "dense dask", "file", "csc file"]
)
def test_the_genes_and_the_median_are_scanpys(cells, storage, batch, tmp_path):
    model = rf.PCA(2, features=VariableGenes(N, batch), memory="1500kB", **STEPS)
    scores = np.asarray(model.fit_transform(stored(cells, storage, tmp_path)))
    logs = logged(cells)
    genes = scanpys_genes(logs, batch=batch)
    np.testing.assert_array_equal(model.features_, genes)
    assert model.target_sum_ == np.median(cells.X.toarray().sum(axis=1))
    values = logs.X[:, genes] - logs.X[:, genes].mean(axis=0)
    left, singular, _ = np.linalg.svd(values, full_matrices=False)
    np.testing.assert_allclose(abs(scores), abs(left[:, :2] * singular[:2]), atol=5e-3)


@pytest.mark.parametrize("batch", [None, "sample"])
@pytest.mark.parametrize("n", [3, 200, 385, 1000])
def test_any_number_of_genes_at_a_given_total(cells, n, batch):
    model = rf.PCA(1, normalize=1e4, log1p=True, features=VariableGenes(n, batch)).fit(cells)
    np.testing.assert_array_equal(model.features_, scanpys_genes(logged(cells, 1e4), n, batch))


@pytest.mark.parametrize(("base", "is_marked"), [(None, True), (2, True), (None, False)])
def test_logarithms_are_undone_as_scanpy_undoes_them(cells, base, is_marked, tmp_path):
    logs = logged(cells, base=base)
    genes = scanpys_genes(logs, batch="sample")
    if not is_marked:
        del logs.uns["log1p"]
    logs.X = sp.csr_matrix(logs.X)
    for source in logs, stored(logs, "file", tmp_path):
        model = rf.PCA(1, features=VariableGenes(N, "sample")).fit(source)
        np.testing.assert_array_equal(model.features_, genes)


def test_cells_without_counts_or_without_a_batch_are_treated_as_scanpy_treats_them(cells):
    cells = cells.copy()
    cells.X = sp.csr_matrix(cells.X.multiply(np.arange(600)[:, None] >= 101))
    cells.obs.loc[cells.obs_names[::5], "sample"] = np.nan
    model = rf.PCA(1, features=VariableGenes(N, "sample"), **STEPS).fit(cells)
    assert model.target_sum_ == np.median(cells.X.toarray().sum(axis=1)[101:])
    np.testing.assert_array_equal(model.features_, scanpys_genes(logged(cells), batch="sample"))


def test_weights_count_as_repeats(cells):
    weights = np.random.default_rng(1).integers(0, 4, 600)
    X = cells.X.toarray()
    weighted = rf.PCA(1, features=VariableGenes(N), **STEPS).fit(X, sample_weight=weights)
    repeated = rf.PCA(1, features=VariableGenes(N), **STEPS).fit(X.repeat(weights, axis=0))
    assert weighted.target_sum_ == repeated.target_sum_
    np.testing.assert_array_equal(weighted.features_, repeated.features_)


def test_missing_values_are_left_out_of_a_genes_moments(cells):
    X = cells.X.toarray()
    with_gaps = np.vstack([X, X])
    is_first = np.random.default_rng(2).random(X.shape) < 0.5  # each value is left in one copy
    with_gaps[np.vstack([is_first, ~is_first])] = -1
    model = rf.PCA(1, log1p=True, features=VariableGenes(60), missing=-1).fit(with_gaps)
    np.testing.assert_array_equal(model.features_, scanpys_genes(anndata.AnnData(np.log1p(X)), 60))


def test_genes_that_tie_with_the_last_are_all_kept(cells):
    """The 80th to the 83rd are each the higher in a bin of two. scanpy's rounding parts them."""
    X = cells.X.toarray()
    model = rf.PCA(1, log1p=True, features=VariableGenes(80)).fit(X)
    np.testing.assert_array_equal(model.features_, scanpys_genes(anndata.AnnData(np.log1p(X)), 83))


def test_samples_files_are_read_twice_and_the_model_is_saved(cells, tmp_path, monkeypatch):
    for name in "abc":
        cells[cells.obs["sample"] == name].copy().write_h5ad(tmp_path / f"{name}.h5ad")
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    monkeypatch.setattr("rgdfast._io.holding.WORK_TO_OPEN_A_FILE", 0)
    blocks, rows_read = StoredSparse.blocks, []

    def counted(self, axis, start, stop, step):
        rows_read.append(stop - start)
        return blocks(self, axis, start, stop, step)

    monkeypatch.setattr(StoredSparse, "blocks", counted)
    model = rf.PCA(2, features=VariableGenes(N, "source"), scale=True, clip=10, **STEPS)
    scores = model.fit_transform(tmp_path / "*.h5ad")
    assert 2 <= sum(rows_read) / 600 < 2.5  # with a few rows that size the chosen genes
    np.testing.assert_array_equal(model.features_, scanpys_genes(logged(cells), batch="sample"))

    model.save(tmp_path / "model.npz")
    loaded = rf.load(tmp_path / "model.npz")
    assert (loaded.features, loaded.normalize) == (VariableGenes(N, "source"), "median")
    first = loaded.transform(tmp_path / "a.h5ad")  # at the fitted median, not at its own
    np.testing.assert_allclose(first, scores[: len(first)], atol=1e-4)


def test_refusals(cells):
    X = cells.X.toarray()
    with_nan, scaled = X.copy(), np.random.default_rng(0).normal(-1, 1, X.shape)
    with_nan[7, 9] = np.nan
    for options, data, message in [
        ({"features": 200}, X, r"VariableGenes\(200\)"),
        ({"features": VariableGenes(N, "donor")}, cells, "has no 'donor'"),
        ({"features": VariableGenes(N)}, scaled, "mean is negative"),
        ({"features": VariableGenes(N)}, X + 1000.5, "too large to be logarithms"),
        ({"features": VariableGenes(N)}, np.ones((9, 4)), "No gene of X varies"),
        ({"features": VariableGenes(N), "log1p": True}, with_nan, "row 7, column 9"),
        ({"normalize": "median"}, with_nan, "row 7, column 9"),
        ({"normalize": "median"}, 0 * X, "no row of X has a positive sum"),
    ]:
        with pytest.raises(ValueError, match=message):
            rf.PCA(1, **options).fit(data)
    with pytest.raises(ValueError, match="n must be an integer"):
        VariableGenes(0)
    with pytest.raises(ValueError, match="normalize='median' depends on all of the rows"):
        rf.StreamingPCA(1, normalize="median").partial_fit(X)
