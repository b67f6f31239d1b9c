from .batch import Answers, Problems
from .records import Array
from .top_pairs import TopPairs

class WeightedProblems:
    def __init__(
        self,
        answers: Answers,
        problems: Problems,
        pairs: TopPairs,
        *,
        roots: Array,
        weights: Array,
        fewest: int,
    ) -> None: ...

class FreshProblems(WeightedProblems):
    def solve(self, start: int, stop: int, run: int) -> None: ...

class GrowingWindows(WeightedProblems):
    def solve(self, start: int, stop: int, run: int) -> None: ...
