"""The fewest components that hold a share of the variance."""

import math

from rgdfast._methods.gram import count_for_share
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._problems.pca.plan import for_a_share, gram_is_cheapest
from rgdfast._problems.pca.problem import Problem
from rgdfast._problems.pca.routes import ExactGram

FIRST_COUNT = 16  # components: a cache line of them costs little more than one


def solve_for_share(problem: Problem, share: float) -> Estimate:
    with problem.run.context.limited_to(problem.run.max_passes):
        return _widening(problem, share)


def _widening(problem: Problem, share: float) -> Estimate:
    """Solves for more and more components, unless one Gram matrix can give them all."""
    operator, run, route = problem.operator, problem.search, problem.route
    most = min(operator.table.shape)
    k = min(FIRST_COUNT, most)
    while True:
        job = problem.job(k)
        if isinstance(route, ExactGram):
            route = ExactGram(share=share)
        elif route is None and gram_is_cheapest(job):
            route = for_a_share(job, problem.sampled_spectrum(job), share)
        found = problem.find(k, route)
        values, k = found.values, max(k, len(found.values))
        needed = count_for_share(values, share)
        if needed <= len(values) or k == most or values[-1] <= operator.floor:
            k = min(needed, max(1, int((values > operator.floor).sum())))
            return problem.solve(k, found.first(k))
        can_go_on = run.affords(operator.passes_to_apply() * (2 + k / 2))
        if not (can_go_on and is_converged(found, run.tol)):
            return problem.solve(len(values), found)._replace(is_settled=False)
        # Later components are smaller, so at least this many more are needed.
        more = math.ceil((share - values.sum()) / values[-1])
        k = min(most, k + max(k, 2 * more))
