import math

import pytest

from rgdfast._core import GraphShape
from rgdfast._problems.eigh.plan import PencilJob, opening, plan
from rgdfast._problems.eigh.routes import (
    Dense,
    GeneralizedDavidson,
    Iterative,
    PlainKrylov,
    Reciprocals,
    ShiftInvert,
)

MEMORY = 8e9


def dense(size, k=10, **more):
    return PencilJob(size, k, "dense", 26.0 * size**2, MEMORY, **more)


def operator(size, **more):
    return PencilJob(size, 10, "operator", 1000.0 * size, MEMORY, **more)


def sparse(size, per_row, depth, breadth, **more):
    stored, graph = size * per_row, GraphShape(depth, breadth, 1)
    settings = {"is_low_end": True, "stored": stored, "graph": graph, **more}
    return PencilJob(size, 10, "sparse", 400.0 * stored, MEMORY, **settings)


PLANE = sparse(200_000, 5, 900, 320)
CUBE = sparse(200_000, 7, 170, 1950)
NEIGHBOURS = sparse(200_000, 25, 9, 70_000)


@pytest.mark.parametrize(
    ("problem", "first"),
    [
        (dense(30), Dense),
        (dense(8000), PlainKrylov),
        (dense(2000, k=600), Dense),
        (dense(1500, has_B=True, is_low_end=True), ShiftInvert),
        (PLANE, ShiftInvert),
        (CUBE, PlainKrylov),
        (NEIGHBOURS, PlainKrylov),
        (NEIGHBOURS._replace(has_B=True, is_lumped=True), PlainKrylov),
        (NEIGHBOURS._replace(has_B=True), GeneralizedDavidson),
        (sparse(2916, 9, 54, 76, has_B=True), ShiftInvert),
        (CUBE._replace(has_preconditioner=True), GeneralizedDavidson),
        (CUBE._replace(has_target=True), ShiftInvert),
        (CUBE._replace(factor=(1e6, 1e7)), ShiftInvert),
        (PLANE._replace(memory=1e8), PlainKrylov),
        (PLANE._replace(memory=1e8, is_graded=True), Reciprocals),
        (PLANE._replace(passes=5), PlainKrylov),
        (operator(1024, has_B=True, is_low_end=True), Dense),
        (operator(100_000, has_B=True), GeneralizedDavidson),
    ],
)
def test_the_first_route(problem, first):
    assert type(plan(problem)[0]) is first


@pytest.mark.parametrize("problem", [dense(8000), PLANE, CUBE, NEIGHBOURS, operator(100_000)])
def test_an_iteration_is_cut_short_only_for_a_direct_route(problem):
    *earlier, last = (route for route in plan(problem) if route != Reciprocals())
    assert not isinstance(last, Iterative) or last.patience == math.inf
    assert all(route.patience < math.inf for route in earlier if isinstance(route, Iterative))


def test_a_large_operator_has_no_route_to_sigma():
    assert plan(operator(100_000, has_target=True)) == []


def test_a_graph_is_looked_at_only_as_closely_as_it_needs():
    assert opening(NEIGHBOURS._replace(graph=None, is_low_end=False)).solver == "krylov"
    assert opening(NEIGHBOURS._replace(graph=None)) is None
    assert opening(NEIGHBOURS).patience < math.inf
    assert opening(sparse(200_000, 3, 40, 20_000)) is None  # a tree


def test_a_failed_iteration_is_not_repeated_before_the_factor():
    assert plan(CUBE._replace(tried_steps=10_000))[0].solver == "shift-invert"
