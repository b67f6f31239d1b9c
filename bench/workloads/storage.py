"""Shards on disk."""

import importlib.util
from functools import partial

import numpy as np

import rgdfast as rf

from .. import peers
from ..race import Race
from ..tracked import synthetic
from ..tracked.files import write_npy_shards


def summed_gram(paths, dtype):
    gram, total, rows = 0, 0, 0
    for path in paths:
        X = np.load(path, mmap_mode="r").astype(dtype, copy=False)
        gram = gram + (X.T @ X).astype(np.float64)
        total, rows = total + (np.ones(len(X), dtype) @ X).astype(np.float64), rows + len(X)
    return gram - np.outer(total, total) / rows


def dask_ml(paths, k):
    import dask.array as da
    from dask_ml.decomposition import PCA

    X = da.concatenate(
        [da.from_array(np.load(path, mmap_mode="r"), (16_250, -1), name=False) for path in paths]
    )
    return PCA(k, svd_solver="full").fit(X).components_


def shards(count, k, rows=65_000, d=768):
    paths = write_npy_shards(synthetic.scratch_folder("shards"), count, rows, d)
    right = summed_gram(paths, np.float64)

    def error(components):
        images = right @ components.T
        values = np.einsum("ij,ji->j", images, components)
        return (np.linalg.norm(images - components.T * values, axis=0) / values).max()

    rivals = {"NumPy Gram loop": lambda: peers.top_vectors(summed_gram(paths, np.float32), k)}
    if importlib.util.find_spec("dask_ml"):
        rivals["dask-ml"] = partial(dask_ml, paths, k)
    return Race(lambda: rf.PCA(k, memory="300MB").fit(paths).components_, rivals, error, 1e-3)


WORKLOADS = {
    "shards: 10 .npy files, 2 GB, k=10": (1.5, lambda: shards(10, 10)),
}
