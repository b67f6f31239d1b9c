"""Oja's and Krasulina's rules, and noisy Riemannian gradient descent (Chen, Xu and Li, 2022).

The papers find one vector. For k vectors, the projector is I - W W' and the retraction is QR.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._gradient.ascent import AscentState, arrays_from
from rgdfast._gradient.averaging import TailAverage
from rgdfast._gradient.stochastic import DEFAULT_PASSES, LINEAR_PASSES, Descent, Stochastic
from rgdfast._gradient.updates import gradient_step
from rgdfast._methods.driver import Iterations
from rgdfast._rounding import FINEST_RESOLUTION, TINY
from rgdfast._runtime.context import Context

NOISE_AT_A_TIME = 1 << 14  # values
BATCH_SIZE = 16  # for several vectors, whose retraction costs about as much as this many dense rows
PROMISING = 10  # times tol: an estimated residual that is worth an exact pass


@dataclass(frozen=True)
class SampledAscent(Stochastic):
    """Oja's rule; or, if it projects the gradient onto the tangent space, Krasulina's."""

    average: bool | None
    projects: bool

    def takes_single_rows(self, state: AscentState) -> bool:
        return state.batch_size == 1

    def initial_state(
        self, start: Array, unit: float, is_sparse: bool, segment_rows: int = 0
    ) -> AscentState:
        size, k = start.shape
        batch_size = self.batch_size or (1 if k == 1 or is_sparse else BATCH_SIZE)
        return AscentState(
            arrays_from(start),
            size,
            self.projects,
            self.step is None if self.average is None else self.average,
            None if self.step is None else self.step * unit,
            batch_size,
            TailAverage(max(segment_rows, 8 * batch_size, size // 64)),
        )

    def one_pass_state(self, start: Array, unit: float, context: Context) -> AscentState:
        return self.initial_state(start, unit, False)

    def _noise_source(
        self, state: AscentState, unit: float, rng: "np.random.Generator"
    ) -> Callable[[], Array] | None:
        return None

    def iterations(self, descent: Descent, start: Array) -> Iterations:
        run, is_sparse = descent.run, descent.supply.table.is_sparse
        state = self.initial_state(start, descent.unit, is_sparse, descent.rows // 8)
        noise = self._noise_source(state, descent.unit, run.rng)
        checks = descent.final_checks()
        run.require(1 / descent.rows)
        while rows := min(descent.rows, descent.spare_rows(checks)):
            for draw in descent.take(rows, state):
                state.feed(draw, noise)
            found = state.estimate(run)
            is_promising = found.residuals[: descent.k].max() <= PROMISING * run.tol
            if checks and (is_promising or not descent.spare_rows(checks)):
                found = descent.exact(found.vectors).pairs
            yield descent.iteration(found, state)


@dataclass(frozen=True)
class NoisyDescent(SampledAscent):
    """Krasulina's step with added noise. Without a batch size, its gradient is exact."""

    noise: float | Callable[[Array], object]

    @property
    def default_passes(self) -> int:
        return DEFAULT_PASSES if self.batch_size else LINEAR_PASSES

    def _noise_source(
        self, state: AscentState, unit: float, rng: "np.random.Generator"
    ) -> Callable[[], Array] | None:
        noise, (size, k) = self.noise, state.iterate.shape
        steps = math.ceil(NOISE_AT_A_TIME / (size * k)) if self.batch_size else 1

        def perturbations() -> Array:
            if not callable(noise):
                return _core.pad_columns(
                    rng.standard_normal((steps * k, size)) * (noise / unit), FLOAT64
                )
            given = np.asarray(noise(state.iterate.copy()), FLOAT64)
            is_vector = k == 1 and given.shape == (size,)
            if not (is_vector or given.shape == (size, k)) or not np.isfinite(given).all():
                raise ValueError(f"noise must return finite values of shape ({size}, {k}).")
            return _core.pad_columns(given.reshape(size, k).T / unit, FLOAT64)

        return perturbations if noise else None

    def one_pass_state(self, start: Array, unit: float, context: Context) -> AscentState:
        raise ValueError(
            "RGD reads X many times. On a stream, use Krasulina: its step is the same."
        )

    def iterations(self, descent: Descent, start: Array) -> Iterations:
        if self.batch_size is not None:
            yield from super().iterations(descent, start)
            return
        run = descent.run
        state = self.initial_state(start, descent.unit, False)
        state.step, state.averages = state.step or 1.0, False
        noise, ascent = self._noise_source(state, descent.unit, run.rng), state.ascent()
        run.require(descent.operator.passes_to_apply())
        while True:
            images, pairs, _ = descent.exact(state.iterate)
            has_had_noise = noise is None or len(run.history) > 0
            found = pairs._replace(is_settled=has_had_noise)
            yield descent.iteration(found, state, descent.operator.passes_to_apply())
            if noise is not None:
                images += noise()[:, : state.size].T
            if self.step is None:  # (W'A W)^-1, by way of the Ritz pairs
                rotation = _core.matmul(state.iterate.T, pairs.vectors)
                floored = np.maximum(pairs.values, FINEST_RESOLUTION * pairs.values[0] + TINY)
                images = _core.matmul(images, _core.matmul(rotation / floored, rotation.T))
            state.gradient[:] = images
            gradient_step(ascent)
            descent.require_finite(state)
