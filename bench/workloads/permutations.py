"""CCA's permutation test, from the two views to the p-values."""

import importlib.util
from functools import partial

import numpy as np

import rgdfast as rf

from ..race import Race
from ..tracked.cca import linked_views


def by_cca_zoo(X, Y, k, permutations, jobs):
    from cca_zoo.linear import CCA
    from cca_zoo.model_selection import permutation_test_significance

    tests = permutation_test_significance(CCA(k), [X, Y], permutations, 0, jobs)
    return tests.correlations, tests.p_values


def by_rgdfast(X, Y, k, permutations, groups):
    tests = rf.CCA(k).fit(X, Y).significance(X, Y, permutations=permutations, groups=groups)
    return tests.correlations, tests.p_values


def by_numpy(X, Y, k, permutations, group_size):
    """Whitens once, and exchanges whole groups of neighbouring rows."""
    first, second = (np.linalg.qr(view - view.mean(axis=0))[0] for view in (X, Y))
    rng, groups = np.random.default_rng(0), np.arange(len(X)).reshape(-1, group_size)
    orders = [groups, *(rng.permutation(groups) for _ in range(permutations))]
    found = np.array([np.linalg.svdvals(first[order.ravel()].T @ second)[:k] for order in orders])
    return found[0], (found >= found[0]).mean(axis=0)


def permutation_test(rows=1000, dx=100, dy=50, k=5, permutations=999, group_size=None):
    """cca-zoo refits for each permutation, and also gives p-values for the loadings."""
    X, Y = linked_views(rows, dx, dy)
    first, second = (np.linalg.qr(view - view.mean(axis=0))[0] for view in (X, Y))
    right = np.linalg.svd(first.T @ second, compute_uv=False)[:k]

    def error(answer):
        correlations, p_values = answer
        return max(
            abs(correlations - right).max(), abs(p_values[:2] - 1 / (permutations + 1)).max()
        )

    rivals = {
        "cca-zoo": partial(by_cca_zoo, X, Y, k, permutations, None),
        "cca-zoo on all cores": partial(by_cca_zoo, X, Y, k, permutations, -1),
    }
    groups = group_size and np.arange(rows) // group_size
    if group_size:  # which cca-zoo does not take
        rivals = {"NumPy loop": partial(by_numpy, X, Y, k, permutations, group_size)}
    return Race(partial(by_rgdfast, X, Y, k, permutations, groups), rivals, error, 1e-6)


WORKLOADS = {}
if importlib.util.find_spec("cca_zoo"):
    WORKLOADS["CCA: 999 permutations, 1k x (100 + 50), k=5"] = (5, permutation_test)
