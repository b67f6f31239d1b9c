"""Z, the centred and scaled data, which is never formed.

Kernels read Y = root (X - pivot) factor. The pivot is near the mean and the factor brings values
near 1, so that float32 loses nothing. Then Z = Y - root r', where r = (centre - pivot) factor is
small. Weights are scaled to average 1, and `root` is their square root.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._operators.preparation import Preparation
from rgdfast._operators.rank import Rounding, rounding_for
from rgdfast._sources import passes
from rgdfast._sources.faults import refuse_non_finite
from rgdfast._sources.passes import Offset, Recipe
from rgdfast._sources.source import Source, precision_for

SAFE_SIZE = 2.0**24  # values between this and its inverse can be squared and summed in float32
POOR_PIVOT = 64  # (mean - pivot)^2 / variance, beyond which the moments have lost digits


class Columns(NamedTuple):
    """What one pass learns, in the data's own units."""

    origin: Array  # the mean is origin + shift, kept apart so that a large mean loses no digits
    shift: Array
    deviation: Array  # root mean square about the mean

    @property
    def mean(self) -> Array:
        return self.origin + self.shift

    def mean_less(self, pivot: Array | float) -> Array:
        return (self.origin - pivot) + self.shift

    @property
    def size(self) -> Array:
        """Root mean square about zero."""
        return np.abs(self.mean + 1j * self.deviation)  # as hypot, but vectorised


