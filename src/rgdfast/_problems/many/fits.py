"""The answers to many problems: put together from parts, and applied to rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rgdfast import _core
from rgdfast._checks import Array
from rgdfast._problems.many import costs
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import in_ranges

Matrices: TypeAlias = Array | list[Array]  # a stack, or a list


class Fits(NamedTuple):
    """Arrays with an entry for each problem. Beyond a problem's own count, components are zero."""

    components: Array
    variances: Array
    ratios: Array
    means: Array  # the columns' own, whether or not they are subtracted
    scales: Array
    codes: Array  # what marks a gap, if `has_gaps`
    counts: Array  # of components, and 0 for a problem that failed
    errors: Array  # text, or None
    center: bool
    has_gaps: bool

    def at(self, chosen: Array | slice) -> "Fits":
        return self._replace(**{name: getattr(self, name)[chosen] for name in ARRAYS})

    def scores(self, matrices: Matrices, context: Context, out: Matrices | None = None) -> Matrices:
        """Of one matrix of rows for each problem. A gap counts as its column's mean."""
        (count, k, size), precision = self.components.shape, self.components.dtype
        if out is None and isinstance(matrices, np.ndarray):
            out = np.empty((*matrices.shape[:2], k), precision)
        elif out is None:
            out = [np.empty((len(matrix), k), precision) for matrix in matrices]
        is_stack = isinstance(matrices, np.ndarray)
        rows = len(matrices[0]) if is_stack else sum(map(len, matrices)) / count
        sources = _core.Problems(matrices, size, self.codes if self.has_gaps else None)
        targets = _core.Problems(out, k)

        def project(start: int, stop: int) -> None:
            means = np.nan_to_num(self.means[start:stop])  # of a column that a window left out
            zeros = np.zeros(means.shape)
            centres, fills = (means, zeros) if self.center else (zeros, means)
            weights = self.components[start:stop] / self.scales[start:stop, None]
            sources.project(start, stop, centres, fills, weights.reshape(-1, size), targets)

        in_ranges(count, costs.scores_work(rows, size, k), project, context.threads())
        return out


BY_COMPONENT = "components", "variances", "ratios"
ARRAYS = (*BY_COMPONENT, "means", "scales", "codes", "counts", "errors")


def require_room(count: int, k: int, size: int, itemsize: int, context: Context) -> None:
    needed = count * size * (k * itemsize + 16)
    context.require(needed, f"The result for {count} problems", "Solve fewer at a time.")


def end_to_end(parts: Sequence[Fits]) -> Fits:
    """With room for the most components that any has."""
    if len(parts) == 1:
        return parts[0]
    k = max(part.variances.shape[1] for part in parts)
    parts = [_widened(part, k) for part in parts]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS
    }
    return parts[0]._replace(**joined)


def _widened(fits: Fits, k: int) -> Fits:
    count, own = fits.variances.shape
    if own == k:
        return fits
    wide: dict[str, Any] = {}
    for name in BY_COMPONENT:
        array = getattr(fits, name)
        wide[name] = np.zeros((count, k, *array.shape[2:]), array.dtype)
        wide[name][:, :own] = array
        wide[name][fits.counts == 0] = np.nan
    return fits._replace(**wide)
