"""Many PCA problems with the same columns: in compiled loops where those can vouch for the answer."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table
from rgdfast._data.views import ALL, select
from rgdfast._errors import InputError
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import is_converged
from rgdfast._passes.faults import is_missing
from rgdfast._prepare.options import checked_options, sample_count
from rgdfast._problems.many import costs
from rgdfast._problems.many.fits import Fits, Matrices, require_room
from rgdfast._problems.pca.problem import Problem
from rgdfast._rounding import DEFAULT_TOL, orient, sign_slack
from rgdfast._runtime.context import Context
from rgdfast._runtime.costs import WORK_PER_CALL
from rgdfast._runtime.team import in_ranges

MOST_COLUMNS_ACROSS = 128  # beyond them, a matrix in each vector lane no longer fits in cache
ALWAYS_SMALL = 64  # columns; up to here, one pass of sums beats PCA on any number of rows
RUN = 32  # windows that each start from the last; fixed, so that the bits repeat on any threads
TRIAL = 32  # problems, which show whether float32 sums will do for the others
LEAST_SUCCESS = 0.75  # float32 saves about a quarter of the work, and each failure wastes it all
LEAST_SHARE_LEFT = 0.01  # passing over a solved problem takes time too
UNRESOLVED = "Its smallest components could not be resolved."

Kernel = TypeVar("Kernel", _core.FreshProblems, _core.GrowingWindows)


class Settings(NamedTuple):
    k: int
    center: bool
    scale: bool
    codes: Array | None = None  # what marks a gap in each problem
    fewest: int = 0  # values that a column needs, or it is left out
    halflife: float | None = None

    @property
    def is_plain(self) -> bool:
        return self.codes is None and self.halflife is None

    def weights(self, rows: int) -> Array:
        """The last row's is 1."""
        return np.exp2(np.arange(1 - rows, 1) / (self.halflife or math.inf))


