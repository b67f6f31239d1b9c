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
    rayleigh_ritz,
    ritz_pairs,
)
from rgdfast._gradient.averaging import TailAverage
from rgdfast._gradient.sampling import Draw
from rgdfast._gradient.stochastic import Descent, Stochastic
from rgdfast._methods.driver import Iterations, Run
from rgdfast._methods.verdict import Estimate
from rgdfast._passes.thin import norms
from rgdfast._rounding import TINY

STEP_GAIN = 0.5
LEAST_VALUE = (
    1e-8  # of the largest. A smaller estimate may be a zero, and lengthens no step further
)
OWN_STEPS_SAVING = 4  # steps that suit each vector reach an epoch's noise about this much sooner


@dataclass(frozen=True)
class RecursiveGradient(Stochastic):
    inner_steps: int | None
    outer_batch: int
    growth: float | None

    @property
    def default_passes(self) -> int:
        return 1000

    def takes_single_rows(self, state: AscentState) -> bool:
        return self.batch_size == 1

    def one_pass_state(self, start: Array, unit: float) -> "Epochs":
        return Epochs(self, start, unit, None)

    def iterations(self, descent: Descent, start: Array) -> Iterations:
        epochs = Epochs(self, start, descent.unit, descent.rows)
        state, best = epochs.state, -math.inf
        checks = int(descent.spare_rows(1) >= descent.rows)
        while True:
            is_exact = epochs.outer_batch >= descent.rows
            is_last = checks and descent.spare_rows(checks) < min(epochs.outer_batch, descent.rows)
            if descent.affords_check() and (is_exact or is_last):
                images, found, noise = descent.exact(state.iterate)
                next_check = checks * descent.operator.passes_to_apply()
                yield descent.iteration(found, state, next_check + epochs.batch_size / descent.rows)
                if found.values.sum() < best * (1 - 1e-12) - len(found.values) * noise:
                    epochs.step_divisor *= 2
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
        self, settings: RecursiveGradient, start: Array, unit: float, rows: int | None
    ) -> None:
        self.settings, self.unit, self.rows = settings, unit, rows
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
            batch = self.outer_batch if self.is_outer else self.batch_size
            inner = not self.is_outer
            self.state.ascent().accumulate(piece.sampler(), batch, inner, inner)
            self.rows_left -= len(piece.order)
            if self.rows_left:
                return
            if self.is_outer:
                trace = arrays.counters[ROW_SQUARES] / batch
                arrays.counters[ROW_SQUARES] = 0
                self.begin_steps(arrays.G[:, : self.state.size].T.copy(), trace)
            else:
                self.images = arrays.G[:, : self.state.size].T.copy()
                arrays.G[:] = 0
                growth = self.settings.growth or (10 if self.rows else 2)
                self.outer_size = min(self.outer_size * growth, 1e18)
                self.rows_left, self.is_outer = self.outer_batch, True

    def begin_steps(self, images: Array, trace: float) -> None:
        """Starts the inner steps from A W, or an estimate of it."""
        state, given = self.state, self.settings.step
        if given is not None:
            state.step = given * self.unit
        elif self.images is None:  # at a random start, |A w| says nothing of the largest eigenvalue
            state.step = self._default_steps(np.array([trace]), trace)
        elif self._has_own_steps:
            values, rotation = rayleigh_ritz(_core.matmul(state.iterate.T, images))
            state.iterate[:] = _core.matmul(state.iterate, rotation)
            images = _core.matmul(images, rotation)
            sizes = norms(images)
            sizes = np.maximum(sizes, LEAST_VALUE * sizes.max())
            deflated_traces = trace - (np.cumsum(values) - values)
            state.step = self._default_steps(sizes, np.maximum(deflated_traces, sizes))
        else:
            state.step = self._default_steps(norms(images), trace)
        self.images = images
        state.arrays.G[:, : state.size] = images.T
        state.arrays.counters[PENDING] = 0
        state.ascent().step()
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
        images = self.images if self.is_outer else self.state.arrays.G[:, : len(W)].T
        values, vectors, errors = ritz_pairs(W, images)
        if self.outer_batch < (self.rows or math.inf):  # the outer batch's own sampling error
            errors = np.hypot(errors, np.abs(values) / math.sqrt(self.outer_batch))
        return Estimate(values, vectors, errors, is_measured=False)
