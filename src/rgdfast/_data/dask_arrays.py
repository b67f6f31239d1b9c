"""Tables that Dask's workers read: its own arrays, and files that the workers can see."""

import bisect
import itertools
from typing import Any

import numpy as np

from rgdfast._checks import Array, Dtype, optional
from rgdfast._data.blocks import Block, across, length, stitch
from rgdfast._data.table import Access, RemoteTable, Table, overlaps, schema_of, with_room_for_nan
from rgdfast._data.views import View, table_of
from rgdfast._errors import InputError

dask = optional("dask", "dask")
TASK_BYTES = 128 << 20
WORK_TO_FETCH_A_BYTE = 100.0


def table_of_chunk(chunk: Any) -> Table:
    return table_of(chunk.tocsr() if hasattr(chunk, "tocsr") else np.asarray(chunk), "A chunk")


class DaskTable(RemoteTable):
    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        is_sparse = hasattr(array._meta, "tocsr")
        self.array = _with_whole_rows(_as_declared(array, is_sparse), is_sparse)
        self._bounds = [0, *itertools.accumulate(map(int, self.array.chunks[0]))]
        self._chunks = self.array.to_delayed().ravel()
        self._last: tuple[int, Table] | None = None

        schema = schema_of(array.shape, self.array.dtype)
        stored = schema.shape[0] * schema.shape[1]
        if is_sparse and stored:  # a guess, for the choice of route alone
            first = self._chunk(bisect.bisect_right(self._bounds, 0) - 1)
            stored = 1 + first.stored * schema.shape[0] // first.shape[0]
        read_work = WORK_TO_FETCH_A_BYTE * array.dtype.itemsize
        super().__init__(schema, Access(stored, 0, is_sparse, read_work, is_remote=True))

    def pieces(self) -> list[tuple[Any, int, int]]:
        spans = zip(self._chunks, self._bounds, self._bounds[1:], strict=False)
        return [(chunk, start, stop) for chunk, start, stop in spans if stop > start]

    def _chunk(self, index: int) -> Table:
        last = self._last
        if last is None or last[0] != index:
            self._last = last = index, table_of_chunk(self._chunks[index].compute())
        return last[1]

    def read(self, axis: int, start: int, stop: int) -> Block:
        if axis:
            return stitch([across(self.read(0, a, b), start, stop) for _, a, b in self.pieces()], 1)
        parts = overlaps(self._bounds, start, stop)
        pieces = [self._chunk(index).read(0, first, last) for index, first, last in parts]
        return stitch([piece for piece in pieces if length(piece)], 0)

    def sample(self, rows: int) -> Array:
        return super().sample(rows) if self.is_sparse else np.asarray(self.array[:rows].compute())

    def line_bytes(self, axis: int) -> float:
        return super().line_bytes(axis) / 8  # a chunk is fetched whole in any case


def _as_declared(array: Any, is_sparse: bool) -> Any:
    """Dask takes the user's word for what the chunks hold, and our choice of kernels rests on it."""
    dtype, meta = array.dtype, array._meta
    if np.ma.isMaskedArray(meta):
        dtype = with_room_for_nan(dtype)
        meta = np.empty((0, 0), dtype)
    return array.map_blocks(_checked_chunk, dtype, is_sparse, dtype=dtype, meta=meta)


def _checked_chunk(chunk: Any, declared: Dtype, is_sparse: bool) -> Any:
    """Masked values become NaN."""
    if np.ma.is_masked(chunk):
        chunk = chunk.astype(with_room_for_nan(chunk.dtype)).filled(np.nan)
    is_cut = declared.kind != "f" and not np.can_cast(chunk.dtype, declared)
    if is_cut or hasattr(chunk, "tocsr") != is_sparse:
        raise InputError(
            f"The Dask array declares {'sparse' if is_sparse else 'dense'} chunks of {declared}, "
            f"but one is a {type(chunk).__name__} of {chunk.dtype}.",
            "Give it the right dtype and meta where it is made.",
            "mismatch",
        )
    return np.ma.getdata(chunk) if np.ma.isMaskedArray(chunk) else chunk


def _with_whole_rows(array: Any, is_sparse: bool) -> Any:
    if len(array.chunks[1]) == 1:
        return array
    rows = max(1, TASK_BYTES // (array.shape[1] * array.dtype.itemsize))
    keeps_rows = is_sparse or max(array.chunks[0]) <= rows
    return array.rechunk({0: array.chunks[0] if keeps_rows else rows, 1: -1})


def on_the_workers(joined: Table, x: Table, y: Table) -> Table:
    """Two dense Dask arrays, joined where they lie. Anything else stays as it was joined."""
    if not (isinstance(x, DaskTable) and isinstance(y, DaskTable)) or x.is_sparse or y.is_sparse:
        return joined
    table = DaskTable(optional("dask.array", "dask").hstack([x.array, y.array]))
    table.origin = joined
    return table.described(spacing=joined.schema.spacing)


class RemoteFiles(View, RemoteTable):
    def __init__(self, files: Table, client: Any) -> None:
        super().__init__(files, files.schema, files.access._replace(is_remote=True))
        self.scheduler = client

    def pieces(self) -> list[tuple[Any, int, int]]:
        tasks = max(len(self.schema.paths), -(-self.stored * self.dtype.itemsize // TASK_BYTES))
        files = dask.delayed(self.base, traverse=False)
        cuts = self.base.cuts(self.access.axis or 0, tasks)
        return [(files, start, stop) for start, stop in itertools.pairwise(cuts) if stop > start]
