"""The papers' own problems, which the solver classes take: X'X / n, and a pencil of two samples."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype, checked_start
from rgdfast._data.table import precision_for
from rgdfast._data.views import densified
from rgdfast._gradient.ascent import starting_point
from rgdfast._gradient.sampling import row_recipe
from rgdfast._gradient.ssgd import ScaledDescent
from rgdfast._gradient.stochastic import Stochastic
from rgdfast._io.opening import open_table
from rgdfast._io.pairing import require_paired
from rgdfast._methods.driver import Run, Seed, Snapshot, drive
from rgdfast._methods.verdict import Result
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._prepare.filled import filled
from rgdfast._prepare.options import Options
from rgdfast._prepare.standardised import Standardised
from rgdfast._problems.pca.problem import Problem
from rgdfast._problems.pca.routes import CovarianceRoute
from rgdfast._rounding import orient, signs_of
from rgdfast._runtime.context import Context

UNCENTRED = Options(center=False)


class Request(NamedTuple):
    """The arguments of a solver's `solve`, other than its data. They are not yet checked."""

    k: int
    start: object
    tol: float | None
    max_passes: float | None
    random_state: Seed
    callback: Callable[[Snapshot], object] | None
    context: Context

    def run(self, precision: Dtype) -> Run:
        return Run(
            self.context, precision, self.tol, self.max_passes, self.random_state, self.callback
        )


def _signed(vectors: Array, precision: Dtype, run: Run) -> Array:
    rows = np.array(vectors.T, precision, order="C")
    orient(rows, run.tol)
    return rows.T


def _require_columns(k: int, size: int) -> None:
    if k > size:
        raise ValueError(f"k={k} is more than the {size} columns of X.")


def solve_table(route: CovarianceRoute, X: object, request: Request) -> Result:
    table, k = open_table(X, request.context), request.k
    _require_columns(k, table.shape[1])
    precision, missing = precision_for(table.dtype), table.schema.missing
    run, start = request.run(precision), checked_start(request.start, table.shape[1], k)
    options = UNCENTRED._replace(missing=missing)
    problem = Problem(route, table, options, k, run, start=start, needs_moments=missing is not None)
    found = problem.solve(k)
    values = found.values * problem.data.total_variance(table.shape[0])
    return Result(values, _signed(found.vectors, precision, run), run.report(found))


def solve_stream(method: Stochastic, X: Iterator[object], request: Request) -> Result:
    run, aside, k, state = request.run(FLOAT64), request.context.aside(), request.k, None
    for number, batch in enumerate(X):
        table = filled(open_table(batch, aside, f"Batch {number}", may_be_empty=True), aside)
        if not table.shape[0]:
            continue
        if state is None:
            size = table.shape[1]
            _require_columns(k, size)
            data = Standardised(table, UNCENTRED, FLOAT64, aside)
            rows, start = row_recipe(data.preprocess, False), checked_start(request.start, size, k)
            point = starting_point(start, size, method.width(k, size, start), run)
            state = method.one_pass_state(point, data.unit**2, aside)
        if table.shape[1] != size:
            raise ValueError(f"Batch {number} has {table.shape[1]} columns, not {size}.")
        refuse_non_finite(table, None, aside)
        for first, block in aside.scan(table):
            state.feed(rows.draw(block, first))
    if state is None:
        raise ValueError("The iterator gave no rows. Has it been used up already?")
    run.context.count(1)
    found = state.estimate(run).first(k)._replace(solver=method.solver)
    run.record(found, state.iterate)
    values = found.values * data.unit**2
    return Result(values, _signed(found.vectors, FLOAT64, run), run.report(found, quietly=True))


def solve_sampled_pencil(
    method: ScaledDescent, X: object, Y: object, request: Request, *, is_pencil: bool
) -> Result:
    context = request.context
    x, y = open_table(X, context, "X"), open_table(Y, context, "Y")
    if not is_pencil:
        require_paired(x, y)
    elif x.shape[1] != y.shape[1]:
        raise ValueError(f"X has {x.shape[1]} columns, but Y has {y.shape[1]}.")
    context.count_reads_of(x, y)
    x, y = (densified(filled(table, context)) for table in (x, y))
    precision = precision_for(x.dtype, y.dtype)
    run = request.run(precision).with_default_budget(method.default_passes)
    start = checked_start(request.start, x.shape[1] if is_pencil else x.shape[1] + y.shape[1], 1)
    found = drive(method.iterations(x, y, is_pencil, start, run), 1, run)
    # As in CCA, X's weights set the sign of a pair.
    vectors = (found.vectors * signs_of(found.vectors[: x.shape[1]].T, run.tol)).astype(precision)
    return Result(found.values, vectors, run.report(found._replace(solver="ssgd")))
