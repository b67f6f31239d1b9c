"""What the summaries of a stream have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

from rgdfast._checks import Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.source import Source
from rgdfast._streams.moments import Moments


class Aim(NamedTuple):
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
    def absorbed(self, source: Source, weights: Array | None) -> Self: ...

    def decayed(self, factor: float) -> Self:
        """With every row's weight multiplied by `factor`."""
        raise ValueError(f"solver={self.name!r} cannot forget. solver='exact' can.")

    def merged(self, other: Self, resources: Resources) -> Self:
        raise ValueError(f"solver={self.name!r} cannot merge. solver='exact' can.")
