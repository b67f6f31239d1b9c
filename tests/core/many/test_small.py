"""The small-array kernels answer only where the general route would give the same."""

import numpy as np
import pytest
from oracle import gaussian

from rgdfast import _core

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def fit_alone(X, k, itemsize, scale):
    found = _core.small_pca(X, k, itemsize, scale, 1e-4)
    return found and (found.shares * found.total, found.components, found.mean)


def fit_in_a_batch(X, k, itemsize, scale):
    """Beside another problem, whose constant columns differ."""
    size = X.shape[1]
    components, variances, solved = np.empty((2, k, size)), np.empty((2, k)), np.zeros(2, bool)
    means, scales = np.empty((2, 2, size))
    outputs = components, variances, np.empty(2), means, scales, solved
    solver = _core.SmallProblems(_core.Answers(*outputs, 0), itemsize, True, scale, 1e-4, True)
    solver.solve(_core.Problems([X, np.roll(X, 1, axis=1)], size), 0, 2)
    return (variances[0], components[0], means[0]) if solved[0] else None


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


@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize("fault", ["repeated", "constant"])
def test_views_without_full_rank_are_declined(fault, ridge):
    X = gaussian(200, 7) @ gaussian(7, 7, seed=1)
    assert _core.small_canonical(X, 4, 2, 8, True, (ridge, ridge), 1e-8) is not None
    X[:, 1] = X[:, 0] if fault == "repeated" else 1e20
    assert _core.small_canonical(X, 4, 2, 8, True, (ridge, ridge), 1e-8) is None
