"""The rows themselves: the smallest exact summary while they are fewer than the columns."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._data.blocks import length, to_dense
from rgdfast._data.joined import Joined
from rgdfast._data.table import Table
from rgdfast._data.views import select, table_of
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._prepare.options import Options, as_frequencies
from rgdfast._problems.pca.problem import Problem
from rgdfast._problems.streams.factors import replace_by_stand_ins, shares_with
from rgdfast._problems.streams.moments import (
    Moments,
    centred,
    moments_of,
    no_moments,
    weighted_blocks,
)
from rgdfast._problems.streams.rows import (
    FORGOTTEN,
    NO_ROWS,
    Moved,
    Rows,
    bytes_of,
    copy_of,
    numbers_in,
)
from rgdfast._problems.streams.scatter import Scatter, rows_for_a_gram, scatter_bytes
from rgdfast._problems.streams.sketch import Sketch, least_sketch_bytes
from rgdfast._problems.streams.summary import PCASettings, Summary
from rgdfast._runtime.context import Context
from rgdfast._runtime.costs import gram_bytes
from rgdfast._runtime.limits import format_bytes

SHARE_OF_MEMORY = 0.5  # the rest is for solving, or for the summary that takes over


@dataclass(frozen=True)
class KeptRows(Summary):
    """It gives way to the scatter matrix once that is smaller, or to a sketch if neither fits."""

    settings: PCASettings | None  # None for CCA
    moments: Moments
    may_sketch: bool
    rows: Rows = NO_ROWS
    numbers: int = 0  # in all of the pieces
    size: int = 0  # in bytes

    name = "exact"

    @classmethod
    def like(cls, scatter: Scatter) -> Self:
        """Weighted rows with the same count, mean and covariance: the mean, plus and minus a root."""
        moments, root = replace(scatter.moments, rounding=scatter.spacing), scatter.square_root()
        root *= math.sqrt(len(root) / moments.weight)
        rows = moments.shift + np.vstack([root, -root])
        weights = np.full(len(rows), moments.count / len(rows))
        return cls(scatter.settings, moments, False)._holding(rows, weights, moments.origin)

    def _holding(self, piece: Any, weights: Array | None, origin: Array | None) -> Self:
        """With these rows, and no others, for its moments."""
        table, origins = table_of(piece), () if origin is None else (origin,)
        rows = Rows((piece,), (weights,), table.shape[0], origins)
        return replace(self, rows=rows, numbers=numbers_in(table), size=bytes_of(table))

    @property
    def columns(self) -> int:
        return len(self.moments.origin)

    @property
    def pivot(self) -> Array:
        """What the rows are best measured from."""
        return self.moments.origin if self.rows.origins else np.zeros(self.columns)

    def table(self, pivot: Array, columns: slice = slice(None)) -> Table:
        """All of the rows less `pivot`, read where they lie."""
        parts = []
        for piece, origin in zip(self.rows.pieces, self.rows.each_origin(), strict=True):
            part = table_of(piece if columns == slice(None) else piece[:, columns])
            offset = (-pivot if origin is None else origin - pivot)[columns]
            parts.append(Moved(part, offset) if offset.any() else part)
        table = parts[0] if len(parts) == 1 else Joined(parts, 0)
        return table.described(spacing=self._spacing_about(pivot)[columns])

    def _spacing_about(self, pivot: Array) -> Array:
        """The same rounding, relative to the columns' sizes once the pivot is taken off."""
        if not self.rows.origins:
            return self.moments.rounding
        before, after = self.moments.columns.size, self.moments.moved(-pivot).columns.size
        spacing = self.moments.rounding * before / np.where(after > 0, after, np.inf)
        return np.maximum(spacing, EPS[FLOAT64])

    def batch_rows(self, affordable: int) -> int:
        """Fewer than usual, since the rows that are kept may be about to fill their share."""
        return min(rows_for_a_gram(self.columns), affordable // 2)

    def _sketch_bytes(self) -> float:
        if self.settings is None or not self.may_sketch:
            return math.inf
        return least_sketch_bytes(self.settings.k, self.columns)

    def _sketch_fits(self, context: Context) -> bool:
        return self._sketch_bytes() <= context.memory

    def _holds(self, size: float, context: Context) -> bool:
        """Whether this many more bytes of rows leave room for what comes after them."""
        reserved = (1 - SHARE_OF_MEMORY) * context.memory
        if self._sketch_fits(context):
            reserved = max(reserved, self._sketch_bytes())
        return self.size + size + reserved <= context.memory

    def require_room(self, size: float, context: Context) -> None:
        needed = scatter_bytes(self.columns)
        if needed <= context.memory or self._holds(size, context) or self._sketch_fits(context):
            return
        if self.settings is None:
            advice = "solver='quotient' or 'ssgd' estimates one pair of shuffled rows in far less"
        elif self.may_sketch:
            advice = "ask for fewer components, which can be summarised in less"
        else:
            advice = "solver='auto' gives an approximate answer, with a bound on its error, in less"
        raise MemoryError(
            f"The rows so far fill the memory limit of {format_bytes(context.memory)}, and their "
            f"{self.columns} x {self.columns} scatter matrix needs {format_bytes(needed)}. "
            f"Raise memory; or {advice}."
        )

    def _successor(self, numbers: int, size: int, context: Context) -> Summary | None:
        """The empty summary that takes over, if so many more numbers and bytes call for one."""
        is_matrix_smaller = self.numbers + numbers >= self.columns**2
        is_full = not self._holds(size, context)
        if (is_matrix_smaller or is_full) and scatter_bytes(self.columns) <= context.memory:
            return Scatter.empty(self.settings, self.columns)
        if is_full and self.settings is not None and self._sketch_fits(context):
            return Sketch.widest(self.settings, self.columns, context)
        return None

    def absorbed(self, table: Table, weights: Array | None, context: Context) -> Summary:
        if larger := self._successor(numbers_in(table), bytes_of(table), context):
            return self.merged(larger, context).absorbed(table, weights, context)
        return self._keeping(table, weights, context)._without_forgotten(context.aside())

    def _keeping(
        self, table: Table, weights: Array | None, context: Context, origin: Array | None = None
    ) -> Self:
        kept = self
        for piece, own in weighted_blocks(table, weights, context):
            moments = moments_of(centred(piece, own, context.aside()))
            new = replace(self, moments=moments if origin is None else moments.moved(origin))
            kept = kept._followed_by(new._holding(copy_of(piece), own, origin))
        return kept

    def _emptied(self) -> Self:
        return type(self)(self.settings, no_moments(self.columns), self.may_sketch)

    def _without_forgotten(self, context: Context) -> Self:
        weights = self.rows.row_weights
        if weights is None:
            return self
        least = FORGOTTEN * weights.max()
        if np.count_nonzero(weights >= least) == np.count_nonzero(weights):
            return self
        kept, rows = self._emptied(), self.rows
        pieces = zip(rows.pieces, rows.given_weights(), rows.each_origin(), strict=True)
        for piece, own, origin in pieces:
            if len(chosen := np.flatnonzero(own >= least)):
                table = table_of(piece).described(spacing=self.moments.rounding)
                kept = kept._keeping(select(table, chosen), own[chosen], context, origin)
        return kept

    def without_rows(self, context: Context) -> Summary:
        """The scatter matrix, or as many stand-ins as there are rows, with their mean and scatter."""
        count, size = self.rows.length, self.columns
        if not self.moments.weight:
            return self._emptied()
        if count > size and scatter_bytes(size) <= context.memory:
            return self.merged(Scatter.empty(self.settings, size), context).without_rows(context)
        self._require_room_to_store(context)
        return self._stand_ins(context)

    def _require_room_to_store(self, context: Context) -> None:
        count, size = self.rows.length, self.columns
        needed: float = 8 * count * size + gram_bytes(count)
        if count > min(size, _core.LARGEST_EIGENPROBLEM):
            needed = scatter_bytes(size)
        if needed <= context.memory:
            return
        if self.settings is None:
            advice = "Fit CCA, which saves only the pairs"
        else:
            advice = "Fit PCA, which saves only the components, or stream with solver='history'"
        if needed < math.inf:
            advice += f"; or call set_params(memory={math.ceil(needed)}) first"
        raise MemoryError(
            f"A stream is stored as a dense factor of its rows' scatter, and for {count} x {size} "
            f"rows that does not fit the memory limit of {format_bytes(context.memory)}. {advice}."
        )

    def _stand_ins(self, context: Context) -> Self:
        moments, count, weights = self.moments, self.rows.length, self.rows.row_weights
        rows, table = np.empty((count, self.columns)), self.table(moments.origin)
        for first, block in context.aside().scan(
            table, lines=context.lines_in_a_block(8 * self.columns)
        ):
            rows[first : first + length(block)] = to_dense(block)
        rows -= moments.shift
        old = new = np.full(count, 1 / count)
        if count > 1:  # a lone row is its own mean
            if weights is not None:
                old, new = weights / weights.sum(), shares_with(moments.concentration, count)
            replace_by_stand_ins(rows, old, new, context)
        rows += moments.shift
        kept = replace(self, moments=replace(moments, rounding=moments.spacing_once_factored))
        own = None if weights is None else new * moments.weight
        return kept._holding(rows, own, moments.origin)

    def decayed(self, factor: float) -> Self:
        return replace(self, moments=self.moments.decayed(factor), rows=self.rows.decayed(factor))

    def merged(self, other: Summary, context: Context) -> Summary:
        if not self.moments.weight:
            return other
        other.require_room(self.size, context)
        if isinstance(other, KeptRows):
            if not (larger := other._successor(self.numbers, self.size, context)):
                return other._followed_by(self)._without_forgotten(context.aside())
            other = other.merged(larger, context)
        weights, context = self.rows.row_weights, context.aside()
        if not (self.rows.origins and isinstance(other, Scatter | Sketch)):
            return other.absorbed(self.table(np.zeros(self.columns)), weights, context)
        # A scatter is the same from any origin, so both are taken to where no digits are lost.
        both = other.moments.merged(self.moments)[0]
        other = replace(other, moments=other.moments.moved(-both.origin))
        other = other.absorbed(self.table(both.origin), weights, context)
        moments = replace(other.moments.moved(both.origin), rounding=both.rounding)
        return replace(other, moments=moments)

    def _followed_by(self, other: "KeptRows") -> Self:
        return replace(
            self,
            moments=self.moments.merged(other.moments)[0],
            rows=self.rows.followed_by(other.rows),
            numbers=self.numbers + other.numbers,
            size=self.size + other.size,
        )

    def answer(self, settings: PCASettings, rows: int, run: Run) -> Estimate:
        """`PCA`'s own, in shares of the trace."""
        weights = self.rows.row_weights
        if weights is not None:
            weights = as_frequencies(weights)
        options = Options(center=settings.center, scale=settings.scale, weights=weights)
        table = self.table(self.pivot if settings.center else np.zeros(self.columns))
        if settings.scale and self.rows.origins:  # with a mean added, they would blur the scales
            table = Moved(table, np.zeros(self.columns), self.moments.scales(True)[1])
            options = options._replace(scale=False)
        own = Run(run.context.aside(), run.precision, random_state=settings.seed)
        return Problem(None, table, options, settings.k, own).solve(settings.k)
