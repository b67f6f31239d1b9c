"""Variance captured against epsilon on Fashion-MNIST, beside diffprivlib where that runs."""

import multiprocessing
import time

import numpy as np

import rgdfast as rf

from .. import data
from .figures import panels, save

K, DELTA, PATIENCE = 10, 1e-6, 60
EPSILONS = [0.03, 0.1, 0.3, 1, 3, 10]


def public_rows(pool, rows):
    """Pixels averaged over squares and mapped to [-1, 1], and a bound that needs no look at them."""
    side = 28 // pool
    X = data.fashion_mnist()[:rows].reshape(-1, side, pool, side, pool)
    X = X.mean(axis=(2, 4), dtype=np.float32)
    return X.reshape(len(X), -1) / 127.5 - 1, side


def ours(X, radius, epsilon, mechanism, seed):
    options = {"epsilon": epsilon, "delta": DELTA, "row_norm": radius, "mechanism": mechanism}
    return rf.PrivatePCA(K, random_state=seed, **options).fit(X).components_


def theirs(X, radius):
    """It is given the exact mean for nothing, and rows clipped about it."""
    from diffprivlib.models import PCA

    centred = X - X.mean(axis=0, dtype=np.float64)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True) / (0.999 * radius), 1)
    started = time.perf_counter()
    model = PCA(K, epsilon=1, data_norm=radius, centered=True, random_state=0).fit(centred)
    return model.components_, time.perf_counter() - started


def diffprivlib(X, radius):
    with multiprocessing.Pool(1) as pool:
        try:
            return pool.apply_async(theirs, (X, radius)).get(PATIENCE)
        except (ImportError, multiprocessing.TimeoutError) as error:
            print(f"  diffprivlib gave no answer in {PATIENCE} s: {error!r}")
            return None


def compare(pool, rows, ax):
    X, radius = public_rows(pool, rows)
    title = f"{len(X):,} rows, {X.shape[1]} columns"
    covariance = np.cov(X.T)
    best = np.linalg.eigvalsh(covariance)[-K:].sum()

    def captured(V):
        return np.trace(V @ covariance @ V.T) / best

    print(f"{title}, at epsilon 1:")
    for mechanism in "covariance", "rgd":
        started = time.perf_counter()
        fits = [
            [ours(X, radius, epsilon, mechanism, seed) for seed in range(5)] for epsilon in EPSILONS
        ]
        seconds = (time.perf_counter() - started) / (5 * len(EPSILONS))
        shares = [np.mean(list(map(captured, group))) for group in fits]
        ax.semilogx(EPSILONS, shares, "o-", label=mechanism)
        print(f"  {mechanism}: {shares[EPSILONS.index(1)]:.1%} in {seconds:.2g} s")
    if answer := diffprivlib(X, radius):
        ax.plot(1, captured(answer[0]), "ks", label="diffprivlib")
        print(f"  diffprivlib: {captured(answer[0]):.1%} in {answer[1]:.3f} s")
    ax.set(
        title=title,
        xlabel="epsilon",
        ylabel="Share of the top 10's variance",
        ylim=(0, 1.02),
    )
    ax.legend(frameon=False)


if __name__ == "__main__":
    figure, axes = panels(3, width=4)
    for (pool, rows), ax in zip([(1, None), (4, None), (4, 1000)], axes, strict=True):
        compare(pool, rows, ax)
    save(figure, "privacy.png")
