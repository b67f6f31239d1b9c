"""The inexact Riemannian stochastic recursive gradient method (Chen, Xu and Li, 2022)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._linalg import norms
from rgdfast._operators.samples import Draw
from rgdfast.solvers._driver import Pairs
from rgdfast.solvers._stochastic import Descent, Stochastic
from rgdfast.solvers._walk import PENDING, ROW_SQUARES, Trail, Walk, arrays_from, ritz_pairs

STEP_GAIN = 0.5


@dataclass(frozen=True)
class IRSRG(Stochastic):
    """Epochs of one large gradient v, then many steps that update it from a few rows each.

    Each step is w <- unit(w + step (I - w w') v), after v += mean(a a' (w - previous w)).

    Parameters
    ----------
    step : float, optional
        A constant step. The default is about 1 / sqrt(trace(A) x largest eigenvalue), which is
        longer than the paper's 1 / trace(A), and is halved if an epoch loses ground.
    batch_size, inner_steps : int, optional
        Rows in a step, and steps in an epoch. The paper takes the square root of n for each, and
        so does the default, but it takes fewer while the outer batch is small.
    outer_batch : int
        Rows in the first large gradient. Once there are n or more it is exact, which is RSRG.
    growth : float, optional
        What multiplies the outer batch after each epoch: by default 10, or 2 on a stream.
    sampling : "shuffle", "replacement" or "order"
    """

    step: float | None = None
    batch_size: int | None = None
    inner_steps: int | None = None
    outer_batch: int = 100
    growth: float | None = None
    sampling: str = "shuffle"

    _default_passes = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.integer("outer_batch", self.outer_batch)
        if self.inner_steps is not None:
            _checks.integer("inner_steps", self.inner_steps)
        if self.growth is not None and _checks.number("growth", self.growth) < 1:
            raise ValueError(f"growth must be at least 1, not {self.growth!r}.")

    def _follower(self, start: Array, unit: float, rng: Any) -> "Epochs":
        return Epochs(self, start, unit, None)

    def _descend(self, descent: Descent, start: Array) -> Pairs:
        epochs = Epochs(self, start, descent.unit, descent.rows)
        walk, best = epochs.walk, -math.inf
        checks = int(descent.spare_rows(1) >= descent.rows)
        while True:
            is_exact = epochs.outer_batch >= descent.rows
            is_last = checks and descent.spare_rows(checks) < min(epochs.outer_batch, descent.rows)
            if descent.affords_check() and (is_exact or is_last):
                images = descent.images(walk.iterate)
                pairs = descent.judge(walk.iterate, images)
                descent.record(pairs, walk)
                if pairs.converged or descent.spare_rows(checks) < epochs.batch_size:
                    return pairs
                if pairs.values.sum() < best * (1 - 1e-12):
                    epochs.caution *= 2
                best = pairs.values.sum()
                epochs.begin_steps(images, descent.share)
            elif not is_exact and descent.spare_rows(checks) >= epochs.outer_batch:
                for draw in descent.take(epochs.outer_batch, walk):
                    epochs.feed(draw)
                descent.record(epochs.estimate(None), walk)
            elif epochs.images is None:
                descent.run.require(min(1, epochs.outer_batch / descent.rows))
            else:
                return epochs.estimate(None)
            for draw in descent.take(min(epochs.rows_left, descent.spare_rows(checks)), walk):
                epochs.feed(draw)


class Epochs:
    """Takes rows as they come: an outer batch, then the inner steps, and again."""

    def __init__(self, settings: IRSRG, start: Array, unit: float, rows: int | None) -> None:
        self.settings, self.unit, self.rows = settings, unit, rows
        self.walk = Walk(arrays_from(start), len(start), True, False, None, 1, Trail(1))
        self.outer_size = float(settings.outer_batch)
        self.rows_left, self.is_outer = self.outer_batch, True
        self.images: Array | None = None
        self.caution = 1.0

    @property
    def iterate(self) -> Array:
        return self.walk.iterate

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
        return self.settings.inner_steps or self._default_size

    def feed(self, draw: Draw) -> None:
        arrays = self.walk.arrays
        while len(draw.order):
            piece, draw = draw.split(self.rows_left)
            batch = self.outer_batch if self.is_outer else self.batch_size
            inner = not self.is_outer
            self.walk.ascent().accumulate(piece.sampler(batch > 1), batch, inner, inner)
            self.rows_left -= len(piece.order)
            if self.rows_left:
                return
            if self.is_outer:
                trace, arrays.counters[ROW_SQUARES] = arrays.counters[ROW_SQUARES] / batch, 0
                self.begin_steps(arrays.G[:, : self.walk.size].T.copy(), trace)
            else:
                self.images = arrays.G[:, : self.walk.size].T.copy()
                arrays.G[:] = 0
                growth = self.settings.growth or (10 if self.rows else 2)
                self.outer_size = min(self.outer_size * growth, 1e18)
                self.rows_left, self.is_outer = self.outer_batch, True

    def begin_steps(self, images: Array, trace: float) -> None:
        """Starts the inner steps from A W, or an estimate of it."""
        walk, given = self.walk, self.settings.step
        if given is not None:
            walk.step = given * self.unit
        else:
            # At a random start, |A w| says nothing of the largest eigenvalue.
            largest = trace if self.images is None else float(norms(images).max())
            # The recursion's noise grows as step^2 trace largest steps / batch.
            noise = math.sqrt(trace * largest * self.inner_steps / self.batch_size) / STEP_GAIN
            walk.step = 1 / (self.caution * max(min(noise, trace), largest, noise / 4, 1e-300))
        self.images = images
        walk.arrays.G[:, : walk.size] = images.T
        walk.arrays.counters[PENDING] = 0
        walk.ascent().step()
        self.rows_left, self.is_outer = self.inner_steps * self.batch_size, False

    def estimate(self, rng: Any) -> Pairs:
        """From the recursion's own v, which has its noise in it."""
        W = self.walk.iterate
        if self.images is None:
            raise ValueError(f"IRSRG needs at least outer_batch={self.outer_batch} rows.")
        images = self.images if self.is_outer else self.walk.arrays.G[:, : len(W)].T
        values, vectors, errors = ritz_pairs(W, images)
        if self.outer_batch < (self.rows or math.inf):  # the outer batch's own sampling error
            errors = np.hypot(errors, np.abs(values) / math.sqrt(self.outer_batch))
        return Pairs(values, vectors, errors, converged=False, estimated=True)
