"""What every command shares: its flags, the terminal, signals and a full disk."""

import importlib
import inspect
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import COMMAND, run, run_apart
from genotypes import genotypes, write_bed
from oracle import decaying

import rgdfast as rf
from rgdfast._cli import flags, pca
from rgdfast._cli.main import COMMANDS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_every_flag(name):
    shown = run(f"{name} --help").stdout
    listed = flags.listed(importlib.import_module(f"rgdfast._cli.{name}").FLAGS)
    assert all(flag.grammar.get("metavar", flag.spellings[0]) in shown for flag in listed)


def test_the_models_flags_are_its_parameters():
    assert {flag.name for flag in flags.PCA_MODEL} <= inspect.signature(rf.PCA).parameters.keys()


@pytest.mark.parametrize(
    ("name", "value", "spelled"),
    [
        ("n_components", 3, "-k 3"),
        ("random_state", ..., "--seed"),
        ("scale", True, "--scale"),
        ("scale", "binomial", "--binomial"),
        ("center", False, "--no-center"),
        ("header", False, "--no-header"),
        ("header", ..., "--header or --no-header"),
        ("skip_lines", range(4, 8), "--skip-lines 4-7"),
        ("skip_lines", (1, 3), "--skip-lines 1,3"),
        ("sep", ";", "--sep ';'"),
    ],
)
def test_advice_is_spelled_as_it_is_typed(name, value, spelled):
    assert flags.as_flag(flags.listed(pca.FLAGS), name, value) == spelled


def test_the_advice_of_the_writers_gives_the_scores():
    X = decaying(20, 3) * 1e6
    pd.DataFrame(X).add_prefix("x").assign(scores="s", name="n").to_parquet("x.parquet")
    for refused, advice, mended in [
        ("--carry name --dtype float16", "a wider --dtype", "--carry name --dtype float32"),
        ("--carry scores", "other columns in --carry", "--carry name"),
        ("--carry nom", "can give are: x0, x1, x2, scores, name", "--carry name"),
        ("--carry name --scores s.npy", "--carry needs Parquet or text", "--carry name"),
    ]:
        assert advice in run(f"pca x.parquet --scores s.csv {refused}", 2).stderr
        run(f"pca x.parquet --scores s.csv {mended}")
        written = pd.read_csv("s.csv", index_col="name")
        np.testing.assert_allclose(written, rf.PCA().fit_transform(X), 1e-6)
        os.remove("s.csv")


def test_carried_columns_of_two_types_go_to_a_folder():
    X = decaying(20, 3)
    for name, rows, label in ("a", X[:10], "text"), ("b", X[10:], True):
        pd.DataFrame({"label": label, "vector": list(rows)}).to_parquet(f"{name}.pq")
    assert "to a folder" in run("pca *.pq --carry label --scores s.parquet", 2).stderr
    run("pca *.pq --carry label --scores out/")
    written = np.stack(pd.read_parquet("out/b.parquet")["scores"])
    np.testing.assert_allclose(written, rf.PCA().fit_transform(X)[10:])


@pytest.mark.parametrize(("name", "separator"), [("s.csv", ","), ("s.tsv", "\t")])
def test_peoples_ids_stay_text(name, separator):
    write_bed("g.bed", genotypes(4, 30))
    Path("g.fam").write_text("".join(f"=F{i} @I{i} 0 0 0 -9\n" for i in range(4)))
    run(f"pca g.bed -k 1 --scores {name} --plink p")
    assert list(pd.read_csv(name, sep=separator).iloc[0, :2]) == ["'=F0", "'@I0"]
    assert list(pd.read_csv("p.eigenvec", sep="\t").iloc[0, :2]) == ["=F0", "@I0"]


@pytest.mark.skipif(sys.platform == "win32", reason="its names cannot hold control characters")
@pytest.mark.filterwarnings("default")
def test_no_text_drives_the_terminal(monkeypatch):
    pd.DataFrame(decaying(9, 2), columns=["\x1b[2Ja", "b"]).to_csv("x.csv", index=False)
    fit = rf.PCA.fit_table

    def warning_fit(*arguments):
        warnings.warn("about \x1b[2Ja", stacklevel=1)
        return fit(*arguments)

    monkeypatch.setattr(rf.PCA, "fit_table", warning_fit)
    results = [
        run("pca x.csv -o m.npz"),
        run("info m.npz"),
        run("transform m.npz x.csv -o \x1b[2J.npy"),
        run("batch x.csv --out-dir \x1b[2J"),
        run("pca \x1b[2J.csv", 2),
        run("info m.npz \x1b[2J", 2),
    ]
    assert r"about \x1b[2Ja" in results[0].stderr
    for result in results:
        assert "\x1b" not in result.stdout + result.stderr
        assert r"\x1b[2J" in result.stdout + result.stderr


def write_long_tables(*names):
    os.mkdir("scratch")
    for name in names:
        Path(name).write_text("a,b,c,d\n" + "1.5,2.5,3.5,4.5\n2.5,1.5,0.5,7.5\n" * 500_000)
    return os.environ | {"TMPDIR": os.path.abspath("scratch")}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends no process by a signal")
@pytest.mark.parametrize(
    "line", ["pca a.csv --scores s.csv", "batch ?.csv --threads 2 --out-dir out"]
)
def test_sigterm_cleans_up(line, folder):
    words, environment = [*line.split(), "--memory", "24MB"], write_long_tables("a.csv", "b.csv")
    with subprocess.Popen([*COMMAND, *words], env=environment, stderr=subprocess.PIPE) as job:
        while not any(names for _, _, names in list(os.walk("scratch"))[1:]):
            assert job.poll() is None
            time.sleep(0.002)
        job.terminate()
        assert job.stderr.read() == b"rgdfast: error: terminated\n"
    assert job.returncode == 128 + signal.SIGTERM
    assert os.listdir("scratch") == []
    assert not list(folder.rglob("*.partial"))


def test_a_full_temporary_folder_is_named():
    resource = pytest.importorskip("resource", reason="this system has no limits on a process")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    options = {"env": write_long_tables("a.csv"), "preexec_fn": little_room}
    assert "scratch. Set TMPDIR" in run_apart("pca a.csv --memory 12MB", 1, **options).stderr


def test_a_fit_imports_only_what_it_needs():
    np.save("x.npy", decaying(9, 3))
    unneeded = {"pyarrow", "scipy", "matplotlib", "multiprocessing", "rgdfast._api.cca"}
    script = (
        "import sys; from rgdfast._cli.main import main;"
        "main('pca x.npy -o m.npz --scores s.npy'.split());"
        f"sys.exit(sorted({unneeded} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
