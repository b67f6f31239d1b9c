"""Each way to hold the same table: name -> function of (array, scratch folder)."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp


def strided(X, _):
    room = np.full((2 * X.shape[0], 3 * X.shape[1]), 77, X.dtype)
    room[::2, ::3] = X
    return room[::2, ::3]


def unaligned(X, _):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def wide_indices(X, _):
    matrix = sp.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


def untidy(kind, copies):
    """Shuffled indices, with each value split over `copies` entries."""

    def store(X, _):
        tidy = kind(X)
        lines = np.repeat(np.arange(len(tidy.indptr) - 1), np.diff(tidy.indptr) * copies)
        order = np.lexsort((np.random.default_rng(0).random(len(lines)), lines))
        values, indices = np.repeat(tidy.data / copies, copies), np.repeat(tidy.indices, copies)
        return kind((values[order], indices[order], tidy.indptr * copies), shape=X.shape)

    return store


def named_columns(X):
    return {f"x{index}": column.copy() for index, column in enumerate(X.T)}


STORAGES = {
    "c": lambda X, _: np.ascontiguousarray(X),
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": strided,
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda X, _: X.astype(X.dtype.newbyteorder()),
    "unaligned": unaligned,
    "memmap": memory_mapped,
    "csr": lambda X, _: sp.csr_array(X),
    "csc": lambda X, _: sp.csc_matrix(X),
    "coo": lambda X, _: sp.coo_array(X),
    "lil": lambda X, _: sp.lil_array(X),
    "csr-int64": wide_indices,
    "csr-unsorted": untidy(sp.csr_array, 1),
    "csc-unsorted": untidy(sp.csc_array, 1),
    "csr-duplicates": untidy(sp.csr_array, 2),
    "csc-duplicates": untidy(sp.csc_array, 2),
    "pandas": lambda X, _: pd.DataFrame(X),
    "pandas-columns": lambda X, _: pd.DataFrame(named_columns(X), copy=False),
    "polars": lambda X, _: pl.DataFrame(named_columns(X)),
}
