"""What a fitted CCA can do, however it was fitted."""

import math
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rgdfast import _checks, _core
from rgdfast._api.base import Estimator, check_features, require_shapes
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.blocks import to_dense
from rgdfast._data.table import Table, precision_for
from rgdfast._errors import InputError, Wording
from rgdfast._io.opening import is_sparse, open_table, to_be_scored
from rgdfast._io.pairing import require_paired
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Report
from rgdfast._operators.projection import Projection
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._passes.loader import LowRank
from rgdfast._passes.thin import norms
from rgdfast._prepare.gaps import imputed_for_scores
from rgdfast._prepare.match import as_fitted
from rgdfast._prepare.options import missing_code
from rgdfast._prepare.scaling import Scaling
from rgdfast._problems.cca.canonical import FittedPair
from rgdfast._rounding import signs_of
from rgdfast._runtime.context import Context
from rgdfast._stats.significance import Significance, wilks_tests


def second_view(y: Any, Y: Any) -> Any:
    """It goes by scikit-learn's name or by the textbook's."""
    if y is not None and Y is not None:
        raise TypeError("Y is another name for y: pass only one of them.")
    return Y if y is None else y


def as_columns(Y: Any) -> Any:
    """A single column may be given as a vector."""
    if type(Y) is np.ndarray and Y.ndim == 2:
        return Y
    if Y is None:
        raise ValueError("CCA requires y to be passed, but the target y is None.")
    if hasattr(Y, "__array__") and not hasattr(Y, "shape"):
        Y = np.asarray(Y)
    is_numbers = isinstance(Y, list | tuple) and bool(Y) and _checks.is_number(Y[0])
    is_vector = len(getattr(Y, "shape", ())) == 1 and not is_sparse(Y)
    if is_vector and hasattr(Y, "iloc"):
        return Y.to_frame(name=0)  # which keeps a pandas index
    return np.asarray(Y)[:, None] if is_numbers or is_vector else Y


def open_views(
    X: Any,
    Y: Any,
    context: Context,
    may_be_empty: bool = False,
    marks: Sequence[tuple[str, ...]] = ((), ()),
) -> tuple[Table, Table]:
    x = open_table(X, context, "X", may_be_empty, marks=marks[0])
    y = open_table(as_columns(Y), context, "Y", may_be_empty, marks=marks[1])
    require_paired(x, y)
    return x, y


def open_confounds(
    given: Any,
    context: Context,
    views: Sequence[Table],
    names: Array | None = None,
    marks: tuple[str, ...] = (),
) -> Table:
    table = open_table(as_columns(given), context, "confounds", names=names, marks=marks)
    for view in views:
        require_paired(view, table)
    return table


def checked_ridges(ridge: Any) -> tuple[float, float]:
    pair = ridge if isinstance(ridge, list | tuple | np.ndarray) else (ridge, ridge)
    if len(pair) != 2:
        raise ValueError(f"ridge must be a number or a pair of numbers, not {ridge!r}.")
    for own in pair:
        if not (_checks.is_number(own) and own >= 0):
            raise ValueError(f"ridge must be a number that is at least 0, or inf, not {own!r}.")
    return float(pair[0]), float(pair[1])


def checked_pair_count(n_components: Any, x: Table, y: Table) -> int:
    if _checks.integer("n_components", n_components) > min(x.shape[1], y.shape[1]):
        raise ValueError(
            f"n_components={n_components} is more than the views allow: X has {x.shape[1]} "
            f"feature(s), and Y has {y.shape[1]}."
        )
    return int(n_components)


def _loadings(weights: Array, covariances: Array, variances: Array, split: int) -> Array:
    """Each column's correlation with its own view's scores."""
    score_variances = np.add.reduceat(weights * covariances, [0, split]).clip(0)
    deviations = np.sqrt(score_variances).repeat([split, len(weights) - split], axis=0)
    spreads = np.sqrt(variances)[:, None] * deviations
    return np.divide(covariances, spreads, out=np.zeros_like(spreads), where=spreads > 0)


def _sensitivity(weights: Array, covariances: Array, variances: Array, values: Array) -> float:
    """The most that a relative error of 1 in every weight adds to a residual."""
    moved = norms(np.sqrt(variances)[:, None] * weights) * math.sqrt(variances.sum())
    sizes = norms(covariances) * values
    return float((moved[sizes > 0] / sizes[sizes > 0]).max(initial=0))


