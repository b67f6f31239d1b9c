import numpy as np
import pytest
import scipy.sparse as sp

from rgdfast import _core


def grid(*sides):
    matrix = sp.csr_array((1, 1))
    for side in sides:
        path = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
        matrix = sp.kronsum(matrix, path, format="csr")
    return matrix


def dominant(edges):
    edges = sp.csr_array(edges + edges.T)
    return sp.csr_array(edges + sp.diags_array(abs(edges).sum(axis=1) + 1))


MATRICES = {
    "one entry": lambda: sp.csr_array([[3.0]]),
    "diagonal": lambda: sp.eye_array(7, format="csr"),
    "path": lambda: grid(50),
    "cube": lambda: grid(9, 10, 11),
    "components": lambda: sp.block_diag([grid(6, 7), sp.eye_array(3), grid(20)], format="csr"),
    "full": lambda: dominant(np.random.default_rng(0).random((130, 130))),
    "hub": lambda: dominant(grid(20, 20) + sp.csr_array(np.eye(400)[:, [0] * 400])),
    "sparse at random": lambda: dominant(sp.random_array((900, 900), density=0.002, rng=0)),
    "denser at random": lambda: dominant(sp.random_array((500, 500), density=0.03, rng=1)),
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("width", [1, 4, 7])
def test_the_root_and_the_solves(name, width):
    matrix = MATRICES[name]()
    factor = _core.SparseCholesky(_core.FactorPattern(matrix), matrix)
    R = sp.csc_array(factor.root(), shape=matrix.shape)
    assert factor.least_pivot > 0
    assert abs(R @ R.T - matrix).max() < 1e-13 * matrix.max()
    block = np.random.default_rng(0).standard_normal((matrix.shape[0], width))
    np.testing.assert_allclose(matrix @ factor.solve(block), block, atol=1e-11)
    np.testing.assert_allclose(R @ factor.solve(block, backward=False), block, atol=1e-11)
    np.testing.assert_allclose(R.T @ factor.solve(block, forward=False), block, atol=1e-11)


@pytest.mark.parametrize("sides", [(30,), (12, 12, 12)])
def test_definiteness_is_decided_at_the_least_eigenvalue(sides):
    matrix = grid(*sides)
    least = sum(4 * np.sin(np.pi / 2 / (side + 1)) ** 2 for side in sides)
    pattern, identity = _core.FactorPattern(matrix), sp.eye_array(matrix.shape[0])
    assert _core.SparseCholesky(pattern, matrix - 0.999 * least * identity).least_pivot > 0
    assert _core.SparseCholesky(pattern, matrix - 1.001 * least * identity).least_pivot == 0


def test_the_order_keeps_the_factor_sparse():
    order = np.random.default_rng(0).permutation(10_000)
    # Nested dissection needs about 31 / 8 n log2(n) entries, and a band needs 100 n.
    assert _core.FactorPattern(grid(100, 100)[order][:, order]).entries < 40 * 10_000


def test_an_entry_outside_the_pattern_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        _core.SparseCholesky(_core.FactorPattern(sp.eye_array(9, format="csr")), grid(9))


def test_the_survey():
    assert _core.survey_graph(grid(40)) == (40, 1, 1)
    depth, breadth, components = _core.survey_graph(
        sp.block_diag([grid(30, 30), sp.eye_array(2)], format="csr")
    )
    assert (depth, components) == (59, 3)
    assert 15 < breadth < 30
