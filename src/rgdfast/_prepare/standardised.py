"""A table's preprocessing, learnt from its columns: first guessed from a few rows, then measured."""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._caching import cached_property
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.table import Table, precision_for
from rgdfast._data.views import ALL, densified, select
from rgdfast._passes import sums
from rgdfast._passes.counts import present_weights, require_counts
from rgdfast._passes.faults import is_missing, refuse_non_finite
from rgdfast._passes.loader import Offset, Recipe
from rgdfast._prepare.options import Options
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._prepare.rank import Rounding, zero_loadings
from rgdfast._runtime.context import Context

SAFE_SIZE = 2.0**24  # values between this and its inverse can be squared and summed in float32
POOR_PIVOT = 64  # (mean - pivot)^2 / variance, beyond which the moments have lost digits
POOR_PIVOT_FOR_A_SCALE = 2  # in float32, since a scale's error moves every component
MOST_MEASURINGS = 8  # each moves a factor by up to 2^64, or a pivot by all the digits it has
GUESS_VALUES = 1 << 15  # that the first pivot and factor are guessed from
GUESS_ROWS = 6, 64  # the fewest and the most
MEASURED_SLACK = 64  # a guess may miss the safe sizes by this much, and its pass still counts
FLOAT32_FACTOR = 2.0**100  # beyond this or its inverse, a factor nears the ends of float32
LARGEST_EXPONENT = 1020  # of a factor, so that it and its inverse are normal in float64
OVERFLOW_STEP = 2.0**-64  # a factor shrinks by this when even the magnitudes overflow
CANCELLED_MEAN = 1e-5  # a mean below this share of the old pivot may be that pivot's rounding
LARGE_OFFSET = 8  # deviations, at which the offset's own rounding starts to show
FEW_PRESENT = 1e-3  # of the weight: a smaller share loses digits as the whole less what is missing
LIGHT_ROOT = 1e-2  # of a weight: a column that varies only in lighter rows needs a pivot
FAINT_ROOT = 1e-6  # and one that has only fainter rows needs float64


class Columns(NamedTuple):
    """What one pass learns, in the data's own units."""

    origin: Array  # the mean is origin + shift, kept apart so that a large mean loses no digits
    shift: Array
    deviation: Array  # root mean square about the mean
    present: Array | float = 1.0  # the share of the rows' weight that is not missing

    @property
    def gaps(self) -> Array | float:
        """The share that is missing. It is 1 only if all of it is."""
        if isinstance(self.present, float):
            return 0.0
        return np.where(self.present > 0, np.minimum(1 - self.present, math.nextafter(1, 0)), 1)

    @property
    def mean(self) -> Array:
        return self.origin + self.shift

    def mean_less(self, pivot: Array | float) -> Array:
        return (self.origin - pivot) + self.shift

    @property
    def size(self) -> Array:
        """Root mean square about zero."""
        return np.abs(self.mean + 1j * self.deviation)  # np.hypot, but faster

    def spread(self, center: bool) -> Array:
        return self.deviation if center else self.size


