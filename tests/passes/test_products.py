import numpy as np
import pytest
import scipy.sparse as sp
from oracle import gaussian

from rgdfast._checks import FLOAT64
from rgdfast._data.views import table_of
from rgdfast._passes import products
from rgdfast._passes.loader import LowRank
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._runtime.context import Context


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array, sp.csc_array])
def test_an_offset_of_low_rank_comes_off_every_product(store):
    X, left, right = gaussian(300, 20), gaussian(300, 3, seed=1), gaussian(20, 3, seed=2)
    centre, factor, W, T = np.arange(20.0), np.arange(1.0, 21), X[:20, :5], X[:, :5]
    steps = Preprocess(rest=centre, factor=factor, explained=LowRank(left, right))
    Z = (X - centre - left @ right.T) * factor
    given, rest = (table_of(store(X)), steps.recipe(FLOAT64)), (steps.offset, Context())
    np.testing.assert_allclose(products.times(*given, W, *rest), Z @ W)
    np.testing.assert_allclose(products.transposed_times(*given, T, *rest), Z.T @ T)
    normal = products.normal_times(*given, W, steps.offset, 1.0, Context())
    np.testing.assert_allclose(normal, Z.T @ Z @ W)
    np.testing.assert_allclose(steps.dense(X[100:], 100), Z[100:])
