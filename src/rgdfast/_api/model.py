"""What a fitted PCA can do, however it was fitted."""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._api.base import Estimator, require_shapes
from rgdfast._checks import EPS, FLOAT64, Array, Dtype, flag
from rgdfast._data.table import Table
from rgdfast._io.opening import carrying, open_table
from rgdfast._methods.verdict import Estimate, Report
from rgdfast._operators.least_squares import least_share, require_enough_columns
from rgdfast._operators.projection import Projection
from rgdfast._passes.counts import require_counts
from rgdfast._prepare import pipeline
from rgdfast._prepare.clip import Bounds
from rgdfast._prepare.match import Match, is_matched_by_name, match_columns
from rgdfast._prepare.options import Options, missing_code
from rgdfast._prepare.pipeline import Pipeline
from rgdfast._prepare.scaling import Scaling
from rgdfast._prepare.stage import NO_STEPS, Staged
from rgdfast._prepare.sweep import chosen, widened
from rgdfast._rounding import TINY, orient, precision_to_store
from rgdfast._runtime.context import Context
from rgdfast._stats.shrinkage import expected_shrinkage


def component_attributes(
    found: Estimate,
    report: Report,
    scaling: Scaling,
    *,
    total: float,
    rows: int,
    count: float,
    precision: Dtype,
    features: Array | None = None,
) -> dict[str, Any]:
    """From shares of the `total` variance, of `rows` that stand for `count` samples.

    The scaling has every column. If the vectors have only `features`, the others get no loadings.
    """
    precision = precision_to_store(found.values, found.vectors, precision)
    components = _core.transposed(found.vectors, precision)
    orient(components, report.tol)
    shares, (k, size) = found.values.tolist(), components.shape
    variances, left_out = found.values * total, min(rows, size) - k
    rest = max(0.0, 1 - math.fsum(shares)) * total if shares[-1] else 0.0
    return {
        "components_": widened(components, features, len(scaling.mean)),
        "explained_variance_": variances,
        "explained_variance_ratio_": found.values,
        "singular_values_": np.sqrt(variances) * math.sqrt(count - 1),
        "noise_variance_": rest / left_out if left_out > 0 else 0.0,
        "mean_": scaling.mean,
        "scale_": scaling.scale,
        "fill_": scaling.fill,
        "n_components_": k,
        "n_samples_": rows,
        "rank_": k - shares.count(0),
        "report_": report,
    }


