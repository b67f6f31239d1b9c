import numpy as np
import pytest
import scipy.sparse as sp

from rgdfast import _core
from rgdfast._operators.factors import indefinite_factor


def grid(*sides):
    """An adjacency matrix: with a diagonal of zeros, no first pivot can stand alone."""
    matrix = sp.csr_array((1, 1))
    for side in sides:
        path = sp.diags_array([1.0, 1], offsets=[-1, 1], shape=(side, side))
        matrix = sp.kronsum(matrix, path, format="csr")
    return matrix


def at_random(size, density):
    rng = np.random.default_rng(size)
    half = sp.random_array((size, size), density=density, rng=rng, data_sampler=rng.standard_normal)
    return half + half.T + sp.diags_array(rng.standard_normal(size) / 100)


def constrained():
    ties = sp.random_array((60, 300), density=0.02, rng=0) + sp.eye_array(60, 300)
    return sp.block_array([[grid(15, 20) + 5 * sp.eye_array(300), ties.T], [ties, None]])


MATRICES = {
    "one entry": lambda: sp.csr_array([[-3.0]]),
    "one pair": lambda: grid(2),
    "path": lambda: grid(50),
    "square": lambda: grid(18, 22),
    "cube": lambda: grid(6, 7, 10) + 1.1 * sp.eye_array(420),
    "components": lambda: sp.block_diag([grid(6, 10), -sp.eye_array(3), grid(20)]),
    "constraints": constrained,
    "sparse at random": lambda: at_random(500, 0.003),
    "full": lambda: at_random(301, 1),
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("is_sparse", [True, False])
def test_the_solves_and_the_inertia(name, is_sparse):
    matrix = sp.csr_array(MATRICES[name]())
    given = (_core.FactorPattern(matrix), matrix) if is_sparse else (None, matrix.toarray())
    factor = _core.IndefiniteFactor(*given, 0.1, np.inf)
    values = np.linalg.eigvalsh(matrix.toarray())
    assert factor.negatives == (values < 0).sum()
    block = np.random.default_rng(0).standard_normal((matrix.shape[0], 7))
    solution = factor.solve(block)
    assert abs(matrix @ solution - block).max() < 1e-12 * abs(values).max() * abs(solution).max()


@pytest.mark.parametrize("is_sparse", [True, False])
def test_a_singular_matrix_has_no_factor(is_sparse):
    matrix = grid(51)
    given = (matrix, _core.FactorPattern(matrix)) if is_sparse else (matrix.toarray(), None)
    assert indefinite_factor(*given) is None


def test_the_leaves_of_a_star_do_not_fill_its_factor():
    size = 20_000
    spokes = sp.coo_array(
        (np.ones(size - 1), (np.zeros(size - 1, int), np.arange(1, size))), (size, size)
    )
    matrix = sp.csr_array(spokes + spokes.T + 1e-7 * sp.eye_array(size))
    factor = indefinite_factor(matrix, _core.FactorPattern(matrix))
    assert factor.entries < 3 * size
    assert factor.negatives == 1
    solution = np.random.default_rng(0).standard_normal((size, 2))
    np.testing.assert_allclose(factor.solve(matrix @ solution), solution, atol=1e-6)


def test_an_entry_outside_the_pattern_is_refused():
    pattern = _core.FactorPattern(sp.eye_array(9, format="csr"))
    with pytest.raises(ValueError, match="does not fit"):
        _core.IndefiniteFactor(pattern, grid(9), 0.1, np.inf)
