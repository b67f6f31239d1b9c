"""Block Lanczos with full reorthogonalisation and thick restarts (Wu and Simon, 2000)."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._methods.dense import top_pairs
from rgdfast._methods.driver import AMPLE_PASSES, Iteration, Iterations, Patience, Run, drive
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.operator import Operator
from rgdfast._passes.thin import (
    combine,
    combine_in_float64,
    extend_basis,
    norms,
    random_columns,
    symmetric_times,
)
from rgdfast._rounding import ARITHMETIC
from rgdfast._runtime.context import Context

FEWEST_STEPS = 3  # before that, a lone eigenvalue just above a plateau can hide
PLATEAU = 100  # times tol: values this close may be the edge of one
MANY_PAIRS = 64  # beyond which a few probes are tried before every residual is computed
PROBES = 8  # random combinations of those pairs
DEFLATION_ROUNDINGS = 8  # that are left in the pairs which are to be projected out
HINT_DOUBT = 0.35  # gives each column a tenth of a random one, since a hint may lack a direction
STEEP = 1e-5  # eigenvalues this far below the largest are worth a solve of their own


def capacity_for(k: int, width: int) -> int:
    """The columns of the basis at which it restarts."""
    spare_blocks = max(8, 32 // width) if width <= 32 else 4  # fewer, since each is dear
    return (math.ceil(2 * k / width) + spare_blocks) * width


def is_unresolved(operator: Operator, values: Array, tol: float, precision: Dtype) -> bool:
    """Whether rounding in products with the largest value swamps the smallest."""
    sizes = np.abs(values)
    return bool(operator.noise(sizes.max(), precision) > tol * sizes.min())


def needs_deflation(operator: Operator, values: Array, tol: float) -> bool:
    """Whether the smallest values are swamped, but would not be with the largest projected out."""
    is_steep = not operator.norm and values[-1] < STEEP * values[0]
    return is_steep and is_unresolved(operator, values, tol, FLOAT64)


class Lanczos:
    """A Q[:, :m] = Q[:, :m + width] T[:m + width, :m], with orthonormal Q."""

    S: Array  # the last Ritz vectors, in the basis
    values: Array  # theirs

    def __init__(
        self,
        operator: Operator,
        run: Run,
        k: int,
        width: int,
        precision: Dtype,
        *,
        start: Array | None = None,
        hint: Estimate | None = None,
    ) -> None:
        """`start` fills the first block. A `hint` has more vectors than that, which are mixed to fit."""
        self.operator, self.run, self.k, self.width = operator, run, k, width
        self.precision, self.context = precision, operator.context
        column_bytes = operator.size * precision.itemsize
        least = (math.ceil(k / width) + 2) * width
        self.context.require(
            column_bytes * (least + 4 * width + k),
            f"A basis for {k} components of size {operator.size}",
            "Ask for fewer components.",
        )
        fits = int(self.context.memory / 2 / column_bytes / width - 1) * width
        self.capacity = max(least, min(capacity_for(k, width), fits))
        self.is_polishing = start is not None
        self.m = self.recent = self.steps = 0
        self.is_small = operator.size < self.capacity + 2 * width
        if self.is_small:
            # Each entry of the whole matrix errs by eps of its largest value.
            self.precision = FLOAT64
            return
        self.Q = _core.empty_columns(operator.size, self.capacity + width, precision)
        self.T = np.zeros((self.capacity + width, self.capacity))
        if hint is not None:
            mixing = run.rng.standard_normal((len(hint.values), width))
            start = combine(hint.vectors, mixing / math.sqrt(len(mixing)), self.context)
            start += random_columns(width, operator.size, run.rng).T * (
                HINT_DOUBT / operator.size**0.5
            )
        elif start is None and run.affords(AMPLE_PASSES):
            start = operator.first_block(width, run.rng)
        given = 0 if start is None else start.shape[1]
        if start is not None:
            _core.copy_columns(start, self.Q[:, :given])
        self.Q[:, given:width] = random_columns(width - given, operator.size, run.rng).T
        extend_basis(self.Q[:, :width], 0, run.rng, self.context)

    def solve(
        self, count: int, patience: Patience | float | None = None, guard: bool = False
    ) -> Estimate:
        """The top `count` Ritz pairs, of which the first k have converged if the budget allows.

        With `guard`, pair k + 1 must also settle: a start at a saddle has no residual either.
        """
        if self.is_small:
            return drive(self._whole_space(count), self.k, self.run)
        found = drive(self._iterations(count, guard), self.k, self.run, patience)
        return found._replace(vectors=combine(self.Q[:, : self.m], found.vectors, self.context))

    def refine(self, count: int, tol: float) -> Estimate:
        """Goes on from the last `solve`, to a smaller tolerance."""
        self.run = self.run.with_tol(tol)
        return self.solve(count)

    def _iterations(self, count: int, guard: bool) -> Iterations:
        """Their vectors are coordinates in the basis."""
        cost, due = self.operator.passes_to_apply, math.ceil(count / self.width)
        self.run.require(cost() + (due - 1) * min(cost(), 2))
        while True:
            if self.m == self.capacity:
                self._restart()
            self._step()
            is_full = self.m == self.capacity
            if self.m < count or (self.steps < due and not is_full and self.run.affords(cost())):
                continue
            errors = self._rayleigh_ritz(count, is_full)
            sizes = np.abs(self.values) if self.operator.by_size else self.values
            estimate = self._estimate(sizes, errors, guard).first(count)
            steps_left = yield Iteration(estimate, cost(), self.steps)
            due = self.steps + self._steps_to_skip(steps_left) + 1

    def believed_images(self, pairs: Estimate, weights: Array) -> Array:
        """A (vectors @ weights), as the recurrence has it, in float64."""
        m, width = self.m, self.width
        images = combine_in_float64(pairs.vectors, pairs.values[:, None] * weights, self.context)
        coordinates = _core.matmul(self.S[:, : len(weights)], weights)
        coupling = _core.matmul(self.T[m : m + width, :m], coordinates)
        images += combine_in_float64(self.Q[:, m : m + width], coupling, self.context)
        return images

    def _step(self) -> None:
        m, width = self.m, self.width
        images = self.operator.apply(self.Q[:, m : m + width])
        _core.copy_columns(images, self.Q[:, m + width : m + 2 * width])
        self.T[: m + 2 * width, m : m + width] = extend_basis(
            self.Q[:, : m + 2 * width], m + width, self.run.rng, self.context, self.recent
        )
        self.recent, self.m, self.steps = m, m + width, self.steps + 1

    def _rayleigh_ritz(self, count: int, for_restart: bool) -> Array:
        """Returns the new pairs' errors."""
        m = self.m
        if for_restart:  # about two thirds of the spare columns are freed, in whole blocks
            spare = m - count
            kept = m - max(1, (spare - spare // 3) // self.width) * self.width
        else:  # one more shows the gap
            kept = min(count + 1, m)
        self.values, self.S = _wanted(self.T[:m, :m].T, kept, self.operator.by_size, self.context)
        return norms(_core.matmul(self.T[m : m + self.width, :m], self.S))

    def _restart(self) -> None:
        m, width, kept = self.m, self.width, len(self.values)
        combine(self.Q[:, :m], self.S, self.context, out=self.Q[:, :kept])
        self.Q[:, kept : kept + width] = self.Q[:, m : m + width]
        self.T[:] = 0
        self.T[:kept, :kept] = np.diag(self.values)
        self.m, self.recent = kept, 0

    def _estimate(self, values: Array, errors: Array, guard: bool) -> Estimate:
        wanted, operator, tol = values[: self.k], self.operator, self.run.tol
        largest = max(abs(wanted[0]), abs(wanted[-1]), operator.norm)
        rounding = max(EPS[self.precision] * largest / 2, operator.floor / 4)
        is_settled = self.steps >= self._fewest_steps(values, guard)
        if self.precision == FLOAT64 and needs_deflation(operator, wanted, tol):
            rounding *= DEFLATION_ROUNDINGS  # the large values are needed to all of their digits
            is_settled &= errors[: self.k].max() <= rounding
        strictness = operator.strictness(values, tol)
        if guard and is_settled:
            own_tol = tol / np.max(strictness)
            is_settled = has_left_saddle(
                values, errors, self.k, operator.size, own_tol, rounding=rounding
            )
        allowance = strictness * rounding
        if self.precision != FLOAT64 and np.max(allowance) < tol * np.abs(wanted).min():
            allowance = 0.0  # tol is within reach, and the verdict allows only for float64
        return Estimate(values, self.S, strictness * errors, allowance, is_settled)

    def _fewest_steps(self, values: Array, guard: bool) -> float:
        if self.is_polishing and not guard:
            return 1
        last, following = values[self.k - 1], values[min(self.k, len(values) - 1)]
        has_gap = last - following > PLATEAU * self.run.tol * abs(last)
        if has_gap or abs(last) <= self.operator.floor:
            return FEWEST_STEPS
        # A value just above a plateau starts with 1 / sqrt(size) of the weight, and gains each step.
        return FEWEST_STEPS + math.log(self.operator.size) / 2

    def _steps_to_skip(self, steps_left: float) -> int:
        """Where a check costs about as much as a step, leave out those that are unlikely to succeed."""
        if self.run.callback is not None:
            return 0
        # In multiply-adds. The constant terms are Python's own work.
        step = self.operator.work + 12 * self.width * self.operator.size * self.m + 6e6
        check = 3 * self.m**3 + 300 * self.m**2 + 2e6
        return int(min(0.7 * steps_left, self.steps + 1, 20 * check / step))

    def _whole_space(self, count: int) -> Iterations:
        """A basis would fill the space, so take the identity."""
        self.run.require(self.operator.passes_to_apply())
        matrix = self.operator.apply(np.eye(self.operator.size))
        matrix, by_size = (matrix + matrix.T) / 2, self.operator.by_size
        pairs = decomposed(matrix, count, self.context, by_size)
        yield Iteration(pairs._replace(values=np.abs(pairs.values)) if by_size else pairs, 0)


def _wanted(matrix: Array, count: int, by_size: bool, context: Context) -> tuple[Array, Array]:
    if not by_size:
        return top_pairs(matrix, count, context)
    values, vectors = top_pairs(matrix, len(matrix), context)
    order = np.argsort(-np.abs(values), kind="stable")[:count]
    return values[order], vectors[:, order]


def decomposed(
    matrix: Array, count: int, context: Context, by_size: bool = False, negligible: float = 0
) -> Estimate:
    """The top pairs of an explicit matrix, by a dense eigensolver."""
    return checked(matrix, *_wanted(matrix, count, by_size, context), context, negligible)


def checked(
    matrix: Array, values: Array, vectors: Array, context: Context, negligible: float = 0
) -> Estimate:
    """With each pair's error; or with one bound on many residuals, if it is `negligible`."""
    rounding = ARITHMETIC * math.sqrt(np.einsum("ij,ij", matrix, matrix))
    if len(values) > MANY_PAIRS and values[-1] * negligible > EPS[FLOAT64] * values[0]:
        # R = A V / t - V holds the residuals. For random signs g, |R g| is about its Frobenius norm.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(values), PROBES))
        mixed = combine(vectors, np.hstack([signs / values[:, None], signs]), context)
        probed = symmetric_times(matrix, mixed[:, :PROBES], context) - mixed[:, PROBES:]
        bound = math.sqrt(np.einsum("ij,ij", probed, probed))
        if bound < negligible:
            return Estimate(values, vectors, bound * values, rounding)
    errors = norms(symmetric_times(matrix, vectors, context) - vectors * values)
    return Estimate(values, vectors, errors, rounding)


def has_left_saddle(
    values: Array, errors: Array, k: int, size: int, tol: float, *, rounding: float = 0
) -> bool:
    """Whether pair k + 1 is known well enough to rule out a larger value behind a given start."""
    if len(values) <= k:
        return False
    # A random vector has about 1 / sqrt(size) of any direction that is still hidden.
    gap = (values[k - 1] - values[k]) / (10 * math.sqrt(size))
    return bool(errors[k] <= max(gap, tol * abs(values[k - 1]) + rounding))
