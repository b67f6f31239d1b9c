"""What a fitted PCA can do, however it was fitted."""

import math
from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._estimators.base import Estimator, require_shapes
from rgdfast._operators.preparation import missing_code
from rgdfast._operators.projection import Projection
from rgdfast._runtime.resources import Resources
from rgdfast._sources.opening import open_source
from rgdfast._sources.source import Source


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

    def _set_spectrum(
        self, shares: Array, vectors: Array, total: float, divisor: float, precision: Dtype
    ) -> None:
        """From shares of the `total` variance, and their d x k vectors."""
        self.components_ = _core.transposed(vectors, precision)
        _core.orient(self.components_)
        self.n_components_ = len(shares)
        self.explained_variance_ratio_ = shares
        self.explained_variance_ = shares * total
        self.singular_values_ = np.sqrt(self.explained_variance_) * math.sqrt(divisor)
        left_out = min(self.n_samples_, len(vectors)) - len(shares)
        rest = max(0.0, 1 - math.fsum(shares.tolist())) * total if shares[-1] else 0.0
        self.noise_variance_ = rest / left_out if left_out > 0 else 0.0

    def _after_loading(self) -> None:
        k, d = self.n_components_, self.n_features_in_
        require_shapes(self, components_=(k, d), explained_variance_=(k,), mean_=(d,), scale_=(d,))

    def _open(self, X: Any, label: str = "X") -> Source:
        self._require_fitted()
        return open_source(
            X,
            Resources(self.n_threads, self.memory),
            label,
            as_stored=True,
            names=vars(self).get("feature_names_in_"),
        )

    def _projection(self, source: Source | None = None) -> Projection:
        """Built on each call, so that it follows any change to the attributes."""
        variances, gains = self.explained_variance_, None
        if self.whiten:
            gains = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
        missing = None
        if source is not None:
            self._check_features(source)
            missing = missing_code(source, self.missing)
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

    def transform(self, X: Any, out: Any = None) -> Any:
        """The scores of X's rows, n x k: float32 for float32 and narrower data, else float64.

        Parameters
        ----------
        X : n x d data, in any storage that `fit` takes
            For a Dask array, the scores are a lazy Dask array.
        out : n x k float array, or a path ending in .npy, .csv or .tsv, optional
            Receives the scores, and is returned. A file appears only once it is complete.
        """
        return self._transform(self._open(X), X, out)

    def _transform(self, source: Source, X: Any, out: Any = None) -> Any:
        scores = self._projection(source).scores(source, out)
        return self._as_output(scores, X) if out is None else scores

    def inverse_transform(self, X: Any) -> Array:
        """The rows, in the original units, that have the scores X."""
        self._require_fitted()
        scores = open_source(X, Resources(self.n_threads, self.memory))
        if scores.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {scores.shape[1]} columns, for {len(self.components_)} components."
            )
        return self._projection().reconstruct(scores)

    # Probabilistic PCA (Tipping and Bishop, 1999): the components' variances along them, and
    # `noise_variance_` in every other direction.

    def _model_variances(self) -> tuple[Array, float]:
        """Kept above zero, so that a singular model gives finite densities."""
        least = EPS[FLOAT64] ** 2 * self.explained_variance_[0] or 1e-300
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
        """The model's d x d covariance, in the data's units."""
        self._require_fitted()
        return self._model_matrix(*self._model_variances(), self.scale_)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`."""
        self._require_fitted()
        along, across = self._model_variances()
        return self._model_matrix(1 / along, 1 / across, 1 / self.scale_)

    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood under the model."""
        source = self._open(X)
        variances, noise = self._model_variances()
        along, across = self._projection(source).distances(source, variances)
        others = self.n_features_in_ - len(variances)
        if others:
            along += across / noise + others * math.log(noise)
        volume = np.log(variances).sum() + 2 * np.log(self.scale_).sum()
        return -(along + volume + self.n_features_in_ * math.log(2 * math.pi)) / 2

    def score(self, X: Any, y: Any = None) -> float:
        """The rows' mean log-likelihood under the model."""
        return float(self.score_samples(X).mean())
