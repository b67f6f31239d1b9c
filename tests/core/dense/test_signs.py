"""One rule sets every sign: the first entry within `slack` of the largest is positive."""

import numpy as np
import pytest
from oracle import gaussian

import rgdfast as rf
from rgdfast import _core

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def signs_by_the_rule(rows, slack):
    sizes = np.abs(rows.astype(float))
    counts = (sizes >= (1 - slack) * sizes.max(axis=1, keepdims=True)) & (sizes > 0)
    return np.where(rows[np.arange(len(rows)), counts.argmax(axis=1)] < 0, -1, 1)[:, None]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("slack", [0.0, 0.25, 0.5, 1.0, 3.0])
@pytest.mark.parametrize("size", [1, 2, 7, 16, 37])
def test_orient(size, slack, dtype):
    rows = np.round(2 * gaussian(300, size)).astype(dtype)
    expected = rows * signs_by_the_rule(rows, slack)
    _core.orient(rows, slack)
    np.testing.assert_array_equal(rows, expected)


@pytest.mark.parametrize("tol", [1e-8, 2e-3])
def test_the_first_view_sets_the_sign_of_a_pair(tol):
    X, Y = np.hsplit(gaussian(300, 30), [13])
    model = rf.CCA(12, tol=tol).fit(X, Y)
    assert (signs_by_the_rule(model.x_weights_.T, 4 * tol) == 1).all()
    scores = model.transform(X, Y)
    assert ((scores[0] * scores[1]).sum(axis=0) > 0).all()
