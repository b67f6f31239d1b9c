"""Time and memory at ten times the size, on two threads, and past 2^31 stored values (Linux)."""

import argparse
import subprocess
import sys
import time

import numpy as np
import scipy.sparse as sp

import rgdfast as rf

from ..table import best_time
from ..tracked import synthetic
from ..tracked.files import write_npy_shards

SHARD_JOB = """
import sys, time, rgdfast as rf
out, *paths = sys.argv[1:]
started = time.perf_counter()
model = rf.PCA(10).fit(paths)
fitted = time.perf_counter()
model.transform(paths, out=out)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print(f"fit {fitted - started:.2f} s in {model.report_.passes:g} pass(es), "
      f"transform {time.perf_counter() - fitted:.2f} s, peak resident {peak / 1e6:.0f} MB")
"""


def shards():
    folder = synthetic.scratch_folder("scale")
    paths = write_npy_shards(folder, 100)
    for count in 10, 100:
        subprocess.run(["sync"], check=True)
        for path in paths[:count]:  # so that both sizes come from the disk
            subprocess.run(
                ["dd", f"if={path}", "iflag=nocache", "count=0", "status=none"], check=True
            )
        print(f"{count / 5:g} GB of shards:", end=" ", flush=True)
        subprocess.run(
            [sys.executable, "-c", SHARD_JOB, folder / "scores.npy", *paths[:count]], check=True
        )


def threads():
    cases = {
        "tall": lambda times: synthetic.decaying(100_000 * times, 768),
        "large": lambda times: synthetic.decaying(8000 * times, 6000),
        "sparse": lambda times: sp.vstack([synthetic.cells(12_000, 8000)] * times),
    }
    for name, build in cases.items():
        small, large = (build(times) for times in (1, 10))
        usual, two, one = (
            best_time(lambda X=X, n=n: rf.PCA(50, n_threads=n).fit(X), 2)
            for X, n in ((small, 2), (large, 2), (large, 1))
        )
        print(
            f"{name}, k=50: ten times the rows take {two / usual:.1f}x; two threads give {one / two:.2f}x"
        )


def sparse():
    """One block of rows many times over, so that the answer is known."""
    block = sp.csr_array(synthetic.cells(4000, 8000, 0.1).expm1().rint().astype(np.int8))
    copies = 2**31 // block.nnz + 1
    starts = (np.arange(copies)[:, None] * block.nnz + block.indptr[:-1]).ravel()
    X = sp.csr_array((4000 * copies, 8000), dtype=np.int8)
    X.data, X.indices = np.tile(block.data, copies), np.tile(block.indices.astype(np.int32), copies)
    X.indptr = np.append(starts, copies * block.nnz)
    started = time.perf_counter()
    model = rf.PCA(5).fit(X)
    seconds = time.perf_counter() - started
    right = rf.PCA(5, tol=1e-9).fit(block).explained_variance_ratio_
    error = np.abs(model.explained_variance_ratio_ / right - 1).max()
    print(
        f"{X.nnz:,} stored values: {seconds:.0f} s, {model.report_.passes:g} passes, variances "
        f"off by {error:.0e}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["shards", "threads", "sparse"])
    globals()[parser.parse_args().study]()
