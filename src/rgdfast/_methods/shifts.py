"""Factors of shift B - A, and the search for a shift just above the values that are wanted."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.roots import Root
from rgdfast._operators.factors import Factor, definite_factor, indefinite_factor, times
from rgdfast._operators.inverted import ShiftInverted
from rgdfast._operators.matrices import Entries
from rgdfast._operators.pencil import MatrixPencil
from rgdfast._rounding import (
    ARITHMETIC,
    BASIS_ERROR,
    LOST_DIGITS,
    SMALLEST_PIVOT,
    TINY,
)

FIRST_WIDTH = 0.25  # of a bracket that is narrow enough to try, in the logarithm of the shift
NARROWING = 256  # of a bracket, each time that its shift has proved too far


class Shifts:
    """Keeps a bracket, low < t <= high, around the largest value t that is not yet found.

    By Sylvester's law, each value above a shift gives shift B - A one negative eigenvalue.
    """

    def __init__(self, pencil: MatrixPencil) -> None:
        from scipy.sparse import diags_array, eye_array

        self._pencil, A, B = pencil, pencil.A, pencil.B
        self._root = None if B is None else Root(B, pencil.pattern)
        self._A = A.explicit() if pencil.is_sparse else A.dense()
        self._B = eye_array(A.size, format="csr") if B is None else B.explicit()
        masses, heights = self._B.diagonal(), self._A.diagonal()
        rows = times(abs(self._A), np.ones((A.size, 1)))[:, 0]
        self._massless = np.flatnonzero(masses <= 0)
        if (is_empty := (masses <= 0) & (rows == 0)).any():  # any entry will do: it stays apart
            self._A = self._A - diags_array(is_empty * 1.0)
        used = masses > 0
        self.rank = A.size if self._root is None else self._root.rank
        ratios = heights[used] / masses[used]
        sizes = np.where(ratios != 0, np.abs(ratios), rows[used] / masses[used])
        sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
        # The least and the typical size of A's rows over B's.
        self.scale, self._typical = float(sizes.min()), float(np.median(sizes))
        self._zero = max(self.scale * SMALLEST_PIVOT, TINY)  # a shift that is as good as none
        self._reach = max(float((rows[used] / masses[used]).max(initial=0)), 1) / EPS[FLOAT64]
        self._low, self._high, self._width = -self._reach, self._reach, FIRST_WIDTH
        infinite = self._infinite_values()
        self.can_count = infinite is not None
        self.negatives = infinite or 0  # at a shift that has only unwanted values above it

        # Likely bounds on the values: zero for a negated semi-definite A, and Gershgorin's.
        self.guesses = [0.0] if (heights <= 0).all() else []
        if used.all() and (B is None or B.is_diagonal):
            bound = float(((rows - np.abs(heights) + heights) / masses).max())
            self.guesses = [guess for guess in self.guesses if guess < bound] + [bound]

    def matrix(self, shift: float) -> Entries:
        return shift * self._B - self._A

    def inverse(self, shift: float, factor: Factor) -> ShiftInverted:
        noise = BASIS_ERROR * self.scale
        root = self._root.R if self._root is not None and factor.halves is None else None
        return ShiftInverted(self._pencil, shift, factor, root, noise)

    def blur(self, vector: Array) -> float:
        """How far a factor's rounding may move the value of a column with v'B v = 1: eps |v|'|A| |v|."""
        sizes = np.abs(vector)
        return BASIS_ERROR * float((sizes * times(abs(self._A), sizes)).sum())

    def _infinite_values(self) -> int | None:
        """The negative eigenvalues that no shift removes, which come from the rows where B is zero.

        None if A and B may share a null space: rounding would then decide the signs of some pivots.
        """
        rows: Array = self._massless
        if self._root is not None and not self._root.is_regular:
            return None
        if not rows.size:
            return 0
        block = -self._A[rows][:, rows]
        pattern = _core.FactorPattern(block) if self._pencil.is_sparse else None
        factor, probe = indefinite_factor(block, pattern), np.cos(np.arange(len(rows)))[:, None]
        if factor is None or np.abs(factor.solve(times(block, probe)) - probe).max() > LOST_DIGITS:
            return None
        return factor.negatives

    def attempt(self, shift: float) -> Factor | None:
        """Narrows the bracket. Gives the factor if no wanted value lies above the shift."""
        factorise = indefinite_factor if self.negatives else definite_factor
        factor = factorise(self.matrix(shift), self._pencil.pattern)
        if factor is None or factor.negatives != self.negatives:
            self._low = shift
            return None
        self._high = shift
        return factor

    def factor_at(self, shift: float) -> Factor | None:
        """Wherever the shift lies, of shift B - A or its negative. None if that is singular."""
        matrix, pattern = self.matrix(shift), self._pencil.pattern
        definite = definite_factor(matrix, pattern) or definite_factor(-matrix, pattern)
        return definite or indefinite_factor(matrix, pattern)

    def _position(self, shift: float) -> float:
        """A logarithm that passes through zero."""
        return math.copysign(math.log(abs(shift) + self._zero) - math.log(self._zero), shift)

    def _midpoint(self) -> float:
        position = (self._position(self._low) + self._position(self._high)) / 2
        return math.copysign(math.exp(abs(position) + math.log(self._zero)) - self._zero, position)

    def narrow_to(self, distance: float) -> None:
        """The last shift was too far: the value is at most this distance below it."""
        self._low = self._high - distance - ARITHMETIC * abs(self._high)
        width = self._position(self._high) - self._position(self._low)
        self._width = min(width / NARROWING, FIRST_WIDTH)

    def first(self, depth: float) -> tuple[float, Factor] | None:
        """A shift and its factor. A Laplacian's least values go as 1 / depth^2 of its rows."""
        for guess in self.guesses:
            shift = guess + self._typical / (10 * depth**2)
            if (factor := self.attempt(shift)) is not None:
                return shift, factor
        return self.closer()

    def closer(self) -> tuple[float, Factor] | None:
        """A lower top for the bracket, and its factor, by bisection. None if there is none."""
        best = None
        while True:
            width, shift = self._position(self._high) - self._position(self._low), self._midpoint()
            is_narrow = best is not None and width <= self._width
            if is_narrow or width <= SMALLEST_PIVOT or not self._low < shift < self._high:
                return best
            if (factor := self.attempt(shift)) is not None:
                best = shift, factor

    def move_below(self, shift: float, count: int | None = None) -> int | None:
        """Passes over the values above `shift`, and says how many they are.

        Stays, and gives None, if they cannot be counted or are not the `count` that is given.
        """
        if not self.can_count:
            return None
        factor = indefinite_factor(self.matrix(shift), self._pencil.pattern)
        if factor is None:
            return None
        passed = factor.negatives - self.negatives
        if count is not None and passed != count:
            return None
        self.negatives, self.guesses = factor.negatives, []
        self._low, self._high, self._width = -self._reach, shift, FIRST_WIDTH
        return passed
