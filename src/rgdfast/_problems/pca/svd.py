"""Singular triplets, from the eigenpairs of A'A: s = sqrt(t), and u = A v / s."""

import math
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._methods.driver import Run
from rgdfast._methods.krylov import krylov
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.normal import LinearOperator, NormalMatrix
from rgdfast._operators.projection import Projection
from rgdfast._passes.thin import make_orthonormal, norms
from rgdfast._prepare.options import checked_options
from rgdfast._problems.pca.problem import Problem, as_answer, within_rank


class Triplets(NamedTuple):
    left: Array
    values: Array
    right: Array
    found: Estimate  # for the verdict


def table_triplets(table: Table, k: int, run: Run) -> Triplets:
    """PCA without centring, and one more pass for the left vectors."""
    problem = Problem(None, table, checked_options(table, False, False, None, None), k, run)
    run.context.count(1)  # for the left vectors, counted now so that the solver leaves room for it
    found, data = problem.solve(k), problem.data
    values = np.sqrt(found.values) * math.sqrt(data.total_variance(1))

    gains = 1 / np.where(values > 0, values, np.inf)
    axes = _core.transposed(found.vectors, found.vectors.dtype)
    projection = Projection.of(data, axes, values * values, gains)
    left = np.empty((table.shape[0], k), run.precision)
    projection.scores(table, run.context.aside(), left)
    return Triplets(_orthonormal(left, values, run), values, found.vectors, found)


def operator_triplets(matrix: LinearOperator, k: int, run: Run) -> Triplets:
    """Block Krylov in the smaller dimension. The residuals are measured again at the end."""
    if matrix.shape[0] < matrix.shape[1]:
        flipped = operator_triplets(matrix.T, k, run)
        return flipped._replace(left=flipped.right, right=flipped.left)
    operator = NormalMatrix(matrix, run.context)
    if run.precision == FLOAT64:
        operator.precision = FLOAT64
    found = krylov(operator, k, run.reserving(operator.passes_to_apply()))

    right = found.vectors.astype(FLOAT64)
    images = operator.times(right)
    errors = norms(operator.transposed_times(images) - right * found.values)
    is_settled = as_answer(found, operator.rounding, run.tol).is_settled
    found = found._replace(errors=errors, is_settled=is_settled, is_measured=True, solver="krylov")
    found = within_rank(found, operator.rounding, run.tol)
    values = np.sqrt(found.values)
    left = images / np.where(values > 0, values, np.inf)
    return Triplets(_orthonormal(left, values, run), values * operator.unit, right, found)


def _orthonormal(left: Array, values: Array, run: Run) -> Array:
    """A v / s errs along the vectors before it, and is zero beyond the rank."""
    rank = int(np.count_nonzero(values))
    left[:, rank:] = run.rng.random((len(left), len(values) - rank)) - 0.5
    make_orthonormal(
        left, rank, run.rng, run.context, harmless=run.tol * values[-1] / (values[0] or 1)
    )
    return left
