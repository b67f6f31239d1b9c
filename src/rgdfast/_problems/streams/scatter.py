"""The exact d x d scatter matrix.

A stream cannot be read again, so each batch has to be taken in accurately enough at once. The k-th
eigenvalue only grows, so what its present value can bear is safe: a float32 Gram matrix, or failing
that a float64 one, or failing that a QR factor.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.table import Table, precision_for
from rgdfast._data.views import densified
from rgdfast._methods.driver import Run
from rgdfast._methods.jacobi import lines_to_stack, stacked
from rgdfast._methods.krylov import leading_pairs
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import Covariance
from rgdfast._operators.pencil import units_for
from rgdfast._problems.streams.factors import principal_factor
from rgdfast._problems.streams.moments import (
    Moments,
    centred,
    moments_of,
    no_moments,
    scatter_rows,
    trace_of,
)
from rgdfast._problems.streams.summary import PCASettings, PCASummary, Summary, pairs_of_rows
from rgdfast._rounding import DEFAULT_TOL, EIGENSOLVER_ROUNDINGS, PRODUCT_ROUNDINGS
from rgdfast._runtime.context import Context

SMALL_BATCH = 1e8  # multiply-adds, below which float32 saves nothing
ROUGH_TOL = 1e-2  # for a k-th value that only sets the allowance for rounding


def scatter_bytes(size: int) -> float:
    """The matrix before and after a batch, the batch's own, and an eigensolver's copies."""
    return 6 * 8 * size * size if size <= _core.LARGEST_EIGENPROBLEM else math.inf


def rows_for_a_gram(size: int) -> int:
    """Enough that multiplying them costs far more than adding up d x d matrices."""
    return max(4096, 8 * size)


@dataclass(frozen=True)
class Scatter(PCASummary):
    """The scatter matrix is matrix + factor'factor."""

    settings: PCASettings | None  # None for CCA, whose k-th value is the least, of scaled columns
    moments: Moments
    matrix: Array
    factor: Array
    noise: Array  # rounding has moved v' matrix v by at most sum(noise * v**2)
    kth_value: float = 0.0  # a lower bound
    checked_at: float = 0.0  # the weight when it was last found to be too low

    name = "exact"

    @classmethod
    def empty(cls, settings: PCASettings | None, size: int) -> Self:
        matrix, factor = np.zeros((size, size)), np.zeros((0, size))
        return cls(settings, no_moments(size), matrix, factor, np.zeros(size))

    @property
    def spacing(self) -> Array:
        return self.moments.spacing_once_factored if len(self.factor) else self.moments.rounding

    def batch_rows(self, affordable: int) -> int:
        size = len(self.noise)  # d / 2 rows are always affordable beside the matrix
        return min(rows_for_a_gram(size), max(affordable, size // 2))

    def without_rows(self, context: Context) -> Self:
        return replace(self, factor=principal_factor(self.factor, context))

    def decayed(self, factor: float) -> Self:
        return replace(
            self,
            moments=self.moments.decayed(factor),
            matrix=self.matrix * factor,
            factor=self.factor * math.sqrt(factor),
            noise=(self.noise + _one_rounding(self.matrix)) * factor,
            kth_value=self.kth_value * factor,
            checked_at=0.0,
        )

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        tol = DEFAULT_TOL[precision_for(table.dtype)]
        for precision in self._precisions(table, weights):
            tried = self._with_gram(table, weights, precision, context)
            if self.settings is None and precision_for(table.dtype) == FLOAT32:
                return tried  # what float64's Gram matrix loses, float32's values never had
            tried = tried._rechecked(tol, context)
            if tried._bears_noise(tol):
                return tried
        exact = self._with_factor(table, weights, context)
        return replace(exact, kth_value=tried.kth_value, checked_at=tried.checked_at)

    def _with_gram(
        self, table: Table, weights: Array | None, precision: Dtype, context: Context
    ) -> Self:
        batch = centred(table, weights, context, precision)
        gram = Covariance(batch).gram(precision)  # in shares of its trace
        moments, between = self.moments.merged(moments_of(batch))
        trace = trace_of(batch)
        # S <- S + trace gram + between between'
        matrix = np.multiply(gram.matrix, trace)
        matrix += self.matrix
        _core.subtract_outer(matrix, between, -between, 1.0, matrix)
        noise = self.noise + gram.noise * trace + PRODUCT_ROUNDINGS * EPS[FLOAT64] * between**2
        noise += _one_rounding(matrix)
        kth_value = self._kth_value_for(moments)
        return replace(self, moments=moments, matrix=matrix, noise=noise, kth_value=kth_value)

    def _with_factor(self, table: Table, weights: Array | None, context: Context) -> Self:
        # Measured anew: the mean that comes with a Gram matrix has too few digits for a factor,
        # and so has one from a sparse column's long sum.
        table = densified(table)
        batch = centred(table, weights, context)
        moments, between = self.moments.merged(moments_of(batch))
        factor = stacked(self.factor, between[None])
        lines = lines_to_stack(batch.features, context)
        for first, block in context.scan(table, lines=lines):
            factor = stacked(factor, scatter_rows(batch, block, first))
        return replace(self, moments=moments, factor=factor)

    def _precisions(self, table: Table, weights: Array | None) -> list[Dtype]:
        # Under changing scales or weights, the k-th value can shrink.
        is_steady = not self._is_scaled and weights is None
        is_large = table.stored * table.shape[1] > SMALL_BATCH and not table.is_sparse
        if not (is_steady and is_large and precision_for(table.dtype) == FLOAT32):
            return [FLOAT64]
        worst = PRODUCT_ROUNDINGS * EPS[FLOAT32] * self.moments.squares.max()
        return [FLOAT32, FLOAT64] if worst <= DEFAULT_TOL[FLOAT32] * self.kth_value else [FLOAT64]

    @property
    def _is_scaled(self) -> bool:
        return self.settings is None or self.settings.scale

    def _bears_noise(self, tol: float) -> bool:
        factors = self.moments.scales(self._is_scaled)[1] ** 2
        solving = EIGENSOLVER_ROUNDINGS * EPS[FLOAT64] * float(self.matrix.diagonal() @ factors)
        return bool((self.noise * factors).max() + solving <= tol * self.kth_value)

    def _kth_value_for(self, moments: Moments) -> float:
        """The bound, once the columns' scales are those of these moments."""
        if not (self._is_scaled and self.kth_value):
            return self.kth_value
        old, new = self.moments.scales(True)[1], moments.scales(True)[1]
        if self.settings is None and new[old == 0].any():  # a column has begun to vary
            return 0.0
        return self.kth_value * float((new[old > 0] / old[old > 0]).min(initial=1)) ** 2

    def _rechecked(self, tol: float, context: Context) -> Self:
        """With the k-th value found anew, if the old one is too low and may have grown."""
        if self._bears_noise(tol) or self.moments.weight < 2 * self.checked_at:
            return self
        matrix = self.whole(self.moments.scales(self._is_scaled)[1], True)
        if self.settings is None:
            value = _least_value(matrix)
        else:
            run = Run(context, FLOAT64, random_state=self.settings.seed)
            value = float(_top_pairs(matrix, self.settings.k, ROUGH_TOL, run).values[-1])
        checked = replace(self, kth_value=max(value, 0.0))
        return replace(
            checked, checked_at=0.0 if checked._bears_noise(tol) else self.moments.weight
        )

    def merged(self, other: Summary, context: Context) -> Summary:
        if not isinstance(other, Scatter):
            return other.merged(self, context)
        moments, between = self.moments.merged(other.moments)
        matrix = self.matrix + other.matrix
        return replace(
            self,
            moments=moments,
            matrix=matrix,
            factor=stacked(self.factor, other.factor, between[None]),
            noise=self.noise + other.noise + _one_rounding(matrix),
            kth_value=max(self._kth_value_for(moments), other._kth_value_for(moments)),
        )

    def whole(self, factors: Array, center: bool) -> Array:
        """The scatter matrix of the columns times `factors`."""
        rows = self.factor if center else np.vstack([self.factor, self.moments.mean_row])
        matrix = self.matrix + _core.matmul(rows.T, rows) if len(rows) else self.matrix
        return matrix if (factors == 1).all() else matrix * np.outer(factors, factors)

    @property
    def has_finer_root(self) -> bool:
        """Whether `square_root` holds faint directions that `whole` loses, and no spurious ones."""
        if not len(self.factor):
            return False
        factors = units_for(self.matrix.diagonal())
        noise = float((self.noise * factors**2).sum())
        return not noise or _least_value(self.matrix * np.outer(factors, factors)) > noise

    def square_root(self) -> Array:
        """Rows whose Gram matrix is the scatter, as accurate in small columns as in large ones."""
        sizes = np.sqrt(self.matrix.diagonal().clip(0))
        if not sizes.any():
            return np.vstack([self.factor, sizes])
        units = np.where(sizes > 0, sizes, 1)
        values, vectors = _core.eigh(self.matrix / np.outer(units, units), len(units))
        return np.vstack([self.factor, (vectors * np.sqrt(values.clip(0))).T * sizes])

    def eigenpairs(self, settings: PCASettings, run: Run) -> Estimate:
        k, factors = settings.k, self.moments.scales(settings.scale)[1]
        found = _top_pairs(self.whole(factors, settings.center), k, run.tol / 100, run)
        if PRODUCT_ROUNDINGS * EPS[FLOAT64] * found.values[0] > run.tol * found.values[-1]:
            rows = self.square_root()
            if not settings.center:
                rows = np.vstack([rows, self.moments.mean_row])
            found = pairs_of_rows(rows * factors, k, run)
        noise = _core.weighted_sums(np.square(found.vectors), self.noise * factors**2)
        return found._replace(errors=found.errors + noise)


def _one_rounding(matrix: Array) -> Array:
    """The noise of one update. It is counted each time, since batches that are alike round alike."""
    return EPS[FLOAT64] * np.abs(matrix.diagonal())


def _least_value(matrix: Array) -> float:
    """Of the columns that vary."""
    varies = matrix.diagonal() > 0
    if not varies.any():
        return 0.0
    return float(_core.eigh(matrix[np.ix_(varies, varies)], 1, True)[0][-1])


def _top_pairs(matrix: Array, k: int, tol: float, run: Run) -> Estimate:
    trace = float(matrix.trace()) or 1
    return leading_pairs(matrix / trace, k, k, run, tol).times(trace)
