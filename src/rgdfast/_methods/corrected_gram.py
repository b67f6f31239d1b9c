"""A cheap, noisy Gram matrix, corrected by a few exact products.

The noise comes from rounding the values at random, and from leaving out most of the rows. As in iRSRG, exact
products cancel it. The noisy matrix M is corrected to be exact on a basis Q, and its top vectors join
that basis. For a vector with a part u outside Q, the true residual differs from M's by at most
|C - M| |u|. Random probes measure |C - M|, and each later product takes them a power step towards
the directions where M is most wrong, such as one that only the rows left out have.
"""

import math

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT64, Array, Dtype
from rgdfast._methods.driver import Iteration, Iterations, Run, drive
from rgdfast._methods.krylov import leading_pairs
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.covariance import DataOperator
from rgdfast._passes.thin import extend_basis, norms, symmetric_times
from rgdfast._runtime import costs

PROBES = 4  # random columns that measure the noise
SPARE = 2  # pairs beyond k, at least
CAUTION = 4  # on a bound that is typically three times too large already
MOST_PRODUCTS = 6  # beyond them, an exact Gram matrix is the cheaper way
MORE_PAIRS = 8  # that are followed, where the noise could lift the last one above the k-th
LEAST_GAIN = 20  # in accuracy for each product, below which all of the rows are the cheaper way
UNLUCKY_OVERLAP = 1e-4  # a chi-square of 4 degrees is below it with a chance of 1e-9
SAMPLE_LIFT = 7  # about what `_hidden_norm` falls to, over the typical noise
ARITHMETICS = {8: "bytes", 16: "shorts"}


def block_width(k: int, precision: Dtype) -> int:
    return _core.padded(k + SPARE + PROBES, precision.itemsize)


def corrected_gram(operator: DataOperator, k: int, run: Run, bits: int, stride: int) -> Estimate:
    """The noisy matrix is made from every `stride`-th row."""
    run.require(operator.passes_for_gram())
    return drive(_Correction(operator, k, run, bits, stride).iterations(), k, run).first(k)


