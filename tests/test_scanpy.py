"""Against scanpy, on real counts: 700 blood cells from 10x Genomics, which scanpy ships."""

import inspect
import json
import warnings
from functools import partial
from pathlib import Path

import anndata
import matplotlib.figure
import numpy as np
import pytest
import scipy.sparse as sp

import rgdfast as rf
from rgdfast._cli.main import main
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

with warnings.catch_warnings(action="ignore"):
    import scanpy as sc

WORKFLOW = {"normalize": 1e4, "log1p": True, "scale": True, "clip": 10}
K = 20
SCANPYS_ARGUMENTS = set(inspect.signature(sc.pp.pca).parameters)

# Later releases of scanpy warn of the arguments that earlier ones need.
pytestmark = pytest.mark.filterwarnings("ignore:The argument .* is deprecated:FutureWarning")


@pytest.fixture(scope="module")
def counts():
    """They are stored as log1p(1e4 count / total), to three decimals."""
    with warnings.catch_warnings(action="ignore"):
        shipped = sc.datasets.pbmc68k_reduced()
    values = np.expm1(shipped.raw.X.toarray()) * shipped.obs[["n_counts"]].to_numpy() / 1e4
    np.testing.assert_allclose(values, values.round(), rtol=2e-3)
    obs, var = shipped.obs[["bulk_labels"]], shipped.var[["highly_variable"]]
    return anndata.AnnData(sp.csr_matrix(values.round()), obs.copy(), var.copy())


def log_normalised(counts):
    data = counts.copy()
    data.X = data.X.toarray().astype(np.float64)
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    return data


def by_scanpy(counts):
    data = log_normalised(counts)[:, counts.var["highly_variable"]].copy()
    sc.pp.scale(data, max_value=10)
    sc.pp.pca(data, K, svd_solver="full", dtype="float64")
    return data


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-3 * np.abs(theirs).max())


def test_raw_counts_give_the_standard_workflow_and_project_a_query(counts, tmp_path):
    reference, query = counts[:600].copy(), counts[600:].copy()
    theirs = by_scanpy(reference)
    assert (theirs.X == 10).sum() > 10  # so that clipping matters
    model = rf.PCA(K, features="highly_variable", **WORKFLOW)
    assert_close(model.fit_transform(reference), theirs.obsm["X_pca"])
    assert_close(model.components_[:, model.features_].T, theirs.varm["PCs"])
    np.testing.assert_allclose(model.explained_variance_, theirs.uns["pca"]["variance"], rtol=1e-4)

    model.save(tmp_path / "model.npz")
    query[:, ::-1].copy().write_h5ad(tmp_path / "query.h5ad")
    values = log_normalised(query)[:, theirs.var_names].X
    values = ((values - theirs.var["mean"].values) / theirs.var["std"].values).clip(-10, 10)
    expected = (values - theirs.X.mean(axis=0)) @ theirs.varm["PCs"]
    assert_close(rf.load(tmp_path / "model.npz").transform(tmp_path / "query.h5ad"), expected)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"n_comps": 5, "mask_var": None, "layer": "halves", "key_added": "mine"},
        {"n_comps": 5, "zero_center": False, "dtype": "float64"},
        {"mask_var": np.arange(765) < 12},
    ],
    ids=lambda arguments: " ".join(arguments),
)
def test_pca_leaves_what_scanpys_does(arguments, counts, tmp_path):
    ours = log_normalised(counts)
    ours.layers["halves"] = ours.X / 2
    if "mask_var" in arguments and "mask" in SCANPYS_ARGUMENTS:  # which alone can say None
        arguments = {name.replace("mask_var", "mask"): value for name, value in arguments.items()}
    theirs = sc.pp.pca(ours, copy=True, **arguments)
    assert rf.scanpy.pca(ours, **arguments) is None
    ours.write_h5ad(tmp_path / "ours.h5ad")
    ours = anndata.read_h5ad(tmp_path / "ours.h5ad")
    for place in "obsm", "varm":
        ((key, expected),) = getattr(theirs, place).items()
        assert getattr(ours, place)[key].dtype == expected.dtype
        assert_close(getattr(ours, place)[key], expected)
    key = arguments.get("key_added", "pca")
    if "use_highly_variable" not in theirs.uns[key]["params"]:  # since scanpy 1.13
        del ours.uns[key]["params"]["use_highly_variable"]
    np.testing.assert_equal(ours.uns[key]["params"], theirs.uns[key]["params"])
    for name in "variance", "variance_ratio":
        np.testing.assert_allclose(ours.uns[key][name], theirs.uns[key][name], rtol=1e-7)


