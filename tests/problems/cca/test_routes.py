"""Which routes a CCA tries, and that each gives the answer."""

import numpy as np
import pytest
from genotypes import write_bed
from oracle import decaying, gaussian

import rgdfast as rf
from rgdfast._checks import FLOAT32, FLOAT64
from rgdfast._problems.cca.plan import PATIENCE, PairJob, plan
from rgdfast._problems.cca.preview import least_correlation
from rgdfast._problems.cca.routes import EachView, JointCovariance, Products

TALL = PairJob(70_000, (60, 40), FLOAT32, False, False, True, np.inf, 1 << 32)


@pytest.mark.parametrize(
    ("solver", "changes", "routes"),
    [
        ("auto", {}, [JointCovariance(FLOAT32), JointCovariance(FLOAT64), EachView()]),
        (
            "auto",
            {"columns": (400, 400)},
            [JointCovariance(FLOAT32), JointCovariance(FLOAT64), EachView()],
        ),
        (
            "auto",
            {"is_strong": True},
            [JointCovariance(FLOAT32, in_shorts=True), JointCovariance(FLOAT64), EachView()],
        ),
        ("auto", {"precision": FLOAT64}, [JointCovariance(FLOAT64), EachView()]),
        ("auto", {"spare_passes": 1}, [JointCovariance(FLOAT64), EachView()]),
        ("auto", {"is_eight_bit": True}, [JointCovariance(FLOAT64), EachView()]),
        ("auto", {"rows": 100, "columns": (9000, 20)}, [EachView()]),
        ("auto", {"columns": (9000, 20)}, [Products(), Products()]),
        ("auto", {"memory": 500_000}, [Products(), Products()]),
        (
            "exact",
            {"columns": (9000, 20), "is_sparse": True},
            [JointCovariance(FLOAT64), EachView()],
        ),
        ("davidson", {"can_join": False}, [Products(PATIENCE), Products(PATIENCE), EachView()]),
    ],
    ids=str,
)
def test_the_plan(solver, changes, routes):
    if routes[-1] == EachView():
        routes = [*routes, EachView(keeps_coarse=True)]
    assert plan(solver, TALL._replace(**changes)) == routes


@pytest.mark.parametrize("ridge", [0, 0.01])
def test_long_float32_views_take_one_pass_on_the_threads_given(ridge, monkeypatch):
    X, Y = np.hsplit(decaying(20_000, 300, 0.3, "f4"), 2)
    expected = rf.CCA(4, ridge=ridge).fit(X.astype("f8"), Y.astype("f8"))
    monkeypatch.setattr("rgdfast._runtime.team._pool", None)  # no other thread can be asked
    model = rf.CCA(4, ridge=ridge, n_threads=1).fit(X, Y)
    assert model.report_.passes == 1
    np.testing.assert_allclose(model.correlations_, expected.correlations_, rtol=1e-4)


def test_a_bed_file_is_filled_with_weighted_means_and_its_passes_count(tmp_path):
    rng = np.random.default_rng(0)
    G = rng.binomial(2, 0.3, (400, 20)).astype("i1")
    Y, weights = gaussian(400, 3) + G[:, :3], np.where(G[:, 0] > 0, 9.0, 1.0)
    G[rng.random(G.shape) < 0.3] = -127
    path = write_bed(tmp_path / "g.bed", G)
    expected = rf.CCA(missing=-127).fit(G, Y, weights)
    model = rf.CCA().fit(path, Y, weights)
    np.testing.assert_allclose(model.correlations_, expected.correlations_, rtol=1e-6)
    assert model.report_.passes == pytest.approx(1 + 20 / 23)
    with pytest.raises(ValueError, match="max_passes=1 is too few"):
        rf.CCA(max_passes=1).fit(path, Y)


def test_a_missing_code_that_cannot_occur_is_refused():
    with pytest.raises(ValueError, match="missing=-1 cannot occur"):
        rf.CCA(1, missing=-1).fit(np.eye(9, 2, dtype="u1"), np.eye(9, 1, dtype="u1"))


def views_that_share(strength, rows=20_000, columns=120):
    rng = np.random.default_rng(0)
    shared = strength * rng.standard_normal((rows, 3))
    noise = rng.standard_normal((2, rows, columns))
    return (shared @ rng.standard_normal((2, 3, columns)) + noise).astype("f4")


@pytest.mark.parametrize(
    ("strength", "k", "is_strong"), [(1, 3, True), (1, 4, False), (0, 1, False)]
)
def test_a_few_rows_tell_strong_correlations_from_chance(strength, k, is_strong):
    assert (least_correlation(*views_that_share(strength), k) > 0.6) == is_strong


@pytest.mark.parametrize("value", [0, 7, np.nan, np.inf])
def test_a_preview_of_a_view_without_variance_finds_nothing(value):
    X, Y = views_that_share(1)
    assert least_correlation(np.full_like(X, value), Y, 2) == 0


@pytest.mark.parametrize("strength", [1, 0.1, 0])
def test_sixteen_bits_give_way_where_they_would_miss_tol(strength, monkeypatch):
    X, Y = views_that_share(strength)
    expected = rf.CCA(3).fit(X.astype("f8"), Y.astype("f8"))
    monkeypatch.setattr("rgdfast._problems.cca.plan._looks_strong", lambda *_: True)
    found = rf.CCA(3).fit(X, Y)
    a, b = (scores / np.linalg.norm(scores, axis=0) for scores in found.transform(X, Y))
    X, Y = (view - view.mean(axis=0, dtype="f8") for view in (X, Y))
    own = np.vstack([X.T @ a, Y.T @ b]) * expected.correlations_
    residuals = np.linalg.norm(np.vstack([X.T @ b, Y.T @ a]) - own, axis=0)
    assert found.report_.converged
    assert (residuals <= 1e-4 * np.linalg.norm(own, axis=0)).all()
