"""The smallest values t of a semi-definite K, as the largest 1 / t of B v = (1 / t) K v.

With K as the inner product, B may be singular, and K's diagonal evens out its heavy rows. It needs
only products, so it serves where no factor fits.
"""

import numpy as np

from rgdfast._checks import Array
from rgdfast._methods.driver import Run
from rgdfast._methods.generalized_davidson import solve_pencil
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.pencil import MatrixPencil, Pencil, units_for

SHIFT = 1e-8  # of K's lightest row: with this much of B added, a zero value is not infinite
HEAVY = 1e6  # times the median of K's diagonal: such a row's equation is settled by its own unknown
RELAXATIONS = 2  # of those rows. The second removes the rounding of the first


class Reciprocal(Pencil):
    """B against K + shift B, where the pencil's A is -K."""

    def __init__(self, pencil: MatrixPencil) -> None:
        self._pencil, self.size, self.context = pencil, pencil.size, pencil.context
        self.shift = SHIFT * pencil.A.least_row
        diagonal = pencil.A.diagonal()
        self.diagonal = (
            np.ones(self.size) if diagonal is None else np.maximum(-diagonal, self.shift)
        )
        self.units = units_for(self.diagonal)

    def apply(self, block: Array) -> tuple[Array, Array]:
        images, own = self._pencil.apply(block)
        return own, self.shift * own - images

    @property
    def pays_for_each_column(self) -> bool:
        return self._pencil.pays_for_each_column

    def precondition(self, residuals: Array) -> Array:
        return (self._pencil.preconditioner or super().precondition)(residuals)


def reciprocal_pairs(pencil: MatrixPencil, k: int, run: Run, patience: float) -> Estimate:
    """The reciprocal pencil's pairs, with B-orthonormal vectors. Raises Indefinite if K is."""
    reciprocal, own = Reciprocal(pencil), run.aside(run.tol / 2).reserving(RELAXATIONS)
    found = solve_pencil(reciprocal, k, own, patience=patience)
    vectors = found.vectors * units_for(found.values)
    # A heavy row's unknown is too small to count in K's norm, but its residual counts in the verdict.
    heavy = reciprocal.diagonal > HEAVY * np.median(reciprocal.diagonal)
    if not heavy.any():
        return found._replace(vectors=vectors)
    for _ in range(RELAXATIONS):
        # Jacobi's iteration on (K - t B) v = 0, in the heavy rows alone.
        Bv, Kv = reciprocal.apply(vectors)
        residuals = Kv - Bv * units_for(found.values) ** 2
        vectors[heavy] -= residuals[heavy] / reciprocal.diagonal[heavy, None]
    return found._replace(vectors=vectors)
