"""Where in an AnnData scanpy's arguments and settings say to read, and to write a PCA."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from rgdfast._checks import Array


class PcaResult(NamedTuple):
    embedding: Any
    loadings: Array


class Destinations(NamedTuple):
    """A key for each slot."""

    obsm: str
    varm: str | None
    uns: str


def scanpy_setting(name: str, default: Any) -> Any:
    """The default holds unless the caller has imported a scanpy that has this setting."""
    return getattr(getattr(sys.modules.get("scanpy"), "settings", None), name, default)


def source_slot(use: Any, layer: str | None, obsm: str | None) -> tuple[str, str | None]:
    """The slot and the key in it, which is None for X."""
    if sum(given is not None for given in (use, layer, obsm)) > 1:
        raise ValueError("Give only one of use, layer and obsm.")
    if use is None:
        return ("layers", layer) if obsm is None else ("obsm", obsm)
    slot, key = _slot_of(use)
    if slot != "X" and not (slot in ("layers", "obsm") and key):
        raise ValueError(f"use must be X, a layer or a matrix in obsm, not {use!r}.")
    return slot, key


def destinations(out: Any, key_added: str | None, *, of_genes: bool) -> Destinations:
    """Loadings go to varm only if the columns are the genes."""
    preset = scanpy_setting("preset", None)
    usual = _under(None if preset is None else preset.pca.key_added)
    if isinstance(out, bool):
        places = usual if key_added is None else _under(key_added)
    elif key_added is not None:
        raise ValueError("Give out or key_added, not both.")
    elif not isinstance(out, Mapping):
        places = _under(_key_in("obsm", out))
    elif set(out) - {"loadings"} != {"embedding"}:
        raise ValueError(f"out must name 'embedding' and perhaps 'loadings', not {list(out)}.")
    else:
        obsm = _key_in("obsm", out["embedding"])
        varm = _key_in("varm", out["loadings"]) if "loadings" in out else None
        return Destinations(obsm, varm, usual.uns if obsm == usual.obsm else obsm)
    return places if of_genes else places._replace(varm=None)


def _under(key: str | None) -> Destinations:
    return Destinations("X_pca", "PCs", "pca") if key is None else Destinations(key, key, key)


def _key_in(wanted: str, place: Any) -> str:
    slot, key = _slot_of(place)
    if slot != wanted or not key:
        raise ValueError(f"out must point into {wanted}, as '{wanted}.pca' does, not to {place!r}.")
    return key


def _slot_of(place: Any) -> tuple[str, str | None]:
    """("obsm", "k") for anndata's accessor A.obsm["k"], and for its name, "obsm.k"."""
    if isinstance(place, str):
        slot, _, key = place.partition(".")
        return slot, key or None
    kind = type(place).__name__
    if kind == "LayerAcc":
        return ("X", None) if place.k is None else ("layers", place.k)
    return (f"{place.dim}m", place.k) if kind == "MultiAcc" else (kind, None)