def pair_attributes(fitted: FittedPair, split: int, precision: Dtype, run: Run) -> dict[str, Any]:
    """A model's attributes, with the verdict on its weights as they are returned."""
    found, (mean, scale, variances), total_weight = fitted[:3]
    pairs, unit = found.pairs, math.prod(found.units)
    units = np.array(found.units).repeat([split, len(mean) - split])[:, None]
    weights, covariances = pairs.vectors * units, found.covariances * units
    signs = signs_of(weights[:split].T, run.tol)
    weights, covariances = weights * signs + 0.0, covariances * signs  # -0.0 + 0.0 is 0.0
    loadings = _loadings(weights, covariances, variances, split)
    direction = weights[:, 0] / (np.hypot.reduce(weights[:, 0]) or 1)
    if precision == FLOAT32:
        # Weights that cancel need more digits than the data has. Rounding errs by eps / 4, on average.
        added = _sensitivity(weights, covariances, variances, pairs.values) * EPS[FLOAT32] / 4
        residuals = zip(pairs.errors.tolist(), pairs.values.tolist(), strict=True)
        spent = max(error / value if value else 0 for error, value in residuals)
        if added + (spent if spent < run.tol else 0) < run.tol:
            weights = weights.astype(precision)
            pairs = pairs._replace(errors=pairs.errors + added * pairs.values)
        loadings = loadings.astype(precision)
    return {
        "report_": run.report(pairs, quietly=not pairs.is_measured),
        "correlations_": pairs.values * unit,
        "all_correlations_": None if found.spectrum is None else found.spectrum * unit,
        "n_components_": len(pairs.values),
        "ranks_": found.ranks,
        "direction_": direction,
        "total_weight_": total_weight,
        "x_weights_": weights[:split],
        "y_weights_": weights[split:],
        "x_loadings_": loadings[:split],
        "y_loadings_": loadings[split:],
        "x_mean_": mean[:split],
        "y_mean_": mean[split:],
        "x_scale_": scale[:split],
        "y_scale_": scale[split:],
    }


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
    n_samples_: int
    total_weight_: float
    n_targets_in_: int
    target_names_in_: Array
    target_marks_in_: tuple[str, ...] = ()
    _target_variants: Array | None = None
    _effective_rows: float | None = None  # of a weighted fit
    _both_have_gaps: bool = False
    # These are set by a fit with confounds.
    confound_mean_: Array | None = None
    confound_names_in_: Array | None = None
    confound_marks_in_: tuple[str, ...] = ()
    confound_rank_: int = 0
    x_confound_effects_: Array | None = None
    y_confound_effects_: Array | None = None

    def _publish_pairs(
        self, attributes: dict[str, Any], x: Table, y: Table, *others: Table
    ) -> None:
        attributes["n_targets_in_"] = y.shape[1]
        if y.schema.names is not None:
            attributes["target_names_in_"] = y.schema.names
        if y.schema.variants is not None:
            attributes["_target_variants"] = y.schema.variants
        if y.schema.missing_marks:
            attributes["target_marks_in_"] = y.schema.missing_marks
        self._publish(attributes, x, y, *others)

    def _after_loading(self) -> None:
        k, dx, dy = self.n_components_, self.n_features_in_, self.n_targets_in_
        require_shapes(self, x_weights_=(dx, k), x_mean_=(dx,), x_scale_=(dx,), correlations_=(k,))
        require_shapes(self, y_weights_=(dy, k), y_mean_=(dy,), y_scale_=(dy,))
        if self.confound_mean_ is not None:
            q = len(self.confound_mean_)
            require_shapes(self, x_confound_effects_=(q, dx), y_confound_effects_=(q, dy))

    def _check_targets(self, y: Table) -> None:
        check_features(self, y, self.n_targets_in_, vars(self).get("target_names_in_"))

    def _open_fitted(self, X: Any, context: Context) -> Table:
        self._require_fitted()
        names = vars(self).get("feature_names_in_")
        x = open_table(X, context, names=names, marks=self.missing_marks_in_, layer=self.layer_in_)
        x = as_fitted(x, names, X, self._variants)
        self._check_features(x)
        return x

    def _open_fitted_views(self, X: Any, Y: Any, context: Context) -> tuple[Table, Table]:
        x = self._open_fitted(X, context)
        names = vars(self).get("target_names_in_")
        y = open_table(as_columns(Y), context, "Y", names=names, marks=self.target_marks_in_)
        y = as_fitted(y, names, Y, self._target_variants)
        require_paired(x, y)
        self._check_targets(y)
        return x, y

    def _open_fitted_confounds(self, given: Any, context: Context, *views: Table) -> Table | None:
        if (given is None) != (self.confound_mean_ is None):
            cause = "was fitted with confounds, so it needs the rows' own {confounds}"
            cause = cause if given is None else "was fitted without {confounds}"
            raise InputError(Wording(f"This model {cause}.", confounds=...), kind="mismatch")
        if self.confound_mean_ is None:
            return None
        table = open_confounds(
            given, context, views, self.confound_names_in_, self.confound_marks_in_
        )
        check_features(self, table, len(self.confound_mean_), self.confound_names_in_)
        return table

    def _scores(
        self, side: str, table: Table, confounds: Table | None, context: Context, out: Any = None
    ) -> Any:
        """Of the view "x" or "y"."""
        parts = "mean", "scale", "weights", "confound_effects"
        mean, scale, weights, effects = (getattr(self, f"{side}_{part}_") for part in parts)
        explained, missing, dtype = None, missing_code(table, self.missing), None
        if confounds is not None:
            values = to_dense(confounds.read(0, 0, confounds.shape[0])).astype(FLOAT64, order="C")
            if not _core.all_finite(values):
                refuse_non_finite(confounds, None, context)
            explained = LowRank(values - self.confound_mean_, effects.T)
            if missing is not None:
                dtype = None if isinstance(out, np.ndarray) else precision_for(table.dtype)
                table, missing = imputed_for_scores(table, missing, mean, explained), None
        projection = Projection(
            Scaling(mean, scale, mean),
            weights.T,
            np.ones(weights.shape[1]),
            missing=missing,
            names=self.get_feature_names_out,
            is_delicate=True,
            explained=explained,
            model=(weights, mean, scale),
        )
        return projection.scores(table, context, out, dtype=dtype)

    def transform(
        self, X: Any, y: Any = None, out: Any = None, *, confounds: Any = None, Y: Any = None
    ) -> Any:
        """X's canonical scores, n x k; or, given y too, both views' scores as a pair.

        `out` is as for `PCA.transform`, and is a pair if y is given. A model that was fitted with
        `confounds` needs those of these rows, and takes off the effects that it found then.
        """
        context, Y = Context(self.n_threads, self.memory), second_view(y, Y)
        if Y is None:
            x = self._open_fitted(to_be_scored(X, out), context)
            confounds = self._open_fitted_confounds(confounds, context, x)
            scores = self._scores("x", x, confounds, context, out)
            return self._as_output(scores, X) if out is None else scores
        if out is not None and not (isinstance(out, list | tuple) and len(out) == 2):
            raise ValueError("With two views, out must be a pair.")
        x_out, y_out = out or (None, None)
        x, y = self._open_fitted_views(to_be_scored(X, x_out), to_be_scored(Y, y_out), context)
        confounds = self._open_fitted_confounds(confounds, context, x, y)
        if paths := [path for path in out or () if isinstance(path, str | os.PathLike)]:
            from rgdfast._io.write.outputs import Outputs

            Outputs(context.inputs).check(*paths)  # both, before either is written
        first = self._scores("x", x, confounds, context, x_out)
        second = self._scores("y", y, confounds, context, y_out)
        return (first, second) if out else (self._as_output(first, X), self._as_output(second, Y))

    def fit_transform(self, X: Any, y: Any = None, *, Y: Any = None, **options: Any) -> Any:
        """`fit`, then both views' scores."""
        y = second_view(y, Y)
        self.fit(X, y, **options)  # type: ignore[attr-defined]
        return self.transform(X, y, confounds=options.get("confounds"))

    def score(self, X: Any, y: Any = None, *, confounds: Any = None, Y: Any = None) -> float:
        """The mean correlation of the two views' scores on these rows."""
        scores = self.transform(X, as_columns(second_view(y, Y)), confounds=confounds)
        first, second = (np.asarray(s, float) - np.asarray(s, float).mean(axis=0) for s in scores)
        spreads = np.sqrt((first * first).sum(axis=0) * (second * second).sum(axis=0))
        return float(((first * second).sum(axis=0) / np.where(spreads > 0, spreads, np.inf)).mean())

    def get_metadata_routing(self) -> Any:
        """A model cannot score rows without their confounds, so it asks for those by default."""
        request = super().get_metadata_routing()
        if "_metadata_request" not in vars(self) and "confounds" in request.fit.requests:
            for method in request.fit, request.transform, request.score:
                method.add_request(param="confounds", alias=True)
        return request

    _get_default_requests = get_metadata_routing  # the name that scikit-learn 1.6's scorers call

    def set_score_request(self, *, confounds: bool | str | None) -> Self:
        """As `set_fit_request`, for `score`."""
        self._metadata_request = self.get_metadata_routing()
        self._metadata_request.score.add_request(param="confounds", alias=confounds)
        return self

    def set_transform_request(self, *, confounds: bool | str | None) -> Self:
        """As `set_fit_request`, for `transform`."""
        self._metadata_request = self.get_metadata_routing()
        self._metadata_request.transform.add_request(param="confounds", alias=confounds)
        return self

    def obstacle_to_wilks(self) -> str:
        """For the library's own callers: why Wilks' tests do not apply, or nothing if they do."""
        if any(checked_ridges(self.ridge)) or self.all_correlations_ is None:
            return (
                "Wilks' tests need the exact solver and no ridge. "
                "CCA.significance(X, Y, permutations=999) needs neither."
            )
        if self._both_have_gaps:
            return (
                "Both views have gaps, and Wilks' tests would count what was filled in as evidence. "
                "Use CCA.significance(X, Y, permutations=999), or fit the complete rows."
            )
        return ""

    def significance(self) -> Significance:
        """Wilks' sequential tests that the correlations from each one on are all zero."""
        self._require_fitted()
        if obstacle := self.obstacle_to_wilks():
            raise ValueError(obstacle)
        assert self.all_correlations_ is not None
        assert self.ranks_ is not None
        rows = min(self.total_weight_, self._effective_rows or math.inf)
        return wilks_tests(self.all_correlations_, self.ranks_, rows - self.confound_rank_)