def test_pca_of_raw_backed_counts_and_of_a_matrix(counts, tmp_path):
    counts.write_h5ad(tmp_path / "raw.h5ad")
    backed = anndata.read_h5ad(tmp_path / "raw.h5ad", backed="r")
    rf.scanpy.pca(backed, K, **WORKFLOW)
    backed.file.close()
    assert_close(backed.obsm["X_pca"], by_scanpy(counts).obsm["X_pca"])

    assert "X_pca" in rf.scanpy.pca(counts, 2, copy=True).obsm
    assert "X_pca" not in counts.obsm
    X = log_normalised(counts).X
    ours, theirs = (pca(X, 3, return_info=True) for pca in (rf.scanpy.pca, sc.pp.pca))
    for found, expected in zip(ours, theirs, strict=True):
        assert_close(found, expected)
    with pytest.raises(ValueError, match="'variable' is not a column of var"):
        rf.scanpy.pca(counts, mask_var="variable")


def test_pca_takes_scanpys_arguments_and_settings(counts, request):
    assert SCANPYS_ARGUMENTS.issubset(inspect.signature(rf.scanpy.pca).parameters)
    cells = log_normalised(counts)
    request.addfinalizer(partial(setattr, sc.settings, "N_PCS", sc.settings.N_PCS))
    sc.settings.N_PCS = 7
    for arguments in {}, {"zero_center": None, "random_state": np.random.RandomState(0)}:
        theirs = sc.pp.pca(cells, copy=True, svd_solver="arpack", **arguments)
        assert_close(
            rf.scanpy.pca(cells, copy=True, **arguments).obsm["X_pca"], theirs.obsm["X_pca"]
        )
    rf.scanpy.pca(cells, mask=None, rng=np.random.default_rng(1))
    assert_close(cells.obsm["X_pca"], sc.pp.pca(cells.X))

    cells.obsm["proteins"] = cells.X[:, :9]
    rf.scanpy.pca(cells, 3, obsm="proteins", key_added="of proteins")
    scores, components, *_ = sc.pp.pca(cells.X[:, :9], 3, return_info=True)
    assert_close(cells.obsm["of proteins"], scores)
    assert_close(cells.uns["of proteins"]["components"], components.T)


def keys_of(cells):
    return [*cells.obsm], [*cells.varm], [key for key in cells.uns if key != "log1p"]


def with_other_matrices(counts):
    cells = log_normalised(counts)
    cells.layers["halves"], cells.obsm["proteins"] = cells.X / 2, cells.X[:, :9]
    return cells


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ({"use": "X"}, {}),
        ({"use": "layers.halves", "out": "obsm.mine"}, {"layer": "halves", "key_added": "mine"}),
        ({"use": "obsm.proteins"}, {"obsm": "proteins"}),
        ({"out": {"embedding": "obsm.X_pca", "loadings": "varm.PCs"}}, {}),
    ],
)
def test_use_and_out_say_what_the_older_arguments_do(newer, older, counts):
    cells = with_other_matrices(counts)
    found, expected = (rf.scanpy.pca(cells, 3, copy=True, **given) for given in (newer, older))
    assert keys_of(found) == keys_of(expected)
    for slot in "obsm", "varm", "uns":
        np.testing.assert_equal(dict(getattr(found, slot)), dict(getattr(expected, slot)))


def test_out_true_returns_and_writes_nothing(counts):
    cells = log_normalised(counts)
    found = rf.scanpy.pca(cells, 3, out=True)
    assert keys_of(cells) == ([], [], [])
    sc.pp.pca(cells, 3)
    assert_close(found.embedding, cells.obsm["X_pca"])
    assert_close(found.loadings, cells.varm["PCs"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"use": "halves"}, "use must be X, a layer or a matrix in obsm"),
        ({"use": "X", "layer": "halves"}, "only one of use, layer and obsm"),
        ({"out": "varm.mine"}, "out must point into obsm"),
        ({"out": {"loadings": "varm.mine"}}, "out must name 'embedding'"),
        ({"out": "obsm.mine", "key_added": "mine"}, "out or key_added, not both"),
    ],
)
def test_a_wrong_place_is_refused(arguments, message, counts):
    with pytest.raises(ValueError, match=message):
        rf.scanpy.pca(counts, 3, **arguments)


