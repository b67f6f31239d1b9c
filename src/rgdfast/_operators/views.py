"""Two views of the same rows, and their pencil A = [[0, Sxy], [Syx, 0]], B = diag(Sxx, Syy) + ridge."""

import functools
import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._operators.pencil import Pencil, units_for
from rgdfast._operators.view_columns import ViewColumns
from rgdfast._prepare.rank import Rounding
from rgdfast._rounding import TINY

WIDEST_UNITS = 1e140  # sums of the squares of such deviations, or of their inverses, are finite


class ViewMatrix:
    """Z, such that Z'Z is the covariance of the columns as the user asked for them.

    `data` may be scaled although the user's columns are not.
    """

    def __init__(self, data: ViewColumns, is_scaled: bool, ridge: float = 0.0) -> None:
        self.data, self.is_scaled, self.ridge, self.size = data, is_scaled, ridge, data.features

    @functools.cached_property
    def gain(self) -> Array:
        """What takes each column from the tiles' units to Z's."""
        data = self.data
        data.measure()
        common = data.unit * math.sqrt(data.count / data.rows / (data.count - data.options.center))
        if self.is_scaled:
            return np.full(self.size, common)
        extreme = np.flatnonzero((data.scale > WIDEST_UNITS) | (data.scale < 1 / WIDEST_UNITS))
        if extreme.size:
            place = data.table.locate(0, int(extreme[0]))
            raise ValueError(
                f"Column {place.column} of {place.label} varies by about "
                f"{data.scale[extreme[0]]:.0e}, and float64 cannot hold the square of that. "
                "Change its units, or pass scale=True."
            )
        return common * data.scale

    @property
    def scale(self) -> Array:
        return self.data.scale if self.is_scaled else np.ones(self.size)

    @functools.cached_property
    def variances(self) -> Array:
        return self.gain**2 * (self.data.rounding.variances * self.data.squares)

    def scores(self, weights: Array) -> Array:
        """Z weights."""
        return self.data.times(weights * self.gain[:, None])

    def images(self, scores: Array) -> Array:
        """Z'scores."""
        return self.gain[:, None] * self.data.transposed_times(scores)


def equalised(rounding: Rounding, columns: slice = slice(None)) -> Rounding:
    """For these columns alone, each scaled to the same variance."""
    variances = rounding.variances[columns]
    gain = 1 / np.where(variances > 0, variances * np.count_nonzero(variances), np.inf)
    stored, summed = rounding.stored[columns], rounding.summed[columns]
    return rounding._replace(variances=variances * gain, stored=stored * gain, summed=summed * gain)


class TwoViewPencil(Pencil):
    """Vectors have an entry for each column of X, and then each of Y."""

    def __init__(
        self,
        variances: Array,
        split: int,
        ridges: tuple[float, float],
        roundings: tuple[Rounding, Rounding],
    ) -> None:
        self.variances, self.split, self.size = variances, split, len(variances)
        self.parts = slice(0, split), slice(split, self.size)
        self.ridges, self.roundings = ridges, roundings  # each is `equalised`
        self.ridge = np.repeat(np.array(ridges, FLOAT64), [split, self.size - split])
        self.units = units_for(np.where(variances > 0, variances + self.ridge, 0))

    def apply_with_quotients(self, block: Array) -> tuple[Array, Array, Array]:
        """A v, B v, and v'A v / v'B v for each column v."""
        images, own = self.apply(block)
        return images, own, _dots(block, images) / np.maximum(_dots(block, own), TINY)


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->j", left, right)


class ViewPencil(TwoViewPencil):
    """By products with the data."""

    passes_to_apply = 2

    def __init__(self, x: ViewMatrix, y: ViewMatrix) -> None:
        self.x, self.y, self.context = x, y, x.data.context
        variances = np.concatenate([x.variances, y.variances])
        roundings = equalised(x.data.rounding), equalised(y.data.rounding)
        super().__init__(variances, x.size, (x.ridge, y.ridge), roundings)

    def apply(self, block: Array) -> tuple[Array, Array]:
        return self.apply_with_quotients(block)[:2]

    def apply_with_quotients(self, block: Array) -> tuple[Array, Array, Array]:
        width, split = block.shape[1], self.split
        a, b = self.x.scores(block[:split]), self.y.scores(block[split:])
        scores = np.hstack([a, b])
        x, y = self.x.images(scores), self.y.images(scores)
        penalty = self.ridge[:, None] * block
        own = np.vstack([x[:, :width], y[:, width:]]) + penalty
        # From the scores, since v'(A v) would cancel as the weights do.
        lengths = _dots(a, a) + _dots(b, b) + _dots(block, penalty)
        quotients = 2 * _dots(a, b) / np.maximum(lengths, TINY)
        return np.vstack([x[:, width:], y[:, :width]]), own, quotients


class GramPencil(TwoViewPencil):
    """From the joint covariance matrix. `rounding` is for its columns, in any units."""

    def __init__(
        self, covariance: Array, split: int, ridges: tuple[float, float], rounding: Rounding
    ) -> None:
        self.covariance = covariance
        roundings = equalised(rounding, slice(split)), equalised(rounding, slice(split, None))
        super().__init__(covariance.diagonal(), split, ridges, roundings)

    def apply(self, block: Array) -> tuple[Array, Array]:
        split, (x, y) = self.split, self._times_each_view(block)
        own = np.vstack([x[:split], y[split:]]) + self.ridge[:, None] * block
        return np.vstack([y[:split], x[split:]]), own

    def _times_each_view(self, block: Array) -> tuple[Array, Array]:
        """The joint covariance times X's part of the block alone, and times Y's."""
        x, y = (_core.matmul(self.covariance[:, part], block[part]) for part in self.parts)
        return x, y


class JointPencil(GramPencil):
    """The same pencil without its matrix's rounding: a product is one float64 pass over both views."""

    def __init__(self, pencil: GramPencil, joint: ViewMatrix) -> None:
        super().__init__(pencil.covariance, pencil.split, pencil.ridges, joint.data.rounding)
        self._joint = joint

    def _times_each_view(self, block: Array) -> tuple[Array, Array]:
        data, width, (x, y) = self._joint.data, block.shape[1], self.parts
        gain = self._joint.gain[:, None] * math.sqrt(data.squares)
        apart = np.zeros((self.size, 2 * width))
        apart[x, :width], apart[y, width:] = block[x], block[y]
        images = gain * data.operator().apply(gain * apart)
        return images[:, :width], images[:, width:]
