"""HDF5 and Zarr."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block
from rgdfast._data.table import Table, spans
from rgdfast._errors import InputError
from rgdfast._io.nodes import Node, byte_work, is_plain, readable
from rgdfast._io.numpy_files import chosen_key
from rgdfast._io.request import Files
from rgdfast._io.shard import dense_access, dense_schema
from rgdfast._io.sparse_groups import SparseGroupTable, is_sparse_group

LARGEST_STRIPE = 64 << 20  # bytes of whole chunks that are worth reading at once


class ChunkedTable(Table):
    def __init__(self, node: Node, array: Any) -> None:
        schema = dense_schema(array.shape, np.dtype(array.dtype))
        shape, chunks = schema.shape, array.chunks or (1, schema.shape[1])
        stripes = [chunks[axis] * shape[1 - axis] * schema.dtype.itemsize for axis in (0, 1)]
        axis = int(stripes[0] > max(LARGEST_STRIPE, stripes[1]))
        crosses = stripes[1 - axis] <= LARGEST_STRIPE or array.chunks is None
        starts = range(0, shape[axis], chunks[axis])
        super().__init__(
            schema, dense_access(schema, axis, byte_work(array), crosses=crosses, starts=starts)
        )
        # Whole chunks at a time, or each would be decompressed again and again.
        self._lines_together = [
            lines if stripe <= 4 * LARGEST_STRIPE and not is_plain(array) else 1
            for lines, stripe in zip(chunks, stripes, strict=True)
        ]
        self._node = node

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        chunk = self._lines_together[axis]
        with self._node.open() as opened:
            array = readable(opened)
            for lines in spans(start, stop, max(chunk, step // chunk * chunk)):
                stripe = np.asarray(array[:, lines]).T if axis else np.asarray(array[lines])
                yield from (stripe[piece] for piece in spans(0, len(stripe), step))


def matrices(group: Any, prefix: str = "") -> Iterator[str]:
    for name in sorted(group.keys()):
        element = group[name]
        if is_sparse_group(element) or len(getattr(element, "shape", None) or ()) == 2:
            yield prefix + name
        elif hasattr(element, "keys") and prefix.count("/") < 8:
            yield from matrices(element, f"{prefix}{name}/")


def table_at(node: Node) -> Table:
    with node.open() as element:
        if not (is_sparse_group(element) or hasattr(element, "dtype")):
            raise InputError(f"{node.key or 'it'} is not a matrix")
        return (SparseGroupTable if is_sparse_group(element) else ChunkedTable)(node, element)


def open_hierarchy(path: str, options: Files, wanted: Array | None) -> Table:
    key = options.key
    with Node(path).open() as root:
        if is_sparse_group(root) or not hasattr(root, "keys"):
            return table_at(Node(path))
        if key is None or key not in root:
            key = chosen_key(key, (), list(matrices(root)))
    return table_at(Node(path, key))
