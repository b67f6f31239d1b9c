"""Canonical pairs, by three routes: the joint covariance, each view's own PCA, or products alone."""

from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array
from rgdfast._errors import InputError, Wording
from rgdfast._methods.driver import Run
from rgdfast._methods.generalized_davidson import pencil_errors, solve_pencil
from rgdfast._methods.gram import exact_gram
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._methods.whitening import whitening
from rgdfast._operators.covariance import Covariance, Dual
from rgdfast._operators.gram import Gram
from rgdfast._operators.pencil import Pencil
from rgdfast._operators.views import GramPencil, View, ViewPencil
from rgdfast._passes.thin import inner, make_orthonormal, norms

NO_CORRELATION = 1e-7  # its square is lost in rounding


class Canonical(NamedTuple):
    """`pairs.vectors` stacks the two views' weights, each of unit length in its own B."""

    pairs: Estimate
    covariances: Array  # of each column with its own view's score
    spectrum: Array | None  # every correlation, if they were all found
    ranks: tuple[int, int] | None
    dropped: Array | None = None  # directions that a covariance matrix shows no variance in


def require_enough_rows(count: float, ranks: tuple[int, int], ridges: tuple[float, float]) -> None:
    """Without a ridge, views that span too much of the rows' space correlate whatever the data."""
    free = [rank for rank, ridge in zip(ranks, ridges, strict=True) if not ridge]
    if sum(free) + (len(free) == 1) > count - 1 and all(ranks):
        raise InputError(
            f"{count:g} sample(s) are too few for views of rank {ranks[0]} and {ranks[1]}: they "
            "would correlate perfectly by chance alone.",
            Wording(
                "Pass a ridge, such as {ridge} with {scale}, or reduce the views with PCA.",
                ridge=0.1,
                scale=True,
            ),
            "setting",
        )


def singular_pairs(M: Array, k: int, run: Run) -> tuple[Array, Array, Array]:
    """All of M's singular values, and its first k left and right vectors; zeros beyond its rank."""
    if M.shape[0] > M.shape[1]:
        spectrum, right, left = singular_pairs(M.T, k, run)
        return spectrum, left, right
    left, right = np.zeros((M.shape[0], k)), np.zeros((M.shape[1], k))
    if not M.size:
        return np.zeros(0), left, right
    square, found = _core.matmul(M, M.T), min(k, len(M))
    spectrum, left[:, :found] = _core.eigh(square, found, True)
    values = spectrum[:found]
    right[:, :found] = _core.matmul(M.T, left[:, :found])
    real = int((values > NO_CORRELATION**2 * max(values[0], 1e-16)).sum())
    make_orthonormal(right[:, :found], real, run.rng, run.context)
    return np.sqrt(spectrum.clip(0, 1)), left, right


def _judged(
    pencil: Pencil, vectors: Array, run: Run, gram: Gram | None = None
) -> tuple[Estimate, Array]:
    images, own = pencil.apply(vectors)
    lengths = np.einsum("ij,ij->j", vectors, own)
    values = (np.einsum("ij,ij->j", vectors, images) / np.maximum(lengths, 1e-300)).clip(0, 1)
    is_real = values > NO_CORRELATION * values.max(initial=1e-8)
    errors = pencil_errors(values, images, own)
    if gram is not None:
        errors += _gram_errors(gram, vectors, own)
    errors *= is_real
    # A correlation can only be known to a few eps of the largest possible, which is 1.
    pairs = Estimate(values * is_real, vectors, errors, 64 * EPS[FLOAT64])
    run.record(pairs)
    return pairs, own - pencil.ridge[:, None] * vectors


def _gram_errors(gram: Gram, vectors: Array, own: Array) -> Array:
    """What the matrix's rounding adds to a pair's error. Each view's scores have variance 1 or less."""
    errors = _core.weighted_sums(vectors * vectors, gram.noise)
    if gram.dither is None:
        return errors
    along = _core.weighted_sums(vectors * vectors, gram.dither)
    residual = 3 * np.sqrt(2 * gram.dither.sum() + 2 * gram.matrix.trace() * along)
    return errors + np.maximum(residual / np.maximum(norms(own), 1e-300), 12 * np.sqrt(along))


