import os
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import decaying

import rgdfast as rf
from rgdfast._cli.main import main

X = decaying(900, 16, dtype="f4")
IDS = np.arange(900) * 7
ROWS = pa.table({"id": IDS, "url": [f"u{i}" for i in IDS], "vector": list(X)})
CUTS = {"lang=de/a.parquet": (0, 5), "lang=de/b.parquet": (5, 600), "lang=en/a.parquet": (600, 900)}


@pytest.fixture(scope="module")
def model():
    return rf.PCA(4).fit(X)


@pytest.fixture(params=["held", "in pieces"])
def shards(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rgdfast._io.write.carrying.BATCH_ROWS", 64)
    if request.param == "in pieces":
        monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
        monkeypatch.setattr("rgdfast._io.arrow.parquet.SMALL_FILE", 0)
        monkeypatch.setattr("rgdfast._runtime.limits.BLOCK_BYTES", 5000)
    for name, (start, stop) in CUTS.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(ROWS[start:stop], f"in/{name}", row_group_size=170)
    return "in/**/*.parquet"


def assert_written(path, model, rows, columns=("id",), dtype="f4"):
    written = pq.ParquetFile(path).read()
    assert written.column_names == [*columns, "scores"]
    for name in columns:
        assert written[name].to_pylist() == ROWS[name].take(rows).to_pylist()
    scores = np.stack(written["scores"].to_numpy())
    assert scores.dtype == dtype
    np.testing.assert_allclose(scores, model.transform(X[rows]), np.finfo(dtype).eps, 1e-5)


def test_a_file_for_each_shard(shards, model):
    assert model.transform(shards, "out/", carry=["url", "id"], dtype="float16") == "out/"
    for name, cut in CUTS.items():
        assert_written(f"out/{name}", model, np.arange(*cut), ("url", "id"), "f2")
    assert sorted(os.listdir("out/lang=de")) == ["a.parquet", "b.parquet"]


def test_one_file_carries_the_labels_unless_told_otherwise(shards, model):
    assert_written(model.transform(shards, "all.parquet"), model, np.arange(900))
    assert_written(model.transform(shards, "all.parquet", carry=[]), model, np.arange(900), ())


def test_chosen_rows_keep_their_own_ids(shards, model):
    rows = np.flatnonzero(np.arange(900) % 11 > 6)
    model.transform(rf.open_data(shards, rows=rows), "out/")
    assert sorted(os.listdir("out/lang=de")) == ["a.parquet", "b.parquet"]
    assert len(pq.read_table("out/lang=de/a.parquet")) == 0  # none of its rows is chosen
    assert_written("out/lang=en/a.parquet", model, rows[rows >= 600])
    mixed = np.random.default_rng(0).permutation(rows)
    model.transform(rf.open_data(shards, rows=mixed), "mixed/")
    assert_written("mixed/part-0.parquet", model, mixed)


def test_the_command(shards, model):
    model.save("model.npz")
    flags = ["--carry", "url", "--dtype", "float16"]
    assert main(["transform", "model.npz", shards, "-o", "out/", *flags]) == 0
    assert_written("out/lang=en/a.parquet", model, np.arange(600, 900), ("url",), "f2")
    assert main(["pca", shards, "-k", "4", "-o", "own.npz", "--scores", "all.parquet", *flags]) == 0
    assert_written("all.parquet", rf.load("own.npz"), np.arange(900), ("url",), "f2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "in/"}, "is an input"),
        ({"out": "out/", "carry": "ID"}, "carry names 'ID', but .* are: id, url, vector"),
        ({"out": "out.npy", "carry": "id"}, "carry needs Parquet or text"),
        ({"carry": "id"}, "carry needs Parquet or text"),
        ({"out": "out/", "dtype": "int8"}, "dtype must be one of"),
        ({"out": "out"}, "or to a folder/"),
    ],
)
def test_refusals_write_nothing(options, message, shards, model):
    with pytest.raises(ValueError, match=message):
        model.transform(shards, **options)
    assert os.listdir() == ["in"]


