"""Block generalized Davidson with locally optimal restarts (GD+k; Stathopoulos, 2007).

It needs products with A and B, and no inverse of B.
"""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._methods.whitening import whitening
from rgdfast._operators.pencil import Pencil
from rgdfast._passes.thin import combine, extend_basis, inner, norms, random_columns

MOST_STEPS = 3000
BLOCKS = 8  # in the basis, at which it restarts


def pencil_errors(values: Array, images: Array, own: Array, floor: Array | float = 0) -> Array:
    """|A v - t B v| / |B v|, so that dividing by |t| gives the residual. At most `floor` is zero."""
    errors = norms(images - own * values)
    return np.where(errors > floor, errors, 0) / np.maximum(norms(own), 1e-300)


def solve_pencil(
    pencil: Pencil, k: int, run: Run, start: Array | None = None, trusted: bool = False
) -> Estimate:
    """The k largest pairs, with B-orthonormal vectors. A `trusted` start spans them already."""
    size, context = pencil.size, pencil.context
    units = np.where(pencil.units > 0, pencil.units, 0)[:, None]
    to_basis = 1 / np.where(units > 0, units, np.inf)
    width = min(size, _core.padded(k + 2, 8))
    capacity = min(size, BLOCKS * width)
    context.require(8 * size * (3 * capacity + 8 * width), f"A basis for {k} pairs", "Lower k.")
    run.require(pencil.passes_to_apply)
    # The basis is orthonormal in the coordinates that give B a unit diagonal.
    Q, AQ, BQ = (_core.aligned_empty(size, capacity, FLOAT64) for _ in range(3))
    HA, HB = np.zeros((2, capacity, capacity))
    block = pencil.precondition(random_columns(size, width, run.rng) * to_basis)
    if start is not None:
        block = start if trusted else np.hstack([start, block[:, start.shape[1] :]])
    m, previous, norm_A, norm_B = 0, np.zeros((0, 0)), pencil.least_norm, 1.0

    for step in range(1, MOST_STEPS + 1):
        new = slice(m, min(capacity, m + block.shape[1]))
        Q[:, new] = block[:, : new.stop - m] * to_basis
        Q[:, new] /= np.maximum(np.abs(Q[:, new]).max(axis=0), 1e-300)
        extend_basis(Q[:, : new.stop], m, run.rng, context)
        m = new.stop
        images, own = pencil.apply(Q[:, new] * units)
        AQ[:, new], BQ[:, new] = images * units, own * units
        for H, products in (HA, AQ), (HB, BQ):
            H[:m, new] = inner(Q[:, :m], products[:, new], context)
            H[new, :m] = H[:m, new].T.copy()
        norm_A, norm_B = max(norm_A, norms(AQ[:, new]).max()), max(norm_B, norms(BQ[:, new]).max())

        values, S = _rayleigh_ritz(HA[:m, :m], HB[:m, :m], width, norm_B)
        images, own = combine(AQ[:, :m], S, context), combine(BQ[:, :m], S, context)
        residuals = images - own * values
        # What rounding in the products leaves, however exact the vector.
        noise = 32 * EPS[FLOAT64] * (norm_A + abs(values) * norm_B) * norms(S)
        is_noise = norms(residuals) <= noise
        errors = pencil_errors(values, images * to_basis, own * to_basis)
        done = is_noise | (errors <= run.tol * np.abs(values))
        errors[is_noise & (np.abs(values) * norms(own) < 1e3 * norms(residuals))] = 0  # t is zero
        found = Estimate(values, S, errors, np.where(is_noise, errors, 0)).first(k)
        run.record(found)
        is_whole = m == size or (len(values) < k and step > 3)
        # A random start has more than rounding of any direction, which would show in a residual.
        is_exact = start is None and len(values) >= k and is_noise[:k].all()
        converged = done[:k].all() and (
            trusted
            or is_whole
            or is_exact
            or _has_settled(values, errors, k, step, size, start, run)
        )
        if converged or is_whole or not run.affords(pencil.passes_to_apply):
            break
        wanted = ~done if not done.all() else done
        block = pencil.precondition(residuals[:, wanted] * to_basis)
        if capacity < size and m + block.shape[1] > capacity:
            kept = np.zeros((m, S.shape[1] + previous.shape[1]))
            kept[:, : S.shape[1]], kept[: len(previous), S.shape[1] :] = S, previous
            kept /= norms(kept)
            extend_basis(kept, 0, run.rng, context)
            for basis in Q, AQ, BQ:
                combine(basis[:, :m], kept, context, out=basis[:, : kept.shape[1]])
            for H in HA, HB:
                H[: kept.shape[1], : kept.shape[1]] = _core.matmul(
                    kept.T, _core.matmul(H[:m, :m], kept)
                )
            m, S = kept.shape[1], _core.matmul(kept.T, S)
            found = found._replace(vectors=S[:, :k])
        previous = S
    vectors = combine(Q[:, :m], found.vectors, context) * units if len(values) else Q[:, :0]
    return found._replace(vectors=vectors, is_settled=bool(converged))


def _rayleigh_ritz(HA: Array, HB: Array, count: int, norm_B: float) -> tuple[Array, Array]:
    """The basis may hold directions that B does not see. They are left out."""
    shift = 64 * EPS[FLOAT64] * norm_B
    seen = np.abs(HB.diagonal()) > shift
    HB = (HB + HB.T) / 2 * seen * seen[:, None]
    W = whitening(HB, floor=shift / np.abs(HB.diagonal()[seen]).min(initial=math.inf)).W
    if not W.size:
        return np.zeros(0), W
    reduced = _core.matmul(W.T, _core.matmul(HA, W))
    values, axes = _core.eigh((reduced + reduced.T) / 2, min(count, len(reduced)))
    return values, _core.matmul(W, axes)


def _has_settled(
    values: Array, errors: Array, k: int, step: int, size: int, start: Array | None, run: Run
) -> bool:
    """Whether a larger value would have shown by now. A given start may sit at a saddle."""
    if step < 3 or len(values) < k:
        return False
    if start is None or len(values) == k:
        return True
    gap = (values[k - 1] - values[k]) / (10 * math.sqrt(size))
    return bool(errors[k] <= max(gap, run.tol * abs(values[k])))
