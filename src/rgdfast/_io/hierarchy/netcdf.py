"""netCDF of either generation. Its library masks and unpacks the values."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._data.table import Grid, Table, with_room_for_nan
from rgdfast._errors import InputError
from rgdfast._io.hierarchy.chunked import ChunkedTable, Chunking, Opening
from rgdfast._io.hierarchy.conventions import (
    Conventions,
    auxiliaries,
    conventions_of,
    flat_shape,
    unpacked,
)
from rgdfast._io.keys import Shape, chosen_key, shape_of_numbers
from rgdfast._io.request import Files
from rgdfast._io.shard import Shard, dense_schema, fork_safe_lock, reading, require_plausible
from rgdfast._runtime.context import Context

netCDF4 = optional("netCDF4", "io")

MASKING_COPIES = 3  # of a block: its masks, and its values scaled, shifted and filled
_LIBRARY = fork_safe_lock()  # which is for one thread at a time, even on different files


class _Values:
    """A variable to slice, whose gaps are NaN, however its owner has set it to be read."""

    def __init__(self, variable: Any) -> None:
        self._variable = variable

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Array:
        variable = self._variable
        with _LIBRARY:
            masks, scales = getattr(variable, "mask", True), getattr(variable, "scale", True)
            variable.set_auto_maskandscale(True)
            try:
                values = variable[key]
            finally:
                variable.set_auto_mask(masks)
                variable.set_auto_scale(scales)
        dtype = with_room_for_nan(values.dtype).newbyteorder("=")
        return np.ma.filled(values.astype(dtype, copy=False), np.nan)


@contextmanager
def _dataset(path: str) -> Iterator[Any]:
    with _LIBRARY:
        dataset = netCDF4.Dataset(path)
    try:
        yield dataset
    finally:
        with _LIBRARY:
            dataset.close()


@contextmanager
def _values_in(path: str, key: str) -> Iterator[_Values]:
    with ExitStack() as stack:
        # One hold: HDF5 shares a cache among a file's handles, and resizes it only for a sole one.
        with _LIBRARY:
            dataset = stack.enter_context(_dataset(path))
            variable = dataset[key]
            if dataset.disk_format == "HDF5":  # whole chunks are read, so a cache only takes memory
                variable.set_var_chunk_cache(0)
        yield _Values(variable)


def open_netcdf(path: str, options: Files, wanted: Array | None) -> Table:
    path = os.path.abspath(path)  # the library would fetch one that looks like a URL
    with _dataset(path) as dataset:
        with _LIBRARY:
            if dataset.disk_format == "NETCDF3" and os.path.getsize(path) < _classic_bytes(dataset):
                raise InputError("it is truncated")  # and the library would read zeros
            variables = dict(_variables(dataset))
            key = (options.key or "").strip("/")
            if key not in variables:
                key = chosen_key(options.key, _shapes(variables))
            variable = variables[key]
            declared = math.prod(variable.shape) * np.dtype(variable.dtype).itemsize
        require_plausible(declared, [os.path.getsize(path)])
        table = _table_of(variable, functools.partial(_values_in, path, key), options.limit)
        return table.described(grid=_grid_of(variable))


def _grid_of(variable: Any) -> Grid:
    """The dimensions after the first. One without a variable of its name has unknown coordinates."""
    grid = []
    with _LIBRARY:
        for dimension in variable.get_dims()[1:]:
            own = dimension.group().variables.get(dimension.name)
            is_known = own is not None and shape_of_numbers(own.shape, np.dtype(own.dtype))
            if is_known and own.dimensions == (dimension.name,):
                grid.append((dimension.name, _Values(own)[:].astype(float)))
            else:
                grid.append((dimension.name, np.broadcast_to(np.nan, len(dimension))))
    return tuple(grid)


def open_variable(variable: Any, context: Context) -> Table:
    """One that the user has opened."""
    if isinstance(variable, netCDF4.Dataset):
        names = [name for name, own in variable.variables.items() if own.ndim > 1]
        raise InputError(f"A netCDF dataset is not one matrix. Pass one of its variables: {names}.")
    with _LIBRARY:
        path = variable.group().filepath() if hasattr(type(variable), "group") else "the variable"
    with reading(path):
        table = _table_of(variable, lambda: nullcontext(_Values(variable)), context.memory)
        if hasattr(type(variable), "get_dims"):
            table = table.described(grid=_grid_of(variable))
        return Shard(table, path, None, context)


def _table_of(variable: Any, opening: Opening, memory: int) -> Table:
    with _LIBRARY:
        shape, dtype, attributes = variable.shape, np.dtype(variable.dtype), _attributes(variable)
        dense_schema(flat_shape(shape), dtype)
        chunks = variable.chunking() if hasattr(type(variable), "chunking") else None
        chunks = tuple(chunks) if isinstance(chunks, list) else None
        is_plain = chunks is None or not any(variable.filters().values())
    conventions = conventions_of(attributes, dtype)
    first = _Values(variable)[(slice(1),) * len(shape)]
    table = ChunkedTable(
        opening, Chunking(shape, first.dtype, chunks, is_plain, copies=MASKING_COPIES), memory
    )
    # The library passes over a missing_value that is wider than its variable, as 1e20 often is.
    code = np.asarray(attributes.get("missing_value", np.int8(0)))
    is_wider = dtype.kind == "f" and code.itemsize > dtype.itemsize
    is_packed = conventions.scale.size or conventions.offset.size
    return unpacked(table, Conventions(conventions.gaps)) if is_wider and not is_packed else table


def _attributes(element: Any) -> dict[str, Any]:
    return {name: getattr(element, name) for name in element.ncattrs()}


def _variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, variable in group.variables.items():
        yield prefix + name, variable
    for name, inner in group.groups.items():
        yield from _variables(inner, f"{prefix}{name}/")


def _shapes(variables: dict[str, Any]) -> dict[str, Shape]:
    describing = auxiliaries(map(_attributes, variables.values()))
    return {
        key: flat_shape(shape_of_numbers(variable.shape, np.dtype(variable.dtype)))
        for key, variable in variables.items()
        if variable.name not in describing
    }


def _classic_bytes(dataset: Any) -> int:
    """The least that a whole file of the first generation has, by the format's grammar."""
    count = 8 if dataset.data_model == "NETCDF3_64BIT_DATA" else 4  # bytes of a length
    offset = 4 if dataset.data_model == "NETCDF3_CLASSIC" else 8
    tag = 4  # bytes of the magic number, a type, or a list's kind

    def counted(size: int) -> int:
        return count + -(-size // 4) * 4

    def attribute_bytes(element: Any) -> int:
        total = tag + count
        for name in element.ncattrs():
            value = element.getncattr(name)
            size = len(value) if isinstance(value, str | bytes) else np.asarray(value).nbytes
            total += counted(len(name)) + tag + counted(size)
        return total

    total = 3 * (tag + count) + attribute_bytes(dataset)  # the records, and two lists' heads
    total += sum(counted(len(name)) + count for name in dataset.dimensions)
    for name, variable in dataset.variables.items():
        total += counted(len(name)) + (variable.ndim + 2) * count + tag + offset
        total += attribute_bytes(variable) + math.prod(variable.shape) * variable.dtype.itemsize
    return total
