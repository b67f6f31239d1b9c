from typing import Protocol

from .records import Array
from .tiles import DenseRows, _Recipe

COUNT_OF_CODE: bytes

class _Packed(Protocol):
    @property
    def codes(self) -> Array: ...
    @property
    def width(self) -> int: ...

class PackedRows(DenseRows):
    def __init__(self, block: _Packed, recipe: _Recipe, first: int = 0) -> None: ...

def copy_calls(block: _Packed, positions: Array, out: _Packed, start: int) -> None: ...
def transposed_calls(block: _Packed, start: int, stop: int) -> Array: ...
