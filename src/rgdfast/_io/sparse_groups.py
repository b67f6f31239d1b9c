"""A sparse matrix that is stored as three arrays in an HDF5 or Zarr group."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._io.nodes import Node, byte_work, readable
from rgdfast._io.shard import StoredSparse, dense_schema


class SparseGroupTable(StoredSparse):
    def __init__(self, node: Node, group: Any) -> None:
        self._node, values = node, group["data"]
        schema = dense_schema(tuple(group.attrs["shape"]), np.dtype(values.dtype))
        stored = min(values.shape[0], group["indices"].shape[0])
        indptr = readable(group["indptr"])[:]
        super().__init__(schema, _encoding(group)[:3], indptr, stored, byte_work(values))

    @contextmanager
    def arrays(self) -> Iterator[tuple[Any, Any]]:
        with self._node.open() as group:
            yield readable(group["data"]), readable(group["indices"])


def _encoding(element: Any) -> str:
    return str(element.attrs.get("encoding-type", ""))


def is_sparse_group(element: Any) -> bool:
    return _encoding(element) in ("csr_matrix", "csc_matrix")
