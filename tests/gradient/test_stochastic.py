"""The compiled rules against the NumPy reference, and their defaults."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_fits, counts, decaying, gaussian, truth

import rgdfast as rf
from rgdfast import reference
from rgdfast.solvers import IRSRG, RGD, Krasulina, Oja

unconverged = pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")
RULES = [(Oja, reference.oja), (Krasulina, reference.krasulina)]
STORES = [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array]


def last_iterate(solver, X, start, max_passes=1):
    seen = []
    solver.solve(X, start.shape[1], start=start, max_passes=max_passes, callback=seen.append)
    return seen[-1].vectors


def batches(X, size):
    return [
        X[row] if size == 1 else X[row : row + size] for row in range(0, len(X) - size + 1, size)
    ]


def problem(d, k, dtype="f8", n=300):
    X = (decaying(n, d) * (gaussian(n, d, seed=3) > 0)).astype(dtype)
    return X, reference.retraction(gaussian(d, k, seed=7))


@unconverged
@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(
    ("d", "k", "dtype"),
    [(3, 1, "f8"), (21, 1, "f4"), (21, 4, "f8"), (131, 1, "f8"), (131, 3, "f4")],
)
@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_step_for_step(batch_size, d, k, dtype, store):
    X, start = problem(d, k, dtype)
    exact = X.astype(float)
    for kind, rule in RULES:
        ours = last_iterate(kind(0.05, batch_size, "order"), store(X), start)
        np.testing.assert_allclose(ours, rule(batches(exact, batch_size), start, 0.05), atol=1e-10)
    solver, seen = IRSRG(0.05, batch_size, 200 // batch_size, sampling="order"), []
    solver.solve(iter([store(X)]), k, start=start, callback=seen.append)
    epoch = reference.irsrg_epoch(exact[:100], batches(exact[100:], batch_size), start, 0.05)
    np.testing.assert_allclose(seen[-1].vectors, epoch, atol=1e-10)


@unconverged
def test_a_numeric_step_returns_the_published_rule_s_last_iterate():
    X, start = problem(9, 1)
    epoch = reference.irsrg_epoch(X[:100], batches(X[100:], 10), start, 0.05)
    for solver, rows, passes, expected in [
        (Oja(0.05, sampling="order"), X, 1, reference.oja(X, start, 0.05)),
        (Krasulina(0.05, sampling="order"), X, 1, reference.krasulina(X, start, 0.05)),
        (Oja(0.05), iter([X]), None, reference.oja(X, start, 0.05)),
        (RGD(0.05), X, 4, reference.rgd([X] * 3, start, 0.05)),
        (IRSRG(0.05, 10, 20), iter([X]), None, epoch),
    ]:
        found = solver.solve(rows, start=start, max_passes=passes).vectors
        np.testing.assert_allclose(found * np.sign(found.T @ expected), expected, atol=1e-10)


@unconverged
@pytest.mark.parametrize(("kind", "rule"), RULES)
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("step", [1.0, 1e6])
def test_long_steps_match_too(step, k, kind, rule):
    X, start = np.vstack([np.eye(5)[:1], gaussian(2, 5)]), np.eye(5, k)
    ours = last_iterate(kind(step, 1, "order"), X, start)
    np.testing.assert_allclose(ours, rule(X, start, step), atol=1e-7)


@unconverged
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("batch_size", [None, 1, 10])
def test_rgd_with_an_adversary(batch_size, k):
    X, start = problem(9, k)

    def noise(W):
        return 0.1 * np.roll(W, 1, axis=0)

    solver = RGD(0.3, batch_size, "order", noise=noise)
    ours = last_iterate(solver, X, start, 1 if batch_size else 21)
    rows = batches(X, batch_size) if batch_size else [X] * 20
    np.testing.assert_allclose(ours, reference.rgd(rows, start, 0.3, noise), atol=1e-9)


@unconverged
@pytest.mark.parametrize("batch_size", [None, 2])
def test_random_noise_has_the_stated_size(batch_size):
    X, seen = np.eye(2, 200) * np.sqrt([[2], [0]]), []
    solver = RGD(0.5, batch_size, "order", noise=1e-3)
    solver.solve(X, start=np.eye(200)[0], max_passes=100, callback=seen.append)
    # Each other entry follows x <- (1 - step) x + step e.
    expected = 0.5e-3 / np.sqrt(1 - 0.25)
    assert np.std([s.vectors[1:] for s in seen[20:]]) == pytest.approx(expected, rel=0.05)


@unconverged
def test_irsrg_grows_its_outer_batch_until_it_is_exact():
    X, start = problem(6, 1, n=1000)
    rows, W, seen = iter(np.vstack([X, X])), start, []
    IRSRG(0.1, 5, 4, 10, sampling="order").solve(X, start=start, max_passes=4, callback=seen.append)
    for size in 10, 100, 1000:
        outer = X if size == 1000 else next(reference.in_batches(rows, size, 1))
        W = reference.irsrg_epoch(outer, reference.in_batches(rows, 5, 4), W, 0.1)
    assert [snapshot.passes for snapshot in seen[:4]] == [0.01, 0.13, 1.15, 2.17]
    np.testing.assert_allclose(seen[3].vectors, W, atol=1e-12)


@unconverged
@pytest.mark.parametrize("solver", [Oja, Krasulina, IRSRG])
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("batch_size", [1, 5])
def test_sparse_rows_are_centred_and_weighted_implicitly(batch_size, k, solver):
    X, weights = counts(400, 30, 0.5).astype(float), np.arange(400) % 3 + 1
    model = rf.PCA(k, scale=True, solver=solver(0.002, batch_size), max_passes=3)
    dense = model.fit(X, sample_weight=weights).components_
    np.testing.assert_allclose(
        model.fit(sp.csr_array(X), sample_weight=weights).components_, dense, atol=1e-9
    )


@pytest.mark.parametrize("solver", ["rgd", "irsrg"])
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(("k", "dtype"), [(1, "f8"), (4, "f8"), (4, "f4")])
def test_linear_methods_meet_the_promises(k, dtype, store, solver):
    X = decaying(3000, 40, dtype=dtype) + 5
    assert_fits(rf.PCA(k, solver=solver).fit(store(X)), X)


@pytest.mark.parametrize(("power", "dtype"), [(1, "f4"), (2, "f4"), (2, "f8"), (4, "f8")])
def test_irsrg_needs_few_passes_however_steep_the_spectrum(power, dtype):
    X = decaying(3000, 30, power, dtype)
    model = rf.PCA(5, solver="irsrg").fit(X)
    assert_fits(model, X)
    assert model.report_.passes < 15


@pytest.mark.parametrize("solver", ["rgd", "irsrg"])
@pytest.mark.parametrize("power", [0.5, 1.4, 3])
def test_float32_passes_do_not_flatter_the_residuals(power, solver):
    X = decaying(3000, 40, power, "f4") + 5
    model = rf.PCA(4, solver=solver).fit(X)
    Z, V = truth(X).Z, model.components_.T.astype(float)
    values = model.explained_variance_
    errors = np.linalg.norm(Z.T @ (Z @ V) - V * values, axis=0)
    assert model.report_.converged
    # Rounding the components to float32 moves a residual by up to eps of the largest value.
    assert (errors <= model.report_.residuals * values * 1.02 + 1.2e-7 * values[0]).all()


@unconverged
@pytest.mark.parametrize("mean", [5, 1e6])
def test_float32_batches_lose_nothing_to_a_far_centre(mean):
    X = (decaying(2000, 40) * 3 + mean).astype("f4")
    single, double = (
        rf.PCA(2, solver=Oja(0.01, 20), max_passes=2, tol=tol).fit(X).components_
        for tol in (1e-4, 1e-8)
    )
    np.testing.assert_allclose(single, double, atol=1e-5)


@pytest.mark.parametrize("solver", ["oja", "krasulina"])
@pytest.mark.parametrize("k", [1, 3])
def test_plain_methods_come_close_and_say_how_close(k, solver):
    X = decaying(5000, 30) + 5
    with pytest.warns(rf.ConvergenceWarning, match="after 20 passes with a residual"):
        model = rf.PCA(k, solver=solver).fit(X)
    right, V = truth(X), model.components_.T
    np.testing.assert_allclose(model.explained_variance_, right.variances[:k], rtol=1e-3)
    errors = np.linalg.norm(right.Z.T @ right.Z @ V - V * model.explained_variance_, axis=0)
    np.testing.assert_allclose(
        model.report_.residuals, errors / model.explained_variance_, rtol=1e-6
    )
    assert rf.PCA(k, solver=solver, tol=0.05).fit(X).report_.converged


@unconverged
@pytest.mark.parametrize(
    "solver", [Oja(), Krasulina(), RGD(), RGD(batch_size=8), IRSRG()], ids=repr
)
@pytest.mark.parametrize("k", [1, 3])
def test_defaults_converge_alike_in_any_units(k, solver):
    X = decaying(4000, 25)
    usual = solver.solve(X, k, max_passes=12)
    assert usual.report.residuals.max() < 0.03
    for unit in 1e-6, 1e6, 1e-60, 1e60:
        result = solver.solve(X * unit, k, max_passes=12)
        np.testing.assert_allclose(result.values, usual.values * unit**2, rtol=1e-4)
        assert result.report.residuals.max() == pytest.approx(usual.report.residuals.max(), rel=0.5)


@pytest.mark.parametrize("unit", [1e-90, 1e90])
def test_sparse_rows_in_extreme_units(unit):
    X = decaying(500, 5)
    assert RGD().solve(sp.csr_array(X * unit)).values / unit**2 == pytest.approx(
        RGD().solve(X).values
    )


@unconverged
def test_each_sampling():
    X = np.vstack([gaussian(3000, 2) * [2, 0.1], gaussian(3000, 2) * [0.1, 1]])
    top = {
        s: abs(Oja(0.01, 1, s).solve(X, max_passes=1).vectors[0, 0])
        for s in ("order", "shuffle", "replacement")
    }
    assert top["order"] < 0.1
    assert top["shuffle"] > 0.99
    assert top["replacement"] > 0.99


@pytest.mark.parametrize("solver", [RGD(3.0), Krasulina(3.0), IRSRG(3.0), Oja(3.0)], ids=repr)
def test_a_step_that_diverges_is_explained(solver):
    with pytest.warns(rf.ConvergenceWarning, match="step=3 diverges"):
        solver.solve(decaying(500, 10), max_passes=30)


@pytest.mark.parametrize("solver", [RGD(), IRSRG(outer_batch=10**6)], ids=repr)
def test_a_start_at_a_saddle_is_not_called_converged(solver):
    X = np.diag(np.r_[3, 2, np.linspace(1, 0, 300)])
    with pytest.warns(rf.ConvergenceWarning, match="at a saddle"):
        solver.solve(X, start=np.eye(302)[1])
    assert solver.solve(X, start=np.eye(302)[0]).report.converged


def test_a_step_that_overflows_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        Krasulina(1e300, 4).solve(decaying(500, 10) * 1e3)


@pytest.mark.parametrize("solver", [Oja(), RGD(), IRSRG()], ids=repr)
def test_nan_is_located(solver):
    X = gaussian(500, 4)
    X[321, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 321, column 2"):
        solver.solve(X)


def test_one_pass_gives_an_estimate_and_says_so():
    with pytest.warns(rf.ConvergenceWarning, match="unchecked"):
        report = Oja().solve(decaying(2000, 10), max_passes=1).report
    assert (report.passes, report.estimated, report.converged) == (1, True, False)


@pytest.mark.parametrize("solver", [Oja(), Krasulina(), IRSRG()], ids=repr)
def test_a_stream_of_unknown_length_in_any_batches(solver):
    X = decaying(60_000, 12, 1)
    result = solver.solve(iter(np.array_split(X, 7)), 2)
    np.testing.assert_allclose(result.values, [1, 0.25], rtol=0.05)
    top = np.linalg.eigh(X.T @ X)[1][:, -2:]
    assert np.linalg.norm(top.T @ result.vectors) ** 2 > 1.998
    other = solver.solve(iter([X[:1], X[1:1], X[1:5000], X[5000:]]), 2)
    np.testing.assert_allclose(other.vectors, result.vectors, atol=1e-8)
    with pytest.raises(ValueError, match="used up"):
        solver.solve(iter([]))


@pytest.mark.parametrize(
    "settings", [{"step": 0}, {"step": np.nan}, {"batch_size": 0}, {"sampling": "random"}]
)
@pytest.mark.parametrize("solver", [Oja, RGD, IRSRG])
def test_bad_settings(solver, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        solver(**settings)


def test_rsvrg_converges():
    X = decaying(400, 6)
    w, rng = reference.retraction(np.ones(6)), np.random.default_rng(0)
    for _ in range(25):
        w = reference.rsvrg_epoch(X, X[rng.integers(400, size=(20, 20))], w, 0.3)
    assert rf.theory.potential(w, np.linalg.eigh(X.T @ X)[1][:, -1]) < 1e-16
