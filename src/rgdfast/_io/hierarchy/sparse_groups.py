"""A sparse matrix that is stored as three arrays in an HDF5 or Zarr group."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._errors import InputError
from rgdfast._io.hierarchy.conventions import text_attribute
from rgdfast._io.hierarchy.extents import extents_of
from rgdfast._io.hierarchy.nodes import Node, byte_work, readable, require_written
from rgdfast._io.shard import StoredSparse, dense_schema

ARRAYS = "data", "indices", "indptr"


class SparseGroupTable(StoredSparse):
    def __init__(self, node: Node, group: Any, layout: tuple[str, Any] | None = None) -> None:
        """`layout` is "csr" or "csc", and the shape. By default the group's attributes give them."""
        self._node, values = node, group["data"]
        order, shape = layout or _declared_layout(group, node.key)
        schema = dense_schema(tuple(shape), np.dtype(values.dtype))
        stored = min(values.shape[0], group["indices"].shape[0])
        for name in ARRAYS:
            require_written(group[name])
        indptr = readable(group["indptr"])[:]
        super().__init__(schema, order, indptr, stored, byte_work(values))
        # A file that the user has open may hold changes that are not on the disk yet.
        stored_arrays = (values, group["indices"]) if node.opened is None else ()
        self._extents = [own for array in stored_arrays if (own := extents_of(array, node.path))]

    @contextmanager
    def arrays(self) -> Iterator[tuple[Any, Any]]:
        if len(self._extents) == 2:
            yield self._extents[0], self._extents[1]
            return
        # They are read in order, so a cache of chunks would only add a copy.
        with self._node.open(rdcc_nbytes=0) as group:
            yield readable(group["data"]), readable(group["indices"])


def is_sparse_group(element: Any) -> bool:
    """Even one that does not say how it is laid out, so that no other array is taken for it."""
    return hasattr(element, "keys") and all(name in element for name in ARRAYS)


def _declared_layout(group: Any, key: str) -> tuple[str, Any]:
    """The h5sparse attributes are those of anndata before version 0.7."""
    kind = text_attribute(group, "encoding-type") or text_attribute(group, "h5sparse_format")
    shape = group.attrs.get("shape", group.attrs.get("h5sparse_shape"))
    if kind[:3] not in ("csr", "csc") or shape is None:
        raise InputError(
            f"{key or 'it'} is a sparse matrix that does not give its shape, or does not say "
            "whether it is stored by rows or by columns"
        )
    return kind[:3], shape
