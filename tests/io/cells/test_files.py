"""AnnData as an object and as a file of any age, and Cell Ranger's outputs."""

import gzip
import subprocess
import sys
import tracemalloc

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from oracle import assert_fits, counts

import rgdfast as rf
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

X = counts(60, 12, 1.0).astype(np.float32)
CELLS = [f"cell{i}" for i in range(60)]
GENES = [f"gène{i}" for i in range(12)]
VARIABLE = np.arange(12) % 3 > 0
KINDS = ["T", "B", "NK"] * 20


def cells(layout=sp.csr_matrix):
    obs = pd.DataFrame({"kind": pd.Categorical(KINDS), "good": np.arange(60) < 45}, CELLS)
    data = anndata.AnnData(layout(X), obs, pd.DataFrame({"variable": VARIABLE}, GENES))
    data.layers["squares"], data.obsm["embedding"] = layout(X * X), X[:, :4] + 1
    data.uns["log1p"] = {"base": None}
    return data


def assert_opens_as(data, values, rows=CELLS, columns=GENES):
    assert_fits(rf.PCA(2).fit(data), values)
    table = open_table(data, Context())
    assert list(table.row_labels().values) == list(rows)
    assert list(table.schema.names) == list(columns)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize("place", ["memory", "backed", "file"])
def test_anndata_with_its_names_annotations_and_views(layout, place, tmp_path):
    data = cells(layout)
    if place != "memory":
        data.write_h5ad(path := tmp_path / "a.h5ad")
        data = path if place == "file" else anndata.read_h5ad(path, backed="r")
    assert_opens_as(data, X)
    assert_opens_as(rf.open_data(data, key="layers/squares"), X * X)
    assert_fits(rf.PCA(2).fit(rf.open_data(data, key="obsm/embedding")), X[:, :4] + 1)
    part = X[:45, VARIABLE], CELLS[:45], np.array(GENES)[VARIABLE]
    assert_opens_as(rf.open_data(data, rows="good", columns="variable"), *part)
    assert list(open_table(data, Context()).annotation(0, "kind")) == KINDS
    with pytest.raises(ValueError, match=r"no matrix 'squares'.*one of 'X', 'layers/squares'"):
        rf.PCA(2).fit(rf.open_data(data, key="squares"))
    if place != "file":
        assert_opens_as(data[:45, VARIABLE], *part)
        assert_opens_as(data[[7, 3, 50, 9]], X[[7, 3, 50, 9]], np.array(CELLS)[[7, 3, 50, 9]])
    if place == "backed":
        data.file.close()


def test_the_matrix_of_a_dense_view():
    assert_fits(rf.PCA(2).fit(cells(np.asarray)[:, VARIABLE].X), X[:, VARIABLE])


def test_anndata_of_dask_chunks_stays_lazy():
    data = cells(lambda values: da.from_array(values, (25, -1)))
    assert_opens_as(data, X)
    assert isinstance(rf.PCA(2).fit_transform(data), da.Array)


def test_raw_has_its_own_genes(tmp_path):
    data = cells()
    data.raw = data
    data = data[:, VARIABLE].copy()
    data.write_h5ad(tmp_path / "a.h5ad")
    for source in data, tmp_path / "a.h5ad":
        assert_opens_as(rf.open_data(source, key="raw/X"), X)


def as_version_7(file):
    file.attrs.clear()


def as_version_6(file):
    file.attrs.clear()
    file["X"].attrs.clear()
    file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=X.shape)
    del file["obs"], file["var"]
    file["obs"] = np.rec.fromarrays([np.array(CELLS, "S")], names="index")
    file["var"] = np.rec.fromarrays([np.strings.encode(GENES), VARIABLE], names="index,variable")


def as_another_writer(file):
    for element in file, file["X"]:
        element.attrs["encoding-type"] = np.array([element.attrs["encoding-type"]], "S")
    file["var"].attrs["_index"] = np.bytes_("_index")


def with_nullable_names(file):
    del file["var/_index"]
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(file["var"], "_index", pd.array(GENES, "string"))


@pytest.mark.parametrize(
    "age", [as_version_7, as_version_6, as_another_writer, with_nullable_names]
)
def test_files_of_other_versions_and_writers(age, tmp_path):
    cells().write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        age(file)
    assert_opens_as(path, X)
    assert_fits(rf.PCA(2).fit(rf.open_data(path, columns="variable")), X[:, VARIABLE])


def test_no_other_array_is_taken_for_x(tmp_path):
    cells().write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        del file["layers"]
        file["X"].attrs.clear()
    with pytest.raises(ValueError, match="X is a sparse matrix that does not give its shape"):
        rf.PCA(2).fit(path)
    with h5py.File(path, "r+") as file:
        del file["X"]
    with pytest.raises(ValueError, match=r"no matrix 'X'.*obsm/embedding"):
        rf.PCA(2).fit(path)


