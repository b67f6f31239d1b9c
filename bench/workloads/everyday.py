"""The two calls that are made most: every component, and a share of the variance."""

from functools import partial

import numpy as np
import sklearn.decomposition

import rgdfast as rf

from .. import peers
from ..race import Race
from ..tracked import synthetic
from .pca import tall


def everyday(X, n_components):
    """NumPy is told how many components a share takes."""
    count = rf.PCA(n_components).fit(X).n_components_
    theirs = sklearn.decomposition.PCA(n_components, svd_solver="covariance_eigh")
    rivals = {
        "NumPy Gram": partial(peers.numpy_gram, X, count),
        "scikit-learn": lambda: theirs.fit(X).components_,
    }
    accuracy = 1e-7 if X.dtype == np.float64 else 1e-3
    return Race(
        lambda: rf.PCA(n_components).fit(X).components_,
        rivals,
        partial(peers.residual, X, allowance=True),
        accuracy,
    )


def wide_embeddings():
    """Simulated, with about as slow a decay as token embeddings have."""
    return synthetic.decaying(50_000, 4096, 0.25)


def second_thread(X, n_components):
    def fit(threads):
        return rf.PCA(n_components, n_threads=threads).fit(X).components_

    error = partial(peers.residual, X, allowance=True)
    return Race(partial(fit, 2), {"rgdfast on one thread": partial(fit, 1)}, error, 1e-3)


WORKLOADS = {
    "all components: 3k x 2k float64": (
        1.3,
        lambda: everyday(synthetic.decaying(3000, 2000, dtype="f8"), None),
    ),
    "all components: 5k x 768": (1.3, lambda: everyday(synthetic.decaying(5000, 768), None)),
    "all components: XLM-R 250k x 768": (2, lambda: everyday(tall(), None)),
    "wide embeddings: 50k x 4,096, k=256": (2, lambda: everyday(wide_embeddings(), 256)),
    "two threads: all components of 3k x 2k float64": (
        1.75,
        lambda: second_thread(synthetic.decaying(3000, 2000, dtype="f8"), None),
    ),
    "two threads: 15k x 3,072, k=300": (
        1.75,
        lambda: second_thread(synthetic.decaying(15_000, 3072, 0.3), 300),
    ),
    "share: 90% of XLM-R": (2, lambda: everyday(tall(), 0.9)),
    "share: 50% of 15k x 3,072": (2, lambda: everyday(synthetic.decaying(15_000, 3072, 0.3), 0.5)),
}
