"""Permutation tests of a fitted CCA, and the check that it is given the rows that were fitted."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._errors import InputError, Wording
from rgdfast._methods.driver import Run
from rgdfast._methods.singular import singular_pairs
from rgdfast._methods.whitened_view import whitened
from rgdfast._operators.views import ViewMatrix
from rgdfast._passes.thin import combine, inner, norms
from rgdfast._prepare.gaps import gaps_in
from rgdfast._prepare.options import missing_code
from rgdfast._problems.cca.routes import TwoTables
from rgdfast._rounding import SAME_ROWS, STORAGE_ROUNDINGS, UNDETERMINED_SHARE
from rgdfast._stats import significance
from rgdfast._stats.exchangeable import Unlike
from rgdfast._stats.permutations import Design

SKETCH_COLUMNS = 64  # which give a row's variance to about a fifth
PATTERN_CODES = 2**30  # a row's codes add up exactly, and two patterns' sums seldom agree


class FittedView(NamedTuple):
    mean: Array
    scale: Array
    weights: Array

    def scores(self, view: ViewMatrix) -> Array:
        """Of these rows, less their own means and confounds."""
        return view.scores(self.weights * (view.scale / self.scale)[:, None])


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
        scores.append(fitted.scores(view))
        metric = view.metric
        lengths += metric.lengths(norms(scores[-1]), norms(fitted.weights)) / metric.unit**2
    # v'B v is 2 unless the pair is beyond a view's rank, and t = v'A v / v'B v.
    errors = 2 * np.einsum("ij,ij->j", *scores) - fit.correlations * lengths
    is_unit = (np.abs(lengths - 2) <= 4 * slack) | (fit.correlations == 0)
    is_same = np.abs(errors) <= 2 * slack * norms(scores[0]) * norms(scores[1])
    return bool((is_unit & is_same).all())


def design_for(
    tables: TwoTables, patterns: Array, groups: Array | None, count: int, run: Run
) -> Design:
    """Rows are permuted, unless they are related or differ in their gaps."""
    rows = tables.x.shape[0]
    removed = np.zeros((rows, 0)) if tables.confounds is None else tables.confounds.basis
    if groups is None and not patterns.any():
        return Design(count, removed, None, run.rng, run.context)
    if groups is None:
        groups = np.arange(rows)
    elif patterns.any():
        groups = _without_explained(groups, removed)
    kinds = np.unique(groups * rows + patterns, return_inverse=True)[1]
    x, y = (
        view.data.times(run.rng.choice([-1.0, 1.0], (view.size, SKETCH_COLUMNS)))
        for view in tables.views
    )
    return Design(count, removed, Unlike(groups, kinds, (x, y)), run.rng, run.context)


def gap_patterns(x: Table, y: Table, missing: float | None, run: Run) -> Array:
    """Of the view that has fewer, since a test needs only one view's rows to be interchangeable."""
    first = _gap_patterns(x, missing, run)
    if not first.any():
        return first
    second = _gap_patterns(y, missing, run)
    return first if first.max() < second.max() else second


def _gap_patterns(table: Table, missing: float | None, run: Run) -> Array:
    """Numbers from 0, which are the same for rows that lack the same columns."""
    if (code := missing_code(table, missing)) is None:
        return np.zeros(table.shape[0], np.intp)
    rows, columns = gaps_in(table, code, run.context)
    codes = run.rng.integers(1, PATTERN_CODES, table.shape[1])
    return np.unique(np.bincount(rows, codes[columns], table.shape[0]), return_inverse=True)[1]


def _without_explained(groups: Array, confounds: Array) -> Array:
    """A group whose indicator is among the confounds has lost its effect, so its rows stand alone."""
    rows, sizes = len(groups), np.bincount(groups)
    shares = sizes / rows + sum(np.bincount(groups, own) ** 2 for own in confounds.T) / sizes
    is_alone = (shares > 1 - UNDETERMINED_SHARE)[groups]
    return np.unique(np.where(is_alone, rows + np.arange(rows), groups), return_inverse=True)[1]


def held_out_tests(tables: TwoTables, fit: FittedRows, design: Design) -> significance.Significance:
    """On new rows. The fitted effects are only estimates, so these rows lose their own."""
    if are_fitted_rows(fit, tables.views):
        raise InputError(
            "These are the rows that were fitted, so their scores are bound to correlate.",
            Wording("Leave out {held_out}.", held_out=...),
            "mismatch",
        )
    U, V = map(FittedView.scores, fit.views, tables.views)
    return significance.held_out_tests(U, V, design)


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
    context.require(32 * fit.rows * columns, "A permutation test", "Fit and test fewer rows.")
    x, y = (whitened(view, run) for view in views)
    k = min(len(fit.correlations), x.rank, y.rank)
    if not k:
        return significance.Significance(*np.zeros((3, 0)))
    U, V = x.scores(np.eye(x.size)), y.scores(np.eye(y.size))
    correlations, left, right = singular_pairs(inner(U, V, context), k, run)
    correlations = correlations[: min(x.rank, y.rank)].clip(0, 1)
    if any(tables.ridges) or design.unlike is not None:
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
