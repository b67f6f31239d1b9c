"""The fewest components that hold a share of the variance."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._methods.gram import first_precision
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._problems.pca import Problem
from rgdfast._problems.plan import gram_is_cheapest
from rgdfast._problems.routes import ExactGram

FIRST_COUNT = 16


def count_for_share(shares: Array, share: float) -> int:
    """One more than there are, if they do not reach it."""
    return int(np.searchsorted(np.cumsum(shares), share, side="right")) + 1


def solve_for_share(problem: Problem, share: float) -> Estimate:
    operator, run = problem.operator, problem.run
    most = min(operator.table.shape)
    k = min(FIRST_COUNT, most)
    while True:
        if problem.route is None and gram_is_cheapest(problem.job(k)):
            problem.route = ExactGram()
        if isinstance(problem.route, ExactGram):
            run.solver = "exact"
            run.require(operator.passes_for_gram())
            spectrum, _ = _core.eigh(operator.gram(first_precision(operator, k)).matrix, 1, True)
            k = max(k, min(count_for_share(spectrum.clip(0), share) + 1, most))
        found = problem.find(k)
        values = found.values
        needed = count_for_share(values.clip(0), share)
        if needed <= len(values) or k == most or values[-1] <= operator.floor:
            k = min(needed, max(1, int((values > operator.floor).sum())))
            return problem.solve(k, found.first(k))
        can_go_on = run.affords(operator.passes_to_apply() * (2 + k / 2))
        if not (can_go_on and is_converged(found, run.tol)):
            return problem.solve(len(values), found)._replace(is_settled=False)
        # Later components are smaller, so at least this many more are needed.
        more = math.ceil((share - values.sum()) / values[-1])
        k = min(most, k + max(k, 2 * more))
