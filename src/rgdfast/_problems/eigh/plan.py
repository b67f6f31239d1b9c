"""Which routes to try for a matrix or pencil, and in which order. Nothing here reads the matrices."""

import math
from typing import Literal, NamedTuple, TypeAlias

from rgdfast import _core
from rgdfast._problems.eigh.routes import (
    Dense,
    GeneralizedDavidson,
    Iterative,
    PencilRoute,
    PlainKrylov,
    Reciprocals,
    ShiftInvert,
)
from rgdfast._runtime import costs

Storage: TypeAlias = Literal["dense", "sparse", "operator"]

FEWEST_STEPS = 12  # that an iteration is given, if it is tried at all
FAR_DEARER = 100  # times the work of a factor
SPARSE_WIDTH = 2  # of the block that a sparse matrix usually gets
MANY_PAIRS = 1 / 8  # of the size: a basis for more would cost what the dense route does
CROWDING = 30  # steps at the bottom of a spectrum, for each at the top
THIN = 5  # entries in a row, up to which ordering is cheap and often finds a tiny factor
OVERRUN = 4  # of the steps that an iteration was expected to need
TYPICAL_STEPS = 15  # of Davidson's method with a good preconditioner


class PencilJob(NamedTuple):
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


def plan(job: PencilJob) -> list[PencilRoute]:
    """The cheapest first. An iteration may spend what the route after it is expected to cost."""
    work = _direct_routes(job)
    direct = sorted(work, key=work.__getitem__)
    if job.has_target:
        return direct
    iteration, step_work, steps = _iteration(job)
    if not direct:
        routes: list[PencilRoute] = [iteration()]
        if job.is_low_end:
            routes.insert(0 if job.is_graded else 1, Reciprocals())
        return routes
    # The dense route is the most careful. Without it, an iteration with no limit comes last.
    has_dense = Dense() in work
    routes = direct if has_dense else [*direct, iteration()]
    affordable = work[direct[0]] / step_work
    wants_many = has_dense and job.k > MANY_PAIRS * job.size
    if wants_many or affordable < max(steps, 2 * job.tried_steps):
        return routes
    return [iteration(max(affordable, FEWEST_STEPS)), *routes]


def opening(job: PencilJob) -> Iterative | None:
    """For a sparse problem: an iteration that is worth trying before a closer look at its graph."""
    if job.graph is None:
        is_plain_top = not (job.has_B or job.has_target or job.is_low_end)
        is_large = job.stored > costs.LARGE_SPARSE and not job.has_preconditioner
        return PlainKrylov(costs.FIRST_PATIENCE) if is_plain_top and is_large else None
    # A graph's breadth overrates some factors, such as a tree's. Only an ordering can tell.
    if job.stored <= THIN * job.size and not job.has_preconditioner:
        return None
    first = next(iter(plan(job)), None)
    if not isinstance(first, Iterative):
        return None
    iteration, step_work, steps = _iteration(job)
    patience = OVERRUN * (steps + costs.WORK_TO_ORDER * job.stored / step_work)
    return iteration(min(first.patience, patience))


def _direct_routes(job: PencilJob) -> dict[PencilRoute, float]:
    """The work of each that fits in memory."""
    size, k, routes = job.size, job.k, dict[PencilRoute, float]()
    factors = 1 if job.is_low_end or job.has_target else costs.FACTORS_IN_A_SEARCH
    whitening = 8 * size**3 if job.has_B else 0
    if 32 * size**2 <= job.memory and size <= _core.LARGEST_EIGENPROBLEM:
        copying = job.product_work * size / 16 if job.storage == "operator" else 0
        routes[Dense()] = copying + whitening
        routes[Dense()] += costs.lapack_work(size, size if job.has_target else k)
        factoring, entries = copying + whitening / 2 + 1.5 * size**3 * factors, float(size**2)
    elif job.storage != "sparse":
        return routes
    if job.storage == "sparse":
        breadth = size if job.graph is None else job.graph.breadth
        entries, products = job.factor or costs.guessed_factor(size, job.stored, breadth)
        if job.has_B and not job.is_lumped:
            factors += 1  # B's own
        factoring = factors * costs.factor_work(entries, products)
        if job.factor is None:
            factoring += costs.WORK_TO_ORDER * job.stored
        if costs.BYTES_FOR_A_FACTORS_ENTRY * entries > job.memory:
            return routes
    solving = costs.solve_work(entries, 4, job.storage == "sparse")
    step = costs.lanczos_step_work(size, 2 * solving, k)
    shifting = factoring + (costs.SOLVES_AT_A_SHIFT + k) * step + 30 * size * k**2
    if job.passes < costs.FEWEST_PASSES_AT_A_SHIFT and not job.has_target:
        # Whoever limits the passes wants a quick answer, not a far dearer route that counts as one.
        return {route: work for route, work in routes.items() if work < FAR_DEARER * shifting}
    return {**routes, ShiftInvert(job.depth): shifting}


def _iteration(job: PencilJob) -> tuple[type[Iterative], float, float]:
    """The method that only multiplies, the work of its step, and the steps that it should need."""
    size, k = job.size, job.k
    if job.graph is not None:
        steps = costs.products_to_converge(job.depth, k)
    else:  # the top of a spectrum is usually spread out, and the bottom crowded
        steps = costs.explicit_lanczos_steps(k) * (CROWDING if job.is_low_end else 1)
    if (job.is_lumped or not job.has_B) and not job.has_preconditioner:
        width = SPARSE_WIDTH if job.storage == "sparse" else costs.USUAL_WIDTH
        return PlainKrylov, costs.lanczos_step_work(size, job.product_work, k, width), steps
    step = costs.davidson_step_work(size, job.product_work, k)
    return GeneralizedDavidson, step, TYPICAL_STEPS if job.has_preconditioner else steps / 2
