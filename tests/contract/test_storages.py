"""Every storage, dtype, option and route gives the dense float64 answer."""

import numpy as np
import pytest
from oracle import assert_fits, counts, decaying, truth
from storages import FILES, STORAGES

import rgdfast as rf

SOLVERS = ["auto", "exact", "krylov", "davidson"]
SHAPES = {"tall": (1500, 211), "wide": (203, 900)}
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"]
OPTIONS = [
    {},
    {"center": False},
    {"scale": True},
    {"center": False, "scale": True},
    {"whiten": True},
    {"missing": 3},
    {"missing": 3, "scale": True},
    {"missing": 3, "center": False},
]


def assert_scores(model, stored, right):
    scores = np.asarray(model.transform(stored))
    expected = right.standardised @ model.components_.T
    if model.whiten:
        expected /= np.sqrt(np.where(model.explained_variance_, model.explained_variance_, np.inf))
    assert scores.dtype == model.components_.dtype
    slack = 300 * np.finfo(scores.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(scores, expected, rtol=0, atol=slack)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("storage", STORAGES)
def test_storages(storage, shape, solver, tmp_path):
    X = counts(*SHAPES[shape]).astype(np.float32)
    stored = STORAGES[storage](X, tmp_path)
    model = rf.PCA(5, solver=solver).fit(stored)
    assert_scores(model, stored, assert_fits(model, X))


@pytest.mark.parametrize("storage", STORAGES)
def test_least_squares_scores_do_not_shrink(storage, tmp_path):
    """Rows that lie in the components' span have the same scores, whichever values they lack."""
    X = counts(200, 3, 0.8).astype(float) @ counts(3, 40, 0.9)
    model = rf.PCA(3, missing=-1).fit(X)
    gapped = np.where(np.random.default_rng(0).random(X.shape) < 0.4, -1, X)
    scores = model.transform(STORAGES[storage](gapped, tmp_path), least_squares=True)
    np.testing.assert_allclose(scores, model.transform(X), atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize("storage", ["c", "fortran", "strided", "swapped", "csr"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(dtype, storage, solver, tmp_path):
    if (storage, dtype) in {("csr", "f2"), ("swapped", "g")}:
        pytest.skip("no such array")
    X = counts(700, 190).astype(dtype)
    stored = STORAGES[storage](X, tmp_path)
    model = rf.PCA(4, solver=solver).fit(stored)
    assert model.components_.dtype == (
        "f4" if dtype in ["?", "i1", "u1", "i2", "u2", "f2", "f4"] else "f8"
    )
    assert model.explained_variance_.dtype == model.mean_.dtype == model.scale_.dtype == "f8"
    assert_scores(model, stored, assert_fits(model, X))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("storage", "dtype"), [("c", "u1"), ("fortran", "f8"), ("csr", "f4"), ("csc", "i8")]
)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options(options, storage, dtype, shape, solver, weighted, tmp_path):
    X = counts(*SHAPES[shape], density=0.5).astype(dtype)
    weights = np.random.default_rng(0).integers(0, 4, len(X)) if weighted else None
    stored = STORAGES[storage](X, tmp_path)
    model = rf.PCA(3, solver=solver, **options).fit(stored, sample_weight=weights)
    assert_scores(model, stored, assert_fits(model, X, weights))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("storage", FILES)
def test_files(storage, shape, tmp_path):
    """With so little memory that they are read in pieces, and with enough to load them."""
    X = counts(*SHAPES[shape]).astype(np.float64 if storage in ("csv", "mtx") else np.float32)
    stored = FILES[storage](X, tmp_path)
    weights = np.arange(len(X)) % 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
        patch.setattr("rgdfast._runtime.limits.BLOCK_BYTES", 300_000)
        for solver in SOLVERS[1:]:
            model = rf.PCA(5, solver=solver).fit(stored)
            assert_scores(model, stored, assert_fits(model, X))
        model = rf.PCA(3, scale=True, missing=2).fit(stored, sample_weight=weights)
        assert_scores(model, stored, assert_fits(model, X, weights))
    assert_fits(rf.PCA(5).fit(stored), X)


@pytest.mark.parametrize(
    "storage", ["npy shards", "h5ad-csc", "parquet-lists", "dask", "dask-sparse"]
)
def test_every_estimator_takes_every_storage(storage, tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.holding.SMALL_FILES", 0)
    monkeypatch.setattr("rgdfast._runtime.limits.BLOCK_BYTES", 100_000)
    X, Y = np.hsplit(counts(3000, 30, 0.8).astype(float), [22])
    (tmp_path / "y").mkdir()
    store = (FILES | STORAGES)[storage]
    x, y = store(X, tmp_path), store(Y, tmp_path / "y")
    assert_fits(rf.StreamingPCA(3).fit(x), X)
    assert_fits(rf.PCA(2, solver="irsrg").fit(x), X)
    confounds = decaying(3000, 2) + X[:, :2]
    adjusted = [rf.CCA().fit(*views, confounds=confounds) for views in ((x, y), (X, Y))]
    scores = [
        model.transform(view, confounds=confounds)
        for model, view in zip(adjusted, (x, X), strict=True)
    ]
    np.testing.assert_allclose(*scores, atol=1e-6)
    design = {"confounds": confounds, "groups": np.arange(3000) // 3, "permutations": 9}
    tests = [adjusted[1].significance(*views, **design) for views in ((x, y), (X, Y))]
    np.testing.assert_allclose(tests[0][:3], tests[1][:3])
    expected = rf.CCA().fit(X, Y)
    for model in rf.CCA(), rf.CCA(solver="davidson", tol=1e-6), rf.StreamingCCA(2):
        np.testing.assert_allclose(model.fit(x, y).correlations_, expected.correlations_)
        np.testing.assert_allclose(model.transform(x), expected.transform(X), atol=1e-3)
    np.testing.assert_allclose(
        rf.solvers.Krylov().solve(x).values, np.linalg.norm(X, 2) ** 2 / 3000
    )
    for solver in "history", "oja":
        stored, plain = (rf.StreamingPCA(1, solver=solver).fit(data) for data in (x, X))
        np.testing.assert_allclose(stored.components_, plain.components_, atol=0.05)


@pytest.mark.parametrize("storage", [*STORAGES, *FILES])
def test_transforms(storage, tmp_path):
    X = counts(400, 40, density=2).astype(np.float64)
    options = {"normalize": 50, "log1p": True, "features": slice(30), "scale": True, "clip": 2}
    model = rf.PCA(3, **options).fit((STORAGES | FILES)[storage](X, tmp_path))
    logs = np.log1p(50 * X / X.sum(axis=1, keepdims=True).clip(1))[:, :30]
    clipped = ((logs - logs.mean(axis=0)) / logs.std(axis=0, ddof=1)).clip(-2, 2)
    expected = np.linalg.eigvalsh(np.cov(clipped.T))[:-4:-1]
    np.testing.assert_allclose(model.explained_variance_, expected, rtol=model.report_.tol)


@pytest.mark.parametrize("storage", ["npy shards", "h5ad-csc", "csv", "polars", "csr", "dask"])
def test_every_storage_gives_a_folder_of_narrow_scores(storage, tmp_path):
    X = counts(300, 20, 0.8).astype(float)
    stored = (FILES | STORAGES)[storage](X, tmp_path)
    model = rf.PCA(3).fit(stored)
    out = model.transform(stored, f"{tmp_path}/out/", carry=[], dtype="float16")
    scores = rf.PCA().fit(out + "*.parquet")
    assert scores.n_samples_ == len(X)
    np.testing.assert_allclose(scores.explained_variance_, model.explained_variance_, rtol=2e-3)


def random_case(seed):
    rng = np.random.default_rng(seed)
    n, d = np.exp(rng.uniform(np.log([2, 1]), np.log([4000, 700]))).astype(int)
    if rng.random() < 0.3:
        X = counts(n, d, rng.choice([0.02, 0.3, 5]), seed).astype(rng.choice(DTYPES[:9]))
    else:
        X = decaying(n, d, rng.choice([0, 0.25, 1, 3]), seed=seed)
        X *= 10 ** rng.uniform(-2, 2, d) if rng.random() < 0.3 else 1
        X += rng.choice([0, 1, 100]) * rng.standard_normal(d)
        X = (X * 10.0 ** rng.choice([0, 0, -20, 15])).astype(rng.choice(["f4", "f8"]))
    options = {
        "n_components": int(np.exp(rng.uniform(0, np.log(min(n, d) + 1)))),
        "center": rng.random() < 0.8,
        "scale": rng.random() < 0.3,
        "solver": [*SOLVERS, rf.solvers.Davidson(16)][rng.integers(5)],
    }
    return X, str(rng.choice(["c", "fortran", "strided", "reversed", "csr", "csc"])), options


@pytest.mark.parametrize("seed", range(400))
def test_random_cases(seed, tmp_path):
    X, storage, options = random_case(seed)
    assert_fits(rf.PCA(**options).fit(STORAGES[storage](X, tmp_path)), X)


@pytest.mark.parametrize("storage", ["c", "fortran", "strided", "csr", "csc"])
@pytest.mark.parametrize(
    ("options", "places"),
    [
        ({"which": "both"}, [-1, 0]),
        ({"sigma": 0}, [0, 1]),
        ({"which": "smallest", "preconditioner": np.eye(60)}, [0, 1]),
    ],
)
def test_eigh_options(options, places, storage, tmp_path):
    A = np.cov(decaying(200, 60).T.astype(float))
    values = rf.eigh(STORAGES[storage](A, tmp_path), 2, **options).values
    np.testing.assert_allclose(values, np.linalg.eigvalsh(A)[places], rtol=1e-8)


@pytest.mark.parametrize("storage", ["c", "fortran", "strided", "swapped", "pandas", "polars"])
@pytest.mark.parametrize("window", [30, None])
def test_rolling_options(window, storage, tmp_path):
    X = decaying(50, 6)
    X[:45, 0] = X[40, 3] = np.nan
    options = {"min_periods": 10, "halflife": 20, "scores": True, "align": False}
    rolled = rf.rolling_pca(STORAGES[storage](X, tmp_path), window, 2, **options)
    rows = X[-(window or len(X)) :, 1:]
    right = truth(rows, missing=np.nan, weights=0.5 ** (np.arange(len(rows))[::-1] / 20))
    np.testing.assert_allclose(rolled.explained_variance[-1], right.variances[:2], rtol=1e-8)
    scores = right.standardised[-1] @ rolled.components[-1, :, 1:].T
    np.testing.assert_allclose(rolled.scores[-1], scores, atol=1e-8)


@pytest.mark.parametrize("storage", ["c", "fortran", "strided", "swapped", "pandas", "csr"])
def test_batch_options(storage, tmp_path):
    problems = [counts(40, 6, 2, seed).astype(float) for seed in range(3)]
    stored = [STORAGES[storage](X, tmp_path) for X in problems]
    result = rf.batch_pca(stored, 2, missing=3, scores=True)
    for index, X in enumerate(problems):
        right = truth(X, missing=3)
        np.testing.assert_allclose(result.explained_variance[index], right.variances[:2], rtol=1e-8)
        scores = right.standardised @ result.components[index].T
        np.testing.assert_allclose(result.scores[index], scores, atol=1e-8)
