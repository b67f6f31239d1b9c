"""The spectral transformation: the values t of a pencil become 1 / (shift - t)."""

from collections.abc import Callable

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._operators.factors import Factor, times
from rgdfast._operators.matrices import Entries
from rgdfast._operators.operator import Operator
from rgdfast._operators.pencil import MatrixPencil
from rgdfast._runtime import costs

MARGIN = 4  # Lanczos measures in B's norm, and the verdict does not


class ShiftInverted(Operator):
    """A symmetric matrix that is similar to M^-1 B, where M = shift B - A.

    It is W'B W where M^-1 = W W', and otherwise R'M^-1 R where B = R R'. A singular B's infinite
    values become zeros in the first, and are not in the second.
    """

    norm = 1.0

    def __init__(
        self, pencil: MatrixPencil, shift: float, factor: Factor, root: Entries, noise: float
    ) -> None:
        """`root` is R, where it is needed. `noise` is what rounding leaves in the pencil's residuals."""
        self.shift, self._factor, self._root, self._noise = shift, factor, root, noise
        self._pencil, self.context = pencil, pencil.context
        self._halves = None if pencil.B is None else factor.halves
        self.size = pencil.size if root is None else root.shape[1]
        self.work, self.gain = costs.solve_work(factor.entries, 16), 1.0
        self.by_size = pencil.target is not None

    def normalise(self, rng: "np.random.Generator") -> None:
        """Brings the largest values near 1, by one step of the power method."""
        probe = rng.standard_normal((self.size, 1))
        self.gain = 1 / float(np.abs(self.apply(probe)).max() or 1)

    def apply(self, block: Array) -> Array:
        if self._halves is None:
            images = self._solved(block, self._factor.solve)
            return images if self._root is None else times(self._root.T, images)
        self.context.count(1)
        images = self._halves.transposed(self._pencil.times_B(self._halves.W(block)))
        images *= self.gain
        return images

    def vectors(self, block: Array) -> Array:
        """The pencil's vectors, up to their lengths, from this operator's.

        They end with a solve, which makes even the entries that B does not see right.
        """
        return self._solved(block, self._factor.refined or self._factor.solve)

    def _solved(self, block: Array, solve: Callable[[Array], Array]) -> Array:
        if self._halves is not None:
            block = self._pencil.times_B(self._halves.W(block))
        elif self._root is not None:
            block = times(self._root, block)
        self.context.count(1)
        images = solve(block)
        images *= self.gain
        return images

    def block_width(self, k: int) -> int:
        width = costs.solve_block_width(
            self.size, self._factor.entries, k, self._factor.halves is not None
        )
        return max(width, min(k, self._pencil.A.copies))

    def strictness(self, values: Array, tol: float) -> Array:
        # A residual r here leaves r d in the pencil, where d = shift - t = 1 / value, and
        # tol |t| + noise is allowed there.
        values = values / self.gain
        # Values that are chosen by size have lost their signs, so take the t that is nearer zero.
        shift = abs(self.shift) if self.by_size else self.shift
        ratios = np.abs(shift * values - 1) + np.abs(values) * self._noise / tol
        return MARGIN / np.clip(ratios, EPS[FLOAT64], 1)
