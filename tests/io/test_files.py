import os
import sys

import h5py
import numcodecs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import zarr
from oracle import assert_fits, counts, decaying, gaussian
from storages import FILES, WRITERS

import rgdfast as rf


@pytest.fixture(params=["loaded", "in pieces"])
def either_way(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
        monkeypatch.setattr("rgdfast._io.holding.HELD_SHARE", 0)


@pytest.mark.usefixtures("either_way")
def test_shards_of_mixed_formats_and_an_empty_one(tmp_path):
    X = counts(400, 12)
    np.save(tmp_path / "a.npy", X[:100].astype("u1"))
    np.save(tmp_path / "b.npy", X[:0])
    sp.save_npz(tmp_path / "c.npz", sp.csc_array(X[100:]))
    assert_fits(rf.PCA(3).fit(sorted(tmp_path.iterdir())), X)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("csv", "arrow-stream")])
def test_a_truncated_shard_is_named(name, tmp_path):
    path = FILES[name](decaying(400, 20), tmp_path)
    victim = max(filter(os.path.isfile, [path, *path.rglob("*")]), key=os.path.getsize)
    os.truncate(victim, os.path.getsize(victim) * 2 // 3)
    with pytest.raises(ValueError, match=f"Cannot read .*{path.name}"):
        rf.PCA(2).fit(path)


@pytest.mark.parametrize("chunk", ["X/data", "X/indices", "X/indptr", "var/_index"])
def test_a_blosc_chunk_short_of_one_byte_is_refused(chunk, tmp_path):
    path = FILES["anndata-zarr"](decaying(400, 20), tmp_path)
    victim = next(file for file in (path / chunk).rglob("0") if file.is_file())
    os.truncate(victim, os.path.getsize(victim) - 1)
    with pytest.raises(ValueError, match=r"Cannot read .*part0\.zarr"):
        rf.PCA(2).fit(path)


@pytest.mark.parametrize(
    ("zarr_format", "codec"), [(2, numcodecs.Blosc()), (3, zarr.codecs.BloscCodec())]
)
def test_blosc_chunks_are_checked_in_both_zarr_formats(zarr_format, codec, tmp_path):
    X, path = decaying(400, 20), tmp_path / "X.zarr"
    array = zarr.create_array(path, data=X, compressors=codec, zarr_format=zarr_format)
    assert_fits(rf.PCA(2).fit(path), X)
    victim = max(filter(os.path.isfile, path.rglob("*")), key=os.path.getsize)
    for size in os.path.getsize(victim) - 1, 5:
        os.truncate(victim, size)
        for data in path, array:
            with pytest.raises(ValueError, match=r"its chunk \S+ is truncated"):
                rf.PCA(2).fit(data)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("name", ["npz", "npz-csc", "hdf5-gzip"])
def test_a_corrupt_shard_is_named(name, tmp_path):
    path = FILES[name](decaying(900, 40), tmp_path)
    content = bytearray(path.read_bytes())
    content[len(content) * 2 // 3] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"Cannot read .*{path.name}"):
        rf.PCA(2).fit(path)


@pytest.mark.usefixtures("either_way")
def test_faults_in_one_of_several_shards(tmp_path):
    pattern = FILES["npy shards"](gaussian(600, 8), tmp_path)
    bad = gaussian(30, 8)
    bad[4, 6] = np.nan
    for content, message in [
        (bad, r"part10\.npy holds NaN at row 4, column 6"),
        (bad[:, :7], r"part10\.npy has 7 columns, but .*part0\.npy has 8"),
        (bad[0], r"part10\.npy: it must have 2 dimensions"),
        (bad.astype(object), r"part10\.npy: it holds Python objects, which are never unpickled"),
    ]:
        np.save(tmp_path / "part10.npy", content)
        with pytest.raises(ValueError, match=message):
            rf.PCA(2).fit(pattern)


def test_matrix_market_cut_at_any_byte(tmp_path):
    whole = b"%%MatrixMarket matrix coordinate real general\n3 3 3\n1 1 2.5E-1\n2 2 1.5E-1\n3 3 1"
    for size in range(len(whole) - 1):
        (tmp_path / "cut.mtx").write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut\.mtx"):
            rf.PCA(1).fit(tmp_path / "cut.mtx")


def test_missing_files(tmp_path):
    for number in 0, 1, 3:
        np.save(tmp_path / f"train-0000{number}-of-00004.npy", gaussian(5, 3))
    with pytest.raises(FileNotFoundError, match=r"train-00002-of-00004\.npy is missing"):
        rf.PCA().fit(str(tmp_path / "train-*"))
    with pytest.raises(FileNotFoundError, match=r"No file matches .*\*\.parquet"):
        rf.PCA().fit(str(tmp_path / "*.parquet"))
    with pytest.raises(FileNotFoundError, match=r"gone\.npy does not exist"):
        rf.PCA().fit([*tmp_path.iterdir(), tmp_path / "gone.npy"])
    for number in range(4):
        (tmp_path / f"{number}.parquet").touch()
    with pytest.raises(ValueError, match=r"4 \.parquet and 3 \.npy files.*\*\.parquet"):
        rf.PCA().fit(tmp_path)


@pytest.mark.parametrize(
    "change",
    [lambda p: np.save(p, 2 * np.load(p)), lambda p: np.save(p, np.load(p)[1:]), os.remove],
)
def test_a_shard_that_changes_between_passes(change, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    monkeypatch.setattr("rgdfast._io.holding.HELD_SHARE", 0)
    pattern = FILES["npy shards"](gaussian(900, 700), tmp_path)
    with pytest.raises((ValueError, FileNotFoundError), match=r"part3\.npy (changed|was removed)"):
        rf.solvers.Krylov().solve(pattern, callback=lambda _: change(tmp_path / "part3.npy"))


def test_a_generator_is_refused():
    with pytest.raises(ValueError, match="spent after one reading"):
        rf.PCA().fit(batch for batch in [np.eye(3)])


def test_damaged_indices_on_disk(tmp_path):
    path = FILES["h5ad-csr"](counts(50, 20).astype("f4"), tmp_path)
    with h5py.File(path, "r+") as file:
        file["X/indices"][7] = 10**6
    with pytest.raises(ValueError, match=r"h5ad: row \d+ holds the index 1000000"):
        rf.PCA(2).fit(path)


def test_keys(tmp_path):
    X = decaying(50, 4)
    np.savez(tmp_path / "two.npz", a=X, b=2 * X)
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["a"], file["b"] = X, 2 * X
        assert_fits(rf.PCA().fit(file["b"]), 2 * X)
    for path in tmp_path / "two.npz", tmp_path / "two.h5":
        with pytest.raises(ValueError, match=r"Set key to one of 'a', 'b'"):
            rf.PCA().fit(path)
        assert_fits(rf.PCA().fit(rf.open_data(path, key="b")), 2 * X)


def test_parquet_columns(tmp_path):
    frame = pd.DataFrame(gaussian(40, 3), np.arange(40) * 7, ["a", "b", "c"]).assign(
        user_id=range(40), city="Oslo"
    )
    frame.to_parquet(tmp_path / "one.parquet")
    frame[["c", "city", "b", "a"]].to_parquet(tmp_path / "two.parquet")
    model = rf.PCA().fit(tmp_path / "one.parquet")
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    np.testing.assert_allclose(
        model.transform(tmp_path / "two.parquet"), model.transform(frame[["a", "b", "c"]])
    )
    assert_fits(rf.PCA().fit(str(tmp_path / "*.parquet")), np.vstack([gaussian(40, 3)] * 2))
    frame.rename(columns={"c": "d"}).to_parquet(tmp_path / "two.parquet")
    with pytest.raises(ValueError, match=r"two\.parquet has other columns"):
        rf.PCA().fit(str(tmp_path / "*.parquet"))
    assert (
        rf.PCA().fit(rf.open_data(str(tmp_path / "*.parquet"), columns=["b", "a"])).n_samples_ == 80
    )
    frame.astype({"b": str}).to_parquet(tmp_path / "one.parquet")
    with pytest.raises(ValueError, match="'b' holds numbers as text"):
        rf.PCA().fit(tmp_path / "one.parquet")


@pytest.mark.parametrize("odd", [None, [1.0]])
def test_an_embedding_of_another_length(odd, tmp_path):
    pq.write_table(
        pa.table({"e": [[1.0, 2.0], [3.0, 5.0], odd, [0.0, 1.0]]}), tmp_path / "e.parquet"
    )
    with pytest.raises(ValueError, match=r"row 2 has 1 values, not 2" if odd else "NaN at row 2"):
        rf.PCA().fit(tmp_path / "e.parquet")


def test_a_missing_extra_gives_the_command(tmp_path, monkeypatch):
    path = FILES["hdf5"](gaussian(5, 3), tmp_path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[io\]"'):
        rf.PCA().fit(path)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("storage", ["npy shards", "npz-csc"])
def test_scores_go_to_a_file_that_appears_only_when_complete(storage, tmp_path):
    X, folder = decaying(3000, 30, dtype="f4"), tmp_path / "out"
    folder.mkdir()
    stored, out = FILES[storage](X, tmp_path), folder / "scores.npy"
    model = rf.PCA(4).fit(stored)
    assert model.transform(stored, out=out) == out
    np.testing.assert_allclose(np.load(out), model.transform(X), atol=1e-5)
    before, X[-1, 0] = out.read_bytes(), np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.transform(FILES[storage](X, tmp_path), out=out)
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


def test_an_input_is_never_overwritten(tmp_path):
    path = FILES["npy"](gaussian(20, 3), tmp_path)
    (tmp_path / "alias.npy").symlink_to(path)
    with pytest.raises(ValueError, match="is an input"):
        rf.PCA().fit(path).transform(path, out=tmp_path / "alias.npy")
    for X, out in (np.load(path, mmap_mode="r"), path), (path, np.load(path, mmap_mode="r+")):
        with pytest.raises(ValueError, match="is an input"):
            rf.PCA().fit(path).transform(X, out=out)
    with pytest.raises(ValueError, match="named 2 times"):
        rf.PCA().fit([path, tmp_path / "part*.npy"])


def test_views_in_different_orders(tmp_path):
    frame = pd.DataFrame(gaussian(30, 2), [f"r{i}" for i in range(30)], ["a", "b"])
    frame.to_csv(tmp_path / "x.csv")
    frame[::-1].to_csv(tmp_path / "y.csv")
    with pytest.raises(ValueError, match="row 0 is 'r0' in X, but 'r29' in Y"):
        rf.CCA().fit(tmp_path / "x.csv", tmp_path / "y.csv")


def test_auto_reads_a_file_less_often_than_memory(tmp_path):
    X = decaying(12_000, 2000, dtype="f4")
    np.savez(tmp_path / "X.npz", X)
    streamed = rf.PCA(3, memory="280MB").fit(tmp_path / "X.npz")
    assert streamed.report_.passes <= 2 < rf.PCA(3).fit(X).report_.passes
