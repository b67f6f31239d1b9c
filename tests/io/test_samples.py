"""Inputs that are joined keep their columns' identity, and say where each row came from."""

import anndata
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from oracle import assert_fits, decaying

import rgdfast as rf
from rgdfast._cli.main import main
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

X = decaying(40, 8)
GENES = np.array(list("abcdefgh"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def sample(rows, genes=slice(None)):
    """Its barcodes are those of any other."""
    obs = pd.DataFrame({"passed": np.arange(20) % 4 > 0}, [f"cell{i}" for i in range(20)])
    obs["kind"] = pd.Categorical([f"kind{i % 3}" for i in range(40)][rows])
    return anndata.AnnData(sp.csr_matrix(X[rows, genes]), obs, pd.DataFrame(index=GENES[genes]))


def stored(samples, storage):
    if storage == "files":
        for name, own in zip("pq", samples, strict=True):
            own.write_h5ad(f"{name}.h5ad")
        return ["p.h5ad", "q.h5ad"]
    return dict(zip("pq", samples, strict=True)) if storage == "dict" else samples


@pytest.mark.parametrize("storage", ["files", "dict", "list"])
def test_genes_are_aligned_and_cells_say_their_sample(storage):
    data = stored([sample(slice(20)), sample(slice(20, 40), slice(None, None, -1))], storage)
    model = rf.PCA(2).fit(data)
    assert_fits(model, X)
    sources = np.repeat(["0", "1"] if storage == "list" else ["p", "q"], 20)

    written = pd.read_csv(model.transform(data, out="s.csv"), dtype={"source": str})
    assert list(written.columns) == ["obs", "source", "pca0", "pca1"]
    assert list(written["source"]) == list(sources)
    np.testing.assert_allclose(written.iloc[:, 2:], model.transform(rf.open_data(data)))

    passed = rf.open_data(data, rows="passed")
    written = pd.read_parquet(model.transform(passed, out="s.parquet", carry=["kind", "source"]))
    rows = np.flatnonzero(np.arange(40) % 4)
    assert list(written["kind"]) == [f"kind{row % 3}" for row in rows]
    assert list(written["source"]) == list(sources[rows])


@pytest.mark.parametrize("storage", ["files", "list"])
def test_other_genes_are_counted_or_left_out(storage):
    data = stored([sample(slice(20), slice(7)), sample(slice(20, 40), slice(7, 1, -1))], storage)
    with pytest.raises(ValueError, match=r"5 in both, 1 only in .*'h'.* 2 only in .*join='inner'"):
        rf.PCA(2).fit(data)
    assert_fits(rf.PCA(2).fit(rf.open_data(data, join="inner")), X[:, 2:7])
    assert_fits(rf.PCA(2).fit(rf.open_data(data, join="inner", exclude="c")), X[:, 3:7])


def test_a_column_of_var_is_taken_from_every_sample():
    samples = [sample(slice(20)), sample(slice(20, 40), slice(None, None, -1))]
    for own in samples:
        own.var["chosen"] = own.var_names.isin(list("abc"))
    assert list(rf.PCA(2, features="chosen").fit(samples).features_) == [0, 1, 2]
    samples[1].var["chosen"] = samples[0].var["chosen"].to_numpy()
    with pytest.raises(ValueError, match="samples differ in 'chosen'"):
        rf.PCA(2, features="chosen").fit(samples)


@pytest.mark.parametrize(
    ("paths", "sources"),
    [
        (["runs/s1/outs/counts.npy", "runs/s2/outs/counts.npy"], ["s1", "s2"]),
        (["a/x.npy", "a/b/x.npy"], ["x", "b/x"]),
        (["a/x.npy", "b/y.npy"], ["a/x", "b/y"]),
        (["a/x.npy"], ["x"]),
    ],
)
def test_a_source_is_what_tells_the_paths_apart(paths, sources, folder):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, X[:1])
    assert list(open_table(paths, Context()).annotation(0, "source")) == sources


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("first", [20, 19])
def test_scores_of_tables_name_their_source_only_if_labels_repeat(first, suffix):
    labels = [f"s{i}" for i in (*range(20), *range(first, first + 20))]
    frame = pd.DataFrame(X, pd.Index(labels, name="who"), GENES).assign(group="control")
    for name, own in ("p", frame[:20]), ("q", frame[20:].rename_axis("Who")):
        getattr(own, f"to_{suffix}")(f"{name}.{suffix}")
    assert main(["pca", f"p.{suffix}", f"q.{suffix}", "-k", "1", "--scores", "s.tsv"]) == 0
    written = pd.read_csv("s.tsv", sep="\t")
    assert list(written["who"]) == labels
    assert ("source" in written) == (first == 19)


def test_a_text_tables_names_are_carried_and_not_its_row_numbers():
    frame = pd.DataFrame(X, columns=GENES).assign(who=[f"s{i}" for i in range(40)], site="north")
    frame.to_csv("a.csv")
    model = rf.PCA(1).fit("a.csv")
    assert pd.read_csv(model.transform("a.csv", out="s.csv"))["who"].equals(frame["who"])
    assert set(pd.read_csv(model.transform("a.csv", out="s.csv", carry="site"))["site"]) == {
        "north"
    }


def test_headerless_shards_have_to_use_the_same_columns():
    for name, rows, empty in ("p", slice(20), 1), ("q", slice(20, 40), 2):
        pd.DataFrame(X[rows]).mask(np.tile(np.arange(8) == empty, (20, 1))).to_csv(
            f"{name}.csv", header=False, index=False
        )
    with pytest.raises(ValueError, match="column 2 in place of 3"):
        rf.PCA(1).fit(["p.csv", "q.csv"])


def write_field(path, rows, latitudes, dimensions=("lat", "lon"), kind="f8"):
    with netCDF4.Dataset(path, "w") as file:
        for name, size in ("time", 20), *zip(dimensions, (2, 4), strict=True):
            file.createDimension(name, size)
        file.createVariable(dimensions[0], kind, dimensions[:1])[:] = latitudes
        file.createVariable("sst", "f8", ("time", *dimensions))[:] = X[rows].reshape(20, 2, 4)
    return path


def test_fields_have_to_share_a_grid():
    first = write_field("p.nc", slice(20), [10.1, 20.1])
    second = write_field("q.nc", slice(20, 40), [10.1, 20.1], ("latitude", "longitude"), "f4")
    rf.PCA(2).fit([first, second]).save("model.npz")
    model = rf.load("model.npz")
    assert_fits(model, X)
    write_field(second, slice(20, 40), [20.1, 10.1])
    with pytest.raises(ValueError, match=r"q\.nc .* it has lat 20.1 in place of 10.1"):
        rf.PCA(2).fit([first, second])
    with xr.open_dataset(second) as file:
        for other in second, file["sst"]:
            with pytest.raises(ValueError, match="not on the fitted grid"):
                model.transform(other)
        np.testing.assert_allclose(
            model.transform(file["sst"].sortby("lat")), model.transform(np.roll(X[20:], 4, 1))
        )


def test_the_command_chooses_cells_and_genes():
    paths = stored([sample(slice(20)), sample(slice(20, 40))], "files")
    assert main(["pca", *paths, *"--rows passed --exclude b,c -k 2 -o m.npz".split()]) == 0
    assert_fits(rf.load("m.npz"), np.delete(X[np.arange(40) % 4 > 0], [1, 2], 1))


def test_the_command_finds_variable_genes_by_source(capsys):
    rng = np.random.default_rng(0)
    samples = [anndata.AnnData(rng.poisson(rng.gamma(1, 3, (30, 90))).astype("f4")) for _ in "pq"]
    words = ["pca", *stored(samples, "files"), *"-k 2 --normalize 1e3 --log1p -o m.npz".split()]
    assert main([*words, "--variable-genes", "20", "--batch", "source"]) == 0
    genes = rf.select.VariableGenes(20, batch="source")
    right = rf.PCA(2, normalize=1e3, log1p=True, features=genes).fit(samples)
    np.testing.assert_array_equal(rf.load("m.npz").features_, right.features_)
    assert main([*words, "--features", "2000"]) == 2
    assert "--variable-genes 2000" in capsys.readouterr().err
