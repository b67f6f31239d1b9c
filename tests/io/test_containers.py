import decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from oracle import assert_fits, counts, decaying

import rgdfast as rf
from rgdfast._data.blocks import to_dense
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(2), [0, 1]),
        (pd.Index(["b", 3], name="who"), ["b", "3"]),
        (pd.date_range("2020-01-01", periods=2), ["2020-01-01", "2020-01-02"]),
        (pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")]), ["('a', 'x')", "('a', 'y')"]),
    ],
)
def test_an_index_labels_the_rows(index, expected):
    labels = open_table(pd.DataFrame(np.eye(2), index), Context()).row_labels()
    assert labels.heading == (index.name or "")
    assert labels.values.tolist() == expected


def test_a_frame_without_an_index_has_no_labels():
    assert open_table(pl.DataFrame(np.eye(2)), Context()).row_labels() is None


def assert_holds(data, X, **options):
    """Read in pieces along both axes, the table has X's values."""
    table = open_table(rf.open_data(data, **options), Context())
    assert table.shape == X.shape
    for axis, expected in enumerate([X, X.T]):
        blocks = table.blocks(axis, 1, len(expected), 7)
        np.testing.assert_array_equal(np.vstack(list(map(to_dense, blocks))), expected[1:])
    assert table.dtype.kind == "f" or not np.isnan(X).any()
    return table


WHOLE = counts(30, 9).astype(float)
GAPS = np.where(np.arange(270).reshape(30, 9) % 11 == 3, np.nan, WHOLE)
NAMES = list("abcdefghi")


def polars_gaps(kind):
    return pl.DataFrame(GAPS, NAMES).fill_nan(None).cast(kind)


def decimals(X):
    return pd.DataFrame(X).map(decimal.Decimal)


FRAMES = {
    **{
        kind: (pd.DataFrame(GAPS).astype(kind), GAPS)
        for kind in ["Int8", "Int64", "Float32", "int8[pyarrow]", "double[pyarrow]", "object"]
    },
    "boolean": (pd.DataFrame(GAPS.clip(0, 1)).astype("boolean"), GAPS.clip(0, 1)),
    "objects with NA": (pd.DataFrame(GAPS).astype("Int64").astype(object), GAPS),
    "decimals": (decimals(WHOLE), WHOLE),
    "arrow decimals": (decimals(WHOLE).astype(pd.ArrowDtype(pa.decimal128(9, 2))), WHOLE),
    "sparse about NaN": (pd.DataFrame(GAPS).astype(pd.SparseDtype(float)), GAPS),
    "mixed": (pd.DataFrame(WHOLE).astype({0: "u1", 1: "f4", 2: "Int64"}), WHOLE),
    "big-endian": (pd.DataFrame(WHOLE.astype(">f8")), WHOLE),
    "one name": (pd.DataFrame(WHOLE, columns=["a"] * 9), WHOLE),
    **{
        f"polars {kind}": (polars_gaps(kind), GAPS)
        for kind in [pl.Int8, pl.Int128, pl.Float32, pl.Decimal(9, 2)]
    },
    "polars in chunks": (pl.concat([pl.DataFrame(WHOLE[:9]), pl.DataFrame(WHOLE[9:])]), WHOLE),
    "polars lazy": (polars_gaps(pl.Int16).lazy(), GAPS),
    "arrow": (polars_gaps(pl.Int8).to_arrow(), GAPS),
    "arrow batch": (polars_gaps(pl.Float32).to_arrow().to_batches()[0], GAPS),
    "dask": (dd.from_pandas(pd.DataFrame(GAPS, columns=NAMES).astype("Int64"), 3), GAPS),
}


@pytest.mark.parametrize("small", [0, 1 << 20])
@pytest.mark.parametrize("name", FRAMES)
def test_frames_of_numbers(name, small, monkeypatch):
    monkeypatch.setattr("rgdfast._data.frames.SMALL_FRAME", small)
    assert_holds(*FRAMES[name])


def test_a_sparse_frame_stays_sparse():
    assert assert_holds(pd.DataFrame(WHOLE).astype(pd.SparseDtype(float, 0)), WHOLE).is_sparse


