"""Canonical pairs: how an answer's errors are measured, and the answer from a covariance matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array
from rgdfast._errors import InputError, Wording
from rgdfast._methods.driver import Run
from rgdfast._methods.singular import singular_pairs
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._methods.whitening import Whitening, whitening
from rgdfast._operators.gram import SIX_DEVIATIONS, Gram
from rgdfast._operators.pencil import units_for
from rgdfast._operators.views import GramPencil, TwoViewPencil
from rgdfast._prepare.rank import Rounding
from rgdfast._rounding import (
    ARITHMETIC,
    FINE_MATRIX,
    FIRST_ORDER,
    NEAR_MISS,
    STORAGE_ROUNDINGS,
    TINY,
)

# Of a column's variance: what float32 does to values near their mean. A direction that holds more is
# never left out at a residual's cost, even if a large mean makes it look like rounding.
EXCUSED_SHARE = (STORAGE_ROUNDINGS * EPS[FLOAT32]) ** 2


class Canonical(NamedTuple):
    """`pairs.vectors` stacks the two views' weights, each of unit length in its own B."""

    pairs: Estimate
    covariances: Array  # of each column with its own view's score
    spectrum: Array | None  # every correlation, if they were all found
    ranks: tuple[int, int] | None
    units: tuple[float, ...] = (1.0, 1.0)  # each view's `Metric.unit`


class FittedPair(NamedTuple):
    found: Canonical
    columns: tuple[Array, Array, Array]  # means, scales and variances
    weight: float
    effects: Array | None = None  # of each confound on each column
    gaps: Array | None = None  # each column's share of them, if a missing code was looked for

    @property
    def pairs(self) -> Estimate:
        return self.found.pairs

    def with_pairs(self, pairs: Estimate) -> "FittedPair":
        return self._replace(found=self.found._replace(pairs=pairs))


def require_enough_rows(
    dimensions: int, ranks: tuple[int, int], ridges: tuple[float, float]
) -> None:
    """Without a ridge, views that span too much of the rows' space correlate whatever the data."""
    free = [rank for rank, ridge in zip(ranks, ridges, strict=True) if not ridge]
    spanned = sum(free) + 1 if len(free) == 1 else sum(free)  # a ridged view counts as one column
    if spanned > dimensions and all(ranks):
        raise InputError(
            f"The samples, with {dimensions} degree(s) of freedom, are too few for views of rank "
            f"{ranks[0]} and {ranks[1]}: they would correlate perfectly by chance alone.",
            Wording(
                "Pass a ridge, such as {ridge} with {scale}, or reduce the views with PCA.",
                ridge=0.1,
                scale=True,
            ),
            "setting",
        )


def _within_0_and_1(values: Array) -> Array:
    return np.minimum(np.maximum(values, 0), 1)


def best_pairs(M: Array, ranks: tuple[int, int], k: int, run: Run) -> tuple[Array, Array, Array]:
    """The correlations and coordinates from whitened covariances. Beyond a rank they are zero."""
    count = min(*ranks, *M.shape)
    left, right, found = np.zeros((M.shape[0], k)), np.zeros((M.shape[1], k)), min(k, count)
    if not count:
        return np.zeros(0), left, right
    spectrum, left[:, :found], right[:, :found] = singular_pairs(M, found, run)
    return _within_0_and_1(spectrum[:count]), left, right


