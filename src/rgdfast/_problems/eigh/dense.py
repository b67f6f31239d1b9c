"""The dense route: a pencil becomes a standard problem, which the dense eigensolver takes."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._errors import InputError, Wording
from rgdfast._methods.dense import top_pairs
from rgdfast._methods.driver import Run
from rgdfast._methods.pencil_verdict import measured
from rgdfast._methods.roots import storage_noise
from rgdfast._methods.shift_invert import require_rank
from rgdfast._methods.subspace import rayleigh_ritz
from rgdfast._methods.verdict import Estimate
from rgdfast._methods.whitening import Whitening, whitening
from rgdfast._operators.pencil import MatrixPencil, nonzero_units_for
from rgdfast._passes.thin import extend_basis, norms
from rgdfast._rounding import ARITHMETIC, NULL_ERROR, NULL_SLACK


class Constrained(InputError):
    """The rows in which B is zero constrain the others."""


def decomposed_pairs(pencil: MatrixPencil, k: int, run: Run) -> Estimate:
    run.require(2 if pencil.A.table is None else 1)  # an operator's entries take a product too
    A, B = pencil.A.dense(), pencil.B
    W, spacing = None, 0.0
    if B is not None:
        stored = max(EPS[B.stored_precision], EPS[pencil.A.stored_precision])
        whitened = whitening(B.dense(), storage_noise(B))
        W, null = whitened.W, whitened.null
        require_rank(k, W.shape[1])
        if null.size:
            W = _condensed(A, B.dense(), whitened, NULL_SLACK * (ARITHMETIC + stored), run)
            # A null space that is not just rows of zeros is known only as well as B is stored.
            if null.shape[1] > (B.dense().diagonal() == 0).sum():
                spacing = stored
        A = _core.matmul(W.T, _core.matmul(A, W))
        A = (A + A.T) / 2
    values, axes = top_pairs(A, k if pencil.target is None else len(A), run.context)
    axes = axes[:, pencil.order(values)[:k]]
    resolution = EPS[FLOAT64] * float(np.sqrt(np.einsum("ij,ij", A, A))) if k < len(A) else 0.0
    pairs = measured(
        pencil,
        axes if W is None else _core.matmul(W, axes),
        run,
        resolution=resolution,
        spacing=spacing,
    )
    run.record(pairs)
    return pairs


def _condensed(A: Array, B: Array, whitened: Whitening, noise: float, run: Run) -> Array:
    """W, moved along B's null space N until N'A W = 0, as the equations for N demand."""
    W, null = whitened.W, whitened.null
    # Measured by the entries of A that it meets, or may meet by rounding, each direction has size 1.
    units = nonzero_units_for(B.diagonal())[:, None]
    reach = np.abs(null) + NULL_ERROR * units * (null != 0)
    sizes = np.einsum("ij,ij->j", reach, _core.matmul(np.abs(A), reach))
    N = null * nonzero_units_for(sizes)
    stiffness = _core.matmul(N.T, _core.matmul(A, N))
    values, axes = rayleigh_ritz(stiffness, run.context)
    is_stiff = np.abs(values) > noise
    stiff, shared = _core.matmul(N, axes[:, is_stiff]), _core.matmul(N, axes[:, ~is_stiff])
    # W - N (N'A N)^-1 N'A W
    coupling = _core.matmul(_core.matmul(A, stiff).T, W)
    W = W - _core.matmul(stiff, coupling / values[is_stiff, None])
    if not shared.size:
        return W

    # A semi-definite A that is within the noise along a direction can couple it by the noise's root.
    scale = np.abs(A * units * units.T).max() * norms(shared / units)
    if (norms(units * _core.matmul(A, shared)) > np.sqrt(noise * len(A)) * scale).any():
        raise Constrained(
            "B is singular, and A ties B's null space to the rest but is zero within it, as "
            "Lagrange multipliers are.",
            Wording("Eliminate the constraints, or ask for the values near a {sigma}.", sigma=...),
        )
    # Any part along a null space that A shares would do. Take none.
    shared /= norms(shared)
    extend_basis(shared, 0, run.rng, run.context)
    return W - _core.matmul(shared, _core.matmul(shared.T, W))
