"""pandas' and Polars' frames of numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.table import (
    Access,
    Labels,
    Schema,
    Table,
    common_dtype,
    precision_for,
    schema_of,
    spacing_of,
)
from rgdfast._data.views import ALL, standing_for
from rgdfast._errors import InputError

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


class FrameTable(Table):
    """A frame whose columns lie apart, gathered one block at a time."""

    def __init__(
        self, frame: Any, schema: Schema, columns: Sequence[Array | Converted] = ()
    ) -> None:
        """`frame` may have other columns too, which scores can carry."""
        super().__init__(schema, Access(schema.shape[0] * schema.shape[1]))
        self.frame, self._columns = frame, columns
        self.is_small = self.stored * self.dtype.itemsize <= SMALL_FRAME

    def read(self, axis: int, start: int, stop: int) -> Array:
        columns, rows = (
            (self._columns[start:stop], ALL) if axis else (self._columns, slice(start, stop))
        )
        parts = [c.part(rows) if isinstance(c, Converted) else c[rows] for c in columns]
        block = np.concatenate(parts, dtype=self.dtype).reshape(len(parts), -1)
        return block if axis else block.T

    def line_bytes(self, axis: int) -> float:
        return self.shape[1 - axis] * self.dtype.itemsize

    def row_labels(self) -> Labels | None:
        return index_labels(self.frame) if hasattr(self.frame, "iloc") else None


def index_labels(frame: Any) -> Labels:
    """A pandas index. Whole numbers stay numbers, which are far quicker to compare."""
    index = frame.index
    heading = "" if index.name is None else str(index.name)
    if index.dtype.kind in "iu" and not index.hasnans:
        return Labels(heading, index.to_numpy())
    return Labels(heading, index.to_flat_index().astype(str).to_numpy(object))


def frame_schema(names: Any, rows: int, dtypes: Sequence[Dtype], label: str) -> Schema:
    schema = schema_of((rows, len(dtypes)), common_dtype(dtypes).newbyteorder("="), label=label)
    if len(set(dtypes)) > 1:
        schema = schema._replace(spacing=np.array(list(map(spacing_of, dtypes))))
    if all(isinstance(name, str) for name in names):
        schema = schema._replace(names=np.array(list(names), dtype=object))
    return schema


def _of_columns(part: Any, whole: Any, columns: Sequence[Array | Converted], label: str) -> Table:
    schema = frame_schema(part.columns, len(part), [column.dtype for column in columns], label)
    table = FrameTable(whole, schema, columns)
    if table.is_small and table.stored:
        return standing_for(table, table.read(0, 0, table.shape[0]))
    return table


def _not_numbers(name: Any, kind: Any) -> InputError:
    return InputError(f"Column {name!r} holds {kind}, not numbers.", "Drop it or encode it.")


def open_pandas(part: Any, whole: Any, label: str) -> Table:
    """`part` has the columns of `whole` that are the matrix."""
    kinds = list(part.dtypes)
    distinct = set(kinds)
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in distinct):
        table = FrameTable(whole, frame_schema(part.columns, len(part), kinds, label))
        if table.is_small or _is_one_array(part):
            return standing_for(table, part.to_numpy(table.dtype))
    elif all(map(_is_sparse_about_zero, distinct)):
        schema = frame_schema(part.columns, len(part), [kind.subtype for kind in kinds], label)
        return standing_for(FrameTable(whole, schema), part.sparse.to_coo().tocsc())
    return _of_columns(part, whole, [_pandas_column(cells) for _, cells in part.items()], label)


def _is_one_array(frame: Any) -> bool:
    head = frame.iloc[:2]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def _is_sparse_about_zero(kind: Any) -> bool:
    import pandas

    if not (isinstance(kind, pandas.SparseDtype) and kind.kind in "biuf"):
        return False
    return not pandas.isna(kind.fill_value) and kind.fill_value == 0


def _pandas_column(cells: Any) -> Array | Converted:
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


def _from_pandas(cells: Any, dtype: Dtype) -> Array:
    import pandas

    if isinstance(cells.dtype, pandas.SparseDtype):
        return np.asarray(cells, dtype)
    return cells.to_numpy(dtype, na_value=np.nan)


def open_polars(part: Any, whole: Any, label: str) -> Table:
    return _of_columns(part, whole, list(map(_polars_column, part)), label)


def _polars_column(cells: Any) -> Array | Converted:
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


def _from_polars(cells: Any, dtype: Dtype) -> Array:
    if dtype.kind == "f" and not cells.dtype.is_float():
        cells = cells.cast(float)
    return cells.to_numpy()


def with_room_for_nan(dtype: Dtype) -> Dtype:
    return dtype if dtype.kind == "f" else precision_for(dtype)


def make_frame(library: str, values: Array, names: Array, like: Any) -> Any:
    """`values` as a frame. A pandas frame takes its index from the input, `like`."""
    if library == "pandas":
        import pandas

        index = like.index if isinstance(like, pandas.DataFrame) else None
        return pandas.DataFrame(values, index=index, columns=names, copy=False)
    import polars

    return polars.from_numpy(values, list(names), orient="row")
