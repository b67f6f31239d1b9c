"""A view's columns, less what any confounds explain: (I - Q Q') Z, which is never formed."""

import copy
from typing import NamedTuple, Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.table import Table
from rgdfast._data.views import ALL, select
from rgdfast._operators.covariance import Covariance, DataOperator, Dual
from rgdfast._operators.gram import Gram
from rgdfast._passes import products
from rgdfast._passes.loader import LowRank
from rgdfast._passes.thin import norms
from rgdfast._prepare.options import Options
from rgdfast._prepare.rank import Rounding
from rgdfast._prepare.standardised import Columns, Standardised
from rgdfast._rounding import LEAST_SUBTRACTED, RANK_FACTOR
from rgdfast._runtime.context import Context


class Confounds(NamedTuple):
    """Q = root (C - mean) to_basis, for the confounds C."""

    basis: Array  # Q, with orthonormal columns
    mean: Array
    to_basis: Array
    stored: Array  # the sum of squares that storing each column of C added


class ViewColumns(Standardised):
    """With confounds, the options must scale: each column's residual gets the same variance."""

    def __init__(
        self,
        table: Table,
        options: Options,
        precision: Dtype,
        context: Context,
        confounds: Confounds | None = None,
    ) -> None:
        super().__init__(table, options, precision, context)
        self.confounds = confounds
        self.removed = 0 if confounds is None else confounds.basis.shape[1]

    @property
    def dimensions(self) -> int:
        """Of the space that the centred columns lie in: the most that their rank can be."""
        weights = self.options.weights
        rows = self.rows if weights is None else int(np.count_nonzero(weights))
        return rows - 1 - self.removed

    def effects(self, confounds: Confounds) -> Array:
        """Each confound's regression coefficient for each column, in their own units."""
        if (explained := self.preprocess.explained) is None:
            return np.zeros((len(confounds.mean), self.features))
        return _core.matmul(confounds.to_basis, explained.right.T)

    def is_truncated_at(self, rank: int) -> bool:
        """Whether this rank leaves out a direction that the columns might have had."""
        return rank < min(int(np.count_nonzero(self.rounding.variances)), self.dimensions)

    def operator(self, transposed: bool = False) -> DataOperator:
        if self.removed:
            return _AdjustedDual(self) if transposed else _AdjustedCovariance(self)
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

    def _settle(self, columns: Columns) -> None:
        super()._settle(columns)
        if self.confounds is not None and self.removed and self.squares:
            self._remove(self.confounds)

    def _remove(self, confounds: Confounds) -> None:
        """Adds Q (Z'Q)' to the offset, in one pass."""
        rounding, Q = self.rounding, confounds.basis
        overlaps = self.transposed_times(Q)
        self._change(explained=LowRank(Q, overlaps * self.scale[:, None]))
        left = rounding.variances - norms(overlaps.T) ** 2 / self.squares
        faint = np.flatnonzero(left < LEAST_SUBTRACTED * rounding.variances)
        if faint.size:
            left[faint] = self._sums_of_squares(faint) / self.squares
        # A residual holds the rounding of the confounds as well as its column's own.
        effects = _core.matmul(confounds.to_basis, overlaps.T)
        stored = rounding.stored + _core.weighted_sums(effects**2, confounds.stored) / self.squares
        computed = rounding.arithmetic**2 * self.removed * rounding.summed
        varies = left > RANK_FACTOR * stored + computed
        gain = varies * np.sqrt(rounding.variances / np.where(varies, left, 1))
        self.scale = np.divide(self.scale, gain, out=np.ones(self.features), where=varies)
        self._rescale(gain, rounding._replace(variances=left * varies, stored=stored))

    def _sums_of_squares(self, chosen: Array) -> Array:
        steps = self.preprocess
        assert steps.explained is not None
        pivot, rest, factor, fill = (
            None if vector is None else vector[chosen]
            for vector in (steps.pivot, steps.rest, steps.factor, steps.fill)
        )
        explained = steps.explained._replace(right=steps.explained.right[chosen])
        steps = steps._replace(
            pivot=pivot, rest=rest, factor=factor, fill=fill, explained=explained
        )
        lines, sums = self.context.lines_in_a_block(32 * len(chosen)), np.zeros(len(chosen))
        for first, block in self.context.scan(select(self.table, ALL, chosen), 0, lines):
            sums += norms(steps.dense(block, first)) ** 2
        return sums


class _AdjustedCovariance(Covariance):
    def passes_to_apply(self) -> int:
        return 2

    def _form(self, precision: Dtype, arithmetic: str) -> Gram:
        gram = super()._form(precision, arithmetic)
        if explained := self.offset.explained:  # Z'Z - (Z'Q) (Z'Q)'
            gram.matrix[:] -= _core.matmul(explained.right * self._to_shares, explained.right.T)
        return gram


class _AdjustedDual(Dual):
    def passes_to_apply(self) -> int:
        return 2

    def _form(self, precision: Dtype, arithmetic: str) -> Gram:
        gram = super()._form(precision, arithmetic)
        if explained := self.data.offset.explained:  # (I - Q Q') Z Z' (I - Q Q')
            K, Q = gram.matrix, explained.left
            K -= _core.matmul(_core.matmul(K, Q), Q.T)
            K -= _core.matmul(Q, _core.matmul(Q.T, K))
        return gram
