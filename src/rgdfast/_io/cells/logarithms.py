"""Whether a matrix holds counts, or the logarithms that scanpy's log1p leaves in their place."""

import math

import numpy as np

from rgdfast._data.blocks import Compressed, to_dense
from rgdfast._data.table import Table

MARKED_MATRICES = "X", "raw/X"  # the mark does not say which; a layer is usually the counts
SAMPLED_LINES = 32


def holds_counts(table: Table) -> bool:
    """Whether the first lines have whole numbers alone, and not just zeros."""
    if table.dtype.kind != "f":
        return True
    axis = table.access.axis or 0
    block = table.read(axis, 0, min(SAMPLED_LINES, table.shape[axis]))
    if isinstance(block, Compressed):
        values = block.values[block.indptr[0] : block.indptr[-1]]
    else:
        values = to_dense(block)
    values = values[np.isfinite(values)]
    return bool(values.any() and (values == np.rint(values)).all())


def described(table: Table, key: str, mark: dict[str, float | None] | None) -> Table:
    """With its layer, and what `mark`, which is uns["log1p"], says of it.

    The mark stays when counts are put back in X, so it is believed only of other values.
    """
    if key != "X":
        table = table.described(layer=key)
    if mark is None or key not in MARKED_MATRICES or not all(table.shape) or holds_counts(table):
        return table
    return table.described(log_base=float(mark.get("base") or math.e))
