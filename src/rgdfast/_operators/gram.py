"""A Gram matrix, with bounds on what rounding has done to it."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array, Dtype
from rgdfast._rounding import TINY

SIX_DEVIATIONS = 12  # of v'E v, over the root of v's value times its dither


def agreeing_errors(matrix: Array, diagonal_errors: Array) -> Array:
    """The `noise` of a matrix of sums whose diagonal errs by this much.

    Columns that are nearly copies round alike, so their errors add up and do not cancel. As in
    Gershgorin's theorem, a column's error counts once for each copy. The fourth power of their
    correlation says how nearly two columns are copies.
    """
    # A column's squares may all have underflowed, where its products with others have not.
    inverses = (matrix.diagonal() > 0) / np.maximum(matrix.diagonal(), TINY)
    squares = matrix * inverses
    squares *= matrix
    squares *= inverses[:, None]
    return diagonal_errors * np.einsum("ij,ij->i", squares, squares)


class Gram(NamedTuple):
    matrix: Array
    noise: Array  # v' matrix v has moved by at most about sum(noise * v**2),
    precision: Dtype
    dither: Array | None = None  # and at random, by at most this variance in each column's values

    def scaled(self, gain: Array) -> "Gram":
        """In place, for the columns multiplied by `gain`."""
        np.multiply(self.matrix, gain, out=self.matrix)
        np.multiply(self.matrix, gain[:, None], out=self.matrix)
        dither = None if self.dither is None else self.dither * gain**2
        return Gram(self.matrix, self.noise * gain**2, self.precision, dither)

    def errors(self, values: Array, vectors: Array, tol: float) -> Array:
        """A bound on |E v| + |v'E v| for the matrix's top pairs, where E is its error.

        A pair that a direction outside them might outrank has that direction's error instead.
        """
        squares = vectors * vectors
        errors = _core.weighted_sums(squares, self.noise)
        if hidden := self._noise_outside(squares, tol * values[-1]):
            errors = np.maximum(errors, np.where(values - values[-1] < hidden, hidden, 0))
        if self.dither is None:
            return errors
        # With errors N in the data Z, E = Z'N + N'Z. Each term's length has a known mean square,
        # and strays from it less the more directions share it.
        along, values = _core.weighted_sums(squares, self.dither), np.abs(values)
        spread, trace = self.dither.sum(), self.matrix.trace()
        first = spread * (1 + 2 * np.sqrt(self.dither.max() / (spread or 1))) ** 2
        second = trace * (1 + 2 * np.sqrt(values[0] / (trace or 1))) ** 2
        residual = np.sqrt(values * first + second * along)
        return errors + np.maximum(residual, SIX_DEVIATIONS * np.sqrt(values * along))

    def _noise_outside(self, squares: Array, harmless: float) -> float:
        """The most noise beyond `harmless` in a direction orthogonal to vectors with these squares.

        Large columns that are near copies can lose their differences in it, while small ones keep theirs.
        """
        if (largest := float(self.noise.max())) <= harmless:
            return 0.0
        outside = (1 - squares.sum(axis=1)).clip(0)
        return min(largest, float(((self.noise - harmless).clip(0) * outside).sum()))

    def most_hidden(self, value: float) -> float:
        """How much of an eigenvalue of this size the dither can take away, in any one direction."""
        if self.dither is None:
            return 0.0
        return SIX_DEVIATIONS * float(np.sqrt(abs(value) * self.dither.max()))
