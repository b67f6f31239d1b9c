"""What the adapters share: scikit-learn's checks of the input, and our products with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._errors import InputError
from rgdfast._io.opening import open_table
from rgdfast._operators.projection import Projection
from rgdfast._prepare.scaling import Scaling
from rgdfast._runtime.context import Context

theirs = _checks.optional("sklearn.decomposition", "sklearn")
validation = _checks.optional("sklearn.utils.validation", "sklearn")

SPECTRUM = ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_")


@contextmanager
def checked(estimator: Any, X: Any, reset: bool, dtype: Any = (FLOAT64, FLOAT32)) -> Iterator[Any]:
    """X as scikit-learn takes it. Our passes notice NaN, so its search runs only to word the error."""
    X = validation.validate_data(
        estimator,
        X,
        reset=reset,
        dtype=dtype,
        accept_sparse=("csr", "csc"),
        ensure_all_finite=False,
    )
    try:
        yield X
    except InputError as error:
        if error.kind == "not finite":
            validation.assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
        raise


def transform(estimator: Any, X: Any) -> Array:
    validation.check_is_fitted(estimator)
    is_narrow = estimator.components_.dtype == FLOAT32
    with checked(estimator, X, False, (FLOAT64, FLOAT32) if is_narrow else FLOAT64) as X:
        return scores(estimator, X)


def scores(estimator: Any, X: Any) -> Array:
    """Of checked rows. They follow any change to the estimator's attributes."""
    axes, size = estimator.components_, X.shape[1]
    if not len(axes):
        return np.empty((X.shape[0], 0), X.dtype)
    gains = None
    if isinstance(estimator, theirs.TruncatedSVD):
        mean, variances = np.zeros(size), np.square(estimator.singular_values_, dtype=FLOAT64)
    else:
        mean = np.asarray(estimator.mean_, FLOAT64)
        variances = np.asarray(estimator.explained_variance_, FLOAT64)
        if estimator.whiten:
            gains = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    context = Context()
    projection = Projection(
        Scaling(mean, np.ones(size), mean), np.ascontiguousarray(axes), variances, gains
    )
    return projection.scores(open_table(X, context), context)
