"""The route to the largest pairs of a user's matrix or pencil."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.chebyshev import filtered_pairs
from rgdfast._methods.driver import Run
from rgdfast._methods.generalized_davidson import pencil_errors, solve_pencil
from rgdfast._methods.krylov import krylov
from rgdfast._methods.lanczos import decomposed
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._methods.whitening import INDEFINITE, whitening
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._operators.pencil import MatrixPencil, units_for
from rgdfast._passes.thin import combine, extend_basis, inner, norms
from rgdfast._runtime import costs

SMALL = 400  # a size at which decomposing beats iterating
LARGEST_DENSIFIED = 3000
MOST_FACTOR_WORK = 3e11  # for a banded factor, which a sparse one beats


def largest_pairs(
    A: SymmetricMatrix, B: SymmetricMatrix | None, k: int, run: Run, start: Array | None
) -> Estimate:
    by_lapack, by_lanczos = costs.lapack_work(A.size, k), costs.explicit_lanczos_work(A.size, k)
    is_small = A.size <= SMALL and (B is not None or A.is_sparse or by_lapack < 2 * by_lanczos)
    is_direct = is_small or 8 * k > A.size
    pencil = MatrixPencil(A, B)
    if B is None:
        if not is_direct and A.is_sparse and A.sign < 0:
            pencil.solve = _sparse_inverse(_shifted(A.explicit(), None))
        if pencil.solve is None:
            return _standard(A, k, run, start, is_direct)
    elif is_direct or (B.table is not None and (not B.is_sparse or A.size <= LARGEST_DENSIFIED)):
        return _whitened(pencil, B, k, run, start, is_direct)
    else:
        _precondition_sparse(pencil, B, run)
    run.solver = "davidson"
    return _within_rank(solve_pencil(pencil, k, run, start), k)


def _standard(
    A: SymmetricMatrix, k: int, run: Run, start: Array | None, is_direct: bool
) -> Estimate:
    if not is_direct:
        # Iterating may cost what decomposing would, if that is possible.
        can_decompose = A.size <= LARGEST_DENSIFIED or not (A.is_sparse or A.table is None)
        can_decompose &= 32 * A.size**2 <= A.context.memory
        steps = 2 * costs.lapack_work(A.size, k) / (A.work + 1e4 * A.size + 1e7)
        if not can_decompose and A.is_sparse and start is None:
            return filtered_pairs(A, k, run)
        pairs = krylov(A, k, run, start, patience=max(steps, 12) if can_decompose else None)
        if is_converged(pairs, run.tol) or not (can_decompose and run.affords(1)):
            return pairs
    run.solver, matrix = "exact", A.dense()
    pairs = decomposed((matrix + matrix.T) / 2, k, run.context)
    run.record(pairs)
    return pairs


def _whitened(
    pencil: MatrixPencil, B: SymmetricMatrix, k: int, run: Run, start: Array | None, is_direct: bool
) -> Estimate:
    A, context, matrix = pencil.A, pencil.context, B.dense()
    W, null, _ = whitening(matrix, 16 * EPS[FLOAT64] + EPS[B.stored_precision])
    if k > W.shape[1]:
        raise ValueError(f"k={k} is more than the rank of B, which is {W.shape[1]}.")
    if null.size:
        pencil.null = null / norms(null)
        extend_basis(pencil.null, 0, run.rng, context)
        W = pencil.in_range(W)
        return _reduced(pencil, W, k, run)
    pencil.units = units_for(matrix.diagonal())
    inverse, shifted = W, None
    if A.sign < 0 and (A.table is not None or is_direct):
        shifted = _dense_inverse(_shifted(A.dense(), matrix))
    if shifted is not None:  # B v = v (shift B - A) / (shift - t) has the same order, spread out
        inverse = shifted
    pencil.solve = lambda block: combine(inverse, inner(inverse, block, context), context)
    run.solver = "exact" if is_direct else "davidson"
    if is_direct:
        other = A.dense() if shifted is None else matrix
        reduced = _core.matmul(inverse.T, _core.matmul(other, inverse))
        start = _core.matmul(inverse, _core.eigh((reduced + reduced.T) / 2, k)[1])
    return solve_pencil(pencil, k, run, start, trusted=is_direct)


def _reduced(pencil: MatrixPencil, W: Array, k: int, run: Run) -> Estimate:
    """The standard problem W'A W, where W spans the range of a singular B."""
    run.solver = "exact"
    reduced = inner(W, pencil.A.apply(W), pencil.context)
    values, axes = _core.eigh((reduced + reduced.T) / 2, k)
    vectors = _core.matmul(W, axes)
    images, own = pencil.apply(vectors)
    noise = 64 * EPS[FLOAT64] * np.sqrt(pencil.size) * (1 + np.abs(values)) * norms(vectors)
    pairs = Estimate(values, vectors, pencil_errors(values, images, pencil.in_range(own), noise))
    run.record(pairs)
    return pairs


def _precondition_sparse(pencil: MatrixPencil, B: SymmetricMatrix, run: Run) -> None:
    """By a sparse factor where that is affordable, and otherwise by B's diagonal."""
    A, solve = pencil.A, None
    if B.is_sparse:
        matrix = B.explicit()
        if (matrix.diagonal() < 0).any():
            raise ValueError(
                f"{INDEFINITE}: diagonal entry {matrix.diagonal().argmin()} is negative."
            )
        pencil.units = units_for(matrix.diagonal())
        pencil.solve = solve = _sparse_inverse(matrix)
        if A.is_sparse and A.sign < 0:
            pencil.solve = _sparse_inverse(_shifted(A.explicit(), matrix)) or solve
    if solve is None:  # nothing has shown that B is definite
        B.sign, check = -1, run.inner(1e-3)
        lowest = -krylov(B, 1, check, patience=40).values[0]
        B.sign = 1
        if lowest < -100 * EPS[B.stored_precision] * np.sqrt(B.size):
            raise ValueError(f"{INDEFINITE}: it has an eigenvalue below {lowest * B.unit:.2g}.")


def _shifted(A: Any, B: Any) -> Any:
    """shift B - A, which is definite if every eigenvalue is at most zero."""
    if B is None:
        from scipy.sparse import eye_array

        B = eye_array(A.shape[0])
    return 1e-9 * B - A


def _dense_inverse(matrix: Array) -> Array | None:
    """W for which W W' is the inverse, if the matrix is positive definite."""
    try:
        return _core.inverse_cholesky(matrix)
    except np.linalg.LinAlgError:
        return None


def _sparse_inverse(matrix: Any) -> Callable[[Array], Array] | None:
    """The solution of a system, if the matrix is positive definite and cheap to factor."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    matrix = matrix.tocsr()
    if (matrix.diagonal() <= 0).any():
        return None
    place = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    widths = place - np.minimum.reduceat(place[matrix.indices], matrix.indptr[:-1])
    if np.square(widths, dtype=FLOAT64).sum() > MOST_FACTOR_WORK:
        return None
    try:
        factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:  # exactly singular
        return None
    pivots = factor.U.diagonal()[factor.perm_c]
    is_definite = (factor.perm_r == factor.perm_c).all() and (
        pivots > 1e-13 * matrix.diagonal()
    ).all()
    return factor.solve if is_definite else None


def _within_rank(pairs: Estimate, k: int) -> Estimate:
    if len(pairs.values) < k:
        raise ValueError(f"k={k} is more than the rank of B, which is {len(pairs.values)}.")
    return pairs
