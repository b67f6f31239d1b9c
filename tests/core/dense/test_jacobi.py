import numpy as np
import pytest
from scipy.linalg.lapack import dgejsv

from rgdfast import _core

SHAPES = [(1, 1), (5, 1), (1, 5), (40, 33), (33, 70), (200, 65)]


def graded(shape):
    rng = np.random.default_rng(0)
    return rng.standard_normal(shape) * 10 ** rng.uniform(-40, 40, shape[1])


@pytest.mark.parametrize("shape", SHAPES)
def test_factors_keep_each_column(shape):
    matrix = graded(shape)
    lengths = np.linalg.norm(matrix, axis=0)
    pivoted, order = _core.pivoted_factor(matrix)
    assert (np.diff(abs(pivoted.diagonal())) <= 0).all()
    for R, columns in (_core.triangular_factor(matrix), slice(None)), (pivoted, order):
        assert len(R) == min(shape)
        assert not np.tril(R, -1).any()
        R, units = R / lengths[columns], (matrix / lengths)[:, columns]
        np.testing.assert_allclose(R.T @ R, units.T @ units, atol=1e-14)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_graded", [False, True])
def test_every_singular_value_has_all_of_its_digits(shape, is_graded):
    matrix = graded(shape) if is_graded else np.random.default_rng(0).standard_normal(shape)
    values, _, _, work, *_ = dgejsv(matrix if shape[0] > shape[1] else matrix.T, 2, 3, 3, 0)
    rows = np.ascontiguousarray(_core.pivoted_factor(matrix)[0])
    on_threads = rows.copy()
    _core.orthogonalise_rows(rows, 1)
    _core.orthogonalise_rows(on_threads, 3)
    np.testing.assert_array_equal(rows, on_threads)
    lengths = np.linalg.norm(rows, axis=1)
    np.testing.assert_allclose(np.sort(lengths)[::-1], values * work[0] / work[1], rtol=1e-12)
    rows /= lengths[:, None]
    np.testing.assert_allclose(rows @ rows.T, np.eye(len(rows)), atol=1e-14)
