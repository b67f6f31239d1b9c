"""A pickled or saved stream holds none of its rows, and goes on as if it did."""

import copy
import dataclasses
import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_fits, decaying, gaussian

import rgdfast as rf
from rgdfast.decomposition import IncrementalPCA


def stored(model):
    return pickle.loads(pickle.dumps(model))


def vectors_in(value, size):
    """Every row or column of this length, in any array that the value holds."""
    if sp.issparse(value):
        value = value.toarray()
    if isinstance(value, np.ndarray):
        for array in (np.atleast_2d(value), np.atleast_2d(value).T) if value.ndim <= 2 else ():
            yield from array if array.shape[1] == size else ()
    elif isinstance(value, tuple | list):
        for item in value:
            yield from vectors_in(item, size)
    elif dataclasses.is_dataclass(value) or hasattr(value, "__dict__"):
        yield from vectors_in(list(vars(value).values()), size)


def likeness(model, X):
    """The largest cosine between a row and a vector of the model, as it is or about the mean."""
    held = np.array(list(vectors_in(model, X.shape[1])), float)
    held, mean = held[held.any(axis=1)], X.mean(axis=0)
    cosines = []
    for ours, rows in (held, X), (held, X - mean), (held - mean, X - mean):
        lengths = np.outer(np.linalg.norm(ours, axis=1) + 1e-9, np.linalg.norm(rows, axis=1))
        cosines.append(np.abs(ours @ rows.T / lengths).max())
    return max(cosines)


def fed(model, X, store=np.asarray):
    for batch in np.split(X, [len(X) - 9, len(X) - 3]):
        views = np.hsplit(batch, [4]) if isinstance(model, rf.StreamingCCA) else [batch]
        model.partial_fit(*map(store, views))
    return model


@pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("rows", [30, 700])
@pytest.mark.parametrize(
    "model",
    [
        *(rf.StreamingPCA(2, solver=solver) for solver in ("auto", "history", "oja", "krasulina")),
        rf.StreamingPCA(2, memory=250_000),
        rf.StreamingPCA(2, forget=0.9999, scale=True),
        rf.StreamingCCA(ridge=1),
        *(rf.StreamingCCA(solver=solver) for solver in ("quotient", "ssgd")),
        IncrementalPCA(2),
    ],
    ids=lambda model: re.sub(r"\s", "", repr(model)),
)
def test_no_row_is_stored(model, rows, store, tmp_path):
    X = gaussian(rows, 100)
    model = fed(copy.copy(model), X, store)
    assert likeness(model, X) > 0.999  # in memory, the last few are waiting
    # An iterate's first steps take it most of the way to a row.
    most = 0.98 if getattr(model, "solver", "") in ("oja", "krasulina") else 0.9
    assert likeness(stored(model), X) < most
    if hasattr(model, "save"):
        model.save(tmp_path / "model.npz")
        assert likeness(rf.load(tmp_path / "model.npz"), X) < most


def test_no_row_is_stored_beside_a_matrix_or_apart_from_the_steps():
    X = gaussian(6000, 100)
    X[:, 0] *= 1e9  # so that batches are taken in by QR
    X[:, 1:4] = 0
    model = stored(
        fed(rf.StreamingPCA(2).fit(X[:3000]).merge(rf.StreamingPCA(2).fit(X[3000:5980])), X[5980:])
    )
    factor = model._stream.summary.factor
    assert likeness(factor[:, 1:], X[:, 1:]) < 0.9
    X = gaussian(3000, 100)
    X[100::100] *= 1e3
    model = rf.StreamingPCA(2, solver="oja").fit(X[:1500])
    assert likeness(model, X) > 0.95
    assert likeness(stored(model), X) < 0.95


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("mean", [0, 1e4, 1e13])
@pytest.mark.parametrize("total", [None, 500, 1])
def test_a_wide_stream_goes_on_exactly(total, mean, options):
    X = decaying(120, 80) + mean * (options.get("center", True) or mean < 1e5)
    X[:, 3] = 1e20 * options.get("center", True)
    weights = None if total is None else np.arange(120) % 5 * (total / 240)
    model = rf.StreamingPCA(3, **options)
    for stop in range(20, 121, 20):
        own = None if weights is None else weights[:stop]
        model.partial_fit(X[stop - 20 : stop], sample_weight=None if own is None else own[-20:])
        right = rf.PCA(3, **options).fit(X[:stop], sample_weight=own)
        np.testing.assert_allclose(model.explained_variance_, right.explained_variance_, rtol=1e-9)
        np.testing.assert_allclose(model.components_, right.components_, atol=1e-8)
        model = stored(model)


