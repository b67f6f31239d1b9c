"""solver="auto": a cost model in multiply-adds, from the data's shape, a few rows and the memory."""

import math
from dataclasses import dataclass

from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._operators.covariance import DataOperator
from rgdfast._sources import passes
from rgdfast._sources.source import Source
from rgdfast.solvers._base import Solver
from rgdfast.solvers._davidson import Davidson, block_width
from rgdfast.solvers._driver import Pairs, Run
from rgdfast.solvers._exact import Exact
from rgdfast.solvers._krylov import Krylov, eigensolver_work
from rgdfast.solvers._lanczos import capacity_for

TINY = 2e7  # multiply-adds; below this, choosing costs as much as any route
WORTH_A_GLIMPSE = 2e9  # multiply-adds in the direct route
STEEP_POWER = -1.6  # where eigenvalue j falls faster than j to this power, Krylov needs fewer steps
WORK_TO_CORRECT = 8e7  # Davidson's own, for each product
SERIAL = 2  # what work on one thread counts for
WORK_TO_EXPAND = 900  # a stored value of a sparse block


@dataclass(frozen=True)
class Auto(Solver):
    def _prefers_dense_blocks(self, source: Source, k: int) -> bool:
        transposed = source.shape[1] > source.shape[0]
        size, cells = min(source.shape), math.prod(source.shape)
        expanded = cells * (size / 2 + 60) + source.stored * WORK_TO_EXPAND
        sparse = source.stored * passes.gram_work(source, transposed, FLOAT32)
        product = 2 * passes.product_work(source, 16, FLOAT32) + source.read_work
        krylov = source.stored * product * (12 + k / 3)
        return expanded < (sparse if 4 * k > size else min(sparse, krylov))

    def _find(self, operator: DataOperator, k: int, run: Run, start: Array | None = None) -> Pairs:
        if operator.source.stored * operator.size + operator.size**3 < TINY:
            return Exact()._find(operator, k, run)
        direct, work = _best_direct(operator, k, run)
        steps, step_work = _krylov_cost(operator, k, run)
        if work > WORTH_A_GLIMPSE and (shares := operator.glimpse(k + 8)) is not None:
            direct, work = _best_direct(operator, k, run, shares[k - 1])
            if shares[-1] < shares[0] * (k + 8) ** STEEP_POWER:
                steps *= 0.6
        fits = operator.gram_bytes() <= operator.resources.memory
        if not fits and 3 * k < operator.size:
            return Krylov()._find(operator, k, run)
        # Krylov's cost depends on the spectrum: it may spend what the direct route would.
        allowed = work / step_work
        if steps < allowed and run.affords((allowed + 2) * operator.passes_to_apply()):
            pairs = Krylov()._find(operator, k, run, most_steps=allowed)
            if pairs.converged:
                return pairs
        elif 4 * steps < allowed:
            return Krylov()._find(operator, k, run)
        return direct._find(operator, k, run)


def _best_direct(
    operator: DataOperator, k: int, run: Run, share: float = 1
) -> tuple[Solver, float]:
    """For a k-th eigenvalue of at most `share`."""
    source, precision = operator.source, operator.precision
    decompose = SERIAL * min(eigensolver_work(operator.size, k))

    def gram(arithmetic: str, precision: Dtype = precision) -> float:
        work = passes.gram_work(source, operator.transposed, precision, arithmetic)
        return source.stored * work + decompose

    if operator.is_eight_bit:
        return Exact(), gram("integers")
    routes: dict[Solver, float] = {Exact(): gram("floats")}
    if precision == FLOAT32 and share * run.tol < 16 * EPS[FLOAT32] / operator.size:
        routes = {Exact(in_float64=True): gram("floats", FLOAT64)}
    if not source.is_sparse and run.affords(4) and 2 * block_width(operator, k) <= operator.size:
        width = block_width(operator, k)
        product = operator.product_work(width) + decompose
        # Residuals start near the noise level times sqrt(trace / k-th value), which grows with k.
        start = 1.5 * operator.dither_level() * math.sqrt(operator.size * (0.5 + k / 50))
        for bits, arithmetic, coarseness in (8, "bytes", 60), (16, "shorts", 1):
            if 10 * coarseness * operator.dither_level() > share:
                continue
            error = coarseness * start
            products = max(0, math.log(run.tol / error) / math.log(min(error, 0.1)))
            if bits == 8 or products:
                products = max(1.1, products + 0.6)
            routes[Davidson(bits)] = gram(arithmetic) + products * (product + WORK_TO_CORRECT)
    return min(routes.items(), key=lambda route: route[1])


def _krylov_cost(operator: DataOperator, k: int, run: Run) -> tuple[float, float]:
    """Steps on a typical, decaying spectrum, and the work of each."""
    width = operator.block_width(k)
    steps = (6 + 3.5 * k / width) * math.sqrt(math.log10(run.tol) / -4)
    basis = 0.7 * capacity_for(k, width)
    orthogonalising = (2 + width) * operator.precision.itemsize * operator.size * basis
    return steps, operator.product_work(width) + orthogonalising + SERIAL * (10 * basis**3 + 5e6)


def gram_is_cheapest(operator: DataOperator, k: int, run: Run) -> bool:
    """When k is only a lower bound, and a few tries may be needed."""
    steps, step_work = _krylov_cost(operator, k, run)
    gram = operator.source.stored * passes.gram_work(
        operator.source, operator.transposed, operator.precision
    )
    work = gram + SERIAL * eigensolver_work(operator.size, k)[0]
    return operator.gram_bytes() <= operator.resources.memory and work < 8 * steps * step_work
