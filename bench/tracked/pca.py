"""PCA and svd of data in memory."""

import numpy as np

import rgdfast as rf

from . import synthetic

CASES = {
    "tall": lambda: synthetic.decaying(60_000, 768),
    "tall float64": lambda: synthetic.decaying(30_000, 768, dtype=np.float64),
    "tall Fortran": lambda: np.asfortranarray(synthetic.decaying(60_000, 768)),
    "narrow": lambda: synthetic.decaying(1_000_000, 64),
    "uint8": lambda: (128 + 200 * synthetic.decaying(60_000, 768)).clip(0, 255).astype(np.uint8),
    "large": lambda: synthetic.decaying(8_000, 4_000),
    "flat": lambda: synthetic.spiked(8_000, 4_000),
    "wide": lambda: synthetic.decaying(1_000, 40_000),
    "sparse": lambda: synthetic.cells(12_000, 4_000),
}


class Fit:
    params = (list(CASES), [10, 50])
    param_names = ("data", "k")

    def setup(self, case, k):
        self.X = CASES[case]()

    def time_fit(self, case, k):
        rf.PCA(k).fit(self.X)

    def peakmem_fit(self, case, k):
        rf.PCA(k).fit(self.X)


class Transform:
    params = (1, 100, 50_000)
    param_names = ("rows",)

    def setup(self, rows):
        X = synthetic.decaying(50_000, 784)
        self.model, self.X = rf.PCA(50).fit(X), X[:rows]

    def time_transform(self, rows):
        self.model.transform(self.X)


class Overheads:
    def setup(self):
        self.X = synthetic.decaying(150, 4, dtype=np.float64)

    def time_small_fit(self):
        rf.PCA(2).fit(self.X)

    def timeraw_import(self):
        return "from rgdfast import PCA", "import numpy"


class SVD:
    params = ([(300, 300, 2), (2000, 1500, 32)],)
    param_names = ("rows, columns and k",)

    def setup(self, sizes):
        self.A = synthetic.decaying(*sizes[:2])

    def time_svd(self, sizes):
        rf.svd(self.A, sizes[2])


class ManyComponents:
    params = ([None, 0.9, 200],)
    param_names = ("n_components",)

    def setup(self, n_components):
        self.X = synthetic.decaying(6000, 1500, 0.3)

    def time_fit(self, n_components):
        rf.PCA(n_components).fit(self.X)


class Private:
    def setup(self):
        self.X = synthetic.decaying(250_000, 64)

    def time_private(self):
        rf.PrivatePCA(5, epsilon=1, delta=1e-6, row_norm=4).fit(self.X)
