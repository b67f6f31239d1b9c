"""Canonical correlation analysis of data that can be read more than once."""

from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.pairs import (
    CanonicalPairs,
    as_columns,
    checked_pair_count,
    checked_ridges,
    open_confounds,
    open_views,
    pair_attributes,
    second_view,
)
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table, precision_for
from rgdfast._io.opening import open_table
from rgdfast._io.pairing import require_paired
from rgdfast._methods.driver import Run
from rgdfast._prepare.filled import filled_and_gaps
from rgdfast._prepare.options import Options, checked_options, require_possible
from rgdfast._problems.cca import permutation_tests as cca_tests
from rgdfast._problems.cca.confounds import confounds_in, imputed
from rgdfast._problems.cca.plan import solve_pairs
from rgdfast._problems.cca.routes import TwoTables
from rgdfast._runtime.context import Context
from rgdfast._stats.significance import Significance


class CCA(CanonicalPairs):
    """The pairs of directions along which two views of the same rows correlate most.

    Parameters
    ----------
    n_components : int
    ridge : float, or a pair of them
        Added to the diagonal of each view's covariance, after any scaling. With ``np.inf`` this is
        PLS: the weights are the singular vectors of Sxy, and `correlations_` its singular values.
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
    x_confound_effects_, y_confound_effects_ : ndarray, q x d, or None
        Each confound's regression coefficient for each column, about `confound_mean_`.
    confound_rank_ : int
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        confounds: Any = None,
        Y: Any = None,
    ) -> Self:
        """Finds the pairs. Each view is anything that `PCA` takes, and y may be a vector.

        `confounds` has a row for each sample, and is regressed out of both views before any scaling.
        `Y` is another name for `y`, here and in the other methods.
        """
        with Context(self.n_threads, self.memory, self.progress) as context:
            x, y = open_views(X, second_view(y, Y), context)
            if confounds is not None:
                confounds = open_confounds(confounds, context, (x, y))
            self.fit_tables(x, y, context, sample_weight, confounds)
        return self

    def fit_tables(
        self,
        x: Table,
        y: Table,
        context: Context,
        weights: Any = None,
        confounds: Table | None = None,
    ) -> None:
        """`fit`, for the library's own callers, which have opened and paired the tables already."""
        _checks.choice("solver", self.solver, ("auto", "exact", "davidson"))
        k, precision = checked_pair_count(self.n_components, x, y), precision_for(x.dtype, y.dtype)
        run = Run(context, precision, self.tol, self.max_passes, self.random_state)
        context.count_reads_of(x, y)
        tables = self._two_tables(x, y, weights, confounds, run)
        fitted = solve_pairs(tables, k, self.solver, run)
        attributes = pair_attributes(fitted, x.shape[1], precision, run)
        attributes["n_samples_"] = x.shape[0]
        attributes["_effective_rows"] = _effective_rows(tables.options.weights)
        attributes["_both_have_gaps"] = tables.both_have_gaps(fitted.gaps)
        if confounds and tables.confounds and fitted.effects is not None:
            attributes["confound_mean_"] = tables.confounds.mean
            attributes["confound_names_in_"] = confounds.schema.names
            attributes["confound_marks_in_"] = confounds.schema.missing_marks
            attributes["confound_rank_"] = tables.confounds.basis.shape[1]
            attributes["x_confound_effects_"] = fitted.effects[:, : x.shape[1]]
            attributes["y_confound_effects_"] = fitted.effects[:, x.shape[1] :]
        elif self.confound_mean_ is not None:  # from an earlier fit
            attributes |= {name: getattr(CCA, name) for name in vars(self) if "confound_" in name}
        self._publish_pairs(attributes, x, y, *([confounds] if confounds else []))

    def _two_tables(
        self, x: Table, y: Table, weights: Any, confounds: Table | None, run: Run
    ) -> TwoTables:
        require_possible(self.missing, x, y)
        if weights is not None:
            weights = checked_options(x, True, False, None, weights).weights
        options = Options(True, _checks.flag("scale", self.scale), self.missing, weights)
        span = None if confounds is None else confounds_in(confounds, weights, run)

        if span is None:
            (x, x_had_gaps), (y, y_had_gaps) = (
                filled_and_gaps(own, run.context, weights) for own in (x, y)
            )
        else:
            (x, x_had_gaps), (y, y_had_gaps) = (
                imputed(own, options, span, run.context) for own in (x, y)
            )
            options = options._replace(missing=None)
        ridges = checked_ridges(self.ridge)
        return TwoTables(x, y, options, ridges, run.context, span, (x_had_gaps, y_had_gaps))

    def significance(
        self,
        X: Any = None,
        y: Any = None,
        *,
        confounds: Any = None,
        groups: Any = None,
        permutations: int = 999,
        held_out: bool = False,
        Y: Any = None,
    ) -> Significance:
        """Sequential tests that the correlations from each one on are all zero.

        With no arguments, Wilks' tests. Given the fitted views and `confounds` again, a permutation
        test of the first `n_components`, which allows a ridge and does not assume normal data. It
        holds both views' scores in memory. With `held_out`, the rows are new ones, and it tests
        whether the fitted weights give scores that correlate there.

        `groups` has a label for each row, such as its family or site. Groups may differ in size
        and noise, but a group's rows must be interchangeable.
        """
        y, held_out = second_view(y, Y), _checks.flag("held_out", held_out)
        if X is None:
            if not (y is None and confounds is None and groups is None) or held_out:
                raise ValueError("A permutation test needs both views, but X is None.")
            return super().significance()
        permutations = _checks.integer("permutations", permutations)
        context = Context(self.n_threads, self.memory)
        run = Run(context, FLOAT64, random_state=self.random_state)
        x, y = self._open_fitted_views(X, y, context)
        confounds = self._open_fitted_confounds(confounds, context, x, y)
        groups = None if groups is None else _group_numbers(groups, context, x, y)
        tables = self._two_tables(x, y, None, confounds, run)
        patterns = cca_tests.gap_patterns(x, y, self.missing, run)
        design = cca_tests.design_for(tables, patterns, groups, permutations, run)
        if held_out:
            return cca_tests.held_out_tests(tables, self._fitted_rows(), design)
        return cca_tests.permutation_tests(tables, self._fitted_rows(), design, run)

    def _fitted_rows(self) -> cca_tests.FittedRows:
        x = cca_tests.FittedView(self.x_mean_, self.x_scale_, self.x_weights_)
        y = cca_tests.FittedView(self.y_mean_, self.y_scale_, self.y_weights_)
        sizes = self.n_samples_, self.total_weight_
        return cca_tests.FittedRows((x, y), self.correlations_, *sizes, self.report_.tol)


def _effective_rows(weights: Array | None) -> float | None:
    """Kish's number: as many rows of equal weight give a mean the same variance."""
    if weights is None:
        return None
    return float(1 / np.square(weights / weights.sum()).sum())


def _group_numbers(groups: Any, context: Context, *views: Table) -> Array:
    """From labels of any kind, to whole numbers from 0."""
    labels, rows = np.asarray(groups), views[0].shape[0]
    if labels.shape != (rows,):
        raise ValueError(f"groups must have shape ({rows},), not {labels.shape}.")
    numbers: dict[Any, int] = {}
    for row, label in enumerate(labels.tolist()):
        if label is None or (label == label) is not True:  # NaN, or pandas' NA
            raise ValueError(f"groups has no label for row {row}. Give such a row one of its own.")
        numbers.setdefault(label, len(numbers))
    if hasattr(groups, "iloc"):  # its index has to be the views'
        table = open_table(as_columns(groups.isna()), context, "groups")
        for view in views:
            require_paired(view, table)
    return np.array([numbers[label] for label in labels.tolist()])
