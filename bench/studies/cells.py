"""Raw counts to 50 scores: peak memory beside scanpy's, and a million cells in 1 GB (Linux)."""

import argparse
import subprocess
import sys

from ..tracked.cells import WORKFLOW, raw_file, sample_files
from ..workloads.cells import SOLVERS

# Each job has a process of its own, and imports only what it needs.
MEASURED = """
import sys, time
{imports}
paths, started = sys.argv[1:], time.perf_counter()
{job}
seconds = time.perf_counter() - started
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print(f"{{seconds:.2f}} s, peak resident {{peak / 1e6:.0f}} MB")
"""
OURS = """
model = rf.PCA({k}, memory={memory!r}, **{workflow!r} | {steps})
model.fit_transform(paths)
print(f"{{model.report_.solver}}, {{model.report_.passes:g}} passes,", end=" ")
"""
CHOOSING = "dict(normalize='median', features=rf.select.VariableGenes({chosen}, batch='source'))"
SCANPYS = "samples_by_scanpy(paths, {chosen}, {k}, {solver!r})"
SAMPLES = 6


def measure(title, imports, job, paths):
    print(f"{title}:", end=" ", flush=True)
    script = MEASURED.format(imports=imports, job=job)
    subprocess.run([sys.executable, "-W", "ignore", "-c", script, *paths], check=True)


def measure_ours(title, paths, k, memory=None, steps="{}"):
    job = OURS.format(k=k, memory=memory, workflow=WORKFLOW, steps=steps)
    measure(title, "import rgdfast as rf", job, paths)


def memory(sizes, k):
    cells, genes, chosen = sizes
    paths = sample_files(SAMPLES, cells, genes)
    measure_ours("rgdfast", paths, k, steps=CHOOSING.format(chosen=chosen))
    imports = "import scanpy; from bench.workloads.cells import samples_by_scanpy"
    for solver in SOLVERS:
        measure(
            f"scanpy {solver}", imports, SCANPYS.format(chosen=chosen, k=k, solver=solver), paths
        )


def million(sizes, k):
    """The same cells over and over, so that every size has the same spectrum."""
    for copies in 1, 3, 10:
        title = f"{sizes[0] * copies:,} cells, memory='1GB'"
        measure_ours(title, [raw_file(*sizes, copies)], k, "1GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["memory", "million"])
    parser.add_argument(
        "--sizes", type=int, nargs=3, default=[100_000, 15_000, 2000], help="cells, genes, chosen"
    )
    parser.add_argument("-k", type=int, default=50)
    arguments = parser.parse_args()
    globals()[arguments.study](arguments.sizes, arguments.k)
