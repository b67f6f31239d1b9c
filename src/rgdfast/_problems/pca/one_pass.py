"""Oja's or Krasulina's rule in a single pass, which learns the columns' moments as a stream does."""

from typing import NamedTuple

import numpy as np

from rgdfast._data.table import Table
from rgdfast._data.views import held, rows_in, select
from rgdfast._gradient.oja import NoisyDescent, SampledAscent
from rgdfast._gradient.sampling import row_orders
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._prepare.options import Options
from rgdfast._prepare.scaling import Scaling
from rgdfast._problems.streams.oja import OjaSummary
from rgdfast._problems.streams.summary import PCASettings


class OnePass(NamedTuple):
    found: Estimate  # in shares of the total
    total: float  # variance
    scaling: Scaling
    weight: float  # of all the rows


def solve_in_one_pass(
    route: object, table: Table, options: Options, k: int, run: Run
) -> OnePass | None:
    """None for any other method, or if the fit needs a pass for the moments first."""
    if not isinstance(route, SampledAscent) or isinstance(route, NoisyDescent):
        return None
    needs_moments_first = options.missing is not None or options.scale == "binomial"
    if needs_moments_first or route.sampling == "replacement":
        return None
    run.require(1)
    rows, size = table.shape
    settings = PCASettings(k, options.center, bool(options.scale), int(run.rng.integers(2**31)))
    aside = run.context.aside()
    summary = OjaSummary.empty(settings, size, route, table.is_sparse, aside)
    lines = run.context.block_lines(table, 0)
    orders = row_orders(rows, lines, route.sampling, run.rng)
    run.context.begin_pass(table, 0)
    for _ in range(0, rows, lines):
        start, stop, order = next(orders)
        block = held(select(rows_in(table.read(0, start, stop), table, start), order))
        weights = None if options.weights is None else options.weights[start + order]
        summary = summary.absorbed(block, weights, aside)
        run.context.advance(stop - start)
    table.verify()

    moments = summary.moments
    if moments.weight <= 1:
        raise ValueError("A variance needs more than 1 sample, but X has 1.")
    moments.require_no_underflow(settings.scale, forgets=False)
    found = summary.answer(settings, rows, run)._replace(solver=route.solver)
    run.record(found)
    mean, (scales, factors) = moments.columns.mean, moments.scales(settings.scale)
    scaling = Scaling(mean.copy() if options.center else np.zeros(size), scales, mean)
    total = moments.trace(options.center, factors) / moments.divisor
    return OnePass(found, total, scaling, moments.weight)
