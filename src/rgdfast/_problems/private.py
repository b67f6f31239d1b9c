"""Gaussian mechanisms for the top of a covariance. docs/privacy.md gives the argument.

Every row has length at most 1, and neighbouring data sets differ in one replaced row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._data.views import View
from rgdfast._methods.dense import top_pairs
from rgdfast._passes import products, sums
from rgdfast._passes.loader import Recipe
from rgdfast._passes.thin import combine, extend_basis, inner, make_orthonormal, random_columns
from rgdfast._rounding import ARITHMETIC
from rgdfast._runtime.context import Context
from rgdfast._runtime.costs import gram_bytes

SENSITIVITY = {"sum": 2.0, "squares": 1.0, "matrix": math.sqrt(2)}
ASSUMED_LINE = 512  # stored values in a sparse row, for the sizes of blocks
SUM_SHARE, SQUARES_SHARE = 0.25, 0.01
STEP_SHARES = (0.1, 0.1, 0.2, 0.6)  # the last step's noise stays in the answer


class Release(NamedTuple):
    """One noisy statistic, of rows divided by `row_norm`. The shares add up to 1."""

    name: str
    sensitivity: float
    sigma: float
    share: float


class ByShapeAlone(View):
    """A table that is cut into parts and blocks whatever it stores, so that its sums' order is public."""

    def __init__(self, base: Table) -> None:
        rows, columns = base.shape
        stored = rows * (min(columns, ASSUMED_LINE) if base.is_sparse else columns)
        super().__init__(base, base.schema, base.access._replace(stored=stored))

    def line_bytes(self, axis: int) -> float:
        return Table.line_bytes(self, axis) if self.is_sparse else self.base.line_bytes(axis)

    def cuts(self, axis: int, parts: int) -> list[int]:
        return Table.cuts(self, axis, parts)


class Privacy(NamedTuple):
    """How the budget was spent. Together the releases are one with this `noise_multiplier`."""

    epsilon: float
    delta: float
    row_norm: float
    neighbours: str
    mechanism: str
    noise_multiplier: float
    releases: tuple[Release, ...]


def noise_multiplier(epsilon: float, delta: float) -> float:
    """The least sigma / sensitivity: the analytic Gaussian mechanism (Balle and Wang, 2018)."""
    from scipy.special import log_ndtr

    def is_enough(sigma: float) -> bool:
        first = log_ndtr(1 / (2 * sigma) - epsilon * sigma)
        second = epsilon + log_ndtr(-1 / (2 * sigma) - epsilon * sigma)
        # delta = e^first - e^second, with room for rounding in the difference.
        return bool(
            math.exp(first) * (-math.expm1(min(second - first, 0)) + 1e-15 * (1 + epsilon - second))
            <= delta
        )

    low, high = 1e-6, 1e18
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


class Budget:
    """The only way from the data to the answer. Gaussian releases compose by adding their shares."""

    def __init__(self, multiplier: float, rng: "np.random.Generator") -> None:
        self.multiplier, self._rng, self.releases = multiplier, rng, list[Release]()

    @property
    def left(self) -> float:
        return 1 - sum(release.share for release in self.releases)

    def release(self, name: str, kind: str, share: float, exact: Any) -> Array:
        if share > self.left + 1e-12:
            raise RuntimeError("The privacy budget is overspent.")
        sigma = SENSITIVITY[kind] * self.multiplier / math.sqrt(share)
        self.releases.append(Release(name, SENSITIVITY[kind], sigma, share))
        return np.asarray(exact, FLOAT64) + sigma * self._rng.standard_normal(np.shape(exact))


class Scatter(NamedTuple):
    """Of the clipped rows' scatter matrix."""

    mean: Array
    trace: float
    values: Array
    vectors: Array


def _release_moments(
    moments: Array, rows: int, center: bool, budget: Budget
) -> tuple[Array, float]:
    squares = float(
        budget.release("squared lengths", "squares", SQUARES_SHARE, moments[:, sums.SQUARES].sum())
    )
    if not center:
        return np.zeros(len(moments)), squares
    mean = budget.release("sum of rows", "sum", SUM_SHARE, moments[:, sums.SUM]) / rows
    return mean, squares - rows * float((mean * mean).sum())


def by_covariance(
    table: Table, recipe: Recipe, k: int, center: bool, budget: Budget, context: Context
) -> Scatter:
    """Noise added once to the d x d matrix (Dwork, Talwar, Thakurta and Zhang, 2014)."""
    rows, size = table.shape
    context.require(gram_bytes(size), f"A {size} x {size} covariance", "Use mechanism='rgd'.")
    gram, _, moments, _ = sums.gram(table, recipe, "floats", context, measure=True)
    mean, trace = _release_moments(moments, rows, center, budget)
    noisy = budget.release("second moments", "matrix", budget.left, gram)
    centred = (noisy + noisy.T) / 2 - rows * np.outer(mean, mean)
    return Scatter(mean, trace, *top_pairs(centred, k, context))


def by_rgd(
    table: Table,
    recipe: Recipe,
    k: int,
    center: bool,
    budget: Budget,
    rng: "np.random.Generator",
    context: Context,
) -> Scatter:
    """Noisy Riemannian gradient descent with the step (W'A W)^-1, so that W <- qr(A W + noise).

    The sensitivity does not grow with W's width, so spare columns cost no privacy.
    """
    rows, size = table.shape
    width = min(size, _core.padded(2 * k + 8))
    context.require(48 * size * width, f"A block for {k} components", "Ask for fewer.")
    images = random_columns(size, width, rng).astype(FLOAT64)
    for step, share in enumerate(STEP_SHARES):
        W = images
        extend_basis(W, 0, rng, context)
        # Shrunk, so that rounding cannot have taken its norm past 1.
        shrunk = W * (1 - ARITHMETIC * width)
        exact, _, moments = products.fused(table, recipe, shrunk, None, context, measure=not step)
        if not step:
            mean, trace = _release_moments(moments, rows, center, budget)
            for_steps = budget.left
        images = budget.release(
            f"gradient {step + 1}", "matrix", share * for_steps, exact[:, :width]
        )
        images -= rows * np.outer(mean, _core.weighted_sums(W, mean))
    H = inner(W, images, context)
    values, rotation = _core.eigh((H + H.T) / 2, k)
    vectors = combine(images, rotation, context)
    vectors /= np.abs(vectors).max(axis=0)
    make_orthonormal(vectors, k, rng, context)
    return Scatter(mean, trace, values, vectors)