class Standardised:
    """Z, the centred and scaled table. Its weights are scaled to average 1."""

    columns: Columns | None = None  # until they are measured, which sets the next two as well
    centre: Array
    scale: Array

    def __init__(self, table: Table, options: Options, precision: Dtype, context: Context) -> None:
        self.table, self.options, self.context = table, options, context
        self.precision = FLOAT64 if precision_for(table.dtype) == FLOAT64 else precision
        self.rows, self.features = table.shape
        weights = options.weights
        self.count = float(self.rows if weights is None else weights.sum())
        self.squares = float(self.rows)  # the sum of Z's squared entries, once it is measured
        self._recipes: dict[Dtype, Recipe] = {}
        self.preprocess = Preprocess(
            missing=options.missing,
            fill=None if options.missing is None else np.zeros(self.features),
            root=None if weights is None else np.sqrt(weights * (self.rows / self.count)),
        )
        if self._has_roots_below(FAINT_ROOT) and (options.scale or options.missing is not None):
            self.precision = FLOAT64
        if table.is_sparse and options.scale and self._zeros_need_a_pivot():
            self.table = table = densified(table)
        if options.scale == "binomial":
            require_counts(table, options.missing, context)
        if not (table.is_sparse or self._is_counted):
            self._guess()

    def _has_roots_below(self, least: float) -> bool:
        root = self.preprocess.root
        return root is not None and bool(((root > 0) & (root < least)).any())

    def _zeros_need_a_pivot(self) -> bool:
        """Whether a sparse column is constant but for light rows, so that its mean dwarfs its scale."""
        if not self._has_roots_below(LIGHT_ROOT):
            return False
        unscaled = self.options._replace(scale=False, center=True)
        columns = Standardised(self.table, unscaled, FLOAT64, self.context).measure()
        return bool((LIGHT_ROOT * np.abs(columns.mean) > columns.deviation).any())

    @property
    def _is_counted(self) -> bool:
        """Whether the moments come from counts of genotypes, and so are exact about any pivot."""
        is_plain = self.options.in_use() <= {"center", "scale", "missing"}
        return self.table.access.is_packed and self.table.access.axis == 1 and is_plain

    def require_samples(self) -> None:
        if self.count <= 1:
            raise ValueError("A variance needs more than 1 sample, but X has 1.")

    def recipe(self, precision: Dtype) -> Recipe:
        if precision not in self._recipes:
            self._recipes[precision] = self.preprocess.recipe(precision)
        return self._recipes[precision]

    @property
    def offset(self) -> Offset:
        return self.preprocess.offset or Offset(self.preprocess.root, np.zeros(self.features))

    @property
    def pivot(self) -> Array:
        pivot = self.preprocess.pivot
        return np.zeros(self.features) if pivot is None else pivot

    @property
    def unit(self) -> float:
        """The size of 1 in Z, in the answer's units."""
        factor = self.preprocess.factor
        return 1.0 if factor is None or self.options.scale else 1 / float(factor[0])

    # Choosing the pivot and the factor.

    def _change(self, **steps: Any) -> None:
        self.preprocess, self._recipes = self.preprocess._replace(**steps), {}

    def _set_pivot(self, pivot: Array) -> None:
        self._change(pivot=pivot.astype(self.precision).astype(FLOAT64, copy=False))

    def _set_factor(self, factor: Array | None) -> None:
        self._change(factor=factor)
        if factor is not None and not 1 / FLOAT32_FACTOR < factor.max() < FLOAT32_FACTOR:
            self.precision = FLOAT64

    def _fit_factor(self, sizes: Array) -> None:
        """Powers of two that bring these sizes near 1: one for all, unless columns are scaled."""
        if not self.options.scale:
            sizes = np.full(self.features, sizes.max())
        exponents = np.frexp(sizes)[1].clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
        self._set_factor(None if _is_safe(sizes) else np.ldexp(1.0, -exponents))

    def _guess(self) -> None:
        fewest, most = GUESS_ROWS
        sample = self.table.sample(max(fewest, min(most, GUESS_VALUES // self.features)))
        if self.options.missing is not None:
            sample = np.where(is_missing(sample, self.options.missing), np.nan, sample)
        pivot, spread = _core.guess_columns(sample)
        if self._needs_pivot:
            self._set_pivot(pivot)
        else:
            spread += np.abs(pivot)
        self._fit_factor(spread)

    @property
    def _needs_pivot(self) -> bool:
        """Whether the means are used, if only to fill gaps."""
        return self.options.center or bool(self.options.scale) or self.options.missing is not None

    def _move_pivot(self, far: Array, mean: Array) -> bool:
        old = self.pivot
        mean = np.where(np.abs(mean) < CANCELLED_MEAN * np.abs(old), 0, mean)
        self._set_pivot(np.where(far, mean, old))
        return not np.array_equal(old, self.pivot)

    # Measuring the columns.

    def measure(self) -> Columns:
        """Finds the columns' means and deviations, unless they are known."""
        for _ in range(MOST_MEASURINGS):
            if self.columns is not None:
                return self.columns
            recipe = self.recipe(FLOAT64 if self.table.is_sparse else self.precision)
            if self.options.missing is None:
                self.learn(recipe, sums.moments(self.table, [recipe], self.context)[0])
                continue
            # A second recipe loads 1 for a missing value and 0 for any other, and so counts them.
            counting = recipe if self.options.weights is None else self.recipe(FLOAT64)
            ones = np.ones(self.features, counting.precision)
            recipes = [recipe, counting._replace(factor=0 * ones, fill=ones)]
            moments, counts = sums.moments(self.table, recipes, self.context)
            self.learn(recipe, moments, self._present(counts[:, sums.SUM]))
        raise ValueError(f"{self.table.label} holds values too large to sum in float64.")

    def _present(self, absent: Array) -> Array:
        """The weight of each column's values. Where that is a tiny share, another pass sums it."""
        present, root, missing = self.rows - absent, self.preprocess.root, self.options.missing
        if root is None or missing is None:
            return present
        if (few := np.flatnonzero(present < FEW_PRESENT * self.rows)).size:
            part = densified(select(self.table, ALL, few))
            present[few] = present_weights(part, root * root, missing, self.context)
        return present

    def learn(
        self, recipe: Recipe, moments: Array, present: Array | None = None, exact: bool = False
    ) -> bool:
        """Takes in a pass's moments. If its recipe was unfit, improves that and returns False."""
        totals, squares, magnitudes, stored = moments.T
        factor = 1.0 if recipe.factor is None else recipe.factor.astype(FLOAT64)
        origin = self.pivot if recipe.pivot is None else recipe.pivot.astype(FLOAT64)
        if not _core.all_finite(moments):
            refuse_non_finite(self.table, self.options.missing, self.context)
            self.precision = FLOAT64
            if np.isfinite(magnitudes).all():
                self._fit_factor(magnitudes / self.rows / factor)
            else:
                self._set_factor(np.full(self.features, OVERFLOW_STEP) * factor)
            return False
        weight = self.rows if present is None else np.where(present > 0, present, self.rows)
        shift = totals / weight
        variance = np.maximum(squares - totals * shift, 0) / self.rows
        share = 1.0 if present is None else present / self.rows
        columns = Columns(origin, shift / factor, np.sqrt(variance) / factor, share)
        sizes = magnitudes / self.rows
        if self.options.weights is not None:  # a faint row's square is far above its magnitude
            sizes = np.maximum(sizes, np.sqrt(squares / self.rows))
        if not _is_safe(sizes if self.options.scale else sizes.max(keepdims=True), MEASURED_SLACK):
            self._fit_factor(sizes / factor)
            return False
        if self._is_counted:
            self._set_pivot(columns.mean)
        elif self._needs_pivot and not exact:
            is_delicate = self.options.scale and recipe.precision == FLOAT32
            poor = POOR_PIVOT_FOR_A_SCALE if is_delicate else POOR_PIVOT
            far = totals * shift > poor * self.rows * variance
            far &= 2 * squares > totals * shift  # or they have underflowed, and tell nothing
            if self.table.is_sparse and far.any():  # a pivot reaches stored values alone
                far &= self._is_full(stored)
            if far.any() and self._move_pivot(far, columns.mean):
                return False
        self._settle(columns)
        return True

    def _is_full(self, stored: Array) -> Array:
        """Whether each sparse column stores a value in every row that has weight."""
        weights = self.options.weights
        if weights is None or weights.all():
            return stored == self.rows
        weighted = select(self.table, np.flatnonzero(weights))
        (moments,) = sums.moments(weighted, [Preprocess().recipe(FLOAT64)], self.context)
        return moments[:, sums.STORED] == weighted.shape[0]

    def _settle(self, columns: Columns) -> None:
        """Fixes the preprocessing for good."""
        center, scale = self.options.center, self.options.scale
        self.columns, self.scale = columns, np.ones(self.features)
        self.centre = columns.mean if center else np.zeros(self.features)
        if scale:
            self.scale, varies = column_scales(columns, scale, self.count)
            self._set_factor(varies / self.scale)
        elif self._needs_pivot and not center:  # the factor has suited values about their pivot
            self._fit_factor(columns.size)
        if not center:
            self._change(pivot=None)
        mean = columns.mean_less(self.pivot)
        if center and scale and self.options.missing is not None:
            mean = self._without_large_offsets(columns)
        self._change(rest=mean if center else None, fill=mean)
        spread = self.preprocess.times_factor(columns.spread(center))
        self.squares = self.rows * float((spread * spread).sum())

    def _without_large_offsets(self, columns: Columns) -> Array:
        """The means less the pivots, once those of columns that are nearly all gaps are at the mean.

        Every gap is loaded as that difference and then has it taken off, which could swamp the
        values. What float64 cannot take off is no more than the mean's own rounding.
        """
        is_far = np.abs(columns.mean_less(self.pivot)) > LARGE_OFFSET * self.scale
        if is_far.any() and not self.table.is_sparse:
            self.precision = FLOAT64
            self._set_pivot(np.where(is_far, columns.mean, self.pivot))
            rest = columns.mean_less(self.pivot)
            return np.where(np.abs(rest) > LARGE_OFFSET * self.scale, 0, rest)
        return columns.mean_less(self.pivot)

    def refine_mean(self) -> None:
        """Measures the mean again in float64: its error counts as variance, of order eps^2."""
        if self.precision == FLOAT64 or self.table.is_sparse or not self.options.center:
            return
        self.precision = FLOAT64
        recipe = self.preprocess._replace(factor=None).recipe(FLOAT64)
        (moments,) = sums.moments(self.table, [recipe], self.context)
        self._change(rest=moments[:, sums.SUM] / self.rows)

    # What the eigenvalues of Z'Z, as shares of its trace, mean.

    def total_variance(self, divisor: float) -> float:
        """The trace of Z'Z / divisor, in the data's units and with the weights as given."""
        total = self.squares * (self.count / self.rows / divisor)
        if not (total * self.unit * self.unit < 1e308 and self.unit > 1e-150):
            raise ValueError(
                f"{self.table.label} varies by about {self.unit:.0e}, and float64 cannot hold the "
                "square of that. Change its units, or pass scale=True."
            )
        return total * self.unit * self.unit

    @cached_property
    def rounding(self) -> Rounding:
        columns, scaled = self.measure(), self.preprocess.times_factor
        variances = scaled(columns.spread(self.options.center)) ** 2
        spacing, offset = self.table.schema.spacing, self.offset.columns
        assert offset is not None
        sizes = columns.size
        if self.options.missing is not None and self.options.center:  # a gap stores nothing
            sizes = np.hypot(columns.deviation, np.sqrt(columns.present) * columns.mean)
        return Rounding.of(
            variances, scaled(sizes), spacing, self.rows, offset, self.table.is_sparse
        )

    def leave_out_constants(self, vectors: Array, rng: "np.random.Generator") -> None:
        """In place, from eigenvectors of Z'Z: the columns of Z that are zero in every row."""
        if self.columns is None:
            return
        spread = self.preprocess.times_factor(self.columns.spread(self.options.center))
        if not spread.all():
            zero_loadings(vectors, np.flatnonzero(spread == 0), rng, self.context)

    def offset_share(self) -> float:
        """The sum of the offset's squared entries, over Z's."""
        return max(0.0, float(self.rounding.summed.sum()) - 1)


def _is_safe(sizes: Array, slack: float = 1) -> bool:
    limit = SAFE_SIZE * slack
    return bool(sizes.max() < limit and ((sizes > 1 / limit) | (sizes == 0)).all())


def column_scales(columns: Columns, kind: bool | str, count: float) -> tuple[Array, Array]:
    """Each column's scale, and whether it varies. One that does not has scale 1."""
    varies = columns.deviation > 0
    if kind == "binomial":
        scales = np.sqrt(np.maximum(columns.mean * (1 - columns.mean / 2), 0))
        varies &= scales > 0
    else:
        scales = columns.deviation * math.sqrt(count / (count - 1))
    return np.where(varies, scales, 1.0), varies
