from typing import Any, Protocol

import numpy as np

from .records import Array

class _Recipe(Protocol):
    @property
    def precision(self) -> np.dtype[Any]: ...
    @property
    def pivot(self) -> Array | None: ...
    @property
    def factor(self) -> Array | None: ...
    @property
    def fill(self) -> Array | None: ...
    @property
    def root(self) -> Array | None: ...
    @property
    def missing(self) -> float: ...
    @property
    def transposed(self) -> bool: ...
    @property
    def radius(self) -> float: ...

class Summation: ...
class GramSummation(Summation): ...

class Rows:
    def __len__(self) -> int: ...
    def moments(self, moments: Array, threads: int | None = None) -> None: ...
    def product(
        self,
        W: Array | None,
        T: Array | None,
        G: Array | None,
        offset: Array | None,
        shift: Array,
        total: Array,
        moments: Array | None = None,
        threads: int | None = None,
    ) -> None: ...

class DenseRows(Rows):
    def __init__(self, block: Array, recipe: _Recipe, first: int = 0) -> None: ...
    def gram(
        self, gram: Array, moments: Array | None = None, threads: int | None = None
    ) -> None: ...
    def rounded_gram(
        self,
        arithmetic: str,
        gram: Array,
        step_squares: Array,
        peak_squares: Array,
        moments: Array | None = None,
        threads: int | None = None,
    ) -> None: ...
    def load_into(self, out: Array) -> None: ...
