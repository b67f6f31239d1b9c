"""From a .bed to PLINK's files, as whole commands, against Debian's plink2."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from .. import data
from ..race import Race
from ..tracked import synthetic
from ..tracked.genotypes import CALLS_AT_ONCE, SHIFTS, our_command, run, simulated_bed

COUNT_OF_CODE = np.array([2, np.nan, 1, 0])


def standardised_lines(prefix, people):
    """The autosomes, a few variants at a time, without the library."""
    chromosomes = np.loadtxt(f"{prefix}.bim", str, usecols=0)
    lines = np.memmap(f"{prefix}.bed", np.uint8, "r", 3).reshape(len(chromosomes), -1)
    autosomes = np.flatnonzero(~np.isin(chromosomes, ["23", "24", "26", "X", "Y", "MT"]))
    counts_in_a_byte = COUNT_OF_CODE[np.arange(256)[:, None] >> SHIFTS & 3]
    for own in np.array_split(autosomes, 1 + len(autosomes) * people // CALLS_AT_ONCE):
        calls = counts_in_a_byte[lines[own]].reshape(len(own), -1)[:, :people]
        mean = np.nanmean(calls, axis=1, keepdims=True)
        yield np.nan_to_num((calls - mean) / np.sqrt(mean * (1 - mean / 2)), copy=False)


def residual(prefix, out):
    """The largest relative one, of the written vectors under Z Z' with means for missing calls."""
    k = len(Path(f"{out}.eigenval").read_text().split())
    U = np.loadtxt(f"{out}.eigenvec", usecols=range(-k, 0), ndmin=2)
    images = sum(Z.T @ (Z @ U) for Z in standardised_lines(prefix, len(U)))
    values = np.einsum("ij,ij->j", U, images)
    return (np.linalg.norm(images - U * values, axis=0) / values).max()


def against_plink2(prefix, k, *modifiers):
    """plink2 is not asked for allele weights, which we write as well."""
    if not shutil.which("plink2"):
        raise data.Unavailable("apt-get install plink2 libopenblas0-pthread")
    version = subprocess.run(["plink2", "--version"], capture_output=True, text=True).stdout
    name = " ".join([*version.split()[:2], "--pca", *modifiers])
    theirs = ["plink2", "--bfile", prefix, "--pca", k, *modifiers, "--out"]
    folder = synthetic.scratch_folder("plink")
    ours = partial(run, our_command(prefix, k), folder / "ours")
    return Race(
        ours, {name: partial(run, theirs, folder / "theirs")}, partial(residual, prefix), 1e-3
    )


def simulated(people, variants, populations, k, *modifiers):
    return against_plink2(simulated_bed(people, variants, populations), k, *modifiers)


def hapmap3():
    prefix = synthetic.CACHE / "hapmap3"
    if not prefix.with_suffix(".bed").exists():
        raise data.Unavailable(f"put HapMap 3's 957 people and 14,389 variants at {prefix}.bed")
    return against_plink2(prefix, 10)


WORKLOADS = {
    "bed: 10k x 100k, k=10": (40, lambda: simulated(10_000, 100_000, 12, 10, "approx")),
    "bed: 100k x 10k, k=10": (40, lambda: simulated(100_000, 10_000, 12, 10, "approx")),
    "bed: 10k x 50k, k=30, 19 in the noise": (
        45,
        lambda: simulated(10_000, 50_000, 12, 30, "approx"),
    ),
    "bed: 2,500 x 100k, k=40": (5, lambda: simulated(2_500, 100_000, 12, 40)),
    "bed: HapMap 3, k=10": (1.3, hapmap3),
}
