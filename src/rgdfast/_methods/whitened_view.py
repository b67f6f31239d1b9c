"""A view in coordinates in which Z'Z + ridge is the identity, from exact PCAs of its columns."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._data.table import spans
from rgdfast._methods.driver import Run
from rgdfast._methods.gram import exact_gram
from rgdfast._methods.subspace import cholesky_qr
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.pencil import units_for
from rgdfast._operators.view_columns import ViewColumns
from rgdfast._operators.views import Metric, ViewMatrix
from rgdfast._passes.thin import inner, norms
from rgdfast._rounding import ARITHMETIC, COLUMN_RIDGE, FINEST_RESOLUTION, TINY

# A PCA errs by eps times its largest column. Columns whose deviations differ by more than this
# get a PCA each, which a ridge allows because it is the same in any orthonormal basis.
TIER = 1e3
HARMLESS = 1e-3  # of tol, in a score: a small correlation magnifies the error


class ViewSVD:
    """The tiles as U diag(s) V', within their rank. Only the smaller of U and V is held."""

    def __init__(self, data: ViewColumns, run: Run) -> None:
        self.data, self.is_wide, self.tol = data, data.features > data.rows, run.tol
        operator = data.operator(transposed=self.is_wide)
        pairs = exact_gram(
            operator, min(operator.size, data.dimensions), run.aside(FINEST_RESOLUTION)
        )
        self.is_settled = pairs.is_settled
        if self.is_wide:
            rank = self._wide_rank(pairs)
        else:
            rank = data.rounding.rank(pairs.values, pairs.vectors, run.tol)
            pairs.vectors[data.rounding.variances == 0] = 0  # an eigensolver only comes near that
        self.values = np.sqrt(pairs.values[:rank] * data.squares)
        self._vectors = pairs.vectors[:, :rank]

    def _wide_rank(self, pairs: Estimate) -> int:
        """Between the bounds that hold for any direction, it takes V's columns to tell."""
        rounding, values = self.data.rounding, pairs.values
        possible = int((values > max(rounding.floor, rounding.resolution)).sum())
        rank = min(possible, int((values > rounding.ceiling).sum()))
        width = self.data.context.lines_in_a_block(8 * self.data.features)
        for doubtful in spans(rank, possible, width):
            V = self.data.transposed_times(pairs.vectors[:, doubtful])
            V /= np.maximum(norms(V), TINY)
            real = np.flatnonzero(values[doubtful] > rounding.noise_along(V))
            rank = doubtful.start + int(real[-1]) + 1 if real.size else rank
        return rank

    def weights(self, coordinates: Array) -> Array:
        """V diag(1 / s) coordinates, whose scores are U coordinates."""
        values = self.values[:, None]
        if not self.is_wide:
            return _core.matmul(self._vectors, coordinates / values)
        # V = Z'U / s, which leaves the scores an error of eps (s_1 / s)^2. A second step mends it.
        weights = self.data.transposed_times(self.scores(coordinates / values**2))
        error = ARITHMETIC * values[0] ** 2 * norms(coordinates / values**2)
        if (error > HARMLESS * self.tol * norms(coordinates)).any():
            lacking = coordinates - self.against(self.data.times(weights))
            weights += self.data.transposed_times(self.scores(lacking / values**2))
        return weights

    def scores(self, coordinates: Array) -> Array:
        """U coordinates."""
        if self.is_wide:
            return _core.matmul(self._vectors, coordinates)
        return self.data.times(self.weights(coordinates))

    def against(self, scores: Array) -> Array:
        """U'scores."""
        if self.is_wide:
            return inner(self._vectors, scores, self.data.context)
        images = self.data.transposed_times(scores)
        return _core.matmul(self._vectors.T, images) / self.values[:, None]