class Standardised:
    columns: Columns | None = None
    _rounding: Rounding | None = None
    factor: Array | None
    centre: Array
    scale: Array
    r: Array
    squares: float  # the sum of Z's squared entries; until it is measured, the number of rows

    def __init__(self, source: Source, preparation: Preparation, precision: Dtype) -> None:
        self.source, self.preparation = source, preparation
        self.precision = max(precision, precision_for(source.dtype), key=lambda p: p.itemsize)
        self.rows, self.features = source.shape
        weights = preparation.weights
        self.count = float(self.rows if weights is None else weights.sum())
        self.root = None if weights is None else np.sqrt(weights * (self.rows / self.count))
        self.pivot, self.factor, self.squares = np.zeros(self.features), None, float(self.rows)
        self._recipes: dict[Dtype, Recipe] = {}
        if not source.is_sparse:
            self._guess()

    # The recipe.

    def recipe(self, precision: Dtype) -> Recipe:
        if precision not in self._recipes:
            missing, fill = self.preparation.missing, None
            if missing is not None and self.columns is None:
                fill = np.zeros(self.features)
            elif missing is not None and self.columns is not None:
                fill = self.times_factor(self.columns.mean_less(self.pivot))
            pivot = None if self.source.is_sparse and not self.pivot.any() else self.pivot
            vectors: list[Any] = [
                None if vector is None else vector.astype(precision, copy=False)
                for vector in (pivot, self.factor, fill, self.root)
            ]
            code = math.nan if missing is None else missing
            self._recipes[precision] = Recipe(precision, *vectors, code)  # type: ignore[call-arg]
        return self._recipes[precision]

    @property
    def offset(self) -> Offset:
        return Offset(self.root, self.r)

    @property
    def unit(self) -> float:
        """The size of 1 in Z, in the answer's units."""
        return 1.0 if self.factor is None or self.preparation.scale else 1 / float(self.factor[0])

    def times_factor(self, values: Array) -> Array:
        return values if self.factor is None else values * self.factor

    def _set_pivot(self, pivot: Array) -> None:
        self.pivot = pivot.astype(FLOAT32).astype(FLOAT64) if self.precision == FLOAT32 else pivot
        self._recipes = {}

    def _set_factor(self, factor: Array | None) -> None:
        self.factor, self._recipes = factor, {}
        if factor is not None and not 2.0**-100 < factor.max() < 2.0**100:
            self.precision = FLOAT64

    def _fit_factor(self, sizes: Array) -> None:
        """Powers of two that bring these sizes near 1: one for all, unless columns are scaled."""
        if not self.preparation.scale:
            largest = sizes.max()
            if largest == 0 or 1 / SAFE_SIZE < largest < SAFE_SIZE:
                return self._set_factor(None)
            sizes = np.full(self.features, largest)
        elif _is_safe(sizes):
            return self._set_factor(None)
        return self._set_factor(np.ldexp(1.0, -np.frexp(sizes)[1].clip(-1020, 1020)))

    def _guess(self) -> None:
        sample = self.source.sample(max(6, min(64, (1 << 15) // self.features)))
        if self.preparation.missing is not None:
            sample = np.where(sample == self.preparation.missing, np.nan, sample)
        pivot, spread = _core.guess_columns(sample)
        if self._needs_pivot:
            self._set_pivot(pivot)
        else:
            spread += np.abs(pivot)
        self._fit_factor(spread)

    @property
    def _needs_pivot(self) -> bool:
        return self.preparation.center or bool(self.preparation.scale)

    # Measuring the columns.

    def measure(self) -> Columns:
        """Finds the columns' means and deviations, unless they are known."""
        for _ in range(8):
            if self.columns is not None:
                return self.columns
            recipes = [self.recipe(FLOAT64 if self.source.is_sparse else self.precision)]
            if self.preparation.missing is not None:
                ones = np.ones(self.features, recipes[0].precision)
                recipes.append(recipes[0]._replace(factor=0 * ones, fill=ones))
            moments, *absent = passes.moments(self.source, recipes)
            self.learn(recipes[0], moments, absent[0][:, 0] if absent else None)
        raise ValueError(f"{self.source.label} holds values too large to sum in float64.")

    def learn(
        self, recipe: Recipe, moments: Array, absent: Array | None = None, exact: bool = False
    ) -> bool:
        """Takes in a pass's moments. If its recipe was unfit, improves that and returns False."""
        sums, squares, magnitudes, stored = moments.T
        factor = 1.0 if recipe.factor is None else recipe.factor.astype(FLOAT64)
        origin = self.pivot if recipe.pivot is None else recipe.pivot.astype(FLOAT64)
        if not _core.all_finite(moments):
            refuse_non_finite(self.source, self.preparation.missing)
            self.precision = FLOAT64
            if np.isfinite(magnitudes).all():
                self._fit_factor(magnitudes / self.rows / factor)
            else:
                self._set_factor(np.full(self.features, 2.0**-64) * factor)
            return False

        present = self.rows if absent is None else np.maximum(self.rows - absent, 1e-6)
        shift = sums / present
        variance = np.maximum(squares - sums * shift, 0) / self.rows
        columns = Columns(origin, shift / factor, np.sqrt(variance) / factor)
        sizes = magnitudes / self.rows
        if not _is_safe(sizes if self.preparation.scale else sizes.max(keepdims=True), 64):
            self._fit_factor(sizes / factor)
            return False
        if self._needs_pivot and not exact:
            far = shift * shift > POOR_PIVOT * variance
            if self.source.is_sparse:
                far &= stored == self.rows
            if far.any() and self._move_pivot(far, columns.mean):
                return False
        self._settle(columns)
        return True

    def sharpen(self) -> None:
        """Measures the mean again in float64: its error counts as variance, of order eps^2."""
        if self.precision == FLOAT64 or self.source.is_sparse or not self.preparation.center:
            return
        self.precision = FLOAT64
        self.r = passes.moments(self.source, [self.recipe(FLOAT64)])[0][:, 0] / self.rows

    def _move_pivot(self, far: Array, mean: Array) -> bool:
        old = self.pivot
        mean = np.where(np.abs(mean) < 1e-5 * np.abs(old), 0, mean)  # what is left may be rounding
        self._set_pivot(np.where(far, mean, old))
        return not np.array_equal(old, self.pivot)

    def _settle(self, columns: Columns) -> None:
        """Fixes the recipe for good."""
        center, scale = self.preparation.center, self.preparation.scale
        self.columns, self._recipes = columns, {}
        self.centre = columns.mean if center else np.zeros(self.features)
        if scale:
            self.scale, varies = column_scales(columns, scale, self.count, self.source.rounding)
            self._set_factor(varies / self.scale)
        else:
            self.scale = np.ones(self.features)
        if not center:
            self._set_pivot(self.centre)
        self.r = self.times_factor(columns.mean_less(self.pivot)) if center else self.centre
        spread = self.times_factor(columns.deviation if center else columns.size)
        self.squares = self.rows * float((spread * spread).sum())

    # What the eigenvalues of Z'Z, as shares of its trace, mean.

    def total_variance(self, divisor: float) -> float:
        """The trace of Z'Z / divisor, in the data's units and with the weights as given."""
        total = self.squares * (self.count / self.rows / divisor)
        if not (total * self.unit * self.unit < 1e308 and self.unit > 1e-150):
            raise ValueError(
                f"{self.source.label} varies by about {self.unit:.0e}, and float64 cannot hold the "
                "square of that. Change its units, or pass scale=True."
            )
        return total * self.unit * self.unit

    def rounding(self) -> Rounding:
        if self._rounding is None:
            sizes, total = self.times_factor(self.measure().size), self.squares / self.rows
            self._rounding = rounding_for(sizes, self.source.rounding, total, self.offset_share())
        return self._rounding

    def offset_share(self) -> float:
        """The sum of the offset's squared entries, over Z's."""
        return self.rows * float((self.r * self.r).sum()) / (self.squares or 1)


def _is_safe(sizes: Array, slack: float = 1) -> bool:
    limit = SAFE_SIZE * slack
    return bool(sizes.max() < limit and ((sizes > 1 / limit) | (sizes == 0)).all())


def column_scales(
    columns: Columns, kind: bool | str, count: float, rounding: float | Array
) -> tuple[Array, Array]:
    """Each column's scale, and whether it varies. One that does not has scale 1."""
    varies = columns.deviation > rounding / 2 * np.abs(columns.mean)
    if kind == "binomial":
        outside = np.flatnonzero((columns.mean < 0) | (columns.mean > 2))
        if outside.size:
            raise ValueError(
                f"scale='binomial' is for counts from 0 to 2, but column {outside[0]} has mean "
                f"{columns.mean[outside[0]]:.3g}. If a code marks missing values, pass `missing`."
            )
        scales = np.sqrt(columns.mean * (1 - columns.mean / 2))
        varies &= scales > 0
    else:
        scales = columns.deviation * math.sqrt(count / (count - 1))
    return np.where(varies, scales, 1.0), varies
