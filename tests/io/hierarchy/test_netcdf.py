import os
import tracemalloc

import dask.array as da
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from oracle import assert_fits, decaying

import rgdfast as rf
from rgdfast._data.blocks import to_dense
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

FIELD = (decaying(40, 60) + 15).reshape(40, 3, 4, 5)
GAPS = np.arange(FIELD.size).reshape(FIELD.shape) % 37 == 5
DIMENSIONS = "time", "level", "lat", "lon"
GENERATIONS = "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"
PACKED = {"scale_factor": np.float32(0.01), "add_offset": np.float32(15)}
# The dtype, what is stored in a gap, and the attributes.
CONVENTIONS = {
    "default fill": ("f4", 9.969209968386869e36, {}),
    "fill": ("f8", -9, {"_FillValue": -9}),
    "missing": ("f4", 1e20, {"missing_value": np.float32(1e20)}),
    "range": ("f4", -999, {"valid_range": np.float32([-50, 50])}),
    "packed default fill": ("i2", -32767, PACKED),
    "packed bound": ("i2", 30001, PACKED | {"valid_max": np.int16(30000)}),
}


def write(path, convention="fill", generation="NETCDF4", **options):
    """Gives the matrix that the file stands for."""
    dtype, code, attributes = (
        CONVENTIONS.get(convention, convention) if isinstance(convention, str) else convention
    )
    stored = (np.round((FIELD - 15) * 100) if dtype == "i2" else FIELD).astype(dtype)
    with netCDF4.Dataset(path, "w", format=generation) as file:
        file.title = "A field"
        for name, size in zip((*DIMENSIONS, "ends"), (None, 3, 4, 5, 2), strict=True):
            file.createDimension(name, size)
        file.createVariable("lat", "f4", "lat").bounds = "edges"
        file["lat"][:] = range(4)
        file.createVariable("edges", "f4", ("lat", "ends"))[:] = 1
        fill = attributes.get("_FillValue")
        variable = file.createVariable("sst", dtype, DIMENSIONS, fill_value=fill, **options)
        variable.setncatts({name: own for name, own in attributes.items() if name != "_FillValue"})
        variable.set_auto_maskandscale(False)
        variable[:] = np.where(GAPS, code, stored)
    return np.where(GAPS, np.nan, stored * 0.01 + 15 if dtype == "i2" else stored).reshape(40, -1)


def assert_holds(data, X):
    table = open_table(data, Context())
    for axis, expected in enumerate([X, X.T]):
        blocks = table.blocks(axis, 1, len(expected), 23)
        np.testing.assert_allclose(np.vstack(list(map(to_dense, blocks))), expected[1:], 1e-6)


