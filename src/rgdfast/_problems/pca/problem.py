"""A table's principal axes, sought in the smaller of its two dimensions."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._data.views import densified
from rgdfast._methods.driver import Run
from rgdfast._methods.jacobi import jacobi
from rgdfast._methods.routes import Goal, Known, Route, first_converged
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._operators.covariance import Covariance, DataOperator, Dual
from rgdfast._operators.noisy import has_noisy_form
from rgdfast._passes.thin import inner, make_orthonormal, norms
from rgdfast._prepare.options import Options
from rgdfast._prepare.rank import Rounding
from rgdfast._prepare.standardised import Standardised
from rgdfast._problems.pca import plan
from rgdfast._problems.pca.routes import CovarianceRoute
from rgdfast._rounding import (
    ARITHMETIC,
    FAINT_LIFT,
    JACOBI_FACTOR,
    LIFT_ROUNDINGS,
    STORAGE_ROUNDINGS,
)
from rgdfast._runtime.context import Context

UNITS_APART = "The columns' units are too far apart for float64: pass scale=True, or rescale them."
LIFT_PASSES = 1  # from the vectors of Z Z' to those of Z'Z


def within_rank(found: Estimate, rounding: Rounding, tol: float) -> Estimate:
    """A covariance's pairs as they are returned, with the allowances that the verdict gives them."""
    values, vectors, errors = found.values, found.vectors, found.errors
    rank = rounding.rank(values, vectors, tol)
    if rank == len(values) and (errors <= tol * values).all():
        return found._replace(rounding=0.0)
    allowance, tail = rounding.allowance(vectors), np.arange(len(values)) >= rank
    # Beyond the rank t is 0, so the error is |C v|. It may be rounding's variance, and tol of the total.
    allowance[rank:] += rounding.noise_along(vectors[:, rank:]) + tol
    errors = np.where(tail, errors + np.abs(values), errors)
    return found._replace(values=np.where(tail, 0, values), errors=errors, rounding=allowance)


def as_answer(found: Estimate, rounding: Rounding, tol: float) -> Estimate:
    """A route's own pairs, within the rank. A value that is lost in the route's noise is not beyond it."""
    answer = within_rank(found, rounding, tol)
    is_known = found.errors <= np.maximum(answer.rounding - tol, found.rounding)
    if is_known[answer.values == 0].all() or is_converged(found, tol):
        return answer
    return answer._replace(is_settled=False)


class _Lift(NamedTuple):
    """v = Z'u / |Z'u| for each pair. v's sign may be changed in place, so u's is tied to one entry."""

    right: Array
    peaks: tuple[Array, Array]  # the place of each component's largest entry
    left: Array  # the u that make those entries positive


class _OnRows(NamedTuple):
    """A route that is taken with Z Z', although the problem is posed with Z'Z."""

    route: CovarianceRoute
    problem: "Problem"

    @property
    def solver(self) -> str:
        return self.route.solver

    def find(self, operator: DataOperator, goal: Goal, run: Run) -> Estimate:
        dual = Dual(operator.data)
        found = self.route.find(dual, goal._replace(earlier=None), run.reserving(LIFT_PASSES))
        return self.problem.lifted(dual, found, goal.k)


class _Jacobi:
    """The last resort, where some columns dwarf the rest."""

    solver = "exact"

    def find(self, data: Standardised, goal: Goal, run: Run) -> Estimate:
        whole = jacobi(data, max(goal.k, min(data.table.shape)), run)
        rounding = data.rounding._replace(arithmetic=JACOBI_FACTOR * data.rounding.arithmetic)
        # A real direction after the k-th keeps all before it within the rank.
        count = max(goal.k, rounding.rank(whole.values, whole.vectors, run.tol))
        found = _measured(data, whole.first(count))
        run.record(found.first(goal.k))
        return within_rank(found, rounding, run.tol).first(goal.k)._replace(advice=UNITS_APART)


def _measured(data: Standardised, found: Estimate) -> Estimate:
    vectors = found.vectors.astype(FLOAT64)
    errors = norms(Covariance(data).apply(vectors) - vectors * found.values)
    return found._replace(errors=errors, is_measured=True)


