from collections.abc import Sequence

from .records import Array
from .small import SmallCovariance

class Problems:
    def __init__(
        self, matrices: Array | Sequence[Array | None], cols: int, codes: Array | None = None
    ) -> None: ...
    def project(
        self,
        start: int,
        stop: int,
        means: Array,
        fills: Array | None,
        weights: Array,
        scores: Problems,
    ) -> None: ...

class Answers:
    def __init__(
        self,
        *,
        components: Array,
        variances: Array,
        totals: Array,
        means: Array,
        scales: Array,
        solved: Array,
        center: bool,
        scale: bool,
        tol: float,
        slack: float,
    ) -> None: ...

class SmallProblems(SmallCovariance):
    def __init__(self, answers: Answers, *, itemsize: int, across: bool) -> None: ...
    def solve(self, problems: Problems, start: int, stop: int) -> None: ...

class Windows(SmallProblems):
    def slide(
        self, series: Array, start: int, stop: int, *, window: int, step: int, group: int
    ) -> None: ...
