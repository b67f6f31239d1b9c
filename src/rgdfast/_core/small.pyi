from collections.abc import Callable

from .records import Array, SmallPCA

class SmallCovariance: ...

def small_pca(
    array: Array,
    k: int,
    itemsize: int,
    scale: bool,
    tol: float,
    count_for: Callable[[Array], int] | None = None,
) -> SmallPCA | None: ...
