"""The span of a table of confounds, and what it predicts for a view's gaps."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._methods.driver import Run
from rgdfast._methods.subspace import cholesky_qr
from rgdfast._methods.whitened_view import ViewSVD
from rgdfast._operators.view_columns import Confounds, ViewColumns
from rgdfast._passes.loader import LowRank
from rgdfast._passes.thin import inner
from rgdfast._prepare.gaps import Imputed, gaps_in
from rgdfast._prepare.options import Options, missing_code
from rgdfast._rounding import ARITHMETIC, UNDETERMINED_SHARE
from rgdfast._runtime.context import Context


def confounds_in(table: Table, weights: Array | None, run: Run) -> Confounds:
    """Constant and dependent columns, such as a full set of indicators, add nothing to it."""
    own = run.inner(run.tol)
    size, context = math.prod(table.shape), own.context
    context.require(16 * size, "A basis for the confounds", "Use fewer of them.")
    data = ViewColumns(table, Options(scale=True, weights=weights), FLOAT64, context)
    if data.count <= 1 or data.dimensions < 1:
        raise ValueError("Confounds cannot be removed from only 1 sample.")
    whole = ViewSVD(data, own)
    if len(whole.values) >= data.dimensions:
        raise ValueError(
            f"The confounds have rank {len(whole.values)}, which leaves nothing of "
            f"{data.dimensions + 1} samples to correlate."
        )
    basis, to_basis = np.zeros((data.rows, 0)), np.zeros((data.features, 0))
    if len(whole.values):
        to_basis = whole.weights(np.eye(len(whole.values)))
        # Nearly dependent columns leave the basis a little skew.
        basis, step = cholesky_qr(data.times(to_basis), context)
        to_basis = _core.matmul(to_basis, step)
    to_basis = data.preprocess.times_factor(to_basis.T).T
    stored = data.rounding.stored * data.squares * data.scale**2
    return Confounds(basis, data.centre, to_basis, stored)


def imputed(
    table: Table, options: Options, confounds: Confounds, context: Context
) -> tuple[Table, bool]:
    """Each gap takes its column's regression on the confounds, over the rows that have a value.

    A gap's residual is then zero, and regressing the filled column gives the same effects again.
    A column's mean would leave the confounds in its gaps, for the other view's gaps to match.
    Also gives whether there were any.
    """
    options = options._replace(missing=missing_code(table, options.missing))
    if options.missing is None:
        return table, False
    rows, columns = gaps_in(table, options.missing, context)
    if not len(rows):
        return table.described(missing=None), False
    data = ViewColumns(table, options._replace(scale=True), FLOAT64, context)
    root = np.ones(data.rows) if data.preprocess.root is None else data.preprocess.root
    Q = np.column_stack([root / math.sqrt(data.rows), confounds.basis])
    effects = data.transposed_times(Q) * data.scale[:, None]  # Q'z, with zeros in the gaps
    spacing = np.full(data.features, table.schema.spacing)
    for absent, alike in _columns_by_gaps(rows, columns):
        # (I - G'G) b = Q'z, where G holds Q's rows at the gaps. Any b will do where that is singular.
        G = Q[absent]
        shares, axes = _core.eigh(np.eye(Q.shape[1]) - inner(G, G, context), Q.shape[1])
        is_known = shares > UNDETERMINED_SHARE
        if is_known.any():
            shares, axes = shares[is_known], axes[:, is_known]
            effects[alike] = _core.matmul(_core.matmul(effects[alike], axes) / shares, axes.T)
            spacing[alike] += ARITHMETIC / math.sqrt(shares[-1])  # the error in what is filled in
    mean = data.centre + effects[:, 0] / math.sqrt(data.rows)
    unweighted = confounds.basis / np.where(root > 0, root, np.inf)[:, None]
    filled = Imputed(table, options.missing, mean, LowRank(unweighted, effects[:, 1:]))
    return filled.described(spacing=spacing), True


def _columns_by_gaps(rows: Array, columns: Array) -> list[tuple[Array, list[int]]]:
    """Each set of rows that some columns lack, and those columns."""
    order = np.argsort(columns, kind="stable")
    numbers, starts = np.unique(columns[order], return_index=True)
    patterns: dict[bytes, tuple[Array, list[int]]] = {}
    for column, absent in zip(numbers.tolist(), np.split(rows[order], starts[1:]), strict=True):
        patterns.setdefault(absent.tobytes(), (absent, []))[1].append(column)
    return list(patterns.values())
