"""What every solver class offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from rgdfast import _checks
from rgdfast._gradient.sampling import SAMPLINGS
from rgdfast._gradient.stochastic import Stochastic
from rgdfast._methods.driver import Seed, Snapshot
from rgdfast._methods.verdict import Result
from rgdfast._problems.pca.routes import CovarianceRoute
from rgdfast._problems.pca.uncentred import Request, solve_stream, solve_table
from rgdfast._runtime.context import Context


class Solver(ABC):
    """Immutable settings for one method."""

    @property
    @abstractmethod
    def route(self) -> CovarianceRoute:
        """The method, with these settings. It is for the library's own use."""

    def solve(
        self,
        X: Any,
        k: int = 1,
        *,
        start: Any = None,
        tol: float | None = None,
        max_passes: float | None = None,
        random_state: Seed = 0,
        callback: Callable[[Snapshot], object] | None = None,
        n_threads: int | None = None,
    ) -> Result:
        """The top k eigenpairs of X'X / n, uncentred. Each vector's largest entry is positive.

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
        k, route = _checks.integer("k", k), self.route
        request = Request(k, start, tol, max_passes, random_state, callback, Context(n_threads))
        if not isinstance(X, Iterator):
            return solve_table(route, X, request)
        if not isinstance(route, Stochastic):
            name = type(self).__name__
            raise ValueError(f"{name} reads X many times, so X cannot be an iterator.")
        return solve_stream(route, X, request)


def check_steps(step: object, batch_size: object, sampling: object) -> None:
    if step is not None:
        _checks.number("step", step)
    if batch_size is not None:
        _checks.integer("batch_size", batch_size)
    _checks.choice("sampling", sampling, SAMPLINGS)
