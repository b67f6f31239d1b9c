"""The one adapter for frames in memory: pandas', Polars', Arrow's and Hugging Face's.

Columns of plain numbers are read as NumPy views, and pyarrow is imported only for the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.table import (
    Access,
    Labels,
    Schema,
    Table,
    schema_of_columns,
    spans,
    with_room_for_nan,
)
from rgdfast._data.views import ALL, standing_for
from rgdfast._errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

HEAD_ROWS = 64  # from which the types and the shapes of cells are told
SMALL_FRAME = 16 << 20  # bytes that are converted once
# What pandas' `infer_dtype` calls Python's numbers.
NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
NESTED_CELLS = np.ndarray, list, tuple, dict


class Converted(NamedTuple):
    """A column that NumPy cannot view, so that each slice of it is converted. Nulls become NaN."""

    cells: Any
    dtype: Dtype
    convert: Callable[[Any, Dtype], Array]

    def part(self, rows: slice) -> Array:
        return self.convert(self.cells[rows], self.dtype)


class Frame:
    """An Arrow table, or anything else whose slices are Arrow's."""

    def __init__(self, native: Any) -> None:
        self.native = native

    def names(self) -> list[str]:
        """Of all that `piece` can give."""
        return self.fields().names

    def fields(self) -> pa.Schema:
        return self.native[:0].schema

    def piece(self, columns: list[str], rows: slice) -> pa.Table:
        import pyarrow as pa

        piece = self.native[rows].select(columns)
        return pa.table(piece) if isinstance(piece, pa.RecordBatch) else piece

    def batches(
        self, columns: list[str], start: int, stop: int, step: int
    ) -> Iterator[pa.RecordBatch]:
        for rows in spans(start, stop, step):
            yield from filter(len, self.piece(columns, rows).to_batches())

    def index(self) -> Labels | None:
        return None

    def numbers(self, places: list[int] | None, label: str) -> Table | None:
        """The columns at these places, or all, as a table. None if it takes Arrow to read them."""
        return None


class PolarsFrame(Frame):
    def names(self) -> list[str]:
        return self.native.columns

    def fields(self) -> pa.Schema:
        return self.native[:0].to_arrow().schema

    def piece(self, columns: list[str], rows: slice) -> pa.Table:
        return self.native[rows].select(columns).to_arrow()

    def numbers(self, places: list[int] | None, label: str) -> Table | None:
        part = self.native if places is None else self.native[:, places]
        if any(kind.is_nested() for kind in set(part.dtypes)):
            return None
        return _of_columns(self, part.columns, list(map(_polars_column, part)), label)


class PandasFrame(Frame):
    def names(self) -> list[str]:
        levels = [name for name in self.native.index.names if name is not None]
        return [str(name) for name in (*levels, *self.native.columns)]

    def fields(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema([(str(name), _arrow_type(cells)) for name, cells in self.native.items()])

    def piece(self, columns: list[str], rows: slice) -> pa.Table:
        import pyarrow as pa

        places = {str(name): place for place, name in enumerate(self.native.columns)}
        part = self.native.iloc[rows]
        cells = (
            part.iloc[:, places[name]] if name in places else part.index.get_level_values(name)
            for name in columns
        )
        return pa.table(list(map(pa.array, cells)), columns)

    def index(self) -> Labels:
        """Whole numbers stay numbers, which are far quicker to compare."""
        index = self.native.index
        heading = "" if index.name is None else str(index.name)
        if index.dtype.kind in "iu" and not index.hasnans:
            return Labels(heading, index.to_numpy())
        return Labels(heading, index.to_flat_index().astype(str).to_numpy(object))

    def numbers(self, places: list[int] | None, label: str) -> Table | None:
        part = self.native if places is None else self.native.iloc[:, places]
        kinds = list(part.dtypes)
        distinct = set(kinds)
        if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in distinct):
            table = FrameTable(self, schema_of_columns(part.columns, len(part), kinds, label))
            if table.is_small or _is_one_array(part):
                return standing_for(table, part.to_numpy(table.dtype))
        elif all(map(_is_sparse_about_zero, distinct)):
            schema = schema_of_columns(part.columns, len(part), [k.subtype for k in kinds], label)
            return standing_for(FrameTable(self, schema), part.sparse.to_coo().tocsc())
        columns = [cells for _, cells in part.items()]
        if any(map(is_nested, columns)):
            return None
        return _of_columns(self, part.columns, list(map(_pandas_column, columns)), label)


