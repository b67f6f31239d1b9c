"""Batches of any size, collected until they are worth taking in."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Compressed, as_csr
from rgdfast._data.table import Table
from rgdfast._io.opening import open_table
from rgdfast._problems.streams.summary import Summary
from rgdfast._runtime.context import Context
from rgdfast._runtime.limits import BLOCK_BYTES

S = TypeVar("S", bound=Summary)
MOST_WAITING = 1024  # batches


@dataclass(frozen=True)
class Stream(Generic[S]):
    summary: S
    forget: float | None
    rows: int = 0  # those still waiting included
    waiting: tuple[Any, ...] = ()  # copies, all dense or all sparse, of one dtype
    weights: tuple[Array | None, ...] = ()
    waiting_rows: int = 0
    rounding: Any = 0.0

    def with_batch(self, table: Table, weights: Array | None, context: Context) -> Self:
        count = table.shape[0]
        if not count:
            return self
        row_bytes = table.dtype.itemsize * (table.stored / count + 1)
        room = min(self.summary.batch_rows(), max(256, int(2 * BLOCK_BYTES / row_bytes)))
        piece = (
            _copy_of(table)
            if 2 * count <= room
            and count <= context.block_lines(table, 0)
            and not table.access.is_remote
            else None
        )
        if piece is None:
            return replace(
                self.flushed(context)._absorbed(table, weights, context), rows=self.rows + count
            )
        stream = self
        if self.waiting and (type(piece), piece.dtype) != (
            type(self.waiting[0]),
            self.waiting[0].dtype,
        ):
            stream = self.flushed(context)
        stream = replace(
            stream,
            rows=self.rows + count,
            waiting=(*stream.waiting, piece),
            weights=(*stream.weights, weights),
            waiting_rows=stream.waiting_rows + count,
            rounding=table.schema.spacing,
        )
        is_full = stream.waiting_rows >= room or len(stream.waiting) >= MOST_WAITING
        return stream.flushed(context) if is_full else stream

    def flushed(self, context: Context) -> Self:
        if not self.waiting:
            return self
        if isinstance(self.waiting[0], np.ndarray):
            table = open_table(np.concatenate(self.waiting), context)
        else:
            from scipy.sparse import vstack

            table = open_table(vstack(self.waiting, format="csr"), context)
        table, weights = table.described(spacing=self.rounding), None
        if any(own is not None for own in self.weights):
            pairs = zip(self.waiting, self.weights, strict=True)
            weights = np.concatenate(
                [np.ones(piece.shape[0]) if own is None else own for piece, own in pairs]
            )
        return replace(
            self._absorbed(table, weights, context), waiting=(), weights=(), waiting_rows=0
        )

    def _absorbed(self, table: Table, weights: Array | None, context: Context) -> Self:
        summary, count = self.summary, table.shape[0]
        if self.forget is not None:
            summary = summary.decayed(self.forget**count)
            weights = self.forget ** np.arange(count - 1.0, -1, -1) * (
                1 if weights is None else weights
            )
        if weights is None or weights.any():
            summary = summary.absorbed(table, weights, context)
        return replace(self, summary=summary)

    def merged(self, other: Self, context: Context) -> Self:
        """As if the other's rows came after these."""
        summary = self.flushed(context).summary
        if self.forget is not None:
            summary = summary.decayed(self.forget**other.rows)
        summary = summary.merged(other.flushed(context).summary, context)
        return type(self)(summary, self.forget, self.rows + other.rows)


def _copy_of(table: Table) -> Any:
    """The rows, to take in later; or None if they might be refused then."""
    block = table.read(0, 0, table.shape[0])
    piece: Any = as_csr(block) if isinstance(block, Compressed) else np.array(block)
    values = piece.data if table.is_sparse else piece
    return (
        piece
        if -1e100 < float(values.min(initial=0)) <= float(values.max(initial=0)) < 1e100
        else None
    )
