"""A fitted model applied to rows: scores, reconstructions and distances."""

import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._sources import passes
from rgdfast._sources.blocks import to_dense
from rgdfast._sources.dense import ArraySource
from rgdfast._sources.faults import refuse_non_finite
from rgdfast._sources.passes import NotFinite, Offset, Recipe
from rgdfast._sources.source import Source, precision_for

FEW_ROWS = 8  # for which repacking the axes would cost more than the product
FLOAT32_RANGE = 1e5  # of variances, over which float32 keeps four digits of every score


class Projection(NamedTuple):
    """scores = ((x - mean) / scale) axes' gains, with missing values replaced by `fill`."""

    mean: Array
    scale: Array
    axes: Array  # k x d
    variances: Array
    gains: Array | None = None
    missing: float | None = None
    fill: Array | None = None
    names: Callable[[], Array] | None = None  # of the scores, for a file with a header
    is_delicate: bool = False  # whether the axes cancel, so that float32 will not do

    def scores(self, source: Source, out: Any = None) -> Any:
        """As an array; or in `out`, an array or a path; or, for a Dask array, lazily."""
        shape, dtype = (source.shape[0], len(self.axes)), precision_for(source.dtype)
        if isinstance(out, str | os.PathLike):
            from rgdfast._sources.files.writing import score_file

            with score_file(out, shape, dtype, source, self.names) as file:
                self._write_scores(source, file)
            return out
        if out is None and hasattr(source, "lazily"):
            weights = self._weights()
            recipe, offset = self._recipe(source, self._precision(source, weights))
            return source.lazily(
                passes.product_rule(source, recipe, weights, offset), shape[1], dtype, self.missing
            )
        if out is None:
            out = np.empty(shape, dtype)
        elif not (
            isinstance(out, np.ndarray)
            and out.flags.writeable
            and out.dtype.kind == "f"
            and out.shape == shape
        ):
            raise ValueError(f"out must be a path, or a writable float array of shape {shape}.")
        elif isinstance(source, ArraySource) and np.may_share_memory(source.array, out):
            raise ValueError("out must not overlap X.")
        elif source.paths and getattr(out, "filename", None):
            from rgdfast._sources.files.writing import refuse_overwriting

            refuse_overwriting(out.filename, source.paths)  # type: ignore[attr-defined]
        if isinstance(source, ArraySource) and len(out) <= FEW_ROWS and self.missing is None:
            model = self.mean, self.scale, self.axes, self.gains
            if _core.project_rows(source.array, *model, out):
                return out
        self._write_scores(source, out)
        return out

    def _weights(self) -> Array:
        weights = self.axes.T / self.scale[:, None]
        return weights if self.gains is None else weights * self.gains

    def _write_scores(self, source: Source, out: Any) -> None:
        weights = self._weights()
        for precision in dict.fromkeys([self._precision(source, weights), FLOAT64]):
            recipe, offset = self._recipe(source, precision)
            try:
                passes.times(source, recipe, weights, offset, out)
                return
            except NotFinite:
                refuse_non_finite(source, self.missing)
        raise ValueError(f"The scores of {source.label} are too large for float64.")

    def _precision(self, source: Source, weights: Array) -> Dtype:
        if self.is_delicate or precision_for(source.dtype) == FLOAT64:
            return FLOAT64
        if not 1e-30 < np.abs(weights).max() < 1e30:
            return FLOAT64
        largest = self.variances[0]
        if source.is_sparse:  # the mean comes off after the product
            largest += np.square(self.mean / self.scale).sum()
        smallest = self.variances[self.variances > 0].min(initial=math.inf)
        return FLOAT32 if largest < FLOAT32_RANGE * smallest else FLOAT64

    def _recipe(self, source: Source, precision: Dtype) -> tuple[Recipe, Offset]:
        pivot = None if source.is_sparse else self.mean.astype(precision)
        taken = 0 if pivot is None else pivot
        recipe = Recipe(precision, pivot)
        if self.missing is not None and self.fill is not None:
            fill = (self.fill - taken).astype(precision)
            recipe = recipe._replace(fill=fill, missing=self.missing)
        return recipe, Offset(None, self.mean - taken)

    def reconstruct(self, scores: Source) -> Array:
        weights = self.axes * self.scale
        if self.gains is not None:
            weights *= np.sqrt(self.variances)[:, None]
        try:
            rows = passes.times(scores, Recipe(precision_for(scores.dtype)), weights, None)
        except NotFinite:
            refuse_non_finite(scores, None)
            raise ValueError(f"The reconstruction is too large for {scores.dtype}.") from None
        rows += self.mean
        return rows

    def distances(self, source: Source, variances: Array) -> tuple[Array, Array]:
        """Each row's squared scores over `variances`, summed; and its squared residual."""
        along, across = np.empty((2, source.shape[0]))
        axes = self.axes.astype(FLOAT64)
        for first, block in source.scan(lines=source.lines_in_bytes(32 * source.shape[1])):
            rows = to_dense(block).astype(FLOAT64)
            if self.missing is not None and self.fill is not None:
                absent = np.isnan(rows) if math.isnan(self.missing) else rows == self.missing
                rows = np.where(absent, self.fill, rows)
            if not np.isfinite(rows).all():
                refuse_non_finite(source, self.missing)
            rows = (rows - self.mean) / self.scale
            scores = _core.matmul(rows, axes.T)
            rows -= _core.matmul(scores, axes)
            along[first : first + len(rows)] = (scores * scores / variances).sum(axis=1)
            across[first : first + len(rows)] = (rows * rows).sum(axis=1)
        return along, across
