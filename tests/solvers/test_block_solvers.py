import dataclasses

import numpy as np
import pytest
from oracle import assert_eigenpairs, assert_fits, decaying

import rgdfast as rf
from rgdfast.solvers import Davidson, Krylov


@pytest.mark.parametrize(
    "solver", [Krylov(), Krylov(block_size=1), Krylov(5), Davidson()], ids=repr
)
@pytest.mark.parametrize("shape", [(3000, 300), (300, 1000)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_solve_is_uncentred_and_divides_by_n(solver, shape, dtype):
    X = decaying(*shape, dtype=dtype) + np.float32(0.01)
    seen = []
    values, vectors, report = solver.solve(X, 4, callback=seen.append)
    Z = X / np.sqrt(len(X), dtype=float)
    assert_eigenpairs(Z, np.linalg.svd(Z, compute_uv=False) ** 2, values, vectors, report.tol)
    assert tuple(snapshot[:2] for snapshot in seen) == report.history


@pytest.mark.parametrize("solver", [Krylov(), Davidson()], ids=repr)
def test_a_start_at_a_saddle_is_left(solver):
    diagonal = np.ones(1500)
    diagonal[:2] = 2, 1.5
    values, vectors, _ = solver.solve(np.diag(diagonal), start=np.eye(1500)[1])
    assert values[0] * 1500 == pytest.approx(4)
    assert abs(vectors[0, 0]) == pytest.approx(1)


def test_a_good_start_saves_passes():
    X = decaying(2000, 500, 0.3)
    cold = Krylov().solve(X, 3)
    assert Krylov().solve(X, 3, start=cold.vectors).report.passes < cold.report.passes


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_direction_that_the_sample_lacks_is_found(is_wide, order):
    X = decaying(9000, 1100, dtype="f4")
    X[:, 5], X[1000] = 0, 0
    X[1000, 5] = np.sqrt(9000 / 2.9)  # third by a little, and in a line that no sample takes
    X = np.asarray(X.T if is_wide else X, order=order)
    model = rf.PCA(3, solver="krylov").fit(X)
    assert model.report_.passes % 1  # it started from a sample
    assert_fits(model, X)
    assert rf.PCA(3, solver="krylov", max_passes=15).fit(X).report_.passes % 1 == 0


@pytest.mark.parametrize("shape", [(9000, 1100), (1100, 9000)])
def test_a_fault_in_the_sample_is_named_by_its_place_in_the_whole(shape):
    X = np.ones(shape, "f4")
    X[len(X) // 2 :, X.shape[1] // 2 :] = np.inf
    for solver in "krylov", "auto":
        with pytest.raises(ValueError, match=f"row {len(X) // 2}, column {X.shape[1] // 2}"):
            rf.PCA(30, solver=solver).fit(X)


def test_settings_are_immutable_and_checked():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Krylov().block_size = 4
    with pytest.raises(ValueError, match="block_size"):
        Krylov(0)
    with pytest.raises(ValueError, match=r"start must have shape \(4, 2\)"):
        Krylov().solve(np.eye(4), 2, start=np.ones((4, 1)))


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("solver", ["exact", "krylov", "davidson"])
def test_routes_on_each_instruction_set(solver):
    X = decaying(5000, 250, dtype="f4") + np.float32(2)
    model = rf.PCA(7, solver=solver).fit(X)
    assert_fits(model, X)
    assert model.report_.solver == solver


HOSTILE_TO_ROUNDING = {
    "outliers": lambda X, rng: X * np.where(rng.random(X.shape) < 1e-5, 300, 1),
    "heavy tails": lambda X, rng: X * rng.standard_t(2, (len(X), 1)),
    "mixed units": lambda X, rng: X * 10 ** rng.uniform(-3, 3, X.shape[1]),
    "copied columns": lambda X, rng: X[:, rng.integers(0, 30, X.shape[1])],
    "copied rows": lambda X, rng: X[rng.integers(0, 40, len(X))],
    "a grid of values": lambda X, rng: np.round(X * 10) / 3,
    "flat": lambda X, rng: rng.standard_normal(X.shape),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", HOSTILE_TO_ROUNDING)
@pytest.mark.parametrize("k", [1, 10, 26])
@pytest.mark.parametrize("bits", [8, 16])
def test_rounding_never_costs_accuracy(bits, k, kind, dtype):
    X = HOSTILE_TO_ROUNDING[kind](decaying(12_000, 160), np.random.default_rng(k)).astype(dtype)
    assert_fits(rf.PCA(k, solver=Davidson(bits)).fit(X), X)


def test_a_residual_just_above_tol_gets_another_step():
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((2000, 400)) / np.arange(1, 401) ** 0.5).astype(np.float32)

    def solve(tol):  # with a callback, the residual is looked at after every step
        return Krylov().solve(X, 10, tol=tol, callback=lambda _: None).report

    reached = next(step.residual for step in solve(2e-5).history if step.residual < 1e-3)
    report = solve(reached * (1 - 1e-5))
    assert (report.solver, report.converged) == ("krylov", True)
