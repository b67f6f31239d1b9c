"""Which of a file's arrays is the matrix. What could be the matrix is never passed over."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from rgdfast._checks import Dtype
from rgdfast._errors import InputError, choose_a_key

Shape: TypeAlias = tuple[int, ...] | None  # None if the array is out of reach


def shape_of_numbers(shape: Sequence[int] | None, dtype: Dtype) -> tuple[int, ...]:
    """Text has no shape. Records count as one more dimension than a matrix, which they are not."""
    if shape and dtype.names:
        return math.prod(shape), len(dtype.names), 1
    return tuple(shape or ()) if dtype.kind in "biufc" else ()


def chosen_key(key: str | None, shapes: dict[str, Shape]) -> str:
    if key in shapes and shapes[key] is not None:
        return key
    matrices = {name: math.prod(s) for name, s in shapes.items() if s and len(s) == 2}
    size = max(matrices.values(), default=0)
    absent = [name for name, shape in shapes.items() if shape is None]
    larger = [name for name, s in shapes.items() if s and len(s) > 2 and math.prod(s) > size]
    if key in absent or (key is None and absent):
        fault = f"{key or absent[0]!r} is a link to something that is missing"
    elif key is not None:
        fault = f"it has no array {key!r}"
    elif larger:
        fault = f"{larger[0]!r} may be its data, but is no matrix of numbers"
    elif len(matrices) != 1:
        fault = f"it holds {len(matrices)} matrices"
    else:
        return next(iter(matrices))
    raise InputError(fault, choose_a_key(list(matrices)), "ambiguous")
