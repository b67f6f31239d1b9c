"""What an operator of batch and transform relies on: lists, logs, resuming, and URLs."""

import csv
import io
import json
import os
import random
import shutil
import subprocess
import time
import uuid
import zipfile
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from command import COMMAND, run, run_apart
from oracle import decaying

import rgdfast as rf
from rgdfast._cli.batch import fitting, workers

LINE = "batch in/*.npy -k 2 --out-dir out --threads 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "job" / "in").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "job")
    write_inputs(3)
    return tmp_path / "job"


def write_inputs(count, into="in", seed=0):
    os.makedirs(into, exist_ok=True)
    for index in range(count):
        np.save(f"{into}/{index}.npy", decaying(20, 4, seed=seed + index))


def rows(folder="out"):
    with fsspec.open(f"{folder}/summary.csv", "r", newline="") as file:
        return list(csv.DictReader(file))


def reused(line=LINE):
    return [own["reused"] for own in json.loads(run(f"{line} --json").stdout)["files"]]


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    own = ("summary.csv", ".rgdfast.json", ".rgdfast.lock")
    return {path.name: path.read_bytes() for path in paths if path.name not in own}


def test_a_list_of_inputs_a_line_for_each_and_parquet_scores():
    Path("list.txt").write_text("in/2.npy\r\n\r\nin/[01].npy\r\ngone.npy\r\n")
    line = "batch @list.txt -k 2 --out-dir out --threads 1 --scores parquet --dtype float32"
    told = run(line, 2).stderr.splitlines()
    assert [own.split(": ")[:2] for own in told] == [
        ["[1/4] in/2.npy", "ok"],
        ["[2/4] in/0.npy", "ok"],
        ["[3/4] in/1.npy", "ok"],
        ["[4/4] gone.npy", "failed"],
    ]
    scores = pq.read_table(f"out/{rows()[0]['name']}.scores.parquet")["scores"].to_pylist()
    np.testing.assert_allclose(scores, rf.PCA(2).fit_transform("in/2.npy"), rtol=1e-6)
    assert len(run(f"{line} --quiet", 2).stderr.splitlines()) == 1
    Path("list.txt").write_text("\n")
    assert "lists nothing" in run(line, 2).stderr


def test_the_summary_is_current_and_later_jobs_add_to_it(monkeypatch):
    seen, real = [], fitting.Fitter._outcome
    monkeypatch.setattr(workers, "MOST_JOBS_IN_A_TASK", 1)
    monkeypatch.setattr(fitting.Fitter, "_outcome", lambda *a: seen.append(len(rows())) or real(*a))
    run(LINE)
    with open("out/summary.csv", "a") as file:
        file.write("in/cut.npy,ok,cut.npz,False,1,1,1,1,,,cut-01")
    write_inputs(1, "more")
    run("batch more/0.npy ./in/1.npy -k 2 --out-dir out --threads 1")
    assert seen == [0, 1, 2, 2, 3]
    assert [row["input"] for row in rows()] == ["in/0.npy", "in/2.npy", "more/0.npy", "./in/1.npy"]
    assert len({row["model"] for row in rows()}) == 4


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_the_whole_job_moves(move, folder, monkeypatch):
    run(LINE)
    monkeypatch.chdir(folder.parent)  # Windows does not move the current folder
    monkeypatch.chdir(move(folder, folder.with_name("moved")))
    np.save("in/1.npy", decaying(20, 4, seed=9))
    assert reused() == [True, False, True]
    assert len(rows()) == len(contents("out")) == 3


def test_the_outputs_move_and_then_the_inputs(folder):
    run(LINE)
    shutil.move("out", folder.with_name("kept"))
    assert reused("batch in/*.npy -k 2 --out-dir ../kept --threads 1") == [True] * 3
    shutil.move("in", "old")
    assert reused(f"batch {folder}/old/*.npy -k 2 --out-dir ../kept --threads 1") == [True] * 3


def test_new_inputs_of_the_same_names_do_not_replace_the_models_of_deleted_ones():
    run(LINE)
    before = contents("out")
    shutil.rmtree("in")
    write_inputs(3, "next", seed=7)
    assert reused(LINE.replace("in/", "next/")) == [False] * 3
    assert before.items() < contents("out").items()


