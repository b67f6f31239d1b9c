"""Views and confounds whose rows may not line up are refused."""

import numpy as np
import pandas as pd
import pytest
from oracle import gaussian

import rgdfast as rf
from rgdfast._cli.main import main

VALUES = [gaussian(20, 2, seed=seed) for seed in range(3)]


def write_tables(folder, empty_rows, has_labels):
    """X, Y and confounds. Each has 21 lines of cells, of which one is empty."""
    paths = []
    for name, values, row in zip("xyc", VALUES, empty_rows, strict=True):
        frame = pd.DataFrame(np.insert(values, row, np.nan, axis=0), columns=[name, name * 2])
        if has_labels:
            frame.insert(0, "who", [None if i == row else f"p{i}" for i in range(21)])
        paths.append(str(folder / f"{name}.csv"))
        frame.to_csv(paths[-1], index=False)
    return paths


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize(("empty_rows", "name"), [((20, 20, 3), "c"), ((20, 3, 20), "y")])
def test_a_skipped_row_in_any_file_is_refused(tmp_path, empty_rows, name, has_labels):
    x, y, c = write_tables(tmp_path, empty_rows, has_labels)
    model = rf.CCA(1).fit(*VALUES[:2], confounds=VALUES[2])
    told = [rf.open_data(path, keep_rows=False) for path in (x, y, c)]
    if has_labels:
        with pytest.raises(ValueError, match=r"19 in both, 1 only in X \('p3'\), 1 only in"):
            rf.CCA(1).fit(*told[:2], confounds=told[2])
    else:
        found = rf.CCA(1).fit(*told[:2], confounds=told[2])
        np.testing.assert_allclose(found.correlations_, model.correlations_)
    for call in rf.CCA(1).fit, model.transform, model.score, model.significance:
        with pytest.raises(ValueError, match=f"{name}.csv: line 5 has only empty cells"):
            call(x, y, confounds=c)
    assert main(["cca", x, y, "-k", "1", "--confounds", c]) == 2


def test_equal_labels_prove_the_pairing(tmp_path):
    x, y, c = write_tables(tmp_path, (3, 3, 3), has_labels=True)
    right = rf.CCA(1).fit(*VALUES[:2], confounds=VALUES[2])
    np.testing.assert_allclose(rf.CCA(1).fit(x, y, confounds=c).correlations_, right.correlations_)


def test_the_order_is_checked_however_many_rows_there_are():
    rows = 1_000_003
    X = pd.DataFrame(gaussian(rows, 1))
    Y = X.iloc[np.r_[: rows - 2, rows - 1, rows - 2]]
    with pytest.raises(ValueError, match="row 1000001 is 1000001 in X, but 1000002 in Y"):
        rf.CCA(1).fit(X, Y)


def test_the_order_is_checked_across_shards_of_any_sizes(tmp_path):
    frame = pd.DataFrame(VALUES[0], columns=["a", "b"]).assign(who=[f"p{i}" for i in range(20)])
    swapped = frame.iloc[np.r_[:15, 16, 15, 17:20]]
    for name, own, cut in ("x", frame, 7), ("y", swapped, 12):
        own[:cut].to_parquet(tmp_path / f"{name}0.parquet", index=False)
        own[cut:].to_parquet(tmp_path / f"{name}1.parquet", index=False)
    for call in rf.CCA(1).fit, rf.solvers.SSGD().solve:
        with pytest.raises(ValueError, match="row 15 is 'p15' in X, but 'p16' in Y"):
            call(tmp_path / "x*.parquet", tmp_path / "y*.parquet")


def labelled(side, labels):
    return pd.DataFrame(VALUES[side], labels, ["a", "b"])


def test_labels_that_partly_agree_are_counted(tmp_path):
    numbers = np.arange(21)
    x, y = labelled(0, np.delete(numbers, 3)), labelled(1, np.delete(numbers, 17))
    y.rename_axis("id").to_csv(tmp_path / "y.csv")
    for other in y, tmp_path / "y.csv":
        with pytest.raises(ValueError, match=r"19 in both, 1 only in X \(17\), 1 only in Y \('?3"):
            rf.CCA(1).fit(x, other)


def test_labels_of_two_kinds_say_nothing_but_those_of_one_kind_do():
    right = rf.CCA(1).fit(*VALUES[:2]).correlations_
    names = pd.Index([f"p{i}" for i in range(20)], name="who")
    answers = pd.Index(["yes", "no"] * 10, name="smokes"), pd.Index(["no"] * 20, name="drinks")
    for ours, theirs in (names, None), answers:
        found = rf.CCA(1).fit(labelled(0, ours), labelled(1, theirs))
        np.testing.assert_allclose(found.correlations_, right)
    with pytest.raises(ValueError, match="0 in both"):
        rf.CCA(1).fit(labelled(0, names), labelled(1, names + "x"))


@pytest.mark.parametrize(
    "respelled",
    [
        lambda days: days.tz_convert("UTC"),
        lambda days: days.tz_localize(None),
        lambda days: days.date,
    ],
)
def test_dates_are_compared_as_dates_in_any_container(respelled, tmp_path):
    days = pd.date_range("2024-01-01", periods=21, tz="Asia/Tokyo")
    x, right = labelled(0, days[:20]), rf.CCA(1).fit(*VALUES[:2]).correlations_
    for suffix in "csv", "parquet":
        path = tmp_path / f"y.{suffix}"
        getattr(labelled(1, respelled(days[:20])), f"to_{suffix}")(path)
        np.testing.assert_allclose(rf.CCA(1).fit(x, path).correlations_, right)
        getattr(labelled(1, respelled(days[1:])), f"to_{suffix}")(path)
        with pytest.raises(ValueError, match="19 in both"):
            rf.CCA(1).fit(x, path)
