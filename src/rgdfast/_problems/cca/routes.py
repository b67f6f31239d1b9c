"""The routes to two tables' canonical pairs: the joint covariance, each view's PCA, or products."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._caching import cached_property
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.joined import join_views
from rgdfast._data.table import Table, spans
from rgdfast._methods.driver import AMPLE_PASSES, Run
from rgdfast._methods.generalized_davidson import solve_pencil
from rgdfast._methods.routes import Goal, Route
from rgdfast._methods.subspace import rayleigh_ritz
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._methods.whitened_view import whitened
from rgdfast._methods.whitening import Whitening
from rgdfast._operators.view_columns import Confounds, ViewColumns
from rgdfast._operators.views import GramPencil, JointPencil, ViewMatrix, ViewPencil
from rgdfast._passes.thin import norms
from rgdfast._prepare.options import Options, missing_code
from rgdfast._problems.cca.canonical import (
    EXCUSED_SHARE,
    Canonical,
    FittedPair,
    best_pairs,
    from_covariance,
    judged,
    require_enough_rows,
)
from rgdfast._rounding import (
    FAINTEST_DIRECTION,
    FINE_RESIDUAL,
    FINEST_RESOLUTION,
    LEAST_CORRELATION,
)
from rgdfast._runtime.context import Context

CHECKED_PASSES = 5  # the fewest for each view's moments, one product and its check
SCORES_AT_A_TIME = 1 << 23  # values
MOST_TIGHTENING = 1e3  # of tol, between two tries by products
ILL_CONDITIONED = "A view's columns are too nearly dependent for float64. Raise ridge or tol."


@dataclass(frozen=True)
class TwoTables:
    """A CCA's input. `options.missing` is the user's code, which each table stores in its own way."""

    x: Table
    y: Table
    options: Options
    ridges: tuple[float, float]
    context: Context
    confounds: Confounds | None = None
    were_filled: tuple[bool, bool] = (False, False)  # whether each had gaps that no longer show

    def both_have_gaps(self, gaps: Array | None) -> bool:
        """`gaps` are those that a route found."""
        if gaps is None:
            return all(self.were_filled)
        x, y = np.split(gaps, [self.x.shape[1]])
        return bool((self.were_filled[0] or x.any()) and (self.were_filled[1] or y.any()))

    def view(self, table: Table, ridge: float, precision: Dtype) -> ViewMatrix:
        is_scaled = bool(self.options.scale)
        # Z Z' of bytes is exact and quick, but only if they are left as they are.
        keeps_bytes = bool(ridge) and table.dtype.itemsize == 1 and self.confounds is None
        options = self.options._replace(
            scale=is_scaled or not keeps_bytes, missing=missing_code(table, self.options.missing)
        )
        data = ViewColumns(table, options, precision, self.context, self.confounds)
        if data.count <= 1 or data.dimensions < 1:
            raise ValueError("A correlation needs more than 1 sample, but there is only 1 sample.")
        return ViewMatrix(data, is_scaled, ridge)

    @cached_property
    def views(self) -> tuple[ViewMatrix, ViewMatrix]:
        """Each by itself, in float64. Routes share them, and so what they have measured."""
        x_ridge, y_ridge = self.ridges
        return self.view(self.x, x_ridge, FLOAT64), self.view(self.y, y_ridge, FLOAT64)


PairRoute: TypeAlias = Route[TwoTables, FittedPair]


def _fitted(found: Canonical, *views: ViewMatrix) -> FittedPair:
    data = views[0].data
    columns = [(view.data.centre, view.scale, view.variances) for view in views]
    mean, scale, variances = np.concatenate(columns, axis=1)
    effects = gaps = None
    if data.confounds is not None:
        effects = np.hstack([view.data.effects(data.confounds) for view in views])
    if data.options.missing is not None:
        gaps = np.hstack([view.data.measure().gaps for view in views])
    return FittedPair(found, (mean, scale, variances), data.count, effects, gaps)


@dataclass(frozen=True)
class JointCovariance:
    """One matrix for both views, in one pass."""

    precision: Dtype
    in_shorts: bool = False  # rounded to 16 bits

    solver = "exact"

    def find(self, tables: TwoTables, goal: Goal, run: Run) -> FittedPair:
        joined = join_views(tables.x, tables.y)
        joint = tables.view(joined, 0.0, self.precision)
        data, operator = joint.data, joint.data.operator()
        run.require(operator.passes_for_gram() + _passes_for_confounds(joint))
        gram = operator.rounded_gram("shorts") if self.in_shorts else operator.gram(data.precision)
        if data.removed and (gram.noise > FINE_RESIDUAL * data.rounding.variances).any():
            unknown = Estimate.unknown(joint.size, goal.k)._replace(errors=np.ones(goal.k))
            return _fitted(Canonical(unknown, unknown.vectors, None, None), joint)
        gram = gram.scaled(joint.gain * math.sqrt(data.squares))
        pencil = GramPencil(gram.matrix, tables.x.shape[1], tables.ridges, data.rounding)

        def hides_variance(whitenings: list[Whitening]) -> bool:
            if all(pencil.ridges) and not run.affords(AMPLE_PASSES):
                return False  # it could change `ranks_`, but no pair
            if not run.affords(operator.passes_to_apply()):
                return True
            return _hides_variance(joint, pencil, whitenings)

        # A check has to leave the pass that a float64 matrix would need.
        may_check = gram.precision == FLOAT32 and run.affords(operator.passes_to_apply() + 1)
        unrounded = JointPencil(pencil, joint) if may_check else None
        found = from_covariance(
            pencil,
            gram,
            data.dimensions,
            goal.k,
            run,
            hides_variance=hides_variance,
            unrounded=unrounded,
        )
        return _fitted(found, joint)


@dataclass(frozen=True)
class EachView:
    """Each view's own PCA: for views wider than they are tall, or too ill-conditioned for a matrix."""

    keeps_coarse: bool = False  # directions that may be only the rounding of a large mean

    solver = "exact"

    def find(self, tables: TwoTables, goal: Goal, run: Run) -> FittedPair | None:
        (x, y), k = tables.views, goal.k
        run.require(CHECKED_PASSES + _passes_for_confounds(x))
        if self.keeps_coarse:
            if not (x.is_coarser_than(EXCUSED_SHARE) or y.is_coarser_than(EXCUSED_SHARE)):
                return None
            x, y = x.taken_as_finer(EXCUSED_SHARE), y.taken_as_finer(EXCUSED_SHARE)
        search = run.reserving(4)  # for M, the weights, and their check
        first, second = whitened(x, search), whitened(y, search)
        ranks = first.rank, second.rank
        require_enough_rows(x.data.dimensions, ranks, tables.ridges)
        M, identity = np.zeros((first.size, second.size)), np.eye(second.size)
        vectors, spectrum = np.zeros((x.size + y.size, k)), np.zeros(0)
        if M.size:
            for columns in spans(0, second.size, max(64, SCORES_AT_A_TIME // x.data.rows)):
                M[:, columns] = first.against(second.scores(identity[:, columns]))
            spectrum, left, right = best_pairs(M, ranks, k, run)
            vectors = np.vstack([first.weights(left), second.weights(right)])
        is_truncated = x.data.is_truncated_at(first.rank), y.data.is_truncated_at(second.rank)
        pencil = ViewPencil(x, y)
        pairs, covariances = judged(pencil, vectors, run, is_truncated)
        is_decomposed = first.is_settled and second.is_settled
        advice = ILL_CONDITIONED if is_decomposed or run.max_passes == math.inf else ""
        pairs = pairs._replace(is_settled=pairs.is_settled and is_decomposed, advice=advice)
        return _fitted(Canonical(pairs, covariances, spectrum, ranks, pencil.weight_units), x, y)


@dataclass(frozen=True)
class Products:
    """Generalized Davidson, which forms no matrix. It goes on from an earlier answer, more tightly."""

    patience: float = math.inf

    solver = "davidson"

    def find(self, tables: TwoTables, goal: Goal, run: Run) -> FittedPair | None:
        (x, y), k, earlier = tables.views, goal.k, goal.earlier
        if earlier and earlier.has_given_up and self.patience < math.inf:
            return None
        run.require(CHECKED_PASSES + _passes_for_confounds(x))
        pencil = ViewPencil(x, y)
        x_columns, y_columns = (int(np.count_nonzero(view.variances)) for view in (x, y))
        require_enough_rows(x.data.dimensions, (x_columns, y_columns), pencil.ridges)
        vectors, is_settled, has_given_up = np.zeros((pencil.size, k)), True, False
        if x_columns and y_columns:
            # A correlation errs by r'inv(B) r, so a faint direction needs a smaller residual r.
            faintest = (pencil.ridge * pencil.units**2)[pencil.units > 0].min()
            tol = min(run.tol, math.sqrt(run.tol * max(faintest, FAINTEST_DIRECTION)))
            found = self._iterate(pencil, goal, tol, run.reserving(pencil.passes_to_apply))
            real = int((found.values > LEAST_CORRELATION * found.values.max(initial=0)).sum())
            vectors[:, :real] = found.vectors[:, :real] * math.sqrt(2)  # each has half of v'B v
            is_settled, has_given_up = is_converged(found, tol), found.has_given_up
        pairs, covariances = judged(pencil, vectors, run)
        is_settled &= pairs.is_settled and _stands_clear_of_rounding(pencil, pairs, run.tol)
        pairs = pairs._replace(is_settled=is_settled, has_given_up=has_given_up)
        return _fitted(Canonical(pairs, covariances, None, None, pencil.weight_units), x, y)

    def _iterate(self, pencil: ViewPencil, goal: Goal, tol: float, run: Run) -> Estimate:
        start, earlier = None, goal.earlier
        if earlier is not None:  # it met the method's measure, but not the verdict's
            start = earlier.vectors[:, earlier.values > 0] if earlier.values.any() else None
            tol /= 10 * min(max(earlier.excess(run.tol), 1), MOST_TIGHTENING)
        return solve_pencil(pencil, goal.k, run.with_tol(tol), start, self.patience)


def _passes_for_confounds(view: ViewMatrix) -> int:
    return 1 if view.data.removed else 0


def _stands_clear_of_rounding(pencil: ViewPencil, pairs: Estimate, tol: float) -> bool:
    """Iterating finds no rank and is not backward stable, so weights that cancel get no excuse."""
    stored = [own.stored * np.count_nonzero(own.variances) for own in pencil.roundings]
    # The variance that storing the input gives each pair's scores, whose own is at most 1.
    noise = _core.weighted_sums(pairs.vectors**2, np.concatenate(stored) * pencil.variances)
    is_small = (pairs.errors <= tol * pairs.values + FINEST_RESOLUTION) | (pairs.values == 0)
    return bool((is_small & (noise <= tol)).all())


def _hides_variance(joint: ViewMatrix, pencil: GramPencil, whitenings: list[Whitening]) -> bool:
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
        values, rotation = rayleigh_ritz(projected, data.context)
        if (values > data.rounding.noise_along(_core.matmul(N, rotation))).any():
            return True
    return False
