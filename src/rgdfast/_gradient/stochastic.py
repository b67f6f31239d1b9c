"""What the per-sample methods share: their units, their budget of rows and their exact checks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._gradient.ascent import STEPS, AscentState, starting_point
from rgdfast._gradient.sampling import Draw, RowSupply, float32_bias, row_orders, row_recipe
from rgdfast._methods.driver import Iteration, Iterations, Run, drive
from rgdfast._methods.krylov import FRESH_COLUMNS, krylov
from rgdfast._methods.lanczos import Lanczos, is_unresolved
from rgdfast._methods.routes import Goal
from rgdfast._methods.subspace import ritz_pairs
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._operators.covariance import DataOperator
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._rounding import ARITHMETIC
from rgdfast._runtime.context import Context

DEFAULT_PASSES = 20  # for a rule whose error falls only as a power of the rows that it has seen
LINEAR_PASSES = 1000  # for one whose error falls by a factor in each pass
WILD_TURN = 0.1  # radians in a step, at which an iterate has certainly not settled
RESTLESS_TURN = 1e-3  # the same, for a step that is longer than is known to be stable


class OnePassState(Protocol):
    """A method's state on a stream that is read once."""

    @property
    def iterate(self) -> Array: ...

    def feed(self, draw: Draw) -> None: ...

    def estimate(self, run: Run) -> Estimate: ...


