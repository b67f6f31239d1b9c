"""A small array in one call to the core, where choosing a route would take longer than any."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._operators.preparation import Preparation
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.source import Source
from rgdfast.solvers._driver import Pairs, Run

MOST_WORK = 5e7  # multiply-adds


class Tiny(NamedTuple):
    pairs: Pairs  # as shares of the total variance
    total: float
    mean: Array
    scale: Array


def solve_tiny(source: Source, preparation: Preparation, k: int, run: Run) -> Tiny | None:
    """None if the problem is not small and plain, or proves to need more care."""
    (rows, size), (center, scale, missing, weights) = source.shape, preparation
    is_plain = center and scale != "binomial" and missing is None and weights is None
    is_array = type(source) is ArraySource and isinstance(source.rounding, float)
    if not (
        is_plain
        and is_array
        and size * (size + 50) * (rows + 4 * size) < MOST_WORK
        and run.affords(1)
    ):
        return None
    components, numbers, solved = (
        np.empty((1, k, size)),
        np.empty((1, k + 2 * size + 2)),
        np.zeros(1, bool),
    )
    values, mean, scales = numbers[:, 2 : k + 2], numbers[:, k + 2 : -size], numbers[:, -size:]
    outputs = components, values, numbers[:, 0], numbers[:, 1], mean, scales, solved
    problems = _core.Problems([source.array], size)  # type: ignore[attr-defined]
    _core.SmallProblems(outputs, 8, True, scale, run.tol, False).solve(problems, 0, 1)
    if not solved[0]:
        return None
    total, error = numbers[0, :2].tolist()
    pairs = Pairs(values[0] / total, components[0].T, np.array([error / total] * k), True)
    run.solver, run.count_passes = "exact", lambda: 1
    run.record(error / values[0, -1])
    return Tiny(pairs, total, mean[0], scales[0])