def judged(
    pencil: TwoViewPencil,
    vectors: Array,
    run: Run,
    is_truncated: tuple[bool, bool] = (False, False),
    gram: Gram | None = None,
) -> tuple[Estimate, Array]:
    """What the verdict needs to know of these weights, and their covariances with the columns.

    A view `is_truncated` if directions beyond its rank were left out.
    """
    images, covariances, quotients = pencil.products(vectors)
    values, own = _within_0_and_1(quotients), pencil.times_B(vectors, covariances)
    allowance = _allowance(pencil, vectors, covariances, values, is_truncated)
    is_zero = values <= allowance.value
    values[is_zero] = 0
    residuals = images - own * values

    # In the user's units a large column hides the others' residuals, and at equal variances a
    # small one hides the large ones'. Each pair is judged in the units in which it does worse.
    plain = np.array([own, residuals, allowance.entries])
    both = np.array([plain, plain * pencil.units[:, None]])
    sizes, errors, rounding = np.sqrt(np.einsum("uqik,uqik->quk", both, both))
    sizes = np.maximum(sizes, TINY)
    errors, rounding = errors / sizes, rounding / sizes + is_zero * (allowance.value + run.tol)
    blur = allowance.blur
    if gram is not None:  # each view's scores have variance 1 or less
        blur = _core.weighted_sums(vectors * vectors, gram.noise)
        errors += blur + _dither_errors(gram, vectors, pencil.units, sizes)
    worse = (errors / (run.tol * values + rounding + TINY)).argmax(axis=0), np.arange(len(values))
    errors, rounding = errors[worse], rounding[worse]

    # Where weights cancel, rounding excuses a large residual, but the correlation still has to be
    # known to `tol`. A matrix loses twice the digits that products with the data do.
    is_resolved = bool((blur <= run.tol * np.where(is_zero, 1, values) + 4 * ARITHMETIC).all())
    pairs = Estimate(values, vectors, errors, rounding, is_resolved)
    run.record(pairs)
    return pairs, covariances


def _dither_errors(gram: Gram, vectors: Array, units: Array, sizes: Array) -> Array | float:
    """What rounding to 16 bits adds to each pair's error, in both kinds of unit. See `Gram.errors`."""
    if gram.dither is None:
        return 0.0
    along = _core.weighted_sums(vectors * vectors, gram.dither)
    weights = np.array([np.ones_like(units), units**2])
    spread, trace = (
        (weights * own).sum(1)[:, None] for own in (gram.dither, gram.matrix.diagonal())
    )
    residual = 3 * np.sqrt(2 * spread + 2 * trace * along)
    return np.maximum(residual / sizes, SIX_DEVIATIONS * np.sqrt(along))


class _Allowance(NamedTuple):
    entries: Array  # the most that rounding adds to each entry of A v - t B v
    value: Array  # and to t
    blur: Array  # what it typically adds to t


def _allowance(
    pencil: TwoViewPencil,
    vectors: Array,
    covariances: Array,
    values: Array,
    is_truncated: tuple[bool, bool],
) -> _Allowance:
    """eps (|A| + t |B|) |v|, from |S_ij| <= s_i s_j, where s are the sizes that products sum."""
    (x, y), magnitudes = pencil.roundings, np.abs(vectors)
    arithmetic = max(x.arithmetic, y.arithmetic)
    sizes = np.sqrt(pencil.variances * pencil.growth)[:, None]
    terms = sizes * magnitudes
    # These have a row for each view. Reversed, they give each view the other's.
    summands = np.array([terms, terms * terms, vectors * covariances])
    along, squares, variances = np.add.reduceat(summands, [0, pencil.split], axis=1)
    typical, spreads = EPS[FLOAT64] * np.sqrt(squares), np.sqrt(np.maximum(variances, 0))

    entries = arithmetic * sizes * (along[::-1] + values * along).repeat(pencil.widths, axis=0)
    entries += ARITHMETIC * pencil.ridge[:, None] * magnitudes * values
    for view, (part, rounding) in enumerate(zip(pencil.parts, pencil.roundings, strict=True)):
        if is_truncated[view]:  # what was left out still correlates with the other view by chance
            share = min(rounding.ceiling, EXCUSED_SHARE) * np.count_nonzero(rounding.variances)
            entries[part] += np.sqrt(share * pencil.variances[part])[:, None] * spreads[1 - view]
    value = arithmetic * (along[0] * spreads[1] + along[1] * spreads[0])
    # An error e in the scores a moves t by e'(b - t a). Rows may repeat, so it need not average out.
    leverage = np.sqrt(np.maximum(variances[::-1] + values**2 * (variances - 2), 0))
    blur = typical[0] * leverage[0] + typical[1] * leverage[1]
    return _Allowance(entries, value, blur + values * (typical[0] + typical[1]) ** 2)


