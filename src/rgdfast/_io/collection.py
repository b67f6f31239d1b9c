"""Files, joined into one table."""

import glob
import os
from collections import Counter
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.joined import Joined
from rgdfast._data.table import Table
from rgdfast._data.views import held
from rgdfast._errors import InputError
from rgdfast._io.formats import expand, open_shard, require_whole_set
from rgdfast._io.request import Files
from rgdfast._io.shard import Shard, reading
from rgdfast._runtime.context import Context

SMALL_FILES = 32 << 20  # bytes that are read once and kept


def open_files(files: Files, context: Context, wanted: Array | None) -> Table:
    paths = expand(files.patterns)
    path, count = Counter(map(os.path.abspath, paths)).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path} is named {count} times, so its rows would count {count} times.")
    if any(glob.has_magic(pattern) for pattern in files.patterns):
        require_whole_set(paths)
    if files.client is not None:
        paths = [os.path.abspath(path) for path in paths]
    table = _joined([open_shard(path, files, wanted, context) for path in paths], context)
    if files.client is None:
        return _held_if_small(table, context)
    from rgdfast._data.dask_arrays import RemoteFiles

    return RemoteFiles(table, files.client)


def open_stored(array: Any, context: Context) -> Table:
    """An HDF5 or Zarr array that is open already, or a backed AnnData matrix."""
    from rgdfast._io.hierarchies import table_at
    from rgdfast._io.nodes import Node

    if type(array).__name__ == "AnnData":
        raise InputError("Pass the AnnData's matrix, such as adata.X, or the path of its file.")
    element = getattr(array, "group", array)
    name = str(
        getattr(getattr(element, "file", None), "filename", None)
        or getattr(element, "store", "the array")
    )
    with reading(name):
        shard = Shard(table_at(Node(name, opened=element)), name, None, context)
    return _held_if_small(shard, context)


def _held_if_small(table: Table, context: Context) -> Table:
    size = table.stored * (table.dtype.itemsize + 4 * table.is_sparse)
    is_parsed = isinstance(table, Shard) and not table.access.read_work
    is_small = size <= min(SMALL_FILES, context.memory / 8)
    return held(table) if all(table.shape) and (is_small or is_parsed) else table


def _joined(shards: list[Shard], context: Context) -> Table:
    axis = _joining_axis(shards)
    filled = [shard for shard in shards if shard.shape[axis]] or shards[:1]
    return Joined(filled, axis, context.memory / 8) if len(filled) > 1 else filled[0]


def _joining_axis(shards: list[Shard]) -> int:
    """Rows; but columns for files like one genotype file for each chromosome."""
    first = shards[0]
    for shard in shards[1:]:
        if shard.schema.missing != first.schema.missing:
            fault = f"and {first.path} are of formats that cannot be joined"
        elif not shard.shape[0] or _have_same_columns(shard, first):
            continue
        elif first.schema.missing is not None and _have_same_rows(shards):
            return 1
        elif shard.shape[1] != first.shape[1]:
            fault = f"has {shard.shape[1]} columns, but {first.path} has {first.shape[1]}"
        else:
            fault = f"has other columns than {first.path}, or has them in another order"
        raise InputError(f"{shard.path} {fault}.", kind="mismatch")
    return 0


def _have_same_columns(first: Table, second: Table) -> bool:
    names: Any = first.schema.names, second.schema.names
    return first.shape[1] == second.shape[1] and np.array_equal(*names)


def _have_same_rows(shards: list[Shard]) -> bool:
    labels: Any = [shard.row_labels() for shard in shards]
    return all(labels) and all(np.array_equal(own.values, labels[0].values) for own in labels)
