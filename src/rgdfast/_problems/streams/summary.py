"""What the summaries of a stream have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._problems.streams.moments import Moments
from rgdfast._runtime.context import Context


class PCASettings(NamedTuple):
    """What a summary has to be good for."""

    k: int
    center: bool
    scale: bool
    seed: int


class Summary(ABC):
    moments: Moments
    name: str

    @abstractmethod
    def batch_rows(self) -> int:
        """How many rows are worth collecting before they are taken in."""

    @abstractmethod
    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Self: ...

    def decayed(self, factor: float) -> Self:
        """With every row's weight multiplied by `factor`."""
        raise ValueError(f"solver={self.name!r} cannot forget. solver='exact' can.")

    def merged(self, other: Self, context: Context) -> Self:
        raise ValueError(f"solver={self.name!r} cannot merge. solver='exact' can.")
