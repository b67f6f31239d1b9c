"""Loads our OpenBLAS so that it and the process's other copies leave each other alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy  # noqa: F401  Its OpenBLAS reads the environment first, so it keeps its threads.

from rgdfast._system import binding_first

THREADS = "OPENBLAS_NUM_THREADS"
# One symbol that ours shares with SciPy's OpenBLAS, and one of the few that have no prefix, which it
# shares with every recent LAPACK.
SHARED_SYMBOLS = ("scipy_cblas_dgemm", "droundup_lwork_")


@contextmanager
def private_blas() -> Iterator[None]:
    threads = os.environ.get(THREADS)
    # OpenBLAS starts its workers as it loads. Ours runs beneath our own threads and needs none.
    os.environ[THREADS] = "1"
    try:
        with binding_first(SHARED_SYMBOLS):
            yield
    finally:
        if threads is None:
            del os.environ[THREADS]
        else:
            os.environ[THREADS] = threads
