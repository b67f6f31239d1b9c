"""Block Krylov, with the checks that make its answer the top k, and right to `tol`."""

from dataclasses import dataclass

import numpy as np

from rgdfast import _checks, _core
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._linalg import combine_in_float64, make_orthonormal, norms
from rgdfast._operators.operator import Deflated, ExplicitMatrix, Operator
from rgdfast._runtime.resources import Resources
from rgdfast.solvers._base import Solver
from rgdfast.solvers._driver import Pairs, Run
from rgdfast.solvers._lanczos import MOST_STEPS, STEEP, Lanczos, is_unresolved, needs_deflation

PROBES = 8


@dataclass(frozen=True)
class Krylov(Solver):
    """Block Lanczos with thick restarts: for large, wide or sparse data.

    It works in float32 where a check in float64 shows that this was enough.

    Parameters
    ----------
    block_size : int, optional
        Columns in each product: by default one cache line, 16 in float32 and 8 in float64, and
        fewer for sparse data. It grows if a cluster of eigenvalues fills it.
    """

    block_size: int | None = None

    def __post_init__(self) -> None:
        if self.block_size is not None:
            _checks.integer("block_size", self.block_size)

    def _find(
        self,
        operator: Operator,
        k: int,
        run: Run,
        start: Array | None = None,
        most_steps: float = MOST_STEPS,
    ) -> Pairs:
        run.solver = "krylov"
        precision = operator.precision
        width = self.block_size or width_for(operator, k, run.tol)
        guard = start is not None
        while True:
            if start is not None:
                width = _core.padded(start.shape[1] + min(width, 8), precision.itemsize)
            lanczos = Lanczos(operator, run, k, width, precision, start)
            pairs = lanczos.solve(k, most_steps, guard)
            if not pairs.converged:
                return pairs
            start = pairs.vectors
            if not lanczos.is_small and _cluster_fills(pairs.values, width, run.tol):
                guard = True
            elif precision == FLOAT64:
                del lanczos
                return self._resolve_small(operator, pairs, run)
            elif not is_unresolved(operator, pairs.values, run.tol, FLOAT32):
                return pairs
            elif not run.affords(operator.passes_to_apply()):
                return pairs._replace(converged=False, estimated=True)
            elif (rounding := _measure_rounding(operator, lanczos, pairs, run)) <= run.tol:
                return pairs._replace(errors=np.maximum(pairs.errors, rounding * abs(pairs.values)))
            else:
                precision, guard = FLOAT64, False
            del lanczos
            if not run.affords(operator.passes_to_apply()):
                return pairs._replace(converged=False, estimated=True)

    def _resolve_small(self, operator: Operator, pairs: Pairs, run: Run) -> Pairs:
        """Solves again for values that the largest swamps, with the large ones projected out."""
        values, k = pairs.values, len(pairs.values)
        if not needs_deflation(operator, values, run.tol):
            return pairs
        large, noise = int((values >= STEEP * values[0]).sum()), operator.noise(values[0], FLOAT64)
        if values[large] + noise <= operator.floor or values[0] <= 0:
            return pairs
        if not run.affords(operator.passes_to_apply() * k + 1):
            return pairs._replace(converged=False, estimated=True)
        operator.sharpen()
        rest = self._find(Deflated(operator, pairs.vectors[:, :large]), k - large, run)
        vectors = np.hstack([pairs.vectors[:, :large], rest.vectors])
        values = np.concatenate([values[:large], rest.values])
        make_orthonormal(vectors, int((values > operator.floor).sum()), run.rng, operator.resources)
        return Pairs(
            values, vectors, np.concatenate([pairs.errors[:large], rest.errors]), *rest[3:]
        )


def width_for(operator: Operator, k: int, tol: float) -> int:
    """A random block misses a direction, to within `tol`, with a chance of about tol^width."""
    return max(operator.block_width(k), 2 if tol <= 1e-6 else 4 if tol <= 1e-3 else 8)


def _cluster_fills(values: Array, width: int, tol: float) -> bool:
    """A block finds at most `width` copies of a value; more would displace the values after it."""
    # Values g apart pass for one with a chance of about (tol / g)^width.
    closeness = max(10, 1e5 ** (1 / max(width, 2))) * tol * np.abs(values) + 1e-13
    runs = len(values) - width
    if runs <= 0:
        return False
    tight = values[:runs] - values[width - 1 : -1] <= closeness[:runs]
    return bool((tight & (values[:runs] - values[-1] > tol * np.abs(values[:runs]) + 1e-14)).any())


def _measure_rounding(operator: Operator, lanczos: Lanczos, pairs: Pairs, run: Run) -> float:
    """The root sum of squares of what float32 hid from the residuals, by one float64 product."""
    k = len(pairs.values)
    if np.abs(pairs.values).min() < 1e-30:
        return np.inf
    signs = np.eye(k) if k <= PROBES else run.rng.choice([-1, 1], (k, PROBES)) / np.sqrt(PROBES)
    weights = signs / pairs.values[:, None]
    images = operator.apply(combine_in_float64(pairs.vectors, weights, operator.resources))
    images -= lanczos.believed_images(pairs, weights)
    return float(np.hypot.reduce(norms(images)))


def eigensolver_work(size: int, count: int) -> tuple[float, float]:
    """Multiply-adds for the top pairs of an explicit matrix: by LAPACK, and by Lanczos."""
    lapack = size**3 * min(1.7 + 10 * count / size, 10) + 250.0 * size * size
    basis = min(size, 2 * count + 40)
    step = 17.0 * size * size + 100.0 * size * basis + 3e6
    return lapack, _typical_steps(count) * step + 90.0 * basis**3


def _typical_steps(count: int) -> float:
    return 5 + min(count, 8) / 2 + count / 2


def leading_pairs(
    matrix: Array,
    k: int,
    count: int,
    run: Run,
    resources: Resources,
    tol: float,
    start: Array | None = None,
) -> Pairs:
    """The top `count` pairs of an explicit matrix. The first k, at least, are accurate to `tol`."""
    operator = ExplicitMatrix(matrix, resources)
    by_lapack, by_lanczos = eigensolver_work(len(matrix), count)
    if by_lanczos < by_lapack * (1 if start is None else 3):
        width = (
            width_for(operator, count, tol) if start is None else _core.padded(start.shape[1], 8)
        )
        lanczos = Lanczos(operator, run.inner(tol), k, width, FLOAT64, start)
        pairs = lanczos.solve(count, _typical_steps(count) * max(1, by_lapack / by_lanczos))
        if pairs.converged and not _cluster_fills(pairs.values[:k], width, tol):
            return pairs
    values, vectors = _core.eigh(matrix, count)
    return Pairs(values, vectors, norms(operator.apply(vectors) - vectors * values), True)
