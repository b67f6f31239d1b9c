"""The papers' rules. Single rows are shuffled, as by default, and raced against NumPy loops."""

from functools import partial

import numpy as np

import rgdfast as rf
from rgdfast._gradient.sampling import row_orders

from .. import data, peers
from ..race import Race
from ..tracked import synthetic
from ..tracked.gradient import contestants


def default_order(rows):
    """The order of the first pass, with the default sampling and seed."""
    *_, order = next(row_orders(rows, rows, "shuffle", np.random.default_rng(0)))
    return order


def per_row(name, d, rows):
    """In float64. The error is the difference between the two, up to the sign that ours is given."""
    ours, theirs = contestants(name, synthetic.decaying(rows, d, dtype=float), default_order(rows))
    right = theirs()

    def error(w):
        return min(np.abs(w - right).max(), np.abs(w + right).max())

    return Race(ours, {"NumPy loop": theirs}, error, 1e-9)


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
    for name in ["Oja", "SSGD"]
}
WORKLOADS["iRSRG: Fashion-MNIST, k=10"] = (
    0.5,
    lambda: irsrg_against_auto(data.fashion_mnist().astype(np.float32), 10),
)
