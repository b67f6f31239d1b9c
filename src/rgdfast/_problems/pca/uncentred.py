"""The papers' own problems, which the solver classes take: X'X / n, and a pencil of two samples."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from rgdfast._checks import FLOAT64, checked_start
from rgdfast._data.table import precision_for
from rgdfast._data.views import densified
from rgdfast._gradient.ascent import starting_point
from rgdfast._gradient.sampling import row_recipe
from rgdfast._gradient.ssgd import ScaledDescent
from rgdfast._gradient.stochastic import Stochastic
from rgdfast._io.opening import open_table
from rgdfast._io.pairing import require_paired
from rgdfast._methods.driver import Run, Snapshot, drive
from rgdfast._methods.verdict import Result
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._prepare.filled import filled
from rgdfast._prepare.options import Options
from rgdfast._prepare.standardised import Standardised
from rgdfast._problems.pca.problem import Problem
from rgdfast._problems.pca.routes import Route
from rgdfast._runtime.context import Context

# tol, max_passes, random_state and callback, as `Run` takes them.
Settings: TypeAlias = tuple[Any, Any, Any, Callable[[Snapshot], object] | None]
UNCENTRED = Options(center=False)


def _require_columns(k: int, size: int) -> None:
    if k > size:
        raise ValueError(f"k={k} is more than the {size} columns of X.")


def solve_table(
    route: Route, X: Any, k: int, start: Any, context: Context, settings: Settings
) -> Result:
    table = open_table(X, context)
    _require_columns(k, table.shape[1])
    precision = precision_for(table.dtype)
    run = Run(context, precision, *settings)
    run.needs_moments = table.schema.missing is not None
    options = UNCENTRED._replace(missing=table.schema.missing)
    problem = Problem(route, table, options, k, run, checked_start(start, table.shape[1], k))
    found = problem.solve(k)
    values = found.values * problem.data.total_variance(table.shape[0])
    return Result(values, found.vectors.astype(precision, copy=False), run.report(found))


def solve_stream(
    method: Stochastic, X: Iterator[Any], k: int, start: Any, context: Context, settings: Settings
) -> Result:
    run, aside = Run(context, FLOAT64, *settings), context.aside()
    run.solver, state = method.name, None
    for number, batch in enumerate(X):
        table = filled(open_table(batch, aside, f"Batch {number}", may_be_empty=True), aside)
        if not table.shape[0]:
            continue
        if state is None:
            size = table.shape[1]
            _require_columns(k, size)
            data = Standardised(table, UNCENTRED, FLOAT64, aside)
            rows, start = row_recipe(data.preprocess, False), checked_start(start, size, k)
            point = starting_point(start, size, method.width(k, size, start), run)
            state = method.one_pass_state(point, data.unit**2)
        if table.shape[1] != size:
            raise ValueError(f"Batch {number} has {table.shape[1]} columns, not {size}.")
        refuse_non_finite(table, None, aside)
        for first, block in aside.scan(table):
            state.feed(rows.draw(block, first))
    if state is None:
        raise ValueError("The iterator gave no rows. Has it been used up already?")
    context.count(1)
    found = state.estimate(run).first(k)
    run.record(found, state.iterate)
    return Result(found.values * data.unit**2, found.vectors, run.report(found, quietly=True))


def solve_sampled_pencil(
    method: ScaledDescent,
    X: Any,
    Y: Any,
    is_pencil: bool,
    start: Any,
    context: Context,
    settings: Settings,
) -> Result:
    x, y = open_table(X, context, "X"), open_table(Y, context, "Y")
    if not is_pencil:
        require_paired(x, y)
    elif x.shape[1] != y.shape[1]:
        raise ValueError(f"X has {x.shape[1]} columns, but Y has {y.shape[1]}.")
    context.count_reads_of(x, y)
    x, y = (densified(filled(table, context)) for table in (x, y))
    precision = precision_for(x.dtype, y.dtype)
    run = Run(context, precision, *settings)
    run.solver = "ssgd"
    start = checked_start(start, x.shape[1] if is_pencil else x.shape[1] + y.shape[1], 1)
    found = drive(method.iterations(x, y, is_pencil, start, run), 1, run)
    return Result(found.values, found.vectors.astype(precision), run.report(found))
