"""Batches of any size, collected until they are worth taking in."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._data.views import select, table_of
from rgdfast._passes.faults import refuse_non_finite
from rgdfast._problems.streams.rows import FORGOTTEN, NO_ROWS, Rows, bytes_of, copy_of
from rgdfast._problems.streams.summary import Summary
from rgdfast._runtime.context import Context

MOST_WAITING = 1024  # batches; then they are joined into one, so that adding another stays cheap
WAITING_BLOCKS = 2  # of memory, for rows that wait
# Below these, no square overflows. A batch that waits has been accepted, and cannot be refused later.
LARGEST_SAFE_VALUE = 1e100
LARGEST_SAFE_WEIGHT = 1e50

GAPS_IN_A_PART = (
    "Missing calls take the means of all the rows, which a stream of several batches does not know "
    "in time. Pass all of the files to fit at once, as a list or a glob. It reads them in blocks."
)


def aged(weights: Array | None, count: int, forget: float | None) -> Array | None:
    """The weights of a batch's rows, once the last of them has arrived."""
    if forget is None:
        return weights
    remembered = forget ** np.arange(count - 1.0, -1, -1)
    remembered[remembered < FORGOTTEN] = 0
    return remembered if weights is None else remembered * weights


@dataclass(frozen=True)
class Stream:
    summary: Summary
    forget: float | None
    rows: int = 0  # those still waiting included
    waiting: Rows = NO_ROWS  # all dense or all sparse, of one dtype
    rounding: float | Array = 0.0  # the coarsest relative spacing that they have arrived in
    reread: float = 0.0  # rows, counted once for each reading after the first
    has_gaps: bool = False  # whether missing calls took these rows' means, so no more can follow

    @property
    def passes(self) -> float:
        return 1 + self.reread / self.rows

    def with_batch(
        self, table: Table, weights: Array | None, has_gaps: bool, context: Context
    ) -> Self:
        """The context counts the reads of this batch, which `has_gaps` if any were filled."""
        if not table.shape[0]:
            return self
        if self.rows and (self.has_gaps or has_gaps):
            raise ValueError(GAPS_IN_A_PART)
        stream = self._with_rows(table, weights, context)
        return replace(stream, has_gaps=True) if has_gaps else stream

    def _with_rows(self, table: Table, weights: Array | None, context: Context) -> Self:
        count = table.shape[0]
        row_bytes = bytes_of(table) / count
        self.summary.require_room(row_bytes * (self.waiting.length + count), context)
        room = self.summary.batch_rows(int(WAITING_BLOCKS * context.block_bytes / row_bytes))
        if 2 * count <= room and not table.access.is_remote:
            piece = copy_of(table)
            context.count(1)
            if self._is_safe(piece, weights):
                stream = self._with_waiting(piece, weights, table.schema.spacing, context)
                return stream.flushed(context) if stream.waiting.length >= room else stream
        stream = self.flushed(context)._absorbed(table, weights, context)
        return replace(stream, rows=self.rows + count, reread=self._reread_after(count, context))

    def _reread_after(self, count: int, context: Context) -> float:
        return self.reread + max(context.passes - 1, 0) * count

    def _is_safe(self, piece: Any, weights: Array | None) -> bool:
        if weights is not None and weights.max() > LARGEST_SAFE_WEIGHT:
            return False
        if (
            not self.waiting.pieces
            and np.abs(self.summary.moments.origin).max() > LARGEST_SAFE_VALUE
        ):
            return False
        values = piece if isinstance(piece, np.ndarray) else piece.data
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        return -LARGEST_SAFE_VALUE < low <= high < LARGEST_SAFE_VALUE

    def _with_waiting(
        self, piece: Any, weights: Array | None, spacing: float | Array, context: Context
    ) -> Self:
        stream, count, pieces = self, piece.shape[0], self.waiting.pieces
        if pieces and _kind(piece) != _kind(pieces[0]):
            stream = self.flushed(context)
        elif len(pieces) >= MOST_WAITING:
            joined = NO_ROWS.with_piece(self.waiting.stacked(), self.waiting.row_weights)
            stream = replace(self, waiting=joined)
        return type(self)(  # `replace` would cost as much as copying a small batch does
            summary=stream.summary,
            forget=self.forget,
            rows=self.rows + count,
            waiting=stream.waiting.with_piece(piece, weights),
            rounding=np.maximum(stream.rounding, spacing) if stream.waiting.pieces else spacing,
            reread=self._reread_after(count, context),
        )

    def flushed(self, context: Context) -> Self:
        if not self.waiting.pieces:
            return self
        table = table_of(self.waiting.stacked()).described(spacing=self.rounding)
        stream = self._absorbed(table, self.waiting.row_weights, context.aside())
        return replace(stream, waiting=NO_ROWS)

    def _absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        summary, count = self.summary, table.shape[0]
        if self.forget is not None:
            summary = summary.decayed(self.forget**count)
        weights = aged(weights, count, self.forget)
        if weights is not None and table.is_sparse and not weights.all():
            # Their zeros would hide that a column is constant, and its variance would be rounding.
            refuse_non_finite(table, None, context)
            table, weights = select(table, np.flatnonzero(weights)), weights[weights > 0]
        if weights is None or weights.any():
            summary = summary.absorbed(table, weights, context)
        return replace(self, summary=summary)

    def merged(self, other: Self, context: Context) -> Self:
        """As if the other's rows came after these."""
        has_gaps = self.has_gaps or other.has_gaps
        if has_gaps and self.rows and other.rows:
            raise ValueError(GAPS_IN_A_PART)
        summary = self.flushed(context).summary
        if self.forget is not None:
            summary = summary.decayed(self.forget**other.rows)
        summary = summary.merged(other.flushed(context).summary, context)
        rows, reread = self.rows + other.rows, self.reread + other.reread
        return type(self)(summary, self.forget, rows, reread=reread, has_gaps=has_gaps)


def _kind(piece: Any) -> tuple[type, Any]:
    return type(piece), piece.dtype
