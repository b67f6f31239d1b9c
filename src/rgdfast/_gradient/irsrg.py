"""The inexact Riemannian stochastic recursive gradient method (Chen, Xu and Li, 2022).

The paper finds one vector. For several, with no step given, each epoch starts from the Ritz vectors,
and each of those takes the step that would suit it if the ones before it had been deflated.
"""

import math
from dataclasses import dataclass

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._gradient.ascent import (
    PENDING,
    ROW_SQUARES,
    AscentState,
    arrays_from,
)
from rgdfast._gradient.averaging import TailAverage
from rgdfast._gradient.sampling import Draw
from rgdfast._gradient.stochastic import LINEAR_PASSES, Descent, Stochastic
from rgdfast._gradient.updates import gradient_step, outer_gradient, sarah_recursion
from rgdfast._methods.driver import Iterations, Run
from rgdfast._methods.subspace import rayleigh_ritz, ritz_pairs
from rgdfast._methods.verdict import Estimate
from rgdfast._passes.thin import norms
from rgdfast._rounding import FINEST_RESOLUTION, TINY
from rgdfast._runtime.context import Context

STEP_GAIN = 0.5  # of the step at which the recursion's noise would match the gradient
LEAST_VALUE = 1e-8  # of the largest: a smaller one may be a zero, and lengthens no step further
GROWTH, STREAM_GROWTH = (
    10,
    2,
)  # of the outer batch: the paper's, and one that spares a stream's rows
LARGEST_BATCH = 1e18  # rows; it keeps their count within an int64
OWN_STEPS_SAVING = 4  # steps that suit each vector reach an epoch's noise about this much sooner


@dataclass(frozen=True)
class RecursiveGradient(Stochastic):
    inner_steps: int | None
    outer_batch: int
    growth: float | None

    @property
    def default_passes(self) -> int:
        return LINEAR_PASSES

    def takes_single_rows(self, state: AscentState) -> bool:
        return self.batch_size == 1

    def one_pass_state(self, start: Array, unit: float, context: Context) -> "Epochs":
        return Epochs(self, start, unit, None, context)

    def iterations(self, descent: Descent, start: Array) -> Iterations:
        epochs = Epochs(self, start, descent.unit, descent.rows, descent.run.context)
        state, best = epochs.state, -math.inf
        checks = descent.final_checks()
        while True:
            is_exact = epochs.outer_batch >= descent.rows
            is_last = checks and descent.spare_rows(checks) < min(epochs.outer_batch, descent.rows)
            if descent.affords_check() and (is_exact or is_last):
                images, found, noise = descent.exact(state.iterate)
                next_check = checks * descent.operator.passes_to_apply()
                yield descent.iteration(found, state, next_check + epochs.batch_size / descent.rows)
                if found.values.sum() < best * (1 - FINEST_RESOLUTION) - len(found.values) * noise:
                    epochs.step_divisor *= 2  # the epoch lost ground
                best = found.values.sum()
                epochs.begin_steps(images, descent.share)
            elif not is_exact and descent.spare_rows(checks) >= epochs.outer_batch:
                for draw in descent.take(epochs.outer_batch, state):
                    epochs.feed(draw)
                yield descent.iteration(epochs.estimate(descent.run), state)
            elif epochs.images is None:
                descent.run.require(min(1, epochs.outer_batch / descent.rows))
            else:
                yield descent.iteration(epochs.estimate(descent.run), state, math.inf)
            for draw in descent.take(min(epochs.rows_left, descent.spare_rows(checks)), state):
                epochs.feed(draw)


