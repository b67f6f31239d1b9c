"""Either end of the spectrum, or both, with the vectors in the precision that is returned."""

from collections.abc import Callable

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._methods.driver import Run
from rgdfast._methods.pencil_verdict import measured
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.pencil import MatrixPencil
from rgdfast._problems.eigh.routes import wanted_pairs


class Ends:
    def __init__(
        self,
        A: SymmetricMatrix,
        B: SymmetricMatrix | None,
        preconditioner: Callable[[Array], Array] | None,
        precision: Dtype,
        run: Run,
    ) -> None:
        self.A, self.B, self.preconditioner = A, B, preconditioner
        self.precision, self.run = precision, run

    def largest(self, k: int, start: Array | None) -> Estimate:
        return self._solved(MatrixPencil(self.A, self.B), k, start)

    def smallest(self, k: int, start: Array | None) -> Estimate:
        pencil = MatrixPencil(self.A.negated(), self.B)
        pencil.preconditioner = self.preconditioner
        pairs = self._solved(pencil, k, start)
        return pairs._replace(values=0 - pairs.values)

    def nearest(self, k: int, target: float) -> Estimate:
        return self._solved(MatrixPencil(self.A, self.B, target), k, None)

    def both(self, k: int, start: Array | None) -> Estimate:
        """Half from each end, in descending order. The top gets the odd one."""
        if k == 1:
            return self.largest(1, start)
        run, upper = self.run, (k + 1) // 2
        share = run.spare_passes / 2 if np.isfinite(run.max_passes) else 0
        run.reserved += share
        top = self.largest(upper, None if start is None else start[:, :upper])
        run.reserved -= share
        bottom = self.smallest(k - upper, None if start is None else start[:, upper:][:, ::-1])
        # Where the two ends meet in one cluster, one solve has to give all of its vectors.
        blur = 100 * (top.errors[-1] + bottom.errors + run.tol * np.abs(bottom.values))
        apart = int(np.cumprod(bottom.values < top.values[-1] - blur).sum())
        if apart < k - upper and is_converged(top, run.tol) and is_converged(bottom, run.tol):
            top = self.largest(k - apart, None)
            bottom = bottom.first(apart)
        return Estimate(
            np.r_[top.values, bottom.values[::-1]],
            np.hstack([top.vectors, bottom.vectors[:, ::-1]]),
            np.r_[top.errors, bottom.errors[::-1]],
            np.r_[top.rounding, np.flip(bottom.rounding)],
            top.is_settled and bottom.is_settled,
        )

    def _solved(self, pencil: MatrixPencil, k: int, start: Array | None) -> Estimate:
        run = self.run
        pairs = wanted_pairs(pencil, k, run, start)
        if pairs.vectors.dtype == self.precision or not run.affords(2):
            return pairs
        vectors = pairs.vectors.astype(self.precision)
        stored = measured(pencil, vectors, run, values=pairs.values)
        stored = stored._replace(is_settled=is_converged(pairs, run.tol))
        # Vectors that cancel in B keep the digits that they need.
        is_enough = is_converged(stored._replace(rounding=pairs.rounding), run.tol)
        if is_enough or (self.B is None and is_converged(stored, run.tol)):
            return stored
        return pairs