def far_from_zero(rows, columns):
    """Values with a mean of 1e12 deviations, and the same less that mean, which is exact."""
    X = decaying(rows, columns)
    X = X / X.std() + 1e12
    return X, X - 1e12


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("forget", [None, 0.99])
@pytest.mark.parametrize("columns", [50, 900], ids=["becomes a matrix", "no matrix fits"])
def test_a_large_mean_costs_a_stored_stream_no_digits(columns, forget, scale, tmp_path):
    X, near = far_from_zero(90, columns)
    first, second = (
        rf.StreamingPCA(3, scale=scale, forget=forget, memory="20MB").fit(part)
        for part in (X[:30], X[30:60])
    )
    first.save(tmp_path / "first.npz")
    model = rf.load(tmp_path / "first.npz").merge(stored(second))
    model = stored(model).partial_fit(sp.csr_array(X[60:]))
    weights = forget and forget ** np.arange(90)[::-1]
    right = rf.PCA(3, scale=scale).fit(near, sample_weight=weights)
    np.testing.assert_allclose(model.explained_variance_, right.explained_variance_, rtol=1e-9)
    np.testing.assert_allclose(model.components_, right.components_, atol=1e-8)
    np.testing.assert_allclose(model.mean_, right.mean_ + 1e12, rtol=1e-15)


def test_a_large_mean_does_not_blur_the_scales_of_uncentred_columns():
    X = far_from_zero(40, 900)[0]
    model = rf.StreamingPCA(1, center=False, scale=True, memory="20MB").fit(X[:30])
    right = rf.PCA(1, center=False, scale=True).fit(X)
    model = stored(model).partial_fit(X[30:])
    np.testing.assert_allclose(model.components_, right.components_, atol=1e-9)


def test_a_large_mean_costs_stored_pairs_no_digits():
    X, near = far_from_zero(60, 900)
    model = rf.StreamingCCA(2, ridge=1, memory="20MB").partial_fit(X[:40, 5:], X[:40, :5])
    model = stored(model).partial_fit(X[40:, 5:], X[40:, :5])
    right = rf.CCA(2, ridge=1).fit(near[:, 5:], near[:, :5])
    np.testing.assert_allclose(model.x_weights_, right.x_weights_, atol=1e-9)
    np.testing.assert_allclose(model.y_mean_, right.y_mean_ + 1e12, rtol=1e-15)


@pytest.mark.parametrize("stop", [40, 10])
def test_a_stored_stream_forgets_its_factor(stop):
    X, near = far_from_zero(80, 300)
    model = stored(rf.StreamingPCA(2, forget=0.02).fit(X[:stop]))
    model.merge(stored(rf.StreamingPCA(2, forget=0.02).fit(X[stop:75]))).partial_fit(X[75:])
    right = rf.PCA(2).fit(near, sample_weight=0.02 ** np.arange(80)[::-1])
    np.testing.assert_allclose(model.explained_variance_, right.explained_variance_, rtol=1e-9)


def test_storing_adds_no_rank():
    X = gaussian(4, 300)[np.arange(200) % 4] + 7
    model = rf.StreamingPCA(6).partial_fit(X)
    for _ in range(10):
        model = stored(model)
    assert model.partial_fit(X[:4]).rank_ == 3


def test_wide_pairs_go_on_exactly():
    X, Y = gaussian(60, 90) + 2, gaussian(60, 5, seed=1)
    model = stored(rf.StreamingCCA(2, ridge=1).partial_fit(X[:40], Y[:40]))
    right = rf.CCA(2, ridge=1).fit(X, Y)
    np.testing.assert_allclose(
        model.partial_fit(X[40:], Y[40:]).x_weights_, right.x_weights_, atol=1e-9
    )


def test_a_factor_too_large_for_memory_is_refused_with_advice_that_works(tmp_path):
    X = sp.random_array((100, 20_000), density=0.002, format="csr", rng=0)
    model = rf.StreamingPCA(2, memory="10MB").fit(X)
    with pytest.raises(MemoryError, match="solver='history'"):
        pickle.dumps(model)
    with pytest.raises(MemoryError, match="set_params") as refusal:
        model.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(copy.deepcopy(model).components_, model.components_)
    model.set_params(memory=int(re.search(r"memory=(\d+)", str(refusal.value))[1]))
    model.save(tmp_path / "model.npz")
    loaded = rf.load(tmp_path / "model.npz").set_params(memory=None)
    assert_fits(loaded.partial_fit(X[:5]), sp.vstack([X, X[:5]]).toarray())
