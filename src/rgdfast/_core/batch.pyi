from collections.abc import Sequence

from .records import Array
from .small import SmallCovariance

class Problems:
    def __init__(self, matrices: Array | Sequence[Array | None], cols: int) -> None: ...
    def project(
        self, start: int, stop: int, means: Array, weights: Array, scores: Problems
    ) -> None: ...

class SmallProblems(SmallCovariance):
    def __init__(
        self,
        outputs: tuple[Array, Array, Array, Array, Array, Array],
        itemsize: int,
        center: bool,
        scale: bool,
        tol: float,
        across: bool,
        slack: float = 0.0,
    ) -> None: ...
    def solve(self, problems: Problems, start: int, stop: int) -> None: ...

class Windows(SmallProblems):
    def slide(
        self, series: Array, window: int, step: int, group: int, start: int, stop: int
    ) -> None: ...
