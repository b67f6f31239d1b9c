"""Confidence intervals for an averaged iterate, by batch means.

Long stretches of the way have nearly independent, normal means, so their spread gives Student's
intervals. That takes O(d) memory, and no estimate of the asymptotic covariance.
"""

import math
from collections.abc import Callable

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._methods.averaging import Segment, joined

STRETCHES = 4  # few and long, because neighbouring iterates are alike


def first_vector_intervals(
    centre: Array, segments: list[Segment], estimate: Callable[[Segment], Array], level: float
) -> tuple[Array, Array]:
    from scipy.special import stdtrit

    level = _checks.number("level", level, below=1)
    if len(segments) < STRETCHES:
        raise ValueError("Too few rows have been seen for confidence intervals.")
    cuts = [len(segments) * index // STRETCHES for index in range(STRETCHES + 1)]
    stretches = [joined(segments[cuts[index] : cuts[index + 1]]) for index in range(STRETCHES)]
    vectors = np.array([estimate(stretch) for stretch in stretches])
    vectors *= np.where((vectors * centre).sum(axis=1) < 0, -1, 1)[:, None]
    shares = np.array([stretch.steps for stretch in stretches])[:, None]
    shares /= shares.sum()
    variance = (shares * (vectors - (shares * vectors).sum(axis=0)) ** 2).sum(axis=0)
    width = stdtrit(STRETCHES - 1, (1 + level) / 2) * np.sqrt(variance) / math.sqrt(STRETCHES - 1)
    return centre - width, centre + width
