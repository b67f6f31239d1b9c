"""Every Python example in the docs runs, and the reference names everything public."""

import inspect
import re
from pathlib import Path

import anndata
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
import xarray
from genotypes import genotypes, write_bed
from oracle import counts, decaying
from storages import FILES

import rgdfast as rf

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


def write_the_recipes_files(folder):
    (folder / "embeddings").mkdir()
    FILES["parquet-lists shards"](decaying(2000, 64, dtype="f4"), folder / "embeddings")
    cells = anndata.AnnData(sp.csr_matrix(counts(300, 90).astype("f4")))
    cells.obs["cell_type"], cells.var["highly_variable"] = ["T", "B"] * 150, np.arange(90) < 60
    cells.write_h5ad(folder / "raw.h5ad")
    cells[:40, ::-1].copy().write_h5ad(folder / "query.h5ad")
    (folder / "samples").mkdir()
    for number in 0, 1:
        cells[number::2].copy().write_h5ad(folder / "samples" / f"{number}.h5ad")
    for number in 1, 2:
        ids = range(100 * number, 100 * number + 100)
        write_bed(folder / f"chr{number}.bed", genotypes(40, 100, seed=number), ids)
    write_bed(folder / "cohort.bed", genotypes(9, 150, missing=0.1), range(270, 120, -1))
    sst = decaying(24, 48).reshape(24, 6, 8) + 15
    sst[:, 0, :3] = np.nan  # land
    field = xarray.DataArray(sst, {"lat": np.linspace(-50, 50, 6)}, ("time", "lat", "lon"), "sst")
    field.to_netcdf(folder / "sst.nc")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_without_warnings(page, tmp_path, monkeypatch, request):
    if "Client(" in page.read_text("utf-8"):
        request.getfixturevalue("reliable_cluster")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    if page.name in ("data.md", "cells.md", "embeddings.md", "genotypes.md"):
        write_the_recipes_files(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    plt.close("all")
    assert names["rf"] is rf


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    names = [*rf.__all__, *rf.solvers.__all__, *rf.theory.__all__]
    assert [name for name in names if f"`{name}" not in text] == []


def test_the_reference_gives_every_parameter():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    calls = dict(re.findall(r"^\| `(\w+)\((.*?)\)`", text, re.MULTILINE))
    assert {"PCA", "eigh", "rolling_pca"} <= calls.keys()
    for name, listed in calls.items():
        names = re.findall(r"(?:^|, )(\w+)", listed)
        assert names == list(inspect.signature(getattr(rf, name)).parameters), name


def test_links_lead_somewhere_and_the_readme_to_every_page():
    pages = list(ROOT.glob("docs/*.md"))
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
    for page in ROOT / "README.md", *pages:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page.name, name, anchor)


def test_the_versions_agree():
    assert f"version: '{rf.__version__}'" in (ROOT / "meson.build").read_text("utf-8")
