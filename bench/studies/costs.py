"""Measures the cost model's constants on this machine, on one thread, and prints them beside the model's.

The unit is a float32 multiply-add in a large Gram matrix. A plan changes only where a figure is off
by a good part of itself.
"""

import numpy as np
import scipy.sparse as sp

from rgdfast import _core
from rgdfast._checks import FLOAT32
from rgdfast._data.views import densified, table_of
from rgdfast._io.opening import open_table
from rgdfast._passes import products, sums
from rgdfast._passes.loader import Recipe
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import Team

from ..table import best_time
from ..tracked import synthetic

CONTEXT, PLAIN = Context(n_threads=1, memory="256MB"), Recipe(FLOAT32)


def read(table):
    return best_time(lambda: sum(1 for _ in CONTEXT.scan(table)))


def product(table):
    W = np.ones((table.shape[1], 16), np.float32)
    return best_time(lambda: products.fused(table, PLAIN, W, None, CONTEXT)) / table.stored


def gram(table):
    return best_time(lambda: sums.gram(table, PLAIN, "floats", CONTEXT))


def measured():
    """Each constant's name, its value in the model, and the seconds that it stands for."""
    X = synthetic.decaying(40_000, 768)
    dense, folder = table_of(X), synthetic.scratch_folder("costs")
    unit = gram(dense) / (X.size * X.shape[1] / 2)
    yield "unit", 1, unit
    yield (
        "WORK_TO_LOAD",
        costs.WORK_TO_LOAD,
        best_time(lambda: sums.moments(dense, [PLAIN], CONTEXT)) / X.size,
    )

    total = np.zeros(768 * 768)
    merging = best_time(lambda: np.add(total, total.copy(), out=total))
    yield "WORK_TO_MERGE_A_BYTE", costs.WORK_TO_MERGE_A_BYTE, merging / total.nbytes
    starting = best_time(lambda: [Team(2).run(lambda: None, 2) for _ in range(100)]) / 100
    yield "WORK_TO_START_A_PART", costs.WORK_TO_START_A_PART, starting

    np.save(folder / "x.npy", X)
    np.savez(folder / "x.npz", X)
    for name, file in ("WORK_TO_READ_A_BYTE", "x.npy"), ("WORK_TO_DECODE_A_BYTE", "x.npz"):
        yield name, getattr(costs, name), read(open_table(folder / file, CONTEXT)) / X.nbytes

    sparse = table_of(
        sp.random_array((100_000, 1000), density=0.05, format="csr", dtype="f4", rng=0)
    )
    yield "SPARSE_SLOWDOWN", costs.SPARSE_SLOWDOWN, unit * product(sparse) / product(dense)
    yield "WORK_PER_PAIR", costs.WORK_PER_PAIR, gram(sparse) / (sparse.stored * (50 / 2 + 8))
    yield "WORK_TO_EXPAND", costs.WORK_TO_EXPAND, read(densified(sparse)) / sparse.stored

    C = np.cov(X[:4000].T)
    for count in 10, 768:
        seconds = best_time(lambda count=count: _core.eigh(C, count))
        yield f"lapack_work(768, {count})", costs.lapack_work(768, count), seconds


if __name__ == "__main__":
    (_, _, unit), *rows = measured()
    print(
        f"{1 / unit:.2g} multiply-adds a second\n\n| Constant | Model | Measured |\n|---|---|---|"
    )
    for name, model, seconds in rows:
        print(f"| `{name}` | {model:.3g} | {seconds / unit:.3g} |")
