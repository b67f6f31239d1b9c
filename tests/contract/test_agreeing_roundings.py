"""Rows that repeat a few values, so that their roundings add up and do not cancel."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_fits, decaying, gaussian

import rgdfast as rf


def spiked(rows, columns, level, ratio, period=128):
    """One two-level signal in every column, and common spikes with 1 / ratio of its variance."""
    signal = level * np.random.default_rng(0).choice([-1, 1], rows)
    X = np.outer(signal, (-1.0) ** np.arange(columns))
    X[::period] = level * np.sqrt(period / ratio)
    return X.astype("f4")


@pytest.mark.parametrize("level", [0.6, 0.7, 0.93])
@pytest.mark.parametrize("ratio", [0.003, 0.02])
@pytest.mark.parametrize("form", ["tall", "narrow", "wide", "weighted"])
def test_a_float32_gram_matrix_of_copied_columns(level, ratio, form):
    X = spiked(250_000, 10, level, ratio) if form == "narrow" else spiked(8192, 64, level, ratio)
    X, weights = X.T if form == "wide" else X, np.full(len(X), 2) if form == "weighted" else None
    model = rf.PCA(2, center=form != "wide", solver="exact").fit(X, sample_weight=weights)
    assert_fits(model, X, weights)


def test_ordinary_rows_need_one_float32_gram_matrix():
    assert rf.PCA(solver="exact").fit(decaying(8000, 128, dtype="f4")).report_.passes == 1


@pytest.mark.parametrize("level", np.linspace(0.5, 1, 12))
def test_float32_products_with_copied_columns(level):
    X = spiked(2048, 200, level, 0.0195, period=256)
    assert_fits(rf.PCA(2, solver="krylov").fit(X), X)


@pytest.mark.parametrize("seed", range(8))
def test_bytes_keep_a_signal_of_less_than_half_a_step(seed):
    """It is in rows and columns of its own, so that no other pair's residual gives it away."""
    X, width = np.zeros((8192, 128), "f4"), 16
    others = gaussian(2048, 128 - width) * 0.05
    others[:, 0] *= 20
    X[:4096, :-width] = np.vstack([others, -others])
    level = 1.15 / np.sqrt(width)
    polarity = np.random.default_rng(seed).permutation(np.arange(width) % 2 * 2 - 1)
    X[4096:, -width:] = np.outer(level * (-1.0) ** np.arange(4096), polarity)
    X[4097::256, -width:] = 0
    X[4096::512, -width:], X[4352::512, -width:] = 260 * level, -260 * level
    assert_fits(rf.PCA(2, solver="davidson", random_state=seed).fit(X), X)


@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("solver", ["exact", "krylov"])
@pytest.mark.parametrize("shape", [(20_000, 40), (40, 20_000)])
def test_long_sparse_sums_add_no_rank(store, solver, shape):
    patterns = gaussian(6, shape[1]) * (gaussian(6, shape[1], seed=1) > 0.5)
    X = store(patterns[np.arange(shape[0]) * 6 // shape[0]])
    assert rf.PCA(30, solver=solver).fit(X).rank_ == 5


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("share", [2.5e-5, 1e-4])
def test_lifting_a_faint_contrast_between_blocks_of_equal_rows(store, share):
    common = np.random.default_rng(0).uniform(0.5, 1, 1100)
    contrast = gaussian(1100) * np.sqrt(share * np.mean(common**2))
    rows = np.array([common + contrast, common - contrast], "f4")
    model = rf.PCA(2, center=False, solver="exact").fit(store(rows.repeat(512, axis=0)))
    right = np.linalg.svd(rows.astype(float), full_matrices=False)[2][1]
    found = model.components_[1]
    assert np.linalg.norm(found - right * np.sign(found @ right)) < model.report_.tol


@pytest.mark.parametrize("seed", range(6))
def test_a_difference_of_large_columns_is_not_lost_behind_small_ones(seed):
    X = gaussian(20_000, 40, seed=seed) * 0.01
    X[:, 2] *= 2
    X[:, :2] = 1000 * X[:, :1] * 100 + 0.05 * gaussian(20_000, 2, seed=seed + 100)
    X = X.astype("f4")
    assert_fits(rf.PCA(2, solver="exact").fit(X), X)
