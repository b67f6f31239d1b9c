"""Gram matrices from a sample of the rows, or from 16 bits, never cost accuracy."""

import numpy as np
import pytest
from oracle import assert_fits, decaying, truth

import rgdfast as rf
from rgdfast._problems.pca import plan, share
from rgdfast._problems.pca.routes import CorrectedGram, ExactGram

STRIDE = 3


@pytest.fixture
def take(monkeypatch):
    """Makes the planner choose a route that it keeps for far larger tables."""

    def choose(route):
        monkeypatch.setattr(plan, "plan", lambda job, _: plan.with_fallbacks(route, job))
        monkeypatch.setattr(share, "for_a_share", lambda *_: route)

    return choose


@pytest.fixture(scope="module")
def tall():
    return decaying(24_000, 120, 0.4, "f4")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sample_and_a_few_exact_passes(tall, take, dtype):
    take(CorrectedGram(8, STRIDE))
    model = rf.PCA(5).fit(X := tall.astype(dtype) + 3)
    assert_fits(model, X)
    assert model.report_.solver == "davidson"
    assert [step.passes for step in model.report_.history][:3] == [0.33, 1.33, 2.33]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("margin", [1.02, 1.3, 30])
@pytest.mark.parametrize("kind", ["a column of its own", "a weak axis", "the next axis"])
def test_a_direction_that_only_the_rows_left_out_have(tall, take, kind, margin, seed):
    """Each is an exact eigenvector, so that no other pair's residual gives it away."""
    take(CorrectedGram(8, STRIDE))
    X, k = tall.astype(float), 5
    X[:, 0] *= kind != "a column of its own"
    X[[1, 2]] = X[3:].mean(axis=0) if kind != "a column of its own" else 0
    values, vectors = np.linalg.eigh(np.cov(X.T))
    place = {"a column of its own": 0, "a weak axis": 20, "the next axis": -k - 4}[kind]
    length = np.sqrt((margin * values[-k] - values[place]) * len(X) / 2)
    X[[1, 2]] += length * np.outer([1, -1], vectors[:, place])
    X = X.astype("f4")
    assert_fits(rf.PCA(k, random_state=seed).fit(X), X)


@pytest.mark.parametrize(("crowd", "level"), [(14, 0.97), (14, 0.9), (30, 0.9)])
def test_a_row_left_out_lifts_an_axis_over_a_crowd(take, crowd, level):
    """With one value in each row the covariance is diagonal, so no residual shows a missing axis."""
    take(CorrectedGram(8, STRIDE))
    size, rows = 768, np.arange(768 * 8 * STRIDE)
    variances = np.full(size, 0.02)
    variances[: 3 + crowd] = [1.3, 1.1, 1, *np.linspace(level, level - 0.05, crowd)]
    variances[-1] = 0.8
    X = np.zeros((len(rows), size), "f4")
    X[rows, rows // (2 * STRIDE) % size] = (-1) ** (rows // STRIDE)
    X[1] = 0
    X *= np.sqrt(variances / X.var(axis=0, dtype=float))
    X[1, -1] = np.sqrt((1.04 - variances[-1]) * len(rows))
    assert rf.PCA(3).fit(X).explained_variance_ == pytest.approx([1.3, 1.1, 1.04], rel=1e-3)


@pytest.mark.parametrize("kind", ["alternating", "heavy tails", "flat", "a constant sample"])
def test_rows_that_a_sample_misrepresents(tall, take, kind):
    take(CorrectedGram(8, STRIDE))
    rng, X = np.random.default_rng(0), tall.copy()
    if kind == "alternating":
        X[::STRIDE] = X[::STRIDE, ::-1]
    elif kind == "heavy tails":
        X *= rng.standard_t(2, (len(X), 1)).astype("f4")
    elif kind == "flat":
        X = rng.standard_normal(X.shape, "f4")
    else:
        X[::STRIDE] = 1
    assert_fits(rf.PCA(5).fit(X), X)


def test_a_fault_in_a_row_left_out_is_named(tall, take):
    take(CorrectedGram(8, STRIDE))
    X = tall.copy()
    X[[301, 600], 7] = np.nan
    with pytest.raises(ValueError, match="row 301, column 7"):
        rf.PCA(5).fit(X)
    X[600, 7] = 0
    with pytest.raises(ValueError, match="row 301, column 7"):
        rf.PCA(5).fit(X)


@pytest.mark.parametrize("wanted", [None, 0.9])
@pytest.mark.parametrize(("power", "faint"), [(0.05, 0), (0.05, 4), (0.05, 60), (1.5, 0)])
def test_many_components_from_16_bits(take, wanted, power, faint):
    take(ExactGram("shorts", wanted))
    sizes = np.arange(1, 121) ** -power * np.where(np.arange(120) < faint, 0.01, 1)
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((120, 120)))[0]
    X = ((rng.standard_normal((24_000, 120)) * sizes) @ axes).astype("f4")
    model = rf.PCA(wanted).fit(X)
    assert_fits(model, X)
    if wanted:
        variances = truth(X).variances
        assert model.n_components_ == np.searchsorted(variances.cumsum() / variances.sum(), 0.9) + 1
    if (power, faint) == (0.05, 0):
        assert model.report_.passes == 1


@pytest.mark.parametrize("seed", range(6))
def test_a_value_lost_in_the_noise_is_not_beyond_the_rank(take, seed):
    take(CorrectedGram(16))
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((14_000, 2)) @ rng.standard_normal((2, 58))).astype("f4")
    second = np.linalg.eigvalsh(np.cov(X[:, :-1].T))[-1]
    X[:, -1] = 1.7e9
    model = rf.PCA(2, center=False).fit(X)
    assert model.explained_variance_[1] == pytest.approx(second, rel=1e-4)