@dataclass(frozen=True)
class Stochastic(ABC):
    solver: str
    step: float | None
    batch_size: int | None
    sampling: str

    needs_dense_blocks = False
    works_in_either_dimension = False

    @property
    def default_passes(self) -> int:
        return DEFAULT_PASSES

    @abstractmethod
    def takes_single_rows(self, state: AscentState) -> bool:
        """Whether a step reads one row, which it does in float64."""

    @abstractmethod
    def iterations(self, descent: "Descent", start: Array) -> Iterations:
        """In the rows' units."""

    @abstractmethod
    def one_pass_state(self, start: Array, unit: float, context: Context) -> OnePassState:
        """For rows whose variances are in `unit`s."""

    def width(self, k: int, size: int, start: Array | None) -> int:
        """Spare vectors widen the gap that the k-th one has to close. The published rules have none."""
        is_free = k > 1 and start is None and self.step is None
        return min(size, k + 2 + k // 4) if is_free else k

    def find(self, operator: DataOperator, goal: Goal, run: Run) -> Estimate:
        k, start, run = goal.k, goal.start, run.with_default_budget(self.default_passes)
        # Sparse rows are not sampled for their units, so they are measured where that is affordable.
        if goal.needs_moments or (operator.table.is_sparse and run.affords(4)):
            run.require(1 + 1 / operator.data.rows)
            operator.data.measure()
        point = starting_point(start, operator.size, self.width(k, operator.size, start), run)
        descent = Descent(operator, k, run, self)
        found = drive(self.iterations(descent, point), k, run).first(k).times(1 / descent.share)
        if not is_converged(found, run.tol):
            return found
        if is_unresolved(operator, found.values, run.tol, FLOAT64):
            return _resolving_small_values(operator, found, run)
        return found if start is None else _ruling_out_saddles(operator, found, run)


def _resolving_small_values(operator: DataOperator, found: Estimate, run: Run) -> Estimate:
    """Gradient steps cannot see values that the largest one's rounding swamps. Deflation can."""
    k = len(found.values)
    if not run.affords(2 + k):
        return found._replace(is_settled=False)
    return krylov(operator, k, run.aside())


def _ruling_out_saddles(operator: DataOperator, found: Estimate, run: Run) -> Estimate:
    """A random start leaves a saddle, but a chosen one may sit on it, with no residual."""
    k = len(found.values)
    found = found._replace(advice="No pass was left to show that `start` did not lead to a saddle.")
    if not run.affords(operator.passes_to_apply()):
        return found._replace(is_settled=False)
    width = _core.padded(k + FRESH_COLUMNS, FLOAT64.itemsize)
    lanczos = Lanczos(operator, run.aside(), k, width, FLOAT64, start=found.vectors)
    top = lanczos.solve(k, guard=True)
    if (top.values > found.values * (1 + 2 * run.tol) + found.rounding).any():
        advice = "It stopped at a saddle: `start` has nothing of a top eigenvector."
        return found._replace(is_settled=False, advice=advice)
    return found._replace(is_settled=is_converged(top, run.tol))


class Product(NamedTuple):
    """A W over all the rows, the Ritz pairs that it gives, and how far rounding may have moved it."""

    images: Array
    pairs: Estimate
    noise: float


class Descent:
    """One stochastic solve of data that can be read again."""

    def __init__(self, operator: DataOperator, k: int, run: Run, method: Stochastic) -> None:
        self.operator, self.k, self.run, self.method = operator, k, run, method
        data, table, context = operator.data, operator.table, run.context
        self.rows, self.unit = data.rows, data.unit**2
        orders = row_orders(data.rows, context.block_lines(table, 0), method.sampling, run.rng)
        self._preprocess = data.preprocess  # which sets the rows' units
        self.supply = RowSupply(
            table, row_recipe(self._preprocess, table.is_sparse), orders, context
        )
        self._steps_seen, self._advice = 0.0, ""
        self._values: Array | None = None  # the latest k, as shares of the trace

    @property
    def share(self) -> float:
        """The operator's 1, in the rows' units."""
        data = self.operator.data
        return (data.squares / data.rows or 1) * (data.unit**2 / self.unit)

    def affords_check(self) -> bool:
        return self.run.affords(self.operator.passes_to_apply())

    def final_checks(self) -> int:
        """A budget of one pass goes on steps alone; a larger one ends with one exact product."""
        return 1 if self.spare_rows(1) >= self.rows else 0

    def spare_rows(self, checks: int) -> int:
        """The rows left in the budget, beside that many exact products."""
        spare = self.run.spare_passes - checks * self.operator.passes_to_apply()
        return max(0, int(spare * self.rows + 1e-3))

    @property
    def _allows_float32(self) -> bool:
        """Whether the columns are known to fit its range, and no wanted value seems too small for it."""
        operator = self.operator
        if (
            operator.precision != FLOAT32
            or operator.table.is_sparse
            or operator.data.columns is None
        ):
            return False
        values = self._values
        return values is None or not is_unresolved(operator, values, self.run.tol, FLOAT32)

    def _row_precision(self, state: AscentState) -> Dtype:
        if self.method.takes_single_rows(state) or not self._allows_float32:
            return FLOAT64
        has_same_units = self.operator.data.unit**2 == self.unit
        negligible = EPS[FLOAT32] * self.share / self.operator.size  # of the mean eigenvalue
        return (
            FLOAT32 if has_same_units and float32_bias(self._preprocess) <= negligible else FLOAT64
        )

    def take(self, count: int, state: AscentState) -> Iterator[Draw]:
        is_sparse = self.operator.table.is_sparse
        self.supply.rows = row_recipe(self._preprocess, is_sparse, self._row_precision(state))
        for draw in self.supply.take(count):
            yield draw
            self.require_finite(state)

    def require_finite(self, state: AscentState) -> None:
        if not _core.all_finite(state.arrays.W):
            operator = self.operator
            refuse_non_finite(operator.table, operator.data.options.missing, operator.context)
            raise ValueError(
                f"{self.method.solver} diverged: its iterate overflowed. Use a smaller step"
                + (" or less noise." if getattr(self.method, "noise", 0) else ".")
            )

    def exact(self, vectors: Array) -> Product:
        """A pass over all the rows. It is in float32 only once there are values to judge that by."""
        precision = FLOAT32 if self._values is not None and self._allows_float32 else FLOAT64
        shares = self.operator.apply(np.ascontiguousarray(vectors, precision))
        images = shares.astype(FLOAT64, copy=False) * self.share
        values, ritz, errors, *_ = ritz_pairs(vectors, images, self.run.context)
        noise = rounding = ARITHMETIC * abs(values[0])
        if precision == FLOAT32:  # no smaller error can be seen, and none is allowed for it
            noise = self.operator.noise(abs(values[0]) / self.share, FLOAT32) * self.share
            errors = np.maximum(errors, noise)
        return Product(images, Estimate(values, ritz, errors, rounding), noise)

    def iteration(self, found: Estimate, state: AscentState, next_passes: float = 0) -> Iteration:
        """Notes, too, whether a given step is too long for the iterate to settle."""
        self._values = found.values[: self.k] / self.share
        steps = state.arrays.counters[STEPS] - self._steps_seen
        self._steps_seen += steps
        turn = state.step_angle(steps)
        step, largest = self.method.step, found.values[0] * self.unit
        if steps and step is not None:
            self._advice = ""
            may_be_unstable = state.projects and step * largest > 1
            if turn > (RESTLESS_TURN if may_be_unstable else WILD_TURN):
                self._advice = (
                    f"step={step:g} diverges: each step still turns the iterate by "
                    f"{turn:.2g} radians. With exact gradients, steps below 2 / (largest eigenvalue), "
                    f"here at most {2 / largest:.2g}, are stable, and noisy ones need far less. "
                    "step=None chooses its own."
                )
        if self._advice:
            found = found._replace(advice=self._advice)
        return Iteration(found, next_passes, iterate=state.iterate)
