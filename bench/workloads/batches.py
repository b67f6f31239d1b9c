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
        stdout=subprocess.DEVNULL,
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


WORKLOADS = {
    "batch: 20,000 of 128 x 16, k=3": (10, lambda: batch(20_000, 128, 16, 3)),
    "batch: 8,000 of 250 x 40, k=3": (12, lambda: batch(8000, 250, 40, 3)),
    "batch: 4,000 of 250 x 64, k=5": (10, lambda: batch(4000, 250, 64, 5)),
    "rolling: 10,000 of 250 x 50, k=3": (10, lambda: rolling(10_249, 250, 50, 3)),
    "command: pca of a small file": (0.5, start_up),
    "command: batch of 1,000 files of 2000 x 100": (5, lambda: many_files(1000, 2000, 100)),
}
