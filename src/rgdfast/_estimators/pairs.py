"""What a fitted CCA can do, however it was fitted."""

from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array, Dtype
from rgdfast._estimators.base import Estimator, check_features
from rgdfast._operators.preparation import missing_code
from rgdfast._operators.projection import Projection
from rgdfast._runtime.resources import Resources
from rgdfast._sources.joined import require_same_rows
from rgdfast._sources.opening import is_sparse, open_source
from rgdfast._sources.source import Source
from rgdfast.solvers._canonical import Canonical
from rgdfast.solvers._significance import Significance, wilks_tests


def open_views(
    X: Any, Y: Any, resources: Resources, may_be_empty: bool = False
) -> tuple[Source, Source]:
    """Y may be a single column, given as a vector."""
    if Y is None:
        raise ValueError("CCA requires y to be passed, but the target y is None: pass two views.")
    is_vector = getattr(Y, "ndim", 2) == 1 or (
        isinstance(Y, list) and Y and _checks.is_number(Y[0])
    )
    if (
        is_vector or (hasattr(Y, "__array__") and not hasattr(Y, "ndim") and np.ndim(Y) == 1)
    ) and not is_sparse(Y):
        Y = np.asarray(Y)[:, None]
    x, y = (
        open_source(data, resources, label, may_be_empty) for data, label in ((X, "X"), (Y, "Y"))
    )
    require_same_rows(x, y)
    return x, y


def checked_ridges(ridge: Any) -> tuple[float, float]:
    pair = ridge if isinstance(ridge, list | tuple | np.ndarray) else (ridge, ridge)
    if len(pair) != 2:
        raise ValueError(f"ridge must be a number or a pair of numbers, not {ridge!r}.")
    return _checks.number("ridge", pair[0], zero=True), _checks.number("ridge", pair[1], zero=True)


def checked_pair_count(n_components: Any, x: Source, y: Source) -> int:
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

    def _remember_views(self, x: Source, y: Source) -> None:
        self._remember_features(x)
        self.n_targets_in_ = y.shape[1]
        vars(self).pop("target_names_in_", None)
        if y.names is not None:
            self.target_names_in_ = y.names

    def _check_targets(self, y: Source) -> None:
        check_features(self, y, self.n_targets_in_, vars(self).get("target_names_in_"))

    def _set_pairs(
        self, found: Canonical, mean: Array, scale: Array, variances: Array, precision: Dtype
    ) -> None:
        """The vectors have an entry for each column of X, and then each of Y."""
        split, weights = self.n_features_in_, found.pairs.vectors
        k = weights.shape[1]
        signs = np.where(weights[np.abs(weights[:split]).argmax(axis=0), np.arange(k)] < 0, -1, 1)
        weights, covariances = weights * signs + 0.0, found.covariances * signs
        for view, part in ("x", slice(split)), ("y", slice(split, None)):
            of_scores = np.einsum("ij,ij->j", weights[part], covariances[part]).clip(0)
            spreads = np.outer(np.sqrt(variances[part]), np.sqrt(of_scores))
            loadings = covariances[part] / np.where(spreads > 0, spreads, np.inf)
            setattr(self, f"{view}_weights_", weights[part].astype(precision))
            setattr(self, f"{view}_loadings_", loadings.astype(precision))
            setattr(self, f"{view}_mean_", mean[part].copy())
            setattr(self, f"{view}_scale_", scale[part].copy())
        top = weights[:, 0] / (np.abs(weights[:, 0]).max() or 1)
        self.direction_ = top / (np.sqrt((top * top).sum()) or 1)
        self.correlations_, self.n_components_ = found.pairs.values, k
        self.all_correlations_, self.ranks_ = found.spectrum, found.ranks

    def _scores(
        self, source: Source, mean: Array, scale: Array, weights: Array, out: Any = None
    ) -> Any:
        missing = missing_code(source, self.missing)
        ones = np.ones(weights.shape[1])
        return Projection(mean, scale, weights.T, ones, None, missing, mean, True).scores(
            source, out
        )

    def transform(self, X: Any, Y: Any = None) -> Any:
        """X's canonical scores, n x k; or, given Y too, both views' scores as a pair."""
        self._require_fitted()
        resources = Resources(self.n_threads, self.memory)
        x, y = (open_source(X, resources), None) if Y is None else open_views(X, Y, resources)
        self._check_features(x)
        scores = self._as_output(self._scores(x, self.x_mean_, self.x_scale_, self.x_weights_), X)
        if y is None:
            return scores
        self._check_targets(y)
        return scores, self._as_output(
            self._scores(y, self.y_mean_, self.y_scale_, self.y_weights_), Y
        )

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
