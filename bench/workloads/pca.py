"""PCA of data in memory."""

from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.datasets
import sklearn.decomposition

import rgdfast as rf

from .. import data, peers
from ..race import Race
from ..tracked import synthetic


def flops(X, model):
    """The arithmetic of the route taken; 8-bit operations count a quarter, float64 ones double."""
    if sp.issparse(X):  # the limit is fetching scattered rows of W
        return 0
    stored, report = X.size, model.report_
    double = model.components_.itemsize / 4
    if report.solver == "krylov":
        return 0  # its passes differ in their widths and precisions
    if report.solver == "exact":
        return stored * min(X.shape) * (0.25 if X.dtype.itemsize == 1 else double)
    return stored * (min(X.shape) / 4 + 4 * model.n_components_ * double * (report.passes - 1))


def fit(X, k, iterative=None):
    tol = 1e-8 if X.dtype == np.float64 else 1e-4
    rivals = {}
    if not iterative and not sp.issparse(X):
        rivals["NumPy Gram"] = partial(peers.numpy_gram, X, k)
        solver = "covariance_eigh" if X.shape[1] <= len(X) else "auto"
        rivals["scikit-learn"] = partial(peers.scikit_learn, X, k, solver)
    if iterative is not False and k < min(X.shape) - 1:
        rivals["eigsh"] = partial(peers.arpack, X, k, tol)
        rivals["scikit-learn ARPACK"] = partial(peers.scikit_learn, X, k, "arpack", tol**0.5)
    if iterative and not sp.issparse(X):
        smallest = rf.PCA(k).fit(X).explained_variance_[-1]
        rivals["lobpcg"] = partial(peers.scipy_lobpcg, X, k, tol, smallest)
        if peers.has_primme():
            rivals["PRIMME"] = partial(peers.primme, X, k, tol)
    return Race(
        lambda: rf.PCA(k).fit(X),
        rivals,
        lambda answer: peers.residual(X, getattr(answer, "components_", answer)),
        10 * tol,  # lenient, so that no peer is ruled out by a hair
        X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes,
        partial(flops, X),
    )


def small_fit():
    X = sklearn.datasets.load_iris().data
    return Race(
        lambda: rf.PCA(2).fit(X).components_,
        {"scikit-learn": partial(peers.scikit_learn, X, 2, "auto")},
        partial(peers.residual, X),
        2e-8,
    )


def transform(rows, k=50):
    X = data.fashion_mnist().astype(np.float32)
    ours, theirs = rf.PCA(k).fit(X), sklearn.decomposition.PCA(k).fit(X)
    theirs.components_, X = ours.components_, X[:rows]
    right = (X - ours.mean_) @ ours.components_.T
    return Race(
        partial(ours.transform, X),
        {"scikit-learn": partial(theirs.transform, X)},
        lambda scores: np.abs(scores - right).max() / np.abs(right).max(),
        1e-4,
        X.nbytes,
        lambda _: 2 * X.size * k,
    )


def score_samples(k):
    X = data.fashion_mnist().astype(np.float32)
    ours, theirs = rf.PCA(k).fit(X), sklearn.decomposition.PCA(k).fit(X)
    exact = sklearn.decomposition.PCA(k).fit(X.astype(float))
    right = exact.score_samples(X.astype(float))
    return Race(
        partial(ours.score_samples, X),
        {"scikit-learn": partial(theirs.score_samples, X)},
        lambda densities: np.abs(densities / right - 1).max(),
        1e-3,
        X.nbytes,
        lambda _: 4 * len(X) * k * (X.shape[1] + k),
    )


def tall(dtype=np.float32):
    return data.embeddings("FacebookAI/xlm-roberta-base").astype(dtype, copy=False)


WORKLOADS = {
    "tall: XLM-R 250k x 768, k=10": (3, lambda: fit(tall(), 10, False)),
    "tall: XLM-R 250k x 768, k=50": (2, lambda: fit(tall(), 50, False)),
    "tall: XLM-R in float64, k=10": (2, lambda: fit(tall(np.float64), 10, False)),
    "narrow: 4M x 64, k=10": (2, lambda: fit(synthetic.decaying(4_000_000, 64), 10, False)),
    "uint8: Fashion-MNIST, k=50": (3, lambda: fit(data.fashion_mnist(), 50, False)),
    "large: 19k x 6k, k=10": (3, lambda: fit(synthetic.decaying(19_000, 6_000), 10, True)),
    "large: 19k x 6k, k=50": (4, lambda: fit(synthetic.decaying(19_000, 6_000), 50, True)),
    "flat: 19k x 6k, k=20, five above the noise": (
        7,
        lambda: fit(synthetic.spiked(19_000, 6000), 20, True),
    ),
    "sparse: cells 100k x 8k, k=50": (13, lambda: fit(synthetic.cached_cells(100_000, 8_000), 50)),
    "sparse: dictionary 126k x 219k, k=50": (2, lambda: fit(data.dictionary(), 50)),
    "transform: 70k x 784 to 50": (2, lambda: transform(70_000)),
    "transform: 70k x 784 to 256": (1.3, lambda: transform(70_000, 256)),
    "score_samples: 70k x 784, k=50": (2, lambda: score_samples(50)),
    "transform: one row": (8, lambda: transform(1)),
    "fit: wide 60 x 400, k=5": (1, lambda: fit(synthetic.decaying(60, 400), 5, False)),
    "fit: iris 150 x 4": (3, small_fit),
}
