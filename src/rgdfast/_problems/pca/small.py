"""A small array in one call to the core, where choosing a route would take longer than any."""

from functools import partial
from typing import NamedTuple

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table, spacing_of
from rgdfast._methods.driver import AMPLE_PASSES, Run
from rgdfast._methods.gram import count_for_share
from rgdfast._methods.verdict import Estimate
from rgdfast._prepare.options import Options

MOST_WORK = 5e7  # multiply-adds in float64
WORTH_FLOAT32 = 2e6
LARGEST_WHOLE = 110  # columns; beyond that, divide and conquer finds most of the components sooner
HANDLED = {"scale"}  # any other option takes the general route


class SmallFit(NamedTuple):
    found: Estimate  # as shares of the total variance
    total: float
    mean: Array
    scale: Array


def plain_array(table: Table, options: Options) -> Array | None:
    """The table's array, if that and the options are all that there is to know."""
    if not isinstance(table, ArrayTable):
        return None
    spacing = table.schema.spacing
    is_uniform = isinstance(spacing, float) and spacing == spacing_of(table.array.dtype)
    is_handled = options.in_use() <= HANDLED and options.scale != "binomial"
    return table.array if is_uniform and is_handled else None


def itemsizes_to_try(rows: int, size: int, most_work: float, run: Run) -> tuple[int, ...]:
    """The precisions to try, in turn: none if the problem is not small."""
    work = size * (size + 50) * (rows + 4 * size)
    if work * run.precision.itemsize > 8 * most_work or not run.affords(AMPLE_PASSES):
        return ()
    is_worth_a_try = (
        work > WORTH_FLOAT32 and rows > 16 * size
    )  # or decomposing takes most of the time
    return (4, 8) if run.precision.itemsize == 4 and is_worth_a_try else (8,)


def solve_small(
    table: Table, options: Options, k: int, share: float | None, run: Run
) -> SmallFit | None:
    """None if the problem is not small and plain, or proves to need more care."""
    if (array := plain_array(table, options)) is None:
        return None
    rows, size = table.shape
    count_for = None if share is None else partial(count_for_share, share=share)
    most = k if share is None else min(rows, size)
    if size > LARGEST_WHOLE and 2 * most > size:
        return None
    run.solver = "exact"
    for itemsize in itemsizes_to_try(rows, size, MOST_WORK, run):
        run.context.count(1)
        if found := _core.small_pca(array, most, itemsize, bool(options.scale), run.tol, count_for):
            shares, components, errors, total, mean, scales, _ = found
            return SmallFit(Estimate(shares, components.T, errors), total, mean, scales)
    return None
