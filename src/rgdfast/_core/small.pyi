from collections.abc import Callable

from .records import Array, FinishedPairs, SmallCanonical, SmallPCA

RANK_MARGIN: int

def rank_threshold(rows: float, cols: float) -> float: ...

class SmallCovariance: ...

def small_pca(
    array: Array,
    k: int,
    itemsize: int,
    scale: bool,
    tol: float,
    count_for: Callable[[Array], int] | None = None,
) -> SmallPCA | None: ...
def small_canonical(
    joined: Array,
    split: int,
    k: int,
    itemsize: int,
    scale: bool,
    ridges: tuple[float, float],
    tol: float,
) -> SmallCanonical | None: ...
def finish_pairs(
    weights: Array,
    covariances: Array,
    variances: Array,
    correlations: Array,
    split: int,
    slack: float = 0.0,
) -> FinishedPairs: ...
