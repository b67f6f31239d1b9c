"""Lanczos on the inverse of shift B - A, which spreads out the values near the shift."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._errors import InputError
from rgdfast._methods.driver import Iteration, Iterations, Run, drive
from rgdfast._methods.krylov import krylov
from rgdfast._methods.pencil_verdict import measured
from rgdfast._methods.shifts import Shifts
from rgdfast._methods.subspace import cholesky_qr
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._operators.inverted import ShiftInverted
from rgdfast._operators.pencil import MatrixPencil, nonzero_units_for
from rgdfast._passes.thin import by_columns
from rgdfast._rounding import DISTANCE_TIE, LOST_IN_A_SOLVE
from rgdfast._runtime.costs import FEWEST_PASSES_AT_A_SHIFT

PATIENCE = 40  # steps, and two more for each pair, before a closer shift is worth its factors
CLEARANCE = 1e-6  # in proportion, between a shift and a value that is found
MISS = 1e-2  # of a target, as a share of the distance to the farthest wanted value
SPARE_PAIRS = 4  # beyond those that a shift is expected to give
LOOSEST_TOL = 1e-6  # solves are cheap beside the factor, and a looser tol needs wider blocks
SHIFTS_AT_A_TARGET = 4  # that are tried before each side is solved by itself
MOST_FAILURES = 8  # of shifts in a row that find nothing more; each is far closer than the last


class NoShift(Exception):
    """shift B - A is singular at every shift, or its inertia cannot be told."""


def shift_inverted_pairs(pencil: MatrixPencil, k: int, run: Run, depth: float) -> Estimate:
    """`depth` is about the diameter of A's graph."""
    run.require(FEWEST_PASSES_AT_A_SHIFT)
    shifts = Shifts(pencil)
    require_rank(k, shifts.rank)
    if pencil.target is None:
        return drive(_slices(pencil, shifts, k, run, depth), k, run)
    return drive(_around(pencil, shifts, pencil.target, k, run), k, run)


def require_rank(k: int, rank: int) -> None:
    if k > rank:
        raise InputError(f"k={k} is more than the rank of B, which is {rank}.", kind="setting")


class _Attempt(NamedTuple):
    pairs: Estimate
    resolved: Estimate  # those of them that this shift could tell apart
    distances: Array  # of the new values from the shift, by the inverse's Ritz values
    is_slow: bool  # whether Lanczos ran out of patience


class _Cut(NamedTuple):
    above: int  # values
    shift: float


def _slices(pencil: MatrixPencil, shifts: Shifts, k: int, run: Run, depth: float) -> Iterations:
    """The largest pairs. One shift resolves a few powers of ten; the rest take further shifts."""
    nearest = shifts.first(depth)
    if nearest is None:
        raise NoShift
    kept, failures, wanted = _nothing(pencil), 0, k
    while nearest is not None:
        inverse, count = shifts.inverse(*nearest), len(kept.values)
        patience = PATIENCE + 2 * (wanted - count) if failures < MOST_FAILURES / 2 else None
        found = _solved(
            pencil, inverse, kept, wanted, run, patience=patience, is_retry=failures > 1
        )
        if wanted == k:
            yield Iteration(found.pairs, FEWEST_PASSES_AT_A_SHIFT)

        for cut in _cuts(found.resolved, wanted, run.tol):
            if cut.above > count and shifts.move_below(cut.shift, cut.above - count):
                kept, failures = found.resolved.first(cut.above), 0
                break
        else:
            if (failures := failures + 1) == MOST_FAILURES:
                return
            shifts.narrow_to(found.distances[0])
        # The next shift should resolve about as many. With a budget, any may have to be the last.
        gained = len(kept.values) - count
        is_steady = gained and run.max_passes == math.inf
        wanted = min(k, len(kept.values) + 2 * gained + SPARE_PAIRS) if is_steady else k
        nearest = shifts.closer()


def _cuts(pairs: Estimate, k: int, tol: float) -> Iterator[_Cut]:
    """At the last gap within the leading pairs that are right, and short of k.

    The first never splits a cluster. The second ignores the allowance for rounding, which in a
    graded matrix comes from the heavy rows and can be far above the light rows' values.
    """
    values, sizes = pairs.values, np.abs(pairs.values)
    allowed = tol * sizes + pairs.rounding
    is_right = np.cumprod(pairs.errors <= allowed) > 0
    for blur in allowed, tol * sizes:
        below = values - CLEARANCE * sizes - 4 * blur
        is_gap = below > np.r_[values[1:], -np.inf]
        if (places := np.flatnonzero((is_right & is_gap)[: k - 1])).size:
            yield _Cut(places[-1] + 1, below[places[-1]])


