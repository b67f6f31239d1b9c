"""The stages that change each row by itself."""

from dataclasses import dataclass

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._prepare.census import take_census
from rgdfast._prepare.match import Match
from rgdfast._prepare.stage import Stage, Staged

# Of a row's sum, that the columns which a query shares with the model have to hold. The others'
# share is known only on average, and its spread between rows goes into the scores.
LEAST_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Normalize(Stage):
    target: str | float  # "l2", or each row's sum
    shares: Array | None = None  # each column's mean share of that sum, if the columns have names

    saved_as = "normalize"

    @classmethod
    def checked(cls, target: str | float) -> "Normalize":
        if isinstance(target, str) and target == "l2":
            return cls(target)
        if _checks.is_number(target) and 0 < float(target) < np.inf:
            return cls(float(target))
        cause = "{normalize} must be 'l2', 'median' or a positive sum for each row, not {!r}."
        raise InputError(Wording(cause, target, normalize=...), kind="setting")

    def fitted_and_applied(self, data: Staged) -> tuple[Stage, Staged]:
        raw = data.raw
        if isinstance(self.target, str) or raw.schema.names is None:
            return self, self.applied(data)
        context = data.context.aside()
        census = take_census(raw, data.options, context, normalize=self.target, may_sample=True)
        if raw.access.axis == 1:
            data = data.changed(sizes=census.sizes)
        return Normalize(self.target, census.shares), self.applied(data)

    def applied(self, data: Staged) -> Staged:
        return data.then(normalize=self.target)

    def for_columns(self, match: Match) -> "Normalize":
        """Where columns are absent, the others are scaled to their own share of the sum."""
        super().for_columns(match)
        if not len(match.absent):
            return self
        absent = f"{len(match.absent):,} absent columns"
        if isinstance(self.target, str):
            raise InputError(
                f"The {absent} count in each row's length, so these rows cannot be scaled alike.",
                "Fit the model on the columns that both have.",
                "mismatch",
            )
        if self.shares is None:
            raise InputError(
                f"The {absent} count in each row's sum, and this model does not know their share.",
                "A PCA that is fitted now does; a stream, or one from an earlier release, does not.",
                "mismatch",
            )
        share = float(self.shares[match.fitted].sum())
        if share < LEAST_SHARE:
            cause = f"The {absent} held {1 - share:.0%} of the fitted rows' sums"
            raise InputError(f"{cause}, so these rows cannot be normalised alike.", kind="mismatch")
        return Normalize(self.target * share)

    def needs(self, wanted: Array | None) -> None:
        """Every column counts in a row's size."""


@dataclass(frozen=True)
class Median(Stage):
    """Is fitted to a `Normalize`, whose target is the median of the nonzero rows' sums."""

    batch: str | None = None  # of the `VariableGenes` that is to share its pass

    learns = True

    def __repr__(self) -> str:
        return "normalize='median'"

    def fitted_and_applied(self, data: Staged) -> tuple[Stage, Staged]:
        census = take_census(data.raw, data.options, data.context, normalize=1.0, batch=self.batch)
        sizes, weights = census.sizes, data.options.weights
        weights = (sizes > 0) * (1.0 if weights is None else weights)
        if not weights.any():
            cause = "{normalize} needs counts, but no row of {} has a positive sum."
            raise InputError(Wording(cause, data.raw.label, normalize="median"))
        shares = None if data.raw.schema.names is None else census.shares
        fitted = Normalize(_median(sizes[weights > 0], weights[weights > 0]), shares)
        return fitted, fitted.applied(data.changed(census=census, sizes=sizes))


def _median(values: Array, weights: Array) -> float:
    """As if each value were repeated by its weight: the mean of the middle two, if there are two."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    middle = [below.searchsorted(below[-1] / 2, side) for side in ("left", "right")]
    return float(values[order[middle]].mean())


@dataclass(frozen=True)
class Log1p(Stage):
    saved_as = "log1p"

    def applied(self, data: Staged) -> Staged:
        if data.raw.schema.log_base is not None:
            cause = "{log1p} is for counts, but {} holds logarithms already: its uns has 'log1p'."
            hint = "Set {key} to the layer that has the counts, or use a model without that step."
            wording = Wording(cause, data.raw.label, log1p=True)
            raise InputError(wording, Wording(hint, key=...), "mismatch")
        return data.then(log1p=True)

    def undone(self, rows: Array) -> Array:
        return np.expm1(rows, out=rows)
