import pickle

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from dp_accounting import dp_event, gaussian_mechanism, pld
from genotypes import write_bed
from oracle import counts, decaying, gaussian, truth
from scipy import stats
from storages import FILES

import rgdfast as rf
from rgdfast._problems import private as mechanisms

each_mechanism = pytest.mark.parametrize("mechanism", ["covariance", "rgd"])


def private(k=2, **options):
    return rf.PrivatePCA(
        k, **{"epsilon": 1, "delta": 1e-5, "row_norm": 1, "random_state": 0} | options
    )


@pytest.mark.parametrize(
    ("epsilon", "delta", "published"),
    [
        (1, 1e-5, 3.7306),
        (0.1, 1e-5, 30.7496),
        (4, 1e-6, 1.1935),
        (0.01, 1e-12, None),
        (30, 0.1, None),
    ],
)
def test_calibration(epsilon, delta, published):
    sigma = mechanisms.noise_multiplier(epsilon, delta)
    assert sigma == pytest.approx(gaussian_mechanism.get_sigma_gaussian(epsilon, delta), rel=1e-8)
    assert published is None or sigma == pytest.approx(published, abs=5e-5)


@each_mechanism
@pytest.mark.parametrize("center", [False, True])
def test_an_independent_accountant_adds_up_the_releases(center, mechanism):
    accountant = pld.PLDAccountant()
    for release in (
        private(center=center, mechanism=mechanism).fit(gaussian(9, 4)).privacy_.releases
    ):
        accountant.compose(dp_event.GaussianDpEvent(release.sigma / release.sensitivity))
    assert accountant.get_epsilon(1e-5) == pytest.approx(1, abs=1e-3)


@pytest.fixture
def releases(monkeypatch):
    """Each release's exact and noisy values. Setting `replay` pins the noisy ones."""

    class Log(list):
        replay = None

    log, release = Log(), mechanisms.Budget.release

    def recorded(self, name, kind, share, exact):
        noisy = release(self, name, kind, share, exact)
        noisy = noisy if log.replay is None else next(log.replay)
        log.append((np.array(exact), noisy.copy(), self.releases[-1]))
        return noisy

    monkeypatch.setattr(mechanisms.Budget, "release", recorded)
    return log


@pytest.mark.usefixtures("each_instruction_set")
@each_mechanism
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (np.nan, "f4"),
        (-np.inf, "f8"),
        (1e25, "f4"),
        (3e38, "f4"),
        (1e140, "f8"),
        (1e300, "f8"),
        (-5, "i1"),
    ],
)
def test_no_row_moves_anything_beyond_the_bound(value, dtype, store, mechanism, releases):
    X = (3 * gaussian(300, 70)).astype(dtype)
    first = private(mechanism=mechanism).fit(store(X))
    before, X[7] = list(releases), 0
    X[7, ::2] = value
    releases.clear()
    releases.replay = (noisy.copy() for _, noisy, _ in before)
    second = private(mechanism=mechanism).fit(store(X))
    for (old, _, release), (new, _, _) in zip(before, releases, strict=True):
        assert np.linalg.norm(new - old) <= release.sensitivity
    # Given the same releases, nothing else in the model can tell the two data sets apart.
    assert pickle.dumps(first) == pickle.dumps(second)


@each_mechanism
def test_long_sparse_float32_sums_keep_the_bound(mechanism, releases):
    """A third of the rows share a column, so that its sum is long."""
    n, d = 600_000, 3000
    columns = 1 + np.arange(n) % (d - 1)
    columns[1::3] = 0

    def fit(first):
        columns[0] = first
        X = sp.csr_array((np.full(n, 0.7, "f4"), columns, np.arange(n + 1)), (n, d))
        private(mechanism=mechanism, row_norm=1).fit(X[:, : 50 if mechanism == "covariance" else d])

    fit(1)
    before = list(releases)
    releases.clear()
    releases.replay = (noisy.copy() for _, noisy, _ in before)
    fit(0)
    for (old, _, release), (new, _, _) in zip(before, releases, strict=True):
        # Each row has length 0.7.
        assert np.linalg.norm(new - old) <= 0.7001 * release.sensitivity


def audited_epsilon(mechanism, store, runs=1500):
    """A 99% lower bound, from telling two worst-case neighbours apart by the fitted attributes."""
    X, statistics = np.tile([[1.0, 0], [-1, 0]], (500, 1)), []
    for neighbour, row in enumerate([[1e9, 0], [0, 1e9]]):
        X[0], found = row, []
        stored = store(X)
        for seed in range(runs):
            model = private(
                center=False, mechanism=mechanism, random_state=2 * seed + neighbour
            ).fit(stored)
            found.append(model.singular_values_[0] ** 2)
        statistics.append(np.array(found))
    threshold = 999.5 + statistics[0].std()
    hits, false_alarms = ((found > threshold).sum() for found in statistics)
    least = stats.beta.ppf(0.005, hits, runs - hits + 1)
    most = stats.beta.ppf(0.995, false_alarms + 1, runs - false_alarms)
    return np.log((least - 1e-5) / most)


@each_mechanism
@pytest.mark.parametrize("store", [np.asarray, lambda X: sp.csr_array(X.astype("f4"))])
def test_an_audit_passes_and_fails_with_a_tenth_of_the_noise(store, mechanism, monkeypatch):
    assert audited_epsilon(mechanism, store) <= 1
    tenth = mechanisms.noise_multiplier(1, 1e-5) / 10
    monkeypatch.setattr("rgdfast._api.private_pca.noise_multiplier", lambda *_: tenth)
    assert audited_epsilon(mechanism, store) > 1


