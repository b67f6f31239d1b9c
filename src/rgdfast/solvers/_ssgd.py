"""Stochastic scaled gradient descent (Li and Jordan, 2023)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rgdfast import _checks
from rgdfast._gradient.ssgd import ScaledDescent
from rgdfast._methods.driver import Seed, Snapshot
from rgdfast._methods.verdict import Result
from rgdfast._problems.pca.uncentred import Request, solve_sampled_pencil
from rgdfast._runtime.context import Context
from rgdfast.solvers._base import check_steps


@dataclass(frozen=True)
class SSGD:
    """v <- unit(v + step ((v'B~ v) A~ v - (v'A~ v) B~ v + noise)), with A~ and B~ independent.

    It finds the top vector of A v = t B v in O(d) a step. A numeric `step` with `batch_size=1`
    is the published rule.

    Parameters
    ----------
    step : float, optional
        A constant step. By default the columns are brought to the same size, and step t is
        2 / (rms(gradient) t^0.67).
    batch_size : int
        Rows for A~, and as many again for B~.
    sampling : "shuffle", "replacement" or "order"
    average : bool, optional
        Whether to return the mean of the iterates after a burn-in of about a quarter of them. By
        default, only with the default step.
    noise : float
        The radius of the spherical noise, which helps to leave a saddle.
    center : bool
        Whether to take off the columns' means, at the cost of a pass. The paper does not.
    """

    step: float | None = None
    batch_size: int = 64
    sampling: str = "shuffle"
    average: bool | None = None
    noise: float = 0.0
    center: bool = False

    def __post_init__(self) -> None:
        check_steps(self.step, _checks.integer("batch_size", self.batch_size), self.sampling)
        _checks.number("noise", self.noise, zero=True)
        if self.average is not None:
            _checks.flag("average", self.average)
        _checks.flag("center", self.center)

    def solve(
        self,
        X: Any,
        Y: Any = None,
        k: int = 1,
        *,
        pencil: bool = False,
        start: Any = None,
        tol: float | None = None,
        max_passes: float | None = None,
        random_state: Seed = 0,
        callback: Callable[[Snapshot], object] | None = None,
        n_threads: int | None = None,
    ) -> Result:
        """The top canonical pair of two views, as one stacked unit vector.

        The views may also be given together, as ``solve((X, Y))``. With ``pencil=True``, X and Y are
        instead samples of rows for A = X'X / len(X) and B = Y'Y / len(Y). The other arguments are
        those of every solver's `solve`.
        """
        if isinstance(X, tuple) and len(X) == 2 and (Y is None or _checks.is_integer(Y)):
            (X, Y), k = X, k if Y is None else Y
        if Y is None or k != 1:
            raise ValueError("SSGD takes two sets of rows, X and Y, and finds k=1 vector.")
        request = Request(1, start, tol, max_passes, random_state, callback, Context(n_threads))
        return solve_sampled_pencil(ScaledDescent(**vars(self)), X, Y, request, is_pencil=pencil)
