"""xarray's arrays: in memory, of Dask's chunks, or still in their file."""

import functools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Grid, Table
from rgdfast._errors import InputError
from rgdfast._io.hierarchy.chunked import ChunkedTable, Chunking
from rgdfast._io.hierarchy.conventions import (
    NONE,
    Conventions,
    conventions_of,
    default_fill,
    flat_shape,
    unpack,
    unpacked,
)
from rgdfast._io.shard import Shard, reading
from rgdfast._runtime.context import Context

DECODING_COPIES = 3  # of a block, which xarray masks, scales and shifts


def open_xarray(
    field: Any, context: Context, label: str, open_matrix: Callable[[Any], Table]
) -> Table:
    if not hasattr(type(field), "dtype"):
        names = list(getattr(field, "data_vars", ()))
        raise InputError(f"{label} is not one matrix. Pass one of its variables: {names}.")
    table = _open_variable(getattr(field, "variable", field), context, label, open_matrix)
    return table.described(grid=_grid_of(field))


def _grid_of(field: Any) -> Grid:
    """The dimensions after the first. NaN stands for coordinates that are not known as numbers."""
    indexes, grid = getattr(field, "indexes", {}), []
    for name in field.dims[1:]:
        is_known = name in indexes and indexes[name].dtype.kind in "iuf"
        places = indexes[name].to_numpy(float) if is_known else np.full(field.sizes[name], np.nan)
        grid.append((str(name), places))
    return tuple(grid)


def _open_variable(
    variable: Any, context: Context, label: str, open_matrix: Callable[[Any], Table]
) -> Table:
    source = str(variable.encoding.get("source", label))
    with reading(source):
        conventions = _left_by_xarray(variable)
    if variable.chunks is not None:
        return open_matrix(_flattened(variable.data, conventions))
    if variable._in_memory or variable.ndim < 2:
        matrix = variable.data.reshape(flat_shape(variable.shape))
        return unpacked(open_matrix(matrix), _that_occur(conventions, matrix))

    preferred = variable.encoding.get("preferred_chunks", {})
    sizes = variable.sizes.items()
    chunks = tuple(min(int(np.max(preferred.get(name, 1))), size) for name, size in sizes)
    stored = Chunking(
        variable.shape,
        variable.dtype,
        chunks if preferred else None,
        not preferred,
        copies=DECODING_COPIES,
    )
    with reading(source):
        table = ChunkedTable(lambda: nullcontext(variable), stored, context.memory)
    return Shard(unpacked(table, conventions), source, None, context)


def _that_occur(conventions: Conventions, matrix: Array) -> Conventions:
    """Without the gaps and bounds that no value reaches, so that an array keeps its fast paths."""
    if not (conventions.change_anything() and matrix.size) or conventions.is_unsigned:
        return conventions
    least, most = np.fmin.reduce(matrix, None), np.fmax.reduce(matrix, None)
    gaps, lowest, highest = conventions.gaps, conventions.lowest, conventions.highest
    return conventions._replace(
        gaps=gaps[(least <= gaps) & (gaps <= most)],
        lowest=lowest[lowest > least],
        highest=highest[highest < most],
    )


def _flattened(array: Any, conventions: Conventions) -> Any:
    """A Dask array of two dimensions, which stays on its workers."""
    if conventions.change_anything():
        dtype = conventions.dtype_for(array.dtype)
        array = array.map_blocks(
            functools.partial(unpack, conventions=conventions, dtype=dtype), dtype=dtype
        )
    if array.ndim <= 2:
        return array
    rows = max(1, math.prod(array.chunksize) // max(math.prod(array.shape[1:]), 1))
    whole_rows = array.rechunk((rows, *array.shape[1:]))  # in chunks no larger than they were
    return whole_rows.reshape(flat_shape(array.shape))


def _left_by_xarray(variable: Any) -> Conventions:
    """It masks neither the default fill value nor what is out of range.

    Arithmetic drops the encoding, and may keep attributes that no longer hold for the values.
    """
    encoding = variable.encoding
    if "dtype" not in encoding or variable.dtype.kind not in "iuf":
        return Conventions()
    stored = np.dtype(encoding["dtype"])
    has_fill = "_FillValue" in encoding or "_FillValue" in variable.attrs
    fill = default_fill(stored) if stored.kind == "f" or not has_fill else NONE
    left = conventions_of(variable.attrs, stored, fill)
    if not encoding.keys() & {"scale_factor", "add_offset"}:
        return left

    # The values have been unpacked already, so the same is done to the bounds.
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    lowest, highest = left.lowest.astype(float), left.highest.astype(float)
    if stored.kind != "f":  # half a step out, beyond the reach of rounding
        lowest, highest = lowest - 0.5, highest + 0.5
    if scale < 0:
        lowest, highest = highest, lowest
    gaps = left.gaps.astype(variable.dtype)
    gaps *= scale
    gaps += offset
    return Conventions(gaps, lowest * scale + offset, highest * scale + offset)
