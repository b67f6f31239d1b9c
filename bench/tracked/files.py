"""Fits from files of each common format."""

import numpy as np

import rgdfast as rf

from . import synthetic


def named_columns(X):
    return {f"c{place}": column for place, column in enumerate(np.ascontiguousarray(X.T))}


def write_wide(rows, d):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def write(path):
        pq.write_table(pa.table(named_columns(synthetic.decaying(rows, d))), path)

    return synthetic.cached_path(f"columns-{rows}-{d}.parquet", write)


def write_shards(count, rows, d):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def write(folder):
        folder.mkdir()
        for number, X in enumerate(np.split(synthetic.decaying(count * rows, d), count)):
            vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), d)
            table = pa.table({"id": number * rows + np.arange(rows), "embedding": vectors})
            pq.write_table(table, folder / f"part-{number:05}.parquet")

    return synthetic.cached_path(f"shards-{count}-{rows}-{d}", write)


def rounded(rows, d):
    """Few enough digits for gzip to find something."""
    return (30 * synthetic.decaying(rows, d)).round(1)


def write_gzip_columns(rows, d):
    import h5py

    def write(path):
        with h5py.File(path, "w") as file:
            options = {"chunks": (rows, 1), "compression": "gzip", "compression_opts": 1}
            file.create_dataset("X", data=rounded(rows, d), **options)

    return synthetic.cached_path(f"columns-{rows}-{d}.h5", write)


def write_npy_shards(folder, count, rows=65_000, d=768):
    base = synthetic.decaying(rows, d)
    for number in range(count):
        np.save(
            folder / f"part{number}.npy",
            base * np.float32(1 + number % 7 / 10) + np.float32(number % 3 / 99),
        )
    return [folder / f"part{number}.npy" for number in range(count)]


NULL_SHARE = 0.001


def six_digits(rows, d, has_nulls):
    X = synthetic.decaying(rows, d, dtype=np.float64).round(6)
    if has_nulls:
        X[np.random.default_rng(0).random(X.shape) < NULL_SHARE] = np.nan
    return X


def write_csv(rows, d, has_nulls=False):
    import pandas as pd

    def write(path):
        frame = pd.DataFrame(named_columns(six_digits(rows, d, has_nulls)))
        frame.to_csv(path, index=False, float_format="%.6f", na_rep="null")

    return synthetic.cached_path(f"table-{rows}-{d}-{has_nulls:d}.csv", write)


class Storage:
    def setup(self):
        self.paths = write_npy_shards(synthetic.scratch_folder("shards"), 4, rows=20_000)

    def time_shards(self):
        rf.PCA(10).fit(self.paths)


class Containers:
    def setup(self):
        self.wide = write_wide(500, 4000)
        self.shards = str(write_shards(300, 100, 128) / "*.parquet")
        self.gzip = write_gzip_columns(60_000, 300)
        self.model, self.out = rf.PCA(32).fit(self.shards), synthetic.scratch_folder("scores")

    def time_wide_parquet(self):
        rf.PCA(10).fit(self.wide)

    def time_parquet_shards(self):
        rf.PCA(10).fit(self.shards)

    def time_gzip_hdf5(self):
        rf.PCA(10).fit(self.gzip)

    def time_scores_as_csv(self):
        self.model.transform(self.shards, self.out / "scores.csv")


class Tables:
    def setup(self):
        self.tall, self.wide = write_csv(20_000, 100, True), write_csv(300, 5000)

    def time_csv_with_nulls(self):
        rf.PCA(10, missing=np.nan).fit(self.tall)

    def time_wide_csv(self):
        rf.PCA(10).fit(self.wide)
