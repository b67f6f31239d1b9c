"""Batches of small problems, groups and files, and rolling windows."""

import inspect
import subprocess
import sys

import numpy as np

import rgdfast as rf

from . import synthetic
from .files import named_columns

SECTORS = 10


def returns(days, assets):
    """A market, sectors of falling weight and heavy-tailed noise. Assets list, delist and halt."""
    rng = np.random.default_rng(0)
    market = rng.standard_t(5, (days, 1)) * rng.normal(1, 0.3, assets)
    sectors = rng.standard_t(5, (days, SECTORS)) * 0.85 ** np.arange(SECTORS)
    X = 0.01 * (
        market + sectors[:, np.arange(assets) % SECTORS] + rng.standard_t(5, (days, assets))
    )
    listed, delisted = rng.integers(-3 * days, days, assets), rng.integers(0, 4 * days, assets)
    day = np.arange(days)[:, None]
    X[(day < listed) | (day > delisted) | (rng.random(X.shape) < 0.005)] = np.nan
    return X


class Windows:
    params = (250, None)
    param_names = ("window",)

    def setup(self, window):
        self.X = returns(400, 300)

    def time_rolling_with_gaps(self, window):
        rf.rolling_pca(self.X, window, 3, min_periods=100, halflife=120)

    def time_ordered_with_scores(self, window):
        rf.rolling_pca(self.X, window, 3, min_periods=100, keep_order=True, scores=True)


class Batches:
    def setup(self):
        self.X = synthetic.decaying(250_000, 64)
        self.gapped = self.X[:50_000].reshape(-1, 250, 64).copy()
        self.gapped[:, ::7, ::5] = np.nan

    def time_batch(self):
        rf.batch_pca(self.X.reshape(-1, 250, 64), 5)

    def time_batch_with_gaps(self):
        rf.batch_pca(self.gapped, 5, missing=np.nan, scores=True)

    def time_rolling(self):
        rf.rolling_pca(self.X[:3000], 250, 3)


def long_frame(groups, rows, d):
    """Groups of about this many rows, in a shuffled order."""
    import pandas as pd

    frame = pd.DataFrame(named_columns(synthetic.decaying(groups * rows, d)))
    return frame.assign(site=np.random.default_rng(0).integers(0, groups, len(frame)))


def write_fleet(suffix, count, rows, d):
    """Text has six digits, as most instruments write."""
    import pyarrow as pa
    from pyarrow import parquet

    def write(folder):
        folder.mkdir()
        for number in range(count):
            X, path = synthetic.decaying(rows, d, seed=number), folder / f"{number}.{suffix}"
            if suffix == "npy":
                np.save(path, X)
            elif suffix == "parquet":
                parquet.write_table(pa.table(named_columns(X)), path)
            else:
                np.savetxt(path, X, "%.6g", ",", header=",".join(named_columns(X)), comments="")

    return synthetic.cached_path(f"fleet-{suffix}-{count}-{rows}-{d}", write)


class Groups:
    def setup(self):
        if "by" not in inspect.signature(rf.batch_pca).parameters:
            raise NotImplementedError
        self.frame = long_frame(10_000, 100, 20)

    def time_groups(self):
        rf.batch_pca(self.frame, 3, by="site")

    def time_groups_with_a_share_and_scores(self):
        rf.batch_pca(self.frame, 0.5, by="site", scores=True)


class Fleet:
    """The whole command."""

    params = (("npy", "parquet", "csv"), ("200 x 30", "2000 x 100"))
    param_names = ("format", "shape")
    number, repeat, warmup_time, timeout = 1, 3, 0, 900

    def setup(self, suffix, shape):
        rows, d = map(int, shape.split(" x "))
        self.inputs = write_fleet(suffix, 2000 if rows == 200 else 200, rows, d) / f"*.{suffix}"

    def time_batch(self, suffix, shape):
        words = ["batch", self.inputs, "-k", "10", "--out-dir", synthetic.scratch_folder("fleet")]
        subprocess.run([sys.executable, "-m", "rgdfast", *words], check=True, capture_output=True)
