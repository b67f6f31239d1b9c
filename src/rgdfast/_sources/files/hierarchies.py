"""HDF5 and Zarr, and AnnData's layout within either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._sources.blocks import Block
from rgdfast._sources.files import Files
from rgdfast._sources.files.numpy_files import chosen_key
from rgdfast._sources.files.shard import (
    DECODED_READ,
    PLAIN_READ,
    Shard,
    SparseShard,
    check_matrix,
    spans,
)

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
    from rgdfast._sources.files.blosc import guarded

    return guarded(element)


def _byte_work(array: Any) -> float:
    return PLAIN_READ if getattr(array, "compression", "unknown") is None else DECODED_READ


class _Annotated(Shard):
    obs: Node | None = None

    def row_labels(self) -> tuple[str, Array] | None:
        return None if self.obs is None else ("obs", _index_of(self.obs))


class ChunkedShard(_Annotated):
    crosses = True

    def __init__(self, node: Node, array: Any) -> None:
        super().__init__(node.path)
        self._node, self.dtype, self.byte_work = node, np.dtype(array.dtype), _byte_work(array)
        self.shape = check_matrix(array.shape, self.dtype)
        self._chunks = array.chunks or (1, self.shape[1])
        stripes = [self._stripe_bytes(axis) for axis in (0, 1)]
        self.grain = int(stripes[0] > max(LARGEST_STRIPE, stripes[1]))
        self.crosses = stripes[1 - self.grain] <= LARGEST_STRIPE or array.chunks is None
        self.starts = range(0, self.shape[self.grain], self._chunks[self.grain])

    def _stripe_bytes(self, axis: int) -> int:
        return self._chunks[axis] * self.shape[1 - axis] * self.dtype.itemsize

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        # Whole chunks at a time, or each would be decompressed again and again.
        chunk = self._chunks[axis] if self._stripe_bytes(axis) <= 4 * LARGEST_STRIPE else 1
        chunk = 1 if self.byte_work == PLAIN_READ else chunk
        with self._node.open() as opened:
            array = _readable(opened)
            for lines in spans(start, stop, max(chunk, step // chunk * chunk)):
                stripe = np.asarray(array[:, lines]).T if axis else np.asarray(array[lines])
                yield from (stripe[piece] for piece in spans(0, len(stripe), step))


class SparseGroupShard(SparseShard, _Annotated):
    def __init__(self, node: Node, group: Any) -> None:
        super().__init__(node.path)
        self._node, values, shape = node, group["data"], tuple(group.attrs["shape"])
        check_matrix(shape, np.dtype(values.dtype))
        stored, self.byte_work = min(values.shape[0], group["indices"].shape[0]), _byte_work(values)
        indptr = _readable(group["indptr"])[:]
        self.describe(shape, np.dtype(values.dtype), _encoding(group)[:3], indptr, stored)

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


def shard_of(node: Node) -> Shard:
    with node.open() as element:
        if not (_is_sparse(element) or hasattr(element, "dtype")):
            raise ValueError(f"{node.key or 'it'} is not a matrix")
        return (SparseGroupShard if _is_sparse(element) else ChunkedShard)(node, element)


def open_hierarchy(path: str, options: Files) -> Shard:
    with Node(path).open() as root:
        if _is_sparse(root) or not hasattr(root, "keys"):
            return shard_of(Node(path))
        is_anndata, key = _encoding(root) == "anndata", options.key
        if key is None and is_anndata and "X" in root:
            key = "X"
        if key is None or key not in root:
            key = chosen_key(key, (), list(_matrices(root)))
    shard = shard_of(Node(path, key))
    if is_anndata and isinstance(shard, _Annotated) and not key.startswith(("var", "uns")):
        shard.obs = Node(path, "obs")
        if not key.startswith("obs"):
            shard.names = _index_of(Node(path, "raw/var" if key.startswith("raw/") else "var"))
    return shard
