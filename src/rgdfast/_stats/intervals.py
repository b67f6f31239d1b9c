"""Confidence intervals for an averaged iterate, by batch means.

Once the iterate only jitters about the answer, long stretches of it have nearly independent, normal
means, so their spread gives Student's intervals. That takes O(d) memory, and no estimate of the
asymptotic covariance. On a short stream the means are not independent yet, and the intervals are
widened for that. While the iterate is still travelling, their spread says nothing of the way left.
"""

import itertools
from collections.abc import Callable

import numpy as np

from rgdfast import _checks, _core
from rgdfast._checks import Array
from rgdfast._gradient.averaging import Segment, joined

STRETCHES = 4  # few and long, because neighbouring iterates are alike
FEWEST_SEGMENTS = 6  # to tell a trend by

# Von Neumann's ratio, the squared steps between successive means over their squared deviations, is
# 2 for independent means, about 0.6 for a random walk and below 0.3 for a straight line.
TREND_RATIO = 0.35  # independent means go below it once in a thousand times
WALK_RATIO = 1.8  # the ratio of a few means is noisy, so a walk can come near 2
# They often go below that one too if they vary along a single direction, and a short walk is harmless.
WALK_DIRECTIONS = 1.3
WALK_RADIANS = 0.1
LOST_RADIANS = 0.5  # means so far apart have no answer in common yet
MOST_AUTOCORRELATION = 0.95  # keeps the widening finite

STILL_TRAVELLING = (
    "The iterate is still travelling, so no interval would hold. Give it more rows, in a random "
    "order, or use solver='exact'."
)


def first_vector_intervals(
    centre: Array, segments: list[Segment], estimate: Callable[[Segment], Array], level: float
) -> tuple[Array, Array]:
    from scipy.special import stdtrit

    def aligned(parts: list[Segment]) -> Array:
        vectors = np.array([estimate(part) for part in parts])
        return vectors * np.where((vectors * centre).sum(axis=1) < 0, -1, 1)[:, None]

    level = _checks.number("level", level, below=1)
    if len(segments) < FEWEST_SEGMENTS:
        raise ValueError("Too few rows have been seen for confidence intervals.")
    path = aligned(segments)
    if is_travelling(path):
        raise ValueError(STILL_TRAVELLING)
    cuts = [len(segments) * index // STRETCHES for index in range(STRETCHES + 1)]
    stretches = [joined(segments[start:stop]) for start, stop in itertools.pairwise(cuts)]
    vectors, steps = aligned(stretches), [stretch.steps for stretch in stretches]
    deviations = vectors - np.average(vectors, axis=0, weights=steps)
    variance_of_mean = np.average(deviations**2, axis=0, weights=steps) / (STRETCHES - 1)
    variance_of_mean *= _variance_inflation(path)
    width = stdtrit(STRETCHES - 1, (1 + level) / 2) * np.sqrt(variance_of_mean)
    return centre - width, centre + width


def _von_neumann_ratio(vectors: Array) -> float:
    squares = np.square(vectors - vectors.mean(axis=0)).sum()
    return float(np.square(np.diff(vectors, axis=0)).sum() / squares) if squares else 2.0


def _variance_inflation(vectors: Array) -> float:
    """(1 + r) / (1 - r), as for the mean of an autoregression with lag-one correlation r."""
    r = 1 - _von_neumann_ratio(vectors) / 2
    r += (1 + 3 * r) / len(vectors)  # about what a short series' estimate is too low by
    r = min(max(r, 0), MOST_AUTOCORRELATION)
    return (1 + r) / (1 - r)


def is_travelling(vectors: Array) -> bool:
    """From the unit vectors that successive segments give, one in each row."""
    deviations = vectors - vectors.mean(axis=0)
    gram = _core.matmul(deviations, deviations.T)
    squares = float(gram.trace())
    if squares < np.finfo(float).eps:
        return False
    radians = np.sqrt(squares / len(vectors))
    ratio = _von_neumann_ratio(vectors)
    directions = squares**2 / np.square(gram).sum()  # the effective rank
    walks = ratio < WALK_RATIO and directions > WALK_DIRECTIONS and radians > WALK_RADIANS
    return bool(walks or ratio < TREND_RATIO or radians > LOST_RADIANS)
