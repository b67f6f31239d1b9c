"""An estimator's `normalize`, `log1p`, `features` and `clip`: checked, and applied with its model."""

from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._api.matching import Match
from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._errors import InputError, Wording
from rgdfast._io.selecting import positions
from rgdfast._operators.projection import Projection
from rgdfast._prepare.transformed import transformed
from rgdfast._prepare.transforms import Limits, Transforms
from rgdfast._runtime.context import Context


def checked_transforms(
    table: Table, normalize: Any, log1p: Any, features: Any, missing: float | None
) -> Transforms:
    chosen = None if features is None else _chosen_features(table, features)
    return Transforms(missing, _checked_normalize(normalize), _checks.flag("log1p", log1p), chosen)


def _checked_normalize(normalize: Any) -> str | float | None:
    if normalize is None or (isinstance(normalize, str) and normalize == "l2"):
        return normalize
    if _checks.is_number(normalize) and 0 < normalize < np.inf:
        return float(normalize)
    cause = "{normalize} must be 'l2' or a positive sum for each row, not {!r}."
    raise InputError(Wording(cause, normalize, normalize=...), kind="setting")


def _chosen_features(table: Table, features: Any) -> Array:
    given = np.arange(table.shape[1])[positions(table, 1, features, "features")]
    chosen, counts = np.unique(given, return_counts=True)
    if len(chosen) < len(given):
        cause = (
            "{features} has column {} more than once. Is it a mask of 0s and 1s, not of booleans?"
        )
        raise InputError(Wording(cause, chosen[counts.argmax()], features=...), kind="setting")
    if not len(chosen):
        raise InputError(Wording("{features} chooses nothing.", features=...), kind="setting")
    return chosen


class FittedTransforms(NamedTuple):
    """What a model does to a table before it projects it."""

    normalize: str | float | None
    log1p: bool
    features: Array | None  # positions
    bounds: Array | None  # 2 x d, for clipping

    def needed(self, columns: int) -> Array | None:
        """A mask of the columns that a score depends on. None is all."""
        if self.features is None or self.normalize is not None:
            return None
        return np.isin(np.arange(columns), self.features)

    def matched(self, match: Match) -> "FittedTransforms":
        """For the columns that a table shares with the model, in the table's order."""
        changes_values = self.normalize is not None or self.log1p or self.bounds is not None
        if changes_values and match.flipped.any():
            raise InputError(
                f"{match.flipped.sum():,} variants count the other allele, and cannot be flipped "
                "for a model that normalises, takes logarithms or clips.",
                kind="mismatch",
            )
        features, bounds = self.features, self.bounds
        return self._replace(
            features=None if features is None else np.flatnonzero(np.isin(match.fitted, features)),
            bounds=None if bounds is None else bounds[:, match.fitted],
        )

    def applied(
        self, table: Table, whole: Projection, context: Context
    ) -> tuple[Table, Projection]:
        """The transformed table, and the projection that gives its scores."""
        steps = Transforms(
            whole.missing, _checked_normalize(self.normalize), self.log1p, self.features
        )
        if self.features is not None and not len(self.features):
            raise InputError(f"{table.label} has none of the model's features.", kind="mismatch")
        if self.bounds is not None:
            centre, bounds, scale = map(steps.chosen, (whole.mean, self.bounds, whole.scale))
            steps = steps._replace(limits=Limits.about(centre, bounds, 1 / scale, table.is_sparse))
        return transformed(table, steps, context), projection_after(steps, whole)


def projection_after(steps: Transforms, whole: Projection) -> Projection:
    """From a projection of all columns in their own units, one of what the steps give."""
    if steps.is_identity:
        return whole
    mean, scale, axes = map(steps.chosen, (whole.mean, whole.scale, whole.axes))
    fill = None if whole.fill is None else steps.chosen(whole.fill)
    if (limits := steps.limits) is not None:
        mean, scale = (mean - limits.pivot) * limits.factor, np.ones(len(scale))
        fill = None if fill is None else limits.applied(fill)
    return whole._replace(mean=mean, scale=scale, axes=axes, fill=fill, missing=steps.missing_after)
