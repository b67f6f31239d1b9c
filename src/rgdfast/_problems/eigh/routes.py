"""The routes to the wanted pairs of a user's matrix or pencil. Each measures its own answer."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rgdfast._checks import EPS
from rgdfast._methods.driver import Run
from rgdfast._methods.generalized_davidson import POLISHING_STEPS, polished, solve_pencil
from rgdfast._methods.krylov import krylov
from rgdfast._methods.pencil_verdict import measured
from rgdfast._methods.reciprocal import reciprocal_pairs
from rgdfast._methods.routes import Goal, Route
from rgdfast._methods.shift_invert import NoShift, require_rank, shift_inverted_pairs
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._methods.whitening import INDEFINITE, Indefinite
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.pencil import MatrixPencil, units_for
from rgdfast._problems.eigh.dense import Constrained, decomposed_pairs
from rgdfast._rounding import INDEFINITE_FACTOR

CHECK_STEPS = 40  # of Lanczos, in search of a negative eigenvalue of B
CHECK_TOL = 1e-3  # for that search, which needs only a sign
AMPLE = 3 * POLISHING_STEPS + 2  # passes: with fewer left, max_passes is what stopped a route
STALLED = 20  # steps for each unknown. Without rounding or restarts, one would do
NEARLY = 1000  # times what is allowed: a residual that polishing may mend
HIDDEN = "Raise tol: rounding in A and B hides these values."
SHARED_NULL_SPACE = "A and B may share a null space: remove it, or raise memory."
BADLY_SCALED = (
    "A or B is too badly scaled, or B too singular, for products alone: pass them as sparse "
    "matrices or arrays, with the memory to factor them."
)


PencilRoute: TypeAlias = Route[MatrixPencil, Estimate]


@dataclass(frozen=True)
class Dense:
    solver = "exact"

    def find(self, pencil: MatrixPencil, goal: Goal, run: Run) -> Estimate:
        try:
            return decomposed_pairs(pencil, goal.k, run)._replace(advice=HIDDEN)
        except Constrained:
            if pencil.target is None:
                raise
            # A factor with pivoting takes constraints as they are.
            return Estimate.unknown(pencil.size, goal.k, HIDDEN)


@dataclass(frozen=True)
class ShiftInvert:
    depth: float  # about the diameter of A's graph

    solver = "shift-invert"

    def find(self, pencil: MatrixPencil, goal: Goal, run: Run) -> Estimate:
        try:
            return shift_inverted_pairs(pencil, goal.k, run, self.depth)._replace(advice=HIDDEN)
        except NoShift:
            return Estimate.unknown(pencil.size, goal.k, SHARED_NULL_SPACE)


@dataclass(frozen=True)
class Reciprocals:
    """The smallest values, as the largest of the pencil with A and B exchanged."""

    solver = "davidson"

    def find(self, pencil: MatrixPencil, goal: Goal, run: Run) -> Estimate:
        run.require(AMPLE)
        search = run.reserving(2)  # for the verdict
        try:
            found = reciprocal_pairs(pencil, goal.k, search, _most_steps(pencil, run))
        except Indefinite:
            return Estimate.unknown(pencil.size, goal.k, BADLY_SCALED)
        if len(found.values) < goal.k:
            return Estimate.unknown(pencil.size, goal.k, BADLY_SCALED)
        pairs = measured(pencil, found.vectors, run)
        is_settled = pairs.is_settled and is_converged(found, run.tol)
        return pairs._replace(is_settled=is_settled, advice=BADLY_SCALED)


@dataclass(frozen=True)
class Iterative(ABC):
    """A method that only multiplies, and a polish if the verdict finds it just short."""

    patience: float = math.inf  # steps, after which the next route is the better bet

    @property
    @abstractmethod
    def solver(self) -> str: ...

    @abstractmethod
    def _iterate(self, pencil: MatrixPencil, goal: Goal, run: Run, patience: float) -> Estimate: ...

    def find(self, pencil: MatrixPencil, goal: Goal, run: Run) -> Estimate:
        search = run.reserving(1)  # for the verdict
        found = self._iterate(pencil, goal, search, min(self.patience, _most_steps(pencil, run)))
        pairs, is_found = measured(pencil, found.vectors, run), is_converged(found, run.tol)
        if is_found and run.affords(AMPLE) and 1 < pairs.excess(run.tol) < NEARLY:
            pairs = measured(pencil, polished(pencil, found.vectors, run), run)
        is_settled = pairs.is_settled and is_found
        return pairs._replace(is_settled=is_settled, has_given_up=not is_found, advice=BADLY_SCALED)


class PlainKrylov(Iterative):
    """For no B, or a diagonal one."""

    solver = "krylov"

    def _iterate(self, pencil: MatrixPencil, goal: Goal, run: Run, patience: float) -> Estimate:
        A, start = pencil.A, goal.start
        if pencil.B is not None:  # B = U^-2 is diagonal: U A U y = t y, and v = U y
            run.require(2)
            pencil.units = units_for(pencil.B.explicit().diagonal())
            units = pencil.units[:, None]
            A = SymmetricMatrix(A.explicit() * units * units.T, A.label, A.context)
            A.copies, start = pencil.A.copies, None if start is None else start / units
        found = krylov(A, goal.k, run, start, patience=patience)
        return found if pencil.B is None else found._replace(vectors=found.vectors * units)


class GeneralizedDavidson(Iterative):
    solver = "davidson"

    def _iterate(self, pencil: MatrixPencil, goal: Goal, run: Run, patience: float) -> Estimate:
        if pencil.B is not None:
            if not pencil.is_lumped:
                _refuse_indefinite(pencil.B, run)
            diagonal = pencil.B.diagonal()
            if diagonal is not None and (diagonal > 0).all():
                pencil.units = units_for(diagonal)
        found = solve_pencil(pencil, goal.k, run, goal.start, patience)
        require_rank(goal.k, len(found.values))
        return found


def _most_steps(pencil: MatrixPencil, run: Run) -> float:
    return STALLED * pencil.size if run.max_passes == math.inf else math.inf


def _refuse_indefinite(B: SymmetricMatrix, run: Run) -> None:
    """Without a factor, by a short search for a negative eigenvalue."""
    lowest = -krylov(B.negated(), 1, run.inner(CHECK_TOL), patience=CHECK_STEPS).values[0]
    if lowest < -INDEFINITE_FACTOR * EPS[B.stored_precision] * np.sqrt(B.size):
        raise ValueError(f"{INDEFINITE}: it has an eigenvalue below {lowest * B.unit:.2g}.")
