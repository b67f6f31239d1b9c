"""A small array in one call to the core, where choosing a route would take longer than any."""

from functools import partial
from typing import NamedTuple

from rgdfast import _core
from rgdfast._checks import FLOAT32, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table, precision_for, spacing_of
from rgdfast._methods.driver import AMPLE_PASSES, Run
from rgdfast._methods.gram import count_for_share
from rgdfast._methods.verdict import Estimate
from rgdfast._prepare.options import Options

MOST_WORK = 5e7  # multiply-adds in float64; beyond them, the general route's threads pay
WORTH_FLOAT32 = 2e6  # below this much work, it saves too little to risk a second try
TALL = 16  # rows for each column; with fewer, decomposing takes most of the time
MOST_IN_FLOAT32 = (
    8  # components; later ones seldom hold the 3% of the variance that its bound needs
)
LARGEST_WHOLE = 110  # columns; beyond that, divide and conquer finds most of the components sooner
HANDLED = {"scale"}  # any other option takes the general route


class SmallFit(NamedTuple):
    found: Estimate  # as shares of the total variance
    total: float
    mean: Array
    scale: Array


def _plain_array(table: Table, options: Options) -> Array | None:
    """The table's array, if that and the options are all that there is to know."""
    if not isinstance(table, ArrayTable):
        return None
    spacing = table.schema.spacing
    is_uniform = isinstance(spacing, float) and spacing == spacing_of(table.array.dtype)
    is_handled = options.in_use() <= HANDLED and options.scale != "binomial"
    return table.array if is_uniform and is_handled else None


def _itemsizes_to_try(array: Array, k: int, run: Run) -> tuple[int, ...]:
    """The precisions to try, in turn: none if the problem is not small."""
    rows, size = array.shape
    work = size * (size + 50) * (rows + 4 * size)
    if work * run.precision.itemsize > 8 * MOST_WORK or not run.affords(AMPLE_PASSES):
        return ()
    is_worth_a_try = work > WORTH_FLOAT32 and rows > TALL * size and k <= MOST_IN_FLOAT32
    if is_worth_a_try and run.precision == precision_for(array.dtype) == FLOAT32:
        return 4, 8
    return (8,)


def solve_small(
    table: Table, options: Options, k: int, share: float | None, run: Run
) -> SmallFit | None:
    """None if the problem is not small and plain, or proves to need more care."""
    if (array := _plain_array(table, options)) is None:
        return None
    rows, size = table.shape
    count_for = None if share is None else partial(count_for_share, share=share)
    most = k if share is None else min(rows, size)
    if size > LARGEST_WHOLE and 2 * most > size:
        return None
    for itemsize in _itemsizes_to_try(array, most, run):
        run.context.count(1)
        if found := _core.small_pca(array, most, itemsize, bool(options.scale), run.tol, count_for):
            shares, components, errors, total, mean, scales = found
            pairs = Estimate(shares, components.T, errors, solver="exact")
            return SmallFit(pairs, total, mean, scales)
    return None
