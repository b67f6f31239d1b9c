"""The kernels for packed genotypes, against NumPy on the same calls."""

import numpy as np
import pytest
from genotypes import genotypes, packed

from rgdfast import _core
from rgdfast._data.blocks import Packed, across, stitch, taken, to_dense
from rgdfast._passes.loader import Recipe


def block_of(lines, width):
    """With rubbish after each line's last call."""
    calls = np.nan_to_num(genotypes(lines, width + -width % 4, missing=0.1), nan=-127)
    return Packed(packed(calls), width), calls[:, :width]


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("precision", [np.dtype("f4"), np.dtype("f8")])
@pytest.mark.parametrize(("transposed", "weighted"), [(True, False), (True, True), (False, True)])
@pytest.mark.parametrize("shape", [(1, 1), (5, 35), (210, 301)])
def test_moments_products_and_gram_matrices(shape, transposed, weighted, precision):
    (block, calls), rng, first = block_of(*shape), np.random.default_rng(0), 3
    lines, width = shape
    features, samples = (first + lines, width)[:: 1 if transposed else -1]
    pivot, factor, fill = rng.uniform(0.5, 1.5, (3, features)).astype(precision)
    root = rng.uniform(0.5, 1.5, samples).astype(precision) if weighted else None
    recipe = Recipe(precision, pivot, factor, fill, root, -127, transposed)
    by_feature, by_sample = (np.s_[first:, None], np.s_[:])[:: 1 if transposed else -1]
    Y = np.where(calls < 0, fill[by_feature], (calls - pivot[by_feature]) * factor[by_feature])
    roots = root[by_sample] if weighted else 1
    Y *= roots
    rounding = 100 * np.finfo(precision).eps

    def assert_close(found, right, share=rounding):
        np.testing.assert_allclose(found, right, 0, share * np.abs(right).max())

    rows, moments = _core.PackedRows(block, recipe, first), np.zeros((features, 4))
    rows.moments(moments)
    right = np.stack([Y * roots, Y * Y, np.abs(Y * roots)], 2).sum(axis=int(transposed))
    assert_close(moments[first * transposed :, :3], right)

    size = _core.padded(width)
    for p in 16, 48, 144:
        W, G = rng.standard_normal((width, p)).astype(precision), np.zeros((size, p))
        rows.product(W, None, G, None, np.zeros(p, precision), np.zeros(p))
        assert_close(G[:width], Y.T @ (Y @ W))

    rows.gram(gram := np.zeros((size, size)))
    assert_close(np.tril(gram[:width, :width]), np.tril(Y.T @ Y))
    for arithmetic, share in ("shorts", 1e-3), ("bytes", 1e-2):
        rows.rounded_gram(arithmetic, gram := np.zeros((size, size)), *np.zeros((2, width)))
        assert_close(np.tril(gram[:width, :width]), np.tril(Y.T @ Y), share)


@pytest.mark.parametrize("width", [1, 30, 67, 300])
def test_rearranged_calls_stay_packed(width):
    (block, calls), rng = block_of(270, width), np.random.default_rng(0)
    masks = [np.flatnonzero(rng.random(width) < share) for share in (0.1, 0.5, 1)]
    start = width // 3
    results = [
        *((taken(block, own, 1), calls[:, own]) for own in [*masks, rng.integers(width, size=99)]),
        (across(block, start, width), calls.T[start:]),
        (stitch([block] * 3, 1), np.tile(calls, 3)),
    ]
    for found, right in results:
        assert isinstance(found, Packed)
        np.testing.assert_array_equal(to_dense(found), right)
