import h5py
import numpy as np
import pytest
import scipy.sparse as sp

import rgdfast as rf
from rgdfast._io.hierarchy.extents import extents_of

VALUES = np.arange(1, 5004, dtype=np.float32)


def in_turns(file):
    """Two arrays that grow together, so that their chunks alternate in the file."""
    arrays = [file.create_dataset(name, (0,), "f4", maxshape=(None,), chunks=(7,)) for name in "xy"]
    for start in range(0, len(VALUES), 500):
        for sign, array in zip((1, -1), arrays, strict=True):
            array.resize((min(start + 500, len(VALUES)),))
            array[start:] = sign * VALUES[start : start + 500]
        file.flush()


def backwards(file):
    array = file.create_dataset("x", VALUES.shape, "f4", chunks=(100,))
    for start in reversed(range(0, len(VALUES), 100)):
        array[start : start + 100] = VALUES[start : start + 100]
        file.flush()


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.create_dataset("x", data=VALUES),
        lambda file: file.create_dataset("x", data=VALUES.astype(">i8")),
        lambda file: file.create_dataset("x", data=VALUES, chunks=(64,)),
        lambda file: file.create_dataset("x", data=VALUES, chunks=VALUES.shape),
        in_turns,
        backwards,
    ],
)
def test_any_run_of_a_plain_vector_is_read_as_it_was_written(tmp_path, write, libver):
    path = str(tmp_path / "x.h5")
    with h5py.File(path, "w", libver=libver) as file:
        write(file)
    with h5py.File(path) as file:
        extents = extents_of(file["x"], path)
    runs = np.sort(np.random.default_rng(0).integers(len(VALUES) + 1, size=(50, 2))).tolist()
    for start, stop in [(0, len(VALUES)), (0, 0), (7, 7), (5003, 5003), *runs]:
        np.testing.assert_array_equal(extents[start:stop], VALUES[start:stop])


def with_a_hole(group, values, folder):
    array = group.create_dataset("data", values.shape, "f4", chunks=(10,), fillvalue=values[10])
    array[:10], array[20:] = values[:10], values[20:]


def linked(group, values, folder):
    with h5py.File(folder / "other.h5", "w") as other:
        other["data"] = values
    group["data"] = h5py.ExternalLink(str(folder / "other.h5"), "data")


def external(group, values, folder):
    group.create_dataset("data", data=values, external=str(folder / "values.bin"))


def with_checksums(group, values, folder):
    group.create_dataset("data", data=values, chunks=(10,), fletcher32=True)


def plain(group, values, folder):
    group["data"] = values


@pytest.mark.parametrize("userblock_size", [0, 512])
@pytest.mark.parametrize("write", [plain, with_a_hole, linked, external, with_checksums])
def test_a_sparse_matrix_has_its_values_however_they_are_stored(tmp_path, write, userblock_size):
    X = sp.random_array((60, 12), density=0.4, format="csr", dtype=np.float32, rng=0)
    X.data[10:20] = 0.5
    with h5py.File(tmp_path / "X.h5", "w", userblock_size=userblock_size) as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": X.shape})
        group["indices"], group["indptr"] = X.indices, X.indptr
        write(group, X.data, tmp_path)
    model = rf.PCA(3).fit(X)
    np.testing.assert_array_equal(model.transform(tmp_path / "X.h5"), model.transform(X))
