"""The compiled core: tile loops, micro-kernels, and a private OpenBLAS.

Its modules are one namespace to the rest of the library.
"""

# ruff: noqa: F403

import os

import numpy  # noqa: F401  Its OpenBLAS reads the environment first, so it keeps its threads.

# OpenBLAS starts its workers as it loads. Ours runs beneath our own threads and needs none.
_threads = os.environ.get("OPENBLAS_NUM_THREADS")
os.environ["OPENBLAS_NUM_THREADS"] = "1"
try:
    from .base import *
    from .batch import *
    from .linalg import *
    from .records import *
    from .small import *
    from .sparse import *
    from .steps import *
    from .thin import *
    from .tiles import *
finally:
    if _threads is None:
        del os.environ["OPENBLAS_NUM_THREADS"]
    else:
        os.environ["OPENBLAS_NUM_THREADS"] = _threads
