"""An array or a group in HDF5 or Zarr, which is opened only while it is read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rgdfast._checks import optional
from rgdfast._runtime import costs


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


def readable(element: Any) -> Any:
    if not hasattr(element, "compressors"):  # not a Zarr array
        return element
    from rgdfast._io.blosc import guarded

    return guarded(element)


def is_plain(array: Any) -> bool:
    return getattr(array, "compression", "unknown") is None


def byte_work(array: Any) -> float:
    return costs.WORK_TO_READ_A_BYTE if is_plain(array) else costs.WORK_TO_DECODE_A_BYTE
