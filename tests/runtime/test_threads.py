"""No number of threads or processors changes a bit, and fits share the pool safely."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from genotypes import genotypes, write_bed
from oracle import counts, decaying
from runtime import many_forks

import rgdfast as rf
from rgdfast._problems.pca import plan
from rgdfast._problems.pca.routes import NoisyKrylov
from rgdfast._runtime.tasks import SumTree

THREADS = 2, 3, 7, 64


def shards(folder):
    for number, X in enumerate(np.split(decaying(24_000, 400, dtype="f4"), 4)):
        np.save(folder / f"{number}.npy", X)
    return str(folder / "*.npy")


FITS = {  # the data, and the options
    "tall": (lambda _: decaying(40_000, 300, dtype="f4"), {}),
    "large": (lambda _: decaying(3000, 1500, dtype="f4"), {"solver": "krylov"}),
    "wide": (lambda _: decaying(300, 6000), {"scale": True}),
    "sparse": (lambda _: sp.csr_array(counts(12_000, 500).astype("f4") / 3), {"solver": "krylov"}),
    "calls": (
        lambda folder: write_bed(folder / "g.bed", genotypes(1200, 3000, 0.01)),
        {"scale": "binomial"},
    ),
    "shards on disk": (shards, {"memory": "60MB"}),
}


def assert_same_bits(X, options):
    def fitted(threads):
        model = rf.PCA(6, n_threads=threads, **options)
        return model.fit_transform(X), model.components_, model.explained_variance_, model.mean_

    alone = fitted(1)
    for threads in THREADS:
        for own, expected in zip(fitted(threads), alone, strict=True):
            np.testing.assert_array_equal(own, expected)


@pytest.mark.parametrize("kind", FITS)
def test_the_same_bits_on_any_threads(kind, tmp_path):
    make, options = FITS[kind]
    assert_same_bits(make(tmp_path), options)


@pytest.mark.parametrize("kind", ["large", "calls"])
def test_noisy_steps_have_the_same_bits_on_any_threads(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "plan", lambda *_: [NoisyKrylov()])
    make, options = FITS[kind]
    assert_same_bits(make(tmp_path), options | {"solver": "auto"})


@pytest.mark.parametrize("parts", [2, 5, 16, 37])
def test_a_tree_of_sums_has_the_same_bits_in_any_order(parts):
    rng = np.random.default_rng(0)
    terms = rng.standard_normal((parts, 500)) * np.geomspace(1, 1e8, parts)[:, None]

    def summed(order):
        tree = SumTree(None, parts)
        for part in order:
            tree.add(int(part), [terms[part].copy()])
        return tree.total[0]

    in_order = summed(range(parts))
    np.testing.assert_allclose(in_order, terms.sum(axis=0), atol=1e-6)
    for _ in range(5):
        np.testing.assert_array_equal(summed(rng.permutation(parts)), in_order)


def test_more_fits_at_once_than_the_pool_has_places_for():
    X = decaying(6000, 300, dtype="f4")

    def fitted(threads):
        return rf.PCA(5, solver="krylov", n_threads=threads).fit(X).components_

    with ThreadPoolExecutor(20) as pool:
        fits = list(pool.map(fitted, [2, 3, 8, 1] * 10))
    np.testing.assert_array_equal(fits, [fitted(1)] * 40)


EVERY_ROUTE = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import hashlib, numpy as np, rgdfast as rf
rng = np.random.default_rng(0)
X = rng.standard_normal((1500, 260))
dated, gapped = X.copy(), np.where(rng.random(X.shape) < 0.1, np.nan, X)
dated[:, 0] = 1.7e18 + np.arange(len(X)) * 3.6e12
for array in (
    rf.PCA(20).fit(dated).components_,
    rf.PCA(100, missing=np.nan).fit(gapped).transform(gapped[:20], least_squares=True),
    rf.StreamingPCA(60, solver="history", scale=True).fit(X).components_,
    rf.CCA(3).fit(X[:, :150], X[:, 150:250], confounds=X[:, 250:]).x_weights_,
    rf.eigh(X[:260] + X[:260].T, 3, sigma=0.5).vectors,
):
    print(hashlib.sha256(np.ascontiguousarray(array)).hexdigest())
"""


@pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="needs two processors to choose from",
)
def test_nothing_goes_through_numpys_threaded_blas():
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    one, two = (
        subprocess.check_output([sys.executable, "-c", EVERY_ROUTE, count], env=environment).split()
        for count in "12"
    )
    assert one == two


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_children_forked_beside_running_fits_can_fit():
    assert many_forks.failures(45) == 0