class OneTier:
    """Z = U diag(s) V' diag(gain), where the gain is one number if there is a ridge."""

    def __init__(self, whole: ViewSVD, gain: Array, metric: Metric, rank: int) -> None:
        self._whole, self._gain = whole, gain[:, None]
        self.rank, self.size, self.is_settled = rank, len(whole.values), whole.is_settled
        deviations = whole.values[:, None] * gain[0]
        self._shrinkage = deviations / np.hypot(
            metric.has_covariance * deviations, math.sqrt(metric.ridge)
        )

    def weights(self, coordinates: Array) -> Array:
        return self._whole.weights(self._shrinkage * coordinates) / self._gain

    def scores(self, coordinates: Array) -> Array:
        return self._whole.scores(self._shrinkage * coordinates)

    def against(self, scores: Array) -> Array:
        """The covariances of the coordinates with some scores."""
        return self._shrinkage * self._whole.against(scores)


class Tiers:
    """F holds each tier's principal scores. [F; sqrt(ridge) I] W = Q has orthonormal columns."""

    def __init__(self, tiers: list[tuple[ViewSVD, float]], metric: Metric, rank: int) -> None:
        """Each tier comes with the gain that takes it to Z's units."""
        self._tiers = [(tier, gain) for tier, gain in tiers if len(tier.values)]
        self.is_settled = all(tier.is_settled for tier, _ in tiers)
        self.rank, self.size = rank, sum(len(tier.values) for tier, _ in tiers)
        rows, self._context = tiers[0][0].data.rows, tiers[0][0].data.context
        needed = 32 * (rows + self.size) * self.size
        self._context.require(needed, "A ridge on columns in such mixed units", "Pass scale=True.")
        F = np.hstack([tier.scores(np.diag(tier.values * gain)) for tier, gain in self._tiers])
        root = math.sqrt(metric.ridge)
        if not metric.has_covariance:
            self._Q, self._W = F / root, np.eye(self.size) / root
            return
        Q = np.vstack([F, np.diag(np.maximum(root, COLUMN_RIDGE * norms(F)))])
        Q, self._W = cholesky_qr(Q, self._context, shift=4 * self.size**2 * EPS[FLOAT64])
        for _ in range(2):  # the shift lets the first round succeed, and these make up for it
            Q, step = cholesky_qr(Q, self._context)
            self._W = _core.matmul(self._W, step)
        self._Q = Q[:rows]

    def weights(self, coordinates: Array) -> Array:
        bounds = np.cumsum([len(tier.values) for tier, _ in self._tiers])
        parts = np.split(_core.matmul(self._W, coordinates), bounds[:-1])
        pairs = zip(self._tiers, parts, strict=True)
        return np.sum([tier.weights(tier.values[:, None] * part) for (tier, _), part in pairs], 0)

    def scores(self, coordinates: Array) -> Array:
        return _core.matmul(self._Q, coordinates)

    def against(self, scores: Array) -> Array:
        return inner(self._Q, scores, self._context)


def whitened(view: ViewMatrix, run: Run) -> OneTier | Tiers:
    """It has `size` coordinates. Its `rank` is that of the columns at equal variances."""
    data, metric = view.data, view.metric
    if not metric.ridge or view.is_scaled or not view.variances.any():
        whole = ViewSVD(data, run)
        return OneTier(whole, view.gain, metric, len(whole.values))

    # Columns that are small beside the ridge need no more than the ridge's precision.
    varies, floor = view.variances > 0, metric.ridge if metric.has_covariance else TINY
    sizes = np.sqrt(view.variances + floor)
    numbers = np.floor(np.log(sizes.max() / sizes) / math.log(TIER))
    tiers = []
    for number in np.unique(numbers[varies]):
        gains = view.gain * (varies & (numbers == number))
        columns = data.rescaled(gains / gains.max())
        tiers.append((ViewSVD(columns, run), float(gains.max())))

    tier, gain = tiers[0]
    rank, variances = len(tier.values), view.variances[varies]
    # The first tier's rank is the view's if it is full, or if the columns are of like sizes.
    if data.is_truncated_at(rank) and variances.max() > TIER**2 * variances.min():
        rank = len(ViewSVD(data.rescaled(units_for(data.rounding.variances)), run).values)
    if len(tiers) > 1:
        return Tiers(tiers, metric, rank)
    # The tier's factor is zero for the columns that do not vary, and so are their weights.
    return OneTier(tier, np.full(view.size, gain), metric, rank)
