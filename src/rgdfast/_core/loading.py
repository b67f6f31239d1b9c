"""Loads our OpenBLAS so that it and the process's other copies leave each other alone."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy  # noqa: F401  Its OpenBLAS reads the environment first, so it keeps its threads.

THREADS = "OPENBLAS_NUM_THREADS"
# One symbol that ours shares with SciPy's OpenBLAS, and one of the few that have no prefix, which it
# shares with every recent LAPACK.
SHARED_SYMBOLS = ("scipy_cblas_dgemm", "droundup_lwork_")


def _dlopen_flags() -> int:
    """Our symbols stay out of the global scope, and come before any that are in it."""
    flags, global_scope = os.RTLD_NOW | os.RTLD_LOCAL, ctypes.CDLL(None)
    # Deep binding also bypasses a preloaded allocator or sanitizer, so it is used only where needed.
    # macOS, which lacks it, binds each symbol to a named library anyway.
    if any(hasattr(global_scope, symbol) for symbol in SHARED_SYMBOLS):
        flags |= getattr(os, "RTLD_DEEPBIND", 0)
    return flags


@contextmanager
def private_blas() -> Iterator[None]:
    flags, threads = sys.getdlopenflags(), os.environ.get(THREADS)
    sys.setdlopenflags(_dlopen_flags())
    # OpenBLAS starts its workers as it loads. Ours runs beneath our own threads and needs none.
    os.environ[THREADS] = "1"
    try:
        yield
    finally:
        sys.setdlopenflags(flags)
        if threads is None:
            del os.environ[THREADS]
        else:
            os.environ[THREADS] = threads