def _is_near_miss(pairs: Estimate, spectrum: Array, tol: float) -> bool:
    """Whether they fail only by the bound on the matrix's rounding, and are the top k in spite of it."""
    if is_converged(pairs, tol) or not pairs.excess(tol) <= NEAR_MISS:
        return False
    following = spectrum[len(pairs.values) :].max(initial=0)
    return bool(pairs.values[-1] - following > 2 * pairs.errors.max())


def _within_rank(C: Array, noise: float, rounding: Rounding, tol: float) -> Whitening:
    """Without what the matrix cannot resolve, or the tail that storing the input explains."""
    found, columns = whitening(C, noise), np.count_nonzero(rounding.variances)
    if not found.W.size or found.amplification * rounding.ceiling * columns < 1:
        return found
    units = units_for(C.diagonal())
    values, axes = _core.eigh(C * units * units[:, None], len(C))
    rank = rounding.rank(values / columns, axes, tol)
    if rank >= found.W.shape[1]:
        return found
    last = values[rank - 1] if rank else 2 * values[0]
    return whitening(C, noise, (last + values[rank]) / 2)


def from_covariance(
    pencil: GramPencil,
    gram: Gram,
    dimensions: int,
    k: int,
    run: Run,
    *,
    hides_variance: Callable[[list[Whitening]], bool] | None = None,
    unrounded: TwoViewPencil | None = None,
) -> Canonical:
    """The centred rows span `dimensions`.

    Where the data is at hand, `hides_variance` looks in it for what was left out, and `unrounded`
    measures what the matrix's rounding has really done, for far less than a finer matrix costs.
    """
    C, (x, y) = pencil.covariance, pencil.parts
    variances = np.where(pencil.variances > 0, pencil.variances, np.inf)
    plain, ridged, ranks, is_truncated = [], [], [], []
    is_rank_sure = is_first_order = True
    for part, rounding, metric in zip(pencil.parts, pencil.roundings, pencil.metrics, strict=True):
        noise = max(float((gram.noise[part] / variances[part]).max()), EPS[FLOAT64])
        found = _within_rank(C[part, part], noise, rounding, run.tol)
        plain.append(found)
        ranks.append(min(found.W.shape[1], dimensions))
        is_truncated.append(ranks[-1] < min(int(np.count_nonzero(rounding.variances)), dimensions))
        is_rank_sure &= noise < FINE_MATRIX or not is_truncated[-1]
        if not metric.has_covariance:
            ridged.append(np.diag(pencil.units[part]))
            continue
        if ridge := metric.ridge:
            noise = max(float((gram.noise[part] / (variances[part] + ridge)).max()), EPS[FLOAT64])
            found = whitening(C[part, part] + ridge * np.eye(len(found.W)), noise)
        ridged.append(found.W)
        is_first_order &= not found.W.size or noise * found.amplification < FIRST_ORDER

    both_ranks = ranks[0], ranks[1]
    if is_rank_sure:
        require_enough_rows(dimensions, both_ranks, pencil.ridges)
    # Wx' Sxy Wy = U diag(t) V', and the weights are Wx U and Wy V.
    M = _core.matmul(ridged[0].T, _core.matmul(C[x, y], ridged[1]))
    spectrum, left, right = best_pairs(M, both_ranks, k, run)
    vectors = np.concatenate([_core.matmul(ridged[0], left), _core.matmul(ridged[1], right)])
    vectors[pencil.variances == 0] = 0  # an eigensolver only comes near that
    pairs, covariances = judged(pencil, vectors, run, (is_truncated[0], is_truncated[1]), gram)
    is_sure = is_rank_sure and is_first_order
    if unrounded and is_sure and not any(is_truncated) and _is_near_miss(pairs, spectrum, run.tol):
        pairs, covariances = judged(unrounded, vectors, run)
        spectrum[:k] = pairs.values
    is_sure = is_sure and pairs.is_settled
    if is_sure and any(is_truncated) and hides_variance and is_converged(pairs, run.tol):
        is_sure = not hides_variance(plain)
    if any(is_truncated) and not is_sure:  # what was left out could raise a correlation to 1
        pairs = pairs._replace(errors=np.maximum(pairs.errors, 1 - pairs.values))
    pairs = pairs._replace(is_settled=is_sure)
    return Canonical(pairs, covariances, spectrum, both_ranks, pencil.weight_units)
