"""On worker processes, over loopback."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from oracle import assert_fits, counts, decaying
from storages import FILES

import rgdfast as rf

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sending large graph",
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as cluster,
        Client(cluster) as connected,
    ):
        yield connected


def test_scores_are_lazy_and_workers_start_no_threads(client):
    X = decaying(9000, 300, dtype="f4") + 4
    chunks = client.persist(da.from_array(X, chunks=(700, 128)))
    model = rf.PCA(4, solver="krylov").fit(chunks)
    assert_fits(model, X)
    scores = model.transform(chunks)
    assert isinstance(scores, da.Array)
    np.testing.assert_allclose(scores.compute(), model.transform(X), atol=1e-5)

    def our_threads():
        import threading

        return [thread.name for thread in threading.enumerate() if "rgdfast" in thread.name]

    assert not any(client.run(our_threads).values())


@pytest.mark.usefixtures("client")
def test_sparse_chunks_with_weights_and_missing_values():
    X, weights = counts(3000, 80).astype(float), np.arange(3000) % 3
    chunks = da.from_array(X, chunks=(400, -1)).map_blocks(sp.csr_array)
    assert_fits(rf.PCA(3, scale=True, missing=2).fit(chunks, sample_weight=weights), X, weights)


@pytest.mark.usefixtures("client")
def test_nan_in_a_lazy_transform_is_located():
    X = decaying(900, 5)
    model, X[777, 3] = rf.PCA(2).fit(X), np.nan
    for action in model.fit, lambda chunks: model.transform(chunks).compute():
        with pytest.raises(ValueError, match="NaN at row 777, column 3"):
            action(da.from_array(X, chunks=200))


@pytest.mark.parametrize("storage", ["npy shards", "h5ad-csr shards"])
def test_shards_spread_over_a_client(storage, client, tmp_path):
    X = decaying(4000, 50)
    files = rf.open_data(FILES[storage](X, tmp_path), client=client)
    model = rf.PCA(3).fit(files)
    assert_fits(model, X)
    out = model.transform(files, out=tmp_path / "scores.tsv")
    written = np.loadtxt(out, skiprows=1, usecols=(-3, -2, -1))
    np.testing.assert_allclose(written, model.transform(files), atol=1e-12)


@pytest.mark.usefixtures("client")
def test_the_answer_survives_a_killed_worker(tmp_path):
    chunks = da.from_array(decaying(3000, 900), chunks=(300, -1))
    visits, killed = tmp_path / "visits", tmp_path / "killed"

    def kill_once_in_mid_fit(block, block_id=None):
        if block_id == (7, 0):
            with open(visits, "a") as file:
                file.write(".")
            if os.path.getsize(visits) == 3:
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    calm = rf.PCA(3, solver="krylov").fit(chunks)
    shaken = rf.PCA(3, solver="krylov").fit(chunks.map_blocks(kill_once_in_mid_fit, dtype=float))
    assert killed.exists()
    np.testing.assert_array_equal(shaken.components_, calm.components_)
