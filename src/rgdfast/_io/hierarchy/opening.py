"""HDF5 and Zarr."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._errors import InputError
from rgdfast._io.hierarchy.chunked import ChunkedTable, Chunking
from rgdfast._io.hierarchy.conventions import (
    auxiliaries,
    flat_shape,
    is_field,
    stored_conventions,
    unpacked,
)
from rgdfast._io.hierarchy.nodes import Node, is_plain, readable, require_written
from rgdfast._io.hierarchy.sparse_groups import SparseGroupTable, is_sparse_group
from rgdfast._io.keys import Shape, chosen_key, shape_of_numbers
from rgdfast._io.request import Files
from rgdfast._io.shard import dense_schema

CHUNKS_AT_ONCE = 10  # that Zarr decodes, by default


def _shapes(
    group: Any, prefix: str = "", seen: set[object] | None = None
) -> Iterator[tuple[str, Shape]]:
    """Each group is searched once, since links may go round in a circle."""
    seen = set() if seen is None else seen
    if (itself := _identity(group)) in seen:
        return
    seen.add(itself)
    elements = {name: group.get(name) for name in sorted(group.keys())}
    describing = auxiliaries(own.attrs for own in elements.values() if is_field(own))
    for name, element in elements.items():
        if element is None:
            yield prefix + name, None
        elif is_sparse_group(element):
            yield prefix + name, (element["data"].shape[0], 1)  # as large as its values
        elif hasattr(element, "shape"):
            shape = shape_of_numbers(element.shape, element.dtype)
            if name not in describing:
                yield prefix + name, flat_shape(shape) if is_field(element) else shape
        elif hasattr(element, "keys"):
            yield from _shapes(element, f"{prefix}{name}/", seen)


def _identity(group: Any) -> object:
    if hasattr(group, "id"):
        return group.id
    return os.path.realpath(os.path.join(getattr(group.store, "root", ""), group.path))


def matrices(group: Any) -> list[str]:
    return [name for name, shape in _shapes(group) if len(shape or ()) == 2]


@contextmanager
def _sliceable(node: Node) -> Iterator[Any]:
    with node.open() as array:
        yield readable(array)


def table_at(node: Node, memory: int) -> Table:
    with node.open() as element:
        if is_sparse_group(element):
            return SparseGroupTable(node, element)
        if not hasattr(element, "dtype") or getattr(element, "shape", None) is None:
            raise InputError(f"{node.key or 'it'} is not a matrix")
        dtype = np.dtype(element.dtype)
        if not is_field(element):
            dense_schema(element.shape, dtype)  # whose dimensions could mean anything
        readable(element)  # refuses what cannot be read, before any work is done
        require_written(element)
        at_once = min(CHUNKS_AT_ONCE, getattr(element, "nchunks", 1))
        stored = Chunking(
            element.shape, dtype, getattr(element, "chunks", None), is_plain(element), at_once
        )
        table = ChunkedTable(functools.partial(_sliceable, node), stored, memory)
        return unpacked(table, stored_conventions(element))


def open_hierarchy(path: str, options: Files, wanted: Array | None) -> Table:
    key = options.key
    with Node(path).open() as root:
        if is_sparse_group(root) or not hasattr(root, "keys"):
            key = ""
        elif key is None or root.get(key) is None:
            key = chosen_key(key, dict(_shapes(root)))
    return table_at(Node(path, key), options.limit)
