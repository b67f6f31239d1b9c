"""What a route is, and the one runner that takes a plan's routes for PCA, CCA and `eigh`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, Self, TypeVar

from rgdfast._checks import Array
from rgdfast._errors import TooFewPasses
from rgdfast._methods.driver import MORE_PASSES, Run
from rgdfast._methods.verdict import Estimate, is_converged


class Answer(Protocol):
    """An `Estimate`, or a record that holds one beside whatever else a fit needs."""

    @property
    def pairs(self) -> Estimate: ...

    def with_pairs(self, pairs: Estimate) -> Self: ...


Matrix = TypeVar("Matrix", contravariant=True)
Found = TypeVar("Found", bound=Answer, covariant=True)


class Goal(NamedTuple):
    """What a route is asked for, and what it may start from."""

    k: int
    start: Array | None = None  # the user's vectors
    earlier: Estimate | None = None  # the last route's answer, which failed the verdict
    needs_moments: bool = True  # whether the columns' means and variances are returned too


class Route(Protocol[Matrix, Found]):
    """A method with its settings, for one kind of matrix: a covariance, a pencil or two views."""

    @property
    def solver(self) -> str:
        """Its name in a report."""

    def find(self, matrix: Matrix, goal: Goal, run: Run, /) -> Found | None:
        """None if `goal.earlier` shows that it is not worth trying."""


class Known(NamedTuple):
    """The route to an estimate that is at hand, for later routes to improve on."""

    estimate: Estimate

    @property
    def solver(self) -> str:
        return self.estimate.solver

    def find(self, matrix: object, goal: Goal, run: Run) -> Estimate:
        return self.estimate


def first_converged(
    routes: Iterable[Route[Matrix, Found]],
    matrix: Matrix,
    goal: Goal,
    run: Run,
    as_returned: Callable[[Found], Found] | None = None,
) -> Found:
    """Takes each route in turn until one passes the verdict. Failing that, the best answer.

    `as_returned` makes what a route has found into the answer that is judged.
    """
    failures: list[Found] = []
    kept_out = ""
    for route in routes:
        try:
            found = route.find(matrix, goal, run)
            if found is None:
                continue
            if as_returned is not None:
                found = as_returned(found)
        except (TooFewPasses, MemoryError) as error:
            if not failures:
                raise
            limit = "memory" if isinstance(error, MemoryError) else "max_passes"
            kept_out = f" Another route is open if you raise {limit}."
            continue
        pairs = found.pairs._replace(solver=route.solver)
        if is_converged(pairs, run.tol):
            return found.with_pairs(pairs)
        failures.append(found.with_pairs(pairs))
        goal = goal._replace(earlier=pairs)
    best = min(failures, key=lambda own: (not own.pairs.is_settled, own.pairs.excess(run.tol)))
    if not kept_out:
        return best
    advice = (best.pairs.advice or MORE_PASSES) + kept_out
    return best.with_pairs(best.pairs._replace(advice=advice))
