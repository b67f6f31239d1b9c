"""One file's matrix. A shard holds no open file, so it can be kept, and sent to a worker."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._sources.blocks import Block, Compressed, without_repeats
from rgdfast._sources.source import Source

PLAIN_READ = 40  # multiply-adds that a byte costs to fetch, from a fast disk
DECODED_READ = 150  # and to decompress or decode


class Shard(ABC):
    shape: tuple[int, int]
    dtype: Dtype
    grain = 0  # the axis along which it is stored
    crosses = False  # whether `blocks` also takes the other axis
    is_sparse = False
    byte_work: float = PLAIN_READ
    starts: Sequence[int] | None = (
        None  # the only lines, if any, at which reading can start at once
    )
    names: Array | None = None
    rounding: Array | None = None
    missing: float | None = None
    left_out: tuple[str, ...] = ()  # the columns that are not analysed

    def __init__(self, path: str) -> None:
        self.path = path

    @property
    def stored(self) -> int:
        return self.shape[0] * self.shape[1]

    @abstractmethod
    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        """Lines start..stop, at most `step` at a time."""

    def row_labels(self) -> tuple[str, Array] | None:
        """The name and the text of a column that identifies the rows."""
        return None

    def identity(self, axis: int) -> object:
        """What shards have to share along the axis that they are not joined on."""
        return self.shape[axis], None if self.names is None or not axis else tuple(self.names)


def spans(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


class LoadedShard(Shard):
    """A format that has to be parsed whole."""

    crosses, byte_work = True, 0

    def __init__(self, path: str, source: Source) -> None:
        super().__init__(path)
        self.source, self.shape, self.dtype = source, source.shape, source.dtype
        self.is_sparse, self.grain = source.is_sparse, source.grain or 0
        self.labels: tuple[str, Array] | None = None

    @property
    def stored(self) -> int:
        return self.source.stored

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        return (block for _, block in self.source.blocks(axis, start, stop, step))

    def row_labels(self) -> tuple[str, Array] | None:
        return self.labels


class SparseShard(Shard):
    """CSR or CSC, stored as three arrays."""

    is_sparse = True

    def describe(self, shape: Any, dtype: Dtype, layout: str, indptr: Any, stored: int) -> None:
        self.shape = (int(shape[0]), int(shape[1]))
        self.dtype = dtype
        self.grain = int(layout == "csc")
        self._indptr = np.asarray(indptr).astype(np.int64)
        ends = self._indptr
        if (
            len(ends) != self.shape[self.grain] + 1
            or ends[0]
            or ends[-1] > stored
            or (np.diff(ends) < 0).any()
        ):
            raise ValueError("its indptr is damaged")

    @property
    def stored(self) -> int:
        return int(self._indptr[-1])

    @abstractmethod
    def arrays(self) -> AbstractContextManager[tuple[Any, Any]]:
        """The values and the indices, open for slicing in order."""

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        with self.arrays() as (values, indices):
            for lines in spans(start, stop, step):
                indptr = self._indptr[lines.start : lines.stop + 1]
                entries = slice(int(indptr[0]), int(indptr[-1]))
                places = indices[entries]
                if places.dtype not in (np.int32, np.int64) and places.dtype.kind in "iu":
                    places = places.astype(np.int64)
                block = Compressed(
                    values[entries], places, indptr - indptr[0], self.shape[1 - axis]
                )
                _, repeats = _core.check_compressed(block, lines.start, ("row", "column")[axis])
                yield without_repeats(block) if repeats else block


def signature(path: str) -> object:
    """Changes when a file, or any file in a folder, does."""
    if os.path.isdir(path):
        return [
            (entry.name, signature(entry.path))
            for entry in sorted(os.scandir(path), key=lambda e: e.name)
        ]
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def check_matrix(shape: tuple[int, ...], dtype: Dtype) -> tuple[int, int]:
    if dtype.kind not in "biuf":
        held = "Python objects, which are never unpickled" if dtype.hasobject else f"{dtype} values"
        raise ValueError(f"it holds {held}, not real numbers")
    if len(shape) != 2:
        raise ValueError(f"it must have 2 dimensions, rows and columns, but has shape {shape}")
    return int(shape[0]), int(shape[1])


def common_dtype(dtypes: Sequence[Dtype]) -> Dtype:
    return np.result_type(*set(dtypes)) if dtypes else FLOAT64
