"""What a fitted PCA can do, however it was fitted."""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._api.base import Estimator, require_shapes
from rgdfast._api.matching import Match, is_matched_by_name, match_columns
from rgdfast._api.transforming import FittedTransforms
from rgdfast._checks import EPS, FLOAT64, Array, Dtype, flag
from rgdfast._data.table import Table
from rgdfast._io.opening import open_table
from rgdfast._methods.verdict import Estimate, Report
from rgdfast._operators.projection import Projection
from rgdfast._passes.counts import require_counts
from rgdfast._prepare.options import missing_code
from rgdfast._prepare.transforms import Transforms
from rgdfast._rounding import TINY, precision_to_store, sign_slack
from rgdfast._runtime.context import Context


class Fit(NamedTuple):
    """Everything that a fit finds, under the names of its attributes."""

    components_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    singular_values_: Array
    noise_variance_: float
    mean_: Array
    scale_: Array
    fill_: Array
    n_components_: int
    n_samples_: int
    rank_: int
    report_: Report

    @classmethod
    def of(
        cls,
        found: Estimate,
        report: Report,
        total: float,
        rows: int,
        count: float,
        columns: tuple[Array, Array, Array],
        precision: Dtype,
    ) -> "Fit":
        """From shares of the `total` variance, of `rows` that stand for `count` samples.

        `columns` are the means, the scales and the fills.
        """
        precision = precision_to_store(found.values, found.vectors, precision)
        components = _core.transposed(found.vectors, precision)
        _core.orient(components, sign_slack(report.tol))
        shares, (k, size) = found.values.tolist(), components.shape
        variances, left_out = found.values * total, min(rows, size) - k
        rest = max(0.0, 1 - math.fsum(shares)) * total if shares[-1] else 0.0
        spectrum = variances, found.values, np.sqrt(variances) * math.sqrt(count - 1)
        noise = rest / left_out if left_out > 0 else 0.0
        return cls(components, *spectrum, noise, *columns, k, rows, k - shares.count(0), report)

    def widened(self, steps: Transforms, columns: int) -> "Fit":
        """From the chosen features to all columns. The others get no loadings."""
        if steps.features is None:
            return self
        return self._replace(
            components_=steps.widened(self.components_, columns),
            mean_=steps.widened(self.mean_, columns),
            scale_=steps.widened(self.scale_, columns, 1),
            fill_=steps.widened(self.fill_, columns),
        )


class Scoring(NamedTuple):
    """A table to be scored, and the model as it applies to that table's columns."""

    table: Table
    projection: Projection
    context: Context
    match: Match | None  # None if the columns are the fitted ones as they stand
    left_vectors: Array | None = None  # the scores at length 1, if a fit found them on its way


