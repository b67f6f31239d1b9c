import base64
import os
import struct
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr
from oracle import assert_fits, decaying

import rgdfast as rf
from rgdfast._io.hierarchy.hdf5 import Inflated
from rgdfast._io.hierarchy.nodes import readable
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

X = decaying(3000, 12)
GAPS = np.arange(X.size).reshape(X.shape) % 97 == 5


def write(path, values, attributes=(), **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, **options).attrs.update(attributes)
    return path


def values_in(data):
    table = open_table(data, Context())
    return table.read(0, 0, table.shape[0])


@pytest.mark.parametrize("chunks", [(3000, 1), (700, 5), (1024, 12)])
@pytest.mark.parametrize(("dtype", "shuffle"), [("f4", False), (">f8", True), ("i4", True)])
def test_our_inflating_gives_what_h5py_does(chunks, dtype, shuffle, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        options = {"chunks": chunks, "compression": "gzip", "shuffle": shuffle, "fillvalue": 7}
        dataset = file.create_dataset("x", X.shape, dtype, **options)
        dataset[:2000, :9] = 100 * X[:2000, :9]  # so that some chunks are never written
        dataset.id.write_direct_chunk((0, 0), np.ones(chunks, dtype).tobytes(), filter_mask=3)
    with h5py.File(tmp_path / "x.h5") as file:
        ours = readable(file["x"])
        assert isinstance(ours, Inflated)
        for key in np.s_[:], np.s_[650:2101], np.s_[:, 4:11], np.s_[5:5]:
            np.testing.assert_array_equal(ours[key], file["x"][key])


@pytest.mark.parametrize("factor", [np.float32, np.float64])
def test_packed_values(factor, tmp_path):
    stored = np.where(GAPS, -32767, X * 100).astype("i2")
    attributes = {"scale_factor": factor(0.01), "add_offset": [factor(4)], "_FillValue": -32767}
    path = write(tmp_path / "x.h5", stored, attributes)
    expected = np.where(GAPS, np.nan, stored * factor(0.01) + factor(4))
    np.testing.assert_array_equal(values_in(path), expected, strict=True)
    with pytest.raises(ValueError, match="NaN at row 0, column 5"):
        rf.PCA(2).fit(path)


def test_missing_values_and_unsigned_bytes(tmp_path):
    stored = np.where(GAPS, 1e20, X).astype("f4")
    path = write(tmp_path / "x.h5", stored, {"missing_value": 1e20})
    np.testing.assert_array_equal(values_in(path), np.where(GAPS, np.nan, stored))
    path = write(tmp_path / "y.h5", np.int8([[-1, -2, 3]]), {"_Unsigned": "true", "_FillValue": -1})
    np.testing.assert_array_equal(values_in(path), [[np.nan, 254, 3]])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_fill_values_as_xarray_writes_them_in_zarr(zarr_format, tmp_path):
    stored, path = np.where(GAPS, -9, X), tmp_path / "x.zarr"
    array = zarr.create_array(path, data=stored, fill_value=-9, zarr_format=zarr_format)
    np.testing.assert_array_equal(values_in(path), stored)
    code = base64.b64encode(struct.pack("<d", -9)).decode()
    array.attrs.update(
        {"_ARRAY_DIMENSIONS": ["a", "b"]} if zarr_format == 2 else {"_FillValue": code}
    )
    np.testing.assert_array_equal(values_in(path), np.where(GAPS, np.nan, X))


@pytest.mark.parametrize("is_relative", [True, False])
def test_a_virtual_set_needs_its_sources(is_relative, tmp_path):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    for number, rows in enumerate([np.s_[:1500], np.s_[1500:]]):
        source = write(tmp_path / f"{number}.h5", X[rows])
        layout[rows] = h5py.VirtualSource(source.name if is_relative else source, "x", (1500, 12))
    with h5py.File(tmp_path / "whole.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    np.testing.assert_array_equal(values_in(tmp_path / "whole.h5"), X)
    h5py.File(source, "w").close()
    with pytest.raises(ValueError, match=r"made from x in .*1\.h5, which is missing"):
        rf.PCA().fit(tmp_path / "whole.h5")
    source.unlink()
    with pytest.raises(ValueError, match=r"made from .*1\.h5, which is missing"):
        rf.PCA().fit(tmp_path / "whole.h5")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (h5py.Empty("f4"), None),
        (np.full((3, 2), b"text"), None),
        (np.ones((2, 2, 2)), None),
        (np.ones((3000, 4, 4)), "'other' may be its data"),
        (np.ones(20_000, "f4,f4"), "'other' may be its data"),
        (h5py.ExternalLink("gone.h5", "/y"), "'other' is a link to something that is missing"),
    ],
)
def test_what_lies_beside_the_matrix(other, message, tmp_path):
    with h5py.File(write(tmp_path / "x.h5", X), "r+") as file:
        file["other"] = other
    if message:
        with pytest.raises(ValueError, match=rf"{message}.* Set key to one of 'x'"):
            rf.PCA().fit(tmp_path / "x.h5")
    np.testing.assert_array_equal(
        values_in(rf.open_data(tmp_path / "x.h5", key=message and "x")), X
    )


