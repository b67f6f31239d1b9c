"""The routes to a covariance's top pairs: each a method with its settings, and what it supports."""

from dataclasses import dataclass
from typing import Protocol

from rgdfast._checks import Array
from rgdfast._methods.corrected_gram import corrected_gram
from rgdfast._methods.driver import Run
from rgdfast._methods.gram import Arithmetic, exact_gram
from rgdfast._methods.krylov import krylov
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import DataOperator


class Route(Protocol):
    @property
    def needs_dense_blocks(self) -> bool: ...

    @property
    def works_in_either_dimension(self) -> bool: ...

    def find(self, operator: DataOperator, k: int, run: Run, start: Array | None) -> Estimate: ...


@dataclass(frozen=True)
class ExactGram:
    first: Arithmetic = "usual"  # to be tried
    share: float | None = None  # of the variance, if that and not k is what is wanted

    needs_dense_blocks = False
    works_in_either_dimension = True

    def find(self, operator: DataOperator, k: int, run: Run, start: Array | None) -> Estimate:
        return exact_gram(operator, k, run, self.first, self.share)


@dataclass(frozen=True)
class CorrectedGram:
    bits: int = 8
    stride: int = 1  # between the rows of the noisy matrix

    needs_dense_blocks = True
    works_in_either_dimension = True

    def find(self, operator: DataOperator, k: int, run: Run, start: Array | None) -> Estimate:
        return corrected_gram(operator, k, run, self.bits, self.stride)


@dataclass(frozen=True)
class BlockKrylov:
    block_size: int | None = None
    patience: float | None = None

    needs_dense_blocks = False
    works_in_either_dimension = True

    def find(self, operator: DataOperator, k: int, run: Run, start: Array | None) -> Estimate:
        return krylov(operator, k, run, start, self.block_size, self.patience)
