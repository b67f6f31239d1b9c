"""Which routes a CCA takes, and in what order."""

from typing import NamedTuple

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Dtype
from rgdfast._methods.driver import Run
from rgdfast._methods.routes import Goal, first_converged
from rgdfast._prepare.options import missing_code
from rgdfast._problems.cca.canonical import FittedPair
from rgdfast._problems.cca.routes import EachView, JointCovariance, PairRoute, Products, TwoTables

LARGEST_DENSE = 8000  # the size of matrix that "auto" will decompose
BYTES_FOR_AN_ENTRY = 200  # of that matrix: both views' matrices, their factors, and work space
NARROW = 500  # columns, whose joint matrix is cheap however few the rows
WORTH_FLOAT32 = 1e8  # multiply-adds in the joint matrix
# Steps of products, where an exact route can follow. The largest that fits costs about as many.
PATIENCE = 150


class PairJob(NamedTuple):
    """All that the choice of routes depends on."""

    rows: int
    columns: tuple[int, int]
    precision: Dtype
    is_sparse: bool
    is_eight_bit: bool
    can_join: bool  # whether one recipe reads both views
    spare_passes: float
    memory: int


def plan(solver: str, job: PairJob) -> list[PairRoute]:
    """The routes in the order to try them: each is dearer and more careful than the last.

    No matrix is rounded to 16 bits. A pair's residual is that noise over its correlation and over
    its faintest direction's variance, and neither is known until the matrix has been paid for.
    """
    size, largest = sum(job.columns), min(job.rows, max(job.columns))
    fits = largest <= LARGEST_DENSE and BYTES_FOR_AN_ENTRY * largest**2 <= job.memory
    if not fits and solver != "exact":
        return [Products(), Products()]  # the second goes on from the first
    routes: list[PairRoute] = []
    if solver == "davidson":
        routes += [Products(PATIENCE), Products(PATIENCE)]
    if job.can_join and size < max(2 * job.rows, NARROW):
        # With no pass left for a second try, the first has to count.
        may_round = job.precision == FLOAT32 and not job.is_eight_bit and job.spare_passes >= 3
        if may_round and not job.is_sparse and job.rows * size**2 >= WORTH_FLOAT32:
            routes.append(JointCovariance(FLOAT32))
        routes.append(JointCovariance(FLOAT64))
    return [*routes, EachView(), EachView(keeps_coarse=True)]


def solve_pairs(tables: TwoTables, k: int, solver: str, run: Run) -> FittedPair:
    x, y, options = tables.x, tables.y, tables.options
    are_plain_bytes = x.dtype == y.dtype and x.dtype.itemsize == 1 and options.in_use() <= {"scale"}
    # A code like -999.9 is a different number in each float dtype.
    codes = {repr(missing_code(table, options.missing)) for table in (x, y)}
    job = PairJob(
        rows=x.shape[0],
        columns=(x.shape[1], y.shape[1]),
        precision=run.precision if tables.confounds is None else FLOAT64,
        is_sparse=x.is_sparse and y.is_sparse,
        is_eight_bit=are_plain_bytes and _core.speedup("integers") > 1,
        can_join=len(codes) == 1,
        spare_passes=run.spare_passes,
        memory=run.context.memory,
    )
    with run.context.limited_to(run.max_passes):
        return first_converged(plan(solver, job), tables, Goal(k), run)
