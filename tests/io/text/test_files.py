"""Text tables that are compressed, in a workbook, in folders, behind a URL, or too large."""

import bz2
import cProfile
import gzip
import lzma
import os
import pstats
import subprocess
import sys
import tempfile
import threading
import tracemalloc
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from oracle import assert_fits, decaying

import rgdfast as rf
from rgdfast._io.opening import open_table
from rgdfast._io.paths import BGZF_END
from rgdfast._runtime.context import Context

FRAME = pd.DataFrame(decaying(40, 3).round(6), [f"r{i}" for i in range(40)], list("abc"))


@pytest.mark.parametrize("name", ["t.csv.bz2", "t.csv.xz", "t.csv.zip", "t.data", "t.xlsx"])
def test_other_containers(name, tmp_path):
    (FRAME.to_excel if name.endswith("xlsx") else FRAME.to_csv)(tmp_path / name)
    table = open_table(tmp_path / name, Context())
    np.testing.assert_array_equal(table.array, FRAME)
    assert list(table.row_labels().values) == list(FRAME.index)


def test_zstd(tmp_path):
    with pa.output_stream(str(tmp_path / "t.csv.zst")) as file:
        file.write(FRAME.to_csv().encode())
    np.testing.assert_array_equal(open_table(tmp_path / "t.csv.zst", Context()).array, FRAME)


def test_a_sheet_is_never_guessed(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="raw")
        (2 * FRAME).to_excel(book, sheet_name="doubled", startrow=2, startcol=1)
    with pytest.raises(ValueError, match=r"Set key to one of 'raw', 'doubled'"):
        rf.PCA().fit(tmp_path / "t.xlsx")
    assert_fits(rf.PCA().fit(rf.open_data(tmp_path / "t.xlsx", key="doubled")), 2 * FRAME.values)
    with pytest.raises(ValueError, match="PrivatePCA does not read text"):
        rf.PrivatePCA(1, epsilon=1, delta=1e-6, row_norm=1).fit(tmp_path / "t.xlsx")


def write_shards(folder, names):
    for name, rows in zip(names, np.array_split(range(40), len(names)), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        FRAME.iloc[rows].to_parquet(folder / name)


def test_a_hive_folder(tmp_path):
    write_shards(tmp_path, [f"year={year}/part-0.parquet" for year in (9, 10, 11)])
    for name in "_SUCCESS", "README.txt", "year=9/.part-0.parquet", "info.json":
        (tmp_path / name).touch()
    model = rf.PCA().fit(tmp_path)
    np.testing.assert_allclose(model.transform(tmp_path), rf.PCA().fit_transform(FRAME), atol=1e-9)


@pytest.mark.parametrize("form", ["data/{}-00000-of-00001.parquet", "{}/0000.parquet"])
def test_splits_are_not_mixed(form, tmp_path):
    folder = tmp_path / "set [1]"
    write_shards(folder, [form.format("train"), form.format("test")])
    with pytest.raises(ValueError, match="splits test, train") as refusal:
        rf.PCA().fit(folder)
    advised = refusal.value.hint.split("'")[1]
    assert_fits(rf.PCA().fit(advised), FRAME.values[:20])


def test_urls_and_a_shard_with_only_its_header(tmp_path):
    root = f"memory://{tmp_path.name}"
    for number, part in enumerate([FRAME[:25], FRAME[:0], FRAME[25:]]):
        with fsspec.open(f"{root}/part{number}.csv.gz", "wt", compression="gzip") as file:
            part.to_csv(file, index=False)
    FRAME.to_csv(tmp_path / "t.csv")
    for data in root, f"{root}/part*", f"file://{tmp_path}/t.csv":
        assert_fits(rf.PCA().fit(data), FRAME.values)
    fsspec.filesystem("memory").rm(root, recursive=True)


def test_a_file_named_twice_through_a_link(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv")
    (tmp_path / "u.csv").symlink_to(tmp_path / "t.csv")
    with pytest.raises(ValueError, match=r"named 2 times \(also as .*u\.csv"):
        rf.PCA().fit(str(tmp_path / "*.csv"))


def test_a_table_larger_than_memory_is_spilled(tmp_path, monkeypatch):
    X = np.random.default_rng(0).integers(0, 99, (60_000, 50))
    pd.DataFrame(X).add_prefix("c").rename("r{}".format).to_csv(tmp_path / "t.csv")
    (tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))
    open_table(tmp_path / "t.csv", Context())  # so that imports are not counted
    tracemalloc.start()
    table = open_table(tmp_path / "t.csv", Context(2, "8MB"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    np.testing.assert_array_equal(table.read(0, 0, len(X)), X)
    assert list(table.row_labels().values) == [f"r{row}" for row in range(len(X))]
    assert os.listdir(tmp_path / "spill")
    del table
    assert not os.listdir(tmp_path / "spill")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1" * 3_000_000, "line 1 has not ended"),
        (b"a,b\n" + b"1.5,2\n" * 100_000 + b"1" * 4_000_000, "line 100002 has not ended"),
        (b"a," * 400_000 + b"\n1\n", "a line of 400,001 cells"),
    ],
    ids=["first line", "later line", "header"],
)
def test_absurd_lines(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(ValueError, match=f"{message}.*memory"):
        rf.PCA(memory="10MB").fit(tmp_path / "t.csv")


needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="It needs pipes and rlimits.")


@needs_posix
def test_a_pipe_is_read_once_for_each_request(tmp_path):
    os.mkfifo(pipe := tmp_path / "t.csv")
    for frame in FRAME, 2 * FRAME:
        threading.Thread(target=pipe.write_text, args=[frame.to_csv()], daemon=True).start()
        data = rf.open_data(pipe, columns=[0, 2])  # tried as names first
        model = rf.PCA().fit(data)
        assert_fits(model, frame.values[:, [0, 2]])
        np.testing.assert_allclose(model.transform(data), model.transform(frame[["a", "c"]]))


def test_a_table_in_an_archive_by_its_url(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("0.csv.gz", gzip.compress(FRAME[:25].to_csv().encode()))
        archive.writestr("1.csv.gz", gzip.compress(FRAME[25:].to_csv().encode()))
    assert_fits(
        rf.PCA().fit(rf.open_data(f"zip://*.gz::{tmp_path}/all.zip", sep=",")), FRAME.values
    )


COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("share", [0, 0.6, 0.999])
@pytest.mark.parametrize("suffix", COMPRESS)
def test_a_compressed_stream_that_ends_early(suffix, share, tmp_path):
    whole = COMPRESS[suffix](pd.concat([FRAME] * 500).to_csv().encode())
    (tmp_path / f"t.csv.{suffix}").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match=r"truncated|empty"):
        rf.PCA().fit(tmp_path / f"t.csv.{suffix}")


def test_bgzip_that_ends_between_blocks(tmp_path):
    member = gzip.compress(FRAME.to_csv().encode())
    block = BGZF_END[:16] + (len(member) + 7).to_bytes(2, "little") + member[10:]
    (tmp_path / "t.csv.bgz").write_bytes(block + BGZF_END)
    assert_fits(rf.PCA().fit(tmp_path / "t.csv.bgz"), FRAME.values)
    (tmp_path / "t.csv.bgz").write_bytes(block)
    with pytest.raises(ValueError, match="truncated"):
        rf.PCA().fit(tmp_path / "t.csv.bgz")


def run_limited(path, limit, *flags):
    """The command, with at most a minute of the processor and this limit."""
    script = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_CPU, (60, 60));"
        f"resource.setrlimit(resource.RLIMIT_{limit[0]}, ({limit[1]}, {limit[1]}));"
        "runpy.run_module('rgdfast', run_name='__main__')"
    )
    words = [sys.executable, "-c", script, "pca", path, "-k", "1", "--threads", "1", *flags]
    return subprocess.run(words, capture_output=True, text=True, check=False)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a limit on the heap.")
