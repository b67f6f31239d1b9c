"""A job stays within 1.5 times `memory`, or is refused before it starts."""

import subprocess
import sys
import tracemalloc
from functools import partial

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import xarray
import zarr
from pyarrow import feather
from safetensors.numpy import save_file
from storages import named_columns

import rgdfast as rf
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")

MEMORY = 32 << 20
SHAPE = 160_000, 100  # in float32, twice the memory
JOB = """
import sys, rgdfast as rf

def status(name):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if name in line)

def job(path):
    model = rf.PCA(10, memory=int(sys.argv[3])).fit(path)
    model.transform(path, out=path + ".parquet")

job(sys.argv[1])  # a small file, for the libraries to load
before = status("VmRSS")
job(sys.argv[2])
print(status("VmHWM") - before)
"""


def vectors(X):
    lists = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    return pa.table({"id": np.arange(len(X)), "vector": lists})


def write_hdf5(X, path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=X, **options)


def write_stream(X, path):
    with pa.ipc.new_stream(path, vectors(X).schema) as stream:
        stream.write_table(vectors(X), 1000)


def write_gzip_columns(X, path):
    write_hdf5(X, path, chunks=(min(len(X), 20_000), 1), compression="gzip", compression_opts=0)


def write_field(X, path):
    encoding = {"x": {"zlib": True, "complevel": 1, "chunksizes": (1000, 5, 10)}}
    xarray.DataArray(X.reshape(-1, 10, 10), name="x").to_netcdf(path, encoding=encoding)


def write_columns(X, path, **options):
    pq.write_table(pa.table(named_columns(X)), path, **options)


WRITERS = {
    "c.npy": lambda X, path: np.save(path, X),
    "f.npy": lambda X, path: np.save(path, np.asfortranarray(X)),
    "dense.npz": lambda X, path: np.savez(path, X),
    "csr.npz": lambda X, path: sp.save_npz(path, sp.csr_array(X * (X > 0.5)), False),
    "x.safetensors": lambda X, path: save_file({"x": X}, path),
    "lists.parquet": lambda X, path: pq.write_table(vectors(X), path),
    "columns.parquet": partial(write_columns, row_group_size=8000, use_dictionary=False),
    "one-group.parquet": write_columns,
    "x.feather": lambda X, path: feather.write_feather(vectors(X), path, chunksize=8000),
    "x.arrows": write_stream,
    "x.nc": write_field,
    "gzip.h5": write_gzip_columns,
    "x.zarr": lambda X, path: zarr.create_array(path, data=X, chunks=(4000, 25)),
}


@pytest.fixture(scope="module")
def X():
    return np.random.default_rng(0).random(SHAPE, np.float32)


def peak_of(job, name, X, folder):
    paths = [folder / f"small-{name}", folder / name]
    for values, path in zip([X[:3000], X], paths, strict=True):
        WRITERS[name](values, path)
    command = [sys.executable, "-c", job, *map(str, paths), str(MEMORY)]
    return int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@reads_proc
@pytest.mark.parametrize("name", WRITERS)
def test_the_peak_of_a_fit_and_its_scores(name, X, tmp_path):
    assert peak_of(JOB, name, X, tmp_path) <= 1.5 * MEMORY


SLOW_OPENING = """
import contextlib, time
from rgdfast._io.hierarchy import netcdf

@contextlib.contextmanager
def slowly(path, opening=netcdf._dataset):
    with opening(path) as dataset:
        time.sleep(0.02)  # for another thread to open it too
        yield dataset

netcdf._dataset = slowly
"""


@reads_proc
def test_threads_that_open_netcdf_at_once_keep_no_cache_of_chunks(X, tmp_path):
    assert peak_of(SLOW_OPENING + JOB, "x.nc", X, tmp_path) <= 1.5 * MEMORY


ABSURD = "%%MatrixMarket matrix coordinate real general\n100000000 100000000 2\n1 1 1\n2 2 2\n"
TOO_COARSE = {
    "group.parquet": lambda X, path: pq.write_table(vectors(X), path),
    "batch.feather": lambda X, path: feather.write_feather(
        vectors(X), path, "uncompressed", None, len(X)
    ),
    "chunk.h5": lambda X, path: write_hdf5(X, path, chunks=X.shape, fletcher32=True),
    "coo.npz": lambda X, path: sp.save_npz(path, sp.coo_array(X[:10_000]), False),
    "absurd.mtx": lambda _, path: path.write_text(ABSURD),
}


@pytest.mark.parametrize("name", TOO_COARSE)
def test_what_cannot_be_read_in_small_parts_is_refused(name, X, tmp_path):
    TOO_COARSE[name](X[:40_000], tmp_path / name)
    with pytest.raises(MemoryError, match=f"{name}.*Raise the limit"):
        rf.PCA(2, memory="5MB").fit(tmp_path / name)
    if name != "absurd.mtx":
        mean = X[: 10_000 if name == "coo.npz" else 40_000].mean(axis=0, dtype=float)
        np.testing.assert_allclose(rf.PCA(2, memory="500MB").fit(tmp_path / name).mean_, mean, 1e-5)


CAPPED_JOBS = """
import resource, sys, h5py, netCDF4, pyarrow.parquet, zarr, rgdfast as rf

resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for path in sys.argv[1:]:
    try:
        rf.PCA(1, n_threads=1).fit(path)
    except ValueError as error:
        print(error)
print(pyarrow.default_memory_pool().max_memory())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_tiny_files_of_absurd_shapes_are_refused_before_they_are_decoded(tmp_path):
    shape, chunks = (10**12, 4), (1000, 4)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", shape, "f8", chunks=chunks)[:10] = 1
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("x", h5py.VirtualLayout(shape, "f8"))
    (tmp_path / "x.nc").write_bytes((tmp_path / "x.h5").read_bytes())
    zarr.create_array(tmp_path / "x.zarr", shape=shape, chunks=chunks, dtype="f8")
    values = pa.array(np.zeros(20_000_000, np.int8))
    long_row = pa.table({"v": pa.ListArray.from_arrays([0, len(values)], values)})
    pq.write_table(long_row, tmp_path / "list.parquet", compression="brotli")
    texts = pa.DictionaryArray.from_arrays(np.zeros(64, np.int8), ["a" * 5_000_000])
    options = {"compression": "brotli", "store_schema": False}
    pq.write_table(pa.table({"t": texts, "x": np.ones(64)}), tmp_path / "text.parquet", **options)

    command = [sys.executable, "-c", CAPPED_JOBS, *map(str, tmp_path.iterdir())]
    *refusals, arrow_bytes = subprocess.check_output(command, text=True, timeout=60).splitlines()
    assert ["nearly all of them were never written" in line for line in refusals] == [True] * 6
    assert int(arrow_bytes) < 1e6


def test_labels_are_read_a_block_at_a_time(tmp_path):
    names = [f"cell-{number}" for number in range(50_000)]
    obs = pd.DataFrame(index=pd.array(names, "string"))
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(np.ones((len(names), 2), "f4"), obs).write_h5ad(tmp_path / "x.h5ad")
    table = open_table(rf.open_data(tmp_path / "x.h5ad", rows=np.s_[1::2]), Context())
    tracemalloc.start()
    last = [labels.values[-1] for labels in table.label_blocks(1000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last == names[999::1000]
    assert peak < sum(map(sys.getsizeof, names)) / 3
