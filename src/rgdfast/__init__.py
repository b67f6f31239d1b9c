"""Fast top-k PCA on CPUs, with measured accuracy."""

from typing import Any

from rgdfast import solvers
from rgdfast._checks import ConvergenceWarning
from rgdfast._config import __version__, show_config
from rgdfast._estimators.cca import CCA
from rgdfast._estimators.eigh import eigh
from rgdfast._estimators.pca import PCA
from rgdfast._estimators.streaming_cca import StreamingCCA
from rgdfast._estimators.streaming_pca import StreamingPCA

__all__ = [
    "CCA",
    "PCA",
    "ConvergenceWarning",
    "StreamingCCA",
    "StreamingPCA",
    "__version__",
    "eigh",
    "show_config",
    "solvers",
]


def __getattr__(name: str) -> Any:
    if name in ("reference", "theory"):  # loaded on first use, to keep the import light
        import importlib

        return importlib.import_module(f"rgdfast.{name}")
    raise AttributeError(f"module 'rgdfast' has no attribute {name!r}")
