"""The papers' rules. Single rows are shuffled, as by default, and raced against NumPy loops."""

import math
import warnings
from functools import partial

import numpy as np

import rgdfast as rf
from rgdfast._gradient.sampling import row_orders
from rgdfast.solvers import IRSRG, RGD, SSGD, Krasulina, Oja

from .. import data, peers
from ..race import Race

STEP = 1e-3


def quietly(solve):
    def last_iterate():
        with warnings.catch_warnings(action="ignore"):
            return solve().vectors[:, 0]

    return last_iterate


def default_order(rows):
    """The order of the first pass, with the default sampling and seed."""
    *_, order = next(row_orders(rows, rows, "shuffle", np.random.default_rng(0)))
    return order


def tight_oja(X, order, start):
    w = start.copy()
    for i in order:
        row = X[i]
        w += (STEP * row.dot(w)) * row
        w /= math.sqrt(w.dot(w))
    return w


def contestants(name, X):
    """Ours and a NumPy loop's last iterate, after one pass over the rows in the same shuffled order."""
    start, order = rf.reference.retraction(np.ones(X.shape[1])), default_order(len(X)).tolist()

    def rows(first=0):
        return (X[i] for i in order[first:])

    if name == "SSGD":
        x, y = np.hsplit(X, 2)
        solver, pairs = (
            SSGD(STEP, 1, average=False),
            list(zip(order[::2], order[1::2], strict=True)),
        )
        return (
            quietly(lambda: solver.solve(x, y, start=start, max_passes=1)),
            lambda: rf.reference.ssgd(((x[i], y[i], x[j], y[j]) for i, j in pairs), start, STEP),
        )
    solver, loop = {
        "Oja": (Oja(STEP, 1), lambda: tight_oja(X, order, start)),
        "Krasulina": (Krasulina(STEP, 1), lambda: rf.reference.krasulina(rows(), start, STEP)),
        "RGD": (RGD(STEP, 1), lambda: rf.reference.rgd(rows(), start, STEP)),
        "iRSRG": (
            IRSRG(STEP, 1, len(X)),
            lambda: rf.reference.irsrg_epoch(X[order[:100]], rows(100), start, STEP),
        ),
    }[name]
    return quietly(lambda: solver.solve(X, start=start, max_passes=1)), loop


def per_row(name, d, rows):
    """In float64. The error is the difference between the two."""
    ours, theirs = contestants(name, data.decaying(rows, d, dtype=float))
    right = theirs()
    return Race(ours, {"NumPy loop": theirs}, lambda w: np.abs(w - right).max(), 1e-9)


def irsrg_against_auto(X, k):
    return Race(
        lambda: rf.PCA(k, solver="irsrg").fit(X),
        {'our "auto"': lambda: rf.PCA(k).fit(X)},
        lambda model: peers.residual(X, model.components_),
        1e-3,
        X.nbytes,
    )


WORKLOADS = {
    f"per row: {name}, d={d}": (target, partial(per_row, name, d, rows))
    for d, rows, target in [(24, 200_000, 60), (700, 50_000, 10)]
    for name in ["Oja", "Krasulina", "iRSRG", "SSGD"]
}
WORKLOADS["iRSRG: Fashion-MNIST, k=10"] = (
    0.5,
    lambda: irsrg_against_auto(data.fashion_mnist().astype(np.float32), 10),
)