class Epochs:
    """Takes rows as they come: an outer batch, then the inner steps, and again."""

    def __init__(
        self,
        settings: RecursiveGradient,
        start: Array,
        unit: float,
        rows: int | None,
        context: Context,
    ) -> None:
        self.settings, self.unit, self.rows, self.context = settings, unit, rows, context
        self.state = AscentState(
            arrays_from(start),
            len(start),
            projects=True,
            averages=False,
            step=None,
            batch_size=1,
            average=TailAverage(1),
        )
        self.outer_size = float(settings.outer_batch)
        self.rows_left, self.is_outer = self.outer_batch, True
        self.images: Array | None = None
        self.step_divisor = 1.0

    @property
    def iterate(self) -> Array:
        return self.state.iterate

    @property
    def outer_batch(self) -> int:
        return math.ceil(self.outer_size)

    @property
    def _default_size(self) -> int:
        """Steps cannot do better than the outer batch, so they take rows in proportion to it."""
        rows = min(self.rows, 4 * self.outer_size) if self.rows else self.outer_size
        return math.ceil(math.sqrt(rows))

    @property
    def batch_size(self) -> int:
        return self.settings.batch_size or self._default_size

    @property
    def inner_steps(self) -> int:
        if self.settings.inner_steps:
            return self.settings.inner_steps
        if self.rows and self._has_own_steps:
            return min(self._default_size, math.ceil(math.sqrt(self.rows) / OWN_STEPS_SAVING))
        return self._default_size

    @property
    def _has_own_steps(self) -> bool:
        return self.settings.step is None and self.iterate.shape[1] > 1

    def feed(self, draw: Draw) -> None:
        arrays = self.state.arrays
        while len(draw.order):
            piece, draw = draw.split(self.rows_left)
            if self.is_outer:
                outer_gradient(self.state.ascent(), piece, self.outer_batch)
            else:
                sarah_recursion(self.state.ascent(), piece, self.batch_size)
            self.rows_left -= len(piece.order)
            if self.rows_left:
                return
            if self.is_outer:
                trace = arrays.counters[ROW_SQUARES] / self.outer_batch
                arrays.counters[ROW_SQUARES] = 0
                self.begin_steps(self.state.gradient.copy(), trace)
            else:
                self.images = self.state.gradient.copy()
                arrays.G[:] = 0
                growth = self.settings.growth or (GROWTH if self.rows else STREAM_GROWTH)
                self.outer_size = min(self.outer_size * growth, LARGEST_BATCH)
                self.rows_left, self.is_outer = self.outer_batch, True

    def begin_steps(self, images: Array, trace: float) -> None:
        """Starts the inner steps from A W, or an estimate of it."""
        state, given = self.state, self.settings.step
        if given is not None:
            state.step = given * self.unit
        elif self.images is None:  # at a random start, |A w| says nothing of the largest eigenvalue
            state.step = self._default_steps(np.array([trace]), trace)
        elif self._has_own_steps:
            values, rotation = rayleigh_ritz(_core.matmul(state.iterate.T, images), self.context)
            state.iterate[:] = _core.matmul(state.iterate, rotation)
            images = _core.matmul(images, rotation)
            sizes = norms(images)
            sizes = np.maximum(sizes, LEAST_VALUE * sizes.max())
            deflated_traces = trace - (np.cumsum(values) - values)
            state.step = self._default_steps(sizes, np.maximum(deflated_traces, sizes))
        else:
            state.step = self._default_steps(norms(images), trace)
        self.images = images
        state.gradient[:] = images
        state.arrays.counters[PENDING] = 0
        gradient_step(state.ascent())
        self.rows_left, self.is_outer = self.inner_steps * self.batch_size, False

    def _default_steps(self, largest: Array, trace: Array | float) -> Array:
        """For matrices with these largest eigenvalues and traces."""
        # The recursion's noise grows as step^2 trace largest steps / batch.
        noise = np.sqrt(trace * largest * self.inner_steps / self.batch_size) / STEP_GAIN
        # The paper's 1 / trace is enough against noise, up to a factor of 4.
        against_noise = np.maximum(np.minimum(noise, trace), noise / 4)
        return 1 / (self.step_divisor * np.maximum(against_noise, largest).clip(TINY))

    def estimate(self, run: Run) -> Estimate:
        """From the recursion's own v, which has its noise in it."""
        W = self.state.iterate
        if self.images is None:
            raise ValueError(f"IRSRG needs at least outer_batch={self.outer_batch} rows.")
        images = self.images if self.is_outer else self.state.gradient
        values, vectors, errors, *_ = ritz_pairs(W, images, run.context)
        if self.outer_batch < (self.rows or math.inf):  # the outer batch's own sampling error
            errors = np.hypot(errors, np.abs(values) / math.sqrt(self.outer_batch))
        return Estimate(values, vectors, errors, is_measured=False)
