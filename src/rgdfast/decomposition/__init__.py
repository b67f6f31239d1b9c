"""scikit-learn's `PCA`, `TruncatedSVD` and `IncrementalPCA`, on our solvers.

Each is a subclass of its namesake, which gives it its parameters and their checks.
"""

from rgdfast.decomposition._incremental import IncrementalPCA
from rgdfast.decomposition._pca import PCA, TruncatedSVD

__all__ = ["PCA", "IncrementalPCA", "TruncatedSVD"]
