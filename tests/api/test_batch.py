import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import assert_eigenpairs, decaying, gaussian, truth, with_singular_values

import rgdfast as rf


def assert_each_is_a_fit(result, problems, **options):
    assert result.ok.all()
    k, tol = result.components.shape[1], 1e-4 if result.components.dtype == "f4" else 1e-8
    for index, X in enumerate(problems):
        right, alone = truth(X, **options), rf.PCA(k, **options).fit(X)
        values = result.explained_variance[index]
        assert_eigenpairs(right.Z, right.variances, values, result.components[index].T, tol)
        np.testing.assert_allclose(values, alone.explained_variance_, rtol=2 * tol)
        np.testing.assert_allclose(
            result.explained_variance_ratio[index], alone.explained_variance_ratio_, rtol=2 * tol
        )
        np.testing.assert_allclose(result.scale[index], alone.scale_, rtol=tol)
        np.testing.assert_allclose(
            result.mean[index], alone.mean_, rtol=0, atol=1e-6 * np.nanmax(np.abs(X))
        )
        if result.scores is not None:
            scores = right.standardised @ result.components[index].T
            np.testing.assert_allclose(
                result.scores[index], scores, rtol=0, atol=tol * np.abs(scores).max()
            )


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(2, 1, 1), (40, 5, 5), (300, 37, 4), (9, 30, 3), (12, 400, 2)]
)
def test_a_stack(n, d, k, dtype, options):
    stack = (decaying(6 * n, d) * 300 + 50).astype(dtype).reshape(6, n, d)
    result = rf.batch_pca(stack, k, scores=True, **options)
    assert_each_is_a_fit(result, stack, **options)
    np.testing.assert_allclose(
        result.components[0, 0], rf.PCA(k, **options).fit(stack[0]).components_[0], atol=1e-3
    )


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_ragged_list_of_hard_problems(dtype, scale):
    usual, outlier = gaussian(50, 6), gaussian(900, 6)
    outlier[0] *= 1e5
    problems = [
        usual + 1e4,
        np.asfortranarray(usual * 1e-25),
        usual[::-2] * 1e18,
        np.ones((7, 6)),
        usual[:, :2] @ usual[:2],
        np.c_[usual[:, :5], np.full(50, 0.1)],
        with_singular_values(np.geomspace(1, 1e-6, 6), 80, 6),
        outlier,
        usual[:5],
    ]
    problems = [problem.astype(dtype) for problem in problems]
    assert_each_is_a_fit(rf.batch_pca(problems, 5, scale=scale), problems, scale=scale)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_problem_touches_no_other(value):
    stack = decaying(1024 * 30, 8, dtype="f4").reshape(1024, 30, 8)
    clean = rf.batch_pca(stack, 2, n_threads=1)
    stack[500, 3, 4] = value
    with pytest.warns(rf.ConvergenceWarning, match="1 of 1,024 problems") as caught:
        result = rf.batch_pca(stack, 2, scores=True, n_threads=3)
    assert [warning.filename for warning in caught] == [__file__]
    assert ("missing=np.nan" in str(caught[0].message)) == np.isnan(value)
    assert np.flatnonzero(~result.ok).tolist() == [500]
    assert "row 3, column 4" in result.errors[500]
    assert np.isnan(result.components[500]).all()
    assert np.isnan(result.scores[500]).all()
    np.testing.assert_array_equal(result.components[result.ok], clean.components[result.ok])


@pytest.mark.parametrize("usual", [0, 40])
def test_problems_that_float32_cannot_sum_are_summed_in_float64(usual):
    spiked = np.outer(0.7 * np.sign(gaussian(1024)), (-1.0) ** np.arange(24))
    spiked[::128] = 140
    stack = np.array([decaying(1024, 24)] * usual + [spiked] * 3, "f4")
    result = rf.batch_pca(stack, 2)
    np.testing.assert_allclose(
        result.explained_variance[-1], truth(stack[-1]).variances[:2], rtol=1e-4
    )


def test_problems_with_too_few_rows_are_flagged():
    X = gaussian(9, 4)
    with pytest.warns(rf.ConvergenceWarning, match="3 of 4 problems"):
        result = rf.batch_pca([X[:0], X[:1], X[:2], pd.DataFrame(X)], 3, scores=True)
    assert result.ok.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("stack", "message"),
    [
        ([], "no problems"),
        (np.eye(3), "must have shape"),
        ([np.eye(3), np.eye(4)], "Problem 1 has 4 columns"),
        (np.ones((2, 5, 1)), "k=2 is more"),
    ],
)
def test_bad_stacks(stack, message):
    with pytest.raises(ValueError, match=message):
        rf.batch_pca(stack, 2)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize(("dtype", "code"), [("f8", np.nan), ("f4", -999.5), ("i2", -999)])
@pytest.mark.parametrize(("n", "d"), [(40, 5), (20, 70)])
def test_missing_values(n, d, dtype, code, options):
    stack = (decaying(4 * n, d) * 100 + 50).astype(dtype).reshape(4, n, d)
    stack[gaussian(4, n, d, seed=5) > 1.3] = code
    stack[1, :, 2] = code
    stack[3, 3:] = stack[3, 2]  # of low rank, so the compiled loop leaves it
    result = rf.batch_pca(stack, 3, missing=code, scores=True, **options)
    assert_each_is_a_fit(result, stack, missing=code, **options)


def test_a_code_is_matched_in_each_problems_own_dtype():
    X = decaying(30, 4)
    X[5, 1] = -999.9
    result = rf.batch_pca([X, X.astype("f4")], 1, missing=-999.9)
    np.testing.assert_allclose(result.mean[:, 1], np.delete(X[:, 1], 5).mean(), rtol=1e-5)
    with pytest.raises(ValueError, match="cannot occur"):
        rf.batch_pca(np.ones((2, 5, 3), "u1"), 1, missing=-1)


def test_every_container_names_the_columns(tmp_path):
    frame = pd.DataFrame(gaussian(9, 2), columns=["a", "b"])
    frame.to_parquet(tmp_path / "X.parquet")
    for X in frame, pl.from_pandas(frame), pa.table(frame), tmp_path / "X.parquet":
        assert list(rf.batch_pca([frame.to_numpy(), X, X], 1).columns) == ["a", "b"]
        with pytest.raises(ValueError, match=r"Problem 1 has other columns than .* 1 in both"):
            rf.batch_pca([X, frame.rename(columns={"b": "c"})], 1)


@pytest.mark.parametrize("names", [list("abc"), [400, 410, 420]], ids=str)
def test_columns_are_matched_by_name(names, tmp_path):
    frame = pd.DataFrame(decaying(30, 3), columns=names)
    turned = frame[names[::-1]]
    turned.rename(columns=str).to_parquet(tmp_path / "X.parquet")
    result = rf.batch_pca([frame, turned, tmp_path / "X.parquet"], 2)
    assert list(result.columns) == names
    assert_each_is_a_fit(result, [frame.to_numpy()] * 3)


def test_unresolved_problems_give_one_warning(monkeypatch):
    monkeypatch.setattr("rgdfast._problems.many.batches.is_converged", lambda *_: False)
    with pytest.warns(rf.ConvergenceWarning, match="could not be resolved") as caught:
        assert not rf.batch_pca(np.ones((5, 9, 3)), 2).ok.any()
    assert len(caught) == 1
