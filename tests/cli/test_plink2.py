"""The command's PLINK filters and files, against plink2 itself."""

import gzip
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from genotypes import genotypes, write_bed

import rgdfast as rf
from rgdfast._cli.main import main

needs_plink2 = pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
pytestmark = pytest.mark.filterwarnings("default:Left out")


def plink2(flags):
    command = ["plink2", "--memory", "640", "--threads", "1", "--bfile", "a", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ours(flags):
    assert main(flags.split()) == 0


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"#CHROM": str})


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """With sex chromosomes, a variant that does not vary, and lists of people and variants."""
    monkeypatch.chdir(tmp_path)
    calls = genotypes(150, 600, populations=4)
    calls[:, 5] = 0
    write(calls)
    people = [f"F{i // 2} I{i % 2} more\n" for i in range(170, -1, -1) if i % 7]
    (tmp_path / "people").write_text("".join(people))
    (tmp_path / "variants").write_text(" ".join(f"rs{j}" for j in range(700) if j % 5 != 1))
    return calls


def write(calls):
    chromosomes = ["1"] * 300 + ["2"] * 270 + ["X"] * 10 + ["XY"] * 10 + ["MT"] * 10
    write_bed("a.bed", calls, chromosomes=chromosomes)


@needs_plink2
@pytest.mark.parametrize("solver", ["auto", "krylov"])
@pytest.mark.parametrize(
    "filters",
    [
        "",
        "--keep people --extract variants --maf 0.3 --geno 0",
        "--maf 0.45",  # which leaves fewer variants than people
    ],
)
def test_the_three_files_are_plink2s(calls, filters, solver):
    plink2(f"--pca 3 allele-wts --out right {filters}")
    ours(f"pca a.bed -k 3 --tol 1e-7 --solver {solver} --plink found {filters}")
    np.testing.assert_allclose(np.loadtxt("found.eigenval"), np.loadtxt("right.eigenval"), 2e-6)
    signs = np.sign(table("found.eigenvec").iloc[0, -3:] * table("right.eigenvec").iloc[0, -3:])
    for suffix in "eigenvec", "eigenvec.allele":
        found, right = table(f"found.{suffix}"), table(f"right.{suffix}")
        found[signs.index] *= signs.astype(float)
        pd.testing.assert_frame_equal(found, right, rtol=1e-5, atol=1e-6)


@needs_plink2
@pytest.mark.parametrize(
    "filters", ["--maf 0.3", "--geno 0.1", "--keep people --geno .1 --maf .25"]
)
def test_filters_with_missing_calls_and_children(calls, filters, tmp_path):
    calls[np.random.default_rng(1).random(calls.shape) < 0.08] = np.nan
    calls[:100, 7] = np.nan
    write(calls)
    lines = (tmp_path / "a.fam").read_text().splitlines(True)
    lines[100:] = [line.replace(" 0 0 ", " 0 mother ", 1) for line in lines[100:]]
    (tmp_path / "a.fam").write_text("".join(lines))
    plink2(f"--not-chr X,MT --write-snplist --out right {filters}")
    ours(f"pca a.bed --plink found {filters}")
    right = (tmp_path / "right.snplist").read_text().split()
    assert list(table("found.eigenvec.allele")["ID"][::2]) == right
    people = "--keep people" if "--keep" in filters else ""
    plink2(f"--extract right.snplist {people} --pca 10 meanimpute --nonfounders --out pca")
    np.testing.assert_allclose(np.loadtxt("found.eigenval"), np.loadtxt("pca.eigenval"), 1e-4)


@needs_plink2
@pytest.mark.parametrize("text", ["a0\na1\na2\nI0\n", "#IID x\na0 1\na1 1\na2 1\nI1 1\n"])
def test_keep_by_individual_id_alone(calls, text, tmp_path):
    lines = (tmp_path / "a.fam").read_text().splitlines(True)
    lines[:3] = [f"0 a{i} 0 0 0 -9\n" for i in range(3)]
    (tmp_path / "a.fam").write_text("".join(lines))
    (tmp_path / "people").write_text(text)
    plink2("--keep people --write-samples --out right")
    ours("pca a.bed --keep people --plink found")
    assert table("found.eigenvec").iloc[:, :2].equals(table("right.id"))


@needs_plink2
def test_plink2_takes_our_files_as_covariates_and_weights(calls):
    ours("pca a.bed -k 3 --maf 0.01 --plink found --scores scores.tsv")
    for name in "found.eigenvec", "scores.tsv":
        plink2(f"--covar {name} --write-covar --out read")
        np.testing.assert_allclose(table("read.cov").iloc[:, 2:], table(name).iloc[:, 2:], 1e-5)
    modifiers = "header-read no-mean-imputation variance-standardize"
    plink2(f"--score found.eigenvec.allele 2 5 {modifiers} --score-col-nums 6-8 --out p")
    projected = table("p.sscore").iloc[:, -3:] / (-np.sqrt(np.loadtxt("found.eigenval")) / 2)
    np.testing.assert_allclose(projected, table("found.eigenvec").iloc[:, 2:], atol=1e-5)


