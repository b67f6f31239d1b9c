from .calls import _Packed
from .records import Array
from .tiles import DenseRows, Rows, _Recipe

def multiplies_directly(calls: int) -> bool: ...

class DirectRows(Rows):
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

class DirectCalls(DirectRows):
    def __init__(self, block: _Packed, recipe: _Recipe, first: int = 0) -> None: ...

class NoisyCalls(DirectCalls):
    def __init__(self, block: _Packed, recipe: _Recipe, threads: int) -> None: ...
    def error(self) -> float: ...

class NoisyRows(DirectRows):
    def __init__(self, source: DenseRows, threads: int) -> None: ...
    def error(self) -> float: ...
