"""The compiled core: tile loops, micro-kernels, and a private OpenBLAS."""

import os

import numpy  # noqa: F401  Its OpenBLAS reads the environment first, so it keeps its threads.

# OpenBLAS starts its workers as it loads. Ours runs beneath our own threads and needs none.
_threads = os.environ.get("OPENBLAS_NUM_THREADS")
os.environ["OPENBLAS_NUM_THREADS"] = "1"
try:
    from .native import *  # noqa: F403
finally:
    if _threads is None:
        del os.environ["OPENBLAS_NUM_THREADS"]
    else:
        os.environ["OPENBLAS_NUM_THREADS"] = _threads
