"""What a fitted CCA can do, however it was fitted."""

from typing import Any

import numpy as np

from rgdfast import _checks, _core
from rgdfast._api.base import Estimator, check_features, require_shapes
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.joined import require_same_rows
from rgdfast._data.table import Table
from rgdfast._io.opening import is_sparse, open_table
from rgdfast._methods.verdict import Report
from rgdfast._operators.options import missing_code
from rgdfast._operators.projection import Projection
from rgdfast._problems.cca import Canonical
from rgdfast._rounding import sign_slack
from rgdfast._runtime.context import Context
from rgdfast._stats.significance import Significance, wilks_tests


def _as_columns(Y: Any) -> Any:
    """Y may be a single column, given as a vector."""
    if type(Y) is np.ndarray and Y.ndim == 2:
        return Y
    if Y is None:
        raise ValueError("CCA needs two views, but Y is None.")
    is_numbers = isinstance(Y, list | tuple) and bool(Y) and _checks.is_number(Y[0])
    is_vector = len(getattr(Y, "shape", ())) == 1 and not is_sparse(Y)
    return np.asarray(Y)[:, None] if is_numbers or is_vector else Y


def open_views(X: Any, Y: Any, context: Context, may_be_empty: bool = False) -> tuple[Table, Table]:
    x = open_table(X, context, "X", may_be_empty)
    y = open_table(_as_columns(Y), context, "Y", may_be_empty)
    require_same_rows(x, y)
    return x, y


def checked_ridges(ridge: Any) -> tuple[float, float]:
    pair = ridge if isinstance(ridge, list | tuple | np.ndarray) else (ridge, ridge)
    if len(pair) != 2:
        raise ValueError(f"ridge must be a number or a pair of numbers, not {ridge!r}.")
    return _checks.number("ridge", pair[0], zero=True), _checks.number("ridge", pair[1], zero=True)


def checked_pair_count(n_components: Any, x: Table, y: Table) -> int:
    if _checks.integer("n_components", n_components) > min(x.shape[1], y.shape[1]):
        raise ValueError(
            f"n_components={n_components} is more than the views allow: X has {x.shape[1]} "
            f"feature(s), and Y has {y.shape[1]}."
        )
    return int(n_components)


class CanonicalPairs(Estimator):
    _takes_two_views = True

    ridge: Any
    n_threads: int | None
    memory: int | str | None
    missing: float | None = None

    report_: Report
    correlations_: Array
    all_correlations_: Array | None
    ranks_: tuple[int, int] | None
    x_weights_: Array
    y_weights_: Array
    x_loadings_: Array
    y_loadings_: Array
    x_mean_: Array
    y_mean_: Array
    x_scale_: Array
    y_scale_: Array
    direction_: Array
    total_weight_: float
    n_targets_in_: int
    target_names_in_: Array

    def _remember_views(self, x: Table, y: Table) -> None:
        self._publish({}, x)
        self.n_targets_in_ = y.shape[1]
        vars(self).pop("target_names_in_", None)
        if y.schema.names is not None:
            self.target_names_in_ = y.schema.names

    def _after_loading(self) -> None:
        k, dx, dy = self.n_components_, self.n_features_in_, self.n_targets_in_
        require_shapes(self, x_weights_=(dx, k), x_mean_=(dx,), x_scale_=(dx,), correlations_=(k,))
        require_shapes(self, y_weights_=(dy, k), y_mean_=(dy,), y_scale_=(dy,))

    def _check_targets(self, y: Table) -> None:
        check_features(self, y, self.n_targets_in_, vars(self).get("target_names_in_"))

    def _set_pairs(
        self, found: Canonical, mean: Array, scale: Array, variances: Array, precision: Dtype
    ) -> None:
        """The vectors have an entry for each column of X, and then each of Y."""
        split, pairs = self.n_features_in_, found.pairs
        weights, loadings, self.direction_, sensitivity = _core.finish_pairs(
            pairs.vectors,
            found.covariances,
            variances,
            pairs.values,
            split,
            sign_slack(self.report_.tol),
        )
        # Weights that cancel need more digits than the data has. Rounding errs by eps / 4, on average.
        if precision == FLOAT64 or sensitivity * EPS[FLOAT32] / 4 < self.report_.tol:
            weights = weights.astype(precision, copy=False)
        loadings = loadings.astype(precision, copy=False)
        self.x_weights_, self.y_weights_ = weights[:split], weights[split:]
        self.x_loadings_, self.y_loadings_ = loadings[:split], loadings[split:]
        self.x_mean_, self.y_mean_ = mean[:split], mean[split:]
        self.x_scale_, self.y_scale_ = scale[:split], scale[split:]
        self.correlations_, self.n_components_ = pairs.values, len(pairs.values)
        self.all_correlations_, self.ranks_ = found.spectrum, found.ranks

    def _scores(
        self,
        table: Table,
        context: Context,
        mean: Array,
        scale: Array,
        weights: Array,
        out: Any = None,
    ) -> Any:
        missing = missing_code(table, self.missing)
        ones = np.ones(weights.shape[1])
        return Projection(
            mean, scale, weights.T, ones, None, missing, mean, self.get_feature_names_out, True
        ).scores(table, context, out)

    def transform(self, X: Any, Y: Any = None, out: Any = None) -> Any:
        """X's canonical scores, n x k; or, given Y too, both views' scores as a pair.

        `out` is as for `PCA.transform`, and is a pair if Y is given.
        """
        self._require_fitted()
        context, names = Context(self.n_threads, self.memory), vars(self)
        x = open_table(X, context, names=names.get("feature_names_in_"))
        self._check_features(x)
        if Y is None:
            scores = self._scores(x, context, self.x_mean_, self.x_scale_, self.x_weights_, out)
            return self._as_output(scores, X) if out is None else scores
        y = open_table(_as_columns(Y), context, "Y", names=names.get("target_names_in_"))
        require_same_rows(x, y)
        self._check_targets(y)
        if out is not None and not (isinstance(out, list | tuple) and len(out) == 2):
            raise ValueError("With two views, out must be a pair.")
        x_out, y_out = out or (None, None)
        first = self._scores(x, context, self.x_mean_, self.x_scale_, self.x_weights_, x_out)
        second = self._scores(y, context, self.y_mean_, self.y_scale_, self.y_weights_, y_out)
        return (first, second) if out else (self._as_output(first, X), self._as_output(second, Y))

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> Any:
        """`fit`, then both views' scores."""
        return self.fit(X, y, **options).transform(X, y)  # type: ignore[attr-defined]

    def score(self, X: Any, y: Any) -> float:
        """The mean correlation of the two views' scores on these rows."""
        first, second = (
            np.asarray(s, float) - np.asarray(s, float).mean(axis=0) for s in self.transform(X, y)
        )
        spreads = np.sqrt((first * first).sum(axis=0) * (second * second).sum(axis=0))
        return float(((first * second).sum(axis=0) / np.where(spreads > 0, spreads, np.inf)).mean())

    def significance(self) -> Significance:
        """Wilks' sequential tests that the correlations from each one on are all zero."""
        self._require_fitted()
        if any(checked_ridges(self.ridge)) or self.all_correlations_ is None or self.ranks_ is None:
            raise ValueError(
                "Wilks' tests need the exact solver and no ridge. "
                "CCA.significance(X, Y, permutations=999) needs neither."
            )
        return wilks_tests(self.all_correlations_, self.ranks_, self.total_weight_)
