"""Every solver class gives its vectors the signs that the estimators do."""

import numpy as np
import pytest
from oracle import assert_signs, decaying, gaussian

import rgdfast as rf
from rgdfast.solvers import IRSRG, RGD, SSGD, Davidson, Krasulina, Krylov, Oja

pytestmark = pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")


@pytest.mark.parametrize("solver", [Krylov, Davidson, RGD, IRSRG, Oja, Krasulina])
@pytest.mark.parametrize("sign", [1, -1])
def test_signs_are_pca_s_from_either_start(solver, sign):
    X = gaussian(4000, 12) * 0.5 ** np.arange(12) @ np.linalg.qr(gaussian(12, 12, seed=1))[0]
    expected = rf.PCA(3, center=False).fit(X).components_.T
    found = solver().solve(X, 3, start=sign * gaussian(12, 3, seed=2))
    np.testing.assert_allclose(found.vectors, expected, atol=0.02)


@pytest.mark.parametrize("solver", [IRSRG, Oja, Krasulina])
@pytest.mark.parametrize("sign", [1, -1])
def test_on_a_stream(solver, sign):
    batches = iter(np.array_split(decaying(4000, 12), 4))
    found = solver().solve(batches, 3, start=sign * gaussian(12, 3))
    assert_signs(found.vectors.T, found.report.tol)


@pytest.mark.parametrize("sign", [1, -1])
def test_ssgd_takes_its_sign_from_x_as_cca_does(sign):
    shared = gaussian(20_000, 1)
    X = shared * [2, 0, 0] + gaussian(20_000, 3, seed=1)
    Y = (shared * [-2, 0] + gaussian(20_000, 2, seed=2)) / 5  # the largest weight, and negative
    found = SSGD(center=True).solve(X, Y, start=sign * np.array([1.0, 0, 0, -1, 0]))
    np.testing.assert_allclose(found.vectors[:, 0], rf.CCA(1).fit(X, Y).direction_, atol=0.05)
