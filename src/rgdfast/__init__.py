"""Fast top-k PCA, generalized eigenvectors and CCA on CPUs, with measured accuracy."""

import importlib
from typing import TYPE_CHECKING

from rgdfast._version import __version__ as __version__

if TYPE_CHECKING:
    from rgdfast import plot, reference, scanpy, select, solvers, theory
    from rgdfast._api.batch import BatchResult, batch_pca
    from rgdfast._api.cca import CCA
    from rgdfast._api.eigh import eigh
    from rgdfast._api.loading import load
    from rgdfast._api.pca import PCA
    from rgdfast._api.private_pca import PrivatePCA
    from rgdfast._api.rolling import rolling_pca
    from rgdfast._api.streaming_cca import StreamingCCA
    from rgdfast._api.streaming_pca import StreamingPCA
    from rgdfast._api.svd import SVDResult, svd
    from rgdfast._checks import ConvergenceWarning
    from rgdfast._config import show_config
    from rgdfast._io.request import open_data

__all__ = [
    "CCA",
    "PCA",
    "BatchResult",
    "ConvergenceWarning",
    "PrivatePCA",
    "SVDResult",
    "StreamingCCA",
    "StreamingPCA",
    "batch_pca",
    "eigh",
    "load",
    "open_data",
    "plot",
    "reference",
    "rolling_pca",
    "scanpy",
    "select",
    "show_config",
    "solvers",
    "svd",
    "theory",
]

# Each name's module loads on first use, so that a short job pays only for what it needs.
_HOMES = {
    "BatchResult": "_api.batch",
    "CCA": "_api.cca",
    "ConvergenceWarning": "_checks",
    "PCA": "_api.pca",
    "PrivatePCA": "_api.private_pca",
    "SVDResult": "_api.svd",
    "StreamingCCA": "_api.streaming_cca",
    "StreamingPCA": "_api.streaming_pca",
    "batch_pca": "_api.batch",
    "eigh": "_api.eigh",
    "load": "_api.loading",
    "open_data": "_io.request",
    "rolling_pca": "_api.rolling",
    "show_config": "_config",
    "svd": "_api.svd",
}


def _load(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'rgdfast' has no attribute {name!r}")
    module = importlib.import_module(f"rgdfast.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
