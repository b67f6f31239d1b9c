"""Shards on disk, and genotypes."""

import importlib.util
from functools import partial

import numpy as np

import rgdfast as rf

from .. import data, peers
from ..race import Race


def write_shards(folder, count, rows=65_000, d=768):
    base = data.decaying(rows, d)
    for number in range(count):
        np.save(
            folder / f"part{number}.npy",
            base * np.float32(1 + number % 7 / 10) + np.float32(number % 3 / 99),
        )
    return [folder / f"part{number}.npy" for number in range(count)]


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
    paths = write_shards(data.scratch_folder("shards"), count, rows, d)
    right = summed_gram(paths, np.float64)

    def error(components):
        images = right @ components.T
        values = np.einsum("ij,ji->j", images, components)
        return (np.linalg.norm(images - components.T * values, axis=0) / values).max()

    rivals = {"NumPy Gram loop": lambda: peers.top_vectors(summed_gram(paths, np.float32), k)}
    if importlib.util.find_spec("dask_ml"):
        rivals["dask-ml"] = partial(dask_ml, paths, k)
    return Race(lambda: rf.PCA(k, memory="300MB").fit(paths).components_, rivals, error, 1e-3)


def simulated_calls(people, variants, populations=12):
    rng = np.random.default_rng(0)
    drift = (
        rng.standard_normal((populations, variants)) * np.geomspace(0.1, 0.03, populations)[:, None]
    )
    frequencies = (rng.uniform(0.1, 0.9, variants) + drift).clip(0.02, 0.98).astype(np.float32)
    calls = np.empty((people, variants), np.int8)
    for person, row in enumerate(calls):
        draws = rng.random((3, variants), np.float32)
        row[:] = np.where(
            draws[2] < 0.01, -1, (draws[:2] < frequencies[person % populations]).sum(axis=0)
        )
    return calls


def imputed(calls):
    absent = calls < 0
    missing = absent.sum(axis=0)
    mean = ((calls.sum(axis=0) + missing) / (len(calls) - missing)).astype(np.float32)
    Z = calls - mean
    Z[absent] = 0
    Z /= np.sqrt(mean * (1 - mean / 2))
    return Z


def genotypes(people, variants, k):
    calls = simulated_calls(people, variants)

    def gram():
        Z = imputed(calls)
        return peers.top_vectors(Z @ Z.T, k) @ Z

    rivals = {
        "impute, NumPy Gram": gram,
        "impute, eigsh": lambda: peers.arpack(imputed(calls), k, 1e-4),
    }
    model = rf.PCA(k, scale="binomial", missing=-1)
    return Race(
        lambda: model.fit(calls).components_,
        rivals,
        lambda V: peers.residual(imputed(calls), V),
        1e-3,
    )


WORKLOADS = {
    "shards: 10 .npy files, 2 GB, k=10": (1.5, lambda: shards(10, 10)),
    "genotypes: 2,500 x 100k int8, k=10": (4, lambda: genotypes(2500, 100_000, 10)),
}
