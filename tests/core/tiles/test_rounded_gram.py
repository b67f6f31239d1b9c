"""Rounded Gram matrices: their steps bound their errors, and their sums never overflow."""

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


def rounded_gram(X, step_squares, arithmetic="shorts"):
    size = X.shape[1]
    gram = np.zeros((_core.padded(size),) * 2)
    for first in range(0, len(X), 8192):
        _core.DenseRows(X[first : first + 8192], PLAIN, first).rounded_gram(
            arithmetic, gram, *step_squares
        )
    _core.mirror_lower(gram)
    return gram[:size, :size]


@pytest.mark.parametrize("start", [0, 12_345, 39_600])
def test_the_largest_steps_bound_the_error_of_a_burst(start):
    X = gaussian(40_000, SIZE).astype("f4")
    X[start : start + 400] *= 1000
    steps, exact = np.zeros((2, SIZE)), X.T.astype(float) @ X
    errors = rounded_gram(X, steps) - exact
    # E = Z'N + N'Z, and the variance of (Z'N)_ij is at most |Z_i|^2 max step_j^2 / 4.
    largest = np.sqrt(np.outer(exact.diagonal(), steps[1] / 4))
    assert 0.1 < np.sqrt(np.mean((errors / (largest + largest.T)) ** 2)) < 1
    average = np.sqrt(np.outer(exact.diagonal(), steps[0] / len(X) / 4))
    assert np.sqrt(np.mean((errors / (average + average.T)) ** 2)) > 2


def extreme_columns(rows):
    """Columns that reach the limits of a product or of a sum, each beside its negative."""
    index, noise = np.arange(rows), gaussian(rows, 6)
    patterns = [index >= 0, index % 4 < 2, index % 4 >= 2, index % 64 < 2, index % 64 < 8]
    patterns += [index < 64, index >= rows - 3, index % 2 - 0.5, index % 64 < 9]
    columns = np.column_stack([*patterns, noise, np.sign(noise), noise**3])
    return np.hstack([columns, -columns])


@pytest.mark.parametrize("rows", [1, 63, 65, 255])
@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_bytes_give_the_exact_gram_matrix_of_nearby_integers(rows, scale, dtype, monkeypatch):
    monkeypatch.setattr(PLAIN, "precision", np.dtype(dtype))
    X = (extreme_columns(rows) * scale).astype(dtype)
    squares = np.zeros((2, X.shape[1]))
    gram = rounded_gram(X, squares, "bytes")
    steps = np.sqrt(squares[1])  # of the only tile
    products, scaled = gram / np.outer(steps, steps), X / steps
    assert np.abs(products - np.rint(products)).max() < 1e-6
    moves = (X != 0).astype(float)  # by less than a step
    bound = np.abs(scaled).T @ moves + moves.T @ np.abs(scaled) + moves.T @ moves
    assert (np.abs(products - scaled.T @ scaled) <= bound).all()


@pytest.mark.parametrize("level", [0.002, 0.3, 0.49, 7.4])
def test_bytes_round_a_repeated_value_without_bias(level):
    """Beside a spike that sets the step. Rounding to the nearest would lose or gain it every time."""
    X = np.full((200_000, SIZE), level, "f4")
    X[::64], X[:, 0] = 127, 1
    X[::64, 0] = 0
    squares = np.zeros((2, SIZE))
    means = rounded_gram(X, squares, "bytes")[0, 1:] / X[:, 0].sum()
    deviation = np.sqrt(min(level, 0.25) * squares[1].max() / len(X) / len(means))
    assert means.mean() == pytest.approx(level, abs=5 * deviation, rel=1e-3)


def test_bytes_do_not_overflow_in_whole_tiles():
    X = extreme_columns(2500).astype("f4")
    squares, exact = np.zeros((2, X.shape[1])), X.T.astype(float) @ X
    errors = rounded_gram(X, squares, "bytes") - exact
    # No value moves by more than a step, and zeros do not move.
    moves = (X != 0) * np.sqrt(squares[1])
    bound = np.abs(X).T @ moves + moves.T @ np.abs(X) + moves.T @ moves
    assert (np.abs(errors) <= bound).all()


def test_eight_bit_integers_are_exact_at_their_limits():
    X = np.clip(128 * extreme_columns(2500), -128, 127).astype("i1")
    gram = rounded_gram(X, np.zeros((2, X.shape[1])), "integers")
    np.testing.assert_array_equal(gram, X.T.astype(float) @ X)


def test_the_stated_coarseness_covers_the_error_of_bytes():
    X = gaussian(8192, SIZE).astype("f4")
    exact = X.T.astype(float) @ X
    shorts, bytes_ = (
        np.linalg.norm(rounded_gram(X, np.zeros((2, SIZE)), arithmetic) - exact)
        for arithmetic in ("shorts", "bytes")
    )
    assert 0.4 < bytes_ / shorts / _core.coarseness("bytes") < 1