def _around(pencil: MatrixPencil, shifts: Shifts, target: float, k: int, run: Run) -> Iterations:
    """The pairs nearest the target. A target that is itself a value is missed, on each side in turn."""
    offset, unit = 0.0, max(abs(target), shifts.scale)
    for attempt in range(SHIFTS_AT_A_TARGET):
        distance, factor = 0.0, shifts.factor_at(target + offset)
        if factor is not None:
            inverse = shifts.inverse(target + offset, factor)
            count = min(k + SPARE_PAIRS if offset else k, shifts.rank)
            is_last_hope = attempt == SHIFTS_AT_A_TARGET - 1 and not shifts.can_count
            patience = None if is_last_hope else 2 * (PATIENCE + 2 * k)
            found = _solved(
                pencil,
                inverse,
                _nothing(pencil),
                count,
                run,
                patience=patience,
                is_retry=attempt > 1,
            )
            pairs, distance = found.pairs.first(k), found.distances[-1]
            # Every value within `distance` of the shift is found. That has to cover the k nearest.
            needed = abs(pairs.values[-1] - target) + abs(offset)
            needed -= shifts.blur(pairs.vectors[:, -1:])  # copies of a value differ by that
            is_covered = (
                not offset or count == shifts.rank or needed <= distance * (1 + DISTANCE_TIE)
            )
            is_settled = pairs.is_settled and bool(is_covered)
            yield Iteration(pairs._replace(is_settled=is_settled), FEWEST_PASSES_AT_A_SHIFT)
            if (
                found.is_slow and shifts.can_count
            ):  # a cluster, which only a far closer shift spreads
                break
        side = -1 if attempt % 2 else 1
        offset = side * max(MISS * distance, DISTANCE_TIE * unit)
    yield Iteration(_either_side(pencil, target, target + DISTANCE_TIE * unit, k, run), 0)


def _either_side(pencil: MatrixPencil, target: float, cut: float, k: int, run: Run) -> Estimate:
    """Where no one shift resolves them all: the nearest of those below a cut, and those above it.

    The cut is just above the target, so the first that are below it may not yet be the nearest.
    """
    above, count = _beyond(pencil, -1, cut, k, run), k
    while True:
        below = _beyond(pencil, 1, cut, count, run)
        values = np.concatenate([below.values, above.values])
        nearest = pencil.order(values)[:k]
        is_found = len(values) >= k and all(is_converged(own, run.tol) for own in (below, above))
        if len(below.values) < count or not is_found:
            break
        # Any value that is still to come is at least this far from the target.
        least_left = max(target - below.values[-1], 0)
        tie = run.tol * abs(target) + np.max(below.rounding)
        if abs(values[nearest[-1]] - target) <= least_left + tie:
            break
        count *= 2
    vectors = np.hstack([below.vectors, above.vectors])[:, nearest]
    known = np.concatenate([below.rounding, above.rounding], axis=None)[nearest]
    pairs = measured(pencil, vectors, run, known=known)
    return pairs._replace(is_settled=pairs.is_settled and is_found)


def _beyond(pencil: MatrixPencil, sign: int, cut: float, count: int, run: Run) -> Estimate:
    """Up to `count` pairs, nearest the cut first: below it for a `sign` of 1, and above for -1."""
    side = MatrixPencil(pencil.A if sign > 0 else pencil.A.negated(), pencil.B)
    shifts = Shifts(side)
    passed = shifts.move_below(sign * cut)
    if passed is None:
        raise NoShift
    if (count := min(count, shifts.rank - passed)) <= 0:
        return _nothing(pencil)
    found = drive(_slices(side, shifts, count, run, pencil.size), count, run)
    return found._replace(values=sign * found.values)


def _nothing(pencil: MatrixPencil) -> Estimate:
    return Estimate(np.zeros(0), np.zeros((pencil.size, 0)), np.zeros(0), np.zeros(0))


def _solved(
    pencil: MatrixPencil,
    inverse: ShiftInverted,
    kept: Estimate,
    k: int,
    run: Run,
    *,
    patience: float | None,
    is_retry: bool,
) -> _Attempt:
    """The pairs that are kept, and enough from this shift to make k."""
    tol = EPS[FLOAT64] if is_retry else min(run.tol, LOOSEST_TOL)
    own = run.aside(tol).reserving(2)  # for the vectors and their check
    inverse.normalise(run.rng)
    found = krylov(inverse, k - len(kept.values), own, patience=patience)
    vectors = inverse.vectors(found.vectors)
    if len(kept.values):
        # Errors in the vectors of far larger values would spoil these, as any may have if it is a retry.
        is_near = np.abs(kept.values - inverse.shift) <= abs(inverse.shift)
        near = kept.vectors[:, is_near & (not is_retry)]
        vectors = _orthonormal(pencil, np.hstack([near, vectors]))[:, near.shape[1] :]
        vectors = np.hstack([kept.vectors, vectors])
    else:
        vectors = _orthonormal(pencil, vectors)
    sizes = np.maximum(np.abs(found.values), EPS[FLOAT64] ** 2)
    distances = inverse.gain / sizes
    # An error e in 1 / (shift - t) is an error e (shift - t)^2 in t.
    largest = max(sizes[0], inverse.norm)
    resolution = EPS[FLOAT64] * largest / sizes[-1] * distances[-1]
    pairs = measured(pencil, vectors, run, resolution=resolution, known=kept.rounding)
    lost = int((found.values <= LOST_IN_A_SOLVE * largest).sum())
    is_found = is_converged(found, own.tol) and not lost
    resolved = pairs = pairs._replace(is_settled=pairs.is_settled and is_found)
    if 0 < lost < k and run.affords(1):  # the quotients of lost vectors could fall anywhere
        resolved = measured(pencil, vectors[:, :-lost], run, known=kept.rounding)
    return _Attempt(pairs, resolved, distances, found.has_given_up)


def _orthonormal(pencil: MatrixPencil, vectors: Array) -> Array:
    """Gram-Schmidt in B's inner product: a solve magnifies what each vector has of those before."""
    vectors = by_columns(vectors)
    try:
        return cholesky_qr(vectors, pencil.context, by_columns(pencil.times_B(vectors)))[0]
    except np.linalg.LinAlgError:  # the last are lost, which the verdict will see
        squares = np.einsum("ij,ij->j", vectors, pencil.times_B(vectors))
        return vectors * nonzero_units_for(squares)
