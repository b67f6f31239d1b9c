"""Checks an installed wheel, away from the checkout."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

import rgdfast as rf

package = Path(rf.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "_core" / "OPENBLAS_LICENSE.txt").exists()
assert (package / "py.typed").exists()
rf.show_config()

X = np.random.default_rng(0).standard_normal((20_000, 300)) / np.arange(1, 301)
expected = np.linalg.eigvalsh(np.cov(X.T))[:-6:-1]
for solver in "exact", "krylov", "davidson":
    np.testing.assert_allclose(rf.PCA(5, solver=solver).fit(X).explained_variance_, expected, 1e-8)

command = Path(sysconfig.get_path("scripts"), "rgdfast")
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for number, rows in enumerate(np.split(X, 4)):
        np.save(folder / f"{number}.npy", rows)
    for line in "pca *.npy -k 5 -o model.npz", "batch *.npy -k 5 --threads 2 --out-dir out/":
        subprocess.run([command, *line.split()], cwd=folder, check=True)
    np.testing.assert_allclose(rf.load(folder / "model.npz").explained_variance_, expected, 1e-8)
    assert len(list(folder.glob("out/*.npz"))) == 4
print("The wheel works.")