@pytest.mark.parametrize(
    ("suffix", "start", "filler", "cause"),
    [
        ("gz", "", "\n", "lines hold no data"),
        ("gz", FRAME.to_csv(), "\n", "lines hold no data"),
        ("gz", "", "1", "has not ended"),
        ("xz", FRAME.to_csv(), "r" * 1000 + ",1.5,2.5,0.5\n", "unpack it first"),
    ],
    ids=["blank lines", "blank lines after a table", "one line", "one row again and again"],
)
def test_a_small_file_that_inflates(suffix, start, filler, cause, tmp_path):
    compress, path = COMPRESS[suffix], tmp_path / f"t.csv.{suffix}"
    member = compress(filler.encode() * (4_000_000 // len(filler)))
    path.write_bytes(compress(start.encode()) + member * (50 if suffix == "xz" else 500))
    done = run_limited(path, ("DATA", 2 << 30), "--memory", "100MB")
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


@needs_posix
def test_a_full_temporary_folder_is_not_blamed_on_the_file(tmp_path):
    np.savetxt(tmp_path / "t.csv", decaying(60_000, 10), "%.1f", ",")
    done = run_limited(tmp_path / "t.csv", ("FSIZE", 100_000), "--memory", "10MB")
    assert done.returncode == 1
    assert "TMPDIR" in done.stderr
    assert "corrupt" not in done.stderr


def test_a_wide_table_stays_within_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.text.body.WORTH_ARROW", 0)
    X = np.random.default_rng(0).integers(0, 99, (14, 12_000))
    np.savetxt(tmp_path / "t.csv", X, "%d", ",")
    with pytest.raises(ValueError, match=r"12,000 cells.*memory"):
        open_table(tmp_path / "t.csv", Context(1, "5MB"))
    monkeypatch.delattr("pyarrow.csv.ConvertOptions")  # whose columns alone would take more
    tracemalloc.start()
    table = open_table(tmp_path / "t.csv", Context(1, "30MB"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    np.testing.assert_array_equal(table.read(0, 0, len(X)), X)


def test_a_small_file_takes_fewer_calls_than_it_has_cells(tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.text.body.WORTH_ARROW", 0)
    pd.DataFrame(decaying(200, 30)).add_prefix("c").to_csv(tmp_path / "t.csv", index=False)
    open_table(tmp_path / "t.csv", Context(1))  # so that imports are not counted
    profile = cProfile.Profile()
    profile.runcall(open_table, tmp_path / "t.csv", Context(1))
    assert pstats.Stats(profile).total_calls < 200 * 30 / 2
