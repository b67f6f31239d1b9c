"""The steps that the papers' rules are made of (Chen, Xu and Li, 2022).

A = mean(a a') over the rows a. W is the d x k iterate, with orthonormal columns, and V is the
estimate of A W that it follows. The papers have k = 1. `rgdfast.reference` has each in plain NumPy.
"""

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._gradient.sampling import Draw
from rgdfast._methods.driver import Run
from rgdfast._passes.thin import make_orthonormal


def retraction(W: Array, run: Run) -> Array:
    """w / |w|; for k vectors, the Q of W = Q R where R has a positive diagonal.

    Dependent columns get any orthonormal basis around them. The compiled steps below each end with
    the same map, and this one is for starts and averages.
    """
    Q = np.array(W, FLOAT64, order="C")
    try:
        for _ in range(2):  # the second round removes what rounding left of the overlaps
            make_orthonormal(Q, Q.shape[1], run.rng, run.context)
    except np.linalg.LinAlgError:
        make_orthonormal(Q, 0, run.rng, run.context)
    return Q


def gradient_step(ascent: _core.Ascent) -> None:
    """W <- retraction(W + step (I - W W') V), for V as it stands.

    Oja's rule leaves out the projection I - W W', here and below.
    """
    ascent.step()


def rank_one_updates(ascent: _core.Ascent, rows: Draw) -> None:
    """For each row a: W <- retraction(W + step (I - W W') a (a'W)), in O(d k) work."""
    _core.RankOneSteps(ascent, rows.sampler()).run()


def mini_batch_updates(ascent: _core.Ascent, rows: Draw, batch_size: int) -> None:
    """For each batch: V = mean(a a'W) + any noise, and then a gradient step."""
    ascent.accumulate(rows.sampler(), batch_size, recursive=False, steps=True)


def outer_gradient(ascent: _core.Ascent, rows: Draw, batch_size: int) -> None:
    """These rows' part of V_0 = mean(a a'W_0), the mean of `batch_size` that starts an epoch."""
    ascent.accumulate(rows.sampler(), batch_size, recursive=False, steps=False)


def sarah_recursion(ascent: _core.Ascent, rows: Draw, batch_size: int) -> None:
    """For each batch: V_t = V_t-1 + mean(a a'(W_t - W_t-1)), and then a gradient step.

    V is neither transported nor projected. Its noise shrinks with the steps, which is why the
    method converges linearly.
    """
    ascent.accumulate(rows.sampler(), batch_size, recursive=True, steps=True)