@pytest.mark.skipif("out" not in SCANPYS_ARGUMENTS, reason="scanpy has them from 1.13")
@pytest.mark.parametrize("preset", ["ScanpyV1", "ScanpyV2Preview"])
def test_accessors_and_presets_are_taken_as_scanpy_takes_them(preset, counts, monkeypatch):
    # The preview asks for packages that its PCA does not use.
    monkeypatch.setattr("scanpy._settings.presets._missing_scanpy2_deps", list)
    A = anndata.acc.A
    counts = with_other_matrices(counts)
    counts.var["first"] = np.arange(765) < 12
    for arguments in (
        {"use": A.X, "mask": A.var["first"]},
        {"use": A.layers["halves"], "out": A.obsm["mine"]},
        {"use": A.obsm["proteins"], "out": A.obsm["X_pca"]},
        {"out": {"embedding": A.obsm["mine"]}},
        {"out": {"embedding": A.obsm["X_pca"], "loadings": A.varm["mine"]}},
    ):
        ours, theirs = counts.copy(), counts.copy()
        with sc.settings.override(preset=sc.Preset[preset]):
            rf.scanpy.pca(ours, 3, **arguments)
            sc.pp.pca(theirs, 3, **arguments)
        assert keys_of(ours) == keys_of(theirs)
        for slot in "obsm", "varm":
            for key, expected in getattr(theirs, slot).items():
                assert_close(getattr(ours, slot)[key], expected)


def test_the_whole_workflow_gives_scanpys_genes_and_scores_and_is_recorded(counts, tmp_path):
    cells = counts.copy()
    cells.obs["batch"] = np.array(["a", "b", "c"])[np.arange(700) % 3]
    theirs = cells.copy()
    theirs.X = theirs.X.toarray()
    sc.pp.normalize_total(theirs)
    sc.pp.log1p(theirs)
    sc.pp.highly_variable_genes(theirs, n_top_genes=200, batch_key="batch")
    is_chosen = theirs.var["highly_variable"].to_numpy()
    theirs = theirs[:, is_chosen].copy()
    sc.pp.scale(theirs, max_value=10)
    sc.pp.pca(theirs, K, svd_solver="full")

    steps = WORKFLOW | {"normalize": "median"}
    rf.scanpy.pca(cells, K, features=rf.select.VariableGenes(200, batch="batch"), **steps)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    record, X = cells.uns["pca"], cells.X.toarray()
    np.testing.assert_array_equal(record["params"]["mask_var"], is_chosen)
    assert_close(cells.obsm["X_pca"], theirs.obsm["X_pca"])

    assert [record["params"][name] for name in ("log1p", "scale", "clip")] == [True, True, 10]
    values = np.log1p(X / X.sum(axis=1, keepdims=True) * record["params"]["normalize"])
    values = (values.clip(*record["clip_bounds"]) - record["mean"]) / record["scale"]
    assert_close(values @ cells.varm["PCs"], theirs.obsm["X_pca"])


def test_the_file_that_scanpy_ships_in_an_old_layout(counts):
    path = next(Path(sc.datasets.__file__).parent.glob("*pbmc68k_reduced.h5ad"), None)
    if path is None:
        pytest.skip("this scanpy no longer ships it")
    table = open_table(path, Context())
    assert list(table.schema.names) == list(counts.var_names)
    assert list(table.annotation(0, "bulk_labels")) == list(counts.obs["bulk_labels"])


def test_a_plot_takes_its_colours_from_obs(counts):
    model = rf.PCA(2, **WORKFLOW).fit(counts)
    ax = rf.plot.scores(model, counts, matplotlib.figure.Figure().subplots(), color="bulk_labels")
    names = {text.get_text() for text in ax.get_legend().get_texts()}
    assert names == set(counts.obs["bulk_labels"])
    with pytest.raises(ValueError, match="none called 'labels'"):
        rf.plot.scores(model, counts, ax, color="labels")


@pytest.mark.parametrize("features", ["highly_variable", "@genes.txt"])
def test_the_command(features, counts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    counts.write_h5ad("raw.h5ad")
    (tmp_path / "genes.txt").write_text("\n".join(counts.var_names[counts.var["highly_variable"]]))
    steps = f"--normalize 1e4 --log1p --features {features} --scale --clip 10"
    outputs = "--scores pcs.npy -o model.npz --plot pcs.svg --color bulk_labels --json"
    assert main(f"pca raw.h5ad -k {K} {steps} {outputs}".split()) == 0
    assert json.loads(capsys.readouterr().out)["n_components"] == K
    assert "CD14+ Monocyte" in (tmp_path / "pcs.svg").read_text()
    assert main(["transform", "model.npz", "raw.h5ad", "-o", "again.npy"]) == 0
    assert main(f"batch raw.h5ad -k {K} {steps} --out-dir out --scores npy".split()) == 0
    assert main(["info", "model.npz"]) == 0
    expected = by_scanpy(counts).obsm["X_pca"]
    for path in "pcs.npy", "again.npy", *(tmp_path / "out").glob("*.npy"):
        assert_close(np.load(path), expected)
