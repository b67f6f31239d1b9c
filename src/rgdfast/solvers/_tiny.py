"""A small array in one call to the core, where choosing a route would take longer than any."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._operators.preparation import Preparation
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.source import Source
from rgdfast.solvers._canonical import Canonical
from rgdfast.solvers._driver import AMPLE_PASSES, Pairs, Run

MOST_WORK = 5e7  # multiply-adds in float64
WORTH_FLOAT32 = 2e6


class Tiny(NamedTuple):
    pairs: Pairs  # as shares of the total variance
    total: float
    mean: Array
    scale: Array


class FittedPair(NamedTuple):
    found: Canonical
    columns: tuple[Array, Array, Array]  # means, scales and variances
    weight: float


def _is_array(source: Source) -> bool:
    return type(source) is ArraySource and isinstance(source.rounding, float)


def _itemsizes(rows: int, size: int, most_work: float, run: Run) -> tuple[int, ...]:
    """The precisions to try, in turn: none if the problem is not small."""
    work = size * (size + 50) * (rows + 4 * size)
    if work * run.precision.itemsize > 8 * most_work or not run.affords(AMPLE_PASSES):
        return ()
    return (4, 8) if run.precision.itemsize == 4 and work > WORTH_FLOAT32 else (8,)


def _record(run: Run, source: Source, residual: float) -> None:
    run.solver, run.count_passes = "exact", lambda: source.passes
    run.record(residual)


def solve_tiny(source: Source, preparation: Preparation, k: int, run: Run) -> Tiny | None:
    """None if the problem is not small and plain, or proves to need more care."""
    (rows, size), (center, scale, missing, weights) = source.shape, preparation
    if not (
        center and scale != "binomial" and missing is None and weights is None and _is_array(source)
    ):
        return None
    array = source.array  # type: ignore[attr-defined]
    for itemsize in _itemsizes(rows, size, MOST_WORK, run):
        source.passes += 1
        if found := _core.small_pca(array, k, itemsize, scale, run.tol):
            shares, components, errors, total, mean, scales, residual = found
            _record(run, source, residual)
            return Tiny(Pairs(shares, components.T, errors, True), total, mean, scales)
    return None


def solve_tiny_pair(
    x: Source, y: Source, scale: bool, ridges: tuple[float, float], k: int, run: Run
) -> FittedPair | None:
    """Likewise for two views."""
    (rows, split), size = x.shape, x.shape[1] + y.shape[1]
    itemsizes = _itemsizes(rows, size, 2 * MOST_WORK, run)
    is_plain = (
        _is_array(x) and _is_array(y) and x.rounding == y.rounding and not (x.paths or y.paths)
    )
    if not (itemsizes and is_plain and rows > size + 1):
        return None
    views = x.array, y.array  # type: ignore[attr-defined]
    for itemsize in itemsizes:
        x.passes += 1
        if found := _core.small_canonical(
            np.concatenate(views, 1), split, k, itemsize, scale, ridges, run.tol
        ):
            spectrum, errors, mean, deviation, weights, covariances = found
            pairs, ones = Pairs(spectrum[:k].copy(), weights.T, errors, True), np.ones(size)
            _record(run, x, max((errors / pairs.values).tolist()))
            columns = (mean, deviation, ones) if scale else (mean, ones, deviation * deviation)
            canonical = Canonical(pairs, covariances.T, spectrum, (split, size - split))
            return FittedPair(canonical, columns, float(rows))
    return None
