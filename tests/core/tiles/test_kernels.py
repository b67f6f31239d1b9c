"""Each kernel against NumPy, on each instruction set and on sizes that fill no vector."""

import numpy as np
import pytest
from oracle import gaussian

from rgdfast import _core
from rgdfast._io.opening import open_table
from rgdfast._passes import products, sums
from rgdfast._passes.loader import Offset, Recipe
from rgdfast._passes.thin import combine, extend_basis, inner, symmetric_times
from rgdfast._runtime.context import Context

pytestmark = pytest.mark.usefixtures("each_instruction_set")
PRECISIONS = [np.dtype("f4"), np.dtype("f8")]


def sparse(X, **options):
    import scipy.sparse

    return scipy.sparse.csr_array(X, **options)


def assert_close(actual, expected, precision):
    slack = 100 * np.finfo(precision).eps * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=slack)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sparse])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    ("n", "d", "p"),
    [
        (1, 1, 1),
        (17, 3, 2),
        (700, 70, 3),
        (1001, 11, 9),
        (65, 2, 1),
        (90, 300, 7),
        (2500, 37, 17),
        (70, 601, 50),
        (300, 150, 140),
        (201, 131, 256),
        (20, 30, 530),
    ],
)
def test_products_through_a_recipe(n, d, p, precision, store, transposed):
    X = gaussian(n, d).astype(precision)
    X[X > 2] = 9
    pivot, factor, fill = gaussian(3, d, seed=1).astype(precision)
    root = np.abs(gaussian(n, seed=2)).astype(precision)
    Y = np.where(X == 9, fill, (X - pivot.astype(float)) * factor) * root[:, None]
    recipe = Recipe(precision, pivot, factor, fill, root, 9.0, transposed)
    table = open_table(store(X), Context())
    (moments,) = sums.moments(table, [recipe], Context())
    assert_close(moments[:, 1], (Y * Y).sum(axis=0), precision)
    np.testing.assert_allclose(moments[:, 0], root @ Y, atol=n * np.finfo(precision).eps * 10)

    Y = Y.T if transposed else Y
    if Y.shape[1] < 1000:
        assert_close(sums.gram(table, recipe, "floats", Context())[0], Y.T @ Y, precision)
    offset = Offset(gaussian(len(Y), seed=3), gaussian(Y.shape[1], seed=4))
    Z, W = Y - np.outer(*offset), gaussian(Y.shape[1], p, seed=5)
    assert_close(products.times(table, recipe, W, offset, Context()), Z @ W, precision)
    by_columns = np.empty((len(Y), p), precision, "F")
    products.times(table, recipe, W, offset._replace(rows=None), Context(), by_columns)
    assert_close(by_columns, (Y - offset.columns) @ W, precision)
    assert_close(
        products.normal_times(table, recipe, W, offset, 2.0, Context()),
        2 * Z.T @ (Z @ W),
        precision,
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("p", [1, 2, 4, 8, 20])
@pytest.mark.parametrize("d", [50, 300_000])
def test_sparse_lines_of_uneven_length(d, p, precision):
    rng = np.random.default_rng(0)
    rows = np.repeat(
        np.arange(3000), rng.geometric(0.2, 3000) - 1 + 60 * (np.arange(3000) % 97 == 0)
    )
    entries = gaussian(len(rows)).astype(precision), (rows, rng.integers(d, size=len(rows)))
    X, W = sparse(entries, shape=(3000, d)), gaussian(d, p).astype(precision)
    table, recipe, exact = open_table(X, Context()), Recipe(precision), X.astype(float)
    assert_close(products.times(table, recipe, W, None, Context()), exact @ W, precision)
    assert_close(
        products.fused(table, recipe, W, None, Context())[0][:, :p],
        exact.T @ (exact @ W),
        precision,
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("n", "m", "p"), [(1, 1, 1), (47, 5, 2), (1500, 30, 3), (70_001, 37, 19)])
def test_products_with_a_basis(n, m, p, precision):
    Q = _core.empty_columns(n, m, precision)
    _core.copy_columns(exact := gaussian(n, m).astype(precision).astype(float), Q)
    assert_close(inner(Q, Q[:, -p:], Context()), exact.T @ exact[:, -p:], precision)
    assert_close(inner(Q, Q, Context()), exact.T @ exact, precision)
    for weights in np.triu(gaussian(m, m)), gaussian(m, p):
        assert_close(combine(Q, weights, Context()), exact @ weights, precision)
    combine(Q, weights, Context(), out=Q[:, -p:])
    assert_close(Q, np.hstack([exact[:, :-p], exact @ weights]), precision)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("stored", ["f4", "f8", ">f8", "i2"])
@pytest.mark.parametrize(("size", "p"), [(1, 1), (33, 2), (545, 5), (1700, 17)])
def test_symmetric_product(size, p, stored, precision):
    A, W = np.round(9 * gaussian(size, size)), gaussian(size, p).astype(precision)
    A += A.T
    for matrix in A.astype(stored), A.astype(stored, "F")[::-1, ::-1]:
        assert_close(symmetric_times(matrix, W, Context()), matrix.astype(float) @ W, precision)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_first_of_the_largest_entries_sets_the_sign(precision):
    V = np.zeros((4, 37), precision)
    V[0, [3, 36]], V[1, [3, 36]], V[2, [3, 36]] = (1, -2), (-2, 2), (2, -2)
    expected = V * [[-1], [-1], [1], [1]]
    _core.orient(V)
    np.testing.assert_array_equal(V, expected)


@pytest.mark.parametrize(("n", "d"), [(1, 1), (1031, 67), (2, 130)])
def test_integer_gram_is_exact(n, d):
    X = np.random.default_rng(0).choice(np.array([-128, -1, 0, 5, 127], "i1"), (n, d))
    gram, *_ = sums.gram(open_table(X, Context()), Recipe(np.dtype("f4")), "integers", Context())
    np.testing.assert_array_equal(gram, X.T.astype(int) @ X)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_rounded_gram_keeps_columns_of_every_size(precision):
    X = (gaussian(3001, 45) * np.logspace(-8, 8, 45)).astype(precision)
    gram, *_ = sums.gram(open_table(X, Context()), Recipe(precision), "bytes", Context())
    sizes = np.linalg.norm(X.astype(float), axis=0)
    assert np.abs((gram - X.T.astype(float) @ X) / np.outer(sizes, sizes)).max() < 2e-3


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", ["normal", "two values", "copies", "lone peaks", "tiny"])
def test_dithered_errors_are_as_small_as_claimed(kind, precision):
    X = gaussian(20_001, 40)
    X = {
        "normal": X,
        "two values": np.where(X > 0, 0.3, -0.1),
        "copies": np.full_like(X, 0.37),
        "lone peaks": X * (np.abs(X) > 3.2),
        "tiny": X * 1e-25,
    }[kind].astype(precision)
    gram, steps, *_ = sums.gram(open_table(X, Context()), Recipe(precision), "shorts", Context())
    exact = X.T.astype(float) @ X
    spread = np.sqrt(np.outer(exact.diagonal(), steps / 4 / len(X)))
    bias = np.diag(steps / 4) + 2 * np.finfo(precision).eps * np.abs(exact)
    errors = np.maximum(np.abs(gram - exact) - bias, 0) / (spread + spread.T)
    assert errors.max() < 5
    assert np.sqrt(np.mean(errors**2)) < 1
    assert (steps < 1e-5 * exact.diagonal()).all()


def test_every_float16_converts_exactly():
    X = np.arange(1 << 16, dtype="u2").view("f2").reshape(-1, 16)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(_core.pad_columns(X, np.dtype("f4")), X.astype("f4"))


SPECTRA = {
    "decaying": lambda j: 1 / j,
    "graded": lambda j: j**-8.0,
    "low rank": lambda j: 1.0 * (j < 4),
    "identity": np.ones_like,
    "zero": np.zeros_like,
    "clusters of both signs": lambda j: j % 4 - 2,
    "huge": lambda j: 1e200 / j,
}


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize(("size", "k"), [(1, 1), (2, 2), (9, 3), (33, 33), (130, 21), (130, 130)])
def test_eigensolver(size, k, spectrum, rotated):
    expected = SPECTRA[spectrum](np.arange(1.0, size + 1))
    axes = np.linalg.qr(gaussian(size, size))[0] if rotated else np.eye(size)
    A = axes * expected @ axes.T
    values, V = _core.eigh(np.tril(A), k)
    slack = 1e-13 * np.abs(expected).max()
    np.testing.assert_allclose(values, np.sort(expected)[::-1][:k], rtol=0, atol=slack)
    spectrum, _ = _core.eigh(np.tril(A), k, True)
    np.testing.assert_allclose(spectrum, np.sort(expected)[::-1], rtol=0, atol=slack)
    np.testing.assert_allclose(A @ V, V * values, rtol=0, atol=slack)
    np.testing.assert_allclose(V.T @ V, np.eye(k), atol=1e-13)


def test_a_column_of_zeros_in_a_tiny_block_costs_no_digits():
    rng, basis = np.random.default_rng(0), _core.empty_columns(128, 8, np.dtype("f8"))
    block = 1e-30 * np.outer(gaussian(128), gaussian(8, seed=1))
    block[:, [2, 5]] = 0
    basis[:] = block
    R = extend_basis(basis, 0, rng, Context())
    assert np.abs(basis @ R - block).max() < 1e-13 * np.abs(block).max()
