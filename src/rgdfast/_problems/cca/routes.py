"""The routes to two tables' canonical pairs: the joint covariance, each view's PCA, or products."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.joined import join_views
from rgdfast._data.table import Table, spans
from rgdfast._methods.driver import AMPLE_PASSES, Run, first_converged
from rgdfast._methods.generalized_davidson import solve_pencil
from rgdfast._methods.gram import FINEST_RESOLUTION
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._methods.whitened_view import whitened
from rgdfast._methods.whitening import Whitening
from rgdfast._operators.view_columns import Confounds, ViewColumns
from rgdfast._operators.views import GramPencil, View, ViewPencil
from rgdfast._passes.thin import norms
from rgdfast._prepare.options import Options, missing_code
from rgdfast._problems.cca.canonical import (
    Canonical,
    FittedPair,
    best_pairs,
    from_covariance,
    judged,
    require_enough_rows,
)
from rgdfast._rounding import LEAST_CORRELATION
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context

Route: TypeAlias = Literal["shorts", "float32", "float64", "each view", "products"]

LARGEST_DENSE = 8000  # the size of matrix that "auto" will decompose
BYTES_FOR_AN_ENTRY = 200  # of that matrix: both views' matrices, their factors, and work space
NARROW = 500  # columns, whose joint matrix is cheap however few the rows
WORTH_FLOAT32 = 1e8  # multiply-adds in the joint matrix
WORTH_SHORTS = 256  # columns
# Steps of products, where an exact route can follow. The largest that fits costs about as many.
PATIENCE = 150
FAINTEST = 1e-12  # the share of a column's variance that iterating allows for, without a ridge
# A matrix is summed before confounds come off. If its rounding is a larger share than this of what
# they leave of a column, it may not even be positive semi-definite.
FINE_RESIDUAL = 1e-4
ILL_CONDITIONED = "A view's columns are too nearly dependent for float64. Raise ridge or tol."


class PairJob(NamedTuple):
    """All that the choice of routes depends on."""

    rows: int
    columns: tuple[int, int]
    precision: Dtype
    is_sparse: bool
    is_eight_bit: bool
    can_join: bool  # whether one recipe reads both views
    tol: float
    spare_passes: float
    memory: int


def plan(solver: str, job: PairJob) -> list[Route]:
    """The routes in the order to try them: each is dearer and more careful than the last."""
    size, largest = sum(job.columns), min(job.rows, max(job.columns))
    fits = largest <= LARGEST_DENSE and BYTES_FOR_AN_ENTRY * largest**2 <= job.memory
    routes: list[Route] = []
    if solver == "davidson" or (solver == "auto" and not fits):
        routes += ["products", "products"]  # the second goes on from the first
    if not fits and solver != "exact":
        return routes
    if job.can_join and size < max(2 * job.rows, NARROW):
        # With no pass left for a second try, the first has to count.
        may_round = job.precision == FLOAT32 and not job.is_eight_bit and job.spare_passes >= 3
        if may_round and not job.is_sparse and job.rows * size**2 >= WORTH_FLOAT32:
            error = 3 * costs.dither_level(size, job.rows * size) * math.sqrt(size)
            takes_shorts = error < job.tol and size > WORTH_SHORTS and _core.speedup("shorts") > 1
            routes.append("shorts" if takes_shorts else "float32")
        routes.append("float64")
    return [*routes, "each view"]


class TwoTables(NamedTuple):
    """A CCA's input. `options.missing` is the user's code, which each table stores in its own way."""

    x: Table
    y: Table
    options: Options
    ridges: tuple[float, float]
    confounds: Confounds | None = None

    def view(self, table: Table, ridge: float, precision: Dtype, context: Context) -> View:
        is_scaled = bool(self.options.scale)
        # Z Z' of bytes is exact and quick, but only if they are left as they are.
        keeps_bytes = bool(ridge) and table.dtype.itemsize == 1 and self.confounds is None
        options = self.options._replace(
            scale=is_scaled or not keeps_bytes, missing=missing_code(table, self.options.missing)
        )
        data = ViewColumns(table, options, precision, context, self.confounds)
        if data.count <= 1 or data.dimensions < 1:
            raise ValueError("A correlation needs more than 1 sample, but there is only 1 sample.")
        return View(data, is_scaled, ridge)

    def views(self, context: Context) -> tuple[View, View]:
        x_ridge, y_ridge = self.ridges
        x = self.view(self.x, x_ridge, FLOAT64, context)
        return x, self.view(self.y, y_ridge, FLOAT64, context)


class PairProblem:
    def __init__(self, tables: TwoTables, k: int, run: Run) -> None:
        self.tables, self.k, self.run = tables, k, run
        self._answers: list[FittedPair] = []
        self._patience, self._has_given_up = math.inf, False  # of the route by products

    def solve(self, solver: str) -> FittedPair:
        x, y, options = self.tables[:3]
        run, is_adjusted = self.run, self.tables.confounds is not None
        run.context.most_passes = run.max_passes
        # A code like -999.9 is a different number in each float dtype.
        codes = {repr(missing_code(table, options.missing)) for table in (x, y)}
        are_bytes = x.dtype == y.dtype and x.dtype.itemsize == 1
        job = PairJob(
            x.shape[0],
            (x.shape[1], y.shape[1]),
            FLOAT64 if is_adjusted else run.precision,
            x.is_sparse and y.is_sparse,
            are_bytes and options.in_use() <= {"scale"} and _core.speedup("integers") > 1,
            len(codes) == 1,
            run.tol,
            run.spare_passes,
            run.context.memory,
        )
        best = first_converged(self._attempts(plan(solver, job)), run)
        run.context.most_passes = math.inf
        return next(answer for answer in self._answers if answer.found.pairs is best)

    def _attempts(self, routes: list[Route]) -> Iterator[Callable[[], Estimate]]:
        if routes[-1] != "products":
            self._patience = PATIENCE
        for route in routes:
            if not (route == "products" and self._has_given_up):
                yield partial(self._attempt, route)

    def _attempt(self, route: Route) -> Estimate:
        run = self.run
        run.solver, run.advice = "davidson" if route == "products" else "exact", Run.advice
        views: tuple[View, ...]
        if route == "products":
            views, found = self._views, self._from_products()
        elif route == "each view":
            views, found = self._views, self._from_each_view()
        else:
            precision = FLOAT64 if route == "float64" else FLOAT32
            joined = join_views(
                self.tables.x, self.tables.y, for_kernels=self.tables.confounds is None
            )
            views = (self.tables.view(joined, 0.0, precision, run.context),)
            found = self._from_joint_view(views[0], route)
        mean, scale, variances = np.hstack([[v.data.centre, v.scale, v.variances] for v in views])
        parts = [effects for view in views if (effects := view.data.effects) is not None]
        columns, effects = (mean, scale, variances), np.hstack(parts) if parts else None
        self._answers.append(FittedPair(found, columns, views[0].data.count, effects))
        return found.pairs

    @cached_property
    def _views(self) -> tuple[View, View]:
        return self.tables.views(self.run.context)

    def _from_joint_view(self, joint: View, route: Route) -> Canonical:
        """One pass for both views."""
        data, operator, run = joint.data, joint.data.operator(), self.run
        run.require(operator.passes_for_gram() + bool(data.removed))
        gram = operator.rounded_gram(route) if route == "shorts" else operator.gram(data.precision)
        if (gram.noise > FINE_RESIDUAL * data.rounding.variances).any() and data.removed:
            zeros = np.zeros((joint.size, self.k))
            unknown = Estimate(np.zeros(self.k), zeros, np.ones(self.k), is_settled=False)
            return Canonical(unknown, zeros, None, None)
        gram = gram.scaled(joint.gain * math.sqrt(data.squares))
        pencil = GramPencil(gram.matrix, self.tables.x.shape[1], self.tables.ridges, data.rounding)

        def hides_variance(whitenings: list[Whitening]) -> bool:
            if all(pencil.ridges) and not run.affords(AMPLE_PASSES):
                return False  # it could change `ranks_`, but no pair
            if not run.affords(operator.passes_to_apply()):
                return True
            return _hides_variance(joint, pencil, whitenings)

        return from_covariance(pencil, gram, data.dimensions, self.k, run, hides_variance)

    def _from_each_view(self) -> Canonical:
        """For views wider than they are tall, or too ill-conditioned for a covariance matrix."""
        (x, y), run = self._views, self.run
        run.require(5 + bool(x.data.removed))
        run.reserved = 4  # for M, the weights, and their check
        first, second = whitened(x, run), whitened(y, run)
        run.reserved = 0
        ranks = first.rank, second.rank
        require_enough_rows(x.data.dimensions, ranks, self.tables.ridges)
        M, identity = np.zeros((first.size, second.size)), np.eye(second.size)
        vectors, spectrum = np.zeros((x.size + y.size, self.k)), np.zeros(0)
        if M.size:
            for columns in spans(0, second.size, max(64, (1 << 23) // x.data.rows)):
                M[:, columns] = first.against(second.scores(identity[:, columns]))
            spectrum, left, right = best_pairs(M, ranks, self.k, run)
            vectors = np.vstack([first.weights(left), second.weights(right)])
        is_truncated = x.data.is_truncated_at(first.rank), y.data.is_truncated_at(second.rank)
        pairs, covariances = judged(ViewPencil(x, y), vectors, run, is_truncated)
        is_decomposed = first.is_settled and second.is_settled
        if is_decomposed or run.max_passes == math.inf:
            run.advice = ILL_CONDITIONED
        pairs = pairs._replace(is_settled=pairs.is_settled and is_decomposed)
        return Canonical(pairs, covariances, spectrum, ranks)

    def _from_products(self) -> Canonical:
        (x, y), run, k = self._views, self.run, self.k
        run.require(5 + bool(x.data.removed))
        pencil = ViewPencil(x, y)
        x_columns, y_columns = (int(np.count_nonzero(view.variances)) for view in (x, y))
        require_enough_rows(x.data.dimensions, (x_columns, y_columns), pencil.ridges)
        vectors, is_settled = np.zeros((pencil.size, k)), True
        if x_columns and y_columns:
            own, start = run.aside(), None
            own.history, own.reserved = run.history, pencil.passes_to_apply
            # A correlation errs by r'inv(B) r, so a faint direction needs a smaller residual r.
            faintest = (pencil.ridge * pencil.units**2)[pencil.units > 0].min()
            own.tol = min(run.tol, math.sqrt(run.tol * max(faintest, FAINTEST)))
            if self._answers:  # the method's own measure was met, but not the verdict's
                last = self._answers[-1].found.pairs
                start = last.vectors[:, last.values > 0] if last.values.any() else None
                own.tol /= 10 * min(max(last.excess(run.tol), 1), 1e3)
            found = solve_pencil(pencil, k, own, start, self._patience)
            self._has_given_up = self._patience < math.inf and not is_converged(found, own.tol)
            real = int((found.values > LEAST_CORRELATION * found.values.max(initial=0)).sum())
            vectors[:, :real] = found.vectors[:, :real] * math.sqrt(2)  # each has half of v'B v
            is_settled = found.is_settled
        pairs, covariances = judged(pencil, vectors, run)
        is_settled &= _stands_clear_of_rounding(pencil, pairs, run.tol)
        pairs = pairs._replace(is_settled=pairs.is_settled and is_settled)
        return Canonical(pairs, covariances, None, None)


def _stands_clear_of_rounding(pencil: ViewPencil, pairs: Estimate, tol: float) -> bool:
    """Iterating finds no rank and is not backward stable, so weights that cancel get no excuse."""
    stored = [own.stored * np.count_nonzero(own.variances) for own in pencil.roundings]
    # The variance that storing the input gives each pair's scores, whose own is at most 1.
    noise = _core.weighted_sums(pairs.vectors**2, np.concatenate(stored) * pencil.variances)
    is_small = (pairs.errors <= tol * pairs.values + FINEST_RESOLUTION) | (pairs.values == 0)
    return bool((is_small & (noise <= tol)).all())


def _hides_variance(joint: View, pencil: GramPencil, whitenings: list[Whitening]) -> bool:
    """Whether the data itself varies along directions too faint for its covariance matrix."""
    data, deviations = joint.data, np.sqrt(pencil.variances)[:, None]
    nulls: list[Array] = []  # orthonormal in the tiles, whose columns have equal variances
    for part, found in zip(pencil.parts, whitenings, strict=True):
        null = np.zeros((pencil.size, found.null.shape[1]))
        null[part] = found.null * deviations[part]
        nulls.append(null[:, norms(null) > 0])
    both = np.split(data.operator().apply(np.hstack(nulls)), [nulls[0].shape[1]], axis=1)
    columns = np.count_nonzero(pencil.variances)
    for part, found, N, images in zip(pencil.parts, whitenings, nulls, both, strict=True):
        if not N.size:
            continue
        # N still holds a little of the other directions: take their share off N'C N.
        leak = _core.matmul((found.W * deviations[part]).T, images[part])
        projected = _core.matmul(N.T, images) - columns * _core.matmul(leak.T, leak)
        values, rotation = _core.eigh((projected + projected.T) / 2, len(projected))
        if (values > data.rounding.noise_along(_core.matmul(N, rotation))).any():
            return True
    return False
