"""Settings for the gradient methods of Chen, Xu and Li (2022), and for their ancestors."""

from collections.abc import Callable
from dataclasses import dataclass

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._gradient.irsrg import RecursiveGradient
from rgdfast._gradient.oja import NoisyDescent, SampledAscent
from rgdfast.solvers._base import Solver, check_steps


@dataclass(frozen=True)
class Oja(Solver):
    """w <- unit(w + step A~ w), where A~ comes from one row or a mini-batch (Oja, 1982).

    Parameters
    ----------
    step : float, optional
        A constant step. By default each vector takes 3 / (rms(gradient) t^0.67) at step t.
    batch_size : int, optional
        Rows in a step: by default 1, or 16 for several vectors on dense rows.
    sampling : "shuffle", "replacement" or "order"
    average : bool, optional
        Whether to return the mean of the later iterates. By default, only with the default step.
    """

    step: float | None = None
    batch_size: int | None = None
    sampling: str = "shuffle"
    average: bool | None = None

    def __post_init__(self) -> None:
        check_steps(self.step, self.batch_size, self.sampling)
        if self.average is not None:
            _checks.flag("average", self.average)

    @property
    def route(self) -> SampledAscent:
        return SampledAscent("oja", projects=False, **vars(self))


@dataclass(frozen=True)
class Krasulina(Oja):
    """w <- unit(w + step (I - w w') A~ w) (Krasulina, 1969). Its settings are `Oja`'s."""

    @property
    def route(self) -> SampledAscent:
        return SampledAscent("krasulina", projects=True, **vars(self))


@dataclass(frozen=True)
class RGD(Oja):
    """Noisy Riemannian gradient descent: w <- unit(w + step (I - w w') (A w + e)).

    Parameters
    ----------
    step : float, optional
        A constant step. With the whole gradient, the default is (W'A W)^-1, which makes the rule
        subspace iteration. With mini-batches it is `Oja`'s.
    batch_size : int, optional
        Rows in a step: by default all of them, exactly.
    sampling, average
        As for `Oja`, and only for mini-batches.
    noise : float or callable
        The standard deviation of each entry of e; or a function of the d x k iterate that returns e.
    """

    noise: float | Callable[[Array], object] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.noise):
            _checks.number("noise", self.noise, zero=True)

    @property
    def route(self) -> NoisyDescent:
        return NoisyDescent("rgd", projects=True, **vars(self))


@dataclass(frozen=True)
class IRSRG(Solver):
    """Epochs of one large gradient v, then many steps that update it from a few rows each.

    Each step is w <- unit(w + step (I - w w') v), after v += mean(a a' (w - previous w)).

    Parameters
    ----------
    step : float, optional
        A constant step. The default is about 1 / sqrt(trace(A) x largest eigenvalue), which is
        longer than the paper's 1 / trace(A), and is halved if an epoch loses ground. Each of
        several vectors has its own, from what is left of A without the vectors before it.
    batch_size, inner_steps : int, optional
        Rows in a step, and steps in an epoch. The paper takes the square root of n for each, and
        so does the default, but it takes fewer while the outer batch is small. Several vectors
        with default steps need only a quarter as many steps.
    outer_batch : int
        Rows in the first large gradient. Once there are n or more it is exact, which is RSRG.
    growth : float, optional
        What multiplies the outer batch after each epoch: by default 10, or 2 on a stream.
    sampling : "shuffle", "replacement" or "order"
    """

    step: float | None = None
    batch_size: int | None = None
    inner_steps: int | None = None
    outer_batch: int = 100
    growth: float | None = None
    sampling: str = "shuffle"

    def __post_init__(self) -> None:
        check_steps(self.step, self.batch_size, self.sampling)
        _checks.integer("outer_batch", self.outer_batch)
        if self.inner_steps is not None:
            _checks.integer("inner_steps", self.inner_steps)
        if self.growth is not None and _checks.number("growth", self.growth) < 1:
            raise ValueError(f"growth must be at least 1, not {self.growth!r}.")

    @property
    def route(self) -> RecursiveGradient:
        return RecursiveGradient("irsrg", **vars(self))
