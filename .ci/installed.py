"""Checks an installed wheel, away from the checkout."""

import sys
from pathlib import Path

import numpy as np

import rgdfast as rf

package = Path(rf.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "_core" / "OPENBLAS_LICENSE.txt").exists()
rf.show_config()

X = np.random.default_rng(0).standard_normal((20_000, 300)) / np.arange(1, 301)
expected = np.linalg.eigvalsh(np.cov(X.T))[:-6:-1]
for solver in "exact", "krylov", "davidson":
    np.testing.assert_allclose(rf.PCA(5, solver=solver).fit(X).explained_variance_, expected, 1e-8)
print("The wheel works.")
