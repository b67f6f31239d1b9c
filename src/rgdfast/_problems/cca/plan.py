"""Which routes a CCA takes, and in what order."""

import math
from typing import NamedTuple

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Dtype
from rgdfast._data.dense import ArrayTable
from rgdfast._methods.driver import Run
from rgdfast._methods.routes import Goal, first_converged
from rgdfast._prepare.options import missing_code
from rgdfast._problems.cca.canonical import FittedPair
from rgdfast._problems.cca.preview import least_correlation, rows_to_preview
from rgdfast._problems.cca.routes import EachView, JointCovariance, PairRoute, Products, TwoTables
from rgdfast._runtime import costs

LARGEST_DENSE = 8000  # the size of matrix that "auto" will decompose
BYTES_FOR_AN_ENTRY = 200  # of that matrix: both views' matrices, their factors, and work space
NARROW = 500  # columns, whose joint matrix is cheap however few the rows
WORTH_FLOAT32 = 1e8  # multiply-adds in the joint matrix
WORTH_A_PREVIEW = 2e10  # of them
LARGEST_PREVIEW = 1 / 16  # of the rows
# A pair's residual is the matrix's noise over its correlation, so 16 bits do only for strong ones.
STRONG = 0.6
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
    is_strong: bool = False  # whether the k-th correlation has been seen to be


def plan(solver: str, job: PairJob) -> list[PairRoute]:
    """The routes in the order to try them: each is dearer and more careful than the last."""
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
            routes.append(JointCovariance(FLOAT32, in_shorts=job.is_strong))
        routes.append(JointCovariance(FLOAT64))
    return [*routes, EachView(), EachView(keeps_coarse=True)]


def _looks_strong(tables: TwoTables, k: int, run: Run) -> bool:
    """Enough so for a matrix in 16 bits to meet `tol`. It looks only where that would save time."""
    x, y = tables.x, tables.y
    rows, size = x.shape[0], x.shape[1] + y.shape[1]
    if rows * size**2 < WORTH_A_PREVIEW or rows_to_preview(k) > LARGEST_PREVIEW * rows:
        return False
    is_plain = tables.options.in_use() <= {"center", "scale"} and tables.confounds is None
    noise = 3 * costs.dither_level(size, rows * size) * math.sqrt(size)
    suits_shorts = run.precision == FLOAT32 and noise < run.tol and _core.speedup("shorts") > 1
    if not (is_plain and suits_shorts and isinstance(x, ArrayTable) and isinstance(y, ArrayTable)):
        return False
    return x.dtype.itemsize > 1 and least_correlation(x.array, y.array, k) > STRONG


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
        is_strong=_looks_strong(tables, k, run),
    )
    with run.context.limited_to(run.max_passes):
        return first_converged(plan(solver, job), tables, Goal(k), run)
