"""Each solver with its defaults on Fashion-MNIST in float32, k = 10."""

import time
import warnings

import numpy as np

import rgdfast as rf

from .. import data, peers
from ..race import format_seconds
from ..tracked.streams import streamed
from ..workloads.streams import variance_lost

if __name__ == "__main__":
    warnings.simplefilter("ignore", rf.ConvergenceWarning)
    X = data.fashion_mnist().astype(np.float32)
    lost = variance_lost(X, 10)
    models = [
        rf.PCA(10, solver=name)
        for name in "auto exact krylov davidson irsrg rgd oja krasulina".split()
    ]
    models += [rf.StreamingPCA(10, solver=name) for name in "exact history oja krasulina".split()]
    print("| Solver | Time | Passes | Residual | Variance missed |\n|---|---|---|---|---|")
    for model in models:
        time.sleep(0.3)
        started = time.perf_counter()
        V = model.fit(X).components_ if isinstance(model, rf.PCA) else streamed(model, X, 1000)
        seconds = format_seconds(time.perf_counter() - started)
        print(
            f"| `{type(model).__name__}`, `{model.solver}` | {seconds} | {model.report_.passes:.3g} "
            f"| {peers.residual(X, V):.0e} | {lost(V):.0e} |"
        )
