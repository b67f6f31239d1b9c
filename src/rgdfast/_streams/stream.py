"""Batches of any size, collected until they are worth taking in."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from rgdfast._checks import Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.blocks import Compressed, as_csr
from rgdfast._sources.opening import open_source
from rgdfast._sources.source import BLOCK_BYTES, Source
from rgdfast._streams.summary import Summary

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

    def with_batch(self, source: Source, weights: Array | None) -> Self:
        count, resources = source.shape[0], source.resources
        if not count:
            return self
        row_bytes = source.dtype.itemsize * (source.stored / count + 1)
        room = min(self.summary.batch_rows(), max(256, int(2 * BLOCK_BYTES / row_bytes)))
        piece = (
            _copy_of(source)
            if 2 * count <= room and count <= source.block_lines(0) and not source.is_remote
            else None
        )
        if piece is None:
            return replace(
                self.flushed(resources)._absorbed(source, weights), rows=self.rows + count
            )
        stream = self
        if self.waiting and (type(piece), piece.dtype) != (
            type(self.waiting[0]),
            self.waiting[0].dtype,
        ):
            stream = self.flushed(resources)
        stream = replace(
            stream,
            rows=self.rows + count,
            waiting=(*stream.waiting, piece),
            weights=(*stream.weights, weights),
            waiting_rows=stream.waiting_rows + count,
            rounding=source.rounding,
        )
        is_full = stream.waiting_rows >= room or len(stream.waiting) >= MOST_WAITING
        return stream.flushed(resources) if is_full else stream

    def flushed(self, resources: Resources) -> Self:
        if not self.waiting:
            return self
        if isinstance(self.waiting[0], np.ndarray):
            source = open_source(np.concatenate(self.waiting), resources)
        else:
            from scipy.sparse import vstack

            source = open_source(vstack(self.waiting, format="csr"), resources)
        source.rounding, weights = self.rounding, None
        if any(own is not None for own in self.weights):
            pairs = zip(self.waiting, self.weights, strict=True)
            weights = np.concatenate(
                [np.ones(piece.shape[0]) if own is None else own for piece, own in pairs]
            )
        return replace(self._absorbed(source, weights), waiting=(), weights=(), waiting_rows=0)

    def _absorbed(self, source: Source, weights: Array | None) -> Self:
        summary, count = self.summary, source.shape[0]
        if self.forget is not None:
            summary = summary.decayed(self.forget**count)
            weights = self.forget ** np.arange(count - 1.0, -1, -1) * (
                1 if weights is None else weights
            )
        if weights is None or weights.any():
            summary = summary.absorbed(source, weights)
        return replace(self, summary=summary)

    def merged(self, other: Self, resources: Resources) -> Self:
        """As if the other's rows came after these."""
        summary = self.flushed(resources).summary
        if self.forget is not None:
            summary = summary.decayed(self.forget**other.rows)
        summary = summary.merged(other.flushed(resources).summary, resources)
        return type(self)(summary, self.forget, self.rows + other.rows)


def _copy_of(source: Source) -> Any:
    """The rows, to take in later; or None if they might be refused then."""
    block = source.read(0, 0, source.shape[0])
    piece: Any = as_csr(block) if isinstance(block, Compressed) else np.array(block)
    values = piece.data if source.is_sparse else piece
    return (
        piece
        if -1e100 < float(values.min(initial=0)) <= float(values.max(initial=0)) < 1e100
        else None
    )
