"""Data frames, through narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.table import Access, Labels, Schema, Table, common_dtype, schema_of, spacing_of
from rgdfast._data.views import held

SMALL_FRAME = 16 << 20  # bytes that are converted once


class FrameTable(Table):
    """A frame whose columns lie apart, gathered one block at a time."""

    def __init__(self, frame: Any, schema: Schema) -> None:
        super().__init__(schema, Access(frame.shape[0] * frame.shape[1]))
        self._frame = frame

    def read(self, axis: int, start: int, stop: int) -> Array:
        piece = self._frame[:, start:stop] if axis else self._frame[start:stop]
        block = piece.to_numpy()
        if block.dtype == object:  # booleans beside numbers, or nulls
            block = piece.select(nw.all().cast(nw.Float64)).to_numpy()
        return block.T if axis else block

    def line_bytes(self, axis: int) -> float:
        return self.shape[1 - axis] * self.dtype.itemsize

    def row_labels(self) -> Labels | None:
        """A pandas index. Whole numbers stay numbers, which are far quicker to compare."""
        index = nw.maybe_get_index(self._frame)
        if index is None:
            return None
        heading = "" if index.name is None else str(index.name)
        if index.dtype.kind in "iu" and not index.hasnans:
            return Labels(heading, index.to_numpy())
        return Labels(heading, index.to_flat_index().astype(str).to_numpy(object))


def is_frame(data: Any) -> bool:
    return nw.dependencies.is_into_dataframe(data)


def open_frame(native: Any, label: str) -> Table:
    frame = nw.from_native(native, eager_only=True)
    columns = frame.schema
    dtypes = {kind: _numpy_dtype(kind) for kind in set(columns.values())}
    for name, kind in columns.items():
        if dtypes[kind] is None:
            raise ValueError(f"Column {name!r} holds {kind}, not numbers. Drop it or encode it.")
    known = {kind: dtype for kind, dtype in dtypes.items() if dtype is not None}

    schema = schema_of(frame.shape, common_dtype(list(known.values())), label=label)
    if len(known) > 1:
        spacings = {kind: spacing_of(dtype) for kind, dtype in known.items()}
        schema = schema._replace(spacing=np.array([spacings[kind] for kind in columns.values()]))
    if all(isinstance(name, str) for name in columns):
        schema = schema._replace(names=np.array(list(columns), dtype=object))
    table = FrameTable(frame, schema)
    is_small = table.stored * table.dtype.itemsize <= SMALL_FRAME
    return held(table) if is_small or _is_one_array(frame) else table


def _numpy_dtype(kind: Any) -> Dtype | None:
    if kind == nw.Boolean:
        return np.dtype(bool)
    if not kind.is_numeric():
        return None
    name = str(kind).lower()
    return np.dtype(name) if name in np.sctypeDict else FLOAT64


def _is_one_array(frame: Any) -> bool:
    head = frame[:2]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def make_frame(library: str, values: Array, names: Array, like: Any) -> Any:
    """`values` as a frame. A pandas frame takes its index from the input, `like`."""
    if library == "pandas":
        import pandas

        index = like.index if isinstance(like, pandas.DataFrame) else None
        return pandas.DataFrame(values, index=index, columns=names, copy=False)
    return nw.from_numpy(values, list(names), backend=library).to_native()  # type: ignore[arg-type]
