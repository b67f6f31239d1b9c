"""batch_pca of a long table's groups, of dicts and iterables, and with a share for k."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import decaying, gaussian

import rgdfast as rf

NAMES = list("abcde")


def long_table(sizes, keys, shuffle=True, dtype="f8"):
    """Each group has a mean and a spectrum of its own."""
    parts = [decaying(n, 5, seed=i) * (1 + i % 3) ** np.arange(5) + i for i, n in enumerate(sizes)]
    frame = pd.DataFrame(np.concatenate(parts).astype(dtype), columns=NAMES)
    frame.insert(2, "site", np.repeat(keys, sizes))
    return frame.sample(frac=1, random_state=0, ignore_index=True) if shuffle else frame


def assert_each_group_is_a_fit(result, frame, k, by="site", atol=1e-7, **options):
    groups = dict(list(frame.groupby(by)))
    assert result.keys == list(groups)
    for index, group in enumerate(groups.values()):
        alone = rf.PCA(k, **options).fit(rows := group[NAMES].to_numpy())
        count = alone.n_components_
        assert result.n_components[index] == count
        np.testing.assert_allclose(result.components[index, :count], alone.components_, atol=atol)
        np.testing.assert_allclose(
            result.explained_variance_ratio[index, :count], alone.explained_variance_ratio_, atol
        )
        np.testing.assert_allclose(result.mean[index], alone.mean_, atol=atol)
        assert not result.components[index, count:].any()
        if result.scores is not None:
            scores = result.scores[group.index]
            np.testing.assert_allclose(scores[:, :count], alone.transform(rows), atol=100 * atol)
            assert not scores[:, count:].any()


def saved(write, name):
    def save(frame, folder):
        write(frame, folder / name)
        return folder / name

    return save


CONTAINERS = {
    "pandas": lambda frame, _: frame,
    "categories": lambda frame, _: frame.astype({"site": "category"}),
    "index": lambda frame, _: frame.set_index("site"),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "arrow": lambda frame, _: pa.table(frame),
    "anndata": lambda frame, _: anndata.AnnData(
        frame[NAMES].rename(index=str), frame[["site"]].rename(index=str)
    ),
    "parquet": saved(pd.DataFrame.to_parquet, "x.parquet"),
    "csv": saved(lambda frame, path: frame.to_csv(path, index=False), "x.csv"),
}


@pytest.mark.parametrize("keys", [[30, 4, 100, -2], ["b", "007", "é", "a"]], ids=str)
@pytest.mark.parametrize("container", CONTAINERS)
def test_groups_of_any_container(container, keys, tmp_path):
    frame = long_table([30, 7, 120, 55], keys)
    result = rf.batch_pca(CONTAINERS[container](frame, tmp_path), 2, by="site", scores=True)
    assert list(result.columns) == NAMES
    assert_each_group_is_a_fit(result, frame, 2)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("k", [3, 0.9, 0.999])
def test_options_and_gaps(k, options):
    frame = long_table([30, 40, 120, 55, 9, 3], np.arange(6)).query("site < 5 or @k < 1")
    frame = frame.reset_index(drop=True)
    frame.loc[frame.index[frame.site == 2][::7], "b"] = np.nan
    result = rf.batch_pca(frame, k, by="site", missing=np.nan, scores=True, **options)
    assert_each_group_is_a_fit(result, frame, k, missing=np.nan, **options)


def test_many_groups_in_float32_on_any_threads():
    frame = long_table([60] * 300, np.arange(300), dtype="f4")
    one, many = (rf.batch_pca(frame, 1, by="site", scores=True, n_threads=n) for n in (1, 3))
    assert one.scores.dtype == one.components.dtype == "f4"
    np.testing.assert_array_equal(one.scores, many.scores)
    assert_each_group_is_a_fit(one._replace(scores=None), frame, 1, atol=1e-3)


def test_several_columns_or_a_key_for_each_row(tmp_path):
    frame = long_table([60, 70], ["x", "y"]).assign(year=lambda own: 2000 + own.index % 2)
    frame.to_parquet(tmp_path / "x.parquet")
    for X in frame, tmp_path / "x.parquet":
        result = rf.batch_pca(X, 2, by=["year", "site"], scores=True)
        assert_each_group_is_a_fit(result, frame, 2, by=["year", "site"])
    for keys in frame.site, list(frame.site), frame.site.to_numpy(), pl.Series(frame.site):
        assert_each_group_is_a_fit(rf.batch_pca(frame[NAMES].to_numpy(), 2, by=keys), frame, 2)


@pytest.mark.parametrize(
    "keys",
    [
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.cut([1, 9], 2),
        pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
        pd.Index([1, "a"]),
    ],
    ids=["periods", "intervals", "ordered", "mixed"],
)
def test_keys_that_only_pandas_has(keys):
    frame = long_table([20, 30], [0, 1])
    result = rf.batch_pca(frame.assign(site=keys.take(frame.site)), 2, by="site")
    assert result.keys == list(keys)
    assert_each_group_is_a_fit(result._replace(keys=[0, 1]), frame, 2)


def test_a_series_of_keys_is_matched_by_its_index():
    frame = long_table([20, 30], ["x", "y"])
    assert_each_group_is_a_fit(rf.batch_pca(frame[NAMES], 2, by=frame.site[::-1]), frame, 2)
    with pytest.raises(ValueError, match="does not have the row 0"):
        rf.batch_pca(frame[NAMES], 2, by=frame.site.rename(lambda label: label + 1))


def test_chosen_rows_and_columns():
    frame = long_table([60, 70], ["x", "y"]).assign(note="text")
    result = rf.batch_pca(rf.open_data(frame, rows=slice(90), columns=NAMES), 2, by="site")
    assert_each_group_is_a_fit(result, frame[:90], 2)


@pytest.mark.parametrize("k", [2, 0.9])
def test_a_failed_group_is_named_and_harms_no_other(k):
    frame = long_table([30, 1, 40], ["x", "y", "z"])
    with pytest.warns(rf.ConvergenceWarning, match=r"1 of 3 .* problem 1 \(y\)"):
        result = rf.batch_pca(frame, k, by="site", scores=True)
    assert (result.ok.tolist(), list(result.errors)) == ([True, False, True], [1])
    np.testing.assert_array_equal(np.isnan(result.scores).all(axis=1), frame.site == "y")


@pytest.mark.parametrize(
    ("keys", "by", "message"),
    [
        ([1.0, np.nan], "site", "Row 5 has no 'site'"),
        (["x", None], "site", "Row 5 has no 'site'"),
        (["x", "y"], "place", "by names 'place'.* a, b, site"),
        ([1, 2], [1, 1, 2], "3 keys, but the table has 10 rows"),
        ([1, 2], None, "Give `by`"),
    ],
)
def test_bad_keys(keys, by, message):
    with pytest.raises(ValueError, match=message):
        rf.batch_pca(long_table([5, 5], keys, shuffle=False), 1, by=by)


@pytest.mark.parametrize("k", [2, 0.95])
@pytest.mark.parametrize("name", ["x.parquet", "x.csv"])
def test_a_sorted_file_larger_than_memory(name, k, tmp_path):
    sizes = [900] * 20 + [30_000] + [1500] * 20
    frame, path = long_table(sizes, np.arange(41)[::-1], shuffle=False), tmp_path / name
    frame.to_parquet(path) if name == "x.parquet" else frame.to_csv(path, index=False)
    result = rf.batch_pca(path, k, by="site", scores=True, memory="2MB")
    assert_each_group_is_a_fit(result, frame, k)


def test_a_large_file_is_not_held_and_has_to_be_sorted(tmp_path):
    frame, path = pd.DataFrame(gaussian(400_000, 5), columns=NAMES), tmp_path / "x.parquet"
    frame.assign(site=frame.index // 4000).to_parquet(path, row_group_size=10_000)
    rf.batch_pca(frame[:9].assign(site=0), 1, by="site")  # for its imports
    tracemalloc.start()
    try:
        assert rf.batch_pca(path, 2, by="site", memory="8MB").ok.sum() == 100
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
    frame.assign(site=frame.index // 4000 % 99).to_parquet(path, row_group_size=10_000)
    with pytest.raises(ValueError, match=r"rows of 0 are apart\. Sort it by site") as refusal:
        rf.batch_pca(path, 2, by="site", memory="8MB")
    advised = str(refusal.value).rpartition(" to ")[2].rstrip(".")
    assert rf.batch_pca(path, 2, by="site", memory=advised).ok.sum() == 99


@pytest.mark.parametrize("k", [2, 0.9])
def test_dicts_and_iterables(k):
    frame = long_table([30, 7, 120, 55] * 5, np.arange(20))
    groups = {key: group[NAMES] for key, group in frame.groupby("site")}

    def from_one_buffer():
        buffer = np.empty((120, 5))
        for key, group in groups.items():
            buffer[: len(group)] = group
            yield key, buffer[: len(group)]

    for problems in groups, frame.groupby("site")[NAMES], from_one_buffer():
        result = rf.batch_pca(problems, k, scores=True, memory="200kB")
        assert_each_group_is_a_fit(result._replace(scores=None), frame, k)
        for scores, group in zip(result.scores, groups.values(), strict=True):
            np.testing.assert_allclose(scores, rf.PCA(k).fit_transform(group), atol=1e-6)
    assert rf.batch_pca(iter(groups.values()), k).keys is None


def test_a_share_of_a_stack_with_constant_and_low_rank_problems():
    stack = np.array([np.ones((40, 6)), gaussian(40, 2) @ gaussian(2, 6), gaussian(40, 6)])
    result = rf.batch_pca(stack, 0.9999, scores=True)
    assert result.n_components.tolist() == [1, 2, 6]
    rebuilt = result.scores @ result.components + result.mean[:, None]
    np.testing.assert_allclose(rebuilt, stack, atol=1e-9)