def test_content_decides_and_not_size_or_time():
    run(LINE)
    status = os.stat("in/0.npy")
    np.save("in/0.npy", decaying(20, 4, seed=9))
    os.utime("in/0.npy", ns=(status.st_atime_ns, status.st_mtime_ns))
    os.utime("in/1.npy", (0, 0))
    assert reused() == [False, True, True]
    line = "batch in -k 2 --out-dir whole"
    assert reused(line) + reused(line) == [False, True]
    np.save("in/3.npy", decaying(20, 4))
    assert reused(line) == [False]


def test_data_in_another_file_is_never_taken_for_done():
    with h5py.File("plain.h5", "w") as file:
        file["x"] = decaying(20, 4)
    with h5py.File("link.h5", "w") as file:
        file["x"] = h5py.ExternalLink("plain.h5", "x")
    with h5py.File("virtual.h5", "w") as file:
        layout = h5py.VirtualLayout((20, 4), float)
        layout[:] = h5py.VirtualSource("plain.h5", "x", (20, 4))
        file.create_virtual_dataset("x", layout)
    run(line := "batch plain.h5 link.h5 virtual.h5 -k 2 --out-dir out --threads 1")
    assert reused(line) == [True, False, False]


def test_standard_input_among_workers_is_read_each_time():
    for count in 30, 40:
        text = pd.DataFrame(decaying(count, 3), columns=list("abc")).to_csv(index=False)
        run_apart("batch - in/*.npy -k 2 --out-dir out --threads 2", input=text)
        assert [row["rows"] for row in rows()] == [str(count), "20", "20", "20"]


def test_inputs_that_are_named_like_outputs_are_fitted():
    np.savez("a-202401010900.npz", x=decaying(20, 4))
    np.save("b-202401010900.scores.npy", decaying(20, 4))
    line = "batch *.np? in/0.npy -k 2 --scores npy --out-dir . --threads 1"
    assert reused(line) + reused(line) == [False] * 3 + [True] * 3
    os.remove(rows(".")[0]["model"])  # as if a kill had come between its scores and it
    assert sorted(reused(line)) == [False, True, True]


def killed_at_random(line, outputs, total, seed):
    """Three runs are killed, each a random moment after some new outputs. The fourth finishes."""
    chance, kills = random.Random(seed), 0
    for _ in range(3):
        before = len(list(Path().glob(outputs)))
        wanted = before + chance.randint(1, total // 6)
        with subprocess.Popen([*COMMAND, *line.split()], stdout=subprocess.PIPE) as job:
            while job.poll() is None and len(list(Path().glob(outputs))) < wanted:
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.003))
            job.kill()
            job.communicate(timeout=60)  # its workers hold the pipe, so this waits for them too
            kills += job.returncode != 0 and len(list(Path().glob(outputs))) < total
    assert kills
    run_apart(line)


def test_a_batch_that_is_killed_again_and_again_ends_as_an_unbroken_one():
    write_inputs(600)
    line = "batch in/*.npy -k 2 --scores npy --threads 2 --quiet --out-dir"
    run_apart(f"{line} calm")
    killed_at_random(f"{line} out", "out/*.npz", 600, seed=0)
    assert contents("out") == contents("calm")
    assert [row | {"reused": "False"} for row in rows()] == rows("calm")


def test_a_transform_that_is_killed_again_and_again_ends_as_an_unbroken_one():
    write_inputs(200)
    rf.PCA(2).fit("in/*.npy").save("m.npz")
    run("transform m.npz in/*.npy -o calm/")
    killed_at_random("transform m.npz in/*.npy -o out/", "out/*.parquet", 200, seed=1)
    assert contents("out") == contents("calm")


def test_transform_writes_only_the_shards_that_are_not_done(folder, monkeypatch):
    def rewritten(flags=""):
        before = {path: path.stat().st_ino for path in Path("out").rglob("*.parquet")}
        for path in before:  # so that no number is used again
            os.link(path, folder.parent / uuid.uuid4().hex)
        run(f"transform m.npz in -o out/ {flags}")
        paths = sorted(Path("out").rglob("*.parquet"))
        changed = [path.stem for path in paths if before.get(path) != path.stat().st_ino]
        scores = pq.read_table("out")["scores"].to_pylist()
        np.testing.assert_allclose(scores, rf.load("m.npz").transform("in"), atol=1e-6)
        return changed

    write_inputs(1, "in/deep", seed=5)
    np.save("in/3.npy", np.empty((0, 4)))
    rf.PCA(2).fit("in").save("m.npz")
    everything = ["0", "1", "2", "3", "0"]
    assert (rewritten(), rewritten()) == (everything, [])
    monkeypatch.chdir(shutil.copytree(folder, folder.with_name("moved")))
    np.save("in/deep/0.npy", decaying(9, 4))
    os.remove("out/3.parquet")
    assert rewritten() == ["3", "0"]
    assert rewritten("--dtype float32") == everything
    rf.PCA(2, whiten=True).fit("in").save("m.npz")
    assert rewritten("--dtype float32") == everything


