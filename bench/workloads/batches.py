"""Many small problems, and the command line."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import threadpoolctl

import rgdfast as rf

from .. import peers
from ..race import Race
from ..tracked import synthetic
from ..tracked.many import long_frame, write_fleet


def stacked_numpy(stack, k):
    def solve(part):
        centred = part - part.mean(axis=1, keepdims=True)
        return np.linalg.eigh(centred.mT @ centred)[1][:, :, : -k - 1 : -1].mT

    parts = [stack[start : start + 64] for start in range(0, len(stack), 64)]
    with threadpoolctl.threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate(list(pool.map(solve, parts)))


def against_numpy(ours, stack, k):
    def error(components):
        chosen = range(0, len(stack), max(1, len(stack) // 200))
        return max(peers.residual(stack[index], components[index]) for index in chosen)

    return Race(
        lambda: ours().components, {"stacked NumPy": partial(stacked_numpy, stack, k)}, error, 1e-3
    )


def batch(problems, n, d, k):
    stack = synthetic.decaying(problems * n, d).reshape(problems, n, d)
    return against_numpy(partial(rf.batch_pca, stack, k), stack, k)


def rolling(rows, window, d, k):
    X = synthetic.decaying(rows, d)
    windows = np.lib.stride_tricks.sliding_window_view(X, window, axis=0).mT
    return against_numpy(partial(rf.rolling_pca, X, window, k), windows, k)


def python(*arguments):
    """Set RGDFAST_BENCH_PYTHON to time an installed wheel, without the editable build's check."""
    subprocess.run(
        [os.environ.get("RGDFAST_BENCH_PYTHON", sys.executable), *arguments],
        check=True,
        capture_output=True,
    )


def start_up():
    """A ratio of 0.5 is twice NumPy's import."""
    folder = synthetic.scratch_folder("start-up")
    np.save(folder / "small.npy", synthetic.decaying(150, 4))
    ours = partial(python, "-m", "rgdfast", "pca", folder / "small.npy")
    return Race(ours, {"import numpy": partial(python, "-c", "import numpy")}, lambda _: 0, 0)


SCIKIT_LEARN_LOOP = """
import pathlib, sys, numpy as np
from sklearn.decomposition import PCA
for path in pathlib.Path(sys.argv[1]).glob("*.npy"):
    model = PCA(10).fit(np.load(path))
    fitted = {name[:-1]: value for name, value in vars(model).items() if name.endswith("_")}
    np.savez(f"{sys.argv[2]}/{path.stem}.npz", **fitted)
"""


def many_files(count, n, d):
    folder = synthetic.scratch_folder("many-files")
    for number in range(count):
        np.save(folder / f"{number}.npy", synthetic.decaying(n, d, seed=number))
    runs = iter(range(1000))

    def fresh():
        (out := folder / f"out{next(runs)}").mkdir()
        return out

    def ours():
        python("-m", "rgdfast", "batch", folder / "*.npy", "-k", "10", "--out-dir", out := fresh())
        return out

    def theirs():
        python("-c", SCIKIT_LEARN_LOOP, folder, out := fresh())
        return out

    def error(out):
        (path,) = [*out.glob("7.npz"), *out.glob("7-*.npz")]
        return peers.residual(np.load(folder / "7.npy"), np.load(path)["components"])

    return Race(ours, {"scikit-learn loop": theirs}, error, 1e-3)


