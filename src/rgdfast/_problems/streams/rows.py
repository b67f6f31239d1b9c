"""The buffer in which a stream holds rows, whether they wait for a summary or are the summary."""

from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Compressed, as_csr, to_dense
from rgdfast._data.table import Table

INDEX_BYTES = 4  # of a sparse value or row
FORGOTTEN = (
    1e-100  # a row with less than this of the greatest weight is dropped, before it underflows
)


class Rows(NamedTuple):
    pieces: tuple[Any, ...] = ()  # NumPy or SciPy arrays
    weights: tuple[Array | None, ...] = ()  # of each piece's rows
    length: int = 0  # rows in all

    def with_piece(self, piece: Any, weights: Array | None) -> "Rows":
        return Rows((*self.pieces, piece), (*self.weights, weights), self.length + piece.shape[0])

    def _given_weights(self) -> list[Array]:
        pairs = zip(self.pieces, self.weights, strict=True)
        return [np.ones(piece.shape[0]) if own is None else own for piece, own in pairs]

    @property
    def row_weights(self) -> Array | None:
        """None if no piece has any."""
        if all(own is None for own in self.weights):
            return None
        return np.concatenate(self._given_weights())

    def decayed(self, factor: float) -> "Rows":
        return self._replace(weights=tuple(own * factor for own in self._given_weights()))

    def stacked(self) -> Any:
        """As one array. The pieces must be all dense or all sparse."""
        if isinstance(self.pieces[0], np.ndarray):
            return np.concatenate(self.pieces)
        from scipy.sparse import vstack

        return vstack(self.pieces, format="csr")


NO_ROWS = Rows()


def copy_of(table: Table) -> Any:
    """A NumPy or a SciPy array that shares nothing with the caller's."""
    block = table.read(0, 0, table.shape[0])
    return as_csr(block) if isinstance(block, Compressed) else np.array(to_dense(block))


def numbers_in(table: Table) -> int:
    """A sparse row takes room even when it is empty."""
    return table.stored + (table.shape[0] if table.is_sparse else 0)


def bytes_of(table: Table) -> int:
    return numbers_in(table) * (table.dtype.itemsize + (INDEX_BYTES if table.is_sparse else 0))
