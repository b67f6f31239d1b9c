"""Each update rule in plain NumPy: the oracle for the compiled kernels, and their speed baseline.

`batches` is any iterable of arrays of rows. An iterate is a vector, or a d x k matrix.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from rgdfast._checks import Array


def retraction(W: Array) -> Array:
    """unit(w); for a matrix, the Q of a QR whose R has a positive diagonal."""
    if W.ndim == 1:
        return W / np.sqrt(W @ W)
    Q, R = np.linalg.qr(W)
    return Q * np.sign(R.diagonal())


def tangent_vector(W: Array, G: Array) -> Array:
    """(I - W W') G."""
    return G - W * (W @ G) if W.ndim == 1 else G - W @ (W.T @ G)


def gradient(rows: Array, W: Array) -> Array:
    """The mean of a a'W over one row or several."""
    if rows.ndim == 1:
        return rows * (rows @ W) if W.ndim == 1 else np.outer(rows, rows @ W)
    return rows.T @ (rows @ W) / len(rows)


def oja(batches: Iterable[Array], W: Array, step: float) -> Array:
    for rows in batches:
        W = retraction(W + step * gradient(rows, W))
    return W


def krasulina(batches: Iterable[Array], W: Array, step: float) -> Array:
    return rgd(batches, W, step)


def rgd(
    batches: Iterable[Array], W: Array, step: float, noise: Callable[[Array], Array] | None = None
) -> Array:
    """For exact gradients, let every batch be all of the rows."""
    for rows in batches:
        G = gradient(rows, W) if noise is None else gradient(rows, W) + noise(W)
        W = retraction(W + step * tangent_vector(W, G))
    return W


def irsrg_epoch(outer: Array, batches: Iterable[Array], W: Array, step: float) -> Array:
    """One epoch of iRSRG; of RSRG, if `outer` is all of the rows."""
    V = gradient(outer, W)
    previous, W = W, retraction(W + step * tangent_vector(W, V))
    for rows in batches:
        V = V + gradient(rows, W - previous)
        previous, W = W, retraction(W + step * tangent_vector(W, V))
    return W


def rsvrg_epoch(X: Array, batches: Iterable[Array], W: Array, step: float) -> Array:
    """One epoch of Riemannian SVRG (Zhang, Reddi and Sra, 2016), transporting by projection."""
    anchor, full = W, gradient(X, W)
    for rows in batches:
        correction = tangent_vector(anchor, full - gradient(rows, anchor))
        W = retraction(W + step * tangent_vector(W, gradient(rows, W) + correction))
    return W


def ssgd(samples: Iterable[tuple[Array, Array, Array, Array]], v: Array, step: float) -> Array:
    """CCA by SSGD, from independent pairs (x, y, x2, y2) of single rows or of batches."""
    for x, y, x2, y2 in samples:
        vx, vy = v[: x.shape[-1]], v[x.shape[-1] :]
        Av = np.concatenate([np.dot(y @ vy, x), np.dot(x @ vx, y)]) / (len(x) if x.ndim == 2 else 1)
        Bv = np.concatenate([gradient(x2, vx), gradient(y2, vy)])
        v = retraction(v + step * ((v @ Bv) * Av - (v @ Av) * Bv))
    return v


def ssgd_pencil(samples: Iterable[tuple[Array, Array]], v: Array, step: float) -> Array:
    """SSGD for A = mean(a a') and B = mean(b b'), from pairs (a, b) of rows or of batches."""
    for a, b in samples:
        Av, Bv = gradient(a, v), gradient(b, v)
        v = retraction(v + step * ((v @ Bv) * Av - (v @ Av) * Bv))
    return v


def in_batches(rows: Iterator[Array], size: int, count: int) -> Iterator[Array]:
    """The next `count` batches of `size` rows."""
    return (np.array(list(islice(rows, size))) for _ in range(count))
