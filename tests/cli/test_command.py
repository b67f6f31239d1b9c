"""The command from its words to its files: in this process, unless a separate one is the point."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from command import COMMAND, run, run_apart
from oracle import decaying
from sklearn import datasets

import rgdfast as rf


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_table_from_fit_to_scores_and_plot(folder):
    wine = datasets.load_wine(as_frame=True).data
    wine.insert(0, "name", ["=1+1", "-2", "@x", 'a "b", c', *"xyz" * 58])
    wine.to_csv("wine.csv", index=False)
    output = run(
        "pca wine.csv -k 3 --scale -o model.npz --scores scores.csv --plot wine.png"
    ).stdout
    assert all(
        text in output for text in ["4.70585", "Columns: alcohol, malic_acid", "Left out: name"]
    )
    assert (folder / "wine.png").read_bytes().startswith(b"\x89PNG")
    scores = pd.read_csv("scores.csv")
    assert list(scores["name"][:5]) == ["'=1+1", "-2", "'@x", 'a "b", c', "x"]
    np.testing.assert_allclose(
        scores.iloc[:, 1:], rf.PCA(3, scale=True).fit_transform(wine.iloc[:, 1:])
    )

    wine.iloc[:, ::-1].assign(extra=1.5).to_csv("shuffled.tsv", sep="\t", index=False)
    run("transform model.npz shuffled.tsv -o again.npy")
    np.testing.assert_allclose(np.load("again.npy"), scores.iloc[:, 1:])
    wine.drop(columns="hue").to_csv("short.csv", index=False)
    assert "no column 'hue'" in run("transform model.npz short.csv -o again.npy", 2).stderr
    assert "4.70585" in run("info model.npz").stdout


def test_json_has_the_attributes():
    np.save("X.npy", X := decaying(50, 4))
    printed = json.loads(run("pca X.npy -k 2 --json").stdout)
    model = rf.PCA(2).fit(X)
    assert {name[:-1] for name in vars(model) if name.endswith("_")} <= printed.keys()
    np.testing.assert_allclose(printed["components"], model.components_)
    assert printed["report"]["converged"] is True
    assert "kernels" in json.loads(run("info --json").stdout)


def test_cca_with_confounds_and_a_permutation_test():
    values = np.random.default_rng(0).standard_normal((120, 6)) @ (np.eye(6) + 0.2)
    frame = pd.DataFrame(values, columns=list("abcdef")).assign(family=list("pqrstuvwxy") * 12)
    for name, rows in ("", frame[:80]), ("new_", frame[80:]):
        for view, columns in ("x", ["a", "b", "family"]), ("y", ["c", "d"]), ("c", ["e", "f"]):
            rows[columns].to_csv(f"{name}{view}.csv", index=False)
    (X, Y, confounds), groups = np.hsplit(values[:80, :5], [2, 4]), frame.family[:80]
    model = rf.CCA().fit(X, Y, confounds=confounds)
    expected = model.significance(X, Y, confounds=confounds, groups=groups, permutations=99)

    line = "cca x.csv y.csv --confounds c.csv --confound-columns e"
    output = run(f"{line} --groups family --permutations 99 -o cca.npz --json").stdout
    assert json.loads(output)["significance"]["p_values"] == expected.p_values.tolist()
    run("transform cca.npz new_x.csv --confounds new_c.csv --confound-columns e -o new.npy")
    scores = model.transform(values[80:, :2], confounds=values[80:, 4])
    np.testing.assert_allclose(np.load("new.npy"), scores)
    output = run(f"{line} --held-out new_x.csv new_y.csv new_c.csv").stdout
    assert "Confounds: e" in output
    assert "p (permuted)" in output


def test_cca_and_eigh():
    for name, view in zip(
        "xy", datasets.load_linnerud(return_X_y=True, as_frame=True), strict=True
    ):
        view.to_csv(f"{name}.csv", index=False)
    output = run("cca x.csv y.csv -k 2 -o cca.npz --scores a.npy b.csv --plot cca.svg").stdout
    assert "0.795608" in output
    assert "0.0635" in output
    run("transform cca.npz x.csv -o again.npy")
    np.testing.assert_array_equal(np.load("again.npy"), np.load("a.npy"))
    scipy.io.mmwrite("A.mtx", sp.diags_array([6.0, 2, 9]))
    scipy.io.mmwrite("B.mtx", np.diag([1.0, 2, 3]))
    assert json.loads(run("eigh A.mtx B.mtx -k 2 --json").stdout)["values"] == pytest.approx([6, 3])
    for flags, values in ("--which both", [9, 2]), ("--sigma 5", [6, 2]):
        assert json.loads(run(f"eigh A.mtx -k 2 --json {flags}").stdout)["values"] == values


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pca gone.npy", "gone.npy does not exist"),
        ("pca X.npy -k 9", "-k 9 is more than"),
        ("pca X.npy -k two", "invalid"),
        ("pca X.npy --scores X.npy", "is an input"),
        ("cca X.npy X.npy --scores a.csv ./a.csv", "named for two outputs"),
        ("pca X.npy -o no/model.npz", "folder does not exist"),
        ("pca X.npy --plot out.doc", "must end in .png"),
        ("pca nan.npy", "nan.npy holds NaN at row 0, column 0. PCA and CCA take --missing nan"),
        ("info X.npy", "not a saved model"),
        ("batch X.npy --solver magic --out-dir out", "solver must be"),
        ("", "required"),
    ],
)
def test_mistakes_give_one_line(line, message, folder):
    np.save("X.npy", np.eye(4))
    np.save("nan.npy", np.full((3, 2), np.nan))
    result = run(line, 2)
    assert message in result.stderr
    assert (result.stderr.count("\n"), result.stdout, len(os.listdir())) == (1, "", 2)


@pytest.mark.filterwarnings("default::rgdfast.ConvergenceWarning")
def test_not_converging_has_its_own_exit_code():
    np.save("X.npy", decaying(900, 400, 0))
    result = run("pca X.npy -k 3 --solver krylov --max-passes 3 -o model.npz", 3)
    assert result.stderr.startswith("rgdfast: warning: krylov stopped")
    assert not rf.load("model.npz").report_.converged


@pytest.mark.parametrize("output", ["-o out.npz", "--scores out.npy", "--scores out.csv"])
def test_a_disk_that_fills_leaves_the_old_file(output, folder):
    np.save("X.npy", decaying(3000, 200))
    (folder / output.split()[1]).write_text("old")

    resource = pytest.importorskip("resource", reason="this system has no limits on a process")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert output.split()[1] in run_apart(f"pca X.npy {output}", 1, preexec_fn=little_room).stderr
    assert [path.read_text() for path in folder.iterdir() if path.name != "X.npy"] == ["old"]


@pytest.mark.parametrize(
    "room", [50_000, 100_000]
)  # too little for the scores, or for their labels
def test_a_disk_that_fills_under_a_folder_is_named(room):
    frame = pd.DataFrame(decaying(5000, 2), columns=["a", "b"])
    frame.assign(name=[os.urandom(20).hex() for _ in range(5000)]).to_parquet("X.parquet")

    resource = pytest.importorskip("resource", reason="this system has no limits on a process")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    message = run_apart("pca X.parquet --scores out/", 1, preexec_fn=little_room).stderr
    assert re.fullmatch(r"rgdfast: error: out/(X.parquet)?: File too large\n", message)
    assert os.listdir("out") == []


def killed_when(line, is_time):
    process = subprocess.Popen([*COMMAND, *line.split()], stdout=subprocess.PIPE)
    while not is_time():
        assert process.poll() is None
        time.sleep(0.001)
    process.kill()
    process.communicate(timeout=30)  # its workers hold the pipe, so this waits for them too
    assert process.returncode == (1 if sys.platform == "win32" else -signal.SIGKILL)


def test_a_kill_in_mid_write_leaves_no_output(folder):
    np.save("X.npy", decaying(300_000, 20))
    killed_when(
        "pca X.npy --scores out.csv",
        lambda: any(path.stat().st_size for path in folder.glob(".out.csv*")),
    )
    assert not (folder / "out.csv").exists()


def summary(line, code):
    run(f"{line} --threads 1", code)
    with open("out/summary.csv", newline="") as file:
        return {row["input"]: row for row in csv.DictReader(file)}


def test_batch_carries_on_and_redoes_only_what_it_must(folder):
    for index, name in enumerate(["a/x", "b/x", "b/y", "b/z", "b/w"]):
        (folder / name).parent.mkdir(exist_ok=True)
        np.save(name, decaying(60, 5, seed=index))
    (folder / "b/bad.npy").write_text("junk")
    line = "batch */*.npy gone.npy -k 2 --scores npy --out-dir out"
    rows = summary(line, 2)
    assert [name for name, row in rows.items() if row["status"] == "failed"] == [
        "b/bad.npy",
        "gone.npy",
    ]
    for name in "a/x.npy", "b/x.npy":
        np.testing.assert_allclose(
            rf.load(f"out/{rows[name]['model']}").components_, rf.PCA(2).fit(name).components_
        )

    np.save("a/x", decaying(60, 5, seed=9))
    os.truncate(f"out/{rows['b/y.npy']['model']}", 300)
    os.remove(f"out/{rows['b/z.npy']['model']}".replace(".npz", ".scores.npy"))
    reused = [name for name, row in summary(line, 2).items() if row["reused"] == "True"]
    assert reused == ["b/w.npy", "b/x.npy"]
    assert {row["reused"] for row in summary(line + " --scale", 2).values()} == {"False"}


def test_batch_resumes_after_a_kill(folder):
    for index in range(600):
        np.save(f"{index}.npy", decaying(40, 6, seed=index))
    line = "batch *.npy -k 2 --scores csv --out-dir out"
    killed_when(line, lambda: len(list(folder.glob("out/*.npz"))) > 20)
    finished = [rf.load(path) for path in folder.glob("out/*.npz")]
    rows = summary(line, 0)
    assert sum(row["reused"] == "True" for row in rows.values()) == len(finished) < len(rows) == 600
    assert len(list(folder.glob("out/[!.]*"))) == 1201
    assert not list(folder.glob("out/*.partial"))


def test_batch_in_place_loses_nothing(folder):
    pd.DataFrame(decaying(30, 3), columns=list("abc")).to_csv("x.csv", index=False)
    for _ in range(2):
        run("batch *.csv -k 2 --scores csv --out-dir .")
    run("batch *.csv -k 20 --scores csv --out-dir .", 2)
    assert len(list(folder.glob("[!.]*"))) == 4
    (folder / "summary.csv").write_text("mine")
    assert "will not be overwritten" in run("batch x.csv --out-dir .", 2).stderr


def test_groups_may_be_numbers_in_any_column():
    X, Y = np.hsplit(np.random.default_rng(0).standard_normal((60, 4)), 2)
    groups, names = np.arange(60) % 20 * 7, [f"p{row}" for row in range(60)]
    frame = pd.DataFrame(X, names, ["a", "b"]).assign(family=groups, age=X[:, 0] ** 2)
    frame.to_csv("x.csv")
    pd.DataFrame(Y, names, ["c", "d"]).to_csv("y.csv")
    line = "cca x.csv y.csv --groups family --exclude age --y-exclude= --permutations 49 --json"
    expected = rf.CCA().fit(X, Y).significance(X, Y, groups=groups, permutations=49)
    assert json.loads(run(line).stdout)["significance"]["p_values"] == expected.p_values.tolist()
    frame.assign(family=[None, *groups[1:]]).to_csv("x.csv")
    assert "no label for row 0" in run(line, 2).stderr
