"""Parquet, HDF5 and frames: from the container to the components, or to the reduced shards."""

import numpy as np

import rgdfast as rf

from .. import peers
from ..race import Race
from ..tracked import synthetic
from ..tracked.files import rounded, write_gzip_columns, write_shards, write_wide

K = 10


def fitted(X):
    """scikit-learn's own choice is its fastest accurate solver on these shapes."""
    return peers.scikit_learn(X, K, "auto")


def fit_race(source, X, readers):
    rivals = {
        f"{name}, scikit-learn": lambda read=read: fitted(read()) for name, read in readers.items()
    }
    if X.shape[0] < X.shape[1]:
        for name, read in readers.items():
            rivals[f"{name}, ARPACK"] = lambda read=read: peers.scikit_learn(read(), K, "arpack")
    return Race(
        lambda: rf.PCA(K).fit(source).components_, rivals, lambda V: peers.residual(X, V), 1e-3
    )


def wide_parquet(rows=500, d=20_000):
    import polars as pl
    import pyarrow.parquet as pq

    path = write_wide(rows, d)
    readers = {
        "pyarrow": lambda: pq.ParquetFile(path).read().to_pandas().to_numpy(),
        "Polars": lambda: pl.read_parquet(path).to_numpy(),
    }
    return fit_race(path, synthetic.decaying(rows, d), readers)


def parquet_shards(count=5000, rows=100, d=128):
    import polars as pl
    import pyarrow.parquet as pq

    folder = write_shards(count, rows, d)
    pattern = str(folder / "*.parquet")

    def with_pyarrow():
        lists = pq.read_table(folder, columns=["embedding"])[0].combine_chunks()
        return lists.flatten().to_numpy().reshape(-1, d)

    readers = {
        "pyarrow": with_pyarrow,
        "Polars": lambda: pl.read_parquet(pattern, columns=["embedding"])["embedding"].to_numpy(),
    }
    return fit_race(pattern, synthetic.decaying(count * rows, d), readers)


def reduced_shards(count=8, rows=30_000, d=768, k=128):
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder, out = write_shards(count, rows, d), synthetic.scratch_folder("reduced")
    model = rf.PCA(k).fit(str(folder / "*.parquet"))
    axes, mean = model.components_.T, model.mean_.astype(np.float32)
    expected = (synthetic.decaying(count * rows, d)[-rows:] - model.mean_) @ axes

    def ours():
        model.transform(str(folder / "*.parquet"), f"{out}/ours/", carry="id", dtype="float16")
        return out / "ours"

    def loop():
        (out / "loop").mkdir(exist_ok=True)
        for path in folder.iterdir():
            table = pq.ParquetFile(path).read()
            X = table["embedding"].combine_chunks().flatten().to_numpy().reshape(-1, d)
            scores = (X @ axes - mean @ axes).astype(np.float16)
            columns = {
                "id": table["id"],
                "scores": pa.FixedSizeListArray.from_arrays(scores.ravel(), k),
            }
            pq.write_table(pa.table(columns), out / "loop" / path.name, use_dictionary=False)
        return out / "loop"

    def error(written):
        scores = np.stack(pq.read_table(max(written.iterdir()))["scores"].to_numpy())
        return np.abs(scores - expected).max() / np.abs(expected).max()

    return Race(ours, {"pyarrow and NumPy loop": loop}, error, 1e-3)


def gzip_columns(rows=60_000, d=1000):
    import h5py

    path = write_gzip_columns(rows, d)

    def whole():
        with h5py.File(path) as file:
            return file["X"][:]

    def by_columns():
        with h5py.File(path) as file:
            dataset = file["X"]
            return np.array([dataset[:, place] for place in range(d)]).T

    return fit_race(path, rounded(rows, d), {"h5py": whole, "h5py by columns": by_columns})


WORKLOADS = {
    "containers: Parquet, 500 x 20k, k=10": (1.5, wide_parquet),
    "containers: 5,000 Parquet shards of 100 x 128, k=10": (1, parquet_shards),
    "containers: gzip HDF5 by columns, 60k x 1,000, k=10": (1.5, gzip_columns),
    "containers: 8 shards of 30k x 768 to float16 shards, k=128": (1, reduced_shards),
}
