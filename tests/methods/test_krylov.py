"""A narrow block of exact steps, among values that are crowded."""

import numpy as np
import pytest
from oracle import with_singular_values

import rgdfast as rf
from rgdfast._methods.lanczos import Lanczos


@pytest.fixture
def widths(monkeypatch):
    """Those of the blocks that were tried."""
    seen, solve = [], Lanczos.solve

    def watched(self, *arguments):
        seen.append(self.width)
        return solve(self, *arguments)

    monkeypatch.setattr(Lanczos, "solve", watched)
    return seen


def assert_finds_the_top(gap):
    values = np.r_[1 - gap * np.arange(7), np.linspace(0.9, 0.1, 300)]
    X = with_singular_values(np.sqrt(values), 700, 400, np.float32)
    model = rf.PCA(10, solver=rf.solvers.Krylov(block_size=4)).fit(X)
    assert model.report_.converged
    np.testing.assert_allclose(model.explained_variance_ * (len(X) - 1), values[:10], rtol=1e-5)


# Some of these go on from a basis that is just full.
@pytest.mark.parametrize("gap", np.linspace(1e-4, 5e-4, 9))
def test_close_values_are_parted_without_a_wider_block(gap, widths):
    assert_finds_the_top(gap)
    assert set(widths) == {4}


def test_copies_get_a_wider_block(widths):
    assert_finds_the_top(0)
    assert max(widths) > 4
