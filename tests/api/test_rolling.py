import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import assert_eigenpairs, assert_signs, decaying, gaussian, truth

import rgdfast as rf
from rgdfast._problems.many.batches import Batch

each_option = pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)


@pytest.fixture
def compiled_only(monkeypatch):
    """Nothing is handed to PCA, which would hide a kernel that declines everything."""
    monkeypatch.setattr(Batch, "solve_one_by_one", lambda _: None)


def returns(n, d, dtype="f8"):
    """Three factors and noise. Assets list and delist, and some days are missing."""
    rng = np.random.default_rng(0)
    X = gaussian(n, 3) * [4, 2, 1] @ gaussian(3, d, seed=1) + 0.5 * gaussian(n, d, seed=2) + 0.3
    for column in range(3, d, 2):
        day = rng.integers(n)
        X[slice(day) if column % 4 == 1 else slice(day, None), column] = np.nan
    X[rng.random((n, d)) < 0.02] = np.nan
    return X.astype(dtype)


def assert_each_is_a_fit(
    X, window, k, *, every=1, step=1, min_periods=None, halflife=None, **options
):
    settings = {"step": step, "min_periods": min_periods, "halflife": halflife}
    result = rf.rolling_pca(X, window, k, align=False, scores=True, **settings, **options)
    stops = range(window or max(min_periods or 0, k + 1), len(X) + 1, step)
    assert result.dates.tolist() == [stop - 1 for stop in stops]
    assert result.ok.all()
    tol = 1e-4 if X.dtype == "f4" else 1e-8
    options["missing"] = np.nan if min_periods else None
    for index in range(0, len(stops), every):
        rows = X[stops[index] - window if window else 0 : stops[index]]
        kept = (~np.isnan(rows)).sum(axis=0) >= (min_periods or 0)
        rows, components = rows[:, kept], result.components[index]
        weights = halflife and 0.5 ** (np.arange(len(rows))[::-1] / halflife)
        alone = rf.PCA(k, **options).fit(rows, sample_weight=weights)
        values = result.explained_variance[index]
        np.testing.assert_allclose(values, alone.explained_variance_, rtol=2 * tol)
        right = truth(rows, weights=weights, **options)
        assert_eigenpairs(right.Z, right.variances, values, components[:, kept].T, tol)
        assert_signs(components, tol)
        assert not components[:, ~kept].any()
        assert np.isnan(result.mean[index, ~kept]).all()
        shares = result.explained_variance_ratio[index]
        np.testing.assert_allclose(shares, alone.explained_variance_ratio_, rtol=2 * tol)
        np.testing.assert_allclose(result.scale[index, kept], alone.scale_, rtol=tol)
        size = np.nanmax(np.abs(rows))
        np.testing.assert_allclose(result.mean[index, kept], alone.mean_, atol=tol * size / 100)
        scores = right.standardised @ components[:, kept].T
        np.testing.assert_allclose(
            result.scores[index], scores[-1], atol=tol * np.abs(scores).max()
        )


@each_option
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("window", "step"), [(20, 1), (70, 3), (20, 19), (5, 30), (150, 1), (None, 7)]
)
def test_every_window_is_a_fresh_fit_even_after_an_outlier(window, step, dtype, options):
    X = (decaying(150, 7) + np.arange(150)[:, None] / 10).astype(dtype)
    X[43, 2] = 1e12 if dtype == "f8" else 1e5
    assert_each_is_a_fit(X, window, 2, step=step, **options)