class PrincipalComponents(Estimator):
    whiten: bool
    n_threads: int | None
    memory: int | str | None = None
    missing: float | None = None
    normalize: str | float | None = None
    log1p: bool = False

    components_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    singular_values_: Array
    noise_variance_: float
    mean_: Array
    scale_: Array
    rank_: int
    n_samples_: int
    fill_: Array
    report_: Report
    features_: Array | None = None
    clip_bounds_: Array | None = None

    def _after_loading(self) -> None:
        k, d = self.n_components_, self.n_features_in_
        require_shapes(self, components_=(k, d), explained_variance_=(k,), mean_=(d,), scale_=(d,))
        if self.clip_bounds_ is not None:
            require_shapes(self, clip_bounds_=(2, d))
        if self.features_ is not None and not np.isin(self.features_, np.arange(d)).all():
            raise ValueError(f"features_ are not positions below {d}")

    def scoring(self, X: Any, least_squares: bool = False) -> Scoring:
        """Opens X and lines the model up with its columns, for the library's own callers."""
        self._require_fitted()
        context = Context(self.n_threads, self.memory)
        names = vars(self).get("feature_names_in_")
        table = open_table(X, context, names=names, scoring=True, marks=self.missing_marks_in_)
        steps = FittedTransforms(self.normalize, self.log1p, self.features_, self.clip_bounds_)
        match = None
        if least_squares or is_matched_by_name(X):
            match = match_columns(names, table, steps.needed(self.n_features_in_))
        if match is None:
            self._check_features(table)
        elif not (least_squares and len(match.given)):
            match.require_all(table)
        projection = self.projection(table)
        if least_squares:
            may_hold_nan = projection.missing is None and table.dtype.kind == "f"
            missing = math.nan if may_hold_nan else projection.missing
            projection = projection._replace(missing=missing, least_squares=True)
        if match is not None:
            table, projection = match.table(table), match.projection(projection)
            steps = steps.matched(match)
        if vars(self).get("scale") == "binomial":
            counts, unclipped = steps._replace(bounds=None).applied(table, projection, context)
            require_counts(counts, unclipped.missing, context)
        return Scoring(*steps.applied(table, projection, context), context, match)

    def projection(self, table: Table | None = None) -> Projection:
        """For the fitted columns, transformed already. Built anew, to follow changed attributes."""
        variances, gains = self.explained_variance_, None
        if self.whiten:
            gains = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        missing = None if table is None else missing_code(table, self.missing)
        fill = None if missing is None else self.fill_
        return Projection(
            self.mean_,
            self.scale_,
            self.components_,
            variances,
            gains,
            missing,
            fill,
            self.get_feature_names_out,
        )

    def transform(
        self,
        X: Any,
        out: Any = None,
        *,
        carry: Any = None,
        dtype: Any = None,
        least_squares: bool = False,
    ) -> Any:
        """The scores of X's rows, n x k: float32 for float32 and narrower data, else float64.

        Parameters
        ----------
        X : n x d data, in any storage that `fit` takes
            Files and AnnData are matched to the fitted columns by name, and a variant whose
            alleles are swapped is flipped. For a Dask array, the scores are a lazy Dask array.
        out : n x k float array, a .npy, .csv, .tsv or .parquet path, or "folder/", optional
            Receives the scores, and is returned. A folder gets a Parquet file for each shard.
            A file appears only once it is complete.
        carry : names, optional
            X's columns to write beside the scores. By default, the labels of a file's rows.
        dtype : "float16", "float32" or "float64", optional
            Of the scores.
        least_squares : bool
            Whether to fit each row's scores to the values that it has, so that absent columns,
            missing values and NaN do not shrink them. These scores are never lazy.
        """
        table, projection, context, *_ = self.scoring(X, flag("least_squares", least_squares))
        scores = projection.scores(table, context, out, carry, dtype)
        return self._as_output(scores, X) if out is None else scores

    def inverse_transform(self, X: Any) -> Array:
        """The rows, in the original units, that have the scores X.

        `log1p` is undone. `normalize` and `clip` cannot be, so the rows are normalised and clipped.
        """
        self._require_all_columns("inverse_transform")
        context = Context(self.n_threads, self.memory)
        scores = open_table(X, context)
        if scores.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {scores.shape[1]} columns, for {len(self.components_)} components."
            )
        rows = self.projection().reconstruct(scores, context)
        return np.expm1(rows, out=rows) if self.log1p else rows

    def _require_all_columns(self, method: str) -> None:
        self._require_fitted()
        if self.features_ is not None and len(self.features_) < self.n_features_in_:
            raise ValueError(
                f"{method} needs a model of every column, but this one has {len(self.features_)} "
                f"features of {self.n_features_in_}. Their loadings are components_[:, features_]."
            )

    # Probabilistic PCA (Tipping and Bishop, 1999): the components' variances along them, and
    # `noise_variance_` in every other direction.

    def _model_variances(self) -> tuple[Array, float]:
        """Kept above zero, so that a singular model gives finite densities."""
        least = EPS[FLOAT64] ** 2 * self.explained_variance_[0] or TINY
        noise = max(self.noise_variance_, least)
        return np.maximum(self.explained_variance_, noise), noise

    def _model_matrix(self, along: Array, across: float, scale: Array) -> Array:
        axes = self.components_.astype(FLOAT64)
        if len(axes) == len(scale):
            across = 0.0
        matrix = _core.matmul(axes.T * (along - across), axes)
        matrix[np.diag_indices_from(matrix)] += across
        return matrix * np.outer(scale, scale)

    def get_covariance(self) -> Array:
        """The model's d x d covariance, in the data's units after `normalize` and `log1p`."""
        self._require_all_columns("get_covariance")
        return self._model_matrix(*self._model_variances(), self.scale_)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`."""
        self._require_all_columns("get_precision")
        along, across = self._model_variances()
        return self._model_matrix(1 / along, 1 / across, 1 / self.scale_)

    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood under the model: that of its features, once transformed."""
        table, projection, context, *_ = self.scoring(X)
        variances, noise = self._model_variances()
        along, across = projection.distances(table, variances, context)
        others = table.shape[1] - len(variances)
        if others:
            along += across / noise + others * math.log(noise)
        volume = np.log(variances).sum() + 2 * np.log(self.scale_).sum()
        return -(along + volume + table.shape[1] * math.log(2 * math.pi)) / 2

    def score(self, X: Any, y: Any = None) -> float:
        """The rows' mean log-likelihood under the model."""
        return float(self.score_samples(X).mean())