def test_a_file_is_read_without_importing_anndata(tmp_path):
    cells().write_h5ad(tmp_path / "a.h5ad")
    script = (
        "import sys, rgdfast as rf; "
        "rf.PCA(2).fit_transform(rf.open_data('a.h5ad', columns='variable')); "
        "assert not {'anndata', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


SYMBOLS = ["A", "B", "A", "A-1", "A", *"CDEFG", "CD3", "CD4"]
UNIQUE = ["A", "B", "A-2", "A-1", "A-3", *"CDEFG", "CD3", "CD4"]
TYPES = ["Gene Expression"] * 10 + ["Antibody Capture"] * 2


def write_folder(folder, prefix="", is_old=False):
    features = [[f"ID{i}", SYMBOLS[i], TYPES[i]][: 3 - is_old] for i in range(12)]
    opener, suffix = (open, "") if is_old else (gzip.open, ".gz")
    with opener(folder / f"{prefix}matrix.mtx{suffix}", "wb") as file:
        scipy.io.mmwrite(file, sp.coo_array(X.T.astype(int)), comment="metadata_json: {}")
    lists = {"barcodes": CELLS, "genes" if is_old else "features": map("\t".join, features)}
    for name, lines in lists.items():
        with opener(folder / f"{prefix}{name}.tsv{suffix}", "wt") as file:
            file.writelines(f"{line}\n" for line in lines)


def write_hdf5(path, *genomes):
    matrix = sp.csc_array(X.T.astype(np.int32))
    with h5py.File(path, "w") as file:
        file["droplet_latents/encoding"] = X[:, :5]
        for name in genomes or ["matrix"]:
            group = file.create_group(name)
            group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
            group.update(shape=matrix.shape, barcodes=np.array(CELLS, "S"))
            group["gene_names" if genomes else "features/name"] = np.array(SYMBOLS, "S")
            if not genomes:
                group["features/feature_type"] = np.array(TYPES, "S")


def test_cell_ranger_has_cells_as_rows_and_genes_by_symbol(tmp_path):
    write_folder(tmp_path)
    write_folder(tmp_path, "GSM1_")
    write_hdf5(tmp_path / "a.h5")
    for name in "", "matrix.mtx.gz", "GSM1_matrix.mtx.gz", "a.h5":
        assert_opens_as(tmp_path / name, X[:, :10], columns=UNIQUE[:10])
        antibodies = rf.open_data(tmp_path / name, key="Antibody Capture")
        assert_opens_as(antibodies, X[:, 10:], columns=UNIQUE[10:])
        with pytest.raises(ValueError, match=r"type 'Peaks'.*'Antibody Capture'"):
            rf.PCA(2).fit(rf.open_data(tmp_path / name, key="Peaks"))
    assert_fits(
        rf.PCA(2).fit(rf.open_data(tmp_path / "a.h5", key="droplet_latents/encoding")), X[:, :5]
    )


def test_cell_ranger_before_version_3(tmp_path):
    write_folder(tmp_path, is_old=True)
    write_hdf5(tmp_path / "one.h5", "hg19")
    write_hdf5(tmp_path / "two.h5", "hg19", "mm10")
    for data in tmp_path, tmp_path / "one.h5", rf.open_data(tmp_path / "two.h5", key="mm10"):
        assert_opens_as(data, X, columns=UNIQUE)
    with pytest.raises(ValueError, match=r"several genomes.*'hg19', 'mm10'"):
        rf.PCA(2).fit(tmp_path / "two.h5")


def test_cell_rangers_lists_have_to_fit_its_matrix(tmp_path):
    write_folder(tmp_path, is_old=True)
    (tmp_path / "barcodes.tsv").write_text("one\ntwo\n")
    with pytest.raises(ValueError, match="12 features and 2 barcodes"):
        rf.PCA(2).fit(tmp_path)
    (tmp_path / "barcodes.tsv").unlink()
    assert_fits(rf.PCA(2).fit(tmp_path), X)  # its header still says which way it lies


def test_nullable_names_are_read_without_anndata(tmp_path, monkeypatch):
    obs, var = (pd.DataFrame(index=pd.array(names, "string")) for names in (CELLS, UNIQUE))
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(X, obs, var).write_h5ad(tmp_path / "x.h5ad")
    with h5py.File(tmp_path / "x.h5ad") as file:
        assert "mask" in file["obs/_index"]
    monkeypatch.setitem(sys.modules, "anndata", None)
    assert_opens_as(tmp_path / "x.h5ad", X, columns=UNIQUE)


def test_cell_rangers_h5_takes_no_more_memory_than_an_h5ad(tmp_path, monkeypatch):
    """Its counts are compressed 32-bit integers, with 64-bit indices."""
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    monkeypatch.setattr("rgdfast._runtime.limits.BLOCK_BYTES", 1 << 20)
    matrix = sp.csr_matrix(np.random.default_rng(0).poisson(0.7, (3000, 500)).astype("f4"))
    anndata.AnnData(matrix).write_h5ad(tmp_path / "cells.h5ad")
    with h5py.File(tmp_path / "cells.h5", "w") as file:
        group = file.create_group("matrix")
        group.update(indptr=matrix.indptr, shape=matrix.shape[::-1])
        for name, dtype in ("data", "i4"), ("indices", "i8"):
            values = getattr(matrix, name).astype(dtype)
            group.create_dataset(name, data=values, compression=1, chunks=(4096,))
    model = rf.PCA(2, normalize="median", log1p=True, features=rf.select.VariableGenes(100))
    model.set_params(n_threads=1).fit(tmp_path / "cells.h5")  # so that imports do not count
    peaks, scores = {}, {}
    for suffix in "h5ad", "h5":
        tracemalloc.start()
        scores[suffix] = model.fit_transform(tmp_path / f"cells.{suffix}")
        peaks[suffix] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    np.testing.assert_allclose(scores["h5"], scores["h5ad"], atol=1e-4, strict=True)
    assert peaks["h5"] < 1.05 * peaks["h5ad"]
    assert peaks["h5ad"] < 8 * matrix.nnz  # which is what all of the counts would take
