"""Oja's and Krasulina's rules, and noisy Riemannian gradient descent (Chen, Xu and Li, 2022).

The papers find one vector. For k vectors, the projector is I - W W' and the retraction is QR.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdfast import _checks, _core
from rgdfast._checks import FLOAT64, Array
from rgdfast.solvers._driver import Pairs
from rgdfast.solvers._stochastic import Descent, Stochastic
from rgdfast.solvers._walk import Trail, Walk, arrays_from

NOISE_AT_A_TIME = 1 << 14  # values


@dataclass(frozen=True)
class Oja(Stochastic):
    """w <- unit(w + step A~ w), where A~ comes from one row or a mini-batch (Oja, 1982).

    Parameters
    ----------
    step : float, optional
        A constant step. By default each vector takes 3 / (rms(gradient) t^0.67) at step t.
    batch_size : int, optional
        Rows in a step: by default 1, or 16 for several vectors on dense rows.
    sampling : "shuffle", "replacement" or "order"
    average : bool, optional
        Whether to return the mean of the later iterates. By default, only with the default step.
    """

    step: float | None = None
    batch_size: int | None = None
    sampling: str = "shuffle"
    average: bool | None = None

    _projects = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.average is not None:
            _checks.flag("average", self.average)

    def _walk(self, start: Array, unit: float, is_sparse: bool, segment_rows: int = 0) -> Walk:
        size, k = start.shape
        batch_size = self.batch_size or (1 if k == 1 or is_sparse else 16)
        return Walk(
            arrays_from(start),
            size,
            self._projects,
            self.step is None if self.average is None else self.average,
            self.step and self.step * unit,
            batch_size,
            Trail(max(segment_rows, 8 * batch_size, size // 64)),
        )

    def _follower(self, start: Array, unit: float, rng: Any) -> Any:
        return self._walk(start, unit, False)

    def _noise_source(self, walk: Walk, unit: float, rng: Any) -> Callable[[], Array] | None:
        return None

    def _descend(self, descent: Descent, start: Array) -> Pairs:
        run, is_sparse = descent.run, descent.supply.source.is_sparse
        walk = self._walk(start, descent.unit, is_sparse, descent.rows // 8)
        noise = self._noise_source(walk, descent.unit, run.rng)
        # A budget of one pass goes on steps alone; a larger one ends with a check.
        checks = int(descent.spare_rows(1) >= descent.rows)
        pairs = walk.estimate(run.rng)
        while rows := min(descent.rows, descent.spare_rows(checks)):
            for draw in descent.take(rows, walk):
                walk.feed(draw, noise)
            pairs = walk.estimate(run.rng)
            is_promising = pairs.residuals[: descent.k].max() <= 10 * run.tol
            if checks and (is_promising or not descent.spare_rows(checks)):
                pairs = descent.judge(pairs.vectors, descent.images(pairs.vectors))
            descent.record(pairs, walk)
            if pairs.converged:
                break
        return pairs


@dataclass(frozen=True)
class Krasulina(Oja):
    """w <- unit(w + step (I - w w') A~ w) (Krasulina, 1969). Its settings are `Oja`'s."""

    _projects = True


@dataclass(frozen=True)
class RGD(Oja):
    """Noisy Riemannian gradient descent: w <- unit(w + step (I - w w') (A w + e)).

    Parameters
    ----------
    step : float, optional
        A constant step. With the whole gradient, the default is (W'A W)^-1, which makes the rule
        subspace iteration. With mini-batches it is `Oja`'s.
    batch_size : int, optional
        Rows in a step: by default all of them, exactly.
    sampling, average
        As for `Oja`, and only for mini-batches.
    noise : float or callable
        The standard deviation of each entry of e; or a function of the d x k iterate that returns e.
    """

    noise: float | Callable[[Array], Any] = 0.0

    _projects = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.noise):
            _checks.number("noise", self.noise, zero=True)

    @property
    def _default_passes(self) -> int:  # type: ignore[override]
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

    def _follower(self, start: Array, unit: float, rng: Any) -> Any:
        raise ValueError(
            "RGD reads X many times. On a stream, use Krasulina: its step is the same."
        )

    def _descend(self, descent: Descent, start: Array) -> Pairs:
        if self.batch_size is not None:
            return super()._descend(descent, start)
        run = descent.run
        walk = self._walk(start, descent.unit, False)
        walk.step, walk.averages = walk.step or 1.0, False
        noise, ascent = self._noise_source(walk, descent.unit, run.rng), walk.ascent()
        run.require(descent.operator.passes_to_apply())
        while True:
            images = descent.images(walk.iterate)
            pairs = descent.judge(walk.iterate, images)
            descent.record(pairs, walk)
            is_shaken = noise is None or len(run.history) > 1
            if (pairs.converged and is_shaken) or not descent.affords_check():
                return pairs
            if noise is not None:
                images += noise()[:, : walk.size].T
            if self.step is None:  # (W'A W)^-1, by way of the Ritz pairs
                rotation = _core.matmul(walk.iterate.T, pairs.vectors)
                floored = np.maximum(pairs.values, 1e-12 * pairs.values[0] + 1e-300)
                images = _core.matmul(images, _core.matmul(rotation / floored, rotation.T))
            walk.arrays.G[:, : walk.size] = images.T
            ascent.step()
            descent.require_finite(walk)
