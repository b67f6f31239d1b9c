"""The routes to a covariance's top pairs: each a method with its settings, and what it supports."""

from dataclasses import dataclass
from typing import Protocol

from rgdfast._methods.corrected_gram import corrected_gram
from rgdfast._methods.driver import Patience, Run
from rgdfast._methods.gram import Arithmetic, exact_gram
from rgdfast._methods.krylov import krylov, noisy_krylov
from rgdfast._methods.routes import Goal, Route
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import DataOperator


class CovarianceRoute(Route[DataOperator, Estimate], Protocol):
    """What else the planner has to know of a route that a user may name."""

    @property
    def needs_dense_blocks(self) -> bool: ...

    @property
    def works_in_either_dimension(self) -> bool: ...

    def find(self, operator: DataOperator, goal: Goal, run: Run, /) -> Estimate: ...


@dataclass(frozen=True)
class ExactGram:
    first: Arithmetic = "usual"  # to be tried
    share: float | None = None  # of the variance, if that and not k is what is wanted

    solver = "exact"
    needs_dense_blocks = False
    works_in_either_dimension = True

    def find(self, operator: DataOperator, goal: Goal, run: Run) -> Estimate:
        return exact_gram(operator, goal.k, run, self.first, self.share)


@dataclass(frozen=True)
class CorrectedGram:
    bits: int = 8
    stride: int = 1  # between the rows of the noisy matrix

    solver = "davidson"
    needs_dense_blocks = True
    works_in_either_dimension = True

    def find(self, operator: DataOperator, goal: Goal, run: Run) -> Estimate:
        return corrected_gram(operator, goal.k, run, self.bits, self.stride)


@dataclass(frozen=True)
class BlockKrylov:
    block_size: int | None = None
    patience: Patience | None = None

    solver = "krylov"
    needs_dense_blocks = False
    works_in_either_dimension = True

    def find(self, operator: DataOperator, goal: Goal, run: Run) -> Estimate:
        return krylov(
            operator, goal.k, run, goal.start, block_size=self.block_size, patience=self.patience
        )


@dataclass(frozen=True)
class NoisyKrylov:
    patience: Patience | None = None

    solver = "krylov"
    needs_dense_blocks = False
    works_in_either_dimension = True

    def find(self, operator: DataOperator, goal: Goal, run: Run) -> Estimate:
        return noisy_krylov(operator, goal.k, run, goal.earlier, self.patience)
