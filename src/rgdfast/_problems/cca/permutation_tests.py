"""Permutation tests of a fitted CCA, and the check that it is given the rows that were fitted."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._errors import InputError, Wording
from rgdfast._methods.driver import Run
from rgdfast._methods.singular import singular_pairs
from rgdfast._methods.whitened_view import whitened
from rgdfast._operators.views import ViewMatrix
from rgdfast._passes.thin import combine, inner, norms
from rgdfast._problems.cca.routes import TwoTables
from rgdfast._rounding import SAME_ROWS, STORAGE_ROUNDINGS
from rgdfast._stats import significance
from rgdfast._stats.permutations import Design


class FittedView(NamedTuple):
    mean: Array
    scale: Array
    weights: Array


class FittedRows(NamedTuple):
    """What tells the fitted rows from others."""

    views: tuple[FittedView, FittedView]
    correlations: Array
    rows: int
    total_weight: float
    tol: float


def are_fitted_rows(fit: FittedRows, views: tuple[ViewMatrix, ViewMatrix]) -> bool:
    """Whether these rows, unweighted, give the fitted means, variances and correlations."""
    if not views[0].data.rows == fit.rows == fit.total_weight:
        return False
    slack, scores, lengths = max(SAME_ROWS, fit.tol), [], np.zeros(len(fit.correlations))
    for view, fitted in zip(views, fit.views, strict=True):
        columns = view.data.measure()
        allowed = slack * columns.deviation + STORAGE_ROUNDINGS * EPS[FLOAT64] * np.abs(fitted.mean)
        if (np.abs(columns.mean - fitted.mean) > allowed).any():
            return False
        weights = fitted.weights * (view.scale / fitted.scale)[:, None]
        scores.append(view.scores(weights))
        lengths += norms(scores[-1]) ** 2 + view.ridge * norms(fitted.weights) ** 2
    # t = v'A v / v'B v, and v'B v is 2 unless the pair is beyond a view's rank.
    errors = 2 * np.einsum("ij,ij->j", *scores) - fit.correlations * lengths
    is_unit = (np.abs(lengths - 2) <= 4 * slack) | (fit.correlations == 0)
    is_same = np.abs(errors) <= 2 * slack * norms(scores[0]) * norms(scores[1])
    return bool((is_unit & is_same).all())


def permutation_tests(
    tables: TwoTables, fit: FittedRows, design: Design, run: Run
) -> significance.Significance:
    """On the rows that were fitted."""
    context, views = run.context, tables.views
    if not are_fitted_rows(fit, views):
        raise InputError(
            "These are not the rows that were fitted, or the fit had weights or other settings. "
            "A permutation test of the fit needs the same rows, unweighted.",
            Wording("To test the fitted weights on new rows, pass {held_out}.", held_out=True),
            "mismatch",
        )
    columns = sum(min(view.data.table.shape) for view in views)
    context.require(
        32 * fit.rows * columns, "A permutation test", "FittedRows and test fewer rows."
    )
    x, y = (whitened(view, run) for view in views)
    k = min(len(fit.correlations), x.rank, y.rank)
    if not k:
        return significance.Significance(*np.zeros((3, 0)))
    U, V = x.scores(np.eye(x.size)), y.scores(np.eye(y.size))
    correlations, left, right = singular_pairs(inner(U, V, context), k, run)
    correlations = correlations[: min(x.rank, y.rank)].clip(0, 1)
    if any(tables.ridges) or design.groups is not None:
        pairs = combine(U, left, context), combine(V, right, context)
        tests = significance.projected_tests(U, V, pairs, any(tables.ridges), design)
    else:
        U, V = _rotated(U, left, run), _rotated(V, right, run)
        tests = significance.stepwise_tests(U, V, k, design)
    return significance.in_sequence(correlations, tests)


def _rotated(scores: Array, first: Array, run: Run) -> Array:
    """The same orthonormal scores, in a basis that starts with these coordinates."""
    rest = _core.eigh(_core.matmul(first, first.T), len(first))[1][:, first.shape[1] :]
    return combine(scores, np.hstack([first, rest]), run.context)
