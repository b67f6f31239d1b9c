from .records import Array, ChosenEntries
from .sparse import _Compressed

VALUE_NOT_FINITE: int
VALUE_WITHOUT_LOGARITHM: int

class LineReader:
    def __init__(
        self, block: Array | _Compressed, transposed: bool, missing: float | None, itemsize: int
    ) -> None: ...
    def add_row_sums(self, unit: float, sums: Array, squares: Array) -> None: ...
    def transform(
        self, row_factors: Array | None, log1p: bool, limits: Array | None, out: Array
    ) -> int: ...

def chosen_entries(block: _Compressed, places: Array) -> ChosenEntries: ...
def add_group_moments(
    reader: LineReader,
    factors: Array,
    weights: Array,
    groups: Array,
    first: int,
    moments: Array,
    gaps: Array,
) -> int: ...
