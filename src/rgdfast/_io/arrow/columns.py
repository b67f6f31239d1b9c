"""Which of an Arrow table's columns are the matrix. What could be the matrix is never passed over."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from rgdfast._checks import Dtype
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.arrow.values import number_dtype, plain_type, vector_dtype
from rgdfast._io.columns import (
    DOUBTFUL_INDEX_NAME,
    EXCLUDE_OR_LIST,
    is_index_name,
    looks_like_an_index,
    looks_numeric,
    may_be_counts,
)

LONGEST_DIGEST = 64  # bytes, of SHA-512; longer binary cells of one length may be packed vectors
INDEX_PLACES = 3  # an index without a telling name is looked for among the first columns
ROW_RANGE = re.compile(rb'"start": -?\d+, "stop": -?\d+')
WRITTEN_VECTOR = re.compile(r"\s*[\[({]\s*(-?\d*\.\d*(e[-+]?\d+)?[,\s]+){2}", re.IGNORECASE)


class Fields:
    """What a schema says of its columns. Shards mostly share one, and with it all that follows."""

    def __init__(self, schema: pa.Schema) -> None:
        self.names: list[str] = schema.names
        self.kinds: dict[str, pa.DataType] = dict(zip(self.names, schema.types, strict=True))
        self.are_fixed = all(map(pa.types.is_primitive, self.kinds.values()))  # in their bytes
        pandas = schema.pandas_metadata or {}
        self.index = [name for name in pandas.get("index_columns", ()) if isinstance(name, str)]
        self.categories = {
            column.get("field_name", column["name"])
            for column in pandas.get("columns", ())
            if column.get("pandas_type") == "categorical"
        }


_last_fields: list[tuple[tuple[bytes, bytes], Fields]] = []


def fields_of(schema: pa.Schema) -> Fields:
    """The same object as the last time, if the schemas differ only in pandas' range of rows."""
    pandas = ROW_RANGE.sub(b"", (schema.metadata or {}).get(b"pandas", b""), 1)
    key = schema.remove_metadata().serialize().to_pybytes(), pandas
    for last_key, fields in _last_fields:
        if last_key == key:
            return fields
    fields = Fields(schema)
    _last_fields[:] = [(key, fields)]
    return fields


class Candidates(NamedTuple):
    """The columns that are neither excluded nor pandas' index."""

    kinds: dict[str, pa.DataType]
    scalars: list[str]
    vectors: dict[str, Dtype]
    unread: list[str]  # nested in some other way, and perhaps data
    suspects: list[str]  # whose first values have to be looked at


@functools.lru_cache(1)
def candidates(fields: Fields, exclude: tuple[str, ...]) -> Candidates:
    unwanted = {*exclude, *fields.index}
    kinds = {name: kind for name, kind in fields.kinds.items() if name not in unwanted}
    suspects = [
        name
        for place, (name, kind) in enumerate(kinds.items())
        if not (pa.types.is_floating(kind) or pa.types.is_nested(kind))
        and _is_suspect(name, kind, place)
    ]
    nested = {name: kind for name, kind in kinds.items() if not pa.types.is_primitive(kind)}
    vectors = {name: d for name, kind in nested.items() if (d := vector_dtype(kind)) is not None}
    unread = [name for name, kind in nested.items() if name not in vectors and _may_be_data(kind)]
    return Candidates(kinds, _scalar_columns(kinds), vectors, unread, suspects)


def _is_suspect(name: str, kind: pa.DataType, place: int) -> bool:
    if is_index_name(name):
        return pa.types.is_integer(kind) and DOUBTFUL_INDEX_NAME.fullmatch(name) is not None
    return place < INDEX_PLACES or number_dtype(kind) is None


def refuse_categories(fields: Fields, columns: list[str]) -> None:
    """pandas stores categories that are numbers as it does any others, but says which they are."""
    for name in filter(fields.categories.__contains__, columns if fields.categories else ()):
        if number_dtype(fields.kinds[name]) is not None:
            raise InputError(f"column {name!r} holds categories", EXCLUDE_OR_LIST, "ambiguous")


def _scalar_columns(kinds: dict[str, pa.DataType]) -> list[str]:
    """The columns of numbers, but for whole numbers that are named like an index."""
    return [
        name
        for name, kind in kinds.items()
        if pa.types.is_floating(kind)
        or (number_dtype(kind) is not None and not is_index_name(name))
    ]


def vector_column(found: Candidates, width_of: Callable[[str], int]) -> str | None:
    """The one column of vectors, if the columns of numbers are plainly notes about it."""
    scalars, dtypes, unread = found.scalars, found.vectors, found.unread
    if not (dtypes or unread):
        return None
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


def inspect_columns(head: pa.RecordBatch, first: str) -> None:
    """Refuses data that would be left out for its type or name, and an index that would be fitted."""
    for name, cells in head.to_pydict().items():
        wholes = [str(cell) for cell in cells if isinstance(cell, int)]
        texts = [cell for cell in cells if isinstance(cell, str)]
        numeric = sum(looks_numeric(text) or bool(WRITTEN_VECTOR.match(text)) for text in texts)
        sizes = {len(cell) for cell in cells if isinstance(cell, bytes)}
        if is_index_name(name):
            if not may_be_counts(name, wholes, name == first):
                continue
            fault = "could be an index or data"
        elif 2 * numeric > len(texts):
            fault = "holds numbers as text"
        elif len(sizes) == 1 and max(sizes) > LONGEST_DIGEST:
            fault = "may hold vectors packed as bytes"
        elif looks_like_an_index(wholes):
            fault = "looks like an index"
        else:
            continue
        raise InputError(f"column {name!r} {fault}", EXCLUDE_OR_LIST, "ambiguous")
