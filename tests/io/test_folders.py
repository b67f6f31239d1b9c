import itertools
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from oracle import assert_fits, decaying

import rgdfast as rf

X = decaying(90, 3)


def write(folder, *names):
    for name, rows in zip(names, np.array_split(X, len(names)), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        frame = pd.DataFrame(rows, columns=list("abc"))
        (frame.to_csv if ".csv" in name else frame.to_parquet)(folder / name, index=False)


@pytest.mark.parametrize(
    "name", ["t-{0}-of-4-d9{0}e1.parquet", "t-0{0}-of-04.csv.bz2", "{0}-of-4/t.parquet"]
)
@pytest.mark.parametrize("first", [0, 1])
def test_a_numbered_set_is_whole_under_any_ending(name, first, tmp_path):
    write(tmp_path, *(name.format(first + number) for number in range(4)))
    assert_fits(rf.PCA().fit(tmp_path), X)
    victim = tmp_path / name.format(2).partition("/")[0]
    victim.rename(tmp_path / "_elsewhere")
    for data in tmp_path, str(tmp_path / "[0-9t]*"):
        with pytest.raises(FileNotFoundError, match=r"2-of-0?4\S* is missing"):
            rf.PCA().fit(data)


def test_a_glob_may_choose_part_of_a_whole_set(tmp_path):
    write(tmp_path, *(f"t-{number}-of-3-{number}f.parquet" for number in range(3)))
    assert_fits(rf.PCA().fit(str(tmp_path / "t-[01]-*")), X[:60])


@pytest.mark.parametrize("other", ["z000001_0", "z.parquet.gzip", "z.csv"])
def test_a_file_that_is_not_fitted_is_named_and_the_glob_leaves_it_out(other, tmp_path):
    write(tmp_path, "a.parquet", "in/b.parquet", other)
    (tmp_path / "info.json").write_text("{}")
    with pytest.raises(ValueError, match=r"1 \.csv" if ".csv" in other else other) as refusal:
        rf.PCA().fit(tmp_path)
    assert_fits(rf.PCA().fit(re.search("such as '(.*)'", str(refusal.value))[1]), X[:60])
    (tmp_path / other).unlink()
    assert_fits(rf.PCA().fit(tmp_path), X[:60])


@pytest.mark.parametrize(
    ("mark", "kind"), [("metadata/v2.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")]
)
def test_a_table_that_keeps_dead_rows_is_refused(mark, kind, tmp_path):
    write(tmp_path, "data/old.parquet", "data/new.parquet", mark)
    for folder in [tmp_path, tmp_path / "data"] if kind == "Iceberg" else [tmp_path]:
        with pytest.raises(ValueError, match=f"{kind} table.* list of its current files"):
            rf.PCA().fit(folder)
    assert_fits(rf.PCA().fit([tmp_path / "data/new.parquet"]), X[30:60])


def test_an_empty_partition_of_text(tmp_path):
    (tmp_path / "part-0.csv").touch()
    (tmp_path / "part-3.csv").touch()
    with pytest.raises(ValueError, match="All of the 2 files are empty"):
        rf.PCA().fit(tmp_path)
    write(tmp_path, "part-1.csv", "part-2.csv")
    assert_fits(rf.PCA().fit(tmp_path), X)
    (tmp_path / "part-4.csv.gz").touch()
    with pytest.raises(ValueError, match=r"part-4\.csv\.gz: it is truncated"):
        rf.PCA().fit(tmp_path)


def test_urls_of_files_and_within_archives(tmp_path):
    names = "my 1.parquet", "my 2.parquet"
    write(tmp_path, *names)
    assert_fits(rf.PCA().fit((tmp_path / names[0]).as_uri()), X[:45])
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name in names:
            archive.write(tmp_path / name, f"in/{name}")
    for member, rows in ("in/my 2.parquet", X[45:]), ("in/*.parquet", X), ("in", X):
        assert_fits(rf.PCA().fit(f"zip://{member}::{tmp_path / 'all.zip'}"), rows)


def test_only_text_is_told_to_give_a_separator(tmp_path):
    write(tmp_path, "x.csv.out", "x.bin", "x.zarr.zip")
    with pytest.raises(ValueError, match="give its sep"):
        rf.PCA().fit(tmp_path / "x.csv.out")
    assert_fits(rf.PCA().fit(rf.open_data(tmp_path / "x.csv.out", sep=",")), X[:30])
    with pytest.raises(ValueError, match="rename it"):
        rf.PCA().fit(tmp_path / "x.bin")
    assert_fits(rf.PCA().fit((tmp_path / "x.bin").rename(tmp_path / "x.parquet")), X[30:60])
    with pytest.raises(ValueError, match=r"\.zarr is not read from within \.zip\. Unpack it"):
        rf.PCA().fit(tmp_path / "x.zarr.zip")


def test_three_dimensions_are_told_to_keep_their_rows(tmp_path):
    with pytest.raises(ValueError, match=r"use reshape\(30, -1\) for a row from each"):
        rf.PCA().fit(X.reshape(30, 3, 3))
    np.save(tmp_path / "x.npy", X.reshape(30, 3, 3))
    with pytest.raises(ValueError, match=r"reshape\(len\(X\), -1\)"):
        rf.PCA().fit(tmp_path / "x.npy")


@pytest.mark.parametrize("name", ["{}/0.parquet", "data/{}-0.parquet"])
def test_the_glob_for_a_split_gives_just_that_split(name, tmp_path):
    write(tmp_path, name.format("train"), name.format("test"))
    with pytest.raises(ValueError, match="holds the splits") as refusal:
        rf.PCA().fit(tmp_path)
    assert_fits(rf.PCA().fit(re.search("such as '(.*)'", str(refusal.value))[1]), X[:45])


def test_folders_that_all_link_to_each_other_are_read_once(tmp_path):
    write(tmp_path, *(f"{number}/x.parquet" for number in range(15)))
    for one, other in itertools.permutations(range(15), 2):
        (tmp_path / f"{one}/to{other}").symlink_to(tmp_path / str(other))
    assert_fits(rf.PCA().fit(tmp_path), X)


@pytest.mark.parametrize("quick", [0, np.inf], ids=["slow to open", "quick to open"])
def test_many_files_keep_their_order_on_any_threads(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.collection.QUICK_TO_OPEN", quick)
    rows = decaying(600, 3)
    for number, part in enumerate(np.split(rows, 300)):
        np.save(tmp_path / f"{number:03}.npy", part)
    model = rf.PCA(2, n_threads=3)
    np.testing.assert_allclose(model.fit_transform(tmp_path), model.transform(rows), atol=1e-12)
    for number in 290, 150:
        (tmp_path / f"{number}.npy").write_bytes(b"damaged")
    with pytest.raises(ValueError, match=r"150\.npy"):
        model.fit(tmp_path)
