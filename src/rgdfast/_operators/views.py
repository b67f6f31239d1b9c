"""Two views of the same rows, and their pencil A = [[0, Sxy], [Syx, 0]], B = diag(Sxx, Syy) + ridge."""

import copy
import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._caching import cached_property
from rgdfast._checks import Array
from rgdfast._operators.pencil import Pencil, units_for
from rgdfast._operators.view_columns import ViewColumns
from rgdfast._passes.thin import norms
from rgdfast._prepare.rank import Rounding
from rgdfast._rounding import TINY

WIDEST_UNITS = 1e140  # sums of the squares of such deviations, or of their inverses, are finite


class Metric(NamedTuple):
    """A view's B: its covariance S, if `has_covariance`, plus `ridge` times the identity.

    Beside an infinite ridge S is nothing, and B is any multiple of the identity. The trace of S
    keeps the pencil's values within 1 in any units.
    """

    has_covariance: bool
    ridge: float

    @classmethod
    def of(cls, ridge: float, variances: Array) -> "Metric":
        return cls(True, ridge) if ridge < math.inf else cls(False, float(variances.sum()) or 1.0)

    @property
    def unit(self) -> float:
        """What takes weights with v'B v = 1 to those that the user gets."""
        return 1.0 if self.has_covariance else math.sqrt(self.ridge)

    def lengths(self, deviations: Array, sizes: Array | float = 1.0) -> Array:
        """v'B v, for weights of these sizes whose scores have these deviations."""
        return self.has_covariance * deviations**2 + self.ridge * sizes**2


class ViewMatrix:
    """Z, such that Z'Z is the covariance of the columns as the user asked for them.

    `data` may be scaled although the user's columns are not.
    """

    def __init__(self, data: ViewColumns, is_scaled: bool, ridge: float = 0.0) -> None:
        self.data, self.is_scaled, self.ridge, self.size = data, is_scaled, ridge, data.features

    @cached_property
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

    @cached_property
    def variances(self) -> Array:
        return self.gain**2 * (self.data.rounding.variances * self.data.squares)

    @property
    def metric(self) -> Metric:
        return Metric.of(self.ridge, self.variances)

    def is_coarser_than(self, share: float) -> bool:
        """Whether storing some column may have added more than this share of its variance."""
        rounding = self.data.rounding
        return bool((rounding.stored > share * rounding.variances).any())

    def taken_as_finer(self, share: float) -> "ViewMatrix":
        """With its rank found as if storing had added no more than that."""
        rounding, data = self.data.rounding, copy.copy(self.data)
        data.rounding = rounding._replace(
            stored=np.minimum(rounding.stored, share * rounding.variances)
        )
        return ViewMatrix(data, self.is_scaled, self.ridge)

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
        x, y = self.metrics = tuple(map(Metric.of, ridges, (variances[:split], variances[split:])))
        self.widths = split, self.size - split
        self.has_covariance, self.ridge = np.array([x, y]).T.repeat(self.widths, axis=1)
        # The mean square of what products sum, over the variance: 1, unless centring comes after them.
        self.growth = np.concatenate([own.summed / (own.variances.max() or 1) for own in roundings])
        self.weight_units = x.unit, y.unit
        diagonal = self.has_covariance * variances + self.ridge
        self.units = units_for(np.where(variances > 0, diagonal, 0))

    @abstractmethod
    def products(self, block: Array) -> tuple[Array, Array, Array]:
        """For each column v: A v, diag(Sxx, Syy) v, and v'A v / v'B v."""

    def times_B(self, block: Array, covariances: Array) -> Array:
        return self.has_covariance[:, None] * covariances + self.ridge[:, None] * block

    def apply(self, block: Array) -> tuple[Array, Array]:
        images, covariances, _ = self.products(block)
        return images, self.times_B(block, covariances)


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

    def products(self, block: Array) -> tuple[Array, Array, Array]:
        width, split = block.shape[1], self.split
        a, b = self.x.scores(block[:split]), self.y.scores(block[split:])
        scores = np.hstack([a, b])
        x, y = self.x.images(scores), self.y.images(scores)
        # From the scores, since v'(A v) would cancel as the weights do.
        lengths = self.metrics[0].lengths(norms(a), norms(block[:split]))
        lengths += self.metrics[1].lengths(norms(b), norms(block[split:]))
        quotients = 2 * _dots(a, b) / np.maximum(lengths, TINY)
        covariances = np.vstack([x[:, :width], y[:, width:]])
        return np.vstack([x[:, width:], y[:, :width]]), covariances, quotients


class GramPencil(TwoViewPencil):
    """From the joint covariance matrix. `rounding` is for its columns, in any units."""

    def __init__(
        self, covariance: Array, split: int, ridges: tuple[float, float], rounding: Rounding
    ) -> None:
        self.covariance = covariance
        roundings = equalised(rounding, slice(split)), equalised(rounding, slice(split, None))
        super().__init__(covariance.diagonal(), split, ridges, roundings)

    def products(self, block: Array) -> tuple[Array, Array, Array]:
        split, (x, y) = self.split, self._times_each_view(block)
        images = np.concatenate([y[:split], x[split:]])
        covariances = np.concatenate([x[:split], y[split:]])
        lengths = _dots(block, self.times_B(block, covariances))
        return images, covariances, _dots(block, images) / np.maximum(lengths, TINY)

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