@pytest.mark.parametrize("cells", [["1.5", "2"], [1.5, "2"], pd.Categorical([1, 2]), [1j, 2j]])
def test_what_is_not_numbers_is_refused(cells):
    with pytest.raises(ValueError, match=r"Column 'b' holds .*, not numbers"):
        rf.PCA().fit(pd.DataFrame({"a": [1.0, 2.0], "b": cells}))


def test_a_lazy_frame_that_would_not_fit_is_refused():
    with pytest.raises(MemoryError, match="Computing the lazy frame X needs 320 kB"):
        rf.PCA(2, memory="200kB").fit(pl.DataFrame(decaying(4000, 10)).lazy())


NOTED = {"id": np.arange(30), "text": ["a"] * 30, "rating": np.ones(30), "vector": list(WHOLE)}
VECTORS = {
    "pandas": pd.DataFrame(NOTED),
    "pandas lists": pd.DataFrame(NOTED | {"vector": WHOLE.tolist(), "odd": [1, "a"] * 15}),
    "pandas arrow": pa.table(NOTED).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas column": pd.DataFrame(NOTED)["vector"],
    "polars": pl.DataFrame(pa.table(NOTED)),
    "polars array": pl.DataFrame({"vector": WHOLE}),
    "polars column": pl.Series(WHOLE),
    "polars lazy": pl.DataFrame(pa.table(NOTED)).lazy(),
    "arrow": pa.Table.from_batches(pa.table(NOTED).to_batches(4)),
    "arrow column": pa.table(NOTED)["vector"],
    "arrow tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(WHOLE),
}


@pytest.mark.parametrize("name", VECTORS)
def test_a_column_of_vectors(name):
    assert_holds(VECTORS[name], WHOLE)
    assert_fits(rf.PCA(3).fit(VECTORS[name]), WHOLE)


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.table, lambda c: pl.DataFrame(pa.table(c))])
def test_two_columns_of_vectors_need_a_choice(frame):
    data = frame(NOTED | {"other": list(2 * WHOLE)})
    with pytest.raises(
        ValueError, match=r"vectors in 'vector'; or the vectors in 'other'.*columns"
    ):
        rf.PCA().fit(data)
    assert_holds(data, 2 * WHOLE, columns="other")
    assert_holds(data, np.c_[np.ones(30), np.arange(30)], columns=["rating", "id"])


def test_a_hugging_face_dataset_is_read_in_its_own_order():
    datasets = pytest.importorskip("datasets", reason="Hugging Face's datasets is not installed")
    dataset = datasets.Dataset.from_dict(NOTED).shuffle(seed=0)
    expected = WHOLE[list(dataset["id"])]
    for data in dataset, dataset["vector"]:
        assert_holds(data, expected)
    with pytest.raises(ValueError, match=r"has the splits \['train'\]"):
        rf.PCA().fit(datasets.DatasetDict(train=dataset))


def test_torch_tensors():
    torch = pytest.importorskip("torch", reason="torch is too large for the test extra")
    tensor = torch.tensor(decaying(30, 9), dtype=torch.float32, requires_grad=True)
    assert_holds(tensor, tensor.detach().numpy())
    eighths = torch.tensor(WHOLE).to(torch.float8_e4m3fn)
    assert_holds(eighths, eighths.float().numpy())
    narrow = tensor.bfloat16().T
    assert assert_holds(narrow, narrow.detach().float().numpy()).schema.spacing == 2**-7
    assert assert_holds(torch.tensor(WHOLE).to_sparse(), WHOLE).is_sparse


def test_numpy_arrays_of_bfloat16():
    ml_dtypes = pytest.importorskip("ml_dtypes", reason="ml_dtypes is not installed")
    X = decaying(300, 9).astype(ml_dtypes.bfloat16)
    assert_holds(X, X.astype("f4"))


def test_a_masked_dask_array_has_gaps():
    masked = np.ma.array(np.nan_to_num(GAPS, nan=-127).astype("i1"), mask=np.isnan(GAPS))
    assert_holds(da.from_array(masked, (8, 4), asarray=False), GAPS)


@pytest.mark.parametrize(("change", "dtype"), [(lambda b: b / 3, "i1"), (sp.csr_array, "f8")])
def test_a_dask_array_that_misstates_its_chunks_is_refused(change, dtype):
    array = da.from_array(WHOLE, (8, -1)).map_blocks(change, meta=np.empty((0, 0), dtype))
    with pytest.raises(ValueError, match="The Dask array declares dense chunks of"):
        rf.PCA(2).fit(array)
