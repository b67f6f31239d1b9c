"""The buffer in which a stream holds rows, whether they wait for a summary or are the summary."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._data.blocks import Block, Compressed, as_csr, to_dense
from rgdfast._data.table import Table
from rgdfast._data.views import View, densified

INDEX_BYTES = 4  # of a sparse value or row
FORGOTTEN = (
    1e-100  # a row with less than this of the greatest weight is dropped, before it underflows
)


class Rows(NamedTuple):
    pieces: tuple[Any, ...] = ()  # NumPy or SciPy arrays
    weights: tuple[Array | None, ...] = ()  # of each piece's rows
    length: int = 0  # rows in all
    # A piece of stand-ins holds them less its origin, since adding a large mean would round their
    # digits off. This ends at the last such piece.
    origins: tuple[Array | None, ...] = ()

    def with_piece(self, piece: Any, weights: Array | None) -> "Rows":
        length = self.length + piece.shape[0]
        return Rows((*self.pieces, piece), (*self.weights, weights), length, self.origins)

    def followed_by(self, other: "Rows") -> "Rows":
        origins = self.each_origin() + other.origins if other.origins else self.origins
        length = self.length + other.length
        return Rows(self.pieces + other.pieces, self.weights + other.weights, length, origins)

    def each_origin(self) -> tuple[Array | None, ...]:
        return self.origins + (None,) * (len(self.pieces) - len(self.origins))

    def given_weights(self) -> list[Array]:
        pairs = zip(self.pieces, self.weights, strict=True)
        return [np.ones(piece.shape[0]) if own is None else own for piece, own in pairs]

    @property
    def row_weights(self) -> Array | None:
        """None if no piece has any."""
        if all(own is None for own in self.weights):
            return None
        return np.concatenate(self.given_weights())

    def decayed(self, factor: float) -> "Rows":
        return self._replace(weights=tuple(own * factor for own in self.given_weights()))

    def stacked(self) -> Any:
        """As one array. The pieces must be all dense or all sparse."""
        if isinstance(self.pieces[0], np.ndarray):
            return np.concatenate(self.pieces)
        from scipy.sparse import vstack

        return vstack(self.pieces, format="csr")


NO_ROWS = Rows()


class Moved(View):
    """(X + offset) factors, in float64, a block at a time."""

    def __init__(self, base: Table, offset: Array, factors: Array | None = None) -> None:
        base = densified(base)
        super().__init__(base, base.schema._replace(dtype=FLOAT64), base.access)
        self._offset, self._factors = offset, factors

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        for block in map(to_dense, self.base.blocks(axis, start, stop, step)):
            own = np.s_[start : start + len(block), None] if axis else np.s_[:]
            moved = block + self._offset[own]
            if self._factors is not None:
                moved *= self._factors[own]
            yield moved
            start += len(block)

    def line_bytes(self, axis: int) -> float:
        return self.base.line_bytes(axis) + Table.line_bytes(self, axis)


def copy_of(table: Table) -> Any:
    """A NumPy or a SciPy array that shares nothing with the caller's."""
    block = table.read(0, 0, table.shape[0])
    return as_csr(block) if isinstance(block, Compressed) else np.array(to_dense(block))


def numbers_in(table: Table) -> int:
    """A sparse row takes room even when it is empty."""
    return table.stored + (table.shape[0] if table.is_sparse else 0)


def bytes_of(table: Table) -> int:
    return numbers_in(table) * (table.dtype.itemsize + (INDEX_BYTES if table.is_sparse else 0))
