import numpy as np
import pandas as pd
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
            result.mean[index], alone.mean_, rtol=0, atol=1e-6 * np.abs(X).max()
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
    result = rf.batch_pca(stack, 2, scores=True, n_threads=3)
    assert np.flatnonzero(~result.ok).tolist() == [500]
    assert "row 3, column 4" in result.errors[500]
    assert np.isnan(result.components[500]).all()
    assert np.isnan(result.scores[500]).all()
    np.testing.assert_array_equal(result.components[result.ok], clean.components[result.ok])


def test_problems_with_too_few_rows_are_flagged():
    X = gaussian(9, 4)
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


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("window", "step"), [(20, 1), (70, 3), (20, 19), (5, 30), (150, 1)])
def test_every_window_is_a_fresh_fit_even_after_an_outlier(window, step, dtype, options):
    X = (decaying(150, 7) + np.arange(150)[:, None] / 10).astype(dtype)
    X[43, 2] = 1e12 if dtype == "f8" else 1e5
    result = rf.rolling_pca(X, window, 2, step=step, **options)
    windows = [X[start : start + window] for start in range(0, 151 - window, step)]
    assert len(result.ok) == len(windows)
    assert_each_is_a_fit(result, windows, **options)


def test_aligned_signs_are_steady_across_a_gap():
    X = gaussian(459, 1) * [1, -1, 0.5] + 0.3 * gaussian(459, 3, seed=1)
    X[200, 0] = np.nan

    def flips(result):
        tops = result.components[result.ok, 0]
        return ((tops[1:] * tops[:-1]).sum(axis=1) < 0).sum()

    aligned = rf.rolling_pca(X, 60, 1)
    assert np.flatnonzero(~aligned.ok).tolist() == list(range(141, 201))
    assert flips(aligned) == 0
    assert flips(rf.rolling_pca(X, 60, 1, align=False)) > 3


def test_rolling_gives_the_same_bits_on_any_threads():
    X = decaying(3000, 20)
    np.testing.assert_array_equal(
        *(rf.rolling_pca(X, 100, 2, n_threads=n).components for n in (1, 3))
    )
