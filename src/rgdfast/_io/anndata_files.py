"""AnnData's layout, in HDF5 or Zarr."""

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._data.table import Labels, Table
from rgdfast._data.views import View
from rgdfast._io.hierarchies import open_hierarchy
from rgdfast._io.nodes import Node, readable
from rgdfast._io.request import Files


class _Annotated(View):
    def __init__(self, base: Table, obs: Node) -> None:
        super().__init__(base, base.schema, base.access)
        self._obs, self.origin = obs, None

    def row_labels(self) -> Labels | None:
        return Labels("obs", _index_of(self._obs))


def _index_of(frame: Node) -> Array:
    with frame.open() as group:
        index = optional("anndata.io", "io").read_elem(readable(group[group.attrs["_index"]]))
    return np.array([str(name) for name in index], dtype=object)


def open_annotated(path: str, options: Files, wanted: Array | None) -> Table:
    """A file of any other layout is a plain hierarchy."""
    with Node(path).open() as root:
        is_anndata, key = root.attrs.get("encoding-type") == "anndata", options.key
        if key is None and is_anndata and "X" in root:
            key = "X"
    table = open_hierarchy(path, options._replace(key=key), wanted)
    if not is_anndata or key is None or key.startswith(("var", "uns")):
        return table
    table = _Annotated(table, Node(path, "obs"))
    if key.startswith("obs"):
        return table
    return table.described(
        names=_index_of(Node(path, "raw/var" if key.startswith("raw/") else "var"))
    )
