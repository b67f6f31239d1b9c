"""With an infinite ridge, the pairs are the singular vectors of Sxy."""

import numpy as np
import pytest
from oracle import gaussian

import rgdfast as rf
from rgdfast._cli.main import main


def two_views(rows, dx, dy=4):
    shared = gaussian(rows, 2, seed=9)
    return [shared @ gaussian(2, d, seed=d) + gaussian(rows, d, seed=d + 1) for d in (dx, dy)]


def assert_singular(model, X, Y):
    left, values, right = np.linalg.svd((X - X.mean(0)).T @ (Y - Y.mean(0)) / (len(X) - 1))
    signs = np.sign((left[:, :2] * model.x_weights_).sum(axis=0))
    np.testing.assert_allclose(model.correlations_, values[:2], rtol=1e-8)
    np.testing.assert_allclose(model.x_weights_, left[:, :2] * signs, atol=1e-7)
    np.testing.assert_allclose(model.y_weights_, right[:2].T * signs, atol=1e-7)


@pytest.mark.parametrize("units", [(1, 1), (1e12, 1e9), (1e-40, 1e30)], ids=str)
@pytest.mark.parametrize("solver", ["exact", "davidson"])
@pytest.mark.parametrize("shape", [(200, 8), (30, 600)], ids=str)
def test_any_units(shape, solver, units):
    X, Y = (view * unit for view, unit in zip(two_views(*shape), units, strict=True))
    assert_singular(rf.CCA(2, ridge=np.inf, solver=solver).fit(X, Y), X, Y)


@pytest.mark.parametrize("shape", [(200, 8), (30, 600)], ids=str)
def test_mixed_units(shape):
    X, Y = two_views(*shape)
    X[:, 0] *= 1e6
    assert_singular(rf.CCA(2, ridge=np.inf).fit(X, Y), X, Y)


@pytest.mark.parametrize("shape", [(200, 8), (6, 8)], ids=str)
def test_a_stream(shape):
    X, Y = two_views(*shape)
    assert_singular(rf.StreamingCCA(2, ridge=np.inf).fit(np.split(X, 2), np.split(Y, 2)), X, Y)


def test_one_infinite_ridge_is_the_limit_of_large_ones():
    X, Y = two_views(200, 8)
    model, near = (rf.CCA(2, ridge=(ridge, 0)).fit(X, Y) for ridge in (np.inf, 1e8))
    np.testing.assert_allclose(model.correlations_, near.correlations_ * 1e4, rtol=1e-6)
    np.testing.assert_allclose(model.x_weights_, near.x_weights_ * 1e4, atol=1e-6)
    np.testing.assert_allclose(model.y_weights_, near.y_weights_, atol=1e-6)


def test_the_command_s_model_loads_and_is_tested(tmp_path):
    X, Y = (1e6 * view for view in two_views(100, 6))
    x, y, saved = (str(tmp_path / name) for name in ("x.npy", "y.npy", "model.npz"))
    np.save(x, X)
    np.save(y, Y)
    assert main(["cca", x, y, "--ridge", "inf", "--json", "-o", saved]) == 0
    model = rf.load(saved)
    assert model.ridge == np.inf
    assert_singular(model, X, Y)
    assert model.significance(X, Y, permutations=99).p_values[0] == 0.01
    with pytest.raises(ValueError, match="not the rows"):
        model.significance(X, Y[::-1])
