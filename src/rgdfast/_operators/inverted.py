"""The spectral transformation: the values t of a pencil become 1 / (shift - t)."""

from typing import Any

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._operators.factors import Factor, times
from rgdfast._operators.operator import Operator
from rgdfast._operators.pencil import MatrixPencil
from rgdfast._runtime import costs

MARGIN = 4  # Lanczos measures in B's norm, and the verdict does not


class ShiftInverted(Operator):
    """R' (shift B - A)^-1 R, where B = R R'. A singular B's infinite values are not in it."""

    norm = 1.0

    def __init__(
        self, pencil: MatrixPencil, shift: float, factor: Factor, root: Any, noise: float
    ) -> None:
        """A `root` of None is the identity. `noise` is what rounding leaves in the pencil's residuals."""
        self.shift, self._factor, self._root = shift, factor, root
        self.context, self.by_size = pencil.context, pencil.target is not None
        self.size = pencil.size if root is None else root.shape[1]
        self.work = costs.solve_work(factor.entries, 16)
        self.gain, self._copies, self._noise = 1.0, pencil.A.copies, noise

    def normalise(self, rng: "np.random.Generator") -> None:
        """Brings the largest values near 1, by one step of the power method."""
        probe = rng.standard_normal((self.size, 1))
        self.gain = 1 / float(np.abs(self.apply(probe)).max() or 1)

    def apply(self, block: Array) -> Array:
        images = self.vectors(block)
        return images if self._root is None else times(self._root.T, images)

    def vectors(self, block: Array) -> Array:
        """The pencil's vectors, up to their lengths, from this operator's."""
        self.context.count(1)
        block = block * self.gain
        return self._factor.solve(block if self._root is None else times(self._root, block))

    def block_width(self, k: int) -> int:
        return max(
            costs.solve_block_width(self.size, self._factor.entries, k), min(k, self._copies)
        )

    def strictness(self, values: Array, tol: float) -> Array:
        # A residual r here leaves r d in the pencil, where d = shift - t = 1 / value, and
        # tol |t| + noise is allowed there.
        values = values / self.gain
        ratios = np.abs(self.shift * values - 1) + np.abs(values) * self._noise / tol
        return MARGIN / np.clip(ratios, EPS[FLOAT64], 1)
