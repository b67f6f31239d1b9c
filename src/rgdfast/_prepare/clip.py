"""|x - centre| / scale <= limit, which for the stored values is a cut at two bounds."""

from dataclasses import dataclass

import numpy as np

from rgdfast._checks import Array
from rgdfast._prepare.match import Match
from rgdfast._prepare.stage import Stage, Staged
from rgdfast._prepare.sweep import Cut, chosen, widened


@dataclass(frozen=True)
class Clip(Stage):
    limit: float

    learns = True

    def fitted_and_applied(self, data: Staged) -> tuple[Stage, Staged]:
        """The fitted rows' gaps are filled first, since the means will move."""
        data = data.held()
        statistics, features, size = data.statistics, data.taken.features, data.raw.shape[1]
        statistics.require_samples()
        columns, centre, scale = statistics.measure(), statistics.centre, statistics.scale
        reach = self.limit * scale
        if data.options.scale:  # a constant column is cut to one value, so its rounding goes
            reach[statistics.preprocess.factor == 0] = 0
        lower = widened(centre - reach, features, size, -np.inf)
        upper = widened(centre + reach, features, size, np.inf)
        fitted = Bounds(
            np.array([lower, upper]),
            widened(centre, features, size),
            widened(scale, features, size, 1),
        )

        # Taking off the pivot leaves the rounding as large as it was, in smaller values.
        cut = fitted.cut_for(data)
        size_after = np.hypot(columns.mean_less(cut.pivot), columns.deviation)
        growth = np.divide(columns.size, size_after, out=np.ones(len(scale)), where=size_after > 0)
        data = data.then(fill=columns.mean, cut=cut._replace(growth=growth))
        return fitted, data.changed(options=data.options._replace(scale=False), uncut=columns)


@dataclass(frozen=True, eq=False)
class Bounds(Stage):
    bounds: Array  # 2 x d
    centre: Array
    scale: Array

    saved_as = "bounds"

    def cut_for(self, data: Staged) -> Cut:
        """A sparse table's pivot is what a zero is cut to, so that zeros stay."""
        features = data.taken.features
        lower, upper = chosen(self.bounds, features)
        pivot = np.clip(0, lower, upper) if data.base.is_sparse else chosen(self.centre, features)
        return Cut(lower, upper, pivot, chosen(self.scale, features))

    def applied(self, data: Staged) -> Staged:
        return data.then(cut=self.cut_for(data))

    def for_columns(self, match: Match) -> "Bounds":
        super().for_columns(match)
        fitted = match.fitted
        return Bounds(self.bounds[:, fitted], self.centre[fitted], self.scale[fitted])

    def attributes(self) -> dict[str, Array]:
        return {"clip_bounds_": self.bounds}
