"""`PCA` and `TruncatedSVD`, which see all of the rows at once."""

from typing import Any, Self

import numpy as np

from rgdfast._api import pca
from rgdfast._checks import Array
from rgdfast._io.opening import is_sparse, open_table
from rgdfast._prepare.options import Options
from rgdfast._prepare.standardised import Standardised
from rgdfast._rounding import DEFAULT_TOL
from rgdfast._runtime.context import Context
from rgdfast._stats.dimension import likeliest_dimension
from rgdfast.decomposition._adapter import SPECTRUM, checked, scores, theirs, transform

DIRECT_SOLVERS = ("full", "covariance_eigh")
LOOSEST_TOL = 0.1  # ARPACK takes any tolerance, but a residual near 1 says nothing


def _fitted(estimator: Any, X: Any, wanted: Any, solver: str, center: bool) -> pca.PCA:
    """As in scikit-learn, only "arpack" reads `tol`."""
    is_loose = solver == "arpack" and estimator.tol > 0
    return pca.PCA(
        wanted,
        center=center,
        solver="exact" if solver in DIRECT_SOLVERS else "auto",
        tol=min(estimator.tol, LOOSEST_TOL) if is_loose else DEFAULT_TOL[X.dtype],
        random_state=0 if estimator.random_state is None else estimator.random_state,
        progress=False,
    ).fit(X)


class PCA(theirs.PCA):  # type: ignore[misc]
    """`sklearn.decomposition.PCA`, with the same parameters and attributes, and a `report_`.

    Every `svd_solver` gives an answer that is right to `report_.tol`. `copy`, `iterated_power`,
    `n_oversamples` and `power_iteration_normalizer` have no effect.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the components of X."""
        self._find_components(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `transform`."""
        return scores(self, self._find_components(X))

    def transform(self, X: Any) -> Array:
        """The scores of X's rows."""
        return transform(self, X)

    def _find_components(self, X: Any) -> Any:
        """Returns X, as it was checked."""
        self._validate_params()
        with checked(self, X, reset=True) as X:
            wanted = self._wanted(X)
            # "mle" needs every variance, and even 0 components need a fit for the total.
            fitted = None if wanted == "mle" else wanted or 1
            model = _fitted(self, X, fitted, self.svd_solver, center=True)
        variances, k = model.explained_variance_, model.n_components_
        noise = model.noise_variance_
        if wanted in ("mle", 0):
            k = likeliest_dimension(variances, X.shape[0]) if wanted else 0
            left_out = variances[k:].sum() + noise * (min(X.shape) - len(variances))
            noise = left_out / max(min(X.shape) - k, 1)
        for name in SPECTRUM:
            setattr(self, name, getattr(model, name)[:k].astype(X.dtype))
        self.mean_, self.noise_variance_ = model.mean_.astype(X.dtype), X.dtype.type(noise)
        self.n_components_, self.n_samples_, self.report_ = k, X.shape[0], model.report_
        return X

    def _wanted(self, X: Any) -> Any:
        if self.n_components == "mle" and X.shape[0] < X.shape[1]:
            raise ValueError(
                f"n_components='mle' needs at least as many samples as features, not {X.shape}."
            )
        if self.n_components is not None:
            return self.n_components
        # ARPACK cannot find the last component, so scikit-learn's default leaves it out.
        by_arpack = self.svd_solver == "arpack" or (self.svd_solver == "auto" and is_sparse(X))
        return max(min(X.shape) - by_arpack, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags


class TruncatedSVD(theirs.TruncatedSVD):  # type: ignore[misc]
    """`sklearn.decomposition.TruncatedSVD`, with the same parameters and attributes, and a `report_`.

    Either `algorithm` gives an answer that is right to `report_.tol`. `n_iter`, `n_oversamples` and
    `power_iteration_normalizer` have no effect.
    """

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Finds the components of X, and gives its scores."""
        self._validate_params()
        with checked(self, X, reset=True) as X:
            if self.n_components > X.shape[1]:
                raise ValueError(
                    f"n_components={self.n_components} is more than the {X.shape[1]} feature(s) of X."
                )
            model = _fitted(
                self, X, min(self.n_components, X.shape[0]), self.algorithm, center=False
            )
        self.singular_values_ = model.singular_values_.astype(X.dtype)
        self.components_, self.report_ = model.components_, model.report_
        projected = scores(self, X)

        # The variances are about the means, although the components are not.
        context = Context()
        data = Standardised(open_table(X, context), Options(), X.dtype, context)
        total = np.square(data.measure().deviation).sum()
        variances = np.var(projected, axis=0, dtype=np.float64)
        self.explained_variance_ = variances.astype(X.dtype)
        self.explained_variance_ratio_ = (variances / (total or 1)).astype(X.dtype)
        return projected

    def transform(self, X: Any) -> Array:
        """The scores of X's rows."""
        return transform(self, X)