def test_transform_counts_what_it_matched(calls, capsys):
    ours("pca a.bed -k 2 --binomial -o model.npz")
    assert "Left out 20 variant" in capsys.readouterr().err
    write_bed("b.bed", calls[:, 30:], range(30, 600), alleles=["GA"] * 7 + ["AG"] * 563)
    assert main(["transform", "model.npz", "b.bed", "-o", "s.tsv"]) == 2
    assert "--least-squares fits" in capsys.readouterr().err
    ours("transform model.npz b.bed -o s.tsv --least-squares --json")
    printed = json.loads(capsys.readouterr().out)
    assert [printed[name] for name in ("matched", "flipped", "absent")] == [550, 7, 30]


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("a.bed --keep variants", "No people are left after --keep"),
        ("a.bed --maf 0.6", "No variants are left"),
        ("a.bed --plink p --no-center", "takes no other transform"),
        ("a.bed --plink nowhere/p", "its folder does not exist"),
        ("a.npy --maf 0.1", "--maf is for the people and variants of .bed files"),
    ],
)
def test_mistakes_are_named(calls, flags, fault, capsys):
    np.save("a.npy", calls)
    assert main(["pca", *flags.split()]) == 2
    assert fault in capsys.readouterr().err


def test_the_command_imports_no_heavy_library(calls):
    script = (
        "import sys; from rgdfast._cli.main import main; main('pca a.bed --plink p'.split());"
        "sys.exit(sorted({'scipy', 'pandas', 'narwhals'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


def assert_same_files(flags=""):
    plink2(f"--pca 2 allele-wts --freq --out right {flags}")
    ours(f"pca a.bed -k 2 --tol 1e-7 --plink found {flags}")
    for suffix in "eigenvec", "eigenvec.allele":
        found, right = (table(f"{name}.{suffix}") for name in ("found", "right"))
        for own in found, right:
            own[["PC1", "PC2"]] = own[["PC1", "PC2"]].abs()
        pd.testing.assert_frame_equal(found, right, rtol=1e-5, atol=1e-6)
    found, right = table("found.afreq"), table("right.afreq")
    right = right[right["ID"].isin(found["ID"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, right[found.columns], rtol=1e-5)


@needs_plink2
@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("a.fam", lambda text: "##made today\n#FID IID PAT MAT SEX PHENO1\n" + text),
        ("a.fam", lambda text: "#FID IID SEX\n" + text.replace(" 0 0 0 -9", " 1")),
        ("a.bim", lambda text: "# a note\n" + text.replace("\t0\t1", "\t0\t-1")),
        ("a.bim", lambda text: "#CHROM ID CM POS REF ALT\n" + text),
        ("a.bim", lambda text: text.replace("\n", "\tmore\n").replace("\n2\t", "\nchr2\t")),
        ("a.bim", lambda text: text.replace("\nX\t", "\n0X\t").replace("\nMT\t", "\n26\t")),
        ("a.bim", lambda text: text.replace("\nX\t", "\n23\t").replace("\nXY\t", "\n27\t")),
    ],
)
def test_text_files_mean_what_they_mean_to_plink2(calls, name, edit, tmp_path):
    (tmp_path / name).write_text(edit((tmp_path / name).read_text()))
    assert_same_files()


@needs_plink2
@pytest.mark.parametrize("filters", ["", "--maf 0.1"])
def test_sheep(calls, filters):
    write_bed("a.bed", calls, chromosomes=np.repeat(np.arange(1, 31), 20))
    assert_same_files(f"--chr-set 26 {filters}")


@needs_plink2
def test_the_manuals_recipe_scores_a_cohort_of_one_ancestry(calls):
    write(calls[:100])
    ours("pca a.bed -k 3 --maf 0.01 --plink pcs -o model.npz")
    write(calls[100::4])
    plink2(
        "--read-freq pcs.afreq --score pcs.eigenvec.allele 2 5 header-read no-mean-imputation "
        "variance-standardize --score-col-nums 6-8 --out cohort"
    )
    found = table("cohort.sscore").iloc[:, -3:] / (-np.sqrt(np.loadtxt("pcs.eigenval")) / 2)
    model = rf.load("model.npz")
    right = model.transform("a.bed") / model.singular_values_
    assert abs(right.mean(axis=0)).max() > 0.05  # which the cohort's own frequencies would make 0
    np.testing.assert_allclose(found, right, atol=1e-5)


def test_a_list_of_people_may_be_compressed(calls, tmp_path):
    (tmp_path / "people.gz").write_bytes(gzip.compress((tmp_path / "people").read_bytes()))
    ours("pca a.bed -k 2 --keep people.gz --plink found")
    assert len(table("found.eigenvec")) == sum(i % 7 > 0 for i in range(150))
