"""From raw values to the table that a fit solves: transformed, clipped, and held if it fits."""

import copy
from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import Array, Dtype, optional
from rgdfast._data.blocks import compress, length
from rgdfast._data.sparse import SparseTable, joined_lines
from rgdfast._data.table import RemoteTable, Table
from rgdfast._data.views import standing_for
from rgdfast._io.holding import fits_in_memory, held_if_costly
from rgdfast._prepare.options import Options
from rgdfast._prepare.standardised import Standardised
from rgdfast._prepare.transformed import CACHED_VALUES, Transformed, transformed
from rgdfast._prepare.transforms import Limits, Transforms
from rgdfast._runtime.context import Context


class Prepared(NamedTuple):
    table: Table
    options: Options  # what is left for the solver to do
    steps: Transforms  # that lead from the raw table to this one
    scale: Array | None = None  # if it is clipped: what its features were divided by

    def columns(self, mean: Array, scale: Array, fill: Array) -> tuple[Array, Array, Array]:
        """From those that the solver found, the means, scales and fills in the features' units."""
        limits = self.steps.limits
        if limits is None or self.scale is None:
            return mean, scale, fill
        return limits.pivot + mean * self.scale, self.scale, limits.fill

    def bounds(self, columns: int) -> Array | None:
        """2 x d: what each column is cut to."""
        if (limits := self.steps.limits) is None:
            return None
        lower = self.steps.widened(limits.lower, columns, -np.inf)
        return np.array([lower, self.steps.widened(limits.upper, columns, np.inf)])


def prepared(
    raw: Table,
    steps: Transforms,
    options: Options,
    clip: float | None,
    precision: Dtype,
    context: Context,
) -> Prepared:
    table = raw
    if not steps.is_identity:
        rows, features = steps.shape_after(raw)
        table = transformed(raw, steps, context, both_axes=features > rows)
        table = _held(table, steps, context)
        options = options._replace(missing=steps.missing_after)
    if clip is None:
        return Prepared(table, options, steps)
    data = Standardised(table, options, precision, context)
    require_samples(data)
    return _clipped(data, steps, clip)


def require_samples(data: Standardised) -> None:
    if data.count <= 1:
        raise ValueError("A variance needs more than 1 sample, but X has 1.")


def _clipped(data: Standardised, before: Transforms, clip: float) -> Prepared:
    """|x - centre| / scale <= clip, which for the stored values is a cut at two bounds."""
    columns, options, source, context = data.measure(), data.options, data.table, data.context
    bounds = data.centre + np.outer([-clip, clip], data.scale)
    ones = np.ones(data.features)
    factor = data.preprocess.times_factor(ones) if options.scale else ones  # 0 for a constant
    limits = Limits.about(data.centre, bounds, factor, source.is_sparse)._replace(fill=columns.mean)
    steps = Transforms(options.missing, limits=limits)
    table = transformed(source, steps, context)

    # Taking off the pivot leaves the rounding as large as it was, in smaller values.
    size_after = np.hypot(columns.mean_less(limits.pivot), columns.deviation)
    growth = np.divide(columns.size, size_after, out=ones.copy(), where=size_after > 0)
    table = table.described(spacing=table.schema.spacing * growth, missing=None)

    left = options._replace(scale=False, missing=None)
    return Prepared(_held(table, steps, context), left, before._replace(limits=limits), data.scale)


def _held(table: Table, steps: Transforms, context: Context) -> Table:
    """A transformed table in memory, if it fits and is worth keeping."""
    assert isinstance(table, Transformed)
    fits = fits_in_memory(table, context)
    if isinstance(table, RemoteTable):
        # Dense chunks stay on the workers, whose products outweigh the transforms that they repeat.
        is_worth_fetching = fits and table.is_sparse and not table.schema.paths
        return _fetched(table, context) if is_worth_fetching else table
    base = table.base
    if fits and steps.features is None and isinstance(base, SparseTable) and base.is_tidy:
        return _with_same_indices(table, base.matrix, context)
    only_scales_rows = not steps.log1p and steps.features is None and steps.limits is None
    if only_scales_rows and not table.is_sparse and table.stored > CACHED_VALUES:
        return table  # in cache, that takes about as long as reading a copy would
    return held_if_costly(table, context, is_costly=True)


def _fetched(table: RemoteTable, context: Context) -> Table:
    context.begin_pass(table, 0)
    pieces = [piece for piece, _, _ in table.pieces()]
    chunks = optional("dask", "dask").compute(*pieces, scheduler=table.scheduler)
    context.advance(table.shape[0])
    return standing_for(table, joined_lines([compress(chunk) for chunk in chunks], table.dtype))


class _NewValues(NamedTuple):
    """A task that writes each block's values where the matrix has its old ones."""

    values: Array
    indptr: Array
    work_per_value: float
    sums_bytes: int = 0

    def zeros(self) -> list[Array]:
        return []

    def add(self, block: Any, first: int, sums: list[Array]) -> None:
        self.values[self.indptr[first] : self.indptr[first + length(block)]] = block.values


def _with_same_indices(table: Table, matrix: Any, context: Context) -> Table:
    task = _NewValues(np.empty(table.stored, table.dtype), matrix.indptr, table.access.read_work)
    context.reduce(table, table.access.axis or 0, task)
    changed = copy.copy(matrix)
    changed.data = task.values
    return standing_for(table, changed)