@pytest.mark.usefixtures("compiled_only")
@each_option
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("halflife", [None, 25.0])
@pytest.mark.parametrize(
    ("window", "d", "step"), [(40, 13, 1), (30, 50, 1), (None, 13, 1), (None, 9, 70)]
)
def test_gaps_and_weights(window, d, step, halflife, dtype, options):
    settings = {
        "step": step,
        "min_periods": 15,
        "halflife": halflife,
        "every": 1 if step > 1 else 9,
    }
    assert_each_is_a_fit(returns(170, d, dtype), window, 2, **settings, **options)


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize("window", [30, None])
@pytest.mark.parametrize("halflife", [2, 10])
def test_weights_without_gaps(halflife, window):
    assert_each_is_a_fit(decaying(90, 5) + 9, window, 2, halflife=halflife, every=5)


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("window", [1500, None])
def test_a_column_keeps_its_mean_after_its_weights_underflow(window, center):
    X = decaying(1510, 4) + 5
    X[100:, 0] = np.nan
    mean = np.average(X[:100, 0], weights=0.5 ** np.arange(100)[::-1])
    options = {"halflife": 1, "center": center, "align": False}
    result = rf.rolling_pca(X, window, 2, min_periods=20, **options)
    filled = rf.rolling_pca(np.nan_to_num(X, nan=mean), window, 2, min_periods=20, **options)
    assert result.ok[-10:].all()
    np.testing.assert_allclose(result.mean[-10:, 0], mean * center, rtol=1e-13)
    np.testing.assert_allclose(result.components[-10:], filled.components[-10:], atol=1e-7)


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize("window", [990, None])
@pytest.mark.parametrize("halflife", [2, 10])
def test_a_column_that_stopped_long_ago_is_still_scaled(halflife, window):
    X = (decaying(1000, 4) + 5).astype("f4")
    X[300:, 0] = np.nan
    result = rf.rolling_pca(X, window, 2, halflife=halflife, min_periods=20, scale=True)
    assert result.ok.all()
    rows = X[-(window or 1000) :].astype(float)
    weights = 0.5 ** (np.arange(len(rows))[::-1] / halflife)
    mean = weights @ np.nan_to_num(rows) / (weights @ ~np.isnan(rows))
    centred = np.nan_to_num(rows - mean)
    covariance = centred.T * weights @ centred / (weights.sum() - 1)
    scale = np.sqrt(covariance.diagonal())
    expected = np.linalg.eigvalsh(covariance / np.outer(scale, scale))[:-3:-1]
    np.testing.assert_allclose(result.mean[-1], mean, rtol=1e-12)
    np.testing.assert_allclose(result.scale[-1], scale, rtol=1e-10)
    np.testing.assert_allclose(result.explained_variance[-1], expected, rtol=1e-4)


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize("halflife", [None, 400.0])
def test_long_running_sums_are_right_on_periodic_rows(halflife):
    """They are set aside several times on the way."""
    X = np.tile(decaying(7, 3) + 0.1, (10_000, 1))
    result = rf.rolling_pca(X, None, 2, halflife=halflife, min_periods=7)
    assert result.ok.all()
    for stop in 700, 33_333, 69_000, 70_000:
        weights = halflife and 0.5 ** (np.arange(stop)[::-1] / halflife)
        expected = truth(X[:stop], weights=weights).variances[:2]
        np.testing.assert_allclose(result.explained_variance[stop - 7], expected, rtol=1e-12)


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize(
    "options", [{}, {"scale": True}, {"scale": True, "center": False}], ids=str
)
@pytest.mark.parametrize(("window", "halflife"), [(30, None), (30, 9), (None, 9)])
def test_a_constant_columns_loadings_are_zero(window, halflife, options):
    X = decaying(60, 6) + 3
    X[:, 2], X[:, 4] = 1.7e200, 0
    result = rf.rolling_pca(X, window, 2, halflife=halflife, **options)
    without = rf.rolling_pca(X[:, [0, 1, 3, 5]], window, 2, halflife=halflife, **options)
    assert result.ok.all()
    assert not result.components[:, :, [2, 4]].any()
    np.testing.assert_allclose(result.explained_variance, without.explained_variance, rtol=1e-8)


@pytest.mark.parametrize("window", [30, None])
def test_weights_too_small_to_count_rows(window):
    X = decaying(40, 5)
    result = rf.rolling_pca(X, window, 2, halflife=0.7)
    rows = X[-(window or 40) :]
    covariance = np.cov(rows.T, aweights=0.5 ** (np.arange(len(rows))[::-1] / 0.7))
    np.testing.assert_allclose(
        result.explained_variance[-1], np.linalg.eigvalsh(covariance)[:-3:-1]
    )


@pytest.mark.usefixtures("compiled_only", "each_instruction_set")
@pytest.mark.parametrize(
    ("window", "k", "options"),
    [(250, 3, {}), (250, 8, {}), (260, 3, {"scale": True, "halflife": 99}), (None, 3, {"step": 7})],
)
def test_wide_windows_start_from_the_last(window, k, options):
    assert_each_is_a_fit(
        returns(300, 290), window, k, min_periods=9 if window is None else 200, every=13, **options
    )


