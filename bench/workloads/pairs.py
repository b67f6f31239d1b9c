"""CCA, and the eigenpairs of a given matrix."""

import importlib.util
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh, lobpcg

import rgdfast as rf

from .. import data, peers
from ..race import Race
from ..tracked import synthetic
from ..tracked.eigh import graph, kernel_matrix


def numpy_cca(X, Y, k, dtype):
    X, Y = X.astype(dtype, copy=False), Y.astype(dtype, copy=False)
    x, y = peers.column_means(X), peers.column_means(Y)
    Lx = np.linalg.cholesky(X.T @ X - len(X) * np.outer(x, x))
    Ly = np.linalg.cholesky(Y.T @ Y - len(X) * np.outer(y, y))
    Wx, Wy = np.linalg.inv(Lx).T, np.linalg.inv(Ly).T
    M = Wx.T @ (X.T @ Y - len(X) * np.outer(x, y)) @ Wy
    left = np.linalg.eigh(M @ M.T)[1][:, : -k - 1 : -1]
    right = M.T @ left
    return Wx @ left, Wy @ (right / np.linalg.norm(right, axis=0))


def zoo_cca(X, Y, k):
    from cca_zoo.linear import CCA

    return CCA(k).fit([X, Y]).weights_


def cca_residual(X, Y, answer):
    wx, wy = (answer.x_weights_, answer.y_weights_) if isinstance(answer, rf.CCA) else answer
    X, Y = (view - view.mean(axis=0, dtype=np.float64) for view in (X, Y))
    a, b = X @ wx, Y @ wy
    a, b = a / np.linalg.norm(a, axis=0), b / np.linalg.norm(b, axis=0)
    own = np.vstack([X.T @ a, Y.T @ b]) * (a * b).sum(axis=0)
    errors = np.vstack([X.T @ b, Y.T @ a]) - own
    return (np.linalg.norm(errors, axis=0) / np.linalg.norm(own, axis=0)).max()


def cca(X, Y, k):
    rivals = {
        "NumPy": partial(numpy_cca, X, Y, k, np.float32),
        "NumPy in float64": partial(numpy_cca, X, Y, k, np.float64),
    }
    if importlib.util.find_spec("cca_zoo"):
        rivals["cca-zoo"] = partial(zoo_cca, X, Y, k)
    error = partial(cca_residual, X, Y)
    return Race(lambda: rf.CCA(k).fit(X, Y), rivals, error, 1e-3)


def adjusted_cca(X, Y, confounds, k):
    def residuals():
        Q = np.linalg.qr(confounds - confounds.mean(axis=0))[0]
        return [view - Q @ (Q.T @ view) for view in (X, Y)]

    rivals = {"NumPy": lambda: numpy_cca(*residuals(), k, np.float64)}
    error = partial(cca_residual, *residuals())
    return Race(lambda: rf.CCA(k).fit(X, Y, confounds=confounds), rivals, error, 1e-7)


def fashion_halves():
    pictures = data.fashion_mnist().reshape(-1, 28, 2, 14)
    return [pictures[:, :, side].reshape(-1, 392).astype(np.float32) for side in (0, 1)]


def simulated_views(rows, dx, dy):
    return [view.copy() for view in np.hsplit(synthetic.decaying(rows, dx + dy), [dx])]


def eigen_residual(A, vectors):
    images = A @ vectors
    values = np.einsum("ij,ij->j", vectors, images)
    return (np.linalg.norm(images - vectors * values, axis=0) / np.abs(values)).max()


def eigh(A, k):
    size = A.shape[0]
    start = np.random.default_rng(0).standard_normal((size, k))
    tol = 1e-8 * rf.eigh(A, k).values[-1]
    rivals = {
        "eigsh": lambda: eigsh(A, k, which="LA", tol=1e-8, rng=0)[1],
        "eigsh, 40 vectors": lambda: eigsh(A, k, which="LA", tol=1e-8, ncv=40, rng=0)[1],
        "lobpcg": lambda: lobpcg(A, start.copy(), tol=tol, maxiter=300)[1],
    }
    if not sp.issparse(A):
        rivals["LAPACK"] = lambda: scipy.linalg.eigh(A, subset_by_index=(size - k, size - 1))[1]
    return Race(lambda: rf.eigh(A, k).vectors, rivals, partial(eigen_residual, A), 1e-7)


WORKLOADS = {
    "CCA: Fashion-MNIST halves, 70k x (392 + 392), k=4": (1.4, lambda: cca(*fashion_halves(), 4)),
    "CCA: 120k x (300 + 468), k=4": (4, lambda: cca(*simulated_views(120_000, 300, 468), 4)),
    "eigh: graph of 200k nodes, k=10": (2, lambda: eigh(graph(200_000), 10)),
    "eigh: dense kernel 8k x 8k, k=10": (2, lambda: eigh(kernel_matrix(8000), 10)),
}