class Batch:
    """The answers so far. Each way of solving takes the problems that are left, and may leave some.

    `means` are the columns' own, whether or not they are subtracted.
    """

    def __init__(
        self, matrices: Matrices, settings: Settings, precision: Dtype, context: Context
    ) -> None:
        count, k, size = len(matrices), settings.k, matrices[0].shape[1]
        if k > size:
            raise ValueError(f"k={k} is more than the {size} columns.")
        require_room(count, k, size, precision.itemsize, context)
        self.matrices, self.settings, self.size = matrices, settings, size
        self.precision, self.tol, self.context = precision, DEFAULT_TOL[precision], context
        self.problems = _core.Problems(matrices, size, settings.codes)

        self.components = np.empty((count, k, size), precision)
        self.variances, self.totals = np.empty((count, k)), np.empty(count)
        self.means, self.scales = np.empty((2, count, size))
        self.ok, self.errors = np.zeros(count, bool), dict[int, str]()
        self.answers = _core.Answers(
            components=self.components,
            variances=self.variances,
            totals=self.totals,
            means=self.means,
            scales=self.scales,
            solved=self.ok,
            center=settings.center,
            scale=settings.scale,
            tol=self.tol,
            slack=sign_slack(self.tol),
        )

    def solved(self) -> Fits:
        """Of problems that have no rows in common."""
        if isinstance(self.matrices, np.ndarray):
            lengths = np.full(len(self.matrices), self.matrices.shape[1])
        else:
            lengths = np.array(list(map(len, self.matrices)))
        if self.suits_sums(rows := float(lengths.mean())):
            self.solve_by_sums(rows)
        self.solve_afresh(lengths, are_neighbours=False)
        self.solve_one_by_one()
        return self.fits()

    def fits(self) -> Fits:
        codes, errors = self.settings.codes, np.full(len(self.ok), None)
        errors[list(self.errors)] = list(self.errors.values())
        return Fits(
            components=self.components,
            variances=self.variances,
            ratios=self.variances / np.where(self.totals == 0, 1, self.totals)[:, None],
            means=self.means,
            scales=self.scales,
            codes=np.zeros(len(self.ok)) if codes is None else codes,
            counts=self.settings.k * self.ok,
            errors=errors,
            center=self.settings.center,
            has_gaps=codes is not None,
        )

    def share_out(
        self, work: float, call: Callable[[int, int], None], *, multiple: int = 1, memory: float = 0
    ) -> None:
        """`work` and `memory` are for one problem."""
        work *= max(LEAST_SHARE_LEFT, 1 - self.ok.mean())
        in_ranges(len(self.ok), work, call, self.context.threads(memory), multiple)

    # One pass of sums about a row, for narrow problems without gaps or weights.

    def suits_sums(self, rows: float) -> bool:
        is_cheaper = costs.small_problem_work(rows, self.size) < costs.fit_work(rows, self.size)
        return self.settings.is_plain and (is_cheaper or self.size <= ALWAYS_SMALL)

    @property
    def goes_across(self) -> bool:
        """Whether each vector lane should decompose a matrix of its own."""
        return self.size <= MOST_COLUMNS_ACROSS

    def solve_by_sums(self, rows: float) -> None:
        """In the quickest way first, and in more careful ones for any problems that are left."""
        work = costs.small_problem_work(rows, self.size)

        def solve(start: int, stop: int, *, precision: Dtype, across: bool) -> None:
            if not self.ok[start:stop].all():
                kernel = _core.SmallProblems(
                    self.answers, itemsize=precision.itemsize, across=across
                )
                kernel.solve(self.problems, start, stop)

        ways = [partial(solve, precision=FLOAT64, across=False)]
        if self.goes_across:
            ways.insert(0, partial(solve, precision=FLOAT64, across=True))
        if self.precision == FLOAT32:
            in_float32 = partial(solve, precision=FLOAT32, across=self.goes_across)
            in_ranges(min(TRIAL, len(self.ok)), work, in_float32, self.context.threads())
            if len(self.ok) > TRIAL and self.ok[:TRIAL].mean() >= LEAST_SUCCESS:
                ways.insert(0, in_float32)
        for way in ways:
            if not self.ok.all():
                self.share_out(work, way)

    # From standardised rows, for any shape, gaps and weights.

    def weighted_kernels(
        self, kind: type[Kernel], lengths: Array, *, most_rows: int, most_steps: int
    ) -> Callable[[], Kernel]:
        """What gives each thread its own kernel, which it keeps, as fresh memory is slow to touch.

        Problems of more than `most_rows` are left. Lanczos may take `most_steps`.
        """
        settings = self.settings
        weights = settings.weights(int(lengths.max()))
        roots, totals = np.sqrt(weights[-most_rows:]), _totals_and_divisors(weights, lengths)
        randoms = np.random.default_rng(0).standard_normal((2, self.size))
        own = threading.local()

        def kernel() -> Kernel:
            if not hasattr(own, "kernel"):
                pairs = _core.TopPairs(settings.k, randoms, most_rows, most_steps)
                own.kernel = kind(
                    self.answers,
                    self.problems,
                    pairs,
                    roots=roots,
                    weights=totals,
                    fewest=settings.fewest,
                )
            return own.kernel

        return kernel

    def solve_afresh(self, lengths: Array, are_neighbours: bool) -> None:
        if self.ok.all():
            return
        size, k = self.size, self.settings.k
        is_usual = self.settings.is_plain and not are_neighbours
        suited = (
            rows
            for rows in np.unique(lengths[~self.ok])[::-1].tolist()
            if costs.suits_compiled_fit(rows, size, k, is_usual)
            and costs.compiled_fit_bytes(rows, size) < self.context.memory / 2
        )
        if not (most_rows := next(suited, 0)):
            return
        rows = min(float(lengths.mean()), most_rows)
        work = costs.compiled_fit_work(rows, size, k)
        steps = costs.warm_steps(work, 2 * rows, size, k) if are_neighbours else 0
        kernel = self.weighted_kernels(
            _core.FreshProblems, lengths, most_rows=most_rows, most_steps=steps
        )
        run = RUN if steps else 1

        def solve(start: int, stop: int) -> None:
            kernel().solve(start, stop, run)

        self.share_out(work, solve, multiple=run, memory=costs.compiled_fit_bytes(most_rows, size))

    # By PCA's own routes.

    def solve_one_by_one(self) -> None:
        if not (rest := np.flatnonzero(~self.ok).tolist()):
            return
        threads = self.context.threads()
        is_shared = len(rest) >= 2 * threads

        def fit_range(start: int, stop: int) -> None:
            for index in rest[start:stop]:
                try:
                    sharing = threads if is_shared else 1
                    self._fit(index, Context(threads // sharing, self.context.memory // sharing))
                except ValueError as error:
                    self._fail(index, error)

        in_ranges(len(rest), WORK_PER_CALL, fit_range, threads if is_shared else 1)

    def _fit(self, index: int, context: Context) -> None:
        k, center, scale, codes, fewest, halflife = self.settings
        matrix, code = self.matrices[index], None if codes is None else float(codes[index])
        table: Table = ArrayTable(matrix)
        kept = np.arange(self.size)
        if fewest and code is not None:
            is_gap = is_missing(matrix, code)
            kept = np.flatnonzero(len(matrix) - is_gap.sum(axis=0) >= fewest)
        if len(matrix) < max(2, k) or len(kept) < k:
            raise ValueError(
                f"{len(matrix)} row(s) and {len(kept)} column(s) are too few for {k} component(s)."
            )
        if len(kept) < self.size:
            table = select(table, ALL, kept)
        weights = None if halflife is None else self.settings.weights(len(matrix))
        options = checked_options(table, center, scale, code, weights)
        run = Run(context, self.precision)
        problem = Problem(None, table, options, k, run)
        if problem.data.count <= 1:
            raise ValueError("A variance needs more than 1 sample, but one row has all the weight.")
        found, data = problem.solve(k), problem.data
        if not is_converged(found, run.tol):
            raise ValueError(UNRESOLVED)

        self.totals[index] = data.total_variance(data.count - 1)
        self.variances[index] = found.values * self.totals[index]
        self.components[index], self.means[index], self.scales[index] = 0, np.nan, 1
        self.components[index][:, kept] = found.vectors.T
        orient(self.components[index], run.tol)
        self.means[index, kept], self.scales[index, kept] = data.measure().mean, data.scale
        self.ok[index] = True

    def _fail(self, index: int, error: ValueError) -> None:
        self.errors[index] = cause_of(error)
        for array in self.components, self.variances, self.totals, self.means, self.scales:
            array[index] = np.nan


def cause_of(error: ValueError) -> str:
    """The hint is dropped, as it would name an option of `PCA`."""
    return error.describe(with_hint=False) if isinstance(error, InputError) else str(error)


def _totals_and_divisors(weights: Array, lengths: Array) -> Array:
    """For the last so many weights: their sum, and what PCA divides a sum of squares by."""
    totals = np.cumsum(weights[::-1])[lengths - 1]
    counts = totals.copy()
    few = np.flatnonzero(totals < 2)  # `sample_count` takes any larger sum as it is
    if few.size:
        squares = np.cumsum(weights[::-1] ** 2)[lengths[few] - 1]
        counts[few] = list(map(sample_count, totals[few], squares))
    return np.column_stack([totals, totals - totals / counts])
