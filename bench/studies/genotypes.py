"""The pca command's peak memory under a cap, on a .bed and on one ten times its size (Linux)."""

import argparse
import os
import subprocess
import time

from ..tracked import synthetic
from ..tracked.genotypes import our_command, simulated_bed

# A child's peak counts what its parent held when it forked, so the child reports its own.
JOB = """
import sys
from rgdfast.__main__ import run
code = run()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
sys.exit(code)
"""


def measure(people, variants, memory):
    prefix = simulated_bed(people, variants, 12)
    python, _, _, *arguments = our_command(prefix, 10)
    command = [python, "-c", JOB, *arguments, synthetic.scratch_folder("plink") / "out"]
    started = time.perf_counter()
    done = subprocess.run(
        [*command, "--memory", memory], check=True, stdout=subprocess.PIPE, text=True
    )
    *_, outcome, peak = done.stdout.splitlines()
    print(
        f"{people:,} x {variants:,}, {os.path.getsize(f'{prefix}.bed') / 1e6:,.0f} MB: "
        f"{time.perf_counter() - started:.1f} s, peak resident {int(peak) * 1024 / 1e6:.0f} MB; {outcome}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10_000)
    parser.add_argument("--variants", type=int, default=100_000)
    parser.add_argument("--memory", default="500MB")
    given = parser.parse_args()
    for more_people, more_variants in (1, 1), (10, 1), (1, 10):
        measure(given.people * more_people, given.variants * more_variants, given.memory)
