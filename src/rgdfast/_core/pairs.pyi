from .records import Array, FinishedPairs

def finish_pairs(
    weights: Array,
    covariances: Array,
    variances: Array,
    correlations: Array,
    split: int,
    slack: float = 0.0,
) -> FinishedPairs: ...
