"""Windows over one series: sharing sums between neighbours, and keeping their components in step."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._problems.many import costs
from rgdfast._problems.many.batches import RUN, Batch
from rgdfast._problems.many.fits import Matrices
from rgdfast._runtime.costs import WORK_TO_LOAD, gram_bytes, lapack_work
from rgdfast._runtime.team import in_ranges

MOST_COLUMNS_TO_SLIDE = 200  # beyond them, starting from the last window beats decomposing its sums
GROUP_BYTES = 32 << 20  # the most that one thread holds in the sums of a group of windows


class Windows(NamedTuple):
    """Window i ends before row ``first + i * step``. It has `first` rows, unless it expands."""

    series: Array
    first: int
    step: int
    expands: bool

    @property
    def stops(self) -> Array:
        return np.arange(self.first, len(self.series) + 1, self.step)

    @property
    def last_rows(self) -> slice:
        return slice(self.first - 1, None, self.step)

    def views(self) -> Matrices:
        if self.expands:
            return [self.series[:stop] for stop in self.stops.tolist()]
        sliding = np.lib.stride_tricks.sliding_window_view(self.series, self.first, axis=0)
        return sliding[:: self.step].transpose(0, 2, 1)


def solve_windows(batch: Batch, windows: Windows) -> None:
    if windows.expands:
        _grow(batch, windows.stops)
        batch.solve_afresh(windows.stops, are_neighbours=True)
    else:
        if batch.size <= MOST_COLUMNS_TO_SLIDE and batch.suits_sums(windows.first):
            _slide(batch, windows)
            batch.solve_by_sums(windows.first)
        lengths = np.full(len(batch.ok), windows.first)
        batch.solve_afresh(lengths, are_neighbours=windows.step < windows.first)
    batch.solve_one_by_one()


def _slide(batch: Batch, windows: Windows) -> None:
    series, window, step, _ = windows
    # Each group pays for its core, and for a matrix of sums for each of its windows.
    fitting = 1 + GROUP_BYTES // (8 * batch.size**2)
    group = min(int(1.5 * math.sqrt(window / step)), (window - 1) // step, fitting)

    def slide(start: int, stop: int) -> None:
        kernel = _core.Windows(batch.answers, itemsize=FLOAT64.itemsize, across=batch.goes_across)
        kernel.slide(series, start, stop, window=window, step=step, group=group)

    if group > 1:
        work = costs.small_problem_work(2 * window / group + 4 * step, batch.size)
        batch.share_out(work, slide, multiple=group)


def _grow(batch: Batch, stops: Array) -> None:
    """By running sums, so that the time grows with the rows and not with their square."""
    size, k, rows = batch.size, batch.settings.k, int(stops[-1])
    decomposing, memory = lapack_work(size, k), 2 * gram_bytes(size)
    if rows < size or decomposing > costs.MOST_COMPILED_WORK or memory > batch.context.memory / 2:
        return
    steps = costs.warm_steps(decomposing, size, size, k)
    kernel = batch.weighted_kernels(_core.GrowingWindows, stops, most_rows=rows, most_steps=steps)
    # Each part sums the rows before it again, so it is made long enough to be worth that.
    catching_up = rows * costs.running_sums_work(size)
    work = decomposing + costs.small_problem_work(0, size) + catching_up / len(stops)
    part = RUN * math.ceil(catching_up / work / RUN)

    def grow(start: int, stop: int) -> None:
        for first in range(start, stop, part):
            kernel().solve(first, min(first + part, stop), RUN)

    batch.share_out(work, grow, multiple=part, memory=memory)


def follow_order(batch: Batch) -> None:
    """Gives each component the place of the one in the last good window that it is most like."""
    from scipy.optimize import linear_sum_assignment

    components, good = batch.components, np.flatnonzero(batch.ok).tolist()
    for last, index in itertools.pairwise(good):
        overlaps = _core.matmul(components[last], components[index].T)
        order = linear_sum_assignment(overlaps * overlaps, maximize=True)[1]
        components[index] = components[index, order]
        batch.variances[index] = batch.variances[index, order]


def follow_signs(batch: Batch) -> None:
    """Gives each component the sign that is nearest to the last good window's."""
    components, ok = batch.components, batch.ok
    good = components if ok.all() else components[ok]
    work, threads = 2 * WORK_TO_LOAD * components[0].size, batch.context.threads()
    turns = np.zeros(good[1:].shape[:2], bool)

    def compare(start: int, stop: int) -> None:
        overlaps = np.einsum("wkd,wkd->wk", good[start + 1 : stop + 1], good[start:stop])
        turns[start:stop] = overlaps < 0

    def flip(start: int, stop: int) -> None:
        components[start:stop] *= signs[start:stop, :, None]

    if len(turns):
        in_ranges(len(turns), work, compare, threads)
        signs = np.ones(components.shape[:2], components.dtype)
        signs[np.flatnonzero(ok)[1:]] = 1 - 2 * np.logical_xor.accumulate(turns, axis=0)
        in_ranges(len(components), work, flip, threads)