class FrameTable(Table):
    """Columns that lie apart, gathered one block at a time. Scores can carry the frame's others."""

    label_column = None

    def __init__(
        self, adapter: Frame, schema: Schema, columns: Sequence[Array | Converted] = ()
    ) -> None:
        super().__init__(schema, Access(schema.shape[0] * schema.shape[1]))
        self.adapter, self._columns = adapter, columns
        self.column_names, self.batches = adapter.names, adapter.batches
        self.is_small = self.stored * self.dtype.itemsize <= SMALL_FRAME

    def read(self, axis: int, start: int, stop: int) -> Array:
        lines = slice(start, stop)
        columns, rows = (self._columns[lines], ALL) if axis else (self._columns, lines)
        parts = [c.part(rows) if isinstance(c, Converted) else c[rows] for c in columns]
        block = np.concatenate(parts, dtype=self.dtype).reshape(len(parts), -1)
        return block if axis else block.T

    def line_bytes(self, axis: int) -> float:
        return self.shape[1 - axis] * self.dtype.itemsize

    def row_labels(self) -> Labels | None:
        return self.adapter.index()


def _of_columns(
    frame: Frame, names: Sequence[object], columns: list[Array | Converted], label: str
) -> Table:
    schema = schema_of_columns(
        names, len(frame.native), [column.dtype for column in columns], label
    )
    table = FrameTable(frame, schema, columns)
    if table.is_small and table.stored:
        return standing_for(table, table.read(0, 0, table.shape[0]))
    return table


def _not_numbers(name: object, kind: object) -> InputError:
    return InputError(f"Column {name!r} holds {kind}, not numbers.", "Drop it or encode it.")


def is_nested(cells: Any) -> bool:
    """Whether a pandas or a Polars column holds lists or records."""
    if not hasattr(cells, "iloc"):
        return cells.dtype.is_nested()
    return cells.dtype.kind in "OV" and any(
        isinstance(cell, NESTED_CELLS) for cell in cells.dropna().iloc[:1]
    )


def _arrow_type(cells: pd.Series) -> pa.DataType:
    """Python's objects count as text, unless they are lists or records."""
    import pyarrow as pa

    if cells.dtype != object:
        return pa.array(cells.iloc[:0]).type
    head = cells.dropna().iloc[:HEAD_ROWS]
    return pa.array(head).type if is_nested(head) else pa.string()


def _is_one_array(frame: pd.DataFrame) -> bool:
    head = frame.iloc[:2]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def _is_sparse_about_zero(kind: object) -> bool:
    import pandas

    if not (isinstance(kind, pandas.SparseDtype) and kind.kind in "biuf"):
        return False
    return not pandas.isna(kind.fill_value) and kind.fill_value == 0


def _pandas_column(cells: pd.Series) -> Array | Converted:
    import pandas

    kind = cells.dtype
    if isinstance(kind, np.dtype) and kind.kind in "biuf":
        return cells.to_numpy()
    if kind.kind in "biuf":
        dtype = kind.subtype if isinstance(kind, pandas.SparseDtype) else kind.numpy_dtype
        return Converted(cells.array, with_room_for_nan(dtype), _from_pandas)
    if isinstance(kind, np.dtype) and kind.kind == "O":
        if (held := pandas.api.types.infer_dtype(cells)) not in NUMBERS:
            raise _not_numbers(cells.name, f"{held} objects")
        return _from_pandas(cells, FLOAT64)  # once, since it is slow, and a quarter of their size
    if pandas.api.types.is_numeric_dtype(kind) and kind.kind != "c":  # decimals
        return Converted(cells.array, FLOAT64, _from_pandas)
    raise _not_numbers(cells.name, kind)


def _from_pandas(cells: pd.Series | pd.api.extensions.ExtensionArray, dtype: Dtype) -> Array:
    import pandas

    if isinstance(cells.dtype, pandas.SparseDtype):
        return np.asarray(cells, dtype)
    return cells.to_numpy(dtype, na_value=np.nan)


def _polars_column(cells: pl.Series) -> Array | Converted:
    import polars

    kind = cells.dtype
    if not (kind.is_numeric() or kind in (polars.Boolean, polars.Null)):
        raise _not_numbers(cells.name, kind)
    name = str(kind).lower().replace("boolean", "bool")
    if name not in np.sctypeDict:  # decimals, 128-bit integers, or nothing but nulls
        return Converted(cells, FLOAT64, _from_polars)
    if cells.null_count():
        return Converted(cells, with_room_for_nan(np.dtype(name)), _from_polars)
    if name == "bool" or cells.n_chunks() > 1:
        return Converted(cells, np.dtype(name), _from_polars)
    return cells.to_numpy()


def _from_polars(cells: pl.Series, dtype: Dtype) -> Array:
    if dtype.kind == "f" and not cells.dtype.is_float():
        cells = cells.cast(float)
    return cells.to_numpy()


def make_frame(library: str, values: Array, names: Array, like: Any) -> Any:
    """`values` as a frame. A pandas frame takes its index from the input, `like`."""
    if library == "pandas":
        import pandas

        index = like.index if isinstance(like, pandas.DataFrame) else None
        return pandas.DataFrame(values, index=index, columns=names, copy=False)
    import polars

    return polars.from_numpy(values, list(names), orient="row")
