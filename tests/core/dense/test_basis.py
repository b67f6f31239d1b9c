"""Products that run on the pool are right, with the same bits on any number of threads."""

import numpy as np
import pytest
import scipy.sparse as sp

from rgdfast import _core
from rgdfast._data.blocks import compress

pytestmark = [
    pytest.mark.usefixtures("each_instruction_set"),
    pytest.mark.parametrize("dtype", ["f4", "f8"]),
]


def columns(rows, cols, dtype, seed=0):
    return np.random.default_rng(seed).standard_normal((cols, rows)).astype(dtype).T


def check(call, right, dtype):
    found = [call(threads) for threads in (1, 2, 5)]
    np.testing.assert_array_equal(found[1:], [found[0]] * 2)
    assert np.abs(found[0] - right).max() <= 40 * np.finfo(dtype).eps * np.abs(right).max()


@pytest.mark.parametrize("shape", [(1, 1, 1), (47, 3, 2), (20_011, 37, 2), (3001, 150, 70)])
def test_inner_products_and_combinations(shape, dtype):
    rows, a, b = shape
    A, B, W = columns(rows, a, dtype), columns(rows, b, dtype, 1), columns(a, b, "f8", 2)
    wide = A.astype(float)
    check(lambda threads: _core.inner_columns(A, B, threads), wide.T @ B, dtype)
    check(lambda threads: _core.inner_columns(A, A, threads), wide.T @ wide, dtype)

    def in_place(threads):
        tall = A.copy("F")
        _core.combine_columns(tall, W, tall[:, :b], threads)
        return tall[:, :b]

    check(in_place, wide @ W, dtype)


@pytest.mark.parametrize(("size", "width"), [(1, 1), (50, 3), (701, 4), (1303, 70)])
@pytest.mark.parametrize("stored", ["f4", "f8"])
def test_a_symmetric_product(size, width, stored, dtype):
    A, W = columns(size, size, stored), columns(size, width, dtype, 1)
    A = np.ascontiguousarray(A + A.T)
    check(lambda threads: _core.symmetric_product(A, W, threads), A.astype(float) @ W, dtype)


@pytest.mark.parametrize(("size", "width"), [(1, 1), (40, 3), (9001, 2), (9001, 20)])
def test_a_sparse_product(size, width, dtype):
    A = sp.random_array((size, size), density=min(1, 9 / size), format="csr", dtype=dtype, rng=0)
    lines, W = _core.SquareLines(compress(A)), columns(size, width, dtype)
    check(lambda threads: lines.times(W, threads), A.astype(float) @ W, dtype)
    A.data[-1] = np.inf
    assert lines.times(W, 2) is None
