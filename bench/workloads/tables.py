"""From text tables to the fit, and from a file of any format."""

from functools import partial

import anndata
import h5py
import numpy as np
import pandas as pd
import safetensors.numpy
import scipy.io
import zarr

import rgdfast as rf

from ..tracked import synthetic
from ..tracked.files import named_columns, six_digits, write_csv
from .containers import K, fit_race


def filled(X):
    X = np.asarray(X)
    return np.where(np.isnan(X), np.nanmean(X, axis=0), X)


def table(rows, d, has_nulls=False):
    path, X = write_csv(rows, d, has_nulls), six_digits(rows, d, has_nulls)
    fill = filled if has_nulls else np.asarray
    contest = fit_race(path, fill(X), {"pandas": lambda: fill(pd.read_csv(path))})
    if has_nulls:
        contest.ours = lambda: rf.PCA(K, missing=np.nan).fit(path).components_
    return contest


def write_hdf5(X, path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=X, **options)


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["X"][:]


def frame_of(X):
    return pd.DataFrame(named_columns(X))


# For the sweep: how each format is written, and how its usual library reads it.
FORMATS = {
    "csv": (lambda X, path: frame_of(X).to_csv(path, index=False), pd.read_csv),
    "csv.gz": (lambda X, path: frame_of(X).to_csv(path, index=False), pd.read_csv),
    "xlsx": (
        lambda X, path: frame_of(X).to_excel(path, index=False),
        partial(pd.read_excel, engine="calamine"),
    ),
    "parquet": (lambda X, path: frame_of(X).to_parquet(path), pd.read_parquet),
    "feather": (lambda X, path: frame_of(X).to_feather(path), pd.read_feather),
    "npz": (lambda X, path: np.savez_compressed(path, X=X), lambda path: np.load(path)["X"]),
    "h5": (partial(write_hdf5, compression="gzip"), read_hdf5),
    "zarr": (lambda X, path: zarr.create_array(path, data=X), lambda path: zarr.open(path)[:]),
    "h5ad": (
        lambda X, path: anndata.AnnData(X).write_h5ad(path),
        lambda path: anndata.read_h5ad(path).X,
    ),
    "safetensors": (
        lambda X, path: safetensors.numpy.save_file({"X": X}, path),
        lambda path: safetensors.numpy.load_file(path)["X"],
    ),
    "mtx": (lambda X, path: scipy.io.mmwrite(path, X), scipy.io.mmread),
}


def any_format(suffix, rows, d):
    write, read = FORMATS[suffix]
    X, path = synthetic.decaying(rows, d), synthetic.scratch_folder("format") / f"X.{suffix}"
    write(X, path)
    return fit_race(path, X, {"its reader": lambda: np.asarray(read(path))})


WORKLOADS = {
    "CSV: 320k x 100 with nulls, k=10": (2, partial(table, 320_000, 100, has_nulls=True)),
    "CSV: 700 x 10k, k=10": (2, partial(table, 700, 10_000)),
}
