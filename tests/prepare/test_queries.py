"""A model reads and prepares a query as it did the fitted cells."""

import anndata
import numpy as np
import pytest
import scipy.sparse as sp

import rgdfast as rf
from rgdfast._cli.main import main

STEPS = {"normalize": 1e4, "log1p": True}


def simulated(rows=120, genes=60):
    """The first ten genes take 30% of every cell's counts."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 3, (3, genes))[np.arange(rows) % 3]).astype(float)
    counts[:, :10] = counts[:, 10:].sum(axis=1, keepdims=True) * 3 / 70
    return anndata.AnnData(sp.csr_matrix(counts))


def with_logs_in_x(cells, **mark):
    layers = {"counts": cells.X}
    return anndata.AnnData(cells.X.log1p(), layers=layers, uns={"log1p": mark})


@pytest.mark.parametrize(
    ("rows", "layout", "normalize"),
    [(120, "csr", 1e4), (120, "csc", 1e4), (120, "csr", "median"), (2400, "csr", 1e4)],
)
def test_absent_genes_keep_their_share_of_a_cells_total(rows, layout, normalize, tmp_path):
    cells = simulated(rows)
    cells.X = cells.X.asformat(layout)
    model = rf.PCA(2, normalize=normalize, log1p=True, features=range(20, 60), scale=True)
    scores = model.fit_transform(cells)
    model.save(tmp_path / "model.npz")
    query = cells[:, :9:-1].copy()
    found = rf.load(tmp_path / "model.npz").transform(query, least_squares=True)
    np.testing.assert_allclose(found, scores, atol=1e-7)


def test_a_total_that_cannot_be_estimated_is_refused():
    cells = simulated()
    model = rf.PCA(2, features=range(45, 60), **STEPS).fit(cells)
    with pytest.raises(ValueError, match=r"45 absent columns held \d\d% of the fitted rows' sums"):
        model.transform(cells[:, 45:].copy(), least_squares=True)
    stream = rf.StreamingPCA(2, features=range(45, 60), **STEPS).partial_fit(cells)
    with pytest.raises(ValueError, match="does not know their share"):
        stream.transform(cells[:, 1:].copy(), least_squares=True)


def test_a_length_is_not_taken_over_fewer_columns():
    cells = simulated()
    query = cells[:, 10:].copy()
    model = rf.PCA(2, normalize="l2", features=range(20, 60)).fit(cells)
    with pytest.raises(ValueError, match="10 absent columns count in each row's length"):
        model.transform(query, least_squares=True)


@pytest.mark.parametrize("mark", [{}, {"base": None}, {"base": 2}])
def test_logarithms_are_not_logged_again(mark, tmp_path):
    counts = anndata.AnnData(simulated().X.rint())
    logs, model = with_logs_in_x(counts, **mark), rf.PCA(2, **STEPS).fit(counts)
    logs.write_h5ad(tmp_path / "logs.h5ad")
    counts.write_h5ad(tmp_path / "counts.h5ad")
    for source in logs, tmp_path / "logs.h5ad", tmp_path / "*.h5ad":
        for call in rf.PCA(2, **STEPS).fit, rf.StreamingPCA(2, **STEPS).fit, model.transform:
            with pytest.raises(ValueError, match="holds logarithms already"):
                call(source)

    expected = model.transform(counts)
    np.testing.assert_allclose(model.transform(rf.open_data(logs, key="layers/counts")), expected)
    logs.X = logs.layers["counts"]  # which leaves the mark behind
    np.testing.assert_allclose(model.transform(logs), expected)


def test_a_model_reads_the_layer_that_it_was_fitted_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = simulated()
    cells = with_logs_in_x(counts)
    cells.write_h5ad("cells.h5ad")
    model = rf.PCA(2, **STEPS)
    scores = model.fit_transform(rf.open_data("cells.h5ad", key="layers/counts"))
    model.save("model.npz")
    assert main(["transform", "model.npz", "cells.h5ad", "-o", "again.npy"]) == 0
    np.testing.assert_allclose(np.load("again.npy"), scores, atol=1e-9)
    for source in cells, rf.open_data(counts, key="X"):
        np.testing.assert_allclose(model.transform(source), scores, atol=1e-9)
    with pytest.raises(ValueError, match="no matrix 'layers/counts'"):
        model.transform(counts)
    assert model.fit(counts).layer_in_ is None


def test_samples_that_marked_different_genes_are_refused(tmp_path):
    cells = simulated()
    for number in 0, 1:
        sample = cells[number::2].copy()
        sample.var["highly_variable"], sample.var["coding"] = np.arange(60) % 2 == number, True
        sample.write_h5ad(tmp_path / f"{number}.h5ad")
    with pytest.raises(ValueError, match="VariableGenes"):
        rf.PCA(2, features="highly_variable").fit(tmp_path / "*.h5ad")
    assert len(rf.PCA(2, features="coding").fit(tmp_path / "*.h5ad").features_) == 60
