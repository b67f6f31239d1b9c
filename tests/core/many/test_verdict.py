"""The compiled loops judge as the other routes do."""

import numpy as np
import pytest

from rgdfast import _core, _rounding
from rgdfast._methods.verdict import Estimate


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize(
    ("value", "error", "rounding", "right"),
    [(2, 1e-4, 0, 0.5), (-2, 6e-4, 1e-4, 2), (0, 0, 0, 0), (1, np.nan, 0, np.nan)],
)
def test_the_rule_is_the_same_in_both_languages(value, error, rounding, right, count):
    found = Estimate(np.full(count, value), np.eye(count), np.full(count, error), rounding)
    both = [found.excess(1e-4), _core.excess(value, error, rounding, 1e-4)]
    np.testing.assert_allclose(both, right, rtol=1e-14)


@pytest.mark.parametrize("name", ["PRODUCT_ROUNDINGS", "EIGENSOLVER_ROUNDINGS"])
def test_the_allowances_are_the_same(name):
    assert getattr(_rounding, name) == getattr(_core, name)
