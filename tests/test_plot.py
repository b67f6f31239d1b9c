import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracle import decaying, gaussian

import rgdfast as rf


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")


def test_scree(ax):
    model = rf.PCA(3).fit(decaying(50, 6))
    assert rf.plot.scree(model, ax) is ax
    np.testing.assert_allclose(
        [bar.get_height() for bar in ax.patches], 100 * model.explained_variance_ratio_
    )


def test_scores_by_group(ax):
    X = decaying(60, 5)
    model = rf.PCA(3).fit(X)
    rf.plot.scores(model, X, ax, components=(2, 0), color=["$a$^", "b"] * 30)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), model.transform(X)[:, [2, 0]])
    assert len(ax.get_legend().get_texts()) == 2


def test_axes_give_each_component_its_index_and_share(ax):
    rf.plot.scores(gaussian(20, 3), ax=ax, components=(0, 2), shares=[0.5, 0.3, 0.125])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Component 0 (50.0%)", "Component 2 (12.5%)")


def test_many_scores_become_a_density_of_every_row(ax):
    rf.plot.scores(gaussian(1_200_000, 2), ax=ax)
    assert ax.images[0].get_array().sum() == 1_200_000


def test_loadings_name_the_largest(ax):
    frame = pd.DataFrame(gaussian(50, 3) * [1, 9, 1], columns=["a", "cost $_$", "c"])
    rf.plot.loadings(rf.PCA(1).fit(frame), ax, top=1)
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"cost \$_\$"]


def test_convergence(ax):
    result = rf.solvers.Krylov().solve(decaying(900, 400))
    np.testing.assert_array_equal(
        rf.plot.convergence(result, ax).lines[0].get_xydata(), result.report.history
    )


def test_names_are_drawn_as_text(ax):
    names = ["\x1b[1mbold\x00", "_under", "two\nlines \xa0$"]
    drawn = [r"\x1b[1mbold\x00", "_under", "two\nlines \xa0\\$"]
    frame = pd.DataFrame(gaussian(30, 3) * [1, 3, 9], columns=names)
    model = rf.PCA(2).fit(frame)
    rf.plot.loadings(model, ax)
    assert sorted(label.get_text() for label in ax.get_yticklabels()) == sorted(drawn)
    rf.plot.scores(model, frame, ax, color=["_a", "\x07b"] * 15)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\x07b", "_a"]
    ax.figure.savefig(picture := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(picture.getvalue()).tag.endswith("svg")
