"""The papers' rules, one row at a time, beside loops in NumPy."""

import math
import warnings

import numpy as np

import rgdfast as rf
from rgdfast.solvers import IRSRG, RGD, SSGD, Krasulina, Oja

from . import synthetic

STEP = 1e-3


def quietly(solve):
    def last_iterate():
        with warnings.catch_warnings(action="ignore"):
            return solve().vectors[:, 0]

    return last_iterate


def tight_oja(X, order, start):
    w = start.copy()
    for i in order:
        row = X[i]
        w += (STEP * row.dot(w)) * row
        w /= math.sqrt(w.dot(w))
    return w


def contestants(name, X, order):
    """Ours and a NumPy loop's last iterate, after one pass over the rows. The loop takes them in `order`."""
    start, order = rf.reference.retraction(np.ones(X.shape[1])), order.tolist()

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


class PerRow:
    params = (["Oja", "Krasulina", "RGD", "iRSRG", "SSGD"], [20, 784])
    param_names = ("rule", "d")

    def setup(self, rule, d):
        X = synthetic.decaying(20_000, d, dtype=float)
        self.ours, self.reference = contestants(
            rule, X, np.random.default_rng(0).permutation(len(X))
        )

    def time_kernel(self, rule, d):
        self.ours()

    def time_reference(self, rule, d):
        self.reference()
