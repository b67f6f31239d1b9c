"""A view's columns, which a CCA multiplies in float64 and rescales as it goes."""

import copy
from typing import Self

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._operators.covariance import Covariance, DataOperator, Dual
from rgdfast._operators.rank import Rounding
from rgdfast._operators.standardised import Standardised
from rgdfast._passes import products


class ViewColumns(Standardised):
    @property
    def dimensions(self) -> int:
        """Of the space that the centred columns lie in: the most that their rank can be."""
        weights = self.options.weights
        return (self.rows if weights is None else int(np.count_nonzero(weights))) - 1

    def is_truncated_at(self, rank: int) -> bool:
        """Whether this rank leaves out a direction that the columns might have had."""
        return rank < min(int(np.count_nonzero(self.rounding.variances)), self.dimensions)

    def operator(self, transposed: bool = False) -> DataOperator:
        return Dual(self) if transposed else Covariance(self)

    def times(self, weights: Array) -> Array:
        self.measure()
        return products.times(self.table, self.recipe(FLOAT64), weights, self.offset, self.context)

    def transposed_times(self, scores: Array) -> Array:
        self.measure()
        recipe = self.recipe(FLOAT64)
        return products.transposed_times(self.table, recipe, scores, self.offset, self.context)

    def rescaled(self, gain: Array) -> Self:
        """These columns multiplied by `gain`, without measuring them again."""
        if (gain[self.rounding.variances > 0] == 1).all():
            return self
        other = copy.copy(self)
        other._rescale(gain, self.rounding)
        return other

    def _rescale(self, gain: Array, rounding: Rounding) -> None:
        """`rounding` is in shares of the present `squares`."""
        share = float((rounding.variances * gain**2).sum())
        variances, stored, summed = (values * gain**2 / (share or 1) for values in rounding[:3])
        self.rounding = rounding._replace(variances=variances, stored=stored, summed=summed)
        self.squares *= share
        self.options = self.options._replace(scale=True)
        self._change(factor=self.preprocess.times_factor(gain))
