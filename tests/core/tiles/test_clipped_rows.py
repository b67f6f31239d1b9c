"""A private row has no say in how the other rows are summed."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from oracle import gaussian

from rgdfast import _core

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def clipping(precision, fill=None, missing=np.nan):
    steps = {"pivot": None, "factor": None, "fill": fill, "root": None, "missing": missing}
    return SimpleNamespace(precision=np.dtype(precision), transposed=False, radius=1.0, **steps)


def sparse_rows(X, recipe):
    block = SimpleNamespace(values=X.data, indices=X.indices, indptr=X.indptr, width=X.shape[1])
    return _core.SparseRows(block, recipe)


def with_stored_zeros_first(X, columns):
    """X below a row that adds nothing to any sum, but stores these columns."""
    first = np.zeros(len(columns), X.dtype), np.array(columns, int), [0, len(columns)]
    return scipy.sparse.vstack([scipy.sparse.csr_array(first, shape=(1, X.shape[1])), X], "csr")


def every_sum(X, precision, sum_type):
    rows, size = sparse_rows(X, clipping(precision)), _core.padded(X.shape[1])
    W, shift = gaussian(X.shape[1], 16).astype(precision), np.zeros(16, precision)
    G, total, moments = np.zeros((size, 16), sum_type), np.zeros(16), np.zeros((X.shape[1], 4))
    rows.product(W, None, G, None, shift, total, moments)
    rows.gram(gram := np.zeros((size, size)))
    return G, total, moments[:, :3], gram


@pytest.mark.parametrize(("precision", "sum_type"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
@pytest.mark.parametrize("density", [0.01, 0.15])
def test_one_row_s_pattern_changes_no_bit_of_the_sums(density, precision, sum_type):
    X = scipy.sparse.random_array((9000, 300), density=density, dtype=precision, rng=0)
    expected = every_sum(with_stored_zeros_first(X, []), precision, sum_type)
    for columns in [7], range(300):
        found = every_sum(with_stored_zeros_first(X, columns), precision, sum_type)
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def test_rows_with_gaps_are_never_clipped():
    X = scipy.sparse.csr_array([[3.0, 9.0, 4.0]])
    with pytest.raises(ValueError, match="only plain rows"):
        sparse_rows(X, clipping("f8", np.zeros(3), 9.0))


def test_clipped_rows_are_never_rounded_in_common_steps():
    rows = _core.DenseRows(gaussian(10, 16), clipping("f4"))
    with pytest.raises(ValueError, match="clipped rows cannot be rounded"):
        rows.rounded_gram("shorts", np.zeros((16, 16)), *np.zeros((2, 16)))