def from_covariance(
    pencil: GramPencil, gram: Gram, floor: Array, count: float, k: int, run: Run
) -> Canonical:
    """`floor` is the share of each column's variance that rounding the input could have made."""
    C, split, variances = pencil.covariance, pencil.split, pencil.covariance.diagonal()
    relative = float((gram.noise / np.where(variances > 0, variances + pencil.ridge, np.inf)).max())
    x, y = (
        whitening(
            C[part, part] + np.diag(pencil.ridge[part]), max(relative, EPS[FLOAT64]), floor[part]
        )
        for part in (slice(split), slice(split, None))
    )
    ranks = x.W.shape[1], y.W.shape[1]
    is_rank_sure = (
        relative < 1e-10
        or x.null.shape[1] + y.null.shape[1] == (variances + pencil.ridge == 0).sum()
    )
    if is_rank_sure:
        require_enough_rows(count, ranks, (pencil.ridge[0], pencil.ridge[-1]))
    M = _core.matmul(x.W.T, _core.matmul(C[:split, split:], y.W))
    spectrum, left, right = singular_pairs(M, k, run)
    vectors = np.vstack([_core.matmul(x.W, left), _core.matmul(y.W, right)])
    pairs, covariances = _judged(pencil, vectors, run, gram)
    is_sure = is_rank_sure and relative * max(x.amplification, y.amplification) < 0.1
    dropped = np.zeros((len(C), x.null.shape[1] + y.null.shape[1]))
    dropped[:split, : x.null.shape[1]], dropped[split:, x.null.shape[1] :] = x.null, y.null
    pairs = pairs._replace(is_settled=is_sure)
    return Canonical(
        pairs, covariances, spectrum, ranks, dropped[:, dropped[variances > 0].any(axis=0)]
    )


def _hides_variance(operator: Covariance, directions: Array) -> bool:
    """Whether the data itself varies along directions too faint for its covariance matrix."""
    directions = np.ascontiguousarray(directions / norms(directions))
    shares = np.einsum("ij,ij->j", directions, operator.apply(directions))
    floors = _core.weighted_sums(directions * directions, operator.data.rounding.stored * 192)
    return bool((shares > np.maximum(floors, 1e-22 / len(directions))).any())


def from_joint_view(
    joint: View, split: int, ridges: tuple[float, float], k: int, run: Run
) -> Canonical:
    """One pass for both views; a second, in float64, if float32 does not resolve them."""
    operator, data = Covariance(joint.data), joint.data
    run.solver = "exact"
    run.require(operator.passes_for_gram())
    is_small = data.rows * joint.size**2 < 1e8 or not run.affords(operator.passes_for_gram() + 1)
    attempts = [] if is_small or data.precision == FLOAT64 or operator.is_eight_bit else ["floats"]
    is_long = (
        3 * operator.dither_level() * joint.size**0.5 < run.tol
        and joint.size > 256
        and not joint.table.is_sparse
    )
    if attempts and is_long and _core.speedup("shorts") > 1:
        attempts = ["shorts"]
    for attempt in [*attempts, "float64"]:
        if attempt == "shorts":
            gram = operator.rounded_gram(attempt)
        else:
            gram = operator.gram(data.precision if attempt == "floats" else FLOAT64)
        gain = joint.gain * np.sqrt(data.squares)
        gram = gram.scaled(gain)
        pencil = GramPencil(gram.matrix, split, ridges)
        sizes = np.maximum(joint.variances + pencil.ridge, 1e-300)
        floor = data.rounding.stored * 192 * gain**2 / sizes
        found = from_covariance(pencil, gram, floor, data.count, k, run)
        if is_converged(found.pairs, run.tol) or gram.precision == FLOAT64:
            break
    if found.dropped is not None and found.dropped.size and is_converged(found.pairs, run.tol):
        is_sure = run.affords(1) and not _hides_variance(operator, found.dropped * gain[:, None])
        return found._replace(pairs=found.pairs._replace(is_settled=is_sure))
    return found


