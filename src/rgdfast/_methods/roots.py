"""The rank of a positive semi-definite B, and an R for which B = R R'."""

import numpy as np

from rgdfast import _core
from rgdfast._caching import cached_property
from rgdfast._checks import EPS
from rgdfast._methods.whitening import INDEFINITE, whitening
from rgdfast._operators.matrices import Entries, SymmetricMatrix
from rgdfast._rounding import (
    ARITHMETIC,
    DEFINITE_RIDGE,
    INDEFINITE_FACTOR,
    PIVOT_SLACK,
)


def storage_noise(B: SymmetricMatrix) -> float:
    """With a unit diagonal, eigenvalues this far below the largest are zero."""
    return ARITHMETIC + EPS[B.stored_precision]


class Root:
    """Refuses a B that is indefinite. A sparse one's rank is only bounded, by its rows of zeros."""

    is_regular = True  # whether rows of zeros are the whole of its null space

    def __init__(self, B: SymmetricMatrix, pattern: _core.FactorPattern | None) -> None:
        self._B, self._matrix = B, B.explicit()
        if not B.is_sparse:
            self._W = whitening(self._matrix, storage_noise(B)).W
            self.rank = self._W.shape[1]
            self.is_regular = self.rank == np.count_nonzero(self._matrix.diagonal())
            return
        self._noise = max(storage_noise(B), DEFINITE_RIDGE)
        self._is_used = self._matrix.diagonal() > 0
        self.rank = int(self._is_used.sum())
        if (faults := ~self._is_used & (np.diff(self._matrix.indptr) > 0)).any():
            raise ValueError(f"{INDEFINITE}: diagonal entry {faults.argmax()} is not positive.")
        if not B.is_diagonal:
            self._pattern = pattern or _core.FactorPattern(self._matrix)
            # The factor is not kept: it is as large as A's, and seldom needed.
            self.is_regular = self._cholesky().least_pivot > PIVOT_SLACK * self._noise

    def _cholesky(self) -> _core.SparseCholesky:
        from scipy.sparse import diags_array

        for ridge in 0, DEFINITE_RIDGE, INDEFINITE_FACTOR * self._noise:
            matrix = self._matrix
            if ridge or self.rank < self._B.size:
                matrix = matrix + diags_array(np.where(self._is_used, ridge * matrix.diagonal(), 1))
            cholesky = _core.SparseCholesky(self._pattern, matrix)
            if cholesky.least_pivot > 0:
                return cholesky
        raise ValueError(f"{INDEFINITE}: its factorisation meets a negative pivot.")

    @cached_property
    def R(self) -> Entries:
        """It has no column for a row of zeros."""
        from scipy.sparse import csc_array

        if not self._B.is_sparse:
            return _core.matmul(self._matrix, self._W)
        if self._B.is_diagonal:
            return self._matrix.sqrt().tocsc()[:, self._is_used]
        values, rows, starts = self._cholesky().root()
        whole = csc_array((values, rows, starts), self._matrix.shape)
        return whole[:, self._is_used[rows[starts[:-1]]]]
