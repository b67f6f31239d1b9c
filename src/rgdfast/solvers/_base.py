"""What every solver class offers, and the way from a source to principal axes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array
from rgdfast._linalg import make_orthonormal
from rgdfast._operators.covariance import Covariance, DataOperator, Dual
from rgdfast._operators.preparation import Preparation
from rgdfast._operators.standardised import Standardised
from rgdfast._runtime.resources import Resources
from rgdfast._sources.opening import open_source
from rgdfast._sources.source import Source, precision_for
from rgdfast.solvers._driver import Pairs, Result, Run, Snapshot


class Solver(ABC):
    """Immutable settings for one method."""

    _reads_dense_blocks = False
    _works_in_either_dimension = True

    def solve(
        self,
        X: Any,
        k: int = 1,
        *,
        start: Any = None,
        tol: float | None = None,
        max_passes: float | None = None,
        random_state: Any = 0,
        callback: Callable[[Snapshot], object] | None = None,
        n_threads: int | None = None,
    ) -> Result:
        """The top k eigenpairs of X'X / n, uncentred.

        Parameters
        ----------
        X : n x d data, in any storage that `PCA` takes
            The stochastic solvers also take an iterator of batches of rows, and read it once.
        k : int
        start : d x k array, optional
        tol : float, optional
            The largest relative residual: 1e-4 for float32 and narrower data, else 1e-8.
        max_passes : number, optional
            The most reads of the data.
        random_state : int, Generator or None
        callback : callable, optional
            Called with (passes, residual, vectors) each time that the solver looks at its progress.
        n_threads : int, optional
        """
        if isinstance(X, Iterator):
            run = Run(FLOAT64, tol, max_passes, random_state, callback)
            return self._solve_stream(X, _checks.integer("k", k), start, run)
        source = open_source(X, Resources(n_threads))
        if _checks.integer("k", k) > source.shape[1]:
            raise ValueError(f"k={k} is more than the {source.shape[1]} columns of X.")
        precision = precision_for(source.dtype)
        run = Run(precision, tol, max_passes, random_state, callback)
        start = checked_start(start, source.shape[1], k)
        run.needs_moments = False
        problem = Problem(self, source, Preparation(center=False), k, run, start)
        pairs, _ = problem.solve(k)
        values = pairs.values * problem.data.total_variance(source.shape[0])
        return Result(values, pairs.vectors.astype(precision, copy=False), run.report(pairs))

    def _solve_stream(self, batches: Iterator[Any], k: int, start: Any, run: Run) -> Result:
        raise ValueError(f"{type(self).__name__} reads X many times, so X cannot be an iterator.")

    def _prefers_dense_blocks(self, source: Source, k: int) -> bool:
        return self._reads_dense_blocks

    @abstractmethod
    def _find(self, operator: Any, k: int, run: Run, start: Array | None = None) -> Pairs:
        """The operator's top k pairs."""


def checked_start(start: Any, size: int, k: int) -> Array | None:
    if start is None:
        return None
    start = np.array(start, FLOAT64)
    if start.shape != (size, k) and (k, start.shape) != (1, (size,)):
        raise ValueError(f"start must have shape ({size}, {k}), not {start.shape}.")
    start = start.reshape(size, k)
    largest = np.abs(start).max(axis=0)
    if not (np.isfinite(largest).all() and largest.all()):
        raise ValueError("start must be finite, and have no column of zeros.")
    return start / largest


class Problem:
    """A source's principal axes, sought in the smaller of its two dimensions."""

    def __init__(
        self,
        solver: Solver,
        source: Source,
        preparation: Preparation,
        k: int,
        run: Run,
        start: Array | None = None,
    ) -> None:
        if source.is_sparse and not source.is_remote and solver._prefers_dense_blocks(source, k):
            source = source.densified()
        self.solver, self.run, self.start = solver, run, start
        self.data = Standardised(source, preparation, run.precision)
        rows, features = source.shape
        is_wide = (
            features > rows
            and not source.is_remote
            and start is None
            and solver._works_in_either_dimension
        )
        self.operator: DataOperator = (Dual if is_wide else Covariance)(self.data)
        run.count_passes = lambda: source.passes
        run.reserved, source.most_passes = is_wide, run.max_passes

    def solve(self, k: int) -> tuple[Pairs, int]:
        """The top k pairs of Z'Z over its trace, and how many of them are not zero."""
        return self.finish(self.find(k), k)

    def find(self, k: int) -> Pairs:
        """As many of the operator's top k pairs as can be more than zero."""
        most = self.operator.size - (self.operator.transposed and self.data.preparation.center)
        return self.solver._find(self.operator, min(k, most), self.run, self.start)

    def finish(self, pairs: Pairs, k: int) -> tuple[Pairs, int]:
        if isinstance(self.operator, Dual):
            pairs = self._lift(self.operator, pairs, k)
        self.data.source.most_passes = math.inf
        if self.data.columns is None:  # no exact pass was made
            return pairs, k
        return pairs.within_rank(self.data.rounding())

    def _lift(self, dual: Dual, pairs: Pairs, k: int) -> Pairs:
        """v = Z'u / |Z'u|. Its residual is Z' times u's, which is no larger in proportion."""
        values, found = pairs.values, len(pairs.values)
        unresolved = 0 if pairs.converged else dual.noise(values[0], self.run.precision)
        real = int((values > max(dual.floor, unresolved)).sum())
        # Z'u errs by less than eps times Z's Frobenius norm, and has length s_u.
        loss = np.sqrt((1 + self.data.offset_share()) / values[real - 1]) if real else 1
        precision = dual.precision if 4 * EPS[FLOAT32] * loss < self.run.tol else FLOAT64
        weights = np.zeros((dual.size, k))
        lengths = np.sqrt(values[:real]) * np.sqrt(self.data.squares)
        weights[:, :real] = pairs.vectors[:, :real] / lengths
        vectors = dual.lift(weights, precision)
        if real < k:
            vectors[:, real:] = self.run.rng.random((len(vectors), k - real)) - 0.5
        # An overlap with the first vector counts t_1 / t_u times in a residual.
        harmless = self.run.tol / 8 * values[real - 1] / values[0] if real else 0
        make_orthonormal(vectors, real, self.run.rng, dual.resources, harmless)
        values, errors = (np.pad(array, (0, k - found)) for array in (values, pairs.errors))
        values[real:] = 0
        return Pairs(values, vectors, errors, *pairs[3:])
