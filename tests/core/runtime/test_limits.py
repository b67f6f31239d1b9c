"""Sizes that overflow BLAS's 32-bit integers are refused before any memory is taken."""

from types import SimpleNamespace

import numpy as np
import pytest

from rgdfast import _core


def without_memory(*shape):
    return np.broadcast_to(np.float32(1), shape)


def test_the_largest_eigenproblem_is_the_last_whose_workspace_fits():
    last, beyond = _core.LARGEST_EIGENPROBLEM, _core.LARGEST_EIGENPROBLEM + 1
    assert 2 * last**2 + 6 * last + 1 < 2**31 <= 2 * beyond**2 + 6 * beyond + 1


@pytest.mark.parametrize("size", [32_767, 10**6])
@pytest.mark.parametrize(
    "call",
    [
        lambda size: _core.eigh(without_memory(size, size), 1),
        lambda size: _core.eigh(without_memory(size, size), size),
        lambda size: _core.GramSchmidt(size, size, 0.0),
    ],
)
def test_a_larger_eigenproblem_is_refused(call, size):
    with pytest.raises(ValueError, match="workspace of 32-bit LAPACK"):
        call(size)


@pytest.mark.parametrize(("m", "depth", "n"), [(2**31, 999, 1), (999, 2**31, 1), (1, 999, 2**31)])
def test_a_product_with_too_long_a_side_is_refused(m, depth, n):
    with pytest.raises(ValueError, match="32-bit BLAS"):
        _core.matmul(without_memory(m, depth), without_memory(depth, n))


def test_steps_on_too_large_a_block_are_refused():
    state = SimpleNamespace(H=np.zeros((4, 4)))
    with pytest.raises(ValueError, match="32-bit BLAS"):
        _core.Ascent(state, 2**29, True, True, _core.StepSizes(None, 1.0))