def test_pictures_beside_their_labels_in_npz(tmp_path):
    np.savez(tmp_path / "x.npz", pictures=X.reshape(-1, 3, 4), labels=X[:, :2])
    with pytest.raises(ValueError, match="'pictures' may be its data"):
        rf.PCA().fit(tmp_path / "x.npz")


def test_a_filter_that_is_not_installed(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", (4, 4), "f4", compression=400, allow_unknown_filter=True)
    with pytest.raises(ValueError, match="filter 400, which is not installed"):
        rf.PCA().fit(tmp_path / "x.h5")


def test_a_file_that_is_being_written(tmp_path):
    path = write(tmp_path / "x.h5", X)
    script = f"import h5py; file = h5py.File({str(path)!r}, 'r+'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(ValueError, match="another program has it open for writing"):
            rf.PCA().fit(path)
        writer.communicate(b"\n")


def test_a_view_of_another_dtype(tmp_path):
    with h5py.File(write(tmp_path / "x.h5", X)) as file:
        assert_fits(rf.PCA(2).fit(file["x"].astype("f4")), X.astype("f4"))


@pytest.mark.parametrize("rows", [np.s_[:], np.s_[600:1400]])
def test_a_truncated_shard_whose_index_is_at_its_start(rows, tmp_path):
    shards = {"shape": (1500, 12), "index_location": "start"}
    options = {"chunks": (500, 12), "shards": shards, "compressors": zarr.codecs.BloscCodec()}
    array = zarr.create_array(tmp_path / "x.zarr", data=X, **options)
    np.testing.assert_array_equal(readable(array)[rows], X[rows])
    victim = tmp_path / "x.zarr/c/0/0"
    os.truncate(victim, os.path.getsize(victim) - 3000)
    with pytest.raises(ValueError, match="its chunk c/0/0 is truncated"):
        readable(array)[rows]


@pytest.mark.parametrize("shards", [None, (1000, 12)])
@pytest.mark.parametrize("compressors", ["auto", None])
def test_a_chunk_of_no_bytes(shards, compressors, tmp_path):
    path = tmp_path / "x.zarr"
    zarr.create_array(path, data=X, chunks=(500, 12), shards=shards, compressors=compressors)
    np.testing.assert_array_equal(values_in(path), X)
    os.truncate(path / "c/1/0", 0)
    for data in path, rf.open_data(path, rows=np.s_[600:1400]):
        with pytest.raises(ValueError, match="its chunk c/1/0 is truncated"):
            rf.PCA().fit(data)


def test_links_that_go_round(tmp_path):
    with h5py.File(write(tmp_path / "x.h5", X), "r+") as file:
        for number in range(8):
            file[f"soft{number}"], file[f"hard{number}"] = h5py.SoftLink("/"), file
        file["outer"] = h5py.ExternalLink("x.h5", "/")
    np.testing.assert_array_equal(values_in(tmp_path / "x.h5"), X)
