"""Sums are right, and have the same bits whether threads go by groups or by cells."""

import numpy as np
import pytest
import scipy.sparse as sp

from rgdfast import _core
from rgdfast._data.blocks import Packed, compress, to_dense
from rgdfast._passes.loader import Recipe, rows_of

pytestmark = pytest.mark.usefixtures("each_instruction_set")
THREADS = 2, 3, 7, 64


def dense(rng, rows=4500, columns=700):
    return rng.standard_normal((rows, columns), np.float32)


def sparse(rng):
    """Its first lines are the longest, and its first columns the busiest."""
    chances = np.outer(np.linspace(1.5, 0.1, 9000), np.geomspace(0.6, 0.02, 300))
    return compress(sp.csr_array(dense(rng, 9000, 300) * (rng.random(chances.shape) < chances)))


BLOCKS = {
    "tall": dense,
    "wide": lambda rng: dense(rng, 300, 5000),
    "by columns": lambda rng: np.asfortranarray(dense(rng)),
    "narrow": lambda rng: dense(rng, 150_000, 7),
    "sparse": sparse,
    "packed": lambda rng: Packed(rng.choice(np.uint8([0, 2, 35, 142, 255]), (2500, 300)), 1197),
}


def on_any_threads(summed):
    """What one thread gives, once every other number has given the same."""
    alone = summed(1)
    for threads in THREADS:
        for own, expected in zip(summed(threads), alone, strict=True):
            np.testing.assert_array_equal(own, expected)
    return alone


def assert_close(found, expected, tolerance=3e-6):
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("given", ["W", "T", "W alone"])
@pytest.mark.parametrize(("precision", "sum_type"), [("f4", "f8"), ("f4", "f4"), ("f8", "f8")])
@pytest.mark.parametrize("kind", BLOCKS)
def test_products(kind, precision, sum_type, given):
    rng = np.random.default_rng(0)
    block = BLOCKS[kind](rng)
    Y = to_dense(block).astype(float)
    (rows, columns), p = Y.shape, 16
    W, shift = rng.standard_normal((columns, p)).astype(precision), np.ones(p, precision)
    T = (Y @ W).astype(precision)

    def summed(threads):
        G, scores = np.zeros((_core.padded(columns), p), sum_type), np.zeros_like(T)
        total, moments = np.zeros(p), np.zeros((columns, 4))
        factors = {"W": (W, None, G), "T": (None, T, G), "W alone": (W, scores, None)}[given]
        lines = rows_of(block, Recipe(np.dtype(precision)), 0)
        lines.product(*factors, None, shift * (given != "T"), total, moments, threads)
        return scores if given == "W alone" else G[:columns], total, moments

    result, total, moments = on_any_threads(summed)
    centred = T.astype(float) - (given != "T")
    assert_close(result, centred if given == "W alone" else Y.T @ centred)
    assert np.abs(total - centred.sum(axis=0)).max() < 1e-6 * np.abs(centred).max() * rows
    assert_close(moments[:, 1], (Y * Y).sum(axis=0))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("kind", BLOCKS)
def test_moments(kind, transposed):
    block = BLOCKS[kind](np.random.default_rng(0))
    squares = (to_dense(block).astype(float) ** 2).sum(axis=int(transposed))

    def summed(threads):
        lines = rows_of(block, Recipe(np.dtype("f4"), transposed=transposed), 0)
        lines.moments(moments := np.zeros((len(squares), 4)), threads)
        return [moments]

    assert_close(on_any_threads(summed)[0][:, 1], squares)


GRAMS = BLOCKS | {
    "tall": lambda rng: dense(rng, 24_000, 120),
    "wide": lambda rng: dense(rng, 300, 1530),
    "by columns": lambda rng: np.asfortranarray(dense(rng, 1300, 400)),
}
del GRAMS["packed"]


@pytest.mark.parametrize(
    ("kind", "arithmetic"),
    [(kind, "floats") for kind in GRAMS] + [("tall", "shorts"), ("wide", "bytes")],
)
def test_gram_matrices(kind, arithmetic):
    block = GRAMS[kind](np.random.default_rng(0))
    Y = to_dense(block).astype(float)
    size = Y.shape[1]

    def summed(threads):
        gram, steps = np.zeros((_core.padded(size),) * 2), np.zeros((2, size))
        lines, moments = rows_of(block, Recipe(np.dtype("f4")), 0), np.zeros((size, 4))
        if arithmetic == "floats":
            lines.gram(gram, moments, threads)
        else:
            lines.rounded_gram(arithmetic, gram, *steps, moments, threads)
        return np.tril(gram[:size, :size]), moments, steps

    gram, moments, _ = on_any_threads(summed)
    tolerance = {"floats": 1e-6, "shorts": 1e-4, "bytes": 2e-2}[arithmetic]
    assert_close(gram, np.tril(Y.T @ Y), tolerance)
    assert_close(moments[:, 1], (Y * Y).sum(axis=0))
