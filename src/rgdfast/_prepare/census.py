"""One pass for every row's size, and the moments of the normalised columns in each batch of rows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array, Dtype
from rgdfast._data.blocks import Block, Compressed, length, to_dense
from rgdfast._data.table import Table, precision_for
from rgdfast._data.views import ALL
from rgdfast._errors import InputError, Wording
from rgdfast._passes.faults import is_missing, refuse_non_finite
from rgdfast._prepare.options import Options
from rgdfast._prepare.row_factors import (
    factors_for,
    line_reader,
    require_sizes,
    sizes_of_rows,
    sizes_of_table,
)
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context
from rgdfast._runtime.tasks import numbered

UNLABELLED = "nan", "<NA>"  # how a missing label reads as text
# About 2,000 rows give the share of any set of columns to a few percent of itself.
SAMPLED_PARTS, SAMPLED_ROWS = 8, 256


class Census(NamedTuple):
    """Of rows at sum or length 1, if they are normalised. The last three are batches x columns.

    The last batch is that of the rows without a label.
    """

    sizes: Array  # of the raw rows, if they are normalised
    counts: Array  # the weight of the values that are not missing
    sums: Array
    squares: Array

    @property
    def shares(self) -> Array:
        """Each column's mean share of a row's sum."""
        sums = self.sums.sum(axis=0)
        return sums / (sums.sum() or 1)


class _Counting(NamedTuple):
    axis: int
    columns: int
    batches: Array  # a number for each row
    batch_count: int
    weights: Array
    normalize: str | float | None
    factors: Array | None  # if they are known before the pass
    log_base: float | None
    missing: float | None
    precision: Dtype
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return 8 * (len(self.batches) + 3 * self.batch_count * self.columns)

    def zeros(self) -> list[Array]:
        """The rows' sizes, sums beside squares, the weight of the gaps, and a count of faults."""
        moments = np.zeros((self.batch_count, 2 * self.columns))
        gaps = np.zeros((self.batch_count, self.columns))
        return [np.zeros(len(self.batches)), moments, gaps, np.zeros(1)]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        sizes, moments, gaps, faults = sums
        rows = ALL if self.axis else slice(first, first + length(block))
        if self.factors is None:
            assert self.normalize is not None
            sizes[rows] = sizes_of_rows(block, self.normalize, self.missing, self.precision)
            factors = np.nan_to_num(factors_for(sizes[rows], self.normalize))
        else:
            factors = self.factors[rows]
        missing = self.missing
        if self.log_base is not None:
            block = _unlogged(block, self.log_base, missing)
            missing = None if missing is None else np.nan
        reader, _ = line_reader(block, self.axis, missing, self.precision)
        weights, batches, column = self.weights[rows], self.batches[rows], first if self.axis else 0
        faults += _core.add_group_moments(reader, factors, weights, batches, column, moments, gaps)


def _unlogged(block: Block, base: float, missing: float | None) -> Block:
    if isinstance(block, Compressed):
        start, stop = block.indptr[0], block.indptr[-1]
        values = to_dense(_unlogged(block.values[start:stop], base, missing))
        return Compressed(values, block.indices[start:stop], block.indptr - start, block.width)
    logs = to_dense(block)
    with np.errstate(over="ignore"):
        values = np.expm1(np.multiply(logs, np.log(base), dtype=precision_for(logs.dtype)))
    return values if missing is None else np.where(is_missing(logs, missing), np.nan, values)


def take_census(
    table: Table,
    options: Options,
    context: Context,
    *,
    normalize: str | float | None,
    batch: str | None = None,
    log_base: float | None = None,
    may_sample: bool = False,
) -> Census:
    """A table that is stored by columns takes a second pass, since the sizes must come first.

    With `log_base`, the values are log(1 + x), and x is counted. A sample gives only `shares`.
    """
    (rows, columns), axis, missing = table.shape, table.access.axis or 0, options.missing
    batches, batch_count = _numbered_batches(table, batch)
    weights = np.ones(rows) if options.weights is None else np.ascontiguousarray(options.weights)
    unit = normalize if normalize is None or isinstance(normalize, str) else 1.0
    known_sizes, factors = None, np.ones(rows) if unit is None else None
    if unit is not None and axis == 1:
        known_sizes = sizes_of_table(table, unit, missing, context)
        factors = factors_for(known_sizes, unit)
    task = _Counting(
        axis=axis,
        columns=columns,
        batches=batches,
        batch_count=batch_count,
        weights=weights,
        normalize=unit,
        factors=factors,
        log_base=log_base,
        missing=missing,
        precision=precision_for(table.dtype),
        work_per_value=costs.transform_work(table.access, table.stored, log_base is not None),
    )
    if batch is not None:
        purpose = f"Measuring {columns:,} columns in {batch_count - 1:,} batches"
        context.require(2 * task.sums_bytes, purpose, f"Does {batch!r} name the batches?")

    if may_sample and axis == 0 and rows > SAMPLED_PARTS * SAMPLED_ROWS:
        sizes, moments, gaps, faults = _reduce_a_sample(table, task, context)
    else:
        sizes, moments, gaps, faults = context.reduce(table, axis, task)
    require_sizes(sizes, table, missing, context)
    if faults.any():
        refuse_non_finite(table, missing, context)
        raise InputError(f"{table.label} holds values too large to be logarithms of counts.")
    counts = np.bincount(batches, weights, batch_count)[:, None] - gaps
    sizes = sizes if known_sizes is None else known_sizes
    return Census(sizes, counts, moments[:, 0::2], moments[:, 1::2])


def _reduce_a_sample(table: Table, task: _Counting, context: Context) -> list[Array]:
    """On Dask, every chunk that is touched is computed whole, so the rows come from one place."""
    sums, step = task.zeros(), context.block_lines(table, 0)
    cuts = sorted(set(table.cuts(0, 1 if table.access.is_remote else SAMPLED_PARTS)))
    count = SAMPLED_PARTS * SAMPLED_ROWS // (len(cuts) - 1)
    for start, end in pairwise(cuts):
        for first, block in numbered(table.blocks(0, start, min(start + count, end), step), start):
            task.add(block, first, sums)
    return sums


def _numbered_batches(table: Table, batch: str | None) -> tuple[Array, int]:
    """Each row's batch, and their count with that of the rows without a label."""
    if batch is None:
        return np.zeros(table.shape[0], np.int32), 2
    labels = table.annotation(0, batch)
    if labels is None:
        cause = '{batch} must be "source" for several inputs, or a column of obs. {} has no {!r}.'
        raise InputError(Wording(cause, table.label, batch, batch=...), kind="setting")
    texts = list(map(str, labels.tolist()))
    names = sorted(set(texts).difference(UNLABELLED))
    numbers = {name: number for number, name in enumerate(names)}
    numbers |= dict.fromkeys(UNLABELLED, len(names))
    return np.fromiter(map(numbers.get, texts), np.int32, len(texts)), len(names) + 1
