"""A model reads later text tables with the missing marks that it was fitted with."""

import numpy as np
import pandas as pd
import pytest
from oracle import gaussian

import rgdfast as rf
from rgdfast._cli.main import main

X, Y, C = (gaussian(30, 3, seed=seed) for seed in range(3))


def with_gap(values):
    values = values.copy()
    values[4, 1] = np.nan
    return values


def write(path, values, mark="-999"):
    pd.DataFrame(values, columns=list("abc")).to_csv(path, index=False, na_rep=mark)
    return str(path)


def marked(path, mark=-999):
    return rf.open_data(path, missing_marks=mark)


def reloaded(model, folder):
    model.save(folder / "model.npz")
    return rf.load(folder / "model.npz")


def test_pca(tmp_path):
    path = write(tmp_path / "x.csv", with_gap(X))
    right = rf.PCA(2, missing=np.nan).fit_transform(with_gap(X))
    model = reloaded(rf.PCA(2, missing=np.nan).fit(marked(path)), tmp_path)
    np.testing.assert_allclose(model.transform(path), right)
    np.testing.assert_allclose(model.transform(marked(path, "ND")), right)
    assert main(["transform", f"{tmp_path}/model.npz", path, "-o", f"{tmp_path}/scores.npy"]) == 0
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), right)
    # Another fit forgets them.
    assert abs(model.fit(X).transform(path)).max() > 100


def test_each_table_of_a_cca_has_its_own(tmp_path):
    other = with_gap(Y)
    other[7, 0] = -999  # a value, in this view
    x, y = write(tmp_path / "x.csv", with_gap(X)), write(tmp_path / "y.csv", other, "-77")
    c = write(tmp_path / "c.csv", C)
    model = rf.CCA(missing=np.nan).fit(marked(x), marked(y, -77), confounds=marked(c, -5))
    model = reloaded(model, tmp_path)
    right = rf.CCA(missing=np.nan).fit_transform(with_gap(X), other, confounds=C)
    np.testing.assert_allclose(model.transform(x, y, confounds=c), right)
    with pytest.raises(ValueError, match="NaN"):
        model.transform(x, confounds=write(c, with_gap(C), "-5"))


@pytest.mark.parametrize("kind", [rf.StreamingPCA, rf.StreamingCCA])
def test_a_stream_never_takes_a_mark_for_a_value(tmp_path, kind):
    whole, gappy = write(tmp_path / "a.csv", X), write(tmp_path / "b.csv", with_gap(X))
    first = kind(1).fit(marked(whole), Y)
    later = kind(1).fit(whole, Y).partial_fit(marked(whole), Y)
    for model in reloaded(first, tmp_path), later, kind(1).fit(whole, Y).merge(first):
        for call in model.transform, lambda path, model=model: model.partial_fit(path, Y):
            with pytest.raises(ValueError, match="NaN"):
                call(gappy)
