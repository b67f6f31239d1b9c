"""The verdict, and the loops that act on it, with made-up methods."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import rgdfast as rf
from rgdfast._checks import FLOAT64
from rgdfast._methods.driver import Iteration, Run, drive
from rgdfast._methods.routes import Goal, Known, first_converged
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


def test_only_a_method_that_stops_short_has_given_up():
    run = new_run()
    assert not drive(falling(0.5, run), 1, run).has_given_up
    assert drive(falling(0.9, run), 1, run, patience=6).has_given_up


def test_a_derived_run_leaves_its_parent_as_it_was():
    run = new_run(10)
    search, aside = run.reserving(2).reserving(1), run.reserving(2).aside(1e-6)
    run.context.count(4)
    assert (run.spare_passes, search.spare_passes, aside.spare_passes) == (6, 3, 4)
    assert (run.tol, search.tol, aside.tol) == (1e-3, 1e-3, 1e-6)
    assert run.rng is search.rng is aside.rng
    search.record(estimate(0.5))
    aside.record(estimate(0.25))
    assert run.history == [(4, 0.5)]


def route(find):
    return SimpleNamespace(solver="made up", find=lambda matrix, goal, run: find(goal))


def known(name, error):
    return Known(estimate(error, solver=name, advice=f"{name}'s advice"))


def test_a_failed_route_gives_way_and_the_best_failure_is_kept():
    good, fair, bad = known("good", 1e-4), known("fair", 1e-2), known("bad", 1.0)
    run = new_run()
    assert first_converged([bad, good, route(pytest.fail)], None, Goal(1), run).solver == "good"
    with pytest.warns(rf.ConvergenceWarning, match="^fair stopped.*fair's advice$"):
        run.report(first_converged([fair, bad], None, Goal(1), run))


def test_a_route_starts_from_the_last_answer_or_declines():
    improve = route(lambda goal: estimate(goal.earlier.errors[0] / 10))
    routes = [known("first", 0.05), improve, route(lambda goal: None), improve]
    found = first_converged(routes, None, Goal(1), new_run())
    assert (found.solver, found.errors[0]) == ("made up", pytest.approx(5e-4))


def test_the_advice_names_the_limit_that_kept_the_next_route_out():
    run = new_run()
    routes = [known("bad", 1.0), route(lambda goal: run.context.require(1e30, "It", ""))]
    with pytest.warns(rf.ConvergenceWarning, match="raise memory"):
        run.report(first_converged(routes, None, Goal(1), run))