@pytest.mark.parametrize(("window", "periods"), [(250, 200), (None, 290)])
def test_nearly_every_wide_window_is_found_from_the_last(window, periods, monkeypatch):
    X = gaussian(320, 2) @ gaussian(2, 290, seed=1) + 0.3 * gaussian(320, 290, seed=2)
    warm = rf.rolling_pca(X, window, 2, min_periods=periods)
    monkeypatch.setattr("rgdfast._problems.many.costs.warm_steps", lambda *_: 0)
    direct = rf.rolling_pca(X, window, 2, min_periods=periods)
    np.testing.assert_allclose(warm.components, direct.components, atol=1e-7)
    assert (warm.components != direct.components).any(axis=(1, 2)).mean() > 0.9


@pytest.mark.usefixtures("compiled_only")
@pytest.mark.parametrize(("window", "others"), [(250, 399), (400, 230)])
def test_a_new_component_cannot_hide_behind_the_last_windows(window, others):
    """The first columns' components stay exact eigenvectors when the last column takes the lead."""
    X = np.zeros((window + 12, others + 1))
    X[:window, :-1] = gaussian(window, 2) * [3, 2] @ gaussian(2, others, seed=1)
    X[:window, :-1] += gaussian(window, others, seed=2)
    X[:20] = 0
    X[window + 6, -1] = 800
    assert_each_is_a_fit(X, window, 2, center=False, every=2)


@pytest.mark.usefixtures("compiled_only")
def test_a_repeated_variance_is_found_each_time():
    """Lanczos sees only one direction of the two that share the largest variance."""
    block = gaussian(100, 2) * [3, 2] @ gaussian(2, 150, seed=1) + gaussian(100, 150, seed=2)
    X = np.tile(np.kron(np.eye(2), block), (2, 1))[:206]
    assert_each_is_a_fit(X, 200, 2, center=False, every=3)


@pytest.mark.usefixtures("compiled_only", "each_instruction_set")
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(("window", "step", "halflife"), [(45, 1, None), (48, 3, 20.0)])
def test_wide_windows_with_a_constant_and_an_empty_column(window, step, halflife, center):
    X = returns(110, 61)
    X[:, 0], X[:, 2] = 7, np.nan
    settings = {"step": step, "halflife": halflife, "center": center, "every": 5}
    assert_each_is_a_fit(X, window, 3, min_periods=20, **settings)


@pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")
@pytest.mark.parametrize("outlier", [1e9, 1e200, np.inf])
@pytest.mark.parametrize("row", [3, 47, 60])
def test_a_huge_row_leaves_no_trace_in_wide_windows(row, outlier, compiled_only):
    X = returns(130, 61)
    X[row] = outlier
    result = rf.rolling_pca(X, 48, 3, min_periods=20)
    assert result.ok[row + 1 :].all()
    for first in row + 1, row + 9:
        rows = X[first : first + 48]
        kept = (~np.isnan(rows)).sum(axis=0) >= 20
        right = truth(rows[:, kept], missing=np.nan)
        found = result.explained_variance[first], result.components[first][:, kept].T
        assert_eigenpairs(right.Z, right.variances, *found, 1e-8)


def test_a_column_that_lists_with_a_huge_value_harms_no_later_window():
    X = returns(130, 61)
    X[:40, 0], X[40, 0], X[41:50, 0] = np.nan, 1e9, np.nan
    assert_each_is_a_fit(X, 48, 2, min_periods=3, every=4)


def test_nan_fails_its_own_wide_windows_where_it_marks_no_gap():
    X = gaussian(90, 210)
    X[50, 7] = np.nan
    with pytest.warns(rf.ConvergenceWarning):
        result = rf.rolling_pca(X, 20, 2)
    assert np.flatnonzero(~result.ok).tolist() == list(range(31, 51))


@each_option
def test_windows_of_low_rank_with_gaps(options):
    X = returns(40, 9)
    X[10:32] = X[10]
    assert_each_is_a_fit(X, 12, 3, min_periods=8, halflife=6, **options)


