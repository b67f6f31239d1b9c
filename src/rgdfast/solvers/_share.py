"""The fewest components that hold a share of the variance."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast.solvers._auto import Auto, gram_is_cheapest
from rgdfast.solvers._base import Problem
from rgdfast.solvers._driver import Pairs
from rgdfast.solvers._exact import Exact, first_precision


def count_for_share(shares: Array, share: float) -> int:
    """One more than there are, if they do not reach it."""
    return int(np.searchsorted(np.cumsum(shares), share, side="right")) + 1


def solve_for_share(problem: Problem, share: float) -> tuple[Pairs, int]:
    operator, run = problem.operator, problem.run
    most = min(problem.data.source.shape)
    k = min(16, most)
    while True:
        solver = problem.solver
        if isinstance(solver, Exact) or (
            isinstance(solver, Auto) and gram_is_cheapest(operator, k, run)
        ):
            problem.solver = Exact()
            run.require(operator.passes_for_gram())
            spectrum, _ = _core.eigh(operator.gram(first_precision(operator, k)).matrix, 1, True)
            k = max(k, min(count_for_share(spectrum.clip(0), share) + 1, most))
        pairs = problem.find(k)
        needed = count_for_share(pairs.values.clip(0), share)
        last = pairs.values[-1]
        if needed <= len(pairs.values) or k == most or last <= operator.floor:
            k = min(needed, max(1, int((pairs.values > operator.floor).sum())))
            return problem.finish(pairs.first(k), k)
        if not (pairs.converged and run.affords(operator.passes_to_apply() * (2 + k / 2))):
            return problem.finish(pairs._replace(converged=False), len(pairs.values))
        # Later components are smaller, so at least this many more are needed.
        more = math.ceil((share - pairs.values.sum()) / last)
        k = min(most, k + max(k, 2 * more))
