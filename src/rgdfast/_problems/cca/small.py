"""Two small arrays' canonical pairs, in one call to the core."""

import numpy as np

from rgdfast import _core
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._problems.cca.canonical import Canonical, FittedPair
from rgdfast._problems.cca.routes import TwoTables
from rgdfast._problems.pca.small import MOST_WORK, itemsizes_to_try, plain_array


def solve_small_pair(tables: TwoTables, k: int, run: Run) -> FittedPair | None:
    """None if the problem is not small and plain, or proves to need more care."""
    x, y, options, ridges = tables[:4]
    (rows, split), size, scale = x.shape, x.shape[1] + y.shape[1], bool(options.scale)
    left, right = plain_array(x, options), plain_array(y, options)
    if left is None or right is None or x.schema.spacing != y.schema.spacing or rows <= size + 1:
        return None
    run.solver = "exact"
    for itemsize in itemsizes_to_try(rows, size, 2 * MOST_WORK, run):
        run.context.count(1)
        joined = np.concatenate([left, right], 1)
        if found := _core.small_canonical(joined, split, k, itemsize, scale, ridges, run.tol):
            spectrum, errors, mean, deviation, weights, covariances = found
            pairs, ones = Estimate(spectrum[:k].copy(), weights.T, errors), np.ones(size)
            columns = (mean, deviation, ones) if scale else (mean, ones, deviation * deviation)
            canonical = Canonical(pairs, covariances.T, spectrum, (split, size - split))
            return FittedPair(canonical, columns, float(rows))
    return None
