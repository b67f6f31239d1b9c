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
from rgdfast._methods.driver import Run
from rgdfast._methods.krylov import leading_pairs
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import Covariance
from rgdfast._problems.streams.moments import Moments, centred, moments_of, no_moments
from rgdfast._problems.streams.summary import PCASettings, Summary
from rgdfast._rounding import DEFAULT_TOL
from rgdfast._runtime.context import Context

SMALL_BATCH = 1e8  # multiply-adds, below which float32 saves nothing


@dataclass(frozen=True)
class Scatter(Summary):
    """The scatter matrix is matrix + factor'factor."""

    settings: PCASettings | None  # None: always a float64 Gram matrix
    moments: Moments
    matrix: Array
    factor: Array
    noise: Array  # rounding has moved v' matrix v by at most sum(noise * v**2)
    kth_value: float = 0.0  # a lower bound
    checked_at: float = 0.0  # the weight when it was found

    name = "exact"

    @classmethod
    def empty(cls, settings: PCASettings | None, size: int, context: Context) -> Self:
        advice = "Use a solver that keeps d x k numbers."
        context.require(48 * size * size, f"A {size} x {size} scatter matrix", advice)
        return cls(
            settings, no_moments(size), np.zeros((size, size)), np.zeros((0, size)), np.zeros(size)
        )

    def batch_rows(self) -> int:
        return max(4096, 8 * len(self.noise))

    def decayed(self, factor: float) -> Self:
        return replace(
            self,
            moments=self.moments.decayed(factor),
            matrix=self.matrix * factor,
            factor=self.factor * math.sqrt(factor),
            noise=self.noise * factor,
            kth_value=self.kth_value * factor,
            checked_at=0.0,
        )

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        tol = DEFAULT_TOL[precision_for(table.dtype)]
        for precision in self._precisions(table, weights):
            batch = centred(table, weights, context, precision)
            gram = Covariance(batch).gram(precision)
            own, total = moments_of(batch), batch.total_variance(1)
            moments, between = self.moments.merged(own)
            if total:
                _core.subtract_outer(gram.matrix, between, between / -total, total, gram.matrix)
            matrix = np.add(gram.matrix if total else np.outer(between, between), self.matrix)
            noise = self.noise + gram.noise * total + 16 * EPS[FLOAT64] * between * between
            tried = replace(self, moments=moments, matrix=matrix, noise=noise)
            tried = tried._rechecked(tol, context)
            if tried._bears_noise(tol):
                return tried
        factor = _stacked(self.factor, between[None])
        batch.refine_mean()
        lines = max(2 * batch.features, context.lines_in_a_block(32 * batch.features))
        for first, block in context.scan(table, lines=lines):
            rows = batch.preprocess.dense(block, first)
            factor = _stacked(factor, rows * (batch.unit * math.sqrt(batch.count / batch.rows)))
        return replace(tried, matrix=self.matrix, factor=factor, noise=self.noise)

    def _precisions(self, table: Table, weights: Array | None) -> list[Dtype]:
        # Under changing scales or weights, the k-th value can shrink.
        is_steady = self.settings is not None and not self.settings.scale and weights is None
        is_large = table.stored * table.shape[1] > SMALL_BATCH and not table.is_sparse
        if not (is_steady and is_large and precision_for(table.dtype) == FLOAT32):
            return [FLOAT64]
        worst = 16 * EPS[FLOAT32] * self.moments.squares.max()
        return [FLOAT32, FLOAT64] if worst <= DEFAULT_TOL[FLOAT32] * self.kth_value else [FLOAT64]

    def _bears_noise(self, tol: float) -> bool:
        if self.settings is None:
            return True
        factors = self.moments.scales(self.settings.scale)[1] ** 2
        solving = 4 * EPS[FLOAT64] * float(self.matrix.diagonal() @ factors)
        return bool((self.noise * factors).max() + solving <= tol * self.kth_value)

    def _rechecked(self, tol: float, context: Context) -> Self:
        """With the k-th value found anew, if the old one is too low and may have grown."""
        if (
            self.settings is None
            or self._bears_noise(tol)
            or self.moments.weight < 2 * self.checked_at
        ):
            return self
        run = Run(context, FLOAT64, random_state=self.settings.seed)
        matrix = self.whole(self.moments.scales(self.settings.scale)[1], True)
        value = _top_pairs(matrix, self.settings.k, 1e-2, run, context).values[-1]
        return replace(self, kth_value=max(float(value), 0), checked_at=self.moments.weight)

    def merged(self, other: Self, context: Context) -> Self:
        moments, between = self.moments.merged(other.moments)
        return replace(
            self,
            moments=moments,
            matrix=self.matrix + other.matrix,
            factor=_stacked(self.factor, other.factor, between[None]),
            noise=self.noise + other.noise,
            kth_value=self.kth_value
            if self.settings and self.settings.scale
            else max(self.kth_value, other.kth_value),
        )

    def _rows(self, center: bool) -> Array:
        mean = self.moments.columns.mean * math.sqrt(self.moments.weight)
        return self.factor if center else np.vstack([self.factor, mean])

    def whole(self, factors: Array, center: bool) -> Array:
        """The scatter matrix of the columns times `factors`."""
        rows, matrix = self._rows(center), self.matrix
        if len(rows):
            matrix = matrix + _core.matmul(rows.T, rows)
        return matrix if (factors == 1).all() else matrix * np.outer(factors, factors)

    def eigenpairs(self, run: Run, context: Context) -> Estimate:
        assert self.settings is not None
        k, factors = self.settings.k, self.moments.scales(self.settings.scale)[1]
        matrix = self.whole(factors, self.settings.center)
        values, vectors, errors, *_ = _top_pairs(matrix, k, run.tol / 100, run, context)
        if 16 * EPS[FLOAT64] * values[0] > run.tol * values[-1]:
            rows = (
                np.vstack([self._rows(self.settings.center), _square_root(self.matrix)]) * factors
            )
            _, singular, axes = np.linalg.svd(rows, full_matrices=False)
            values, vectors, errors = singular[:k] ** 2, axes[:k].T.copy(), np.zeros(k)
        noise = _core.weighted_sums(vectors * vectors, self.noise * factors**2)
        return Estimate(values, vectors, errors + noise)


def _top_pairs(matrix: Array, k: int, tol: float, run: Run, context: Context) -> Estimate:
    trace = float(matrix.trace()) or 1
    pairs = leading_pairs(matrix / trace, k, k, run, tol)
    return pairs._replace(values=pairs.values * trace, errors=pairs.errors * trace)


def _stacked(*blocks: Array) -> Array:
    """No more rows than columns, with the same Gram matrix as all of these."""
    rows = np.vstack(blocks)
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) > rows.shape[1] else rows


def _square_root(matrix: Array) -> Array:
    """Square rows whose Gram matrix this is, as accurate in small columns as in large ones."""
    sizes = np.sqrt(matrix.diagonal().clip(0))
    units = np.where(sizes > 0, sizes, 1)
    values, vectors = _core.eigh(matrix / np.outer(units, units), len(matrix))
    return (vectors * np.sqrt(values.clip(0))).T * sizes
