"""The verdict, and the loops that act on it, with made-up methods."""

import itertools

import numpy as np
import pytest

import rgdfast as rf
from rgdfast._checks import FLOAT64
from rgdfast._methods.driver import Iteration, Run, drive, first_converged
from rgdfast._methods.verdict import Estimate, is_converged
from rgdfast._runtime.context import Context


def estimate(error, value=1.0, **flags):
    return Estimate(np.array([value]), np.ones((1, 1)), np.array([error]), **flags)


def falling(rate, run):
    for step in itertools.count(1):
        run.context.count(1)
        yield Iteration(estimate(rate**step), 1, step)


def new_run(max_passes=None):
    return Run(Context(), FLOAT64, 1e-3, max_passes)


def test_the_verdict():
    assert is_converged(estimate(1e-4), 1e-3)
    assert is_converged(estimate(1e-16, 0.0, rounding=2e-16), 1e-3)
    for wrong in (
        estimate(2e-3),
        estimate(1e-16, 0.0),
        estimate(np.nan),
        estimate(0.0, is_settled=False),
        estimate(0.0, is_measured=False),
    ):
        assert not is_converged(wrong, 1e-3)


@pytest.mark.parametrize(
    ("rate", "max_passes", "patience", "steps"),
    [(0.5, None, None, 10), (0.5, 4, None, 4), (0.5, None, 6, 10), (0.9, None, 6, 6)],
)
def test_when_the_driver_stops(rate, max_passes, patience, steps):
    run = new_run(max_passes)
    drive(falling(rate, run), 1, run, patience)
    assert [step.passes for step in run.history] == list(range(1, steps + 1))


def test_max_passes_lifts_the_default_patience():
    run = new_run(100_000)
    assert is_converged(drive(falling(0.9995, run), 1, run), run.tol)


def test_a_failed_route_gives_way_and_the_best_failure_is_kept():
    run = new_run()
    good, fair, bad = (estimate(error) for error in (1e-4, 1e-2, 1.0))
    assert first_converged([lambda: bad, lambda: good, pytest.fail], run) is good
    assert first_converged([lambda: fair, lambda: bad], run) is fair


def test_the_advice_names_the_limit_that_kept_the_next_route_out():
    run = new_run()
    routes = [lambda: estimate(1.0), lambda: run.context.require(1e30, "It", "")]
    with pytest.warns(rf.ConvergenceWarning, match="raise memory"):
        run.report(first_converged(routes, run))
