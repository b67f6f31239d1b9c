"""Text tables that are compressed, in a workbook, in folders, behind a URL, or too large."""

import os
import tempfile
import tracemalloc

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from oracle import assert_fits, decaying

import rgdfast as rf
from rgdfast._io.opening import open_table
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
