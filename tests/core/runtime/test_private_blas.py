"""Our OpenBLAS and SciPy's have the same symbols, and still stay apart."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, importlib, os, sys
import numpy as np

flags = os.RTLD_NOW | int(sys.argv[1])
sys.setdlopenflags(flags)
for name in sys.argv[2:]:
    importlib.import_module(name)
assert sys.getdlopenflags() == flags

from rgdfast import _core
from scipy.linalg import _fblas, blas

# A module's handle finds the library that it was linked with.
ours, theirs = ctypes.CDLL(_core.linalg.__file__), ctypes.CDLL(_fblas.__file__)
if not hasattr(theirs, "scipy_openblas_set_num_threads"):
    sys.exit(77)
everyone = ctypes.CDLL(None)
address = lambda library: ctypes.cast(library.scipy_dgemm_, ctypes.c_void_p).value
assert address(ours) != address(theirs)
assert not hasattr(everyone, "scipy_dgemm_") or address(everyone) == address(theirs)

ours.scipy_openblas_set_num_threads(3)
theirs.scipy_openblas_set_num_threads(2)
A = np.random.default_rng(0).standard_normal((100, 100))
np.testing.assert_allclose(_core.matmul(A, A.T), blas.dgemm(1, A, A.T), atol=1e-11)
np.testing.assert_allclose(_core.eigh(A @ A.T, 100)[0][::-1], np.linalg.eigvalsh(A @ A.T), atol=1e-10)
assert ours.scipy_openblas_get_num_threads() == 1
assert theirs.scipy_openblas_get_num_threads() == 2

ours.scipy_openblas_set_num_threads(10_000)  # it takes as many as it was built for
assert ours.scipy_openblas_get_num_threads() == _core.MOST_THREADS
"""


@pytest.mark.parametrize("scope", [os.RTLD_LOCAL, os.RTLD_GLOBAL], ids=["local", "global"])
@pytest.mark.parametrize("order", ["rgdfast scipy.linalg", "scipy.linalg rgdfast"])
def test_scipy_keeps_its_own_blas(order, scope):
    command = [sys.executable, "-c", SCRIPT, str(scope), *order.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("This SciPy has another BLAS.")
    assert done.returncode == 0, done.stderr
