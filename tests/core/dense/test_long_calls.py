"""Large factorisations and products go in steps, between which Python handles signals."""

import signal

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import gaussian

from rgdfast import _core


def definite(size):
    half = gaussian(size, size)
    return half + half.T + size * np.eye(size)


def test_a_product_in_steps():
    left, right = gaussian(1500, 1400), gaussian(1400, 1300, seed=1)
    for given in left, np.asfortranarray(left):
        np.testing.assert_allclose(
            _core.matmul(given, right)[:, ::99], left @ right[:, ::99], atol=1e-11
        )


def test_an_inverse_factor_in_steps():
    matrix, probes = definite(1700), gaussian(1700, 3)
    M = _core.inverse_cholesky(matrix)
    assert not np.tril(M, -1).any()
    np.testing.assert_allclose(M.T @ (matrix @ (M @ probes)), probes, atol=1e-12)
    matrix[-1, -1] = -1
    with pytest.raises(np.linalg.LinAlgError):
        _core.inverse_cholesky(matrix)


def shifted_mesh():
    path = sp.diags_array([1.0, 0.3, 1], offsets=[-1, 0, 1], shape=(22, 22))
    mesh = sp.kronsum(sp.kronsum(path, path), path, format="csr")
    return _core.FactorPattern(mesh), mesh, 0.1, np.inf


CALLS = {
    "matmul": lambda: (definite(1900), definite(1900)),
    "inverse_cholesky": lambda: (definite(2100),),
    "triangular_factor": lambda: (gaussian(3000, 700),),
    "pivoted_factor": lambda: (gaussian(900, 900),),
    "orthogonalise_rows": lambda: (gaussian(400, 400), 1),
    "IndefiniteFactor": shifted_mesh,
}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no interval timers")
@pytest.mark.parametrize("name", CALLS)
def test_signals_are_handled_within_the_call(name):
    """Signals that wait are merged, so a call in one piece would let the handler run only once."""
    arguments, handled = CALLS[name](), []
    before = signal.signal(signal.SIGVTALRM, lambda *_: handled.append(True))
    signal.setitimer(signal.ITIMER_VIRTUAL, 1e-3, 1e-3)
    try:
        getattr(_core, name)(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert len(handled) >= 3
