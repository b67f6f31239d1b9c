"""Rows at either end of a table that sum up the others, such as Total, or Mean and SD."""

import re
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array

END_ROWS = 8  # the most that pandas' describe() or a spreadsheet adds
FEWEST_OTHERS = 3
MOST_DECIMALS = 12
BY_CHANCE = 1e-6  # a match that is less likely needs no label to bear it out
SUMMARY_LABEL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|all|mean|average|avg):?|", re.IGNORECASE
)


class Totals(NamedTuple):
    """Of each column's values that are present."""

    sums: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> "Totals":
        with np.errstate(all="ignore"):
            sums, counts = values.sum(axis=0), np.full(values.shape[1], len(values))
            if np.isnan(sums).any():
                is_present = ~np.isnan(values)
                sums, counts = values.sum(axis=0, where=is_present), is_present.sum(axis=0)
        return cls(sums, counts)

    def plus(self, other: "Totals", sign: int = 1) -> "Totals":
        with np.errstate(all="ignore"):
            return Totals(self.sums + sign * other.sums, self.counts + sign * other.counts)


def summary_rows(ends: Array, labels: list[str] | None, totals: Totals) -> slice | None:
    """Which of `ends`, the table's first and last rows in order, are a summary.

    They are the first row, or the last few, if one of them is the sum or mean of all the others.
    """
    count = len(ends)
    if count <= FEWEST_OTHERS:
        return None
    lengths = range(1, min(END_ROWS, count - FEWEST_OTHERS) + 1)
    groups = [*(slice(count - length, count) for length in lengths), slice(0, 1)]
    is_named = np.array([bool(SUMMARY_LABEL.fullmatch(label)) for label in labels or ["-"] * count])
    units = _last_digits(ends)
    for group in groups:
        others = totals.plus(Totals.of(ends[group]), -1)
        sample = np.delete(ends, group, axis=0)
        with np.errstate(all="ignore"):
            if _summarises(ends[group], units[group], is_named[group], others, sample):
                return group
    return None


def _last_digits(values: Array) -> Array:
    """The place of each value's last decimal: 0.01 for 2.25."""
    units = np.full(values.shape, 10.0**-MOST_DECIMALS)
    with np.errstate(all="ignore"):
        for decimals in reversed(range(MOST_DECIMALS)):
            units[np.round(values, decimals) == values] = 10.0**-decimals
    return units


def _summarises(rows: Array, units: Array, is_named: Array, others: Totals, sample: Array) -> bool:
    mean = others.sums / others.counts
    spread = np.fmax.reduce(sample) - np.fmin.reduce(sample)
    is_telling = ~np.isnan(rows) & (spread > 0)  # a constant column equals its mean in every row
    telling = is_telling.sum(axis=1)
    # The roundings of n terms add up to about sqrt(n) of them. Whole numbers have none.
    sum_units = np.where(units < 1, units * np.sqrt(others.counts), 0.5)
    beside_subtotals = others.sums / 2, sum_units
    for expected, allowed in (others.sums, sum_units), beside_subtotals, (mean, 0.51 * units):
        allowed = allowed + 1e-9 * abs(expected)
        is_match = is_telling & (abs(rows - expected) <= allowed)
        matches = is_match.sum(axis=1)
        # How likely an ordinary value is to come this near, in every column at once.
        odds = np.minimum(2 * allowed / np.fmax(spread, abs(expected - mean)), 1)
        chance = np.where(is_match, odds, 1).prod(axis=1)
        is_proven = (matches == telling) & (chance < BY_CHANCE)
        if (is_proven | (is_named & (2 * matches > telling) & (chance < 0.05))).any():
            return True
    return False
