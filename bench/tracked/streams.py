"""Rows that are seen once."""

import numpy as np

import rgdfast as rf

from . import synthetic


def streamed(model, X, rows):
    for start in range(0, len(X), rows):
        model.partial_fit(X[start : start + rows])
    return model.components_


class Stream:
    params = (["exact", "history", "oja"], [10, 1000])
    param_names = ("solver", "rows")

    def setup(self, solver, rows):
        self.X = synthetic.decaying(20_000, 784)

    def time_stream(self, solver, rows):
        streamed(rf.StreamingPCA(10, solver=solver), self.X, rows)

    def peakmem_stream(self, solver, rows):
        self.time_stream(solver, rows)


class StreamOfPairs:
    def setup(self):
        self.views = np.hsplit(synthetic.decaying(40_000, 784), 2)

    def time_quotient(self):
        rf.StreamingCCA(solver="quotient").fit(*self.views)
