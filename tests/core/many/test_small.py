"""The small-array kernels answer only where the general route would give the same."""

import numpy as np
import pytest
from oracle import decaying, gaussian

from rgdfast import _core

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def fit_alone(X, k, itemsize, scale):
    found = _core.small_pca(X, k, itemsize, scale, 1e-4)
    return found and (found.shares * found.total, found.components, found.mean)


def solve_batch(problems, k, itemsize, *, scale, across=True):
    """The variances, components and means, and which problems have them."""
    count, size = len(problems), problems[0].shape[1]
    components, variances = np.empty((count, k, size)), np.empty((count, k))
    means, scales = np.empty((2, count, size))
    solved = np.zeros(count, bool)
    answers = _core.Answers(
        components=components,
        variances=variances,
        totals=np.empty(count),
        means=means,
        scales=scales,
        solved=solved,
        center=True,
        scale=scale,
        tol=1e-4,
        slack=1e-3,
    )
    solver = _core.SmallProblems(answers, itemsize=itemsize, across=across)
    solver.solve(_core.Problems(problems, size), 0, count)
    return variances, components, means, solved


def fit_in_a_batch(X, k, itemsize, scale):
    """Beside another problem, whose constant columns differ."""
    *found, solved = solve_batch([X, np.roll(X, 1, axis=1)], k, itemsize, scale=scale)
    return [numbers[0] for numbers in found] if solved[0] else None


either_kernel = pytest.mark.parametrize("fit", [fit_alone, fit_in_a_batch])


@either_kernel
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("size", [6, 20])
@pytest.mark.parametrize(
    ("dtype", "itemsize", "constant"),
    [("f4", 4, 1e20), ("f4", 4, 9.97e36), ("f4", 8, 9.97e36), ("f8", 8, 1e20), ("f8", 8, -1e300)],
)
def test_a_constant_column_changes_nothing(fit, dtype, itemsize, constant, size, scale):
    X = (gaussian(300, size) @ gaussian(size, size, seed=1)).astype(dtype)
    X[:, [0, 3]] = constant
    rest = np.delete(X, [0, 3], axis=1).astype(float)
    expected = np.linalg.eigvalsh((np.corrcoef if scale else np.cov)(rest.T))[:-3:-1]
    variances, components, mean = fit(X, 2, itemsize, scale)
    np.testing.assert_allclose(variances, expected, rtol=1e-5)
    np.testing.assert_array_equal(components[:, [0, 3]], 0)
    np.testing.assert_array_equal(mean[[0, 3]], X[0, [0, 3]])


@either_kernel
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("rows", "size"), [(400, 5), (12, 30), (2, 250)])
def test_no_answer_holds_a_component_beyond_the_rank(fit, rows, size, dtype):
    spacing, k, answered = float(np.finfo(dtype).eps), min(rows - 1, 3), []
    for spread in spacing * np.logspace(-1.5, 2.5, 33):
        X = (1024 * (1 + spread * gaussian(rows, size))).astype(dtype)
        mean_square = (X.astype(float) ** 2).mean(axis=0)[np.ptp(X, axis=0) > 0].max(initial=0)
        threshold = 3 * spacing**2 * mean_square / 12 * (1 + np.sqrt(size / rows)) ** 2
        assert _core.rank_threshold(rows, size) * spacing**2 * mean_square == pytest.approx(
            threshold, rel=1e-12, abs=0
        )
        found = fit(X, k, 8, False)
        answered.append(found is not None)
        if answered[-1]:
            assert found[0][-1] > threshold
    assert answered[-1]
    assert not answered[0]


@either_kernel
@pytest.mark.parametrize("itemsize", [4, 8])
def test_components_of_rounding_alone_are_declined(fit, itemsize):
    X = (gaussian(200, 2) @ gaussian(2, 9, seed=1)).astype("f4")
    assert fit(X, 2, itemsize, False) is not None
    assert fit(X, 3, itemsize, False) is None


def rows_that_round_alike(kind, size, height):
    """A two-level signal under a common mode of this height. Their sums' roundings add up."""
    rows = np.arange(2048)
    signs = np.random.default_rng(0).choice([-1, 1], len(rows))
    common = {
        "spikes": rows % 128 == 0,
        "frequent spikes": rows % 32 == 1,
        "period": rows % 3 == 0,
        "blocks": rows // 256 % 2 == 0,
        "first row": rows == 0,
    }[kind]
    signal = np.outer(0.7 * signs, (-1.0) ** np.arange(size))
    return np.where(common[:, None], height / common.std(), signal).astype("f4")


ALIKE = ["spikes", "frequent spikes", "period", "blocks", "first row"]


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("size", [6, 24, 64])
@pytest.mark.parametrize("kind", ALIKE)
def test_the_bound_holds_where_roundings_agree(kind, size, scale):
    """The tolerance is so loose that every bound is given, to be held against the real error."""
    for height in np.geomspace(0.3, 15, 12):
        X = rows_that_round_alike(kind, size, height)
        found = _core.small_pca(X, 2, 4, scale, 0.5)
        C = (np.corrcoef if scale else np.cov)(X.T.astype(float)) / found.total
        V = found.components.T
        assert (np.linalg.norm(C @ V - V * found.shares, axis=0) <= found.errors).all()


@either_kernel
@pytest.mark.parametrize("kind", ALIKE)
def test_float32_sums_are_right_or_declined(fit, kind):
    answered = []
    for height in np.geomspace(0.3, 15, 12):
        X = rows_that_round_alike(kind, 24, height)
        found = fit(X, 2, 4, False)
        answered.append(found is not None)
        if found is not None:
            expected = np.linalg.eigvalsh(np.cov(X.T.astype(float)))[:-3:-1]
            np.testing.assert_allclose(found[0], expected, rtol=1e-4)
    assert answered[0]
    assert not answered[-1]


@either_kernel
@pytest.mark.parametrize(("rows", "size", "k"), [(128, 16, 3), (250, 40, 3), (250, 64, 5)])
def test_float32_sums_do_for_ordinary_data(fit, rows, size, k):
    problems = (decaying(rows, size, dtype="f4", seed=seed) + 3 for seed in range(20))
    assert sum(fit(X, k, 4, False) is not None for X in problems) >= 18


@either_kernel
@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e-25), ("f8", 1e-120)])
def test_a_column_that_varies_is_scaled_however_small(fit, dtype, unit):
    X = (decaying(100, 4) * [1, unit, 1, 1]).astype(dtype)
    expected = np.linalg.eigvalsh(np.corrcoef(X.T.astype(float)))[:-3:-1]
    np.testing.assert_allclose(fit(X, 2, 8, True)[0], expected, rtol=1e-12)


@either_kernel
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_column_that_varies_in_its_last_bit_is_not_left_out(fit, dtype):
    """The general route has to decide whether that is within the rank."""
    X = decaying(100, 4).astype(dtype)
    X[:, 1] = 2024
    assert fit(X, 1, 8, True) is not None
    X[::2, 1] = np.nextafter(X[1, 1], np.array(np.inf, dtype))
    assert fit(X, 1, 8, True) is None


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_batch_breaks_ties_between_signs_by_order(dtype, across):
    """Two scaled columns have loadings of equal size, but for rounding."""
    stack = (gaussian(40, 50, 2) @ [[1, -0.6], [0, 1]]).astype(dtype)
    _, components, _, solved = solve_batch(stack, 1, stack.itemsize, scale=True, across=across)
    assert solved.all()
    np.testing.assert_allclose(components[:, 0], [[0.5**0.5, -(0.5**0.5)]] * 40, atol=1e-4)
