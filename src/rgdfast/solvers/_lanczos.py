"""Block Lanczos with full reorthogonalisation and thick restarts (Wu and Simon, 2000)."""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._linalg import combine, combine_in_float64, extend_basis, norms, random_columns
from rgdfast._operators.operator import Operator
from rgdfast.solvers._driver import AMPLE_PASSES, Pairs, Run

FEWEST_STEPS = 3  # before that, a lone eigenvalue just above a plateau can hide
MOST_STEPS = 3000
STEEP = 1e-5  # eigenvalues this far below the largest are worth a solve of their own


def capacity_for(k: int, width: int) -> int:
    """The columns of the basis at which it restarts."""
    return (math.ceil(2 * k / width) + (max(8, 32 // width) if width <= 32 else 4)) * width


def is_unresolved(operator: Operator, values: Array, tol: float, precision: Dtype) -> bool:
    """Whether rounding in products with the largest value swamps the smallest."""
    sizes = np.abs(values)
    return bool(operator.noise(sizes.max(), precision) > tol * sizes.min())


def needs_deflation(operator: Operator, values: Array, tol: float) -> bool:
    """Whether the smallest values are swamped, but would not be with the largest projected out."""
    is_steep = not operator.norm and values[-1] < STEEP * values[0]
    return is_steep and is_unresolved(operator, values, tol, FLOAT64)


def _steps_left(excesses: dict[int, float]) -> float:
    """From the residuals over their targets at some steps, if they keep to their recent rate."""
    now = max(excesses)
    then = max((step for step in excesses if step <= now - 4), default=min(excesses))
    if not 1 < excesses[now] < excesses[then]:
        return 0 if excesses[now] <= 1 else math.inf
    return (now - then) * math.log(excesses[now]) / math.log(excesses[then] / excesses[now])


class Lanczos:
    """A Q[:, :m] = Q[:, :m + width] T[:m + width, :m], with orthonormal Q."""

    S: Array  # the last Ritz vectors, in the basis

    def __init__(
        self,
        operator: Operator,
        run: Run,
        k: int,
        width: int,
        precision: Dtype,
        start: Array | None = None,
    ) -> None:
        self.operator, self.run, self.k, self.width = operator, run, k, width
        self.precision, self.resources = precision, operator.resources
        column_bytes = operator.size * precision.itemsize
        least = (math.ceil(k / width) + 2) * width
        self.resources.require(
            column_bytes * (least + 4 * width + k),
            f"A basis for {k} components of size {operator.size}",
            "Ask for fewer components.",
        )
        fits = int(self.resources.memory / 2 / column_bytes / width - 1) * width
        self.capacity = max(least, min(capacity_for(k, width), fits))
        self.is_polishing = start is not None
        self.m = self.recent = self.steps = 0
        self.is_small = operator.size < self.capacity + 2 * width
        if self.is_small:
            return
        self.Q = _core.empty_columns(operator.size, self.capacity + width, precision)
        self.T = np.zeros((self.capacity + width, self.capacity))
        if start is None and run.affords(AMPLE_PASSES):
            start = operator.first_block(width, run.rng)
        given = 0 if start is None else start.shape[1]
        if given:
            _core.copy_columns(start, self.Q[:, :given])
        self.Q[:, given:width] = random_columns(width - given, operator.size, run.rng).T
        extend_basis(self.Q[:, :width], 0, run.rng, self.resources)

    def solve(self, count: int, most_steps: float = MOST_STEPS, guard: bool = False) -> Pairs:
        """The top `count` Ritz pairs, of which the first k have converged if the budget allows.

        After `most_steps` it goes on only while it expects to need fewer than that again.
        With `guard`, pair k + 1 must also settle: a start at a saddle has no residual either.
        """
        if self.is_small:
            return self._solve_whole(count)
        cost, due = self.operator.passes_to_apply, math.ceil(count / self.width)
        self.run.require(cost() + (due - 1) * min(cost(), 2))
        fewest = 1 if self.is_polishing and not guard else FEWEST_STEPS
        excesses: dict[int, float] = {}
        while True:
            self._step()
            is_last = not self.run.affords(cost())
            is_full, is_over = self.m == self.capacity, self.steps >= most_steps
            if self.m < count or not (self.steps >= due or is_last or is_full):
                continue
            values, errors = self._rayleigh_ritz(count, is_full)
            excess = float((errors[: self.k] / self._targets(values[: self.k])).max())
            excesses[self.steps] = excess
            if is_over:  # the steps so far are spent either way
                is_last |= self.steps >= 3 * most_steps or _steps_left(excesses) > most_steps
            converged = excess <= 1 and self.steps >= fewest
            if converged and guard:
                converged = self._has_settled(values, errors)
            self.run.record(Pairs(values, self.S, errors, False).residuals[: self.k].max())
            if converged or is_last:
                self.S = self.S[:, :count]
                vectors = combine(self.Q[:, : self.m], self.S, self.resources)
                return Pairs(values[:count], vectors, errors[:count], converged)
            due = self.steps + self._steps_to_skip(_steps_left(excesses)) + 1
            if is_full:
                self._restart(values)

    def believed_images(self, pairs: Pairs, weights: Array) -> Array:
        """A (vectors @ weights), as the recurrence has it, in float64."""
        m, width = self.m, self.width
        images = combine_in_float64(pairs.vectors, pairs.values[:, None] * weights, self.resources)
        if not self.is_small:
            coupling = _core.matmul(self.T[m : m + width, :m], _core.matmul(self.S, weights))
            images += combine_in_float64(self.Q[:, m : m + width], coupling, self.resources)
        return images

    def lowest_bound(self) -> float:
        """Very likely at or just below the smallest eigenvalue."""
        m = self.m
        values, S = _core.eigh(-self.T[:m, :m].T, 1)
        return -float(values[0] + norms(_core.matmul(self.T[m : m + self.width, :m], S))[0])

    def _step(self) -> None:
        m, width = self.m, self.width
        images = self.operator.apply(self.Q[:, m : m + width])
        _core.copy_columns(images, self.Q[:, m + width : m + 2 * width])
        self.T[: m + 2 * width, m : m + width] = extend_basis(
            self.Q[:, : m + 2 * width], m + width, self.run.rng, self.resources, self.recent
        )
        self.recent, self.m, self.steps = m, m + width, self.steps + 1

    def _rayleigh_ritz(self, count: int, for_restart: bool) -> tuple[Array, Array]:
        m = self.m
        kept = count + (m - count) // 3 if for_restart else count + 1
        kept = m - max(1, (m - kept) // self.width) * self.width if for_restart else min(kept, m)
        values, self.S = _core.eigh(self.T[:m, :m].T, kept)
        return values, norms(_core.matmul(self.T[m : m + self.width, :m], self.S))

    def _restart(self, values: Array) -> None:
        m, width, kept = self.m, self.width, len(values)
        combine(self.Q[:, :m], self.S, self.resources, out=self.Q[:, :kept])
        self.Q[:, kept : kept + width] = self.Q[:, m : m + width]
        self.T[:] = 0
        self.T[:kept, :kept] = np.diag(values)
        self.m, self.recent = kept, 0

    def _targets(self, values: Array) -> Array:
        sizes, tol = np.abs(values), self.run.tol
        largest = max(sizes.max(), self.operator.norm)
        rounding = max(EPS[self.precision] * largest / 2, self.operator.floor / 4, 1e-300)
        if self.precision == FLOAT64 and needs_deflation(self.operator, values, tol):
            return np.full(len(values), 8 * rounding)  # which needs all the large ones' digits
        return np.maximum(tol * sizes, rounding)

    def _has_settled(self, values: Array, errors: Array) -> bool:
        # A random vector has about 1 / sqrt(size) of any direction that is still hidden.
        k = self.k
        gap = (values[k - 1] - values[k]) / (10 * math.sqrt(self.operator.size))
        return bool(errors[k] <= max(gap, self._targets(values[:k])[-1]))

    def _steps_to_skip(self, steps_left: float) -> int:
        """Where a check costs about as much as a step, leave out those that are unlikely to succeed."""
        if self.run.callback is not None:
            return 0
        step = self.operator.work + 12 * self.width * self.operator.size * self.m + 6e6
        check = 3 * self.m**3 + 300 * self.m**2 + 2e6
        return int(min(0.7 * steps_left, self.steps + 1, 20 * check / step))

    def _solve_whole(self, count: int) -> Pairs:
        """A basis would fill the space, so take the identity."""
        self.run.require(self.operator.passes_to_apply())
        matrix = self.operator.apply(np.eye(self.operator.size, dtype=self.precision))
        matrix = (matrix + matrix.T).astype(FLOAT64) / 2
        values, vectors = _core.eigh(matrix, count)
        pairs = Pairs(
            values, vectors, norms(_core.matmul(matrix, vectors) - vectors * values), True
        )
        self.run.record(pairs.residuals[: self.k].max())
        return pairs
