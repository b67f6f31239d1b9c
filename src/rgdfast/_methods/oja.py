"""Oja's and Krasulina's rules, and noisy Riemannian gradient descent (Chen, Xu and Li, 2022).

The papers find one vector. For k vectors, the projector is I - W W' and the retraction is QR.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._methods.driver import Iterations
from rgdfast._methods.stochastic import Descent, Stochastic
from rgdfast._methods.walk import Trail, Walk, arrays_from

NOISE_AT_A_TIME = 1 << 14  # values


@dataclass(frozen=True)
class SampledAscent(Stochastic):
    """Oja's rule; or, if it projects the gradient onto the tangent space, Krasulina's."""

    average: bool | None
    projects: bool

    def walk(self, start: Array, unit: float, is_sparse: bool, segment_rows: int = 0) -> Walk:
        size, k = start.shape
        batch_size = self.batch_size or (1 if k == 1 or is_sparse else 16)
        return Walk(
            arrays_from(start),
            size,
            self.projects,
            self.step is None if self.average is None else self.average,
            self.step and self.step * unit,
            batch_size,
            Trail(max(segment_rows, 8 * batch_size, size // 64)),
        )

    def follower(self, start: Array, unit: float) -> Walk:
        return self.walk(start, unit, False)

    def _noise_source(self, walk: Walk, unit: float, rng: Any) -> Callable[[], Array] | None:
        return None

    def iterations(self, descent: Descent, start: Array) -> Iterations:
        run, is_sparse = descent.run, descent.supply.table.is_sparse
        walk = self.walk(start, descent.unit, is_sparse, descent.rows // 8)
        noise = self._noise_source(walk, descent.unit, run.rng)
        # A budget of one pass goes on steps alone; a larger one ends with a check.
        checks = int(descent.spare_rows(1) >= descent.rows)
        run.require(1 / descent.rows)
        while rows := min(descent.rows, descent.spare_rows(checks)):
            for draw in descent.take(rows, walk):
                walk.feed(draw, noise)
            found = walk.estimate(run)
            is_promising = found.residuals[: descent.k].max() <= 10 * run.tol
            if checks and (is_promising or not descent.spare_rows(checks)):
                found = descent.measured(found.vectors, descent.images(found.vectors))
            yield descent.iteration(found, walk)


@dataclass(frozen=True)
class NoisyDescent(SampledAscent):
    """Krasulina's step with added noise. Without a batch size, its gradient is exact."""

    noise: float | Callable[[Array], Any]

    @property
    def default_passes(self) -> int:
        return 20 if self.batch_size else 1000

    def _noise_source(self, walk: Walk, unit: float, rng: Any) -> Callable[[], Array] | None:
        noise, (size, k) = self.noise, walk.iterate.shape
        steps = math.ceil(NOISE_AT_A_TIME / (size * k)) if self.batch_size else 1

        def perturbations() -> Array:
            if not callable(noise):
                return _core.pad_columns(
                    rng.standard_normal((steps * k, size)) * (noise / unit), FLOAT64
                )
            given = np.asarray(noise(walk.iterate.copy()), FLOAT64)
            if given.shape not in ((size, k), (size,) * (k == 1)) or not np.isfinite(given).all():
                raise ValueError(f"noise must return finite values of shape ({size}, {k}).")
            return _core.pad_columns(given.reshape(size, k).T / unit, FLOAT64)

        return perturbations if noise else None

    def follower(self, start: Array, unit: float) -> Walk:
        raise ValueError(
            "RGD reads X many times. On a stream, use Krasulina: its step is the same."
        )

    def iterations(self, descent: Descent, start: Array) -> Iterations:
        if self.batch_size is not None:
            yield from super().iterations(descent, start)
            return
        run = descent.run
        walk = self.walk(start, descent.unit, False)
        walk.step, walk.averages = walk.step or 1.0, False
        noise, ascent = self._noise_source(walk, descent.unit, run.rng), walk.ascent()
        run.require(descent.operator.passes_to_apply())
        while True:
            images = descent.images(walk.iterate)
            pairs = descent.measured(walk.iterate, images)
            has_been_shaken = noise is None or len(run.history) > 0
            found = pairs._replace(is_settled=has_been_shaken)
            yield descent.iteration(found, walk, descent.operator.passes_to_apply())
            if noise is not None:
                images += noise()[:, : walk.size].T
            if self.step is None:  # (W'A W)^-1, by way of the Ritz pairs
                rotation = _core.matmul(walk.iterate.T, pairs.vectors)
                floored = np.maximum(pairs.values, 1e-12 * pairs.values[0] + 1e-300)
                images = _core.matmul(images, _core.matmul(rotation / floored, rotation.T))
            walk.arrays.G[:, : walk.size] = images.T
            ascent.step()
            descent.require_finite(walk)
