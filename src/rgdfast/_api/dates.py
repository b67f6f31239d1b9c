"""The dates of a series' rows, from whatever holds it, checked to run forwards."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._errors import InputError, listed
from rgdfast._io.request import Files
from rgdfast._runtime.context import Context

if TYPE_CHECKING:
    import pyarrow as pa

# Beside ISO 8601. Text stays text, so these serve only to check its order.
IN_NUMBERS = "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%m/%d"
WITH_NAMES = (
    "%b %d, %Y",
    "%b %d %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d%b%Y",
    "%b %Y",
    "%b-%Y",
)  # %b: Jan or January
LOCAL_FORMATS = [
    day + time for day in IN_NUMBERS + WITH_NAMES for time in ("", " %H:%M", " %H:%M:%S")
]
FIRST_TRIED = 8  # labels, which rule out most formats at once


def without_dates(X: Any, context: Context) -> tuple[Any, Any]:
    """The same data, less a frame's columns of dates; and those or else its index, if it has any."""
    if hasattr(X, "dims") and hasattr(X, "to_pandas"):  # xarray's coordinates
        X = X.to_pandas()
    if isinstance(X, Files) or not hasattr(type(X), "columns"):
        return X, None
    if hasattr(type(X), "to_dask_array"):
        _require_room(len(X) * len(X.columns), context)
        X = X.compute()
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        rows = frame.select(nw.len()).collect().item()
        _require_room(rows * len(frame.collect_schema()), context)
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return X, None
    dated = _columns_of_dates(frame)
    if not dated:
        return frame.to_native(), nw.maybe_get_index(frame)
    return frame.drop(dated).to_native(), frame.get_column(_only(dated)).to_arrow()


def _require_room(values: int, context: Context) -> None:
    context.require(8 * values, "X, as an array,", "Use fewer rows at a time.")


def _columns_of_dates(data: object) -> list[str]:
    """Empty, unless it is a frame in memory."""
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return []
    return [name for name, kind in frame.schema.items() if kind in (nw.Date, nw.Datetime)]


def dates_beside(table: Table, X: Any) -> pa.Array | None:
    """The column of dates that was left out of a table, or else the labels of its rows."""
    if type(X) is np.ndarray:
        return None
    import pyarrow as pa

    from rgdfast._io.write.carrying import carried, names_to_carry, shards_of

    opened = X if isinstance(X, Files) else Files()
    columns = {}
    for name in table.schema.left_out or _columns_of_dates(opened.data):
        try:
            names_to_carry(shards_of(table), name)
        except InputError:  # a text table gives its labels alone
            continue
        kind = next(carried(table, [name])).schema.types[0]
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            columns[name] = pa.concat_arrays([part[0] for part in carried(table, [name])])
    if columns:
        wanted = [name for name in columns if name not in opened.exclude]
        return columns[_only(wanted or list(columns))]
    labels = table.row_labels()
    return None if labels is None else pa.array(labels.values)


def _only(names: list[str]) -> str:
    if len(names) > 1:
        raise InputError(
            f"X has {len(names)} columns of dates: {listed(list(map(repr, names)))}.",
            "Drop all but one from a frame, or name them in open_data's exclude for a file.",
            "ambiguous",
        )
    return names[0]


def checked_dates(labels: Any, rows: slice) -> Any:
    """These rows of a pandas index or an Arrow array. Dates that go backwards are refused."""
    import pyarrow as pa

    if not isinstance(labels, pa.Array):
        is_periods = hasattr(labels, "to_timestamp")
        if is_periods or labels.inferred_type in ("datetime64", "datetime", "date", "string"):
            _require_forwards(pa.array(labels.to_timestamp() if is_periods else labels))
        return labels[rows]
    _require_forwards(labels)
    chosen = labels.take(np.arange(len(labels))[rows])
    if getattr(chosen.type, "tz", None):  # NumPy's dates have no time zone
        return np.array(chosen.to_pylist(), object)
    return chosen.to_numpy(zero_copy_only=False)


def _require_forwards(labels: pa.Array) -> None:
    """Dates may repeat or be absent. Text has to run forwards under one of its readings."""
    first_steps_back = []
    for dates in _readings(labels):
        dated = np.flatnonzero(~np.isnat(dates))
        steps_back = np.flatnonzero(dates[dated[1:]] < dates[dated[:-1]])
        if not steps_back.size:
            return
        first_steps_back.append(dated[steps_back[0] :][:2].tolist())
    if first_steps_back:
        before, row = max(first_steps_back)
        raise InputError(
            f"The dates of X are out of order: row {row} has {labels[row]}, after "
            f"{labels[before]}. A window would hold rows from after its own date.",
            "Sort the rows by date, oldest first.",
        )


def _readings(labels: pa.Array) -> list[Array]:
    """Each way in which all of the labels are dates."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_date(labels.type) or pa.types.is_timestamp(labels.type):
        return [labels.to_numpy(zero_copy_only=False)]
    if not (pa.types.is_string(labels.type) or pa.types.is_large_string(labels.type)):
        return []
    text = pc.if_else(pc.equal(labels, ""), None, labels)
    parsers = [
        partial(pc.cast, target_type=pa.timestamp("ns")),  # ISO 8601, without and with an offset
        partial(pc.cast, target_type=pa.timestamp("ns", "UTC")),
        *(partial(pc.strptime, format=written, unit="s") for written in LOCAL_FORMATS),
    ]
    readings = []
    for parse in parsers:
        with suppress(pa.ArrowInvalid):
            parse(text[:FIRST_TRIED])
            readings.append(parse(text).to_numpy(zero_copy_only=False))
    return readings
