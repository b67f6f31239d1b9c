"""Data frames, through narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._runtime.resources import Resources
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.source import BLOCK_BYTES, Source, rounding_of


class FrameSource(Source):
    """A frame whose columns lie apart, gathered one block at a time."""

    def __init__(self, frame: Any, dtype: Dtype, resources: Resources) -> None:
        super().__init__(frame.shape, dtype, resources)
        self._frame = frame

    def read(self, axis: int, start: int, stop: int) -> Array:
        piece = self._frame[:, start:stop] if axis else self._frame[start:stop]
        block = piece.to_numpy()
        if block.dtype == object:  # booleans beside numbers, or nulls
            block = piece.select(nw.all().cast(nw.Float64)).to_numpy()
        return block.T if axis else block

    def block_lines(self, axis: int) -> int:
        return self.lines_in_bytes(self.shape[1 - axis] * self.dtype.itemsize)


def is_frame(data: Any) -> bool:
    return nw.dependencies.is_into_dataframe(data)


def open_frame(native: Any, resources: Resources) -> Source:
    frame = nw.from_native(native, eager_only=True)
    schema = frame.schema
    dtypes = {kind: _numpy_dtype(kind) for kind in set(schema.values())}
    for name, kind in schema.items():
        if dtypes[kind] is None:
            raise ValueError(f"Column {name!r} holds {kind}, not numbers. Drop it or encode it.")
    known = {kind: dtype for kind, dtype in dtypes.items() if dtype is not None}
    common = np.result_type(*known.values()) if known else FLOAT64
    source: Source = FrameSource(frame, common, resources)
    if source.stored * common.itemsize <= BLOCK_BYTES or _is_one_array(frame):
        source = ArraySource(source.read(0, 0, len(frame)), resources)  # type: ignore[arg-type]
    source.dtype = common  # whether or not a null has turned the array into floats
    if len(known) > 1:
        roundings = {kind: rounding_of(dtype) for kind, dtype in known.items()}
        source.rounding = np.array([roundings[kind] for kind in schema.values()])
    if all(isinstance(name, str) for name in schema):
        source.names = np.array(list(schema), dtype=object)
    return source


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