class Problem:
    """The top pairs of Z'Z over its trace. A route of None leaves the choice to the planner."""

    _lift: _Lift | None = None  # the last one, kept for genotypes, whose u PLINK's files hold
    _needs_jacobi = False  # whether a route has converged by its own standard, but not by ours

    def __init__(
        self,
        route: CovarianceRoute | None,
        table: Table,
        options: Options,
        k: int,
        run: Run,
        *,
        start: Array | None = None,
        needs_moments: bool = True,
    ) -> None:
        self.route, self.run, self._goal = route, run, Goal(k, start, None, needs_moments)
        if table.is_sparse and not table.access.is_remote and self._wants_dense_blocks(table, k):
            table = densified(table)
        self.data = Standardised(table, options, run.precision, run.context)
        can_transpose = route is None or route.works_in_either_dimension
        can_transpose &= start is None and not table.access.is_remote
        is_wide = can_transpose and table.shape[1] > table.shape[0]
        self.operator: DataOperator = (Dual if is_wide else Covariance)(self.data)
        self.search = run.reserving(LIFT_PASSES) if is_wide else run  # for the operator's pairs

    def _wants_dense_blocks(self, table: Table, k: int) -> bool:
        if self.route is None:
            return plan.prefers_dense_blocks(table.shape, table.access, k)
        return self.route.needs_dense_blocks

    def job(self, k: int) -> plan.Job:
        table, operator, run = self.data.table, self.operator, self.search
        return plan.Job(
            shape=table.shape,
            access=table.access,
            axis=int(operator.transposed),
            precision=operator.precision,
            k=k,
            tol=run.tol,
            spare_passes=run.spare_passes,
            memory=run.context.memory,
            is_eight_bit=operator.is_eight_bit,
            takes_stride=operator.takes_stride,
            has_noisy_form=self._goal.start is None and has_noisy_form(operator.data),
        )

    def sampled_spectrum(self, job: plan.Job) -> Array | None:
        if not plan.wants_sample(job):
            return None
        return self.operator.sampled_spectrum(plan.sampled_count(job))

    def _plan(
        self, k: int, route: CovarianceRoute | None
    ) -> tuple[list[Route[DataOperator, Estimate]], Goal]:
        """For as many of the operator's top k pairs as can be more than zero."""
        operator = self.operator
        loses_a_dimension = operator.transposed and self.data.options.center
        job = self.job(min(k, operator.size - 1 if loses_a_dimension else operator.size))
        if route is None:
            routes = plan.plan(job, self.sampled_spectrum(job))
        else:
            routes = plan.with_fallbacks(route, job)
        goal = self._goal if self._goal.k == job.k else self._goal._replace(k=job.k)
        if goal.start is None and plan.iterates_on_rows(routes[0], job):
            return [_OnRows(routes[0], self), *routes[1:]], goal
        return list(routes), goal

    def find(self, k: int, route: CovarianceRoute | None) -> Estimate:
        """The operator's own pairs, to the accuracy that its methods can see."""
        routes, goal = self._plan(k, route)
        return first_converged(routes, self.operator, goal, self.search)

    def solve(self, k: int, found: Estimate | None = None) -> Estimate:
        """The answer. `found` is what `find` has given already."""
        operator, run = self.operator, self.run
        with run.context.limited_to(run.max_passes):
            if isinstance(operator, Dual):
                found = found or self.find(k, self.route)
                answer = self._finished(self.lifted(operator, found, k))
            elif found is not None:
                answer = self._finished(found)
            else:
                routes, goal = self._plan(k, self.route)
                useful = takewhile(lambda _: not self._needs_jacobi, routes)
                answer = first_converged(useful, operator, goal, run, self._finished)
            if self._needs_jacobi:
                last: list[Route[Standardised, Estimate]] = [Known(answer), _Jacobi()]
                answer = first_converged(last, self.data, Goal(k), run)
        self.data.leave_out_constants(answer.vectors, run.rng)
        return answer

    def left_vectors(self, answer: Estimate, components: Array) -> Array | None:
        """The eigenvectors of Z Z', with the components' signs, if the answer was lifted from them."""
        if self._lift is None or self._lift.right is not answer.vectors or not answer.values[-1]:
            return None
        return self._lift.left * np.sign(components[self._lift.peaks])

    def _finished(self, found: Estimate) -> Estimate:
        """The answer as it is returned, with errors that hold entry by entry."""
        if self.data.columns is None:  # no exact pass was made
            return found
        rounding, tol = self.data.rounding, self.run.tol
        answer = as_answer(found, rounding, tol)
        if found.values[-1] * tol > ARITHMETIC * found.values[0] or not is_converged(found, tol):
            return answer
        # The methods' own bounds allow eps of the largest value, and their resolution is its square.
        # Where one column dwarfs the rest, that is more than the small pairs may have.
        self._needs_jacobi = True
        if rounding.floor < rounding.resolution and found.values[-1] * tol < rounding.resolution:
            return answer._replace(is_settled=False, advice=UNITS_APART)
        allowed = tol * answer.values + answer.rounding
        if (allowed > EPS[FLOAT64] * found.values[0]).all() and is_converged(answer, tol):
            return answer
        if not self.run.affords(2):
            return answer._replace(is_measured=False)
        return within_rank(_measured(self.data, found), rounding, tol)._replace(advice=UNITS_APART)

    def _lifts_in_float32(self, values: Array) -> bool:
        if not len(values):
            return True
        # Z'u errs by less than eps times Z's Frobenius norm, and has length s_u.
        own = LIFT_ROUNDINGS * np.sqrt((1 + self.data.offset_share()) / values[-1])
        # Orthogonalising hands the first vector's error on to the last, beyond what storing it would.
        handed_on = (LIFT_ROUNDINGS - STORAGE_ROUNDINGS) * values[0] / values[-1]
        return bool(EPS[FLOAT32] * max(own, handed_on) < self.run.tol)

    def lifted(self, dual: Dual, found: Estimate, k: int) -> Estimate:
        """v = Z'u / |Z'u|. Its residual is Z' times u's, which is no larger in proportion."""
        values, tol = found.values, self.run.tol
        unresolved = 0 if is_converged(found, tol) else dual.noise(values[0], self.run.precision)
        real = int((values > max(dual.floor, unresolved)).sum())
        precision = dual.precision if self._lifts_in_float32(values[:real]) else FLOAT64
        weights = np.zeros((dual.size, k))
        lengths = np.sqrt(values[:real]) * np.sqrt(self.data.squares)
        weights[:, :real] = found.vectors[:, :real] / lengths
        vectors = dual.lift(weights, precision)
        if real and values[real - 1] < FAINT_LIFT:
            real = _count_distinct(vectors[:, :real], dual.context)
            make_orthonormal(vectors[:, :real], real, self.run.rng, dual.context)
        if real < k:
            vectors[:, real:] = self.run.rng.random((len(vectors), k - real)) - 0.5
        # An overlap with the first vector counts t_1 / t_u times in a residual.
        harmless = tol / 8 * values[real - 1] / values[0] if real else 0
        make_orthonormal(vectors, real, self.run.rng, dual.context, harmless)
        if real == k and self.data.table.access.is_packed:
            peaks = np.arange(k), np.abs(vectors).argmax(axis=0)
            self._lift = _Lift(vectors, peaks, found.vectors * np.sign(vectors.T[peaks]))
        values, errors = (np.pad(array, (0, k - len(values))) for array in (values, found.errors))
        values[real:], rounding = 0, float(np.max(found.rounding))
        return found._replace(values=values, vectors=vectors, errors=errors, rounding=rounding)


def _count_distinct(vectors: Array, context: Context) -> int:
    """How many of the first are about of length 1, and about orthogonal to those before."""
    overlaps = np.tril(inner(vectors, vectors, context)) - np.eye(vectors.shape[1])
    is_distinct = (overlaps * overlaps).sum(axis=1) < 0.25
    return len(is_distinct) if is_distinct.all() else int(is_distinct.argmin())
