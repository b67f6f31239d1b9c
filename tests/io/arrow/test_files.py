import os

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from oracle import assert_fits, decaying
from storages import FILES, named_columns, write_arrow_stream

import rgdfast as rf
from rgdfast._data.blocks import to_dense
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

X = decaying(200, 12, dtype="f4")
NOTES = {"rating": np.linspace(0, 1, 200), "year": np.arange(200) % 7}
SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32()}
    | {"indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.fixture(params=["small.parquet", "large.parquet", "file.arrow", "stream.arrows"])
def write(request, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.collection.held_if_costly", lambda table, *_: table)
    path = tmp_path / request.param
    if request.param == "large.parquet":
        monkeypatch.setattr("rgdfast._io.arrow.parquet.SMALL_FILE", 0)

    def write(columns):
        table = pa.table(columns)
        if path.suffix == ".parquet":
            pq.write_table(table, path, row_group_size=45)
        else:
            new = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
            with new(path, table.schema) as writer:
                writer.write_table(table, 45)
        return path

    return write


def assert_holds(data, expected):
    table = open_table(data, Context())
    for start, stop in (0, 200), (50, 135):
        blocks = list(map(to_dense, table.blocks(0, start, stop, 20)))
        assert max(map(len, blocks)) <= 20
        np.testing.assert_array_equal(np.vstack(blocks), expected[start:stop])
    return table


def spark_column(matrix):
    cells = []
    for number, row in enumerate(matrix):
        places = np.flatnonzero(row)
        sparse = {"type": 0, "size": len(row), "indices": places, "values": row[places]}
        cells.append(sparse if number % 5 else {"type": 1, "values": row})
    return pa.array(cells, SPARK)


@pytest.mark.parametrize(
    "column",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 3, 4)),
        pa.array(X.tolist(), pa.list_view(pa.float32())),
        pa.array(X.tolist(), pa.large_list(pa.float32())),
        pa.array(X[:, None].tolist()),
        spark_column(X.astype(float)),
    ],
    ids=["tensor", "image", "list view", "large list", "nested", "spark"],
)
def test_vectors_are_found_beside_notes(column, write):
    try:
        path = write(NOTES | {"vector": column})
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write the type")
    assert assert_holds(path, X).schema.left_out == ("rating", "year")


def test_sparse_spark_vectors_stay_sparse(write):
    matrix = sp.random_array((200, 40), density=0.1, rng=0).toarray()
    path = write({"features": spark_column(matrix)})
    assert assert_holds(path, matrix).is_sparse
    assert_fits(rf.PCA(3).fit(path), matrix)
    cells = [{"type": 0, "size": 3, "indices": [index], "values": [1.0]} for index in (0, 3)]
    with pytest.raises(ValueError, match="row 1 holds the index 3"):
        rf.PCA(1).fit(write({"features": pa.array(cells, SPARK)}))


def test_null_vectors_at_the_start(write):
    expected = np.where(np.arange(200)[:, None] < 70, np.nan, X)
    assert_holds(write({"vector": [None] * 70 + list(X[70:])}), expected)


def test_a_ragged_vector_is_placed(write):
    cells = X.reshape(-1, 3, 4).tolist()
    cells[3], cells[101][2] = None, [1.0]
    with pytest.raises(ValueError, match="row 101 has 1 values, not 4"):
        rf.PCA(missing=np.nan).fit(write({"vector": cells}))


def test_encoded_columns_are_numbers(tmp_path):
    columns = [pa.array(X[:, 0]).dictionary_encode(), pc.run_end_encode(X[:, 1].copy()), X[:, 2]]
    write_arrow_stream(pa.table(columns, ["a", "b", "c"]), tmp_path / "x.arrow")
    assert_holds(tmp_path / "x.arrow", X[:, :3])


