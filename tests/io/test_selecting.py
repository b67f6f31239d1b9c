import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracle import assert_fits, decaying
from storages import FILES

import rgdfast as rf
from rgdfast._data.dense import ArrayTable
from rgdfast._io.opening import open_table
from rgdfast._io.selecting import selected
from rgdfast._runtime.context import Context

X = decaying(60, 9)
FRAME = pd.DataFrame(X, [f"r{i}" for i in range(60)], list("abcdefghi"))
STORES = {
    "array": lambda X, _: X,
    "frame": lambda X, _: pd.DataFrame(X).add_prefix("c"),
    "sparse": lambda X, _: sp.csr_array(X),
    "dask": lambda X, _: da.from_array(X, chunks=(17, -1)),
    **{name: FILES[name] for name in ("npy shards", "npz-csc", "hdf5-gzip", "csv")},
}
CHOICES = {
    "positions": (np.r_[50:10:-3, 2, -1], [7, 0, 3, 4]),
    "masks": (np.arange(60) % 7 > 1, np.arange(9) % 4 > 0),
    "slices": (slice(5, None, 2), slice(1, 7)),
}


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("store", STORES)
def test_the_selection_is_the_matrix(store, choice, transpose, tmp_path):
    rows, columns = CHOICES[choice]
    stored = STORES[store](X.T.copy() if transpose else X, tmp_path)
    data = rf.open_data(stored, rows=rows, columns=columns, transpose=transpose)
    model, part = rf.PCA(2).fit(data), X[rows][:, columns]
    assert_fits(model, part)
    scores = (part - model.mean_) @ model.components_.T
    np.testing.assert_allclose(model.transform(data), scores, atol=1e-9)


def test_by_name(tmp_path):
    FRAME.to_csv(tmp_path / "x.csv")
    FRAME.T.to_csv(tmp_path / "t.csv")
    rows, columns = ["r9", "r3", "r40", "r7", "r8"], ["e", "a", "c"]
    for name in "x.csv", "t.csv":
        data = rf.open_data(tmp_path / name, rows=rows, columns=columns, transpose=name == "t.csv")
        model = rf.PCA(2).fit(data)
        assert_fits(model, FRAME.loc[rows, columns].to_numpy())
        assert list(model.feature_names_in_) == columns
    scores = model.transform(rf.open_data(tmp_path / "t.csv", transpose=True))
    np.testing.assert_allclose(scores, model.transform(FRAME[columns]))
    with_text = rf.open_data(FRAME.assign(city="Oslo"), columns=columns)
    assert_fits(rf.PCA(2).fit(with_text), FRAME[columns].to_numpy())


def test_whole_numbers_that_name_a_files_columns_are_names(tmp_path):
    np.savetxt(tmp_path / "x.csv", X, delimiter=",")
    assert_fits(rf.PCA(2).fit(rf.open_data(tmp_path / "x.csv", columns=[1, 3])), X[:, [0, 2]])
    with pytest.raises(ValueError, match="no column '0'"):
        rf.PCA(2).fit(rf.open_data(tmp_path / "x.csv", columns=[0, 3]))


def test_an_array_is_not_copied():
    even = open_table(rf.open_data(X, rows=range(0, 60, 2), transpose=False), Context())
    assert np.shares_memory(even.array, X)
    assert open_table(rf.open_data(X, rows=[1, 2, 7]), Context()).base.array is X


def test_a_true_false_annotation():
    class Annotated(ArrayTable):
        def annotation(self, axis, name):
            return np.arange(9) < 4 if (axis, name) == (1, "variable") else None

    assert selected(Annotated(X), rf.open_data(X, columns="variable")).shape == (60, 4)
    assert selected(Annotated(X), rf.open_data(X, rows="variable", transpose=True)).shape == (4, 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [True, False]}, "rows is a mask of 2, but there are 60"),
        ({"columns": [9]}, "columns has the position 9"),
        ({"columns": ["a"]}, "columns has names, but the columns of the data have none"),
        ({"rows": []}, "rows chooses nothing"),
        ({"rows": [0.5]}, "must be names, positions or a mask"),
    ],
)
def test_bad_selections(options, message):
    with pytest.raises(ValueError, match=message):
        rf.PCA().fit(rf.open_data(X, **options))


@pytest.mark.parametrize(
    ("store", "options", "memory", "is_held"),
    [
        ("npy", {}, "1GB", False),
        ("npy", {"columns": [0, 1, 5, 70]}, "1GB", True),
        ("hdf5-gzip", {}, "1GB", True),
        ("npz-csc", {}, "1GB", True),
        ("hdf5-gzip", {}, "8MB", False),
    ],
)
def test_costly_data_is_decoded_once_if_it_fits(
    store, options, memory, is_held, tmp_path, monkeypatch
):
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    large, context = decaying(5000, 100), Context(memory=memory)
    data = rf.open_data(FILES[store](large, tmp_path), **options)
    assert (open_table(data, context).access.read_work == 0) == is_held
    assert context.passes == 0  # decoding uses up none of max_passes
    assert open_table(data, context, scoring=True).access.read_work > 0
    assert_fits(rf.PCA(2, memory=memory).fit(data), large[:, options.get("columns", slice(None))])


@pytest.mark.parametrize("option", ["exclude", "key", "missing_marks", "skip_lines"])
def test_an_option_that_an_array_cannot_follow_is_refused(option):
    with pytest.raises(ValueError, match=f"{option} is for"):
        rf.open_data(np.eye(3), **{option: "1"})


def test_missing_marks_are_not_ignored_in_silence(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(3))
    with pytest.raises(ValueError, match=r"for text tables. For .*x\.npy, give the code as"):
        rf.PCA(1).fit(rf.open_data(tmp_path / "x.npy", missing_marks=-999))
    assert rf.PCA(1).fit(rf.open_data(tmp_path / "x.npy", missing_marks="ND")).n_samples_ == 3


def test_lines_cannot_be_skipped_in_a_file_that_is_not_text(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(5))
    with pytest.raises(ValueError, match=r"skip_lines.* is for text tables, and .*x.npy is not"):
        rf.PCA(2).fit(rf.open_data(tmp_path / "x.npy", skip_lines=2))
