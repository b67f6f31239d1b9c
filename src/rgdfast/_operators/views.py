"""Two views of the same rows, and their pencil A = [[0, Sxy], [Syx, 0]], B = diag(Sxx, Syy) + ridge."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.table import Table
from rgdfast._operators.options import Options
from rgdfast._operators.pencil import Pencil, units_for
from rgdfast._operators.standardised import Standardised
from rgdfast._passes import products
from rgdfast._runtime.context import Context


class View:
    """Z, such that Z'Z is the covariance of the columns as the user asked for them."""

    def __init__(
        self,
        table: Table,
        options: Options,
        context: Context,
        ridge: float = 0.0,
        precision: Dtype = FLOAT64,
        equalise: bool = True,
    ) -> None:
        """With `equalise`, tiles are scaled whether or not the user's columns are."""
        self.table, self.ridge, self.is_scaled = table, ridge, bool(options.scale)
        self.size = table.shape[1]
        equalise = equalise and options.center and not options.scale
        self.data = Standardised(
            table, options._replace(scale=True) if equalise else options, precision, context
        )

    @property
    def gain(self) -> Array:
        """What takes each column from the tiles' units to Z's."""
        data = self.data
        data.measure()
        divisor = data.count - data.options.center
        common = data.unit * math.sqrt(data.count / data.rows / divisor)
        return np.full(self.size, common) if self.is_scaled else common * data.scale

    @property
    def scale(self) -> Array:
        return self.data.scale if self.is_scaled else np.ones(self.size)

    @property
    def variances(self) -> Array:
        data = self.data
        columns = data.measure()
        spread = data.preprocess.times_factor(columns.spread(data.options.center))
        return (spread * self.gain) ** 2 * data.rows

    def scores(self, weights: Array) -> Array:
        """Z weights."""
        weights = weights * self.gain[:, None]
        return products.times(
            self.table, self.data.recipe(FLOAT64), weights, self.data.offset, self.data.context
        )

    def images(self, scores: Array) -> Array:
        """Z'scores."""
        gain, recipe, offset = self.gain, self.data.recipe(FLOAT64), self.data.offset
        return (
            products.transposed_times(self.table, recipe, scores, offset, self.data.context)
            * gain[:, None]
        )


class ViewPencil(Pencil):
    passes_to_apply = 2

    def __init__(self, x: View, y: View) -> None:
        self.x, self.y, self.size, self.context = x, y, x.size + y.size, x.data.context
        variances = np.concatenate([x.variances, y.variances])
        self.ridge = np.repeat([x.ridge, y.ridge], [x.size, y.size])
        self.units = units_for(np.where(variances > 0, variances + self.ridge, 0))

    def apply(self, block: Array) -> tuple[Array, Array]:
        width, split = block.shape[1], self.x.size
        scores = np.hstack([self.x.scores(block[:split]), self.y.scores(block[split:])])
        x, y = self.x.images(scores), self.y.images(scores)
        own = np.vstack([x[:, :width], y[:, width:]]) + self.ridge[:, None] * block
        return np.vstack([x[:, width:], y[:, :width]]), own


class GramPencil(Pencil):
    """The same, from the joint covariance matrix."""

    def __init__(self, covariance: Array, split: int, ridges: tuple[float, float]) -> None:
        self.covariance, self.split, self.size = covariance, split, len(covariance)
        self.ridge = np.repeat(ridges, [split, self.size - split])

    def apply(self, block: Array) -> tuple[Array, Array]:
        split = self.split
        x = _core.matmul(self.covariance[:, :split], block[:split])
        y = _core.matmul(self.covariance[:, split:], block[split:])
        own = np.vstack([x[:split], y[split:]]) + self.ridge[:, None] * block
        return np.vstack([y[:split], x[split:]]), own
