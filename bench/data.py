"""Benchmark data. Real sets are built once and kept in a cache folder."""

import atexit
import functools
import gzip
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

CACHE = Path(os.environ.get("RGDFAST_BENCH_CACHE", Path.home() / ".cache" / "rgdfast-bench"))


class Unavailable(Exception):
    """A real data set is not installed."""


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


def debian_file(path, package):
    if not os.path.exists(path):
        raise Unavailable(f"apt-get install {package}")
    with gzip.open(path) as file:
        return file.read()


def decaying(n, d, power=0.5, dtype=np.float32, seed=0):
    """Gaussian rows with a mean, whose j-th singular value is near j^-power."""
    from scipy.fft import dct

    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d), np.float32)
    X *= np.arange(1, d + 1, dtype=np.float32) ** -power
    X = dct(X, axis=1, norm="ortho", overwrite_x=True, workers=-1)  # a cheap rotation
    X += X[:100].std() * rng.standard_normal(d, np.float32)
    return X.astype(dtype, copy=False)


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


@cached
def embeddings(model):
    """A language model's token embeddings, from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    try:
        path = hf_hub_download(model, "model.safetensors")
    except OSError as error:
        raise Unavailable(f"could not download {model}") from error
    with safe_open(path, "numpy") as tensors:
        names = tensors.keys()
        return tensors.get_tensor(next(n for n in names if re.search("wte|word_embeddings", n)))


def fashion_mnist():
    """70,000 x 784 uint8 pictures (Zalando Research, MIT licence)."""
    files = (
        debian_file(
            f"/usr/share/datasets/fashion-mnist/{part}-images-idx3-ubyte.gz",
            "dataset-fashion-mnist",
        )
        for part in ("train", "t10k")
    )
    return np.vstack([np.frombuffer(file, np.uint8, offset=16).reshape(-1, 784) for file in files])


@cached
def dictionary():
    """Term counts, a row for each entry of the GNU Collaborative International Dictionary."""
    from sklearn.feature_extraction.text import CountVectorizer

    text = debian_file("/usr/share/dictd/gcide.dict.dz", "dict-gcide").decode("latin-1")
    entries = re.split(r"\n\n(?=\S)", text)
    return sp.csr_array(CountVectorizer(dtype=np.float32).fit_transform(entries))


def patches(n, side):
    """Colour patches of the photograph that scikit-learn ships, as uint8 rows."""
    from sklearn.datasets import load_sample_image
    from sklearn.feature_extraction.image import extract_patches_2d

    photograph = load_sample_image("china.jpg")
    return extract_patches_2d(photograph, (side, side), max_patches=n, random_state=0).reshape(
        n, -1
    )
