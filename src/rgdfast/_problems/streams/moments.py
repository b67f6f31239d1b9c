"""Running means and variances, merged by Chan, Golub and LeVeque's formula."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.table import Table
from rgdfast._operators.options import Options
from rgdfast._operators.standardised import Columns, Standardised, column_scales
from rgdfast._runtime.context import Context


@dataclass(frozen=True)
class Moments:
    weight: float
    origin: Array  # the mean is origin + shift
    shift: Array
    squares: Array  # about the mean
    rounding: Array  # the coarsest relative spacing that each column has arrived in

    @property
    def columns(self) -> Columns:
        return Columns(self.origin, self.shift, np.sqrt(self.squares / (self.weight or 1)))

    def decayed(self, factor: float) -> "Moments":
        return replace(self, weight=self.weight * factor, squares=self.squares * factor)

    def merged(self, other: "Moments") -> tuple["Moments", Array]:
        """Both together, and the row whose outer product the difference in means adds to the scatter."""
        if not self.weight:
            return other, np.zeros(len(self.origin))
        weight = self.weight + other.weight
        difference = other.columns.mean_less(self.origin) - self.shift
        between = difference * math.sqrt(self.weight * other.weight / weight)
        shift = self.shift + difference * (other.weight / weight)
        origin = self.origin + shift
        shift -= origin - self.origin
        squares = self.squares + other.squares + between * between
        return Moments(
            weight, origin, shift, squares, np.maximum(self.rounding, other.rounding)
        ), between

    def scales(self, scale: bool) -> tuple[Array, Array]:
        """What each column is divided by, and the factor that does it: zero if it is constant."""
        if not scale or self.weight <= 1:
            return np.ones(len(self.origin)), np.ones(len(self.origin))
        scales, varies = column_scales(self.columns, True, self.weight, self.rounding)
        return scales, varies / scales


def no_moments(size: int) -> Moments:
    return Moments(0.0, *np.zeros((4, size)))


def centred(
    table: Table, weights: Array | None, context: Context, precision: Dtype = FLOAT64
) -> Standardised:
    """A batch about its own mean."""
    return Standardised(table, Options(weights=weights), precision, context)


def moments_of(batch: Standardised) -> Moments:
    origin, shift, deviation = batch.measure()
    batch.total_variance(1)  # refuses what float64 cannot square
    is_lost = (deviation == 0) & (shift != 0) & (np.abs(shift) < 1e-140 * batch.unit)
    if batch.options.weights is None and is_lost.any():
        raise ValueError(
            f"Column {is_lost.argmax()} is too small, beside the others, for float64 to hold its "
            "square. Change its units."
        )
    rounding = np.broadcast_to(batch.table.schema.spacing, len(origin)).copy()
    return Moments(batch.count, origin, shift, deviation * deviation * batch.count, rounding)
