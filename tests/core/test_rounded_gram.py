"""The 16-bit Gram matrix reports steps that bound its error, whatever the rows' sizes."""

from types import SimpleNamespace

import numpy as np
import pytest
from oracle import gaussian

from rgdfast import _core

pytestmark = pytest.mark.usefixtures("each_instruction_set")
SIZE = 32
PLAIN = SimpleNamespace(
    precision=np.dtype("f4"),
    pivot=None,
    factor=None,
    fill=None,
    root=None,
    missing=np.nan,
    transposed=False,
    radius=0.0,
)


def rounded_gram(X, step_squares):
    gram = np.zeros((SIZE, SIZE))
    for first in range(0, len(X), 8192):
        _core.DenseRows(X[first : first + 8192], PLAIN, first).rounded_gram(
            "shorts", gram, step_squares
        )
    _core.mirror_lower(gram)
    return gram


@pytest.mark.parametrize("start", [0, 12_345, 39_600])
def test_the_largest_steps_bound_the_error_of_a_burst(start):
    X = gaussian(40_000, SIZE).astype("f4")
    X[start : start + 400] *= 1000
    steps, exact = np.zeros((SIZE, 2)), X.T.astype(float) @ X
    errors = rounded_gram(X, steps) - exact
    # E = Z'N + N'Z, and the variance of (Z'N)_ij is at most |Z_i|^2 max step_j^2 / 4.
    largest = np.sqrt(np.outer(exact.diagonal(), steps[:, 1] / 4))
    assert 0.1 < np.sqrt(np.mean((errors / (largest + largest.T)) ** 2)) < 1
    average = np.sqrt(np.outer(exact.diagonal(), steps[:, 0] / len(X) / 4))
    assert np.sqrt(np.mean((errors / (average + average.T)) ** 2)) > 2
