"""Either end of a spectrum, or both, with the vectors in the precision that is returned."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._errors import InputError, Wording
from rgdfast._methods.driver import Run
from rgdfast._methods.pencil_verdict import measured
from rgdfast._methods.routes import Goal, first_converged
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.pencil import MatrixPencil
from rgdfast._passes.thin import inner
from rgdfast._problems.eigh.plan import PencilJob, Storage, opening, plan
from rgdfast._problems.eigh.routes import AMPLE, PencilRoute

GRADED = 1e6  # a diagonal's largest entry over its least
APART = 100  # times their errors: values of the two ends that are this far apart are distinct


class PencilProblem(NamedTuple):
    A: SymmetricMatrix
    B: SymmetricMatrix | None
    preconditioner: Callable[[Array], Array] | None
    precision: Dtype  # of the vectors that are returned

    def largest(self, k: int, start: Array | None, run: Run) -> Estimate:
        return self._solved(MatrixPencil(self.A, self.B), Goal(k, start), run)

    def smallest(self, k: int, start: Array | None, run: Run) -> Estimate:
        pencil = MatrixPencil(self.A.negated(), self.B)
        pencil.preconditioner = self.preconditioner
        pairs = self._solved(pencil, Goal(k, start), run)
        return pairs._replace(values=0 - pairs.values)  # -values would turn 0 into -0

    def nearest(self, k: int, target: float, run: Run) -> Estimate:
        return self._solved(MatrixPencil(self.A, self.B, target), Goal(k), run)

    def both(self, k: int, start: Array | None, run: Run) -> Estimate:
        """Half from each end, in descending order. The top gets the odd one."""
        if k == 1:
            return self.largest(1, start, run)
        upper = (k + 1) // 2
        first_half = run.reserving(run.spare_passes / 2) if run.max_passes < math.inf else run
        top = self.largest(upper, None if start is None else start[:, :upper], first_half)
        bottom = self.smallest(k - upper, None if start is None else start[:, upper:][:, ::-1], run)
        # Where the two ends meet in one cluster, one solve has to give all of its vectors.
        blur = APART * (top.errors[-1] + bottom.errors + run.tol * np.abs(bottom.values))
        apart = int(np.cumprod(bottom.values < top.values[-1] - blur).sum())
        reported = bottom if is_converged(top, run.tol) else top
        may_meet = apart < k - upper and all(is_converged(end, run.tol) for end in (top, bottom))
        if may_meet and self._overlap(top.vectors, bottom.vectors[:, apart:], run) > run.tol:
            top = reported = self.largest(k - apart, None, run)
            bottom = bottom.first(apart)
        return reported._replace(
            values=np.r_[top.values, bottom.values[::-1]],
            vectors=np.hstack([top.vectors, bottom.vectors[:, ::-1]]),
            errors=np.r_[top.errors, bottom.errors[::-1]],
            rounding=np.r_[top.rounding, np.flip(bottom.rounding)],
            is_settled=top.is_settled and bottom.is_settled,
        )

    def _overlap(self, left: Array, right: Array, run: Run) -> float:
        """The largest entry of left'B right. Without a pass for that, it could be any."""
        if self.B is not None and not run.affords(1):
            return math.inf
        images = MatrixPencil(self.A, self.B).times_B(right.astype(FLOAT64))
        return float(np.abs(inner(left.astype(FLOAT64), images, run.context)).max())

    def _solved(self, pencil: MatrixPencil, goal: Goal, run: Run) -> Estimate:
        pairs = first_converged(_routes(pencil, goal.k, run), pencil, goal, run)
        if np.isinf(pairs.errors).all():
            raise InputError("No shift makes A - shift B regular.", pairs.advice)
        if not run.affords(AMPLE):
            pairs = pairs._replace(advice="")
        if pairs.vectors.dtype == self.precision or not run.affords(2):
            return pairs
        stored = measured(pencil, pairs.vectors.astype(self.precision), run, values=pairs.values)
        is_settled = is_converged(pairs, run.tol)
        stored = stored._replace(is_settled=is_settled, solver=pairs.solver, advice=pairs.advice)
        # Vectors that cancel in B keep the digits that they need.
        is_enough = is_converged(stored._replace(rounding=pairs.rounding), run.tol)
        if is_enough or (self.B is None and is_converged(stored, run.tol)):
            return stored
        return pairs


def _routes(pencil: MatrixPencil, k: int, run: Run) -> Iterator[PencilRoute]:
    """A sparse pencil's graph is looked at more closely only as the routes before that fail."""
    job = _described(pencil, k)._replace(passes=run.spare_passes)
    if job.storage == "sparse":
        for look in _searched, _ordered:
            if (first := opening(job)) is not None:
                yield first
                job = job._replace(tried_steps=first.patience)
            job = look(pencil, job)
    routes = plan(job)
    if not routes:
        raise InputError(
            Wording("{sigma} needs a factor of A - sigma B, which does not fit.", sigma=...),
            Wording("Pass A and B as sparse matrices, or raise {memory}.", memory=...),
            "setting",
        )
    yield from routes


def _described(pencil: MatrixPencil, k: int) -> PencilJob:
    matrices = [pencil.A] if pencil.B is None else [pencil.A, pencil.B]
    tables = [matrix.table for matrix in matrices if matrix.table is not None]
    storage: Storage = "sparse" if pencil.is_sparse else "dense"
    diagonal = pencil.A.diagonal() if pencil.A.sign < 0 else None
    return PencilJob(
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


def _searched(pencil: MatrixPencil, job: PencilJob) -> PencilJob:
    graph = _core.survey_graph(pencil.graph)
    if job.is_low_end and graph.components > 1:  # a Laplacian has a zero for each
        pencil.A.copies = graph.components + 1
    return job._replace(graph=graph)


def _ordered(pencil: MatrixPencil, job: PencilJob) -> PencilJob:
    try:
        pattern = pencil.pattern
    except MemoryError:
        pattern = None
    factor = (math.inf, math.inf) if pattern is None else (pattern.entries, pattern.multiply_adds)
    return job._replace(factor=factor)
