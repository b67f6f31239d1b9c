"""No output replaces an input, and a signal leaves nothing behind."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from command import run, run_apart
from genotypes import genotypes, write_bed
from oracle import decaying

import rgdfast as rf
from rgdfast._io.write.outputs import Outputs

X = decaying(30, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("xyc"):
        frame = pd.DataFrame(decaying(30, 3, seed=seed)).add_prefix(name)
        frame.to_csv(f"{name}.csv", index=False)
    return tmp_path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(call, *arguments, **options):
    before = contents()
    with pytest.raises(ValueError, match="is an input"):
        call(*arguments, **options)
    assert contents() == before


def write_cells():
    os.mkdir("cells")
    scipy.io.mmwrite("cells/matrix.mtx", sp.coo_array(np.arange(24).reshape(4, 6) ** 2 % 7))
    Path("cells/barcodes.tsv").write_text("".join(f"cell{i}\n" for i in range(6)))
    Path("cells/features.tsv").write_text("".join(f"id{i}\tgene{i}\n" for i in range(4)))


@pytest.mark.parametrize("name", ["x.csv", "soft.csv", "file://{}/x.csv", "local://{}/x.csv"])
@pytest.mark.parametrize("out", ["x.csv", "soft.csv", "hard.csv", "here/x.csv", "~/x.csv"])
def test_an_input_by_any_name(name, out, folder, monkeypatch):
    for home in "HOME", "USERPROFILE":
        monkeypatch.setenv(home, str(folder))
    os.symlink("x.csv", "soft.csv")
    os.link("x.csv", "hard.csv")
    os.mkdir("below")
    assert_refused(
        rf.PCA(2).fit("x.csv").transform, name.format(folder), out.replace("here", "below/..")
    )


def test_a_side_file():
    write_cells()
    model = rf.PCA(2).fit("cells")
    assert_refused(model.transform, "cells", "cells/barcodes.tsv")
    assert_refused(model.save, "cells/features.tsv")
    model.transform("cells", "cells/scores.tsv")
    assert len(pd.read_csv("cells/scores.tsv")) == 6


def test_the_other_view_and_the_confounds():
    model = rf.CCA(2).fit("x.csv", "y.csv", confounds="c.csv")
    assert_refused(model.transform, "x.csv", "y.csv", ("y.csv", "new.csv"), confounds="c.csv")
    assert_refused(model.transform, "x.csv", out="c.csv", confounds="c.csv")
    assert_refused(model.save, "c.csv")


def test_two_views_cannot_share_an_output():
    with pytest.raises(ValueError, match="named for two outputs"):
        rf.CCA(2).fit("x.csv", "y.csv").transform("x.csv", "y.csv", ("s.csv", "./s.csv"))
    assert not os.path.exists("s.csv")


def test_the_archive_that_holds_an_input(folder):
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("x.csv")
    assert_refused(rf.PCA(2).fit(f"zip://x.csv::{folder}/all.zip").save, "all.zip")


def test_a_mapped_array_as_the_output():
    np.save("x.npy", X)
    assert_refused(rf.PCA(3).fit(X).transform, "x.npy", np.load("x.npy", mmap_mode="r+"))


def test_a_place_within_a_zarr_store_and_then_elsewhere():
    import zarr

    zarr.save_array("x.zarr", X)
    model = rf.PCA(2).fit("x.zarr")
    assert_refused(model.transform, "x.zarr", "x.zarr/scores.npy")
    np.testing.assert_allclose(np.load(model.transform("x.zarr", "s.npy")), model.transform(X))


@pytest.mark.parametrize(
    "line",
    [
        "pca cells --features @list.tsv --scores list.tsv",
        "pca cells --scores cells/barcodes.tsv",
        "pca g.bed --keep list.tsv --scores list.tsv",
        "pca g.bed --extract list.tsv --plink link",
        "pca g.bed --plot fam.svg",
        "pca x.csv --features @list.tsv -o list.npz",
        "cca x.csv y.csv --held-out y.csv c.csv --scores new.csv c.csv",
        "eigh list.npz -k 1 -o list.npz",
        "transform list.npz x.csv -o list.tsv",
    ],
)
def test_whatever_the_command_reads(line):
    write_cells()
    write_bed("g.bed", genotypes(12, 20))
    Path("list.tsv").write_text("gene0\ngene1\n")
    for link, target in {
        "link.eigenvec": "list.tsv",
        "list.npz": "list.tsv",
        "fam.svg": "g.fam",
    }.items():
        os.symlink(target, link)
    before = contents()
    assert "is an input" in run(line, 2).stderr
    assert contents() == before


def test_standard_input_from_a_file():
    before = contents()
    with open("x.csv") as file:
        assert "is an input" in run_apart("pca - --scores x.csv", 2, stdin=file).stderr
    assert contents() == before


def test_a_link_is_written_through_and_permissions_are_kept():
    os.symlink("y.csv", "link.csv")
    os.chmod("y.csv", 0o600)
    with Outputs(["x.csv"]).create("link.csv") as file:
        file.write(b"new")
    assert (Path("y.csv").read_text(), os.stat("y.csv").st_mode & 0o777) == ("new", 0o600)
    assert os.path.islink("link.csv")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends no process by a signal")
def test_a_terminated_program_leaves_no_partial_file():
    script = """
import signal, rgdfast as rf
from rgdfast._io.write.stored_rows import StoredRows
StoredRows.__setitem__ = lambda *_: signal.raise_signal(signal.SIGTERM)
rf.PCA(2).fit("x.npy").transform("x.npy", "y.npy")
"""
    np.save("x.npy", X)
    np.save("y.npy", X)
    before = contents()
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGTERM
    assert contents() == before


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_programs_handler_is_as_it_was(handler):
    usual = signal.signal(signal.SIGTERM, handler)
    with Outputs(()).create("new"):
        during = signal.getsignal(signal.SIGTERM)
    assert signal.signal(signal.SIGTERM, usual) == handler
    assert (during == handler) == (handler != signal.SIG_DFL)


def test_a_model_is_synced_only_where_it_replaces_one(monkeypatch):
    synced, model = [], rf.PCA(2).fit(X)
    monkeypatch.setattr(os, "fsync", synced.append)
    model.save("model.npz")
    assert not synced
    model.save("model.npz")
    assert len(synced) == 1


def test_small_models_hold_what_numpy_would_write(monkeypatch):
    model = rf.CCA(2).fit("x.csv", "y.csv")
    model.x_weights_ = np.asfortranarray(model.x_weights_)
    model.x_mean_ = np.repeat(model.x_mean_, 2)[::2]
    model.save("small.npz")
    monkeypatch.setattr("rgdfast._persist.saving.SMALL_BYTES", 0)
    model.save("numpy.npz")
    with zipfile.ZipFile("small.npz") as ours, zipfile.ZipFile("numpy.npz") as theirs:
        assert ours.namelist() == theirs.namelist()
        assert all(ours.read(name) == theirs.read(name) for name in ours.namelist())


def test_a_zipped_model_opens_unless_it_would_inflate_out_of_proportion(monkeypatch):
    monkeypatch.setattr("rgdfast._persist.saving.HARMLESS_BYTES", 0)
    (model := rf.PCA(2).fit(X)).save("model.npz")
    with np.load("model.npz") as saved:
        np.savez_compressed("zipped.npz", **saved)
        np.savez_compressed("padded.npz", **saved, padding=np.zeros(500_000))
    np.testing.assert_array_equal(rf.load("zipped.npz").components_, model.components_)
    assert "would inflate to" in run("info padded.npz", 2).stderr
