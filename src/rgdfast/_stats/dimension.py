"""How many components the data supports (Minka, Automatic choice of dimensionality for PCA, 2000)."""

import math

import numpy as np

from rgdfast._checks import EPS, FLOAT64, Array


def likeliest_dimension(spectrum: Array, samples: int) -> int:
    """The k from 1 to d - 1 with the most evidence, from all d variances in descending order."""
    size, rank = len(spectrum), int(np.count_nonzero(spectrum))
    if rank < size or size == 1:  # without noise, the evidence for the rank itself is infinite
        return max(rank, 1)
    return 1 + int(log_evidence(spectrum, samples).argmax())


def log_evidence(spectrum: Array, samples: int) -> Array:
    """Laplace's approximation, Minka's equation 30, for each k from 1 to d - 1."""
    size, values = len(spectrum), spectrum / spectrum[0]
    logs, evidence = np.log(values), np.empty(size - 1)
    prior = gaps = among_kept = 0.0
    for k in range(1, size):
        kept, last, noise = values[:k], values[k - 1], values[k:].mean()
        half = (size - k + 1) / 2
        prior += math.lgamma(half) - half * math.log(math.pi) - math.log(2)
        likelihood = -samples / 2 * (logs[:k].sum() + (size - k) * math.log(noise))

        # |A| is the product over i <= k and j > i of n (t_i - t_j) (1 / s_j - 1 / s_i), where s_j
        # is t_j up to k, and the noise after it.
        gaps += _log_gaps(last, values[k:])
        among_kept += _log_gaps(1 / last, 1 / kept[:-1])
        angles = size * k - k * (k + 1) / 2
        curvature = gaps + among_kept + (size - k) * _log_gaps(1 / noise, 1 / kept)
        curvature += angles * math.log(samples)

        volume = (angles + k) * math.log(2 * math.pi) - curvature - k * math.log(samples)
        evidence[k - 1] = prior + likelihood + volume / 2
    return evidence


def _log_gaps(larger: float, smaller: Array) -> float:
    """The sum of the differences' logarithms. Tied values are taken to be a rounding apart."""
    return float(np.log(np.maximum(larger - smaller, EPS[FLOAT64] * larger)).sum())
