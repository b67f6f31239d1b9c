"""A folder of scores is of one model."""

import itertools
import os
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import decaying

import rgdfast as rf

X = decaying(90, 6)
SHARDS = ["in/a.npy", "in/b.npy", "in/more/c.npy"]


@pytest.fixture
def models(tmp_path, monkeypatch):
    """The first has scored every shard into out/."""
    monkeypatch.chdir(tmp_path)
    os.makedirs("in/more")
    for path, rows in zip(SHARDS, np.split(X, 3), strict=True):
        np.save(path, rows)
    first, second = rf.PCA(2).fit(X), rf.PCA(2, n_threads=1).fit(X[:60])
    first.transform(SHARDS, "out/")
    return first, second


def assert_holds(folder, expected):
    np.testing.assert_allclose(np.stack(pq.read_table(folder)["scores"].to_numpy()), expected)


def test_another_models_shard_is_refused_and_the_advice_works(models):
    first, second = models
    with pytest.raises(ValueError, match=r"c\.parquet holds the scores of another model"):
        second.transform(SHARDS[:2], "out/")
    assert_holds("out", first.transform(X))
    assert_holds(second.transform(SHARDS[:2], "other/"), second.transform(X[:60]))
    shutil.rmtree("out/more")
    assert_holds(second.transform(SHARDS[:2], "out/"), second.transform(X[:60]))


def test_one_model_adds_to_its_folder_shard_by_shard(models):
    models[1].save("model.npz")
    models[1].transform(SHARDS[0], "new/")
    rf.load("model.npz").transform(SHARDS[1], "new/")
    assert_holds("new", models[1].transform(X[:60]))


def after_each_shard(monkeypatch, action):
    """Calls it with the count of shards so far, once each is encoded and before it appears."""
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    write, counts = pq.ParquetWriter.write_table, itertools.count(1)

    def write_and_act(*arguments):
        write(*arguments)
        action(next(counts))

    monkeypatch.setattr(pq.ParquetWriter, "write_table", write_and_act)


@pytest.mark.parametrize("last", [1, 2])
def test_a_run_that_stops_leaves_one_models_shards(models, monkeypatch, last):
    first, second = models
    after_each_shard(monkeypatch, lambda count: count == last and sys.exit())
    with pytest.raises(SystemExit):
        second.transform(SHARDS, "out/")
    assert_holds("out", first.transform(X) if last == 1 else second.transform(X[:30]))


def test_a_run_stops_when_another_model_takes_its_folder(models, monkeypatch):
    first, second = models
    after_each_shard(monkeypatch, lambda count: count == 2 and first.transform(SHARDS, "out/"))
    with pytest.raises(ValueError, match="Another job is writing"):
        second.transform(SHARDS, "out/")
    assert_holds("out", first.transform(X))


def test_shards_that_name_no_model_are_another_models(models):
    pq.write_table(pq.read_table("out/b.parquet").replace_schema_metadata(), "out/b.parquet")
    with pytest.raises(ValueError, match="another model"):
        models[0].transform(SHARDS[0], "out/")


def test_other_files_are_left_alone(models):
    pq.write_table(pa.table({"scores": [1, 2]}), "out/marks.parquet")
    shutil.copy("in/a.npy", "out/junk.parquet")
    models[1].transform(SHARDS, "out/")
    assert {"marks.parquet", "junk.parquet"} < set(os.listdir("out"))
    assert_holds("out/more", models[1].transform(X[60:]))
