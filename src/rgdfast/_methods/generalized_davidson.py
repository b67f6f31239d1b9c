"""Block generalized Davidson with locally optimal restarts (GD+k; Stathopoulos, 2007).

It needs products with A and B, and no inverse of B.
"""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._methods.driver import Iteration, Iterations, Run, drive
from rgdfast._methods.lanczos import FEWEST_STEPS, has_left_saddle
from rgdfast._methods.subspace import rayleigh_ritz
from rgdfast._methods.verdict import Estimate
from rgdfast._methods.whitening import whitening
from rgdfast._operators.pencil import Pencil
from rgdfast._passes.thin import by_columns, combine, extend_basis, inner, norms, random_columns
from rgdfast._rounding import BASIS_ERROR, TINY

BLOCKS = 8  # in the basis, at which it restarts
POLISHING_STEPS = 10  # from vectors that are nearly right already
STALLED_STEPS = 300  # without progress, beyond as many again as the progress so far took


def pencil_errors(values: Array, images: Array, own: Array) -> Array:
    """|A v - t B v| / |B v|, so that dividing by |t| gives the residual."""
    return norms(images - own * values) / np.maximum(norms(own), TINY)


def solve_pencil(
    pencil: Pencil, k: int, run: Run, start: Array | None = None, patience: float = math.inf
) -> Estimate:
    """The k largest pairs, with B-orthonormal vectors. Fewer, if B's rank is less."""
    run.require(pencil.passes_to_apply)
    basis = _Basis(pencil, k, run)
    iterations = _iterations(basis, k, start, may_be_saddle=start is not None)
    found = drive(iterations, k, run, patience).first(k)
    return found._replace(vectors=basis.vectors(found.vectors))


def polished(pencil: Pencil, vectors: Array, run: Run) -> Array:
    """The wanted vectors, after a few steps with fresh products. A long iteration's products drift."""
    k, own = vectors.shape[1], run.aside(run.tol / 2)
    basis = _Basis(pencil, k, own)
    found = drive(_iterations(basis, k, vectors, may_be_saddle=False), k, own, POLISHING_STEPS)
    return basis.vectors(found.first(k).vectors)


class _Basis:
    """Q, orthonormal in the coordinates that give B a unit diagonal; A Q and B Q; Q'A Q and Q'B Q."""

    def __init__(self, pencil: Pencil, k: int, run: Run) -> None:
        self.pencil, self.run, self.context, size = pencil, run, pencil.context, pencil.size
        self.k, self.units = k, pencil.units[:, None]
        self.inverse_units = 1 / np.where(self.units > 0, self.units, np.inf)
        self.width = min(size, _core.padded(k + 2, 8))
        self.capacity = min(size, BLOCKS * self.width)
        columns = 3 * self.capacity + 8 * self.width
        self.context.require(8 * size * columns, f"A basis for {k} pairs", "Lower k.")
        self.Q, self.AQ, self.BQ = (
            _core.empty_columns(size, self.capacity, FLOAT64) for _ in range(3)
        )
        self.HA, self.HB = np.zeros((2, self.capacity, self.capacity))
        self.m = self.restarts = 0
        self.norm_A, self.norm_B = pencil.least_norm, 1.0

    def extend(self, block: Array) -> None:
        Q, m = self.Q, min(self.capacity, self.m + block.shape[1])
        new = slice(self.m, m)
        Q[:, new] = block[:, : m - self.m] * self.inverse_units
        Q[:, new] /= np.maximum(np.abs(Q[:, new]).max(axis=0), TINY)
        extend_basis(Q[:, :m], self.m, self.run.rng, self.context)
        images, own = self.pencil.apply(Q[:, new] * self.units)
        for H, products, added in (self.HA, self.AQ, images), (self.HB, self.BQ, own):
            np.multiply(by_columns(added), self.units, out=products[:, new])
            H[:m, new] = inner(Q[:, :m], products[:, new], self.context)
            H[new, :m] = H[:m, new].T.copy()
        self.norm_A = max(self.norm_A, norms(self.AQ[:, new]).max())
        self.norm_B = max(self.norm_B, norms(self.BQ[:, new]).max())
        self.m = m

    def ritz_coordinates(self) -> tuple[Array, Array]:
        """The basis may hold directions that B does not see. They are left out."""
        HA, HB = self.HA[: self.m, : self.m], self.HB[: self.m, : self.m]
        unseen = 2 * BASIS_ERROR * self.norm_B
        seen = np.abs(HB.diagonal()) > unseen
        HB = (HB + HB.T) / 2 * seen * seen[:, None]
        W = whitening(HB, floor=unseen / np.abs(HB.diagonal()[seen]).min(initial=math.inf)).W
        if not W.size:
            return np.zeros(0), W
        reduced = _core.matmul(W.T, _core.matmul(HA, W))
        values, axes = rayleigh_ritz(reduced, self.context, min(self.width, len(reduced)))
        return values, _core.matmul(W, axes)

    def measure(self, values: Array, S: Array) -> tuple[Estimate, Array]:
        """The Ritz pairs with coordinates S, and their residuals in the pencil's coordinates."""
        own = combine(self.BQ[:, : self.m], S, self.context)
        residuals = combine(self.AQ[:, : self.m], S, self.context)
        residuals -= own * values
        # What rounding in the products leaves, however exact the vector. Each restart adds to it.
        noise = BASIS_ERROR * (self.norm_A + np.abs(values) * self.norm_B)
        is_noise = norms(residuals) <= noise * norms(S) * math.sqrt(1 + self.restarts)
        residuals *= self.inverse_units
        errors = norms(residuals) / np.maximum(norms(own * self.inverse_units), TINY)
        return Estimate(values, S, errors, np.where(is_noise, errors, 0)), residuals

    def restart(self, S: Array, previous: Array) -> Array:
        """Keeps the Ritz vectors of this step and the last. Returns S in the new basis."""
        m, count = self.m, S.shape[1] + previous.shape[1]
        kept = np.zeros((m, count))
        kept[:, : S.shape[1]], kept[: len(previous), S.shape[1] :] = S, previous
        kept /= norms(kept)
        extend_basis(kept, 0, self.run.rng, self.context)
        for tall in self.Q, self.AQ, self.BQ:
            combine(tall[:, :m], kept, self.context, out=tall[:, :count])
        for H in self.HA, self.HB:
            H[:count, :count] = _core.matmul(kept.T, _core.matmul(H[:m, :m], kept))
        self.m, self.restarts = count, self.restarts + 1
        return _core.matmul(kept.T, S)

    def vectors(self, S: Array) -> Array:
        if not S.size:
            return self.Q[:, :0]
        return combine(self.Q[:, : self.m], S, self.context) * self.units


