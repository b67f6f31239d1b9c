"""Each way to hold the same table: name -> function of (array, scratch folder)."""

import warnings
from functools import partial

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse as sp
import zarr
from pyarrow import feather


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


# On disk: each function writes X, and returns what to pass in its place.


def write_npy(X, path):
    np.save(path, X)


def write_table(writer, as_lists):
    def write(X, path):
        if as_lists:
            columns = {"id": np.arange(len(X)), "text": ["a"] * len(X), "embedding": list(X)}
        else:
            columns = named_columns(X)
        writer(pa.table(columns), path)

    return write


def write_arrow_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table, 170)


def write_hdf5(**options):
    def write(X, path):
        with h5py.File(path, "w") as file:
            file["labels"] = np.arange(len(X))
            file.create_dataset("group/matrix", data=X, **options)

    return write


def write_zarr(X, path):
    zarr.create_array(path, data=X, chunks=(97, 64))


def write_anndata(layout):
    def write(X, path):
        with warnings.catch_warnings(action="ignore"):
            data = anndata.AnnData(layout(X))
            data.write_zarr(path) if path.suffix == ".zarr" else data.write_h5ad(
                path, compression="gzip"
            )

    return write


def on_disk(suffix, write, shards=1):
    def store(X, folder):
        cuts = [
            0,
            *(len(X) * np.sort(np.random.default_rng(0).random(shards - 1))).astype(int),
            len(X),
        ]
        for number in range(shards):
            write(X[cuts[number] : cuts[number + 1]], folder / f"part{number}{suffix}")
        return folder / f"part0{suffix}" if shards == 1 else str(folder / f"part*{suffix}")

    return store


parquet = partial(pq.write_table, row_group_size=130)
WRITERS = {
    "npy": (".npy", write_npy),
    "npy-fortran": (".npy", lambda X, path: np.save(path, np.asfortranarray(X))),
    "npz": (".npz", lambda X, path: np.savez_compressed(path, X=X, y=X[:, 0])),
    "npz-csr": (".npz", lambda X, path: sp.save_npz(path, sp.csr_array(X))),
    "npz-csc": (".npz", lambda X, path: sp.save_npz(path, sp.csc_matrix(X), compressed=False)),
    "npz-coo": (".npz", lambda X, path: sp.save_npz(path, sp.coo_array(X))),
    "parquet-lists": (".parquet", write_table(parquet, True)),
    "parquet-columns": (".parquet", write_table(parquet, False)),
    "feather": (".feather", write_table(partial(feather.write_feather, chunksize=150), False)),
    "arrow-stream": (".arrow", write_table(write_arrow_stream, True)),
    "hdf5": (".h5", write_hdf5()),
    "hdf5-gzip": (".h5", write_hdf5(compression="gzip", fletcher32=True)),
    "zarr": (".zarr", write_zarr),
    "h5ad": (".h5ad", write_anndata(np.asarray)),
    "h5ad-csr": (".h5ad", write_anndata(sp.csr_matrix)),
    "h5ad-csc": (".h5ad", write_anndata(sp.csc_matrix)),
    "anndata-zarr": (".zarr", write_anndata(sp.csr_matrix)),
    "mtx": (".mtx", lambda X, path: scipy.io.mmwrite(path, sp.coo_array(X))),
    "csv": (".csv", lambda X, path: pd.DataFrame(named_columns(X)).to_csv(path)),
}
FILES = {name: on_disk(*writer) for name, writer in WRITERS.items()} | {
    f"{name} shards": on_disk(*WRITERS[name], 12)
    for name in ["npy", "npy-fortran", "npz-csr", "npz-csc", "parquet-lists", "h5ad-csr"]
}
STORAGES |= {
    "zarr-array": lambda X, _: zarr.create_array({}, data=X, chunks=(97, 64)),
    "dask": lambda X, _: da.from_array(X, chunks=(170, 90)),
    "dask-sparse": lambda X, _: da.from_array(X, chunks=(170, -1)).map_blocks(sp.csr_array),
    "dask-sparse-grid": lambda X, _: da.from_array(X, chunks=(170, 90)).map_blocks(sp.csc_matrix),
    "dask-unknown-chunks": lambda X, _: da.from_array(X, chunks=170)[
        da.ones(len(X), chunks=170) > 0
    ],
}
