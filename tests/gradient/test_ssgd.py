import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from oracle import gaussian

import rgdfast as rf
from bench.studies.coverage import HARD, Population, study
from rgdfast import reference
from rgdfast.solvers import SSGD

pytestmark = pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")


def signed(vector, dx):
    return vector * np.sign(vector[np.abs(vector[:dx]).argmax()])


def sine_squared(a, b):
    return 1 - (a @ b) ** 2 / (a @ a) / (b @ b)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("store", [np.asarray, np.float32, sp.csc_array])
@pytest.mark.parametrize(("dx", "dy"), [(1, 2), (9, 5), (140, 131)])
@pytest.mark.parametrize("b", [1, 6])
def test_step_for_step(b, dx, dy, store):
    X, Y, other = (
        gaussian(240, d, seed=seed).astype("f4").astype(float)
        for seed, d in enumerate([dx, dy, dx])
    )
    solver, options = SSGD(1e-3, b, "order"), {"max_passes": 1}
    x, y, z = (rows.reshape(-1, b, rows.shape[1]) for rows in (X, Y, other))
    start = reference.retraction(gaussian(dx + dy, seed=5))
    expected = reference.ssgd(zip(x[::2], y[::2], x[1::2], y[1::2], strict=True), start, 1e-3)
    atol = 1e-6 if store is np.float32 else 1e-11
    np.testing.assert_allclose(
        solver.solve((store(X), store(Y)), start=start, **options).vectors[:, 0],
        signed(expected, dx),
        atol=atol,
    )
    start = reference.retraction(start[:dx])
    expected = reference.ssgd_pencil(zip(x, z, strict=True), start, 1e-3)
    result = solver.solve(store(X), store(other), pencil=True, start=start, **options)
    np.testing.assert_allclose(result.vectors[:, 0], signed(expected, dx), atol=atol)


def test_defaults_are_free_of_each_column_s_units():
    population, units = Population(), np.logspace(-6, 6, 9)
    rows = population.rows(100_000, 0)
    usual, scaled = (SSGD(center=True).solve(*np.hsplit(rows * u, [5])) for u in (1, units))
    assert sine_squared(usual.vectors[:, 0], population.direction) < 1e-3
    assert sine_squared(usual.vectors[:, 0], scaled.vectors[:, 0] * units) < 1e-12
    assert usual.values == pytest.approx(0.8, abs=0.01)
    assert (usual.report.passes, usual.report.estimated) == (20, False)


def test_a_sampled_pencil_of_two_sizes():
    a, b = gaussian(9000, 4) * [1, 3, 1, 2], gaussian(5000, 4, seed=1) * [1, 3, 0.4, 2]
    top = scipy.linalg.eigvalsh(a.T @ a / 9000, b.T @ b / 5000)[-1]
    assert SSGD().solve(a, b, pencil=True).values == pytest.approx(top, rel=1e-3)


def test_noise_leaves_a_saddle_that_the_samples_cannot():
    a = np.tile(np.diag([2.0, 1]), (2000, 1))
    options = {"pencil": True, "start": [0, 1], "max_passes": 1}
    assert SSGD(0.01, 2).solve(a, np.sign(a), **options).vectors[0, 0] == 0
    assert (
        abs(SSGD(0.01, 2, average=False, noise=0.01).solve(a, np.sign(a), **options).vectors[0, 0])
        > 0.99
    )


@pytest.mark.parametrize("solver", ["quotient", "ssgd"])
def test_streams_give_weights_and_loadings(solver):
    X, Y = np.hsplit(Population().rows(300_000, 1), [5])
    batches = zip(np.array_split(X, 2000), np.array_split(Y, 2000), strict=True)
    model, exact = rf.StreamingCCA(solver=solver).fit(batches), rf.CCA(1).fit(X, Y)
    for name in "correlations_", "x_weights_", "y_weights_", "x_loadings_", "y_loadings_":
        np.testing.assert_allclose(
            getattr(model, name), getattr(exact, name), atol=0.04 * abs(getattr(exact, name)).max()
        )
    with pytest.raises(ValueError, match="cannot merge"):
        model.merge(model)


def test_errors_and_coverage_on_skewed_rows():
    results = study(
        200_000, 60, ["CCA exact", "CCA quotient", "CCA ssgd", "PCA1 oja", "PCA1 krasulina"]
    )
    assert results["CCA ssgd"][0] < 1e-3
    assert results["CCA quotient"][0] < 3 * results.pop("CCA exact")[0]
    assert all(0.9 <= given * coverage <= 0.99 for _, given, coverage in results.values())


@pytest.mark.parametrize(
    ("rows", "solver", "shape"),
    [(3000, "CCA quotient", ()), (10_000, "CCA ssgd", ()), (25_000, "CCA quotient", HARD)],
)
def test_intervals_hold_on_a_stream_that_is_only_just_long_enough(rows, solver, shape):
    _, given, coverage = study(rows, 100, [solver], Population(*shape))[solver]
    assert given > 0.5
    assert 0.92 <= coverage <= 0.99
