"""The wanted pairs of a user's matrix or pencil, by the first route that passes the verdict."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, Array
from rgdfast._errors import InputError, Wording
from rgdfast._methods.chebyshev import filtered_pairs
from rgdfast._methods.driver import Run, first_converged
from rgdfast._methods.generalized_davidson import POLISHING_STEPS, polished, solve_pencil
from rgdfast._methods.krylov import krylov
from rgdfast._methods.pencil_verdict import measured
from rgdfast._methods.reciprocal import reciprocal_pairs
from rgdfast._methods.shift_invert import NoShift, require_rank, shift_inverted_pairs
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._methods.whitening import INDEFINITE, Indefinite
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.pencil import MatrixPencil, units_for
from rgdfast._problems.eigh.dense import Constrained, decomposed_pairs
from rgdfast._problems.eigh.plan import Problem, Route, Storage, opening, plan
from rgdfast._rounding import INDEFINITE_FACTOR

CHECK_STEPS = 40  # of Lanczos, in search of a negative eigenvalue of B
AMPLE = 3 * POLISHING_STEPS + 2  # passes: with fewer left, max_passes is what stopped a route
GRADED = 1e6  # a diagonal's largest entry over its least
STALLED = 20  # steps for each unknown. Without rounding or restarts, one would do
NEARLY = 1000  # times what is allowed: a residual that polishing may mend
BADLY_SCALED = (
    "A or B is too badly scaled, or B too singular, for products alone: pass them as sparse "
    "matrices or arrays, with the memory to factor them."
)


def wanted_pairs(pencil: MatrixPencil, k: int, run: Run, start: Array | None) -> Estimate:
    pairs = first_converged(_routes(pencil, k, run, start), run)
    if np.isinf(pairs.errors).all():
        raise InputError("No shift makes A - shift B regular.", run.advice)
    if not run.affords(AMPLE):
        run.advice = Run.advice
    return pairs


def _routes(
    pencil: MatrixPencil, k: int, run: Run, start: Array | None
) -> Iterator[Callable[[], Estimate]]:
    problem = describe(pencil, k)._replace(passes=run.spare_passes)
    if problem.storage == "sparse":
        for look in _searched, _ordered:
            if (first := opening(problem)) is not None:
                yield partial(_iterated, pencil, k, run, start, first)
                problem = problem._replace(tried_steps=first.patience)
            problem = look(pencil, problem)
    routes = plan(problem)
    if not routes:
        raise InputError(
            Wording("{sigma} needs a factor of A - sigma B, which does not fit.", sigma=...),
            Wording("Pass A and B as sparse matrices, or raise {memory}.", memory=...),
            "setting",
        )
    for route in routes:
        run.advice = "Raise tol: rounding in A and B hides these values."
        if route.name == "exact":
            yield partial(_decomposed, pencil, k, run)
        elif route.name == "shift-invert":
            yield partial(_shifted, pencil, k, run, problem.depth)
        elif route.name == "reciprocal":
            yield partial(_flipped, pencil, k, run)
        else:
            yield partial(_iterated, pencil, k, run, start, route)


def describe(pencil: MatrixPencil, k: int) -> Problem:
    matrices = [pencil.A] if pencil.B is None else [pencil.A, pencil.B]
    tables = [matrix.table for matrix in matrices if matrix.table is not None]
    storage: Storage = "sparse" if pencil.is_sparse else "dense"
    diagonal = pencil.A.diagonal() if pencil.A.sign < 0 else None
    return Problem(
        pencil.size,
        k,
        storage if len(tables) == len(matrices) else "operator",
        sum(matrix.work for matrix in matrices),
        pencil.context.memory,
        has_B=pencil.B is not None,
        is_lumped=pencil.is_lumped,
        has_target=pencil.target is not None,
        has_preconditioner=pencil.preconditioner is not None,
        is_low_end=pencil.A.sign < 0 and (diagonal is None or bool((diagonal <= 0).all())),
        is_graded=diagonal is not None and bool(diagonal.min() < GRADED * diagonal.max() < 0),
        stored=max((table.stored for table in tables), default=0),
    )


def _searched(pencil: MatrixPencil, problem: Problem) -> Problem:
    graph = _core.survey_graph(pencil.graph)
    if problem.is_low_end and graph.components > 1:  # a Laplacian has a zero for each
        pencil.A.copies = graph.components + 1
    return problem._replace(graph=graph)


def _ordered(pencil: MatrixPencil, problem: Problem) -> Problem:
    try:
        pattern = pencil.pattern
    except MemoryError:
        pattern = None
    factor = (math.inf, math.inf) if pattern is None else (pattern.entries, pattern.multiply_adds)
    return problem._replace(factor=factor)


def _decomposed(pencil: MatrixPencil, k: int, run: Run) -> Estimate:
    try:
        return decomposed_pairs(pencil, k, run)
    except Constrained:
        if pencil.target is None:
            raise
        return _no_answer(pencil, k)  # a factor with pivoting takes constraints as they are


def _no_answer(pencil: MatrixPencil, k: int) -> Estimate:
    zeros = np.zeros(k)
    return Estimate(zeros, np.zeros((pencil.size, k)), zeros + np.inf, is_settled=False)


def _shifted(pencil: MatrixPencil, k: int, run: Run, depth: float) -> Estimate:
    try:
        return shift_inverted_pairs(pencil, k, run, depth)
    except NoShift:
        run.advice = "A and B may share a null space: remove it, or raise memory."
        return _no_answer(pencil, k)


def _most_steps(pencil: MatrixPencil, run: Run) -> float:
    return STALLED * pencil.size if run.max_passes == math.inf else math.inf


def _flipped(pencil: MatrixPencil, k: int, run: Run) -> Estimate:
    run.solver, run.advice = "davidson", BADLY_SCALED
    run.require(AMPLE)
    run.reserved += 2  # for the verdict
    try:
        found = reciprocal_pairs(pencil, k, run, _most_steps(pencil, run))
    except Indefinite:
        return _no_answer(pencil, k)
    finally:
        run.reserved -= 2
    if len(found.values) < k:
        return _no_answer(pencil, k)
    pairs = measured(pencil, found.vectors, run)
    return pairs._replace(is_settled=pairs.is_settled and is_converged(found, run.tol))


def _iterated(
    pencil: MatrixPencil, k: int, run: Run, start: Array | None, route: Route
) -> Estimate:
    method = _by_davidson if route.name == "davidson" else _by_lanczos
    run.reserved += 1  # for the verdict
    try:
        found = method(pencil, k, run, start, min(route.patience, _most_steps(pencil, run)))
    finally:
        run.reserved -= 1
    pairs, is_found = measured(pencil, found.vectors, run), is_converged(found, run.tol)
    if is_found and run.affords(AMPLE) and 1 < pairs.excess(run.tol) < NEARLY:
        pairs = measured(pencil, polished(pencil, found.vectors, run), run)
    run.advice = BADLY_SCALED
    return pairs._replace(is_settled=pairs.is_settled and is_found)


def _by_lanczos(
    pencil: MatrixPencil, k: int, run: Run, start: Array | None, patience: float
) -> Estimate:
    A = pencil.A
    if pencil.B is not None:  # B = U^-2 is diagonal: U A U y = t y, and v = U y
        run.require(2)
        pencil.units = units_for(pencil.B.explicit().diagonal())
        units = pencil.units[:, None]
        A = SymmetricMatrix(A.explicit() * units * units.T, A.label, A.context)
        A.copies, start = pencil.A.copies, None if start is None else start / units
    if A.is_sparse and start is None:
        found = filtered_pairs(A, k, run, patience)
    else:
        found = krylov(A, k, run, start, patience=patience)
    return found if pencil.B is None else found._replace(vectors=found.vectors * units)


def _by_davidson(
    pencil: MatrixPencil, k: int, run: Run, start: Array | None, patience: float
) -> Estimate:
    run.solver = "davidson"
    if pencil.B is not None:
        if not pencil.is_lumped:
            _refuse_indefinite(pencil.B, run)
        diagonal = pencil.B.diagonal()
        if diagonal is not None and (diagonal > 0).all():
            pencil.units = units_for(diagonal)
    found = solve_pencil(pencil, k, run, start, patience)
    require_rank(k, len(found.values))
    return found


def _refuse_indefinite(B: SymmetricMatrix, run: Run) -> None:
    """Without a factor, by a short search for a negative eigenvalue."""
    lowest = -krylov(B.negated(), 1, run.inner(1e-3), patience=CHECK_STEPS).values[0]
    if lowest < -INDEFINITE_FACTOR * EPS[B.stored_precision] * np.sqrt(B.size):
        raise ValueError(f"{INDEFINITE}: it has an eigenvalue below {lowest * B.unit:.2g}.")
