"""For methods that take no missing values: the storage's own become column means."""

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._prepare.options import Options
from rgdfast._prepare.stage import Staged
from rgdfast._runtime.context import Context


def filled(table: Table, context: Context, weights: Array | None = None) -> Table:
    return filled_and_gaps(table, context, weights)[0]


def filled_and_gaps(table: Table, context: Context, weights: Array | None) -> tuple[Table, bool]:
    """And whether any row with weight had a gap. Finding the means takes a pass."""
    if table.schema.missing is None or not table.shape[0]:
        return table, False
    data = Staged(table, Options(missing=table.schema.missing, weights=weights), context)
    columns = data.statistics.measure()
    return data.then(fill=columns.mean).table, bool(np.any(columns.gaps))
