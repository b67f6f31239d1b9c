"""An explicit matrix's top pairs are the same by one vector as by a decomposition."""

import numpy as np
import pytest

from rgdfast import _core
from rgdfast._checks import FLOAT64
from rgdfast._methods.driver import Run
from rgdfast._methods.krylov import leading_pairs
from rgdfast._runtime.context import Context

SIZE = 301
SPECTRA = {
    "decaying": 1 / np.arange(1, SIZE + 1),
    "repeated": np.r_[2, 2, 2, 1 / np.arange(1, SIZE - 2)],
    "nearly repeated": np.r_[2 + 1e-9, 2, 1 / np.arange(1, SIZE - 1)],
    "flat": np.linspace(2, 1, SIZE),
    "of low rank": np.r_[3, 2, np.zeros(SIZE - 2)],
}


def with_spectrum(values):
    Q = np.linalg.qr(np.random.default_rng(0).standard_normal((SIZE, SIZE)))[0]
    return (Q * values) @ Q.T


@pytest.mark.parametrize("kind", SPECTRA)
def test_the_top_values_are_found_with_all_their_copies(kind):
    matrix = with_spectrum(SPECTRA[kind])
    found = leading_pairs(matrix, 3, 3, Run(Context(), FLOAT64), 1e-8)
    np.testing.assert_allclose(found.values, SPECTRA[kind][:3], atol=1e-8)
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * found.values, atol=3e-8)


@pytest.mark.parametrize(("kind", "answers"), [("decaying", True), ("repeated", False)])
def test_one_vector_gives_way_where_a_value_repeats(kind, answers):
    randoms = np.random.default_rng(0).standard_normal((2, SIZE))
    pairs = _core.top_pairs_by_one_vector(with_spectrum(SPECTRA[kind]), 2, randoms, 1e-8, 100)
    assert (pairs is not None) == answers
