"""Which directions hold more variance than rounding could give them."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array


class Rounding(NamedTuple):
    """Variances, as shares of the total."""

    own: float  # from float64's arithmetic, in any direction
    columns: Array  # from storing each column of the input

    @property
    def floor(self) -> float:
        return max(self.own, float(self.columns.min()))

    def is_exceeded(self, shares: Array, vectors: Array) -> Array:
        if shares[-1] > max(self.own, self.columns.max()):
            return shares > 0
        return shares > np.maximum(self.own, _core.weighted_sums(vectors * vectors, self.columns))


def rounding_for(sizes: Array, spacing: float | Array, total: float, offset: float = 0) -> Rounding:
    """For columns of these uncentred sizes, stored with this relative spacing.

    `total` is the sum of their variances, and `offset` the share that centring still has to cancel.
    """
    errors = 4 * spacing * sizes
    return Rounding((16 * EPS[FLOAT64]) ** 2 * (1 + offset), errors * errors / (total or 1))
