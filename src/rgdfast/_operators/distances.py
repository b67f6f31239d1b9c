"""How far each row lies along a model's axes, and how far from them."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import Block, length, lines_of
from rgdfast._data.table import Table
from rgdfast._passes.faults import NotFinite
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._rounding import LEAST_DISTANCE_SHARE
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context


def along_and_across(
    table: Table, steps: Preprocess, axes: Array, variances: Array, context: Context
) -> tuple[Array, Array]:
    """Each row's squared scores over `variances`, summed; and its squared residual.

    Axes that span every column leave no residual.
    """
    axes = axes.astype(FLOAT64, copy=False)
    count, size = axes.shape
    metric = None if count == size else 2 * np.eye(count) - _core.matmul(axes, axes.T)
    lines = context.lines_in_a_block(32 * size)  # the rows in float64, and three such temporaries
    work = (2 * count + 3 * costs.WORK_TO_LOAD) * table.shape[0] * size / max(table.stored, 1)
    rule = _Distances(steps, axes, 1 / variances, metric, lines, work + table.access.read_work)
    out = np.empty((table.shape[0], 2))
    context.map(table, 0, rule, out)
    return out[:, 0].copy(), out[:, 1].copy()


class _Distances(NamedTuple):
    steps: Preprocess
    axes: Array  # A, whose rows are orthonormal only to the precision of the fit
    weights: Array
    metric: Array | None  # 2 I - A A'
    lines: int  # taken at a time
    work_per_value: float

    def __call__(self, block: Block, first: int, room: Array | None = None) -> Array:
        out = np.zeros((length(block), 2))
        for start in range(0, len(out), self.lines):
            stop = min(start + self.lines, len(out))
            rows = self.steps.dense(lines_of(block, start, stop), first + start)
            squares = _row_dots(rows, rows)
            if not (_core.all_finite(squares) or _core.all_finite(rows)):
                raise NotFinite
            scores = _core.matmul(rows, self.axes.T)
            out[start:stop, 0] = _row_dots(scores, scores * self.weights)
            if self.metric is not None:
                out[start:stop, 1] = self._residuals(rows, squares, scores, self.metric)
        return out

    def _residuals(self, rows: Array, squares: Array, scores: Array, metric: Array) -> Array:
        # With s = A z, |z - A's|^2 = |z|^2 - s'(2 I - A A') s, which needs no second long product.
        with np.errstate(invalid="ignore"):  # where both terms have overflowed
            across = squares - _row_dots(scores, _core.matmul(scores, metric))
        unsure = np.flatnonzero(~(across > LEAST_DISTANCE_SHARE * squares))
        if len(unsure):
            residuals = rows[unsure]
            residuals -= _core.matmul(scores[unsure], self.axes)
            across[unsure] = _row_dots(residuals, residuals)
        return across


def _row_dots(left: Array, right: Array) -> Array:
    dots: Array = np.einsum("ij,ij->i", left, right)
    return dots