class Whitened:
    """A view in the coordinates of its own exact PCA, in which Z'Z + ridge is the identity."""

    def __init__(self, view: View, run: Run) -> None:
        data = view.data
        self.view, self.is_wide = view, view.size > data.rows
        operator = (Dual if self.is_wide else Covariance)(data)
        own = run.aside()
        own.tol, own.reserved = 1e-12, 0
        pairs = exact_gram(operator, operator.size, own)
        rounding = data.rounding
        floor = max(rounding.floor, 192 * float(rounding.stored.mean()))
        real = (
            pairs.values > floor
            if self.is_wide
            else pairs.values > rounding.noise_along(pairs.vectors)
        )
        # Without a ridge the tiles may be scaled, which changes no score.
        self._gain = view.gain / view.gain.max()
        self._variances = pairs.values[real] * (data.squares * view.gain.max() ** 2)
        self._axes = pairs.vectors[:, real] / np.sqrt(self._variances + view.ridge)
        self.rank = int(real.sum())

    def weights(self, coordinates: Array) -> Array:
        if not self.is_wide:
            return _core.matmul(self._axes, coordinates) / self._gain[:, None]
        images = self.view.images(_core.matmul(self._axes / np.sqrt(self._variances), coordinates))
        return images / (self._gain**2)[:, None]

    def scores(self, coordinates: Array) -> Array:
        if self.is_wide:
            return _core.matmul(self._axes * np.sqrt(self._variances), coordinates)
        return self.view.scores(self.weights(coordinates))

    def against(self, scores: Array) -> Array:
        """The covariances of the coordinates with some scores."""
        if self.is_wide:
            return inner(self._axes * np.sqrt(self._variances), scores, self.view.data.context)
        return _core.matmul(self._axes.T, self.view.images(scores) / self._gain[:, None])


def from_each_view(x: View, y: View, k: int, run: Run) -> Canonical:
    """For views wider than they are tall, or too ill-conditioned for a covariance matrix."""
    run.solver, run.reserved = "exact", 4
    first, second = Whitened(x, run), Whitened(y, run)
    ranks = first.rank, second.rank
    require_enough_rows(x.data.count, ranks, (x.ridge, y.ridge))
    M, identity = np.zeros(ranks), np.eye(second.rank)
    width = max(64, (1 << 23) // x.data.rows)
    run.reserved = 0
    run.require(3 + 2 * -(-second.rank // width))
    for start in range(0, second.rank * bool(first.rank), width):
        M[:, start : start + width] = first.against(
            second.scores(identity[:, start : start + width])
        )
    spectrum, left, right = singular_pairs(M, k, run)
    vectors = np.vstack([first.weights(left), second.weights(right)])
    pencil = ViewPencil(x, y)
    pairs, covariances = _judged(pencil, vectors, run)
    # Storing weights that cancel costs eps times their size, as it does for any method.
    sizes = norms(vectors / np.where(pencil.units > 0, pencil.units, np.inf)[:, None])
    return Canonical(
        pairs._replace(rounding=64 * EPS[FLOAT64] * sizes), covariances, spectrum, ranks
    )


def from_products(x: View, y: View, k: int, run: Run) -> Canonical:
    run.solver = "davidson"
    require_enough_rows(x.data.count, (x.size, y.size), (x.ridge, y.ridge))
    run.require(5)
    pencil, run.reserved = ViewPencil(x, y), 2
    found = solve_pencil(pencil, k, run)
    vectors = np.zeros((pencil.size, k))
    real = int((found.values > NO_CORRELATION).sum())
    vectors[:, :real] = found.vectors[:, :real] * np.sqrt(2)  # each view has half of v'B v
    pairs, covariances = _judged(pencil, vectors, run)
    return Canonical(
        pairs._replace(is_settled=is_converged(found, run.tol)), covariances, None, None
    )
