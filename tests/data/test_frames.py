import numpy as np
import pandas as pd
import polars as pl
import pytest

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
