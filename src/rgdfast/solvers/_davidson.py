"""Variance-reduced Davidson: a cheap, noisy covariance, corrected by a few exact products."""

import math
from dataclasses import dataclass

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._linalg import combine, extend_basis, norms
from rgdfast._operators.covariance import DataOperator
from rgdfast.solvers._base import Solver
from rgdfast.solvers._driver import Pairs, Run
from rgdfast.solvers._exact import Exact
from rgdfast.solvers._krylov import leading_pairs

PROBES = 4  # random columns that measure the noise
SPARE = 2  # pairs beyond k, at least
CAUTION = 4  # on a bound that is typically three times too large already
MOST_PRODUCTS = 6


def block_width(operator: DataOperator, k: int) -> int:
    return _core.padded(k + SPARE + PROBES, operator.precision.itemsize)


@dataclass(frozen=True)
class Davidson(Solver):
    """For tall, dense data: the covariance in 8 bits, then one or two exact passes.

    As in iRSRG, exact products cancel the noise of cheap ones. Here the noisy covariance M is
    corrected to be exact on a basis Q, and its top vectors join that basis. For a vector with a
    part u outside Q, the true residual differs from M's by at most |C - M| |u|, and random probes
    measure |C - M|. Where the noise is too large for that, the exact route takes over.

    Parameters
    ----------
    bits : 8 or 16
        What the values are rounded to. At 16 they are rounded at random, so the size of the noise is
        known beforehand, and with many rows it is often small enough to need no exact pass.
    """

    bits: int = 8

    _reads_dense_blocks = True

    def __post_init__(self) -> None:
        if self.bits not in (8, 16):
            raise ValueError(f"bits must be 8 or 16, not {self.bits!r}.")

    def _find(self, operator: DataOperator, k: int, run: Run, start: Array | None = None) -> Pairs:
        run.solver = "davidson"
        if 2 * block_width(operator, k) <= operator.size and not operator.source.is_sparse:
            run.require(operator.passes_for_gram())
            pairs = _Correction(operator, k, run, "bytes" if self.bits == 8 else "shorts").solve()
            if pairs.converged or not run.affords(1):
                return pairs
        return Exact()._find(operator, k, run)


class _Correction:
    def __init__(self, operator: DataOperator, k: int, run: Run, arithmetic: str) -> None:
        self.operator, self.k, self.run = operator, k, run
        self.gram = operator.rounded_gram(arithmetic)
        self.M, self.Q = self.gram.matrix, np.empty((operator.size, 0))
        self.count = block_width(operator, k) - PROBES

    def solve(self) -> Pairs:
        k, run, size = self.k, self.run, self.operator.size
        pairs = self._leading(None)
        expected = self.operator.dither_level()  # the noise's Frobenius norm, roughly
        if self.gram.dither is None:
            expected *= 60
            answer = pairs._replace(
                errors=pairs.errors + expected / math.sqrt(size), estimated=True
            )
        else:
            answer = pairs._replace(errors=pairs.errors + self.gram.errors(*pairs[:2]))
            run.record(answer.residuals[:k].max())
            if run.history[-1].residual <= run.tol:
                return answer.first(k)
        if not run.affords(1) or 2 * expected > pairs.values[k - 1]:
            return answer.first(k)._replace(converged=False)

        probes = run.rng.standard_normal((size, PROBES))
        noise, bound = _noise_levels(self._correct(pairs.vectors, probes)[:, -PROBES:])

        for products in range(1, MOST_PRODUCTS + 1):
            pairs = self._leading(pairs.vectors)
            values, vectors = pairs.values, pairs.vectors
            outside = vectors - _core.matmul(self.Q, _core.matmul(self.Q.T, vectors))
            unknown = norms(outside)
            answer = Pairs(values, vectors, pairs.errors + bound * unknown, False).first(k)
            run.record(answer.residuals.max())
            if bound > CAUTION * values[k - 1] / 2:
                break  # the noise could hide a whole eigenvalue
            # Any value that the noise could lift above the k-th has to be in the basis too.
            rivals = values >= values[k - 1] - noise
            is_enclosed = not rivals[-1] and unknown[rivals].max() < 0.5
            if is_enclosed and answer.residuals.max() <= run.tol:
                return answer._replace(converged=True)
            if products == MOST_PRODUCTS or not run.affords(1):
                break
            wanted = bound * unknown > run.tol / 8 * values
            if self.Q.shape[1] + 2 * self.count > size:
                break
            if rivals[-1]:
                self.count += 8
            if wanted.any():
                self._correct(outside[:, wanted], np.empty((size, 0)))
        return answer

    def _leading(self, start: Array | None) -> Pairs:
        resources, tol = self.operator.resources, self.run.tol / 4
        return leading_pairs(self.M, self.k, self.count, self.run, resources, tol, start)

    def _correct(self, block: Array, probes: Array) -> Array:
        """Makes M exact on new columns. Returns its errors on them, outside the basis."""
        resources, known = self.operator.resources, self.Q.shape[1]
        for columns in block, probes:
            if columns.size:
                self.Q = np.hstack([self.Q, columns])
                if self.Q.shape[1] > columns.shape[1]:  # the first block is orthonormal already
                    extend_basis(
                        self.Q, self.Q.shape[1] - columns.shape[1], self.run.rng, resources
                    )
        B = self.Q[:, known:].astype(self.operator.precision)
        images = self.operator.apply(B)
        B = B.astype(FLOAT64)
        D = images - combine(self.M, B, resources)
        within = _core.matmul(self.Q.T, D)
        D -= _core.matmul(self.Q, within)
        # M += D B' + B D' + B (B'D) B', as U B' + B U'.
        U = D + _core.matmul(B, within[known:] + within[known:].T) / 4
        self.M += _core.matmul(np.hstack([U, B]), np.hstack([B, U]).T)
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
