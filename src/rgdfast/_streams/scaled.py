"""SSGD or the running-quotient step over a stream of two views, side by side."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._operators.samples import RowRecipe
from rgdfast._sources.blocks import to_dense
from rgdfast._sources.opening import source_of_block
from rgdfast._sources.passes import Recipe
from rgdfast._sources.source import Source
from rgdfast._streams.moments import Moments, centred, moments_of, no_moments
from rgdfast._streams.summary import Summary
from rgdfast.solvers._canonical import Canonical
from rgdfast.solvers._driver import Pairs
from rgdfast.solvers._scaled_walk import ScaledWalk, start_walk
from rgdfast.solvers._walk import forked, joined


@dataclass(frozen=True)
class Scaled(Summary):
    moments: Moments
    walk: ScaledWalk
    split: int

    @classmethod
    def empty(cls, size: int, split: int, quotient: bool, seed: int) -> Self:
        start = np.random.default_rng(seed).standard_normal(size)
        return cls(
            no_moments(size), start_walk(start, split, np.ones(size), quotient, None, None), split
        )

    @property
    def name(self) -> str:  # type: ignore[override]
        return "quotient" if self.walk.quotient else "ssgd"

    def batch_rows(self) -> int:
        return 256

    def absorbed(self, source: Source, weights: Array | None) -> Self:
        moments = self.moments
        walk = forked(self.walk)
        for _, stored in source.scan(lines=source.lines_in_bytes(8 * source.shape[1])):
            block, was_idle = to_dense(stored), moments.scales(True)[1] == 0
            is_first = not moments.weight
            moments = moments.merged(moments_of(centred(source_of_block(block, source), None)))[0]
            scales, factors = moments.scales(True)
            # A column that has not varied yet has had no scale, so its entry is simply kept.
            walk.factors = np.where(was_idle | is_first, 1 / scales, walk.factors)
            walk.rescale(1 / scales)
            mean = moments.columns.mean
            first, second = (
                RowRecipe(Recipe(FLOAT64, mean[part], factors[part]), None).draw(block[:, part], 0)
                for part in (slice(self.split), slice(self.split, None))
            )
            walk.feed(first, second)
        if not _core.all_finite(walk.arrays.vectors):
            raise ValueError(f"{self.name} diverged: its iterate overflowed.")
        return replace(self, moments=moments, walk=walk)

    def canonical(self, scale: Array) -> Canonical:
        """The top pair, for columns divided by `scale`."""
        walk, split = self.walk, self.split
        whole, (value, _, residual) = joined(walk.settled()), walk.estimate()
        if not whole.steps:
            raise ValueError(f"solver={self.name!r} needs at least {2 * walk.batch_size} samples.")
        weights, covariances = whole.visited / whole.steps * (self.moments.scales(True)[1] > 0)
        # The two parts of an eigenvector have the same variance, so they share one factor.
        variance = float((weights * covariances).sum()) / 2
        gain = variance**-0.5 if variance > 0 else 0.0
        if value < 0:
            weights[split:], covariances[split:] = -weights[split:], -covariances[split:]
        values = np.array([min(abs(value), 1)])
        pairs = Pairs(values, (weights * scale * gain)[:, None], residual * values, False, True)
        return Canonical(pairs, (covariances / scale * gain)[:, None], None, None)
