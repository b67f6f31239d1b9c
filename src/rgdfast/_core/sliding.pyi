from typing import Any

from .gaps import WeightedProblems
from .records import Array

class SlidingWindows(WeightedProblems):
    def __init__(self, series: Array, step: int, run: int, *common: Any) -> None: ...
    def solve(self, start: int, stop: int) -> None: ...