# Each reader is imported once, before the two processes fork, and each process has one thread.
READERS = {
    "npy": {"np.load": "read = np.load"},
    "csv": {
        "np.loadtxt": "read = lambda path: np.loadtxt(path, delimiter=',', skiprows=1)",
        "pyarrow": (
            "from pyarrow import csv; options = csv.ReadOptions(use_threads=False)\n"
            "read = lambda path: matrix(csv.read_csv(path, options))"
        ),
    },
    "parquet": {
        "pyarrow": (
            "from pyarrow.parquet import ParquetFile\n"
            "read = lambda path: matrix(ParquetFile(path).read(use_threads=False))"
        ),
    },
}
NUMPY_LOOP = """
import glob, multiprocessing, os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np
{reader}

def matrix(table):
    return table.combine_chunks().to_batches()[0].to_tensor(row_major=False).to_numpy()

def fit(path):
    X = read(path)
    mean = X.mean(axis=0)
    X = X - mean
    values, vectors = np.linalg.eigh(X.T @ X / (len(X) - 1))
    name = os.path.join(sys.argv[2], os.path.basename(path).partition(".")[0])
    np.savez(name, mean=mean, variances=values[:-11:-1], components=vectors[:, :-11:-1].T)

with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(fit, glob.glob(sys.argv[1]), chunksize=16)
"""


def fleet(suffix, count, n, d):
    """Both sides are whole commands on two processes, and write a model of each file."""
    pattern = write_fleet(suffix, count, n, d) / f"*.{suffix}"

    def ours():
        out = synthetic.scratch_folder("fleet")
        python("-m", "rgdfast", "batch", pattern, "-k", "10", "--threads", "2", "--out-dir", out)
        return out

    def theirs(reader):
        out = synthetic.scratch_folder("fleet")
        python("-c", NUMPY_LOOP.format(reader=reader), pattern, out)
        return out

    def error(out):
        models = {int(path.stem.partition("-")[0]): path for path in out.glob("*.npz")}
        if len(models) != count:
            return np.inf
        return max(
            peers.residual(synthetic.decaying(n, d, seed=seed), np.load(models[seed])["components"])
            for seed in range(0, count, max(1, count // 50))
        )

    rivals = {
        f"{name}, NumPy loop": partial(theirs, reader) for name, reader in READERS[suffix].items()
    }
    return Race(ours, rivals, error, 1e-3)


def groups(count, rows, d, k):
    frame = long_frame(count, rows, d)

    def sorted_and_split():
        sites = frame["site"].to_numpy()
        order = np.argsort(sites)
        X = np.ascontiguousarray(frame.drop(columns="site").to_numpy()).take(order, axis=0)
        return np.split(X, np.flatnonzero(np.diff(sites[order])) + 1)

    def numpy_loop():
        found = []
        for X in sorted_and_split():
            centred = X - X.mean(axis=0)
            found.append(np.linalg.eigh(centred.T @ centred)[1][:, : -k - 1 : -1].T)
        return np.array(found)

    def error(components):
        pairs = list(zip(sorted_and_split(), components, strict=True))
        return max(peers.residual(X, V) for X, V in pairs[:: max(1, count // 200)])

    def ours():
        return rf.batch_pca(frame, k, by="site").components

    return Race(ours, {"NumPy loop": numpy_loop}, error, 1e-3)


WORKLOADS = {
    "batch: 20,000 of 128 x 16, k=3": (10, lambda: batch(20_000, 128, 16, 3)),
    "batch: 8,000 of 250 x 40, k=3": (12, lambda: batch(8000, 250, 40, 3)),
    "batch: 4,000 of 250 x 64, k=5": (10, lambda: batch(4000, 250, 64, 5)),
    "rolling: 10,000 of 250 x 50, k=3": (10, lambda: rolling(10_249, 250, 50, 3)),
    "command: pca of a small file": (0.5, start_up),
    "command: batch of 1,000 files of 2000 x 100": (5, lambda: many_files(1000, 2000, 100)),
    "batch: 10,000 groups of a shuffled frame, 100 x 20, k=3": (
        3,
        lambda: groups(10_000, 100, 20, 3),
    ),
    **{
        f"command: batch of {count:,} {suffix} files of {n} x {d}": (
            target,
            partial(fleet, suffix, count, n, d),
        )
        for target, count, n, d in [(1, 2000, 200, 30), (2, 1000, 2000, 100)]
        for suffix in READERS
    },
}
