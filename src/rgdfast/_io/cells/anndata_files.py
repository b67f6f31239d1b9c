"""AnnData's layout in HDF5 or Zarr, as any version of it, or another program, has written it."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._data.annotated import (
    NAMES_AT_ONCE,
    Annotations,
    FrameAnnotations,
    annotated,
    as_names,
)
from rgdfast._data.table import Table
from rgdfast._data.views import ALL
from rgdfast._errors import InputError, choose_a_key
from rgdfast._io.cells import cell_ranger
from rgdfast._io.cells.anndata_objects import frames_for
from rgdfast._io.cells.logarithms import described
from rgdfast._io.hierarchy.conventions import text_attribute
from rgdfast._io.hierarchy.nodes import Node, readable
from rgdfast._io.hierarchy.opening import matrices, open_hierarchy, table_at
from rgdfast._io.request import Files


def open_annotated(path: str, options: Files, wanted: Array | None) -> Table:
    """A file that is neither AnnData's nor Cell Ranger's is a plain hierarchy."""
    with Node(path).open() as root:
        if _is_anndata(root, path):
            return _open_anndata(path, root, options)
        if (table := cell_ranger.open_hdf5(path, root, options.key)) is not None:
            return table
    return open_hierarchy(path, options, wanted)


def _is_anndata(root: Any, path: str) -> bool:
    """Before version 0.8, the root did not say so."""
    if not hasattr(root, "keys"):
        return False
    is_marked = text_attribute(root, "encoding-type") == "anndata"
    has_frames = "obs" in root and "var" in root
    return is_marked or ("X" in root and (has_frames or path.lower().endswith(".h5ad")))


def _open_anndata(path: str, root: Any, options: Files) -> Table:
    key = (options.key or options.layer or "X").strip("/")
    if key not in root:
        raise InputError(f"it has no matrix {key!r}", choose_a_key(matrices(root)), "setting")
    obs, var = (
        _StoredFrame(Node(path, frame)) if frame and frame in root else None
        for frame in frames_for(key)
    )
    table = described(table_at(Node(path, key), options.limit), key, _log1p_mark(root))
    return annotated(table, obs, var)


def _log1p_mark(root: Any) -> dict[str, float | None] | None:
    """A base of None is left out, or written as an array with no number in it."""
    if "uns" not in root or "log1p" not in root["uns"]:
        return None
    mark = root["uns"]["log1p"]
    base = mark["base"] if hasattr(mark, "keys") and "base" in mark else None
    is_number = base is not None and base.shape == () and base.dtype.kind in "iuf"
    return {"base": float(base[()])} if base is not None and is_number else {}


class _StoredFrame(Annotations):
    """obs or var. Plain arrays are read here, since importing anndata takes as long as a fit."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name_blocks(self, step: int) -> Iterator[Array]:
        """The file is closed between blocks, since thousands of shards may each wait at their first."""
        first, count = 0, 1
        while first < count:
            with self._node.open() as frame:
                index = _plain_index(frame)
                if index is None or isinstance(index, np.ndarray):  # all of it at once
                    names = _decoded(frame).names() if index is None else _values(index)
                else:
                    chunk = min(index.chunks[0], NAMES_AT_ONCE) if index.chunks else 0
                    count = index.shape[0]
                    names = _values(index, slice(first, first + max(step, chunk)))
            yield names if names.dtype == object else as_names(names)
            first += max(len(names), 1)

    def column(self, name: str) -> Array | None:
        with self._node.open() as frame:
            if _is_record_array(frame):
                return _field(frame, name) if name in frame.dtype.names else None
            if name not in list(frame.keys()):
                return None
            column = frame[name]
            if text_attribute(column, "encoding-type") == "categorical":
                categories = column["categories"]
                if _is_plain(categories) and categories.dtype != bool:
                    return _named(_values(column["codes"]), _values(categories))
            return _values(column) if _is_plain(column) else _decoded(frame).column(name)


def _plain_index(frame: Any) -> Any:
    """The array of the names, or None if it takes anndata to decode them."""
    if _is_record_array(frame):
        return frame[frame.dtype.names[0]]
    index = frame[text_attribute(frame, "_index") or "_index"]
    if text_attribute(index, "encoding-type") == "nullable-string-array":
        return index["values"]  # in which a name that is absent is empty
    return index if _is_plain(index) else None


def _is_record_array(frame: Any) -> bool:
    """As frames were before version 0.7, with the index as their first field."""
    return not hasattr(frame, "keys")


def _field(records: Any, name: str) -> Array:
    """A column of categories has their codes. Their names are in uns."""
    values = _values(records[name])
    categories = records.file.get(f"uns/{name}_categories") if hasattr(records, "file") else None
    return values if categories is None else _named(values, categories[:])


def _named(codes: Array, categories: Array) -> Array:
    """A code of -1 is no category."""
    return np.append(as_names(categories), "nan")[codes]


def _is_plain(column: Any) -> bool:
    """Not categories, nor values with a mask."""
    return hasattr(column, "dtype") and "categories" not in getattr(column, "attrs", ())


def _values(array: Any, rows: slice = ALL) -> Array:
    values = np.asarray(readable(array)[rows])
    if values.dtype == object and len(values) and isinstance(values[0], bytes):
        return np.array([value.decode() for value in values.tolist()], object)
    return as_names(values) if values.dtype.kind in "SUT" else values


def _decoded(frame: Any) -> FrameAnnotations:
    anndata = optional("anndata", "io")
    with warnings.catch_warnings(action="ignore", category=anndata.OldFormatWarning):
        return FrameAnnotations(anndata.io.read_elem(frame))