@pytest.fixture
def store(tmp_path):
    yield f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").rm(f"/{tmp_path.name}", recursive=True)


def test_outputs_may_be_urls(store):
    line = f"batch in/*.npy -k 2 --scores npy --out-dir {store}/out --threads 1"
    assert reused(line) + reused(line) == [False] * 3 + [True] * 3
    name = rows(f"{store}/out")[1]["name"]
    expected = rf.load(f"{store}/out/{name}.npz").transform("in/1.npy")
    with fsspec.open(f"{store}/out/{name}.scores.npy") as file:
        np.testing.assert_array_equal(np.load(file), expected)

    run(f"pca in -k 2 -o {store}/m.npz --scores {store}/s.csv")
    expected = rf.load(f"{store}/m.npz").transform("in")
    np.testing.assert_allclose(pd.read_csv(f"{store}/s.csv"), expected)
    line = f"transform {store}/m.npz in -o {store}/shards/ --json"
    assert [json.loads(run(line).stdout)["reused"] for _ in range(2)] == [0, 3]
    with fsspec.open(f"{store}/shards/2.parquet") as file:
        np.testing.assert_allclose(pq.read_table(file)["scores"].to_pylist(), expected[40:])
    assert sorted(os.listdir()) == ["in"]


def test_a_url_that_is_an_input_is_kept_and_a_failure_leaves_no_file(store, folder):
    system, model = fsspec.filesystem("memory"), rf.PCA(2).fit("in")
    system.pipe(f"{store}/x.npy", content := Path("in/0.npy").read_bytes())
    assert "is an input" in run(f"pca {store}/x.npy --scores {store}/x.npy", 2).stderr
    assert "is an input" in run(f"pca in/0.npy --scores file://{folder}/in/0.npy", 2).stderr
    with pytest.raises(ValueError, match="NaN"):
        model.transform(np.full((30, 4), np.nan), f"{store}/x.npy")
    assert system.cat(f"{store}/x.npy") == content
    with pytest.raises(ValueError, match="chain"):
        model.save("zip://m.npz::all.zip")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_table_of_models_and_one_of_scores(suffix):
    frame = pd.DataFrame(decaying(90, 4), columns=list("abcd"))
    frame.insert(0, "site", ["z", "x", "y"] * 29 + ["x", "x", "lone"])
    frame.to_parquet("x.parquet") if suffix == "parquet" else frame.to_csv("x.csv", index=False)
    line = f"batch x.{suffix} --by site -k 2 --scale --out-dir out"
    assert "lone: failed" in run(line, 2).stderr
    models, scores = pd.read_parquet("out/models.parquet"), pd.read_parquet("out/scores.parquet")
    assert models.site.tolist() == ["lone", "x", "y", "z"]
    assert (models.ok.tolist(), models.n_samples.tolist()) == ([0, 1, 1, 1], [1, 31, 29, 29])
    assert scores.site.tolist() == frame.site.tolist()
    for model in models[1:].itertuples():
        own = frame.site == model.site
        alone = rf.PCA(2, scale=True).fit(X := frame[own][list("abcd")])
        np.testing.assert_allclose(np.stack(model.components), alone.components_, atol=1e-8)
        np.testing.assert_allclose(np.stack(scores.scores[own]), alone.transform(X), atol=1e-8)
    metadata = pq.read_schema("out/models.parquet").metadata
    assert json.loads(metadata[b"rgdfast.columns"]) == list("abcd")
    assert (
        metadata[b"rgdfast.model"]
        == pq.read_schema("out/scores.parquet").metadata[b"rgdfast.model"]
    )
    assert "--whiten cannot be used with --by" in run(f"{line} --whiten", 2).stderr


def test_a_small_model_is_a_sound_zip_file():
    model = rf.PCA(2).fit(pd.DataFrame(decaying(20, 3), columns=["é", "b", "c"]))
    model.save("m.npz")
    with zipfile.ZipFile("m.npz") as archive:
        assert archive.testzip() is None
        np.testing.assert_array_equal(np.load(io.BytesIO(archive.read("mean.npy"))), model.mean_)
