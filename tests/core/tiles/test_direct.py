"""Products straight from calls and from 16 bits, against NumPy in float64."""

import numpy as np
import pytest

from rgdfast import _core
from rgdfast._data.blocks import MISSING_CALL, Packed, to_dense
from rgdfast._passes.loader import Recipe

pytestmark = pytest.mark.usefixtures("each_instruction_set")
FLOAT32 = np.dtype("f4")


def standardised_calls(variants, people, seed=0):
    """A block in which some variants are rare and a few calls are missing, its recipe, and Y."""
    rng = np.random.default_rng(seed)
    counts = rng.binomial(2, rng.uniform(0.02, 0.98, (variants, 1)), (variants, people))
    codes = np.where(rng.random(counts.shape) < 0.05, 1, np.uint8([3, 2, 0])[counts])
    codes = np.pad(codes, ((0, 0), (0, -people % 4)), constant_values=2).astype(np.uint8)
    block = Packed(sum(codes[:, i::4] << 2 * i for i in range(4)), people)
    calls = np.where(to_dense(block) == MISSING_CALL, np.nan, to_dense(block))
    mean = np.nanmean(calls, axis=1).astype("f4")
    factor, zeros = 1 / np.sqrt(mean * (1 - mean / 2) + 1e-3), np.zeros(variants, "f4")
    recipe = Recipe(FLOAT32, mean, factor, zeros, missing=MISSING_CALL, transposed=True)
    return block, recipe, np.nan_to_num((calls - mean[:, None]) * factor[:, None])


def normal_product(rows, W, threads=1, offset=None, shift=0.0):
    padded = _core.pad_columns(W, FLOAT32, True)
    p = padded.shape[1]
    G, total = np.zeros((_core.padded(len(W)), p)), np.zeros(p)
    shifts = np.where(np.arange(p) < W.shape[1], shift, 0).astype("f4")
    rows.product(padded, None, G, offset, shifts, total, None, threads)
    return G[: len(W), : W.shape[1]], total[: W.shape[1]]


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("columns", [1, 4, 10])
@pytest.mark.parametrize("shape", [(1, 256), (131, 957), (301, 2307)])
def test_exact_products_of_calls(shape, columns):
    block, recipe, Y = standardised_calls(*shape)
    rng, rows = np.random.default_rng(1), _core.DirectCalls(block, recipe)
    W, offset = rng.standard_normal((shape[1], columns), "f4"), rng.random(shape[0], "f4")
    T = Y @ W - 3 * offset[:, None]
    G, total = normal_product(rows, W, offset=offset, shift=3)
    assert error(G, Y.T @ T) < 2e-6
    assert np.abs(total - offset @ T).max() < 1e-5 * np.abs(T).max() * len(T) ** 0.5

    padded = _core.pad_columns(W, FLOAT32, True)
    p, scores = padded.shape[1], np.empty((shape[0], columns), "f4")
    rows.product(padded, scores, None, None, np.zeros(p, "f4"), np.zeros(p))
    assert error(scores, Y @ W) < 2e-6
    sums = np.zeros((_core.padded(shape[1]), p), "f4")
    rows.product(None, scores, sums, None, np.zeros(p, "f4"), np.zeros(p))
    assert error(sums[: shape[1], :columns], Y.T @ scores) < 2e-6


def noisy_calls(lines, width):
    block, recipe, Y = standardised_calls(lines, width)
    return _core.NoisyCalls(block, recipe, 2), Y


def noisy_rows(lines, width):
    Y = np.random.default_rng(0).standard_normal((lines, width), "f4")
    return _core.NoisyRows(_core.DenseRows(Y, Recipe(FLOAT32)), 2), Y.astype(float)


@pytest.mark.parametrize("shape", [(3, 257), (1501, 4500)])
@pytest.mark.parametrize("make", [noisy_calls, noisy_rows])
def test_noisy_products_have_four_digits_and_the_same_bits_on_any_threads(make, shape):
    rows, Y = make(*shape)
    W = np.random.default_rng(1).standard_normal((shape[1], 4), "f4")
    alone = normal_product(rows, W)[0]
    assert error(alone, Y.T @ (Y @ W)) < 1.5e-4
    for threads in 2, 7, 64:
        np.testing.assert_array_equal(normal_product(rows, W, threads)[0], alone)


@pytest.mark.parametrize("make", [noisy_calls, noisy_rows])
def test_the_stated_error_bounds_what_rounding_added(make):
    rows, Y = make(200, 3000)
    identity = _core.pad_columns(np.eye(200), FLOAT32)
    # A unit vector is exact in integers, so Y'I shows the rounded Y itself, to float32.
    rounded, p = np.zeros((_core.padded(3000), identity.shape[1])), identity.shape[1]
    rows.product(None, identity[:, :200], rounded, None, np.zeros(p, "f4"), np.zeros(p))
    added = np.linalg.norm(rounded[:3000, :200] - Y.T, 2)
    assert added < rows.error() < 30 * added


@pytest.mark.parametrize("signs", [1, -1])
def test_integer_sums_do_not_overflow(signs):
    """Every call is as far from its fill as can be, and every weight is the largest."""
    block, ones = Packed(np.zeros((300, 1024), np.uint8), 4096), np.ones(300, "f4")
    recipe = Recipe(FLOAT32, None, ones, 0 * ones, missing=MISSING_CALL, transposed=True)
    G, _ = normal_product(_core.NoisyCalls(block, recipe, 1), np.full((4096, 4), signs, "f4"))
    np.testing.assert_allclose(G, signs * 300 * 4 * 4096, rtol=2e-4)
