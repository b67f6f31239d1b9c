"""An AnnData object: in memory, backed, lazy, or a view of one of those."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rgdfast._data.annotated import FrameAnnotations, annotated
from rgdfast._data.table import Table
from rgdfast._data.views import Positions, select
from rgdfast._errors import InputError, choose_a_key
from rgdfast._io.cells.logarithms import described

# For each place where AnnData keeps matrices, the frames that describe their rows and columns.
FRAMES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "raw": ("obs", "raw/var"),
    "raw.X": ("obs", "raw.var"),  # before anndata 0.7
    "obsm": ("obs", None),
    "obsp": ("obs", None),
    "varm": ("var", None),
    "varp": ("var", None),
}


def frames_for(key: str) -> tuple[str | None, str | None]:
    if key.startswith("raw/varm"):
        return "raw/var", None
    return FRAMES.get(key.partition("/")[0], (None, None))


def open_anndata(adata: Any, key: str | None, open_matrix: Callable[[Any], Table]) -> Table:
    """`key` is the path that the matrix would have in a file."""
    key, keys = key or "X", _keys(adata)
    if key not in keys:
        raise InputError(f"The AnnData has no matrix {key!r}.", choose_a_key(keys), "setting")
    if key == "X" and adata.isbacked and adata.is_view:
        # The view's own X would read all of the chosen cells into memory.
        whole = open_matrix(adata._adata_ref.X)
        table = select(whole, _positions(adata._oidx), _positions(adata._vidx))
    else:
        table = open_matrix(_element(adata, key))
    obs, var = (path and FrameAnnotations(_element(adata, path)) for path in frames_for(key))
    table = described(table, key, adata.uns.get("log1p"))
    return annotated(table, obs or None, var or None)


def _keys(adata: Any) -> list[str]:
    whole = adata._adata_ref if adata.is_view else adata
    has_x = "X" in whole.file if whole.isbacked else whole.X is not None
    keys = ["X"] if has_x else []
    keys += ["raw/X"] if whole.raw is not None else []
    for place in "layers", "obsm", "obsp", "varm", "varp":
        keys += [f"{place}/{name}" for name in getattr(whole, place) if name is not None]
    return keys


def _element(adata: Any, path: str) -> Any:
    place, _, name = path.partition("/")
    holder = getattr(adata, place)
    if not name:
        return holder
    return getattr(holder, name) if place == "raw" else holder[name]


def _positions(chosen: Any) -> Positions:
    if isinstance(chosen, slice):
        return chosen
    chosen = np.atleast_1d(chosen)
    return np.flatnonzero(chosen) if chosen.dtype == bool else chosen
