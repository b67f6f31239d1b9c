"""score_samples against the model's density, worked out from each row's own residual."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import gaussian

import rgdfast as rf


def log_densities(model, X):
    axes, noise = model.components_.astype(float), model.noise_variance_
    variances = model.explained_variance_.astype(float)
    centred = X.astype(float) - model.mean_
    scores = centred @ axes.T
    residuals = centred - scores @ axes
    distances = (scores**2 / variances).sum(axis=1) + (residuals**2).sum(axis=1) / noise
    volume = np.log(variances).sum() + (X.shape[1] - len(axes)) * np.log(noise)
    return -(distances + volume + X.shape[1] * np.log(2 * np.pi)) / 2


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(("dtype", "noise"), [("f4", 1), ("f4", 0.07), ("f4", 0.01), ("f8", 1e-4)])
def test_rows_near_the_components_keep_their_digits(dtype, noise, store, monkeypatch):
    X = gaussian(900, 4) @ gaussian(4, 60, seed=1) + noise * gaussian(900, 60, seed=2)
    X = X.astype(dtype)
    model = rf.PCA(4).fit(X)
    monkeypatch.setattr("rgdfast._runtime.limits.BLOCK_BYTES", 100_000)
    expected = log_densities(model, X)
    np.testing.assert_allclose(model.score_samples(store(X)), expected, rtol=0, atol=1e-8)


def test_threads_do_not_change_the_bits():
    X = gaussian(8000, 200).astype("f4")
    model = rf.PCA(20, n_threads=1).fit(X)
    alone = model.score_samples(X)
    np.testing.assert_array_equal(model.set_params(n_threads=3).score_samples(X), alone)


def test_a_bad_cell_is_named_and_a_distant_row_has_no_density():
    X = gaussian(50, 6)
    model = rf.PCA(2).fit(X)
    X[7, 3] = 1e200
    assert model.score_samples(X)[7] == -np.inf
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7"):
        model.score_samples(X)
