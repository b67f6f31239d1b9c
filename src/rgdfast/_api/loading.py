"""From a saved file back to an estimator."""

import importlib
from typing import Any

from rgdfast._api.base import Estimator
from rgdfast._persist.description import Saved
from rgdfast._persist.saving import opened

# For each name in a file, a module and its class. Only the one in use is imported.
CLASSES = {
    "pca": ("pca", "PCA"),
    "private_pca": ("private_pca", "PrivatePCA"),
    "streaming_pca": ("streaming_pca", "StreamingPCA"),
    "cca": ("cca", "CCA"),
    "streaming_cca": ("streaming_cca", "StreamingCCA"),
}


def _restored(saved: Saved) -> Estimator:
    if saved.estimator not in CLASSES:
        raise ValueError(f"unknown estimator {saved.estimator!r}")
    module, name = CLASSES[saved.estimator]
    kind: type[Estimator] = getattr(importlib.import_module(f"rgdfast._api.{module}"), name)
    return kind.from_saved(saved)


def load_with_stamp(path: Any) -> tuple[Any, Any]:
    with opened(path) as (saved, stamp):
        return _restored(saved), stamp


def load(path: Any) -> Any:
    """Opens a model that `save` wrote, in this release or an earlier one."""
    return load_with_stamp(path)[0]