@pytest.fixture(autouse=True)
def in_pieces(monkeypatch):
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    monkeypatch.setattr("rgdfast._io.holding.HELD_SHARE", 0)


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("generation", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.filterwarnings("ignore:The specified chunks")
def test_gaps_are_missing_however_the_file_is_opened(convention, generation, tmp_path):
    X = write(path := tmp_path / "x.nc", convention, generation)
    assert_holds(path, X)
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        assert_holds(file["sst"], X)
        assert (file["sst"].mask, file["sst"].scale) == (False, False)
    for options in {}, {"chunks": {"time": 9, "lat": 3}}, {"mask_and_scale": False}:
        with xr.open_dataset(path, **options) as dataset:
            assert_holds(dataset["sst"], X)
            assert_holds(dataset["sst"].load(), X)
    if generation == "NETCDF4":
        assert_holds(path.rename(tmp_path / "x.h5"), X)


@pytest.mark.filterwarnings("ignore:saving variable")
@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_field_that_xarray_took_to_zarr(convention, zarr_format, tmp_path):
    X = write(tmp_path / "x.nc", convention)
    with xr.open_dataset(tmp_path / "x.nc") as dataset:
        dataset.to_zarr(tmp_path / "x.zarr", zarr_format=zarr_format, consolidated=False)
    assert_holds(tmp_path / "x.zarr", X)


@pytest.mark.filterwarnings("ignore:WARNING. missing_value")
def test_a_missing_value_wider_than_its_variable(tmp_path):
    X = write(tmp_path / "x.nc", ("f4", 1e20, {"missing_value": 1e20}))
    assert_holds(tmp_path / "x.nc", X)


def test_anomalies_are_not_held_to_the_range_of_their_field(tmp_path):
    X = write(tmp_path / "x.nc", ("f4", np.nan, {"valid_min": np.float32(-50)}))
    with xr.open_dataset(tmp_path / "x.nc") as dataset, xr.set_options(keep_attrs=True):
        assert_holds(dataset["sst"] - 100, X - 100)


@pytest.mark.parametrize("chunks", [(1, 3, 4, 5), (40, 1, 2, 2)])
def test_compressed_files_are_joined_in_time(chunks, tmp_path):
    X = np.vstack([write(tmp_path / f"{year}.nc", zlib=True, chunksizes=chunks) for year in (1, 2)])
    model = rf.PCA(3, missing=np.nan, n_threads=2).fit(tmp_path)
    assert_fits(model, np.where(np.isnan(X), np.nanmean(X, axis=0), X))
    with pytest.raises(ValueError, match="NaN at row 0, column 5"):
        rf.PCA(3).fit(tmp_path)


def test_two_fields_need_a_key(tmp_path):
    X = write(path := tmp_path / "x.nc")
    with netCDF4.Dataset(path, "a") as file:
        file.createGroup("more").createVariable("ice", "f8", DIMENSIONS)[:] = FIELD
        with pytest.raises(ValueError, match=r"Pass one of its variables: .*'sst'"):
            rf.PCA().fit(file)
    with pytest.raises(ValueError, match="Set key to one of 'sst', 'more/ice'"):
        rf.PCA().fit(path)
    assert_holds(rf.open_data(path, key="sst"), X)
    assert_holds(rf.open_data(path, key="more/ice"), FIELD.reshape(40, -1))
    with xr.open_dataset(path) as dataset, pytest.raises(ValueError, match="one of its variables"):
        rf.PCA().fit(dataset)


@pytest.mark.parametrize("generation", GENERATIONS)
def test_a_file_short_of_one_byte(generation, tmp_path):
    X = write(path := tmp_path / "x.nc", generation=generation)
    assert_holds(path, X)
    os.truncate(path, os.path.getsize(path) - 1)
    with pytest.raises(ValueError, match=r"x\.nc: it is truncated"):
        rf.PCA(missing=np.nan).fit(path)


def test_dimensions_without_names(tmp_path):
    with h5py.File(tmp_path / "x.nc", "w") as file:
        file["v"] = FIELD
    assert_holds(tmp_path / "x.nc", FIELD.reshape(40, -1))


@pytest.mark.parametrize("way", ["path", "variable", "lazy", "dask"])
def test_memory_holds(way, tmp_path):
    random = da.random.default_rng(0).random((20_000, 10, 20), chunks=(500, 5, 20))
    field = xr.DataArray(random, name="v")
    if way == "dask":
        data = field
    else:
        field.to_netcdf(path := tmp_path / "x.nc")
        file = xr.open_dataset(path) if way == "lazy" else netCDF4.Dataset(path)
        data = path if way == "path" else file["v"]
    rf.PCA(2).fit(field[:50])  # for its imports
    tracemalloc.start()
    model = rf.PCA(2, memory="16MB", n_threads=2).fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if way != "dask":
        file.close()
    assert peak < 16e6 <= random.nbytes / 2
    np.testing.assert_allclose(model.mean_, random.mean(axis=0).compute().ravel())


def test_a_variable_of_several_files(tmp_path):
    paths = [tmp_path / "1.nc", tmp_path / "2.nc"]
    X = np.vstack([write(path, generation="NETCDF3_CLASSIC") for path in paths])
    with netCDF4.MFDataset(paths) as files:
        assert_holds(files["sst"], X)
