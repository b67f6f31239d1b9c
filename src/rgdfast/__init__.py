"""Fast top-k PCA on CPUs, with measured accuracy."""

from rgdfast import solvers
from rgdfast._checks import ConvergenceWarning
from rgdfast._config import __version__, show_config
from rgdfast._estimators.pca import PCA

__all__ = ["PCA", "ConvergenceWarning", "__version__", "show_config", "solvers"]
