"""An array or a group in HDF5 or Zarr, which is opened only while it is read."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rgdfast._checks import optional
from rgdfast._errors import InputError
from rgdfast._io.shard import require_plausible
from rgdfast._runtime import costs


class Node:
    """An array or a group: by path and key, or one that the user has opened."""

    def __init__(self, path: str, key: str = "", opened: Any = None) -> None:
        self.path, self.key, self.opened = path, key, opened

    @contextmanager
    def open(self, **settings: int) -> Iterator[Any]:
        if self.opened is not None:
            yield self.opened
        elif os.path.isdir(self.path):
            root = optional("zarr", "io").open(self.path, mode="r")
            yield root[self.key] if self.key else root
        else:
            try:
                root = optional("h5py", "io").File(self.path, "r", **settings)
            except OSError as error:
                # On Windows, HDF5 gives a held lock no number.
                if error.errno in (errno.EAGAIN, 0) and "unable to lock" in str(error):
                    raise InputError("another program has it open for writing") from None
                raise
            with root:
                yield root[self.key] if self.key else root


def readable(element: Any) -> Any:
    """An array to slice, which gives no wrong values for parts that are missing."""
    if hasattr(element, "virtual_sources"):
        from rgdfast._io.hierarchy.hdf5 import checked

        return checked(element)
    if hasattr(element, "compressors"):
        from rgdfast._io.hierarchy.zarr_chunks import guarded

        return guarded(element)
    return element


def require_written(array: Any) -> None:
    """Both formats read what was never written as a fill value, so a tiny file can be of any shape."""
    require_plausible(math.prod(array.shape) * array.dtype.itemsize, _stored_sizes(array))


def _stored_sizes(array: Any) -> Iterator[int]:
    """Where it would be slow or impossible to tell, the array is taken at its word."""
    is_hdf5, root = (
        hasattr(array, "virtual_sources"),
        getattr(getattr(array, "store", None), "root", None),
    )
    if is_hdf5 and not array.is_virtual:
        yield array.id.get_storage_size()
    elif is_hdf5 and None not in array.maxshape:
        yield from (source.vspace.get_select_npoints() for source in array.virtual_sources())
    elif root is not None:
        for folder, _, names in os.walk(os.path.join(root, array.path), followlinks=True):
            yield from (os.path.getsize(os.path.join(folder, name)) for name in names)
    else:
        yield math.prod(array.shape)


def is_plain(array: Any) -> bool:
    """Whether part of a chunk can be read without the rest. HDF5's filters all need the whole."""
    return hasattr(array, "virtual_sources") and not array.id.get_create_plist().get_nfilters()


def byte_work(array: Any) -> float:
    return costs.WORK_TO_READ_A_BYTE if is_plain(array) else costs.WORK_TO_DECODE_A_BYTE
