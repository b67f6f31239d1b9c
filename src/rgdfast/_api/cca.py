"""Canonical correlation analysis of data that can be read more than once."""

from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.pairs import CanonicalPairs, checked_pair_count, checked_ridges, open_views
from rgdfast._checks import FLOAT64
from rgdfast._data.joined import join_views, require_same_order, require_same_rows
from rgdfast._data.table import Table, precision_for
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import is_converged
from rgdfast._operators.filled import filled
from rgdfast._operators.options import (
    Options,
    checked_options,
    checked_weights,
    missing_code,
    require_possible,
)
from rgdfast._operators.views import View
from rgdfast._problems import cca as _canonical
from rgdfast._problems.small_pair import FittedPair, solve_small_pair
from rgdfast._runtime.context import Context
from rgdfast._stats.significance import Significance, permutation_tests

LARGEST_DENSE = 8000  # the size of matrix that "auto" will decompose


class CCA(CanonicalPairs):
    """The pairs of directions along which two views of the same rows correlate most.

    Parameters
    ----------
    n_components : int
    ridge : float, or a pair of them
        Added to the diagonal of each view's covariance, after any scaling.
    scale : bool
        Whether to give each column unit variance. Without a ridge it changes only the weights' units.
    solver : "auto", "exact" or "davidson"
        "davidson" forms no matrix, for views that are both wide and tall.
    missing, tol, max_passes, n_threads, memory, random_state, progress
        As for `PCA`.

    Attributes
    ----------
    correlations_ : ndarray, k
        Descending. With a ridge, they are the regularised pencil's eigenvalues.
    x_weights_, y_weights_ : ndarray, d x k
        Without a ridge, they give scores of unit variance. Beyond a view's rank they are zero.
    x_loadings_, y_loadings_ : ndarray, d x k
        Each column's correlation with its own view's scores.
    x_mean_, y_mean_, x_scale_, y_scale_ : ndarray, d
    direction_ : ndarray, dx + dy
        The top pair's weights, stacked into a unit vector.
    all_correlations_, ranks_
        Every correlation, and the two views' ranks; None with solver "davidson".
    report_ : rgdfast.solvers.Report
    """

    _saved_as = "cca"

    def __init__(
        self,
        n_components: int = 2,
        *,
        ridge: float | tuple[float, float] = 0.0,
        scale: bool = False,
        missing: float | None = None,
        solver: str = "auto",
        tol: float | None = None,
        max_passes: float | None = None,
        n_threads: int | None = None,
        memory: int | str | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.scale = scale
        self.missing = missing
        self.solver = solver
        self.tol = tol
        self.max_passes = max_passes
        self.n_threads = n_threads
        self.memory = memory
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, Y: Any, sample_weight: Any = None) -> Self:
        """Finds the pairs. Each view is anything that `PCA` takes, and Y may be a vector."""
        with Context(self.n_threads, self.memory, self.progress) as context:
            self.fit_tables(*open_views(X, Y, context), context, sample_weight)
        return self

    def _view(
        self, table: Table, context: Context, weights: Any, ridge: float = 0.0, **options: Any
    ) -> View:
        scale = _checks.flag("scale", self.scale)
        view = View(
            table,
            checked_options(table, True, scale, self.missing, weights),
            context,
            ridge,
            **options,
        )
        if view.data.count <= 1:
            raise ValueError(
                f"A correlation needs more than 1 sample, but there are {view.data.count:g}."
            )
        return view

    def _views(self, x: Table, y: Table, context: Context, weights: Any) -> list[View]:
        pairs = zip((x, y), checked_ridges(self.ridge), strict=True)
        return [
            self._view(table, context, weights, ridge, equalise=not ridge) for table, ridge in pairs
        ]

    def fit_tables(self, x: Table, y: Table, context: Context, weights: Any = None) -> None:
        """`fit`, for the library's own callers, which have opened the views already."""
        require_same_rows(x, y)
        require_same_order(x, y)
        require_possible(self.missing, x, y)
        context.count_reads_of(x, y)
        x, y = (filled(table, context, checked_weights(weights, x.shape[0])) for table in (x, y))
        _checks.choice("solver", self.solver, ("auto", "exact", "davidson"))
        k, ridges = checked_pair_count(self.n_components, x, y), checked_ridges(self.ridge)
        precision = precision_for(x.dtype, y.dtype)
        run = Run(context, precision, self.tol, self.max_passes, self.random_state)
        scale, fitted = _checks.flag("scale", self.scale), None
        if self.solver == "auto":
            fitted = solve_small_pair(
                x, y, Options(True, scale, self.missing, weights), ridges, k, run
            )
        found, columns, count = fitted or self._solve(x, y, weights, k, run)
        report = run.report(found.pairs)
        self._remember_views(x, y)
        self.report_, self.n_samples_, self.total_weight_ = report, x.shape[0], count
        self._set_pairs(found, *columns, precision)

    def _solve(self, x: Table, y: Table, weights: Any, k: int, run: Run) -> FittedPair:
        joined, rows, ridges = (
            join_views(x, y, for_kernels=True),
            x.shape[0],
            checked_ridges(self.ridge),
        )

        size = min(rows, max(x.shape[1], y.shape[1]))
        is_large = size > LARGEST_DENSE or 200 * size * size > run.context.memory
        found = None
        if self.solver == "davidson" or (self.solver == "auto" and is_large):
            views = self._views(x, y, run.context, weights)
            found = _canonical.from_products(views[0], views[1], k, run)
        elif joined.shape[1] < max(2 * rows, 500) and _codes_agree(x, y, self.missing):
            views = [self._view(joined, run.context, weights, precision=run.precision)]
            found = _canonical.from_joint_view(views[0], x.shape[1], ridges, k, run)
        if found is None or (
            run.solver == "exact" and not is_converged(found.pairs, run.tol) and run.affords(20)
        ):
            views = self._views(x, y, run.context, weights)
            found = _canonical.from_each_view(views[0], views[1], k, run)

        mean, scale, variances = np.hstack([[v.data.centre, v.scale, v.variances] for v in views])
        return FittedPair(found, (mean, scale, variances), views[0].data.count)

    def significance(
        self, X: Any = None, Y: Any = None, *, permutations: int = 999
    ) -> Significance:
        """Sequential tests that the correlations from each one on are all zero.

        With no arguments, Wilks' tests. Given the views again, a permutation test of the first
        `n_components`, which allows a ridge and does not assume normal data. It holds both views'
        scores in memory.
        """
        if X is None and Y is None:
            return super().significance()
        self._require_fitted()
        context = Context(self.n_threads, self.memory)
        x, y = open_views(X, Y, context)
        self._check_features(x)
        self._check_targets(y)
        x, y = filled(x, context), filled(y, context)
        if self.total_weight_ != self.n_samples_:
            raise ValueError("A permutation test needs unweighted rows.")
        columns = sum(min(table.shape) for table in (x, y))
        context.require(
            24 * x.shape[0] * columns, "A permutation test", "Test a sample of the rows."
        )
        run = Run(context, FLOAT64, random_state=self.random_state)
        whitened = [_canonical.Whitened(view, run) for view in self._views(x, y, context, None)]
        U, V = (view.scores(np.eye(view.rank)) for view in whitened)
        count = _checks.integer("permutations", permutations)
        return permutation_tests(U, V, self.n_components_, count, run.rng, context)


def _codes_agree(x: Table, y: Table, missing: Any) -> bool:
    """A code like -999.9 is a different number in each float dtype."""
    return repr(missing_code(x, missing)) == repr(missing_code(y, missing))
