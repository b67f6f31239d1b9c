import numpy as np
import pytest
from oracle import gaussian

from rgdfast._methods.dense import Decomposition
from rgdfast._runtime.context import Context


def with_values(values):
    axes = np.linalg.qr(gaussian(len(values), len(values)))[0]
    return axes * values @ axes.T


def tridiagonal(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


def wilkinson_glued(n):
    return tridiagonal(np.abs(np.arange(n) % 21 - 10.0), np.where(np.arange(1, n) % 21, 1, 1e-9))


def graded_columns(n):
    X = gaussian(2 * n, n) * np.geomspace(1e-60, 1, n)
    return X.T @ X


MATRICES = {
    "indefinite": lambda n: gaussian(n, n) + gaussian(n, n).T,
    "graded": lambda n: with_values(np.geomspace(1, 1e-18, n)),
    "clusters": lambda n: with_values(np.arange(n) % 3 + 1e-15 * np.arange(n)),
    "rank 2": lambda n: gaussian(n, 2) @ gaussian(n, 2).T,
    "identity": np.eye,
    "zero": lambda n: np.zeros((n, n)),
    "path": lambda n: tridiagonal(np.full(n, 2.0), -np.ones(n - 1)),
    "glued": wilkinson_glued,
    "graded columns": graded_columns,
    "huge": lambda n: 1e200 * with_values(np.arange(n)),
    "tiny": lambda n: 1e-200 * with_values(np.arange(n)),
}


def assert_decomposes(A, count, threads=1):
    n, unit = len(A), np.abs(A).max() or 1
    found = Decomposition(np.tril(A) + np.triu(np.full((n, n), np.nan), 1), Context(threads))
    vectors, values, A = found.vectors(count), found.values / unit, A / unit
    exact = np.linalg.eigvalsh(A)[::-1]
    rounding = 100 * np.finfo(float).eps
    np.testing.assert_allclose(values, exact, rtol=0, atol=rounding * np.abs(exact).max())
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), rtol=0, atol=rounding)
    errors = np.linalg.norm(A @ vectors - vectors * values[:count], axis=0)
    assert errors.max() <= rounding * np.abs(exact).max()
    return found.values, vectors


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("n", [1, 2, 3, 33, 64, 301, 531])
def test_all_pairs(n, kind):
    assert_decomposes(MATRICES[kind](n), n)


@pytest.mark.usefixtures("each_instruction_set")
def test_the_same_bits_on_any_threads():
    A = MATRICES["indefinite"](613)
    for alone, shared in zip(*(assert_decomposes(A, 150, n) for n in (1, 3)), strict=True):
        np.testing.assert_array_equal(alone, shared)


def test_a_matrix_that_is_not_finite():
    with pytest.raises(np.linalg.LinAlgError, match="not finite"):
        Decomposition(np.full((400, 400), np.nan), Context(2))
