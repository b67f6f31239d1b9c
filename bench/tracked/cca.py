"""Canonical correlations and their tests."""

import numpy as np

import rgdfast as rf

from . import synthetic


def linked_views(rows, dx, dy):
    """They share two factors, so that no permutation should reach the first two pairs."""
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((rows, 2))
    return [shared @ rng.standard_normal((2, d)) + rng.standard_normal((rows, d)) for d in (dx, dy)]


class AdjustedPairs:
    def setup(self):
        self.views = linked_views(2000, 100, 50)
        self.confounds = synthetic.decaying(2000, 10)
        self.model = rf.CCA(5).fit(*self.views, confounds=self.confounds)

    def time_confounds(self):
        rf.CCA(5).fit(*self.views, confounds=self.confounds)

    def time_permutations(self):
        self.model.significance(*self.views, confounds=self.confounds, permutations=199)

    def time_permutations_of_groups(self):
        design = {"confounds": self.confounds, "groups": np.arange(2000) // 2, "permutations": 49}
        self.model.significance(*self.views, **design)


VIEWS = {  # rows, the columns of each view, and their dtype
    "even": (70_000, 392, 392, np.float32),
    "uneven": (120_000, 300, 468, np.float32),
    "narrow": (30_000, 200, 200, np.float32),
    "float64": (30_000, 200, 200, np.float64),
    "small": (2_000, 20, 10, np.float64),
}


class Pairs:
    """A route that forms a matrix and then discards it shows as a pass more, on any machine."""

    params = (list(VIEWS),)
    param_names = ("views",)

    def setup(self, views):
        rows, x_columns, y_columns, dtype = VIEWS[views]
        joined = synthetic.decaying(rows, x_columns + y_columns, dtype=dtype)
        self.views = [view.copy() for view in np.hsplit(joined, [x_columns])]

    def time_fit(self, views):
        rf.CCA(4).fit(*self.views)

    def track_passes(self, views):
        return rf.CCA(4).fit(*self.views).report_.passes
