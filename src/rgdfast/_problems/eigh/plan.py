"""Which routes to try for a matrix or pencil, and in which order. Nothing here reads the matrices."""

import math
from typing import Literal, NamedTuple, TypeAlias

from rgdfast import _core
from rgdfast._runtime import costs

Name: TypeAlias = Literal["exact", "shift-invert", "krylov", "davidson", "reciprocal"]
Storage: TypeAlias = Literal["dense", "sparse", "operator"]

FEWEST_STEPS = 12  # that an iteration is given, if it is tried at all
FAR_DEARER = 100
FILTER_DEGREE = 3
CROWDING = 30  # steps at the bottom of a spectrum, for each at the top
THIN = 5  # entries in a row, up to which ordering is cheap and often finds a tiny factor
OVERRUN = 4  # of the steps that an iteration was expected to need
TYPICAL_STEPS = 15  # of Davidson's method with a good preconditioner


class Problem(NamedTuple):
    size: int
    k: int
    storage: Storage  # the less convenient of A's and B's
    product_work: float  # with A and B, for 16 columns
    memory: float
    has_B: bool = False
    is_lumped: bool = False  # B is diagonal and positive, so it can be divided out of a sparse A
    has_target: bool = False
    has_preconditioner: bool = False
    is_low_end: bool = False  # the smallest values, of a matrix whose diagonal is not negative
    is_graded: bool = False  # that diagonal spans many powers of ten
    passes: float = math.inf  # that may be spent
    stored: float = 0  # values, if sparse
    graph: _core.GraphShape | None = None  # if sparse, once it has been searched,
    factor: tuple[float, float] | None = None  # and then ordered: entries and multiply-adds
    tried_steps: float = 0  # in which an iteration has failed

    @property
    def depth(self) -> float:
        """A dense matrix may hold any graph."""
        return self.size if self.graph is None else self.graph.depth


class Route(NamedTuple):
    name: Name
    patience: float = math.inf  # steps, after which the next route is the better bet


def plan(problem: Problem) -> list[Route]:
    """The cheapest first. An iteration may spend what the route after it is expected to cost."""
    direct = _direct_routes(problem)
    order = sorted(direct, key=direct.__getitem__)
    routes = [Route(name) for name in order]
    if problem.has_target:
        return routes
    name, step_work, steps = _iteration(problem)
    if not routes:
        routes = [Route(name), Route("reciprocal")] if problem.is_low_end else [Route(name)]
        return routes[::-1] if problem.is_graded else routes
    affordable = direct[order[0]] / step_work
    if affordable < max(steps, 2 * problem.tried_steps) or (
        8 * problem.k > problem.size and "exact" in direct
    ):
        return [*routes, Route(name)] if "exact" not in direct else routes
    first = Route(name, max(affordable, FEWEST_STEPS))
    return [first, *routes] if "exact" in direct else [first, *routes, Route(name)]


def opening(problem: Problem) -> Route | None:
    """For a sparse problem: an iteration that is worth trying before a closer look at its graph."""
    if problem.graph is None:
        is_plain_top = not (problem.has_B or problem.has_target or problem.is_low_end)
        is_large = problem.stored > costs.LARGE_SPARSE and not problem.has_preconditioner
        return Route("krylov", costs.FIRST_PATIENCE) if is_plain_top and is_large else None
    # A graph's breadth overrates some factors, such as a tree's. Only an ordering can tell.
    if problem.stored <= THIN * problem.size and not problem.has_preconditioner:
        return None
    name, step_work, steps = _iteration(problem)
    patience = OVERRUN * (steps + costs.WORK_TO_ORDER * problem.stored / step_work)
    first = plan(problem)[:1]
    return (
        Route(name, min(first[0].patience, patience)) if first and first[0].name == name else None
    )


def _direct_routes(problem: Problem) -> dict[Name, float]:
    """The work of each that fits in memory."""
    size, k, routes = problem.size, problem.k, dict[Name, float]()
    factors = 1 if problem.is_low_end or problem.has_target else costs.FACTORS_IN_A_SEARCH
    whitening = 8 * size**3 * problem.has_B
    if 32 * size**2 <= problem.memory and size <= _core.LARGEST_EIGENPROBLEM:
        copying = problem.product_work * size / 16 * (problem.storage == "operator")
        routes["exact"] = copying + whitening
        routes["exact"] += costs.lapack_work(size, size if problem.has_target else k)
        factoring, entries = copying + whitening / 2 + 1.5 * size**3 * factors, float(size**2)
    elif problem.storage != "sparse":
        return routes
    if problem.storage == "sparse":
        breadth = size if problem.graph is None else problem.graph.breadth
        entries, products = problem.factor or costs.guessed_factor(size, problem.stored, breadth)
        factoring = (factors + problem.has_B - problem.is_lumped) * costs.factor_work(
            entries, products
        )
        factoring += costs.WORK_TO_ORDER * problem.stored * (problem.factor is None)
        if costs.BYTES_FOR_A_FACTORS_ENTRY * entries > problem.memory:
            return routes
    solving = costs.solve_work(entries, 4, problem.storage == "sparse")
    step = costs.lanczos_step_work(size, 2 * solving, k)
    shifting = factoring + (costs.SOLVES_AT_A_SHIFT + k) * step + 30 * size * k**2
    if problem.passes < costs.FEWEST_PASSES_AT_A_SHIFT and not problem.has_target:
        # Whoever limits the passes wants a quick answer, not a far dearer route that counts as one.
        return {name: work for name, work in routes.items() if work < FAR_DEARER * shifting}
    return {**routes, "shift-invert": shifting}


def _iteration(problem: Problem) -> tuple[Name, float, float]:
    """The method that only multiplies, the work of its step, and the steps that it should need."""
    size, k = problem.size, problem.k
    if problem.graph is not None:
        steps = costs.products_to_converge(problem.depth, k)
    else:  # the top of a spectrum is usually spread out, and the bottom crowded
        steps = costs.explicit_lanczos_steps(k) * (CROWDING if problem.is_low_end else 1)
    if (problem.is_lumped or not problem.has_B) and not problem.has_preconditioner:
        degree = FILTER_DEGREE if problem.storage == "sparse" else 1
        return "krylov", costs.lanczos_step_work(size, problem.product_work, k, degree), steps
    step = costs.davidson_step_work(size, problem.product_work, k)
    return "davidson", step, TYPICAL_STEPS if problem.has_preconditioner else steps / 2
