"""The span of a table of confounds."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._methods.driver import Run
from rgdfast._methods.subspace import cholesky_qr
from rgdfast._methods.whitened_view import ViewSVD
from rgdfast._operators.view_columns import Confounds, ViewColumns
from rgdfast._prepare.options import Options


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
