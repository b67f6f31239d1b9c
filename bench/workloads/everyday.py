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


WORKLOADS = {
    "all components: 4,000 x 1,800 float64": (
        1.2,
        lambda: everyday(synthetic.decaying(4000, 1800, dtype="f8"), None),
    ),
    "share: 90% of XLM-R": (2, lambda: everyday(tall(), 0.9)),
    # Simulated, with about as slow a decay as token embeddings have.
    "wide embeddings: 40k x 3,600, k=200": (
        1.6,
        lambda: everyday(synthetic.decaying(40_000, 3600, 0.25), 200),
    ),
}
