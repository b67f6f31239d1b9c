"""HDF5 and Zarr, and AnnData's layout within either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._data.blocks import Block
from rgdfast._data.table import Labels, Table, spans
from rgdfast._errors import InputError
from rgdfast._io.numpy_files import chosen_key
from rgdfast._io.request import Files
from rgdfast._io.shard import StoredSparse, dense_access, dense_schema
from rgdfast._runtime import costs

LARGEST_STRIPE = 64 << 20  # bytes of whole chunks that are worth reading at once


class Node:
    """An array or a group: by path and key, or one that the user has opened."""

    def __init__(self, path: str, key: str = "", opened: Any = None) -> None:
        self.path, self.key, self.opened = path, key, opened

    @contextmanager
    def open(self) -> Iterator[Any]:
        if self.opened is not None:
            yield self.opened
        elif os.path.isdir(self.path):
            root = optional("zarr", "io").open(self.path, mode="r")
            yield root[self.key] if self.key else root
        else:
            with optional("h5py", "io").File(self.path, "r") as root:
                yield root[self.key] if self.key else root


def _readable(element: Any) -> Any:
    if not hasattr(element, "compressors"):  # not a Zarr array
        return element
    from rgdfast._io.blosc import guarded

    return guarded(element)


def _is_plain(array: Any) -> bool:
    return getattr(array, "compression", "unknown") is None


def _byte_work(array: Any) -> float:
    return costs.WORK_TO_READ_A_BYTE if _is_plain(array) else costs.WORK_TO_DECODE_A_BYTE


class _Annotated(Table):
    obs: Node | None = None

    def row_labels(self) -> Labels | None:
        return None if self.obs is None else Labels("obs", _index_of(self.obs))


class ChunkedTable(_Annotated):
    def __init__(self, node: Node, array: Any) -> None:
        schema = dense_schema(array.shape, np.dtype(array.dtype))
        shape, chunks = schema.shape, array.chunks or (1, schema.shape[1])
        stripes = [chunks[axis] * shape[1 - axis] * schema.dtype.itemsize for axis in (0, 1)]
        axis = int(stripes[0] > max(LARGEST_STRIPE, stripes[1]))
        crosses = stripes[1 - axis] <= LARGEST_STRIPE or array.chunks is None
        starts = range(0, shape[axis], chunks[axis])
        super().__init__(
            schema, dense_access(schema, axis, _byte_work(array), crosses=crosses, starts=starts)
        )
        # Whole chunks at a time, or each would be decompressed again and again.
        self._lines_together = [
            lines if stripe <= 4 * LARGEST_STRIPE and not _is_plain(array) else 1
            for lines, stripe in zip(chunks, stripes, strict=True)
        ]
        self._node = node

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        chunk = self._lines_together[axis]
        with self._node.open() as opened:
            array = _readable(opened)
            for lines in spans(start, stop, max(chunk, step // chunk * chunk)):
                stripe = np.asarray(array[:, lines]).T if axis else np.asarray(array[lines])
                yield from (stripe[piece] for piece in spans(0, len(stripe), step))


class SparseGroupTable(StoredSparse, _Annotated):
    def __init__(self, node: Node, group: Any) -> None:
        self._node, values = node, group["data"]
        schema = dense_schema(tuple(group.attrs["shape"]), np.dtype(values.dtype))
        stored = min(values.shape[0], group["indices"].shape[0])
        indptr = _readable(group["indptr"])[:]
        super().__init__(schema, _encoding(group)[:3], indptr, stored, _byte_work(values))

    @contextmanager
    def arrays(self) -> Iterator[tuple[Any, Any]]:
        with self._node.open() as group:
            yield _readable(group["data"]), _readable(group["indices"])


def _encoding(element: Any) -> str:
    return str(element.attrs.get("encoding-type", ""))


def _is_sparse(element: Any) -> bool:
    return _encoding(element) in ("csr_matrix", "csc_matrix")


def _matrices(group: Any, prefix: str = "") -> Iterator[str]:
    for name in sorted(group.keys()):
        element = group[name]
        if _is_sparse(element) or len(getattr(element, "shape", ())) == 2:
            yield prefix + name
        elif hasattr(element, "keys") and prefix.count("/") < 8:
            yield from _matrices(element, f"{prefix}{name}/")


def _index_of(frame: Node) -> Array:
    with frame.open() as group:
        index = optional("anndata.io", "io").read_elem(_readable(group[group.attrs["_index"]]))
    return np.array([str(name) for name in index], dtype=object)


def table_at(node: Node) -> _Annotated:
    with node.open() as element:
        if not (_is_sparse(element) or hasattr(element, "dtype")):
            raise InputError(f"{node.key or 'it'} is not a matrix")
        return (SparseGroupTable if _is_sparse(element) else ChunkedTable)(node, element)


def open_hierarchy(path: str, options: Files, wanted: Array | None) -> Table:
    with Node(path).open() as root:
        if _is_sparse(root) or not hasattr(root, "keys"):
            return table_at(Node(path))
        is_anndata, key = _encoding(root) == "anndata", options.key
        if key is None and is_anndata and "X" in root:
            key = "X"
        if key is None or key not in root:
            key = chosen_key(key, (), list(_matrices(root)))
    table = table_at(Node(path, key))
    if not is_anndata or key.startswith(("var", "uns")):
        return table
    table.obs = Node(path, "obs")
    if key.startswith("obs"):
        return table
    return table.described(
        names=_index_of(Node(path, "raw/var" if key.startswith("raw/") else "var"))
    )