def test_a_killed_job_leaves_only_whole_shards(shards, model):
    model.save("model.npz")
    script = f"""
import os, pyarrow.parquet as pq, rgdfast as rf
write, calls = pq.ParquetWriter.write_table, []
def write_and_die(*arguments):
    calls.append(write(*arguments))
    if len(calls) == 2:
        os.kill(os.getpid(), 9)
pq.ParquetWriter.write_table = write_and_die
rf.load("model.npz").set_params(n_threads=1).transform({shards!r}, "out/")
"""
    assert abs(subprocess.run([sys.executable, "-c", script]).returncode) == 9
    assert [name for name in os.listdir("out/lang=de") if name[0] != "."] == ["a.parquet"]
    assert pq.read_table("out")["id"].to_pylist() == list(IDS[:5])


def test_a_pass_that_is_tried_again_in_float64(tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    monkeypatch.setattr("rgdfast._runtime.limits.BLOCK_BYTES", 5000)
    rows, model = X.copy(), rf.PCA(4).fit(X)
    model.mean_ = np.full(16, -1e38)
    model.components_, rows[700] = model.components_ * 1e-3, 3e38  # x - mean overflows in float32
    paths = [tmp_path / "a.npy", tmp_path / "b.npy"]
    for path, part in zip(paths, np.split(rows, 2), strict=True):
        np.save(path, part)
    scores = pq.read_table(model.transform(paths, f"{tmp_path}/out/"))["scores"].to_numpy()
    expected = (rows - model.mean_) @ model.components_.T
    np.testing.assert_allclose(np.stack(scores), expected, 1e-4, 1e30)


@pytest.mark.parametrize("frame", [ROWS, ROWS.to_pandas().set_index("id"), pl.DataFrame(ROWS)])
def test_columns_are_carried_from_memory(frame, model, tmp_path):
    out = model.transform(frame, tmp_path / "s.parquet", carry=["id", "url"])
    assert_written(out, model, np.arange(900), ("id", "url"))


def test_text_as_polars_writes_it_is_carried(model, tmp_path):
    frame = pl.DataFrame(ROWS).with_columns(kind=pl.col("url").cast(pl.Categorical))
    frame.write_ipc(tmp_path / "x.arrow")
    chosen = rf.open_data(tmp_path / "x.arrow", rows=[1, 5, 6])
    written = pq.read_table(model.transform(chosen, tmp_path / "s.parquet", carry=["url", "kind"]))
    assert written["url"].to_pylist() == written["kind"].to_pylist() == ["u7", "u35", "u42"]


def test_a_frame_of_numbers_carries_what_was_left_out(tmp_path):
    frame = rf.open_data(pd.DataFrame(X).add_prefix("x").assign(id=IDS), exclude="id")
    model = rf.PCA(2).fit(frame)
    written = pd.read_csv(model.transform(frame, tmp_path / "s.csv", carry="id"))
    np.testing.assert_array_equal(written["id"], IDS)
    np.testing.assert_array_equal(written[["pca0", "pca1"]].astype("f4"), model.transform(frame))


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_labels_in_text(suffix, separator, model, tmp_path):
    labels = ["-1", "+2.5e3", "=1+1", "-a", 'a,\t"b"\nc', None]
    pq.write_table(pa.table({"label": labels, "vector": list(X[:6])}), tmp_path / "x.parquet")
    out = model.transform(tmp_path / "x.parquet", tmp_path / f"s{suffix}")
    written = pd.read_csv(out, sep=separator, keep_default_na=False)
    assert list(written["label"]) == ["-1", "+2.5e3", "'=1+1", "'-a", labels[4], ""]


@pytest.mark.parametrize("dtype", ["float16", np.float64])
def test_the_dtype_of_scores_in_memory(dtype, model):
    expected = (X - model.mean_) @ model.components_.T.astype("f8")
    for data in X, da.from_array(X, 300):
        scores = np.asarray(model.transform(data, dtype=dtype))
        assert scores.dtype == dtype
        np.testing.assert_allclose(
            scores, expected, np.finfo(dtype).eps, 1e-5 if dtype == "float16" else 1e-13
        )


def test_scores_that_float16_cannot_hold_are_refused(model, tmp_path):
    for out in None, tmp_path / "s.npy", tmp_path / "s.parquet":
        with pytest.raises(ValueError, match=r"too large for float16\. Choose a wider dtype"):
            model.transform(X * 1e6, out, dtype="float16")
    assert not os.listdir(tmp_path)


def test_attributes_of_another_dtype():
    model = rf.PCA(2, whiten=True).fit(X)
    expected = model.transform(X[:8])
    for name in "mean_", "scale_", "explained_variance_":
        setattr(model, name, getattr(model, name).astype("f4"))
    np.testing.assert_allclose(model.transform(X[:8]), expected, atol=1e-5)


@pytest.mark.parametrize("sizes", [(9, 0, 7), (0, 9, 0)])
def test_an_empty_shard_gets_an_empty_file(tmp_path, sizes):
    (source := tmp_path / "in").mkdir()
    for part, size in enumerate(sizes):
        values = np.random.default_rng(part).random((3, size))
        columns = [pa.array(["x"] * size, pa.string()), *values]
        pq.write_table(pa.table(columns, list("nabc")), source / f"p-{part}-of-3.parquet")
    model = rf.PCA(2).fit(source)
    model.transform(source, out=f"{tmp_path}/out/")
    written = [pq.read_table(tmp_path / "out" / f"p-{part}-of-3.parquet") for part in range(3)]
    assert tuple(map(len, written)) == sizes
    assert all(table.schema == written[0].schema for table in written)
    again = rf.PCA(2).fit(tmp_path / "out")
    np.testing.assert_allclose(again.explained_variance_, model.explained_variance_)
    with pytest.raises(ValueError, match="is an input"):
        model.transform(source, out=source / f"p-{sizes.index(0)}-of-3.parquet")


@pytest.mark.parametrize("rows", [12, 20_000])
@pytest.mark.parametrize("place", [0, 1, 5])
def test_a_row_of_empty_cells_never_shifts_scores_unasked(tmp_path, rows, place):
    frame = pd.DataFrame(decaying(rows, 3, 1, "f8"), columns=list("abc"))
    frame.iloc[place] = np.nan
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    model = rf.PCA(2, missing=np.nan)
    assert len(model.fit(path).transform(path)) == rows
    with pytest.raises(ValueError, match=f"line {place + 2} has only empty cells.*keep_rows"):
        model.fit_transform(path)
    assert main(["pca", str(path), "--scores", str(tmp_path / "scores.csv")]) == 2
    for keeps in True, False:
        assert len(model.fit_transform(rf.open_data(path, keep_rows=keeps))) == rows - 1 + keeps


def test_rows_of_empty_cells_are_skipped_where_no_score_can_be_misplaced(tmp_path):
    (path := tmp_path / "t.csv").write_text("n,a,b\nx,1.5,2.5\ny,3.5,1.5\nz,2.2,7.5\n,,\n")
    assert len(rf.PCA(1).fit_transform(path)) == 3
    path.write_text("n,a,b\nx,1.5,2.5\n,,\ny,3.5,1.5\nz,2.2,7.5\n")
    assert main(["pca", str(path), "--scores", str(tmp_path / "scores.csv")]) == 0
    assert list(pd.read_csv(tmp_path / "scores.csv")["n"]) == list("xyz")
    assert main(["pca", str(path), "--scores", str(tmp_path / "scores.npy")]) == 2


def test_rows_of_empty_cells_neither_mispair_views_nor_shift_their_scores(tmp_path):
    X, Y = np.random.default_rng(0).random((2, 20, 2))
    X[3] = Y[9] = np.nan
    x, y = str(tmp_path / "x.csv"), str(tmp_path / "y.csv")
    pd.DataFrame(X, columns=list("ab")).to_csv(x, index=False)
    pd.DataFrame(Y, columns=list("cd")).to_csv(y, index=False)
    with pytest.raises(ValueError, match="line 5 has only empty cells"):
        rf.CCA(1).fit(x, y)
    assert main(["cca", x, y]) == 2
    model = rf.CCA(1, missing=np.nan).fit(*(rf.open_data(own, keep_rows=True) for own in (x, y)))
    expected = rf.CCA(1, missing=np.nan).fit(X, Y).correlations_
    np.testing.assert_allclose(model.correlations_, expected)
    for views in (x,), (x, y):
        with pytest.raises(ValueError, match="line 5 has only empty cells"):
            model.transform(*views)
