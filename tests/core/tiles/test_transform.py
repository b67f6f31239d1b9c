"""The compiled logarithm, on every instruction set."""

import numpy as np
import pytest

from rgdfast import _core
from rgdfast._prepare.sweep import LOG_ROUNDINGS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernels", _core.instruction_sets())
def test_log1p_is_within_its_allowance(kernels, dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    sizes = np.exp(rng.uniform(np.log(limits.tiny), np.log(limits.max) - 1, 20_000))
    edges = [0, limits.max, limits.tiny, limits.epsneg - 1]
    x = np.concatenate([edges, sizes, -sizes[sizes < 0.9], rng.uniform(-0.99, 9, 50_001)])
    x = x.astype(dtype)
    y, before = np.empty_like(x), _core.instruction_set()
    _core.use_instruction_set(kernels)
    try:
        assert not _core.LineReader(x[None], False, None, x.itemsize).transform(None, True, None, y)
    finally:
        _core.use_instruction_set(before)
    expected = np.log1p(x.astype(np.longdouble))
    assert (np.abs(y - expected) <= LOG_ROUNDINGS * limits.eps * np.abs(expected)).all()
