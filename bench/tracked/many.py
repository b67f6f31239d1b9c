"""Batches of small problems, and rolling windows."""

import numpy as np

import rgdfast as rf

from . import synthetic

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