def test_the_noise_has_the_stated_size(releases):
    private(mechanism="rgd").fit(gaussian(50, 3000))
    for exact, noisy, release in releases[1:]:
        assert (noisy - exact).std() == pytest.approx(release.sigma, rel=0.05)


@each_mechanism
@pytest.mark.parametrize("storage", ["array", "csr", "dask", "npy shards", "npz-csc"])
def test_it_is_pca_of_the_clipped_rows(storage, mechanism, tmp_path):
    X = counts(20_000, 40, 1).astype("f4")
    stores = {
        "array": lambda X, _: X,
        "csr": lambda X, _: sp.csr_array(X),
        "dask": lambda X, _: da.from_array(X, (3000, 25)),
    }
    model = private(epsilon=1e4, row_norm=8, mechanism=mechanism).fit(
        (stores | FILES)[storage](X, tmp_path)
    )
    right = truth(X * (8 / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 8)))
    np.testing.assert_allclose(model.explained_variance_, right.variances[:2], rtol=2e-3)
    np.testing.assert_allclose(
        model.explained_variance_ratio_, right.variances[:2] / right.variances.sum(), rtol=2e-3
    )
    np.testing.assert_allclose(model.mean_, right.mean, atol=1e-3)


def test_the_seed_is_fresh_by_default_and_never_kept(tmp_path):
    X = decaying(50, 3)
    first, second = (private(random_state=None).fit(X).mean_ for _ in range(2))
    assert (first != second).all()
    model = private(random_state=987654321).fit(X)
    model.save(tmp_path / "model.npz")
    assert b"987654321" not in (tmp_path / "model.npz").read_bytes()
    assert pickle.loads(pickle.dumps(model)).random_state is None


def test_auto_and_refusals(tmp_path):
    assert private().fit(gaussian(5, 50)).privacy_.mechanism == "covariance"
    assert private().fit(gaussian(5, 5000)).privacy_.mechanism == "rgd"
    with pytest.raises(TypeError, match="row_norm"):
        rf.PrivatePCA(2, epsilon=1, delta=1e-6)
    for name, value in (
        ("epsilon", 0),
        ("epsilon", np.inf),
        ("delta", 0),
        ("delta", 1),
        ("row_norm", -1),
    ):
        with pytest.raises(ValueError, match=name):
            private(**{name: value}).fit(np.eye(3))
    with pytest.raises(ValueError, match="does not read text tables"):
        private().fit(FILES["csv"](np.eye(3), tmp_path))


def saved_as(suffix, write):
    def store(X, folder):
        write(folder / f"x{suffix}", X)
        return folder / f"x{suffix}"

    return store


def hdf5(path, X):
    with h5py.File(path, "w") as file:
        file["x"] = X


ALLOWED = {
    "array": lambda X, _: X,
    "big-endian": lambda X, _: X.astype(X.dtype.newbyteorder()),
    "coo": lambda X, _: sp.coo_array(X),
    "dask": lambda X, _: da.from_array(X, 7),
    "pandas": lambda X, _: pd.DataFrame(X).assign(id=np.arange(len(X))).rename(columns=str),
    "nullable": lambda X, _: pd.DataFrame(X).astype("Float64"),
    "polars": lambda X, _: pl.DataFrame(X).fill_nan(None),
    "positions": lambda X, _: rf.open_data(X, rows=[0, 3, 4, 9], columns=[True, True, False]),
    "npy": saved_as(".npy", np.save),
    "npy shards": FILES["npy shards"],
    "npz": saved_as(".npz", np.savez),
    "npz-csc": FILES["npz-csc"],
}


@pytest.mark.parametrize("kind", ALLOWED)
def test_no_value_shows_through_an_allowed_input(kind, releases, tmp_path):
    X, signalling = gaussian(30, 3).astype("f4"), np.uint32(0x7FA00000).view("f4")
    models = []
    for number, value in enumerate([0.5, 0, np.nan, signalling, np.inf, 3e38]):
        X[0], folder = value, tmp_path / str(number)
        folder.mkdir()
        with np.errstate(all="ignore"):
            data = ALLOWED[kind](X, folder)
        releases.replay = iter([noisy.copy() for _, noisy, _ in releases[:3]]) if number else None
        private().fit(data).save(folder / "model")
        models.append((folder / "model").read_bytes())
    assert len(set(models)) == 1


REFUSED = {
    "mask": lambda X, _: rf.open_data(X, rows=X[:, 0] > 0),
    "labels": lambda X, _: rf.open_data(pd.DataFrame(X, list("abcdef")), rows=["a", "b", "c"]),
    "anndata": lambda X, _: anndata.AnnData(X),
    "objects": lambda X, _: X.astype(object),
    "masked": lambda X, _: np.ma.masked_less(X, -9),
    "lists": lambda X, _: X.tolist(),
    "vectors": lambda X, _: pd.DataFrame({"v": list(X)}),
    "polars vectors": lambda X, _: pl.DataFrame({"v": X}),
    "arrow": lambda X, _: pa.table(list(X.T), list("abc")),
    "parquet": saved_as(".parquet", lambda path, X: pl.DataFrame(X).write_parquet(path)),
    "hdf5": saved_as(".h5", hdf5),
    "bed": saved_as(".bed", write_bed),
    "folder": lambda X, folder: saved_as(".h5", hdf5)(X, folder).parent,
}


@pytest.mark.parametrize("kind", REFUSED)
def test_other_inputs_are_refused_by_their_kind(kind, tmp_path):
    with pytest.raises(ValueError, match="PrivatePCA does not read"):
        private().fit(REFUSED[kind](np.arange(18.0).reshape(6, 3) % 3, tmp_path))
