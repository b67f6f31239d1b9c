"""HDF5 and Zarr."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block
from rgdfast._data.table import Table, in_steps, spans
from rgdfast._errors import InputError
from rgdfast._io.hierarchy.nodes import Node, byte_work, is_plain, readable
from rgdfast._io.hierarchy.packing import unpacked
from rgdfast._io.hierarchy.sparse_groups import SparseGroupTable, is_sparse_group
from rgdfast._io.keys import Shape, chosen_key, shape_of_numbers
from rgdfast._io.request import Files
from rgdfast._io.shard import SLIGHT_BYTES, dense_access, dense_schema

LARGEST_STRIPE = 256 << 20  # bytes of whole chunks that are worth reading at once
STRIPE_SHARE = 1 / 4  # of the memory
QUICK_SHARE = 1 / 4  # of the largest stripe, below which an axis is read without a second thought
CHUNKS_AT_ONCE = 10  # that Zarr decodes, by default
DEEPEST_GROUP = 8  # since links may go round in a circle


class ChunkedTable(Table):
    def __init__(self, node: Node, array: Any, memory: int) -> None:
        schema = dense_schema(array.shape, np.dtype(array.dtype))
        is_chunked = getattr(array, "chunks", None) is not None
        chunks = array.chunks if is_chunked else (1, schema.shape[1])
        line_bytes = [max(size, 1) * schema.dtype.itemsize for size in schema.shape[::-1]]
        stripes = [lines * size for lines, size in zip(chunks, line_bytes, strict=True)]
        largest = min(LARGEST_STRIPE, max(STRIPE_SHARE * memory, SLIGHT_BYTES))
        quick = QUICK_SHARE * largest
        axis = int(stripes[0] > max(quick, stripes[1]))
        crosses = stripes[1 - axis] <= quick or not is_chunked

        # Whole chunks at a time, or each would be decompressed again and again.
        self._lines_together, buffer_bytes = [1, 1], 0
        if is_chunked and not is_plain(array):
            fitting = (max(1, int(largest / size)) for size in line_bytes)
            self._lines_together = list(map(min, chunks, fitting))
            stripe = min(largest, max(stripes) if crosses else stripes[axis])
            chunk = math.prod(chunks) * schema.dtype.itemsize
            at_once = min(CHUNKS_AT_ONCE, array.nchunks) if hasattr(array, "nchunks") else 1
            # The last stripe is in use while the next is read, from chunks stored and decoded.
            buffer_bytes = int(2 * stripe) + 2 * at_once * chunk
        starts = range(0, schema.shape[axis], max(chunks[axis], 1))
        access = dense_access(
            schema,
            axis,
            byte_work(array),
            crosses=crosses,
            starts=starts,
            buffer_bytes=buffer_bytes,
        )
        super().__init__(schema, access)
        self._node = node

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        together = self._lines_together[axis]
        with self._node.open() as opened:
            array = readable(opened)
            for lines in spans(start, stop, max(together, step // together * together)):
                stripe = np.asarray(array[:, lines]).T if axis else np.asarray(array[lines])
                yield from in_steps(stripe, step)


def _shapes(group: Any, prefix: str = "") -> Iterator[tuple[str, Shape]]:
    for name in sorted(group.keys()):
        element = group.get(name)
        if element is None:
            yield prefix + name, None
        elif is_sparse_group(element):
            yield prefix + name, (element["data"].shape[0], 1)  # as large as its values
        elif hasattr(element, "shape"):
            yield prefix + name, shape_of_numbers(element.shape, element.dtype)
        elif hasattr(element, "keys") and prefix.count("/") < DEEPEST_GROUP:
            yield from _shapes(element, f"{prefix}{name}/")


def matrices(group: Any) -> list[str]:
    return [name for name, shape in _shapes(group) if len(shape or ()) == 2]


def table_at(node: Node, memory: int) -> Table:
    with node.open() as element:
        if is_sparse_group(element):
            return SparseGroupTable(node, element)
        if not hasattr(element, "dtype") or getattr(element, "shape", None) is None:
            raise InputError(f"{node.key or 'it'} is not a matrix")
        readable(element)  # refuses what cannot be read, before any work is done
        return unpacked(ChunkedTable(node, element, memory), element)


def open_hierarchy(path: str, options: Files, wanted: Array | None) -> Table:
    key = options.key
    with Node(path).open() as root:
        if is_sparse_group(root) or not hasattr(root, "keys"):
            key = ""
        elif key is None or root.get(key) is None:
            key = chosen_key(key, dict(_shapes(root)))
    return table_at(Node(path, key), options.limit)