def test_a_window_with_too_few_columns_is_flagged():
    X = gaussian(30, 3)
    X[:12, 1:] = np.nan
    X[25, 2] = np.inf
    with pytest.warns(rf.ConvergenceWarning, match="1 column.s. are too few"):
        result = rf.rolling_pca(X, 10, 2, min_periods=5, scores=True)
    assert np.flatnonzero(result.ok).tolist() == list(range(7, 16))
    assert np.isnan(result.scores[~result.ok]).all()
    assert "row 9, column 2" in result.errors[16]


def test_a_code_can_mark_the_gaps():
    X = (100 * returns(60, 6)).round()
    coded = rf.rolling_pca(
        np.nan_to_num(X, nan=-9999).astype("i4"), 30, 2, min_periods=9, missing=-9999
    )
    np.testing.assert_array_equal(
        coded.components, rf.rolling_pca(X, 30, 2, min_periods=9).components
    )


def test_components_can_keep_their_order_as_variances_cross():
    days = np.arange(400)
    X = np.c_[
        np.cos(days * np.pi / 2) * (2 - days / 400), np.sin(days * np.pi / 2) * (1 + days / 390)
    ]
    by_variance = rf.rolling_pca(X, 40, 2, step=8, scores=True)
    kept = rf.rolling_pca(X, 40, 2, step=8, scores=True, keep_order=True)
    assert abs(by_variance.components[-1, 0, 0]) < 0.1
    assert (kept.components[:, 0, 0] > 0.9).all()
    for field in "explained_variance", "explained_variance_ratio", "scores":
        last = np.abs(getattr(kept, field)[-1])
        np.testing.assert_allclose(last, np.abs(getattr(by_variance, field)[-1, ::-1]))


@pytest.mark.parametrize("kind", ["index", "pandas column", "polars"])
def test_a_frames_dates_and_names_label_the_result(kind):
    X, days = returns(50, 4), pd.date_range("2020-01-01", periods=50)
    frame = pd.DataFrame(X, days, list("abcd"))
    if kind != "index":
        frame = frame.reset_index(names="day")
    result = rf.rolling_pca(
        pl.from_pandas(frame) if kind == "polars" else frame, 20, 2, step=7, min_periods=5
    )
    assert list(result.columns) == list("abcd")
    assert pd.DatetimeIndex(result.dates).tolist() == days[19::7].tolist()
    np.testing.assert_array_equal(
        result.components, rf.rolling_pca(X, 20, 2, step=7, min_periods=5).components
    )


def saved(write, name):
    def save(frame, folder):
        write(frame, folder / name)
        return folder / name

    return save


def in_shards(frame, folder):
    frame[:17].to_parquet(folder / "1.parquet", index=False)
    frame[17:].to_parquet(folder / "2.parquet", index=False)
    return folder / "*.parquet"


def through_dask(frame, _):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2, sort=False)


def through_xarray(frame, _):
    return pytest.importorskip("xarray").DataArray(frame.set_index("day"))


CONTAINERS = {
    "index": lambda frame, _: frame.set_index("day"),
    "column": lambda frame, _: frame,
    "opened": lambda frame, _: rf.open_data(frame, exclude="day"),
    "Polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame, _: pa.table(frame),
    "Dask": through_dask,
    "xarray": through_xarray,
    "Parquet": saved(lambda frame, path: frame.assign(note="x").to_parquet(path), "X.parquet"),
    "Parquet's index": saved(
        lambda frame, path: frame.set_index("day").to_parquet(path), "X.parquet"
    ),
    "Feather": saved(pd.DataFrame.to_feather, "X.feather"),
    "shards": in_shards,
    "CSV": saved(lambda frame, path: frame.to_csv(path, index=False), "X.csv"),
}


def dated_frame(zone=None):
    frame = pd.DataFrame(decaying(40, 3), columns=list("abc"))
    frame.insert(0, "day", pd.date_range("2024-01-01", periods=40, tz=zone))
    return frame


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_dates_and_names_survive_every_container(container, zone, tmp_path):
    frame = dated_frame(zone)
    result = rf.rolling_pca(CONTAINERS[container](frame, tmp_path), 10, 1, step=7)
    assert list(result.columns) == list("abc")
    assert [str(pd.Timestamp(day)) for day in result.dates] == list(map(str, frame.day[9::7]))


