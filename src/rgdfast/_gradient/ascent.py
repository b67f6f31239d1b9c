"""The state of stochastic gradient ascent on the sphere or, for k vectors, the Stiefel manifold."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._gradient.averaging import Segment, TailAverage, joined
from rgdfast._gradient.sampling import Draw
from rgdfast._gradient.updates import (
    mini_batch_updates,
    rank_one_updates,
    retraction,
)
from rgdfast._methods.driver import Run
from rgdfast._methods.subspace import rayleigh_ritz
from rgdfast._methods.verdict import Estimate
from rgdfast._rounding import TINY

PENDING, STEPS, VISITS, ROW_SQUARES = range(4)  # places in `counters`
GRADIENT_SQUARES, TURN_SQUARES, STRIDE = range(3)  # in each vector's `statistics`
STEP_GAIN = 3.0  # c in the default step, c / (rms(gradient) t^0.67)


class AscentArrays(NamedTuple):
    """What the compiled steps work on. The core's `Ascent` describes each."""

    W: Array
    G: Array
    moved: Array
    visited: Array
    H: Array
    statistics: Array
    counters: Array


def arrays_from(start: Array) -> AscentArrays:
    W = _core.pad_columns(start.T.astype(FLOAT64), FLOAT64)
    G, moved, visited = (_core.aligned_zeros(len(W), W.shape[1], FLOAT64) for _ in range(3))
    k = len(W)
    return AscentArrays(W, G, moved, visited, np.zeros((k, k)), np.zeros((k, 3)), np.zeros(4))


def starting_point(start: Array | None, size: int, k: int, run: Run) -> Array:
    return retraction(run.rng.standard_normal((size, k)) if start is None else start, run)


@dataclass
class AscentState:
    """Oja's or Krasulina's iteration, fed rows as they come. `step` is in the rows' units."""

    arrays: AscentArrays
    size: int
    projects: bool
    averages: bool
    step: float | Array | None  # one for all the vectors, or one for each
    batch_size: int
    average: TailAverage

    @property
    def iterate(self) -> Array:
        return self.arrays.W[:, : self.size].T

    @property
    def gradient(self) -> Array:
        """V, the estimate of A W that the next step follows. Like `iterate`, it is a view."""
        return self.arrays.G[:, : self.size].T

    def copy(self) -> "AscentState":
        """One that can be fed rows without changing this one."""
        return replace(self, arrays=deepcopy(self.arrays), average=replace(self.average))

    def ascent(self, noise: Callable[[], Array] | None = None) -> _core.Ascent:
        steps = None if self.step is None else np.full(len(self.arrays.H), self.step, FLOAT64)
        sizes = _core.StepSizes(steps, STEP_GAIN)
        return _core.Ascent(self.arrays, self.size, self.projects, self.averages, sizes, noise)

    def feed(self, draw: Draw, noise: Callable[[], Array] | None = None) -> None:
        ascent = self.ascent(noise)
        for (piece,) in self.average.cut([draw], self._close_segment):
            if self.batch_size == 1 and noise is None:
                rank_one_updates(ascent, piece)
            else:
                mini_batch_updates(ascent, piece, self.batch_size)

    def _open_segment(self) -> Segment:
        width = self.size if self.averages else 0
        visited = self.arrays.visited[:, :width]
        return Segment(visited.copy(), self.arrays.H.copy(), float(self.arrays.counters[VISITS]))

    def _close_segment(self) -> Segment:
        segment = self._open_segment()
        self.arrays.H[:] = 0
        self.arrays.counters[VISITS] = 0
        if self.averages:
            self.arrays.visited[:] = 0
        return segment

    def after_burn_in(self) -> list[Segment]:
        return self.average.after_burn_in(self._open_segment())

    def eigenpairs(self, segment: Segment, run: Run) -> tuple[Array, Array]:
        """The Ritz pairs from the steps of one segment."""
        values, rotation = rayleigh_ritz(segment.H / max(segment.steps, 1), run.context)
        rotation *= np.where(rotation.diagonal() < 0, -1, 1)  # so that segments' vectors agree
        if not (self.averages and segment.steps):
            return values, _core.matmul(self.iterate, rotation)
        return values, _core.matmul(retraction(segment.visited.T, run), rotation)

    def estimate(self, run: Run) -> Estimate:
        """The answer so far. Its errors are what the steps' size and noise suggest."""
        segments = self.after_burn_in()
        values, vectors = self.eigenpairs(joined(segments), run)
        if self.averages and len(segments) > 2:  # the standard error of a mean, times the gap
            means = np.array([part.visited / max(part.steps, 1) for part in segments])
            variances = means.var(axis=0, ddof=1).sum(axis=1)
            errors = np.abs(values) * np.sqrt(variances / len(means))
        else:  # steps of size s on noise g leave a squared residual of about s t |g|^2 / 2
            _, turn_squares, stride = self.arrays.statistics.T
            errors = np.sqrt(np.abs(values * turn_squares) / np.maximum(2 * stride, TINY))
        return Estimate(values, vectors, errors, is_measured=False)

    def step_angle(self, steps: float) -> float:
        """The typical angle of a step since this was last asked, `steps` ago."""
        angle = math.sqrt(abs(self.arrays.statistics[:, TURN_SQUARES].max()) / max(steps, 1))
        self.arrays.statistics[:, [TURN_SQUARES, STRIDE]] = 0
        return angle
