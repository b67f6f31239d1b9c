"""The last stage, which is never run by itself: it compiles to the tile loader's recipe.

A fit's `Standardised` learns it from the solver's own first pass.
"""

from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._data.variants import PLOIDY
from rgdfast._prepare.match import Match
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._prepare.sweep import Sweep, widened


class Scaling(NamedTuple):
    """z = (x - mean) / scale, where a missing x stands for `fill`."""

    mean: Array
    scale: Array
    fill: Array

    def for_columns(self, match: Match) -> "Scaling":
        """With x' = 2 - x, a flipped variant's (x - mean) / scale is (x' - (2 - mean)) / -scale."""
        mean, scale, fill = (vector[match.fitted] for vector in self)
        flipped = match.flipped
        return Scaling(
            np.where(flipped, PLOIDY - mean, mean),
            np.where(flipped, -scale, scale),
            np.where(flipped, PLOIDY - fill, fill),
        )

    def after(self, taken: Sweep) -> "Scaling":
        """From all columns in their own units, to the columns and units that these steps give."""
        mean, scale, fill = self
        if (features := taken.features) is not None:
            mean, scale, fill = mean[features], scale[features], fill[features]
        if (cut := taken.cut) is None:
            return Scaling(mean, scale, fill)
        fill = np.minimum(np.maximum(fill, cut.lower), cut.upper)
        mean, fill = (mean - cut.pivot) / cut.scale, (fill - cut.pivot) / cut.scale
        return Scaling(mean, scale / cut.scale, fill)

    def before(self, taken: Sweep, columns: int) -> "Scaling":
        """The reverse of `after`. The columns that were left out get mean 0 and scale 1."""
        mean, scale, fill = self
        if (cut := taken.cut) is not None:
            mean, scale = cut.pivot + mean * cut.scale, scale * cut.scale
        if taken.fill is not None:
            fill = taken.fill
        return Scaling(
            widened(mean, taken.features, columns),
            widened(scale, taken.features, columns, 1),
            widened(fill, taken.features, columns),
        )

    def centring(self, missing: float | None, precision: Dtype, is_sparse: bool) -> Preprocess:
        """Without the scales, which a product folds into its other factor."""
        fill = None if missing is None else self.fill
        return Preprocess.about(self.mean, precision, is_sparse, fill, missing=missing)
