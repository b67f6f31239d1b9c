"""A per-sample walk over a stream, on rows centred and scaled by the running moments."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._operators.samples import RowRecipe, row_recipe
from rgdfast._runtime.resources import Resources
from rgdfast._sources.blocks import to_dense
from rgdfast._sources.opening import source_of_block
from rgdfast._sources.passes import Recipe
from rgdfast._sources.source import Source
from rgdfast._streams.moments import Moments, centred, moments_of, no_moments
from rgdfast._streams.summary import Aim, Summary
from rgdfast.solvers._driver import Pairs, Run
from rgdfast.solvers._oja import Oja
from rgdfast.solvers._walk import Walk, forked, starting_point


def running_rows(
    source: Source, moments: Moments, center: bool, factors: Array, weights: Array | None
) -> RowRecipe:
    root = None if weights is None else np.sqrt(weights)
    recipe = Recipe(FLOAT64, factor=None if (factors == 1).all() else factors, root=root)
    return row_recipe(source, recipe, moments.columns.mean * factors if center else None)


@dataclass(frozen=True)
class Online(Summary):
    aim: Aim
    moments: Moments
    walk: Walk
    rows: int = 0
    unit: float = 0.0  # a power of two near the first rows' size; 0 until they vary

    @classmethod
    def empty(cls, aim: Aim, size: int, solver: Oja, is_sparse: bool) -> Self:
        rng = np.random.default_rng(aim.seed)
        # Spare vectors even for one component: without them its intervals cover too seldom.
        start = starting_point(
            None, size, solver._width(max(aim.k, 1 + (solver.step is None)), size, None), rng
        )
        return cls(aim, no_moments(size), solver._walk(start, 1.0, is_sparse))

    @property
    def name(self) -> str:  # type: ignore[override]
        return "krasulina" if self.walk.projects else "oja"

    def batch_rows(self) -> int:
        return max(256, len(self.walk.arrays.W))

    def absorbed(self, source: Source, weights: Array | None) -> Self:
        moments, unit = self.moments, self.unit
        walk = forked(self.walk)
        for first, block in source.scan(
            lines=source.lines_in_bytes(8 * source.stored / source.shape[0])
        ):
            piece = source_of_block(block, source)
            own = None if weights is None else weights[first : first + piece.shape[0]]
            if own is None or own.any():
                moments = moments.merged(moments_of(centred(piece, own)))[0]
            factors = moments.scales(self.aim.scale)[1]
            if not unit:
                columns = moments.columns
                size = ((columns.deviation if self.aim.center else columns.size) * factors).max()
                unit = (
                    1.0 if walk.step or 1e-20 < size < 1e20 else size and 2.0 ** math.frexp(size)[1]
                )
            if (moments.columns.size > 1e3 * moments.columns.deviation)[moments.squares > 0].any():
                block = to_dense(block)  # centring sparse rows implicitly would cancel their digits
                piece = source_of_block(block, source)
            rows = running_rows(piece, moments, self.aim.center, factors / (unit or 1), own)
            walk.feed(rows.draw(block, 0))
        if not _core.all_finite(walk.arrays.W):
            raise ValueError(f"{self.name} diverged: its iterate overflowed. Use a smaller step.")
        return replace(
            self, moments=moments, walk=walk, rows=self.rows + source.shape[0], unit=unit
        )

    def eigenpairs(self, run: Run, resources: Resources) -> Pairs:
        pairs = self.walk.estimate(run.rng).first(self.aim.k)
        to_scatter = self.rows * self.unit**2
        return pairs._replace(values=pairs.values * to_scatter, errors=pairs.errors * to_scatter)
