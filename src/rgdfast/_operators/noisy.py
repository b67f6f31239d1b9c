"""A data operator's cheap twin, which multiplies in 16-bit integers."""

import math

from rgdfast._checks import FLOAT32, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._io.holding import PackedTable
from rgdfast._operators.covariance import DataOperator
from rgdfast._operators.operator import Operator
from rgdfast._passes.products import NoisyCopy
from rgdfast._prepare.standardised import Standardised
from rgdfast._runtime import costs


def has_noisy_form(data: Standardised) -> bool:
    """Narrower arrays would gain too little from a copy, and calls take no weights."""
    if isinstance(data.table, PackedTable):
        return data.options.weights is None
    return isinstance(data.table, ArrayTable) and data.table.dtype == FLOAT32


class NoisyOperator(Operator):
    """Its products have about four digits. It finds vectors, and the exact operator judges them."""

    precision = FLOAT32

    def __init__(self, exact: DataOperator) -> None:
        """The data has to be measured already."""
        self._exact, self.size, self.context = exact, exact.size, exact.context
        self._to_shares = 1 / (exact.data.squares or 1)
        self._copy = NoisyCopy(exact.table, exact.recipe(FLOAT32), self.context)
        self.work = exact.table.stored * costs.noisy_product_work(exact.table.access)

    def apply(self, block: Array) -> Array:
        return self._copy.normal_times(block, self._exact.offset, self._to_shares)

    @property
    def floor(self) -> float:
        return self._exact.floor

    def displacement(self, value: float) -> float:
        """How far the rounding of the data can have moved an eigenvalue of this size.

        By Weyl's inequality, no singular value moves by more than the 2-norm of what was added.
        """
        moved = self._copy.error * math.sqrt(self._to_shares)
        return moved * (2 * math.sqrt(max(value, 0)) + moved)
