"""From a long table and `by`, to its numbers and the key of each row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from rgdfast._checks import is_integer
from rgdfast._data.frames import PandasFrame
from rgdfast._data.matching import match
from rgdfast._data.table import Table
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.folders import shards_at
from rgdfast._io.formats import TEXT, WORKBOOK, Format, expand, format_of
from rgdfast._io.opening import open_table
from rgdfast._io.request import Files, has_columns, open_data
from rgdfast._io.write.carrying import carried, names_to_carry, shards_of
from rgdfast._runtime.context import Context


class Keyed(NamedTuple):
    table: Table
    keys: Iterator[pa.Table]  # in batches
    is_text: bool = False  # whether they come from a text table
    meanings: tuple[list[Any], ...] = ()  # for each column of keys, if those are positions here

    def values(self, keys: pa.Table) -> list[Any]:
        """As the user has them. They are tuples if several columns make the key."""
        columns = [column.to_pylist() for column in keys.columns]
        for place, meanings in enumerate(self.meanings):
            columns[place] = [meanings[code] for code in columns[place]]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def open_keyed(X: Any, by: Any, context: Context) -> Keyed:
    """`by` names one or more columns, or holds a key for each row."""
    request = X if isinstance(X, Files) else open_data(X)
    names = [str(by)] if isinstance(by, str) or is_integer(by) else by
    if not (isinstance(names, list | tuple) and _are_names(names)):
        table = open_table(X, context)
        return _of_columns(table, {"key": _in_order_of(table, request.data, by)})
    names = list(names)
    if has_columns(request.data):
        return _of_a_frame(request, names, context)
    kind = _format(request)
    if kind is not None and kind.has_columns:
        request = request._replace(exclude=(*request.exclude, *names), label_column=names[0])
    table = open_table(request, context)
    return Keyed(table, _checked(_beside(table, names)), kind in (TEXT, WORKBOOK))


def _are_names(items: list[Any] | tuple[Any, ...]) -> bool:
    """Keys repeat, or no group could be fitted."""
    return all(isinstance(item, str) for item in items) and 0 < len(items) == len(set(items))


def _format(request: Files) -> Format | None:
    if not request.patterns:
        return None
    return format_of(shards_at(expand(request.patterns[:1])[0])[0], request)


def _in_order_of(table: Table, data: Any, keys: Any) -> Any:
    """A pandas series is matched to a pandas frame's rows by their labels."""
    if not (hasattr(keys, "iloc") and hasattr(data, "iloc")):
        return keys
    given, wanted = PandasFrame(keys).index(), table.row_labels()
    if wanted is None or np.array_equal(given.values, wanted.values):
        return keys
    places = match(wanted.values, given.values)
    if (places < 0).any():
        label = wanted.values[places < 0][0]
        raise ValueError(f"The index of by does not have the row {label} exactly once.")
    return keys.iloc[places]


def _of_columns(table: Table, columns: dict[str, Any]) -> Keyed:
    """pandas numbers its own keys, since Arrow cannot compare periods, intervals or mixed types."""
    meanings = []
    try:
        for name, keys in columns.items():
            if hasattr(keys, "iloc"):
                codes, distinct = keys.factorize(sort=True)
                columns[name] = pa.array(codes, mask=codes < 0)
                meanings.append(distinct.tolist())
            elif hasattr(keys, "to_arrow"):
                columns[name] = keys.to_arrow()
        whole = pa.table(columns)
    except (pa.ArrowException, TypeError, AttributeError) as error:
        raise ValueError(f"by must name columns, or hold a key for each row ({error}).") from None
    if len(whole) != table.shape[0]:
        raise ValueError(f"by has {len(whole):,} keys, but the table has {table.shape[0]:,} rows.")
    return Keyed(table, _checked(iter([whole])), meanings=tuple(meanings))


def _of_a_frame(request: Files, names: list[str], context: Context) -> Keyed:
    import narwhals.stable.v2 as nw

    data = request.data
    if hasattr(data, "iloc") and (levels := set(names) & set(data.index.names) - set(data.columns)):
        data = data.reset_index(list(levels))
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("by cannot read a lazy frame. Compute it, or pass its files.")
    is_eager = isinstance(frame, nw.DataFrame)
    headings = {str(name): name for name in frame.columns} if is_eager else {}
    if is_eager and (absent := set(names) - headings.keys()):
        raise _no_such_column(min(absent), f"It has {listed(list(headings))}.")
    table = open_table(request._replace(data=data, exclude=(*request.exclude, *names)), context)
    if not is_eager or request.selection[0] is not None:
        return Keyed(table, _checked(_beside(table, names)))
    # Whole columns are far quicker to convert than batches of them.
    return _of_columns(
        table, {name: frame.get_column(headings[name]).to_native() for name in names}
    )


def _beside(table: Table, names: list[str]) -> Iterator[pa.Table]:
    notes = {name: table.annotation(0, name) for name in names}
    if all(values is not None for values in notes.values()):
        return iter([pa.table(notes)])
    for name in names:
        try:
            names_to_carry(shards_of(table), name)
        except InputError:
            is_left_out = name in table.schema.left_out
            hint = "A text table is grouped by one column." if is_left_out else ""
            raise _no_such_column(name, hint) from None
    return (pa.table(batch.columns, names) for batch in carried(table, names))


def _no_such_column(name: str, hint: str) -> InputError:
    cause = Wording("{by} names {!r}, but the table cannot give such a column.", name, by=...)
    return InputError(cause, hint, "setting")


def _checked(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """In plain types. A row without a key would be in no group, so it is refused."""
    first = 0
    for batch in batches:
        columns = list(map(_plain, batch.columns))
        for name, keys in zip(batch.column_names, columns, strict=True):
            if pa.types.is_nested(keys.type):
                raise InputError(f"Column {name!r} holds {keys.type}, which cannot be a key.")
            absent = keys.is_null(nan_is_null=True)
            if pa.types.is_large_string(keys.type):
                absent = compute.or_kleene(absent, compute.equal(keys, ""))
            if compute.any(absent).as_py():
                row = first + compute.index(absent, True).as_py()
                hint = "Drop such rows, or give them a key of their own."
                raise InputError(f"Row {row} has no {name!r}, and so no group.", hint)
        yield pa.table(columns, batch.column_names)
        first += len(batch)


def _plain(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = keys.type.value_type if pa.types.is_dictionary(keys.type) else keys.type
    if isinstance(kind, pa.BaseExtensionType):
        raise InputError(f"A key cannot be of the type {kind.extension_name}.", "Make it text.")
    is_text = pa.types.is_string(kind) or pa.types.is_string_view(kind)
    return keys.cast(pa.large_string() if is_text else kind)
