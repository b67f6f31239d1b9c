"""Our OpenBLAS and SciPy's have the same symbols, and still stay apart."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import ctypes, importlib, os, sys
import numpy as np

flags = os.RTLD_NOW | getattr(os, sys.argv[1])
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


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no global scope of symbols")
@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"], ids=["local", "global"])
@pytest.mark.parametrize("order", ["rgdfast._core scipy.linalg", "scipy.linalg rgdfast._core"])
def test_scipy_keeps_its_own_blas(order, scope):
    command = [sys.executable, "-c", SCRIPT, scope, *order.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("This SciPy has another BLAS.")
    assert done.returncode == 0, done.stderr


NAMESAKE = """
import ctypes, sys

theirs = ctypes.CDLL(sys.argv[1])
theirs.scipy_openblas_set_num_threads(2)

import numpy as np, rgdfast as rf

rf.PCA().fit(np.random.default_rng(0).random((500, 200)))
assert theirs.scipy_openblas_get_num_threads() == 2
"""


def test_an_openblas_that_was_loaded_first_is_not_taken_for_ours():
    spec = importlib.util.find_spec("scipy_openblas32")
    if spec is None:
        pytest.skip("scipy-openblas32, which ours is a copy of, is not installed")
    folder = Path(spec.origin).parent / "lib"
    (library,) = (path for path in folder.iterdir() if path.suffix in (".so", ".dylib", ".dll"))
    done = subprocess.run([sys.executable, "-c", NAMESAKE, library], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