@pytest.mark.parametrize("container", CONTAINERS)
def test_dates_out_of_order_are_refused(container, tmp_path):
    frame = dated_frame()
    frame.loc[17, "day"] = frame.day[3]
    with pytest.raises(ValueError, match=r"out of order: row 17 has 2024-01-04.*oldest first"):
        rf.rolling_pca(CONTAINERS[container](frame, tmp_path), 10, 1)


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days.to_period("D"),
        lambda days: days.date,
        lambda days: days.strftime("%Y-%m-%d"),
        lambda days: days.strftime("%m/%d/%Y"),
        lambda days: days.strftime("%d/%m/%Y"),
        lambda days: days.strftime("%b %d, %Y").str.replace(" 0", " "),
        lambda days: days.strftime("%d %B %Y"),
        lambda days: days.strftime("%d-%b-%Y %H:%M"),
        lambda days: days.where(days.day != 9).repeat(2)[:40],
    ],
    ids=[
        "periods",
        "objects",
        "ISO",
        "month first",
        "day first",
        "short name",
        "long name",
        "with a time",
        "repeated and absent",
    ],
)
def test_every_kind_of_date_has_to_go_oldest_first(written):
    frame = pd.DataFrame(decaying(40, 3), written(pd.date_range("2024-01-01", periods=40)))
    assert rf.rolling_pca(frame, 10, 1).dates.equals(frame.index[9:])
    with pytest.raises(ValueError, match="out of order"):
        rf.rolling_pca(frame[::-1], 10, 1)


def test_labels_that_are_no_dates_have_no_order():
    frame = pd.DataFrame(decaying(12, 3), list("zyxwvutsrqpo"))
    assert list(rf.rolling_pca(frame, 10, 1).dates) == list("qpo")


def test_one_of_two_columns_of_dates_has_to_be_chosen(tmp_path):
    frame = dated_frame().assign(exported=pd.Timestamp("2025-01-01"))
    frame.to_parquet(path := tmp_path / "X.parquet")
    for X in frame, path:
        with pytest.raises(ValueError, match="2 columns of dates"):
            rf.rolling_pca(X, 10, 1)
    assert rf.rolling_pca(rf.open_data(path, exclude="exported"), 10, 1).dates[0] == frame.day[9]


def test_aligned_signs_are_steady_across_a_gap():
    X = gaussian(459, 1) * [1, -1, 0.5] + 0.3 * gaussian(459, 3, seed=1)
    X[200, 0] = np.nan

    def flips(result):
        tops = result.components[result.ok, 0]
        return ((tops[1:] * tops[:-1]).sum(axis=1) < 0).sum()

    with pytest.warns(rf.ConvergenceWarning, match="60 of 400 windows.*pass min_periods") as caught:
        aligned = rf.rolling_pca(X, 60, 1)
    assert len(caught) == 1
    assert np.flatnonzero(~aligned.ok).tolist() == list(range(141, 201))
    assert flips(aligned) == 0
    assert flips(rf.rolling_pca(X[:200], 60, 1, align=False)) > 3


@pytest.mark.parametrize(
    ("X", "window", "options"),
    [
        (decaying(3000, 20), 100, {}),
        (returns(400, 290), 250, {"min_periods": 100}),
        (returns(330, 290), 250, {"min_periods": 100, "scale": True}),
        (returns(900, 30), None, {"min_periods": 9, "halflife": 80}),
    ],
)
def test_the_same_bits_on_any_threads(X, window, options):
    np.testing.assert_array_equal(
        *(rf.rolling_pca(X, window, 3, n_threads=n, **options).components for n in (1, 3))
    )


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        (31, {}, "window=31 is more than the 30 rows"),
        (None, {"min_periods": 31}, "first window, of 31 rows"),
        (10, {"min_periods": 11}, "min_periods=11 is more than window=10"),
        (10, {"halflife": 0}, "halflife must be"),
        (10, {"keep_order": 1}, "keep_order must be"),
    ],
)
def test_bad_settings(window, options, message):
    with pytest.raises(ValueError, match=message):
        rf.rolling_pca(gaussian(30, 3), window, 2, **options)
