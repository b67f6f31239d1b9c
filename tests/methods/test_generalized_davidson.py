"""Davidson's method returns its last pairs when it stalls."""

import numpy as np
import pytest

from rgdfast._checks import FLOAT64
from rgdfast._methods import generalized_davidson
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import is_converged
from rgdfast._operators.pencil import Pencil
from rgdfast._runtime.context import Context


class Stalling(Pencil):
    """A diagonal pencil whose preconditioner never points along the first four axes."""

    def __init__(self, size):
        self.size, self.context, self.units = size, Context(), np.ones(size)
        self.A, self.B = np.linspace(1, 0, size)[:, None], np.linspace(1, 2, size)[:, None]
        self.A[:2, 0] = 10, 9
        self.rng = np.random.default_rng(1)

    def apply(self, block):
        return self.A * block, self.B * block

    def precondition(self, residuals):
        block = self.rng.standard_normal(residuals.shape)
        block[:4] = 0
        return block


@pytest.mark.parametrize("extra", range(generalized_davidson.BLOCKS))
def test_a_stall_at_any_step_between_restarts(extra, monkeypatch):
    monkeypatch.setattr(generalized_davidson, "STALLED_STEPS", 10 + extra)
    pencil = Stalling(200)
    run = Run(pencil.context, FLOAT64)
    start = np.eye(200, 2) + np.eye(200, 2, -2)  # its residuals lie along those axes
    found = generalized_davidson.solve_pencil(pencil, 2, run, start)
    assert not is_converged(found, run.tol)
    images, own = pencil.apply(found.vectors)
    np.testing.assert_allclose(found.vectors.T @ own, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(found.vectors.T @ images, np.diag(found.values), atol=1e-12)
