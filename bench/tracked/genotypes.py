"""From a .bed to PLINK's files."""

import os
import subprocess
import sys

import numpy as np

import rgdfast as rf

from . import synthetic

CALLS_AT_ONCE = 1 << 24
MISSING_SHARE = 0.01
CODE_OF_COUNT = np.uint8([3, 2, 0, 1])  # for 0, 1 and 2 copies, and for a missing call
SHIFTS = np.uint8([0, 2, 4, 6])


def simulated_bed(people, variants, populations):
    """The prefix of a file set, which is written once. Populations - 1 components are not noise."""
    prefix = synthetic.CACHE / f"genotypes-{people}-{variants}-{populations}"
    if prefix.with_suffix(".bed").exists():
        return prefix
    synthetic.CACHE.mkdir(parents=True, exist_ok=True)
    prefix.with_suffix(".fam").write_text("".join(f"F{i} I{i} 0 0 0 -9\n" for i in range(people)))
    sites = (f"{1 + 22 * j // variants}\trs{j}\t0\t{j + 1}\tA\tG\n" for j in range(variants))
    prefix.with_suffix(".bim").write_text("".join(sites))
    rng, step = np.random.default_rng(0), max(1, CALLS_AT_ONCE // people)
    with open(prefix.with_suffix(".partial"), "wb") as file:
        file.write(b"l\x1b\x01")
        for first in range(0, variants, step):
            file.write(simulated_lines(people, min(step, variants - first), populations, rng))
    os.replace(file.name, prefix.with_suffix(".bed"))
    return prefix


def simulated_lines(people, variants, populations, rng):
    drift = rng.standard_normal((variants, populations)) * np.geomspace(0.1, 0.03, populations)
    p = (rng.uniform(0.1, 0.9, (variants, 1)) + drift).clip(0.02, 0.98).astype(np.float32)
    homes, present = np.arange(people) % populations, 1 - MISSING_SHARE
    draws = rng.random((variants, people), np.float32)
    counts = (draws >= present).astype(np.uint8)
    for bound in (1 - p) ** 2, 1 - p * p:  # Hardy and Weinberg's proportions, summed
        counts += draws >= (present * bound)[:, homes]
    codes = np.pad(CODE_OF_COUNT[counts], ((0, 0), (0, -people % 4)))
    return np.bitwise_or.reduce([codes[:, i::4] << shift for i, shift in enumerate(SHIFTS)]).data


def run(command, out):
    subprocess.run([*map(str, command), str(out)], check=True, capture_output=True)
    return out


def our_command(prefix, k):
    """All but the prefix of its outputs."""
    python = os.environ.get("RGDFAST_BENCH_PYTHON", sys.executable)
    return [python, "-m", "rgdfast", "pca", f"{prefix}.bed", "-k", str(k), "--plink"]


BED_CASES = {  # people, variants, populations and components
    "wide": (2_000, 20_000, 12, 10),
    "tall": (20_000, 4_000, 12, 10),
    "many components": (500, 20_000, 12, 40),
    "half noise": (2_000, 20_000, 6, 10),
}


class Genotypes:
    params = (list(BED_CASES),)
    param_names = ("case",)

    def setup(self, case):
        *sizes, self.k = BED_CASES[case]
        self.prefix = simulated_bed(*sizes)
        self.out = synthetic.scratch_folder("plink") / "out"

    def time_command(self, case):
        run(our_command(self.prefix, self.k), self.out)

    def peakmem_fit(self, case):
        rf.PCA(self.k, scale="binomial").fit(f"{self.prefix}.bed")
