"""An array that is stored in chunks. Its dimensions after the first are flattened into columns."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._data.blocks import Block
from rgdfast._data.table import Table, in_steps, spans
from rgdfast._io.shard import SLIGHT_BYTES, dense_access, dense_schema
from rgdfast._runtime import costs

Opening: TypeAlias = Callable[[], AbstractContextManager[Any]]  # gives something to slice

LARGEST_STRIPE = 256 << 20  # bytes of whole chunks that are worth reading at once
STRIPE_SHARE = 1 / 4  # of the memory
QUICK_SHARE = 1 / 4  # of the largest stripe, up to which either axis will do


class Chunking(NamedTuple):
    shape: tuple[int, ...]
    dtype: Dtype
    chunks: tuple[int, ...] | None  # None if it is in one piece
    is_plain: bool  # whether part of a chunk can be read without the rest
    at_once: int = 1  # chunks that its library decodes together
    copies: int = 0  # of the lines that are asked for, which its library makes on the way


class ChunkedTable(Table):
    def __init__(self, opening: Opening, stored: Chunking, memory: int) -> None:
        self._opening, self._cell_shape, self._copies = opening, stored.shape[1:], stored.copies
        shape = (stored.shape[0], math.prod(self._cell_shape)) if self._cell_shape else stored.shape
        schema = dense_schema(shape, stored.dtype)
        chunks = (
            (1, shape[1]) if stored.chunks is None else _flat_chunks(stored.shape, stored.chunks)
        )
        line_bytes = [max(size, 1) * schema.dtype.itemsize for size in schema.shape[::-1]]
        stripes = [lines * size for lines, size in zip(chunks, line_bytes, strict=True)]
        largest = min(LARGEST_STRIPE, max(STRIPE_SHARE * memory, SLIGHT_BYTES)) / (
            1 + stored.copies
        )
        axis = int(stripes[0] > max(QUICK_SHARE * largest, stripes[1]))
        crosses = stripes[1 - axis] <= QUICK_SHARE * largest or stored.chunks is None

        # Whole chunks at a time, or each would be decompressed again and again.
        self._lines_together, buffer_bytes = [1, 1], 0
        if stored.chunks is not None and not stored.is_plain:
            fitting = (max(1, int(largest / size)) for size in line_bytes)
            self._lines_together = list(map(min, chunks, fitting))
            stripe = min(largest, max(stripes) if crosses else stripes[axis])
            chunk = math.prod(stored.chunks) * schema.dtype.itemsize
            # The last stripe is in use while the next is read, from chunks stored and decoded.
            buffer_bytes = int((2 + stored.copies) * stripe) + 2 * stored.at_once * chunk
        access = dense_access(
            schema,
            axis,
            costs.WORK_TO_READ_A_BYTE if stored.is_plain else costs.WORK_TO_DECODE_A_BYTE,
            crosses=crosses,
            starts=range(0, schema.shape[axis], max(chunks[axis], 1)),
            buffer_bytes=buffer_bytes,
        )
        super().__init__(schema, access)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        together = self._lines_together[axis]
        with self._opening() as array:
            for lines in spans(start, stop, max(together, step // together * together)):
                if axis:
                    stripe = self._columns(array, lines).T
                else:
                    stripe = np.asarray(array[lines]).reshape(-1, self.shape[1])
                yield from in_steps(stripe, step)

    def _columns(self, array: Any, columns: slice) -> Array:
        boxes = _boxes(self._cell_shape, columns.start, columns.stop)
        parts = [np.asarray(array[slice(None), *box]).reshape(self.shape[0], -1) for box in boxes]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def line_bytes(self, axis: int) -> float:
        return super().line_bytes(axis) * (1 + self._copies / 2)


def _flat_chunks(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[int, int]:
    """The fewest rows, and the fewest neighbouring columns, that take in whole chunks."""
    outer = next((place for place in range(1, len(shape)) if chunks[place] > 1), len(shape) - 1)
    return chunks[0], chunks[outer] * math.prod(shape[outer + 1 :])


def _boxes(shape: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[slice, ...]]:
    """Slices of an array of this shape that together are entries start..stop of it, flattened."""
    inner = math.prod(shape[1:])
    while start < stop:
        index, offset = divmod(start, inner)
        whole = 0 if offset else (stop - start) // inner
        if whole:
            yield (slice(index, index + whole),)
            start += whole * inner
        else:
            count = min(inner - offset, stop - start)
            for box in _boxes(shape[1:], offset, offset + count):
                yield slice(index, index + 1), *box
            start += count