def test_a_null_among_bytes_is_noticed(write):
    columns = {name: pa.array([1, 5, None, 2], pa.int8()) for name in "ab"}
    with pytest.raises(ValueError, match="NaN at row 2"):
        rf.PCA(1, solver="exact").fit(write(columns))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (list(X[:, :2]), "the vectors in 'other'; or the columns 'rating', 'year'"),
        (list(X.astype("i1")), "the vectors in 'other'"),
        ([{"model": "m", "values": row} for row in X], "nested in 'other'"),
        ([str(row) for row in X.tolist()], "'other' holds numbers as text"),
        ([row.tobytes() * 2 for row in X], "'other' may hold vectors packed as bytes"),
    ],
)
def test_what_could_be_the_matrix_is_not_passed_over(column, message, write):
    path = write(NOTES | {"other": column})
    with pytest.raises(ValueError, match=message):
        rf.PCA().fit(path)
    assert_holds(rf.open_data(path, exclude="other"), np.column_stack(list(NOTES.values())))


def test_a_stream_that_is_cut_between_batches(tmp_path):
    path = FILES["arrow-stream"](X, tmp_path)
    with pa.OSFile(str(path)) as file:
        pa.ipc.open_stream(file).read_next_batch()
        size = file.tell()
    os.truncate(path, size)
    with pytest.raises(ValueError, match="lacks the mark that ends an Arrow stream"):
        rf.PCA().fit(path)


@pytest.mark.parametrize("name", ["parquet-lists", "feather", "npy", "npz", "npz-coo"])
def test_urls(name, tmp_path):
    path = FILES[name](X, tmp_path)
    url = f"memory://{tmp_path.name}/{path.name}"
    fsspec.filesystem("memory").pipe(url, path.read_bytes())
    assert_fits(rf.PCA(3).fit(url), X)


def test_a_row_group_that_is_read_a_few_columns_at_a_time(tmp_path):
    wide, path = decaying(5000, 100, dtype="f4"), tmp_path / "x.parquet"
    pq.write_table(pa.table(named_columns(wide)), path, row_group_size=4000)
    table = open_table(path, Context(memory="2MB"))
    np.testing.assert_array_equal(table.read(0, 0, 5000), wide)
    np.testing.assert_array_equal(table.read(0, 3100, 4700), wide[3100:4700])


@pytest.mark.parametrize("empty", [0, 1])
def test_a_shard_with_a_column_of_nulls_is_refused_with_a_remedy(tmp_path, empty):
    X = decaying(20, 3, 1, "f8")
    for part in range(2):
        last = pa.nulls(20) if part == empty else X[:, 2]
        pq.write_table(
            pa.table([X[:, 0], X[:, 1], last], list("abc")), tmp_path / f"{part}.parquet"
        )
    with pytest.raises(ValueError, match=rf"'c' holds no numbers in .*{empty}.parquet.*exclude"):
        rf.PCA(1).fit(tmp_path)
    assert rf.PCA(1).fit(rf.open_data(tmp_path, exclude="c")).n_features_in_ == 2
    filled = rf.PCA(1, missing=np.nan).fit(rf.open_data(tmp_path, columns=list("abc")))
    np.testing.assert_allclose(filled.mean_, X.mean(axis=0))


def test_pandas_categories_are_not_taken_for_numbers(write):
    frame = pd.DataFrame(named_columns(X)).assign(site=pd.Categorical(np.arange(200) % 3 * 10))
    path = write(pa.Table.from_pandas(frame))
    for data in path, pa.Table.from_pandas(frame):
        with pytest.raises(ValueError, match=r"'site' holds categories\. Name it in exclude"):
            rf.PCA().fit(data)
        assert_holds(rf.open_data(data, exclude="site"), X)
        assert_holds(rf.open_data(data, columns=list(frame)), frame.to_numpy(float))
    assert_holds(write(pa.Table.from_pandas(frame.astype({"site": int}))), frame.to_numpy(float))


def test_counts_that_are_named_like_an_index(write):
    with pytest.raises(ValueError, match="'Nr' could be an index or data"):
        rf.PCA().fit(path := write(named_columns(X) | {"Nr": NOTES["year"]}))
    assert_holds(rf.open_data(path, exclude="Nr"), X)
    assert_holds(write(named_columns(X) | {"Nr": np.arange(200)}), X)
