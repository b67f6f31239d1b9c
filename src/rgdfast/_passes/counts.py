"""Passes that count cells: those that are not counts of alleles, and those that are not missing."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, length, to_dense
from rgdfast._data.table import Table
from rgdfast._data.variants import PLOIDY
from rgdfast._errors import InputError, Wording
from rgdfast._passes.faults import first_bad_cell, is_missing, values_of
from rgdfast._runtime import costs
from rgdfast._runtime.context import Context


def _is_outside(values: Array, missing: float | None) -> Array:
    is_outside = (values < 0) | (values > PLOIDY)
    return is_outside if missing is None else is_outside & ~is_missing(values, missing)


class _Outside(NamedTuple):
    missing: float | None
    work_per_value: float
    sums_bytes: int = 8

    def zeros(self) -> list[Array]:
        return [np.zeros(1)]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        values = values_of(block)
        # A block of an array is a view of any size, so its masks are made a piece at a time.
        for piece in np.array_split(values, 1 + values.size // costs.MASKED_VALUES):
            sums[0] += np.count_nonzero(_is_outside(piece, self.missing))


class _Present(NamedTuple):
    weights: Array
    missing: float
    features: int
    work_per_value: float

    @property
    def sums_bytes(self) -> int:
        return 8 * self.features

    def zeros(self) -> list[Array]:
        return [np.zeros(self.features)]

    def add(self, block: Block, first: int, sums: list[Array]) -> None:
        is_present = ~is_missing(to_dense(block), self.missing)
        sums[0] += np.einsum("i,ij->j", self.weights[first : first + length(block)], is_present)


def present_weights(table: Table, weights: Array, missing: float, context: Context) -> Array:
    """For each column, the weight of the rows that have a value."""
    task = _Present(weights, missing, table.shape[1], costs.WORK_TO_LOAD + table.access.read_work)
    return context.reduce(table, 0, task)[0]


def require_counts(
    table: Table, missing: float | None, context: Context, purpose: str = "Binomial scaling"
) -> None:
    """Takes a pass, unless the storage can hold nothing else."""
    if table.access.is_packed or table.dtype.kind == "b":
        return
    task = _Outside(missing, costs.WORK_TO_LOAD + table.access.read_work)
    if not context.reduce(table, table.access.axis or 0, task)[0].any():
        return
    if found := first_bad_cell(table, partial(_is_outside, missing=missing), context):
        value, place = found
        raise InputError(
            f"{purpose} is for counts from 0 to 2, but {place.label} holds {value:g} at {place}.",
            Wording("If that marks a missing value, pass {missing}.", missing=...),
            "setting",
            place,
        )