def _iterations(basis: _Basis, k: int, start: Array | None, may_be_saddle: bool) -> Iterations:
    """Their vectors are coordinates in the basis."""
    pencil, run, size = basis.pencil, basis.run, basis.pencil.size
    block = pencil.precondition(random_columns(size, basis.width, run.rng) * basis.inverse_units)
    if start is not None:
        block = np.hstack([start, block[:, start.shape[1] :]])
    previous, step = np.zeros((0, 0)), 0
    best, best_total, best_step = math.inf, -math.inf, 0
    while True:
        basis.extend(block)
        step += 1
        values, S = basis.ritz_coordinates()
        if not len(values):  # B is zero
            yield Iteration(Estimate(values, S, values), 0)
            return
        found, residuals = basis.measure(values, S)
        is_whole = basis.m == size or (len(values) < k and step > FEWEST_STEPS)
        is_settled = is_whole or _has_settled(found, basis, step, may_be_saddle)
        yield Iteration(found._replace(is_settled=is_settled), pencil.passes_to_apply, step)
        if is_whole:
            return
        # In a crowded spectrum, the values keep rising for a long time before the residuals fall.
        distance, total = found.first(k).excess(run.tol), values[:k].sum()
        rise = run.tol * np.abs(values[:k]).sum() + BASIS_ERROR * basis.norm_A
        if distance < best / 2 or total > best_total + rise:
            best, best_total, best_step = min(best, distance), max(best_total, total), step
        if step > 2 * best_step + STALLED_STEPS:
            return  # before a restart changes the basis that the last coordinates refer to
        is_open = found.errors > run.tol * np.abs(values) + found.rounding
        if pencil.pays_for_each_column and is_open[:k].any():
            is_open[k:] = False
        block = pencil.precondition(residuals[:, is_open] if is_open.any() else residuals)
        if basis.capacity < size and basis.m + block.shape[1] > basis.capacity:
            S = basis.restart(S, previous)
        previous = S


def _has_settled(found: Estimate, basis: _Basis, step: int, is_warm: bool) -> bool:
    """Whether a larger value would have shown by now. A given start may sit at a saddle."""
    values, errors, k = found.values, found.errors, basis.k
    rounding = np.broadcast_to(found.rounding, errors.shape)
    if len(values) < k:
        return False
    if step < FEWEST_STEPS:
        # A random start has more than rounding of any direction, which would show in a residual.
        return not is_warm and bool((errors <= rounding)[:k].all())
    if not is_warm or len(values) == k:
        return True
    return has_left_saddle(
        values, errors, k, basis.pencil.size, basis.run.tol, rounding=rounding[k]
    )
