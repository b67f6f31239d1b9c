"""One row at a time, in float64, against the NumPy reference. The error is their difference."""

import warnings
from functools import partial

import numpy as np

import rgdfast as rf
from rgdfast.solvers import IRSRG, RGD, SSGD, Krasulina, Oja

from .. import data
from ..race import Race

STEP = 1e-3


def quietly(solve):
    def last_iterate():
        with warnings.catch_warnings(action="ignore"):
            return solve().vectors[:, 0]

    return last_iterate


def contestants(name, X):
    """Ours and the reference's last iterate, after one pass over the rows in order."""
    start = rf.reference.retraction(np.ones(X.shape[1]))
    if name == "SSGD":
        x, y = np.hsplit(X, 2)
        solver = SSGD(STEP, 1, "order", average=False)
        return (
            quietly(lambda: solver.solve(x, y, start=start, max_passes=1)),
            lambda: rf.reference.ssgd(
                zip(x[::2], y[::2], x[1::2], y[1::2], strict=True), start, STEP
            ),
        )
    solver, rule = {
        "Oja": (Oja(STEP, 1, "order"), rf.reference.oja),
        "Krasulina": (Krasulina(STEP, 1, "order"), rf.reference.krasulina),
        "RGD": (RGD(STEP, 1, "order"), rf.reference.rgd),
        "iRSRG": (
            IRSRG(STEP, 1, len(X), sampling="order"),
            lambda X, *rest: rf.reference.irsrg_epoch(X[:100], X[100:], *rest),
        ),
    }[name]
    ours = quietly(lambda: solver.solve(X, start=start, max_passes=1))
    return ours, lambda: rule(X, start, STEP)


def per_row(name, d, rows):
    ours, theirs = contestants(name, data.decaying(rows, d, dtype=float))
    right = theirs()
    return Race(ours, {"NumPy loop": theirs}, lambda w: np.abs(w - right).max(), 1e-9)


WORKLOADS = {
    f"per row: {name}, d={d}": (target, partial(per_row, name, d, rows))
    for d, rows, target in [(20, 200_000, 60), (784, 50_000, 8)]
    for name in ["Oja", "Krasulina", "iRSRG", "SSGD"]
}
