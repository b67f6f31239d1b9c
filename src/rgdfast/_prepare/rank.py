"""What rounding can do to a covariance matrix's eigenpairs, and so where its rank ends."""

import math
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._passes.thin import combine, extend_basis, inner
from rgdfast._rounding import ARITHMETIC, RANK_FACTOR, SHORT_RUN, TILE_SUM_ERROR, TINY
from rgdfast._runtime.context import Context

MOST_REMOVED = 0.5  # of some orthonormal vectors' squares, which leaves them well conditioned


class Rounding(NamedTuple):
    """Each column's variances, as shares of the total."""

    variances: Array
    stored: Array  # what storing the input added
    summed: Array  # the mean square of what products add up: more, if centring comes after them
    rows: float
    arithmetic: float  # the relative error of a product's sums

    @classmethod
    def of(
        cls,
        variances: Array,
        sizes: Array,
        spacing: float | Array,
        rows: float,
        offset: Array,
        is_sparse: bool = False,
    ) -> "Rounding":
        """For columns of these uncentred sizes, stored with this relative spacing."""
        total = float(variances.sum()) or 1.0
        # Rounding to a grid adds spacing^2 / 12, but no more than the column has.
        stored = np.minimum(np.minimum(spacing * sizes, 1e150) ** 2 / 12, variances)
        summed = variances + offset * offset
        growth = max(1, math.sqrt(rows / SHORT_RUN)) if is_sparse else 1
        return cls(variances / total, stored / total, summed / total, rows, ARITHMETIC * growth)

    def allowance(self, vectors: Array) -> Array:
        """eps | |C| |v| |, the error in C v, from |C_ij| <= s_i s_j."""
        sizes = np.sqrt(self.summed)
        along = _core.weighted_sums(np.abs(vectors), sizes)
        return self.arithmetic * math.sqrt(self.summed.sum()) * along

    def noise_along(self, vectors: Array) -> Array:
        """The most variance that rounding could give each direction."""
        squares = np.square(vectors, dtype=FLOAT64)
        # The largest of the variances of noise in m columns is (1 + sqrt(m / n))^2 times their mean.
        columns = np.minimum(3 / np.maximum((squares * squares).sum(axis=0), TINY), len(vectors))
        edge = (1 + np.sqrt(columns / self.rows)) ** 2
        stored = RANK_FACTOR * edge * _core.weighted_sums(squares, self.stored)
        computed = self._worst_arithmetic * _core.weighted_sums(
            np.abs(vectors), np.sqrt(self.summed)
        )
        return stored + np.maximum(computed * computed, self.floor)

    @property
    def ceiling(self) -> float:
        """A variance above this is real in any direction."""
        edge = (1 + math.sqrt(len(self.stored) / self.rows)) ** 2
        computed = self._worst_arithmetic**2 * float(self.summed.sum())
        return RANK_FACTOR * edge * float(self.stored.max()) + computed

    @property
    def _worst_arithmetic(self) -> float:
        """Where rows repeat, a large component's error can pass for a direction of its own."""
        return max(self.arithmetic, TILE_SUM_ERROR)

    @property
    def resolution(self) -> float:
        """The least variance that products in float64 can tell from zero, in any direction."""
        return self.arithmetic**2 * float(self.summed.sum())

    @property
    def floor(self) -> float:
        """A variance below this is rounding in any direction."""
        varies = self.variances > 0
        if not varies.any():
            return 1.0
        # It is below the resolution where a column is itself a tiny share of the total.
        smallness = min(1, float(self.variances[varies].min()) / math.sqrt(EPS[FLOAT64]))
        return max(self.resolution * smallness, RANK_FACTOR * float(self.stored[varies].min()))

    def rank(self, values: Array, vectors: Array, tol: float) -> int:
        """How many of the top pairs come before the tail that rounding explains."""
        if values[-1] > self.ceiling:
            return len(values)
        real = np.flatnonzero(values > self.noise_along(vectors))
        rank = int(real[-1]) + 1 if real.size else 0
        if rank == len(values):
            return rank
        # A column with variance that these pairs leave unexplained shows a real direction after them.
        explained = np.einsum("ij,ij,j->i", vectors, vectors, values.clip(0), dtype=FLOAT64)
        slack = RANK_FACTOR * self.stored + math.sqrt(tol) * self.variances
        if (self.variances - explained > slack).any():
            return int((values > self.floor).sum())
        return rank


def zero_loadings(
    vectors: Array, constants: Array, rng: "np.random.Generator", context: Context
) -> None:
    """In place: takes the columns that are zero throughout out of orthonormal eigenvectors.

    A method leaves its rounding there, which a large constant would magnify in the scores. Only
    when the other columns' directions have run out does a vector become a constant's own axis.
    """
    size, k = vectors.shape
    lost = vectors[constants]
    removed = np.square(lost, dtype=FLOAT64).sum(axis=0).cumsum()
    vectors[constants] = 0
    # The first vectors are still orthonormal, the next are still independent, and the rest may not be.
    intact, independent = np.searchsorted(removed, [EPS[vectors.dtype], MOST_REMOVED]).tolist()
    if intact == k:
        return
    varying = np.setdiff1d(np.arange(size), constants)
    count = min(k, len(varying))
    basis = np.asfortranarray(vectors[varying, :count])
    if intact < independent:
        # From the overlaps that this caused alone: mending others, of eps, would mix large into small.
        kept, lost = basis[:, :independent], lost[:, :independent]
        gram = np.eye(independent) - inner(lost, lost, context)
        combine(kept, _core.inverse_cholesky(gram), context, out=kept)
    if independent < count:
        extend_basis(basis, independent, rng, context)
    vectors[varying, :count] = basis
    vectors[:, count:] = 0
    vectors[constants[: k - count], np.arange(count, k)] = 1