class _Correction:
    def __init__(self, operator: DataOperator, k: int, run: Run, bits: int, stride: int) -> None:
        self.operator, self.k, self.run, self.is_sampled = operator, k, run, stride > 1
        self.gram = operator.rounded_gram(ARITHMETICS[bits], stride)
        # The expected Frobenius norms of the two kinds of noise.
        self.rounding = _core.coarseness(ARITHMETICS[bits]) * operator.dither_level()
        self.sampling = costs.sampling_level(operator.table.shape[0], stride)
        self.M, self.Q = self.gram.matrix, np.empty((operator.size, 0))
        self.count = block_width(k, operator.precision) - PROBES
        self.precision = operator.precision  # of the exact products
        self.product_error = 0.0  # the most that their rounding has been seen to be

    def iterations(self) -> Iterations:
        k, size = self.k, self.operator.size
        may_suffice = not self.is_sampled and self.rounding * math.sqrt(size) < self.run.tol
        found = self._leading(None, k if may_suffice else self.count)
        if self.is_sampled:
            guess = found.errors + (self.rounding + self.sampling) / math.sqrt(size)
            yield Iteration(found._replace(errors=guess, is_measured=False), 1)
        else:
            errors = found.errors + self.gram.errors(found.values, found.vectors, self.run.tol)
            yield Iteration(found._replace(errors=errors), 1)
        least_correctable = max(2 * self.rounding, LEAST_GAIN * self.sampling / math.sqrt(size))
        if found.values[k - 1] < least_correctable:
            return

        if EPS[self.precision] * found.values[0] > self.run.tol * found.values[k - 1]:
            self.precision = FLOAT64  # the probes cannot see what rounding does to the products
        if may_suffice:
            found = self._leading(None, self.count)
        probed = self._correct(found.vectors, self.run.rng.standard_normal((size, PROBES)))
        noise, bound = _noise_levels(probed[:, -PROBES:])
        growth = 1.0  # of the probes, under all of the products with C - M
        for products in range(1, MOST_PRODUCTS + 1):
            # A correction can add a direction that the sample lacks, and so the last vectors too.
            found = self._leading(None if self.is_sampled else found.vectors, self.count)
            values, vectors = found.values, found.vectors
            outside = vectors - _core.matmul(self.Q, _core.matmul(self.Q.T, vectors))
            unknown = norms(outside)
            can_hide_a_value = bound > CAUTION * values[k - 1] / 2
            # Rounding's noise is our own, and so has a bound. A sample's may be in a single direction.
            lift = max(noise, self.gram.most_hidden(values[k - 1]))
            if self.is_sampled:
                growth *= _norm(probed[:, -PROBES:])
                lift = _hidden_norm(growth, products, size)
            # The noise must not be able to lift a later value, found or not, above the k-th.
            highest = max((values + lift * unknown)[k:].max(), values[-1] + lift)
            is_settled = not can_hide_a_value and highest <= values[k - 1] * (1 + self.run.tol)
            errors = found.errors + bound * unknown + self.product_error
            yield Iteration(found._replace(errors=errors, is_settled=is_settled), 1)

            is_full = self.Q.shape[1] + 2 * self.count + PROBES > size or products == MOST_PRODUCTS
            is_swamped = self.product_error > self.run.tol * values[k - 1]
            if can_hide_a_value or is_full or is_swamped:
                return
            if values[-1] + (SAMPLE_LIFT * noise if self.is_sampled else lift) >= values[k - 1]:
                self.count += MORE_PAIRS
            wanted = bound * unknown > self.run.tol / 8 * values
            probed = self._correct(outside[:, wanted], probed[:, -PROBES:])
            bound = CAUTION * max(float(norms(probed).max()), noise)

    def _leading(self, start: Array | None, count: int) -> Estimate:
        return leading_pairs(self.M, self.k, count, self.run, self.run.tol / 4, start=start)

    def _correct(self, block: Array, probes: Array) -> Array:
        """Makes M exact on new columns. Returns its errors on them, outside the basis."""
        context, known = self.operator.context, self.Q.shape[1]
        for columns in block, probes:
            if columns.size:
                self.Q = np.hstack([self.Q, columns])
                if self.Q.shape[1] > columns.shape[1]:  # the first block is orthonormal already
                    extend_basis(self.Q, self.Q.shape[1] - columns.shape[1], self.run.rng, context)
        B = self.Q[:, known:].astype(np.promote_types(self.precision, self.operator.precision))
        images = self.operator.apply(B)
        B = B.astype(FLOAT64)
        D = images - symmetric_times(self.M, B, context)
        within = _core.matmul(self.Q.T, D)
        D -= _core.matmul(self.Q, within)
        # B'(C - M) B is symmetric, but for rounding, which adds up where rows repeat.
        asymmetry = norms(within[known:] - within[known:].T).max() / 2
        self.product_error = max(self.product_error, float(asymmetry))
        # M += D B' + B D' + B (B'D) B', as U B' + B U'.
        U = D + _core.matmul(B, within[known:] + within[known:].T) / 4
        _core.add_product(self.M, np.hstack([U, B]), np.hstack([B, U]), context.threads())
        return D


def _noise_levels(errors: Array) -> tuple[float, float]:
    """From E g for random unit vectors g: the typical |E g|, and a bound on E's 2-norm.

    |E|^4 <= trace(E^4), which is size^2 times the mean of (g' E^2 h)^2 over pairs of probes.
    """
    gram = _core.matmul(errors.T, errors)
    noise = math.sqrt(gram.trace() / PROBES)
    pairs = gram[np.triu_indices(PROBES, 1)]
    fourth_root = math.sqrt(len(errors) * math.sqrt((pairs * pairs).mean()))
    return noise, CAUTION * max(fourth_root, 2 * noise)


def _norm(block: Array) -> float:
    return math.sqrt(_core.eigh(_core.matmul(block.T, block), 1)[0][0])


def _hidden_norm(growth: float, products: int, size: int) -> float:
    """A bound on E's 2-norm, from |E^q G| <= growth for random probes G (Dixon, 1983).

    With z the direction of that norm, |E^q G| >= |E|^q |z'G|, and size |z'G|^2 is a chi-square.
    """
    return (growth * math.sqrt(size / UNLUCKY_OVERLAP)) ** (1 / products)
