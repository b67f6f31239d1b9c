"""Rows at either end of a table that sum up the others, such as Total, or Mean and SD."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._io.text.rows import Rows, Totals, as_list

END_ROWS = 8  # the most that pandas' describe() or a spreadsheet adds
FEWEST_OTHERS = 3
POWERS_OF_TEN = 10.0 ** np.arange(13)  # for each number of decimals that is told apart
BY_CHANCE = 1e-6  # a match that is less likely needs no label to bear it out
BY_CHANCE_IF_NAMED = 0.05
HALF_A_DIGIT = 0.51  # how far rounding moves a mean, in its last digit, with a little to spare
SUMMING_ERROR = 1e-9  # relative, of ours and of whatever wrote the file
# A few columns rule out most rows. The rest are taken in blocks, to bound the memory.
FIRST_COLUMNS, COLUMNS_AT_ONCE = 4, 1000
SUMMARY_LABEL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|all|mean|average|avg):?|", re.IGNORECASE
)


class Ends:
    """The first and last rows of a table, and its totals, from its blocks in order."""

    def __init__(self, columns: int) -> None:
        self.totals = Totals(np.zeros(columns), np.zeros(columns, int))
        self.values = np.empty((0, columns))
        self.labels: list[str] = []  # if the rows have any
        self.skipped_line: int | None = None
        self._places: list[tuple[Callable[[int], int], int]] = []

    def add(self, rows: Rows) -> None:
        self.skipped_line = self.skipped_line or rows.skipped_line
        with np.errstate(all="ignore"):
            self.totals = Totals(*map(np.add, self.totals, rows.totals))
        count = len(rows.values)
        first, last = slice(END_ROWS), slice(max(END_ROWS, count - END_ROWS), None)
        values = np.concatenate([self.values, rows.values[first], rows.values[last]])
        for part in first, last:
            self._places += [(rows.line_of, row) for row in range(count)[part]]
            self.labels += as_list(rows.texts[0][part]) if rows.texts else []
        between = slice(END_ROWS, -END_ROWS)
        self.values = np.delete(values, between, axis=0)
        del self._places[between], self.labels[between]

    def line(self, row: int) -> int:
        line_of, place = self._places[row]
        return line_of(place)

    def summary(self) -> slice | None:
        """The first row, or the last few, if one of them is the sum or mean of all the others."""
        count, width = self.values.shape
        if count <= FEWEST_OTHERS:
            return None
        groups = _groups(count)
        labels = self.labels or ["-"] * count
        is_named = np.array([bool(SUMMARY_LABEL.fullmatch(label)) for label in labels])[groups.row]
        matches, telling, chance = np.zeros(()), np.zeros(()), np.ones(())
        cuts = [0, *range(FIRST_COLUMNS, width, COLUMNS_AT_ONCE), width]
        for block in itertools.starmap(slice, itertools.pairwise(cuts)):
            totals = Totals(self.totals.sums[block], self.totals.counts[block])
            with np.errstate(all="ignore"):
                is_match, is_telling, odds = _compared(self.values[:, block], totals, groups)
            matches, telling = matches + is_match.sum(axis=2), telling + is_telling.sum(axis=1)
            chance = chance * odds.prod(axis=2, where=is_match)
            if not (is_named | (matches == telling)).any():
                return None
        is_proven = (matches == telling) & (chance < BY_CHANCE)
        is_borne_out = is_named & (2 * matches > telling) & (chance < BY_CHANCE_IF_NAMED)
        found = groups.group[(is_proven | is_borne_out).any(axis=0)]
        return groups.slices[found[0]] if len(found) else None


class _Groups(NamedTuple):
    """The runs of end rows that could be a summary. Each row of each is a candidate."""

    slices: list[slice]
    has_row: Array  # (groups, rows, 1)
    group: Array  # of each candidate
    row: Array


@functools.cache
def _groups(count: int) -> _Groups:
    lengths = range(1, min(END_ROWS, count - FEWEST_OTHERS) + 1)
    slices = [*(slice(count - length, count) for length in lengths), slice(0, 1)]
    has_row = np.array([[own.start <= row < own.stop for row in range(count)] for own in slices])
    return _Groups(slices, has_row[:, :, None], *np.nonzero(has_row))


def _compared(ends: Array, totals: Totals, groups: _Groups) -> tuple[Array, Array, Array]:
    """Each candidate against the sum, half the sum (beside subtotals) and the mean of the others.

    Gives where it matches, (3, candidates, columns); where that tells anything; and how likely an
    ordinary value is to come as near.
    """
    is_own = groups.has_row & ~np.isnan(ends)
    sums = (totals.sums - np.where(is_own, ends, 0).sum(axis=1))[groups.group]
    counts = (totals.counts - is_own.sum(axis=1))[groups.group]
    others = np.where(groups.has_row, np.nan, ends)
    spread = (np.fmax.reduce(others, axis=1) - np.fmin.reduce(others, axis=1))[groups.group]
    rows, units, mean = ends[groups.row], _last_digits(ends)[groups.row], sums / counts

    is_telling = ~np.isnan(rows) & (spread > 0)  # a constant column equals its mean in every row
    # The roundings of n terms add up to about sqrt(n) of them. Whole numbers have none.
    sum_units = np.where(units < 1, units * np.sqrt(counts), 0.5)
    expected = np.array([sums, sums / 2, mean])
    allowed = np.array([sum_units, sum_units, HALF_A_DIGIT * units]) + SUMMING_ERROR * abs(expected)
    odds = np.minimum(2 * allowed / np.fmax(spread, abs(expected - mean)), 1)
    return is_telling & (abs(rows - expected) <= allowed), is_telling, odds


def _last_digits(values: Array) -> Array:
    """The place of each value's last decimal: 0.01 for 2.25."""
    values = values[:, :, None]
    is_exact = np.rint(values * POWERS_OF_TEN) / POWERS_OF_TEN == values
    is_exact[:, :, -1] = True
    return 1 / POWERS_OF_TEN[is_exact.argmax(axis=2)]
