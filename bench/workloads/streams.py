"""PCA in one pass. The error is the share of the top k's variance that the answer misses."""

import numpy as np
from sklearn.decomposition import IncrementalPCA

import rgdfast as rf
from rgdfast import decomposition

from .. import data
from ..race import Race
from ..tracked import synthetic
from ..tracked.streams import streamed


def variance_lost(X, k):
    centred = X - X.mean(axis=0, dtype=np.float64)
    gram = centred.T @ centred if X.shape[1] < len(X) else centred @ centred.T
    best = np.linalg.eigvalsh(gram)[-k:].sum()

    def lost(components):
        basis = np.linalg.qr(components.T.astype(np.float64))[0]
        return abs(1 - np.square(centred @ basis).sum() / best)

    return lost


def stream(X, k, sizes):
    """We take the first size of batch. IncrementalPCA takes whichever suits it best."""
    rivals = {
        f"IncrementalPCA, {rows} rows": lambda rows=rows: streamed(IncrementalPCA(k), X, rows)
        for rows in sizes
    }
    return Race(lambda: streamed(rf.StreamingPCA(k), X, sizes[0]), rivals, variance_lost(X, k), 1)


def drop_in(X, k, rows):
    """The same batches for both."""
    rivals = {"IncrementalPCA": lambda: streamed(IncrementalPCA(k), X, rows)}
    return Race(
        lambda: streamed(decomposition.IncrementalPCA(k), X, rows), rivals, variance_lost(X, k), 1
    )


WORKLOADS = {
    "stream: Fashion-MNIST, k=10": (
        20,
        lambda: stream(data.fashion_mnist().astype(np.float32), 10, [1000, 3920]),
    ),
    "stream: 5k x 20k, k=10": (5, lambda: stream(synthetic.decaying(5000, 20_000), 10, [500, 100])),
    "drop-in IncrementalPCA: 20k x 1,024, k=10, 50 rows": (
        5,
        lambda: drop_in(synthetic.decaying(20_000, 1024), 10, 50),
    ),
    "drop-in IncrementalPCA: 5k x 20k, k=10, 100 rows": (
        5,
        lambda: drop_in(synthetic.decaying(5000, 20_000), 10, 100),
    ),
    "drop-in IncrementalPCA: 8k x 3k, k=100, 2,000 rows": (
        5,
        lambda: drop_in(synthetic.decaying(8000, 3000), 100, 2000),
    ),
}
