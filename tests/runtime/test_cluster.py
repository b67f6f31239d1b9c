"""On worker processes, over loopback."""

import json
import os
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from command import run
from distributed import Client, LocalCluster, WorkerPlugin
from oracle import assert_fits, counts, decaying
from storages import FILES

import rgdfast as rf

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sending large graph",
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)


@pytest.fixture(scope="module")
def client(reliable_cluster):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        # Or a worker that is restarting 15 s after an earlier kill is closed for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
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
                os._exit(1)
        return block

    calm = rf.PCA(3, solver="krylov").fit(chunks)
    shaken = rf.PCA(3, solver="krylov").fit(chunks.map_blocks(kill_once_in_mid_fit, dtype=float))
    assert killed.exists()
    np.testing.assert_array_equal(shaken.components_, calm.components_)


def killer(path, times, tally):
    """The worker that opens this file dies, if fewer than `times` have. It is pickled whole."""

    class Killer(WorkerPlugin):
        def setup(self, worker):
            sys.addaudithook(on_event)

    def on_event(event, arguments):
        if event == "open" and arguments[0] == path:
            with open(tally, "a") as file:
                if file.tell() < times:
                    print(end=".", file=file, flush=True)
                    os._exit(1)

    return Killer()


@pytest.fixture
def shards(client, tmp_path, monkeypatch):
    """Gives the flag, once the workers are set to die on a shard in the middle."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    for index, rows in enumerate(np.split(decaying(1200, 8), 12)):
        np.save(f"in/{index}.npy", rows)

    def flag(times):
        client.wait_for_workers(2)
        client.register_plugin(
            killer(str(tmp_path / "in/6.npy"), times, str(tmp_path / "kills")), "killer"
        )
        return f"--scheduler {client.scheduler.address}"

    yield flag
    client.unregister_worker_plugin("killer")


def outputs(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_a_batch_on_a_cluster_has_the_same_outputs_despite_a_kill(shards):
    line = "batch in/*.npy gone.npy -k 2 --scores npy --out-dir"
    run(f"{line} here --threads 1", 2)
    run(f"{line} there --threads 1 {shards(1)}", 2)
    assert Path("kills").read_text() == "."
    assert outputs("there") == outputs("here")
    assert "12 already done" in run(f"{line} there --threads 1", 2).stdout


def test_a_file_that_kills_every_worker_fails_alone(shards, client):
    def allow(dask_scheduler, failures):
        dask_scheduler.allowed_failures = failures

    client.run_on_scheduler(allow, failures=0)  # each new worker takes a second to start
    try:
        told = run(f"batch in/*.npy -k 2 --out-dir out --json {shards(99)}", 2).stdout
    finally:
        client.run_on_scheduler(allow, failures=3)
    statuses = [own["status"] for own in json.loads(told)["files"]]
    assert statuses == ["ok"] * 6 + ["failed"] + ["ok"] * 5


def test_pca_on_a_cluster_survives_a_kill(shards):
    run(f"pca in/*.npy -k 2 -o m.npz --scores s.npy {shards(1)}")
    assert Path("kills").read_text() == "."
    assert_fits(rf.load("m.npz"), decaying(1200, 8))
    np.testing.assert_allclose(np.load("s.npy"), rf.PCA(2).fit_transform("in"), atol=1e-7)


def test_transform_on_a_cluster_survives_a_kill(shards):
    rf.PCA(2).fit("in").save("m.npz")
    run("transform m.npz in/*.npy -o here/")
    run(f"transform m.npz in/*.npy -o there/ {shards(1)}")
    assert Path("kills").read_text() == "."
    assert sorted(os.listdir("there")) == sorted(os.listdir("here"))
    assert pq.read_table("there").equals(pq.read_table("here"))
    assert "already done: 12" in run("transform m.npz in/*.npy -o there/").stdout
