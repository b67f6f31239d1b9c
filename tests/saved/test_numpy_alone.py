"""The manual's functions for scoring without the library."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import counts, gaussian
from saved.models import MODELS, ROWS, widened

import rgdfast as rf

PAGE = Path(__file__).parents[2] / "docs" / "saving.md"


@pytest.fixture
def manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(example, names)
    return names


def members(model):
    model.save("model.npz")
    with np.load("model.npz") as saved:
        return dict(saved)


@pytest.mark.parametrize("name", [name for name in MODELS if "cca" not in name])
def test_every_kind_of_pca(name, manual):
    model = MODELS[name]()
    X, names = (
        np.abs(widened(ROWS[:20], model.n_features_in_)),
        vars(model).get("feature_names_in_"),
    )
    right = model.transform(X if names is None else pd.DataFrame(X, columns=names))
    np.testing.assert_allclose(manual["pca_scores"](members(model), X), right, atol=1e-10)


@pytest.mark.parametrize("missing", [np.nan, -1])
@pytest.mark.parametrize("normalize", [None, 50, "l2"])
@pytest.mark.parametrize(
    "options",
    [
        {"log1p": True, "scale": True, "clip": 1, "whiten": True},
        {"features": [1, 4, 5], "clip": 0.1},
        {"center": False, "log1p": True, "n_components": 9, "whiten": True},
    ],
    ids=str,
)
def test_every_step_with_gaps(options, normalize, missing, manual):
    X = counts(80, 9).astype(float)
    X[gaussian(80, 9) > 1] = missing
    X[3], X[:, 2] = 0, 0
    model = rf.PCA(**{"n_components": 2} | options, normalize=normalize, missing=missing).fit(
        X[:60]
    )
    np.testing.assert_allclose(
        manual["pca_scores"](members(model), X), model.transform(X), atol=1e-10
    )


@pytest.mark.parametrize(
    "confounds", [None, gaussian(200, 2, seed=2) + 3], ids=["plain", "confounds"]
)
@pytest.mark.parametrize("missing", [None, np.nan, -9])
def test_cca(missing, confounds, manual):
    X, Y = 5 * gaussian(200, 4) + 1, gaussian(200, 3, seed=1) - 2
    if missing is not None:
        X[::7, 1] = Y[::5, 0] = missing
    model = rf.CCA(2, scale=True, missing=missing).fit(X, Y, confounds=confounds)
    rights = model.transform(X, Y, confounds=confounds)
    for view, values, right in zip("xy", (X, Y), rights, strict=True):
        found = manual["cca_scores"](members(model), values, view, confounds)
        np.testing.assert_allclose(found, right, atol=1e-10)


def test_a_stream_of_pairs(manual):
    model, X = MODELS["stream-cca-quotient"](), ROWS[:, :3]
    np.testing.assert_allclose(
        manual["cca_scores"](members(model), X), model.transform(X), atol=1e-10
    )
