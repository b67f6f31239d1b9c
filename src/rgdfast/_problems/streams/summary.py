"""What the summaries of a stream have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._prepare.options import Options
from rgdfast._prepare.rank import zero_loadings
from rgdfast._problems.pca.problem import Problem, as_answer
from rgdfast._problems.streams.moments import Moments, trace_of
from rgdfast._runtime.context import Context

FEWEST_IN_A_BATCH = 256  # rows, below which Python's own work counts


class PCASettings(NamedTuple):
    """What a summary has to be good for."""

    k: int
    center: bool
    scale: bool
    seed: int


class Summary(ABC):
    """Subclasses give `moments` and `name` as fields or as properties."""

    moments: Moments
    name: str

    def batch_rows(self, affordable: int) -> int:
        """How many rows are worth collecting before they are taken in, if so many cost little."""
        return FEWEST_IN_A_BATCH

    def require_room(self, size: float, context: Context) -> None:  # noqa: B027
        """Refuses this many more bytes of rows, if they could not be taken in."""

    @abstractmethod
    def absorbed(self, table: Table, weights: Array | None, context: Context) -> "Summary": ...

    def without_rows(self, context: Context) -> "Summary":
        """The same summary, in a form that may be stored: one that holds none of the rows."""
        return self

    def decayed(self, factor: float) -> "Summary":
        """With every row's weight multiplied by `factor`."""
        raise ValueError(f"solver={self.name!r} cannot forget. solver='exact' can.")

    def merged(self, other: "Summary", context: Context) -> "Summary":
        raise ValueError(f"solver={self.name!r} cannot merge. solver='exact' can.")


class PCASummary(Summary):
    @property
    def spacing(self) -> Array:
        """Each column's relative spacing, as if all of the rounding so far had been in storing it."""
        return self.moments.rounding

    @abstractmethod
    def eigenpairs(self, settings: PCASettings, run: Run) -> Estimate:
        """The scatter matrix's top k."""

    def answer(self, settings: PCASettings, rows: int, run: Run) -> Estimate:
        """The same in shares of the trace, cut off at the rank."""
        columns, factors = self.moments.columns, self.moments.scales(settings.scale)[1]
        rounding = self.moments.column_rounding(settings.center, factors, self.spacing, rows)
        trace = self.moments.trace(settings.center, factors) or 1
        found = as_answer(self.eigenpairs(settings, run).times(1 / trace), rounding, run.tol)
        vectors = found.vectors.copy()
        if len(constants := np.flatnonzero(columns.spread(settings.center) * factors == 0)):
            zero_loadings(vectors, constants, run.rng, run.context)
        return found._replace(vectors=vectors)


def pairs_of_rows(rows: Array, k: int, run: Run) -> Estimate:
    """The top k pairs of rows'rows, by `PCA`'s routes, with most of `tol` to spare."""
    problem = Problem(None, ArrayTable(rows), Options(center=False), k, run.inner(run.tol / 10))
    found = problem.solve(k)
    # Its advice would be about these rows, which are not the user's.
    return found.times(trace_of(problem.data))._replace(advice="")
