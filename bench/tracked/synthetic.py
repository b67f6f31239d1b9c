"""Made-up matrices, and the folder in which slow inputs are kept."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

CACHE = Path(os.environ.get("RGDFAST_BENCH_CACHE", Path.home() / ".cache" / "rgdfast-bench"))


def cached(build):
    @functools.wraps(build)
    def load(*arguments):
        stem = "-".join([build.__name__, *map(str, arguments)]).replace("/", "_")
        dense, sparse = CACHE / f"{stem}.npy", CACHE / f"{stem}.npz"
        if dense.exists():
            return np.load(dense)
        if sparse.exists():
            return sp.load_npz(sparse)
        X = build(*arguments)
        CACHE.mkdir(parents=True, exist_ok=True)
        if sp.issparse(X):
            sp.save_npz(sparse, X, compressed=False)
        else:
            np.save(dense, X)
        return X

    return load


def scratch_folder(name):
    """An empty folder on the cache's disk, removed at exit."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix=f"{name}-", dir=CACHE)
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def decaying(n, d, power=0.5, dtype=np.float32, seed=0):
    """Gaussian rows with a mean, whose j-th singular value is near j^-power."""
    from scipy.fft import dct

    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d), np.float32)
    X *= np.arange(1, d + 1, dtype=np.float32) ** -power
    X = dct(X, axis=1, norm="ortho", overwrite_x=True, workers=-1)  # a cheap rotation
    X += X[:100].std() * rng.standard_normal(d, np.float32)
    return X.astype(dtype, copy=False)


def spiked(n, d, spikes=5, seed=0):
    """White noise, with a few directions that stand above it. The rest of its spectrum is flat."""
    rng = np.random.default_rng(seed)
    X, axes = (
        rng.standard_normal((n, d), np.float32),
        np.linalg.qr(rng.standard_normal((d, spikes)))[0],
    )
    strong = (axes * np.geomspace(12, 4, spikes)).T.astype(np.float32)
    for rows in np.array_split(X, 10):
        rows += rng.standard_normal((len(rows), spikes), np.float32) @ strong
    return X


def cells(n, d, density=0.046, seed=0):
    """Log counts of genes in cells that mix 60 programmes."""
    rng = np.random.default_rng(seed)
    programmes = rng.gamma(0.15, 1, (60, d)) * rng.lognormal(0, 1, d)
    programmes = (programmes / programmes.mean()).astype(np.float32)
    weights = np.arange(1, 61) ** -0.5
    blocks, depth = [], density
    for start in range(0, n, 4000):
        rates = rng.dirichlet(weights / 2, min(4000, n - start)).astype(np.float32) @ programmes
        for _ in range(8 * (start == 0)):
            depth *= density / -np.expm1(-depth * rates).mean()
        blocks.append(sp.csr_array(rng.poisson(depth * rates).astype(np.float32)).log1p())
    return sp.vstack(blocks, format="csr")


cached_cells = cached(cells)


def cached_path(name, write):
    """A file or folder in the cache, which `write(path)` makes the first time."""
    path = CACHE / name
    if not path.exists():
        draft = scratch_folder("draft") / name
        write(draft)
        draft.rename(path)
    return path
