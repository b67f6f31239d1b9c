"""rgdfast batch among other runs, killed workers, links and closed streams."""

import csv
import os
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock
from oracle import decaying

from rgdfast._cli.batch.folder import LOCK
from rgdfast._cli.main import main

COMMAND = [sys.executable, "-m", "rgdfast"]
TABLE = "n,a,b\nx,1.5,2.5\ny,3.5,1.5\nz,2.2,7.5\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(TABLE)
    return tmp_path


def summary(line, code=0):
    assert main([*line.split(), "-k", "1", "--out-dir", "out"]) == code
    with open("out/summary.csv", newline="") as file:
        return {row["input"]: row for row in csv.DictReader(file)}


def test_a_second_run_waits_for_the_first(folder):
    os.mkdir("out")
    with FileLock(f"out/{LOCK}"):
        line = [*COMMAND, "batch", "t.csv", "--out-dir", "out"]
        process = subprocess.Popen(line, stderr=subprocess.PIPE, text=True)
        assert "Waiting" in process.stderr.readline()
        assert not list(folder.glob("out/*.npz"))
    process.communicate(timeout=60)
    assert (process.returncode, len(list(folder.glob("out/*.npz")))) == (0, 1)


def test_its_own_outputs_are_not_inputs_through_a_link(folder):
    os.symlink(".", "out")
    os.symlink("t.csv", "u.csv")
    for _ in range(2):
        assert list(summary("batch *.csv --scores csv")) == ["t.csv"]


def test_a_changed_fam_is_noticed(folder):
    (folder / "g.bed").write_bytes(b"\x6c\x1b\x01\xe8\x2b")
    (folder / "g.bim").write_text("1 a 0 1 A C\n1 b 0 2 A C\n")
    (folder / "g.fam").write_text("".join(f"f p{i} 0 0 0 -9\n" for i in range(4)))
    assert [summary("batch g.bed")["g.bed"]["reused"] for _ in range(2)] == ["False", "True"]
    (folder / "g.fam").write_text("".join(f"f renamed{i} 0 0 0 -9\n" for i in range(4)))
    assert summary("batch g.bed")["g.bed"]["reused"] == "False"


KILLING = """
import os, sys
from rgdfast._cli import main
from rgdfast._cli.batch import fitting
real = fitting.Fitter._outcome
def outcome(fitter, job):
    open(f"{os.getpid()}.pid", "w").close()
    if job.input == "5.npy":
        os.kill(os.getpid(), 9)
    return real(fitter, job)
fitting.Fitter._outcome = outcome
sys.exit(main.main("batch *.npy -k 1 --threads 2 --out-dir out".split()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the workers have to be forks")
def test_a_killed_worker_costs_one_file_and_a_few_processes(folder):
    for index in range(80):
        np.save(f"{index}.npy", decaying(20, 4, seed=index))
    assert subprocess.run([sys.executable, "-c", KILLING], check=False).returncode == 2
    with open("out/summary.csv", newline="") as file:
        statuses = [row["status"] for row in csv.DictReader(file)]
    assert statuses == ["ok"] * 5 + ["failed"] + ["ok"] * 74
    assert len(list(folder.glob("*.pid"))) < 15


@pytest.mark.parametrize("stream", [1, 2])
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no preexec_fn")
def test_a_closed_stream(stream, folder):
    line = [*COMMAND, "batch", "t.csv", "--out-dir", "out"]
    subprocess.run(line, preexec_fn=lambda: os.close(stream), check=True)
    assert len(list(folder.glob("out/*.npz"))) == 1


def test_a_full_disk_is_the_systems_failure():
    resource = pytest.importorskip("resource", reason="this system has no limits on a process")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    np.save("x.npy", decaying(50_000, 4))
    line = [*COMMAND, "batch", "x.npy", "--scores", "npy", "--out-dir", "out"]
    result = subprocess.run(line, preexec_fn=little_room, capture_output=True, check=False)
    assert (result.returncode, b"scores.npy" in result.stderr) == (1, True)


def test_standard_input_and_a_name_that_cannot_be_printed():
    result = subprocess.run(
        [*COMMAND, "pca", "-", "-k", "1"],
        input=TABLE.replace(",a,", ",殺,").encode(),
        env=os.environ | {"PYTHONIOENCODING": "latin-1"},
        capture_output=True,
        check=True,
    )
    assert b"3 rows x 2 columns\nColumns: \\u6bba, b" in result.stdout.replace(b"\r", b"")