def projection_after(data: Staged, whole: Projection) -> Projection:
    """From a projection of the raw columns, one of what the stages have made of them."""
    if data.taken is NO_STEPS:
        return whole
    scaling, axes = whole.scaling.after(data.taken), chosen(whole.axes, data.taken.features)
    return whole._replace(scaling=scaling, axes=axes, missing=data.options.missing)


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
    empty_columns_: Array | None = None
    _stages: Pipeline = ()

    def _after_loading(self) -> None:
        k, d = self.n_components_, self.n_features_in_
        require_shapes(self, components_=(k, d), explained_variance_=(k,), mean_=(d,), scale_=(d,))
        if self.clip_bounds_ is not None:
            require_shapes(self, clip_bounds_=(2, d))
        if self.features_ is not None and not np.isin(self.features_, np.arange(d)).all():
            raise ValueError(f"features_ are not positions below {d}")

    def scoring(self, X: Any, least_squares: bool | None = None, unshrink: bool = False) -> Scoring:
        """Opens X and lines the model up with its columns, for the library's own callers."""
        self._require_fitted()
        context = Context(self.n_threads, self.memory)
        names = vars(self).get("feature_names_in_")
        marks, layer = self.missing_marks_in_, self.layer_in_
        table = open_table(X, context, names=names, scoring=True, marks=marks, layer=layer)
        stages, match = self._stages, None
        if least_squares or is_matched_by_name(X):
            needed = pipeline.needed_columns(stages) if stages else None
            match = match_columns(names, table, needed, self._variants)
        if match is None:
            self._check_features(table)
        elif not (least_squares and len(match.given)):
            match.require_all(table)
        elif len(match.absent):
            self._require_enough(match, table)
        projection = self.projection(table, least_squares, unshrink)
        if match is not None:
            stages = tuple(stage.for_columns(match) for stage in stages)
            scaling, axes = projection.scaling.for_columns(match), projection.axes[:, match.fitted]
            table, projection = match.table(table), projection._replace(scaling=scaling, axes=axes)
        is_binomial = vars(self).get("scale") == "binomial"
        if not (stages or is_binomial):
            return Scoring(table, projection, context, match)

        raw = Staged(table, Options(missing=projection.missing), context)
        if is_binomial:
            unclipped = tuple(stage for stage in stages if not isinstance(stage, Bounds))
            counts = pipeline.applied(unclipped, raw)
            require_counts(counts.table, counts.options.missing, context)
        data = pipeline.applied(stages, raw)
        return Scoring(data.table, projection_after(data, projection), context, match)

    def _left_out(self) -> tuple[float, int]:
        """The variance that the components leave, and the number of columns that it lies in."""
        columns = self.n_features_in_ if self.features_ is None else len(self.features_)
        directions = min(self.n_samples_, columns) - len(self.explained_variance_)
        return self.noise_variance_ * directions, columns

    def _column_noise(self) -> float:
        rest, columns = self._left_out()
        return rest / max(columns - len(self.explained_variance_), 1)

    def _require_enough(self, match: Match, table: Table) -> None:
        count, needed = len(match.given), len(match.given) + len(match.absent)
        has = f"{table.label} has {count:,} of the {needed:,} fitted columns ({count / needed:.1%})"
        axes = self.components_[:, match.fitted]
        require_enough_columns(axes, self.explained_variance_, self._column_noise(), has)

    def projection(
        self, table: Table | None = None, least_squares: bool | None = None, unshrink: bool = False
    ) -> Projection:
        """The last stage and the axes. Built anew, to follow changed attributes."""
        variances, gains = self.explained_variance_, None
        if self.whiten:
            gains = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        if unshrink:
            rest, columns = self._left_out()
            shrinkage = expected_shrinkage(variances, rest, self.n_samples_, columns)
            gains = (1 if gains is None else gains) / shrinkage
        missing = None if table is None else missing_code(table, self.missing)
        scaling, names = Scaling(self.mean_, self.scale_, self.fill_), self.get_feature_names_out
        model = self.components_, self.mean_, self.scale_, gains
        plain = Projection(scaling, self.components_, variances, gains, missing, names, model=model)
        if table is None:
            return plain
        if least_squares:
            missing = math.nan if missing is None and table.dtype.kind == "f" else missing
            return plain._replace(missing=missing, least_squares=True, is_delicate=True)
        if least_squares is None and table.schema.variants is not None:
            least = least_share(variances, self._column_noise())
            return plain._replace(least_squares=True, least_share=least)
        return plain

    def transform(
        self,
        X: Any,
        out: Any = None,
        *,
        carry: Any = None,
        dtype: Any = None,
        least_squares: bool | None = None,
        unshrink: bool = False,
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
            X's columns to write beside the scores, or those of obs, or "source". By default, the
            labels of a file's rows, with their source if that is needed to tell them apart.
        dtype : "float16", "float32" or "float64", optional
            Of the scores.
        least_squares : bool, optional
            Whether to fit each row's scores to the values that it has, so that absent columns,
            missing values and NaN do not shrink them. These scores are never lazy. By default, that
            is done for a genotype file's missing calls, and absent columns are refused.
        unshrink : bool
            For rows that took no part in the fit: whether to divide each score by its expected
            shrinkage, which is large only where columns far outnumber the fitted rows.
        """
        if least_squares is not None:
            least_squares = flag("least_squares", least_squares)
        scoring = self.scoring(carrying(X, carry), least_squares, flag("unshrink", unshrink))
        table, projection, context, *_ = scoring
        scores = projection.scores(table, context, out, carry, dtype)
        return self._as_output(scores, X) if out is None else scores

    def inverse_transform(self, X: Any) -> Array:
        """The rows, in the original units, that have the scores X.

        `log1p` is undone. `normalize` and `clip` cannot be, so the rows are normalised and clipped.
        A column that had no value in the fit is NaN.
        """
        self._require_all_columns("inverse_transform")
        context = Context(self.n_threads, self.memory)
        scores = open_table(X, context)
        if scores.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {scores.shape[1]} columns, for {len(self.components_)} components."
            )
        rows = self.projection().reconstruct(scores, context)
        for stage in reversed(self._stages):
            rows = stage.undone(rows)
        if self.empty_columns_ is not None:
            rows[:, self.empty_columns_] = np.nan
        return rows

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
        table, projection, context, *_ = self.scoring(X, least_squares=False)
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
