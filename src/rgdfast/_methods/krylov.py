"""Block Krylov, with the checks that make its answer the top k, and right to `tol`."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._methods.driver import Patience, Run
from rgdfast._methods.lanczos import (
    STEEP,
    Lanczos,
    checked,
    decomposed,
    is_unresolved,
    needs_deflation,
)
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._operators.covariance import DataOperator
from rgdfast._operators.noisy import NoisyOperator
from rgdfast._operators.operator import Deflated, ExplicitMatrix, Operator
from rgdfast._passes.thin import combine_in_float64, make_orthonormal, norms
from rgdfast._rounding import EQUAL_VALUES, TINY
from rgdfast._runtime import costs

PROBES = 8  # random combinations of the vectors, whose products measure float32's error
FRESH_COLUMNS = 8  # random ones beside a given start, which may lack a direction
NOISY_SHARE = 0.7  # of tol, for the noisy steps; their noise has the rest, in quadrature
FINEST_SHARE = 0.02  # of tol, to which any steps go on if values are crowded
SPARE_PAIRS = 4  # of the noisy operator, among which the k-th may really lie
ONE_VECTOR_PATIENCE = 3  # times its usual steps, after which a block is the better bet
WARM_SAVING = 3  # of Lanczos's work, from a start that is nearly right


def krylov(
    operator: Operator,
    k: int,
    run: Run,
    start: Array | None = None,
    *,
    block_size: int | None = None,
    patience: Patience | float | None = None,
    is_top: bool = False,
) -> Estimate:
    """Lanczos; then again, if a cluster has filled the block or float32 was too coarse.

    A start `is_top` if it is known to lack none of the wanted directions.
    """
    precision, guard = operator.precision, start is not None and not is_top
    width = block_size or width_for(operator, k, run.tol)
    while True:
        if start is not None and is_top:
            width, is_top = start.shape[1], False
        elif start is not None:
            width = _core.padded(start.shape[1] + min(width, FRESH_COLUMNS), precision.itemsize)
        lanczos = Lanczos(operator, run, k, width, precision, start=start)
        found, precision = lanczos.solve(k, patience, guard), lanczos.precision
        strictness = np.max(operator.strictness(found.values, run.tol))
        own_tol = run.tol / strictness  # for its own values
        may_hide_copies = not lanczos.is_small and _cluster_fills(found.values, width, own_tol)
        if may_hide_copies and strictness == 1 and is_converged(found, run.tol):
            found, is_resolved = _resolve_crowds(lanczos, found, run)
            may_hide_copies = not is_resolved
        values, start = found.values, found.vectors
        if not (lanczos.is_small or is_converged(found, run.tol)):
            # It may yet pass, once a tail of rounding is cut off, so it has to carry every doubt.
            found = _with_noise(found, operator.noise(np.abs(values).max(), precision))
            is_doubtful = may_hide_copies or needs_deflation(operator, values, run.tol)
            return found._replace(is_settled=found.is_settled and not is_doubtful)
        if may_hide_copies:
            guard = True
        elif precision == FLOAT64:
            del lanczos
            return _resolve_small(operator, found, run)
        elif not is_unresolved(operator, values, run.tol, FLOAT32):
            return _with_noise(found, operator.noise(np.abs(values).max(), FLOAT32))
        elif run.affords(operator.passes_to_apply()):
            hidden = _measure_rounding(operator, lanczos, found, run)
            if hidden <= run.tol and (found.errors <= run.tol * np.abs(values)).all():
                return _with_noise(found, hidden * np.abs(values))
            precision, guard = FLOAT64, False
        del lanczos
        if not run.affords(operator.passes_to_apply()):
            return found._replace(is_measured=False)


def noisy_krylov(
    operator: DataOperator,
    k: int,
    run: Run,
    earlier: Estimate | None,
    patience: Patience | float | None,
) -> Estimate:
    """Lanczos on noisy products of a narrow block. Exact products then check it, and finish it."""
    operator.data.measure()
    if operator.precision != FLOAT32:  # the columns have turned out to need more
        return krylov(operator, k, run, patience=patience)
    noisy, width = NoisyOperator(operator), costs.NOISY_WIDTH
    lanczos = Lanczos(noisy, run.with_tol(NOISY_SHARE * run.tol), k, width, FLOAT32, hint=earlier)
    found = lanczos.solve(k + SPARE_PAIRS, patience)
    if found.has_given_up:
        return found.first(k)._replace(is_measured=False)
    found, is_resolved = _resolve_crowds(lanczos, found, run)
    # The noise may have changed the order of values this close, so exact products decide among them.
    values = found.values
    least = values[k - 1] * (1 + run.tol) - 2 * noisy.displacement(values[k - 1])
    count = max(k, int((values > least).sum()))
    is_top = is_resolved and count < len(values)
    del lanczos, noisy
    return krylov(operator, k, run, found.vectors[:, :count], is_top=is_top)


def _resolve_crowds(lanczos: Lanczos, found: Estimate, run: Run) -> tuple[Estimate, bool]:
    """A few more steps part values that are close but distinct. Returns whether none can hide one."""
    k, width = lanczos.k, lanczos.width
    finest, needed = FINEST_SHARE * run.tol, _tol_to_resolve(found.values[:k], width, run.tol)
    if finest < needed <= _worst_residual(found, k) and run.affords(lanczos.steps):
        found = lanczos.refine(len(found.values), needed / 2)
        needed = _tol_to_resolve(found.values[:k], width, run.tol)
    return found, max(finest, _worst_residual(found, k)) < needed


def _worst_residual(found: Estimate, k: int) -> float:
    sizes = np.maximum(np.abs(found.values[:k]), TINY)
    return float(np.max(found.errors[:k] / sizes))


def _with_noise(found: Estimate, noise: Array | float) -> Estimate:
    """The recurrence does not see the rounding in its own products."""
    return found._replace(errors=np.maximum(found.errors, noise))


def _resolve_small(operator: Operator, found: Estimate, run: Run) -> Estimate:
    """Solves again for values that the largest swamps, with the large ones projected out."""
    values, k = found.values, len(found.values)
    noise = operator.noise(np.abs(values).max(), FLOAT64)
    found = _with_noise(found, noise)._replace(rounding=found.rounding + noise)
    if not needs_deflation(operator, values, run.tol):
        return found
    large = int((values >= STEEP * values[0]).sum())
    if values[0] <= 0 or values[large] + noise <= operator.floor:
        return found
    if not run.affords(operator.passes_to_apply() * (k + 1) + 1):
        return found._replace(is_measured=False)
    operator.prepare_for_tiny_values()
    # A locked vector's error e leaves e^2 / t behind. A power step takes that down to rounding.
    locked = operator.apply(found.vectors[:, :large]) / values[:large]
    make_orthonormal(locked, large, run.rng, operator.context)
    rest = krylov(Deflated(operator, locked), k - large, run)
    vectors = np.hstack([locked, rest.vectors])
    values = np.concatenate([values[:large], rest.values])
    errors = np.concatenate([found.errors[:large], rest.errors])
    make_orthonormal(vectors, int((values > operator.floor).sum()), run.rng, operator.context)
    return rest._replace(values=values, vectors=vectors, errors=errors, rounding=found.rounding)


def width_for(operator: Operator, k: int, tol: float) -> int:
    """A random block misses a direction, to within `tol`, with a chance of about tol^width."""
    if tol <= 1e-6:
        return max(operator.block_width(k), 2)
    return max(operator.block_width(k), 4 if tol <= 1e-3 else 8)


def _cluster_fills(values: Array, width: int, tol: float) -> bool:
    """A block finds at most `width` copies of a value; more would displace the values after it."""
    return _tol_to_resolve(values, width, tol) <= tol


def _tol_to_resolve(values: Array, width: int, tol: float) -> float:
    """The residual below which no run of `width` close values is likely to hide another."""
    runs = max(len(values) - width, 0)
    firsts, sizes = values[:runs], np.abs(values[:runs])
    spreads = firsts - values[width - 1 : -1] - 10 * EQUAL_VALUES
    displaces = (firsts - values[-1] > tol * sizes + EQUAL_VALUES) & (sizes > 0)
    # Values g apart pass for one with a chance of about (residual / g)^width.
    margin = max(10, 1e5 ** (1 / max(width, 2)))
    return float(np.min(spreads[displaces] / sizes[displaces], initial=np.inf)) / margin


def _measure_rounding(operator: Operator, lanczos: Lanczos, pairs: Estimate, run: Run) -> float:
    """The root sum of squares of what float32 hid from the residuals, by one float64 product."""
    k = len(pairs.values)
    # However right these pairs are, a noise as large as the last of them could have hidden another.
    if is_unresolved(operator, pairs.values, 1, FLOAT32) or not pairs.values.all():
        return np.inf
    signs = np.eye(k) if k <= PROBES else run.rng.choice([-1, 1], (k, PROBES)) / np.sqrt(PROBES)
    weights = signs / pairs.values[:, None]
    images = operator.apply(combine_in_float64(pairs.vectors, weights, operator.context))
    images -= lanczos.believed_images(pairs, weights)
    return float(np.hypot.reduce(norms(images)))


def leading_pairs(
    matrix: Array, k: int, count: int, run: Run, tol: float, *, start: Array | None = None
) -> Estimate:
    """The top `count` pairs of an explicit matrix. The first k, at least, are accurate to `tol`."""
    size, operator = len(matrix), ExplicitMatrix(matrix, run.context)
    by_lapack, by_lanczos = costs.lapack_work(size, count), costs.explicit_lanczos_work(size, count)
    if start is None and costs.one_vector_work(size, count) < min(by_lapack, by_lanczos):
        steps = min(ONE_VECTOR_PATIENCE * costs.one_vector_steps(count), size // 2)
        randoms = run.rng.standard_normal((2, size))
        if pairs := _core.top_pairs_by_one_vector(matrix, count, randoms, tol, steps):
            return checked(matrix, pairs[0], pairs[1].T, run.context)
    if by_lanczos < by_lapack * (1 if start is None else WARM_SAVING):
        width = (
            width_for(operator, count, tol) if start is None else _core.padded(start.shape[1], 8)
        )
        patience = costs.explicit_lanczos_steps(count) * max(1, by_lapack / by_lanczos)
        found = Lanczos(operator, run.inner(tol), k, width, FLOAT64, start=start).solve(
            count, patience
        )
        if is_converged(found.first(k), tol) and not _cluster_fills(found.values[:k], width, tol):
            return found
    return decomposed(matrix, count, run.context, negligible=min(10 * tol, run.tol / 10))
