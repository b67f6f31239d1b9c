"""Which of an Arrow table's columns are the matrix. What could be the matrix is never passed over."""

import re
from collections.abc import Callable, Collection

import pyarrow as pa

from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.arrow.values import number_dtype, plain_type, vector_dtype
from rgdfast._io.columns import (
    EXCLUDE_OR_LIST,
    is_index_name,
    looks_like_an_index,
    looks_numeric,
)

LONGEST_DIGEST = 64  # bytes, of SHA-512; longer binary cells of one length may be packed vectors
INDEX_PLACES = 3  # an index without a telling name is looked for among the first columns
WRITTEN_VECTOR = re.compile(r"\s*[\[({]\s*(-?\d*\.\d*(e[-+]?\d+)?[,\s]+){2}", re.IGNORECASE)


def candidates(schema: pa.Schema, exclude: Collection[str] = ()) -> dict[str, pa.DataType]:
    """The type of each column that is neither excluded nor pandas' index."""
    kinds = dict(zip(schema.names, schema.types, strict=True))
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    for name in (*exclude, *index):
        if isinstance(name, str):  # a range is described, not stored
            kinds.pop(name, None)
    return kinds


def scalar_columns(kinds: dict[str, pa.DataType]) -> list[str]:
    """The columns of numbers, but for whole numbers that are named like an index."""
    return [
        name
        for name, kind in kinds.items()
        if pa.types.is_floating(kind)
        or (number_dtype(kind) is not None and not is_index_name(name))
    ]


def vector_column(kinds: dict[str, pa.DataType], width_of: Callable[[str], int]) -> str | None:
    """The one column of vectors, if the columns of numbers are plainly notes about it."""
    nested = {name: kind for name, kind in kinds.items() if not pa.types.is_primitive(kind)}
    dtypes = {name: d for name, kind in nested.items() if (d := vector_dtype(kind)) is not None}
    unread = [name for name, kind in nested.items() if name not in dtypes and _may_be_data(kind)]
    if not (dtypes or unread):
        return None
    scalars = scalar_columns(kinds)
    if len(dtypes) == 1 and not unread:
        [(name, dtype)] = dtypes.items()
        if not scalars or (dtype.kind == "f" and width_of(name) > len(scalars)):
            return name
    choices = [f"the vectors in {name!r}" for name in dtypes]
    choices += [f"the numbers nested in {name!r}, which cannot be read" for name in unread]
    if scalars:
        choices.append(f"the columns {listed(list(map(repr, scalars)), 5)}")
    cause = f"its matrix could be {'; or '.join(choices)}"
    raise InputError(cause, Wording("Say which, with {columns}.", columns=...), "ambiguous")


def _may_be_data(kind: pa.DataType) -> bool:
    """Whether a nested type holds a list of floats, or is a record of nothing but floats."""
    kind = plain_type(kind)
    dtype = vector_dtype(kind)
    if dtype is not None:
        return dtype.kind == "f"
    inner = [kind.field(place).type for place in range(kind.num_fields)]
    is_all_floats = len(inner) > 1 and all(map(pa.types.is_floating, inner))
    return is_all_floats or any(map(_may_be_data, inner))


def inspect_columns(
    kinds: dict[str, pa.DataType], head_of: Callable[[list[str]], pa.RecordBatch]
) -> None:
    """Refuses data that would be left out for its type, and an index that would be fitted."""
    suspects = [
        name
        for place, (name, kind) in enumerate(kinds.items())
        if not (pa.types.is_floating(kind) or pa.types.is_nested(kind))
        and (place < INDEX_PLACES or number_dtype(kind) is None)
        and not is_index_name(name)
    ]
    if not suspects:
        return
    for name, cells in head_of(suspects).to_pydict().items():
        texts = [cell for cell in cells if isinstance(cell, str)]
        numeric = sum(looks_numeric(text) or bool(WRITTEN_VECTOR.match(text)) for text in texts)
        sizes = {len(cell) for cell in cells if isinstance(cell, bytes)}
        if 2 * numeric > len(texts):
            fault = "holds numbers as text"
        elif len(sizes) == 1 and max(sizes) > LONGEST_DIGEST:
            fault = "may hold vectors packed as bytes"
        elif looks_like_an_index([str(c) for c in cells if isinstance(c, int)]):
            fault = "looks like an index"
        else:
            continue
        raise InputError(f"column {name!r} {fault}", EXCLUDE_OR_LIST, "ambiguous")
