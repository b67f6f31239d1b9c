"""The state of SSGD, or of the running-quotient step (Li and Jordan, 2023).

SSGD:              v <- unit(v + step ((v'B~ v) A~ v - (v'A~ v) B~ v)), for independent A~ and B~
Running quotient:  v <- unit(v + step (A~ v - q B~ v)), where q is v'A v / v'B v over earlier rows
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._gradient.averaging import Segment, TailAverage, joined
from rgdfast._gradient.sampling import Draw

STEPS_SUMMED = 2  # its place in `counters`
GAIN = 2.0  # c in the default step, c / (rms(gradient) t^0.67)
NOISE_AT_A_TIME = 8192  # values
SSGD_BATCH, QUOTIENT_BATCH = 64, 8  # rows; SSGD's step multiplies two noisy means, so it needs more


class ScaledArrays(NamedTuple):
    """What the compiled steps work on. The core's `ScaledSteps` describes each."""

    vectors: Array  # v, A~ v, B~ v and a spare row
    visited: Array
    forms: Array
    counters: Array


@dataclass
class ScaledGradientState:
    """The kernel sees rows times `factors`; segments are kept in the data's own units."""

    arrays: ScaledArrays
    places: Array  # of the coordinates, in a padded vector
    factors: Array
    two_views: bool
    quotient: bool
    step: float | None
    batch_size: int
    average: TailAverage

    @property
    def iterate(self) -> Array:
        return _unit(self.arrays.vectors[0, self.places] * self.factors)

    def copy(self) -> "ScaledGradientState":
        """One that can be fed rows without changing this one."""
        return replace(self, arrays=deepcopy(self.arrays), average=replace(self.average))

    def rescale(self, factors: Array) -> None:
        """Keeps the iterate and its sums the same in the data's units. No factor may be zero."""
        ratio = self.factors / factors
        vectors, visited = self.arrays.vectors, self.arrays.visited
        vectors[0, self.places] *= ratio
        visited[0, self.places] *= ratio
        vectors[1:3, self.places] /= ratio
        visited[1, self.places] /= ratio
        self.factors = factors

    def feed(self, first: Draw, second: Draw, noise: Callable[[], Array] | None = None) -> None:
        sizes = _core.StepSizes(None if self.step is None else np.full(1, self.step, FLOAT64), GAIN)
        kind = self.two_views, self.quotient, self.batch_size
        steps = _core.ScaledSteps(self.arrays, *kind, sizes, noise)
        for pieces in self.average.cut([first, second], self._close_segment):
            steps.run(*(piece.sampler() for piece in pieces))

    def _open_segment(self) -> Segment:
        visited = self.arrays.visited[:, self.places] * [self.factors, 1 / self.factors]
        return Segment(
            visited, self.arrays.forms[1].copy(), float(self.arrays.counters[STEPS_SUMMED])
        )

    def _close_segment(self) -> Segment:
        segment = self._open_segment()
        self.arrays.visited[:] = 0
        self.arrays.forms[1] = 0
        self.arrays.counters[STEPS_SUMMED] = 0
        return segment

    def after_burn_in(self) -> list[Segment]:
        return self.average.after_burn_in(self._open_segment())

    def direction(self, segment: Segment) -> Array:
        return _unit(segment.visited[0]) if segment.steps else self.iterate

    def estimate(self) -> tuple[float, Array, float]:
        """The quotient after the burn-in, the mean direction, and a rough residual."""
        segments = self.after_burn_in()
        whole = joined(segments)
        # v'A v / v'B v, where v'B v has a part from each view.
        value = float(whole.H[0] / (whole.H[1:].sum() or 1))
        if len(segments) < 2:
            return value, self.direction(whole), 1.0
        scaled = np.array([_unit(self.direction(part) / self.factors) for part in segments])
        standard_error = np.sqrt(scaled.var(axis=0, ddof=1).sum() / len(scaled))
        return value, self.direction(whole), float(standard_error)


def initial_state(
    start: Array,
    split: int | None,
    factors: Array,
    *,
    quotient: bool,
    step: float | None,
    batch_size: int | None,
    segment_rows: int = 0,
) -> ScaledGradientState:
    """`start` is in the kernel's units. `split` is the first view's width; None for a sampled pencil."""
    places = np.arange(len(start))
    if split is not None:
        places[split:] += _core.padded(split, 8) - split
    pitch = _core.padded(int(places[-1]) + 1, 8)
    vectors, visited = (_core.aligned_zeros(rows, pitch, FLOAT64) for rows in (4, 2))
    vectors[0, places] = _unit(start)
    arrays = ScaledArrays(vectors, visited, np.zeros((2, 3)), np.zeros(6))
    batch_size = batch_size or (QUOTIENT_BATCH if quotient else SSGD_BATCH)
    average = TailAverage(max(segment_rows, 4 * batch_size))
    return ScaledGradientState(
        arrays, places, factors, split is not None, quotient, step, batch_size, average
    )


def spherical_noise(
    state: ScaledGradientState, radius: float, rng: "np.random.Generator"
) -> Callable[[], Array]:
    def perturbations() -> Array:
        block = np.zeros((1 + NOISE_AT_A_TIME // len(state.places), state.arrays.vectors.shape[1]))
        normal = rng.standard_normal((len(block), len(state.places)))
        block[:, state.places] = normal * (
            radius / np.sqrt((normal * normal).sum(axis=1, keepdims=True))
        )
        return block

    return perturbations


def _unit(vector: Array) -> Array:
    vector = vector / (np.abs(vector).max() or 1)
    return vector / (np.sqrt((vector * vector).sum()) or 1)
