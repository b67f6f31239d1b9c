"""Threads, memory and signals."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import threadpoolctl
from oracle import counts, decaying

import rgdfast as rf
from rgdfast import _core
from rgdfast._runtime import limits
from rgdfast._runtime.context import Context


def run_python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("solver", ["exact", "krylov", "davidson"])
@pytest.mark.parametrize("store", [np.asarray, np.transpose, sp.csr_array, sp.csc_array])
def test_the_same_bits_for_any_number_of_threads(store, solver):
    X = store(counts(30_000, 300).astype("f4") / 3)
    fits = [rf.PCA(5, solver=solver, n_threads=threads).fit(X) for threads in (1, 2, 7)]
    for model in fits[1:]:
        np.testing.assert_array_equal(model.components_, fits[0].components_)
        np.testing.assert_array_equal(model.explained_variance_, fits[0].explained_variance_)
        np.testing.assert_array_equal(model.transform(X), fits[0].transform(X))


def test_the_same_bits_for_any_number_of_processors():
    code = """
        import hashlib, os
        os.cpu_count = lambda: {0}
        os.sched_getaffinity = lambda _: set(range({0}))
        import numpy as np, rgdfast as rf
        X = np.random.default_rng(0).random((60_000, 200), "f4") / np.arange(1, 201, dtype="f4")
        for solver in "exact", "krylov", "davidson":
            print(hashlib.sha256(rf.PCA(5, solver=solver).fit(X).components_).hexdigest())
    """
    assert len({run_python(code.format(count)) for count in (1, 6, 256)}) == 1


def test_one_thread_means_one():
    run_python(
        """
        import os, sys, threading, warnings, numpy as np, rgdfast as rf
        count = lambda: len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 0
        before = count()
        warnings.simplefilter("ignore", rf.ConvergenceWarning)
        rng = np.random.default_rng(0)
        X = rng.random((100, 20_000))
        rf.PCA(30, n_threads=1).fit(X)
        rf.PCA(30, solver="oja", n_threads=1, max_passes=2).fit(X)
        rf.StreamingPCA(30, solver="oja", n_threads=1).fit(X)
        rf.CCA(300, n_threads=1).fit(*rng.random((2, 1500, 500)))
        assert threading.active_count() == 1 and count() == before
    """,
        OPENBLAS_NUM_THREADS="1",
    )


def test_the_default_threads_stay_within_the_buffers_of_blas(monkeypatch):
    monkeypatch.setattr(limits, "available_threads", lambda: 512)
    assert Context().threads() == _core.MOST_THREADS <= 128


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    output = run_python("""
        import threading, numpy as np, rgdfast as rf
        X = np.random.default_rng(0).random((50_000, 100))
        rf.PCA(3, n_threads=2).fit(X)
        def job():
            threading.main_thread().join()
            print(rf.PCA(3, n_threads=4).fit(X).rank_)
        threading.Thread(target=job).start()
    """)
    assert output == "3\n"


def test_fits_from_several_threads_at_once():
    X = decaying(20_000, 200, dtype="f4")
    with ThreadPoolExecutor(6) as pool:
        fits = list(pool.map(lambda _: rf.PCA(5).fit(X).components_, range(12)))
    np.testing.assert_array_equal(fits, [rf.PCA(5).fit(X).components_] * 12)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_can_fit():
    run_python("""
        import os, numpy as np, rgdfast as rf
        X = np.random.default_rng(0).random((50_000, 100))
        fit = lambda: rf.PCA(3, n_threads=2).fit(X).components_
        before = fit()
        if os.fork() == 0:
            os._exit(not np.array_equal(fit(), before))
        assert os.wait()[1] == 0
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_pool_sleeps_when_idle_and_starts_again_after_a_fork():
    code = """
        import glob, os, time, numpy as np, rgdfast as rf
        def states():
            return sorted(open(path).read().split()[2] for path in glob.glob("/proc/self/task/*/stat"))
        X = np.random.default_rng(0).random((700, 600))
        fit = lambda: rf.PCA(n_threads=3).fit(X).components_
        before = fit()
        while states().count("R") > 1:  # a helper that spins for ever ends in the time limit
            time.sleep(0.01)
        threads = len(states())
        if os.fork() == 0:
            os._exit(not (np.array_equal(fit(), before) and len(states()) >= 3))
        assert os.wait()[1] == 0 and threads >= 3
    """
    run_python(code, OPENBLAS_NUM_THREADS="1")


def test_ctrl_c_stops_a_fit_that_would_take_hours():
    output = run_python("""
        import os, signal, threading, numpy as np, rgdfast as rf
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.broadcast_to(np.arange(500, dtype="f4"), (10**10, 500))
        send = signal.raise_signal if os.name == "nt" else lambda code: os.kill(os.getpid(), code)
        threading.Timer(0.3, send, [signal.SIGINT]).start()
        try:
            rf.PCA(2, solver="exact", n_threads=2).fit(X)
        except KeyboardInterrupt:
            print(rf.PCA(1).fit(np.eye(3)).rank_)
    """)
    assert output == "1\n"


def test_import_is_light_and_starts_no_threads():
    run_python("""
        import os, sys, numpy
        count = lambda: len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 0
        threads, environment = count(), dict(os.environ)
        from rgdfast import PCA
        assert count() == threads and dict(os.environ) == environment
        assert not {"scipy", "narwhals", "tqdm", "sklearn", "pandas"} & set(sys.modules)
    """)


def test_other_thread_pools_are_left_alone():
    def others():
        return [pool for pool in threadpoolctl.threadpool_info() if "_core" not in pool["filepath"]]

    X, before = decaying(5000, 300), others()
    usual = rf.PCA().fit(X).components_
    assert others() == before
    with threadpoolctl.threadpool_limits(2):
        np.testing.assert_array_equal(rf.PCA().fit(X).components_, usual)


def test_threads_respect_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert limits.available_threads() == 1


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no CPU affinity here")
def test_threads_respect_affinity(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3})
    assert limits.available_threads() == 1


@pytest.mark.parametrize(
    "files",
    [
        {
            "/proc/self/cgroup": "0::/a/b",
            "/sys/fs/cgroup//a/cpu.max": "250000 100000",
            "/sys/fs/cgroup//a/b/cpu.max": "max 100000",
        },
        {
            "/sys/fs/cgroup/cpu/cpu.cfs_quota_us": "250000",
            "/sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_cgroup_quota(files, monkeypatch):
    monkeypatch.setattr(limits, "_read", lambda path: files.get(path, ""))
    assert limits._cpu_quota.__wrapped__() == 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("dtype", "view"),
    [
        ("f4", "X"),
        ("f8", "X"),
        ("i1", "X"),
        ("f2", "X"),
        (">f4", "X"),
        ("f4", "X.reshape(256, -1).T"),
        ("u1", "X[:, ::2]"),
    ],
)
def test_a_gigabyte_adds_under_100_megabytes(dtype, view):
    output = run_python(f"""
        import numpy as np, rgdfast as rf
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
        X = np.empty((10**9 // 256 // np.dtype("{dtype}").itemsize, 256), "{dtype}")
        block = np.random.default_rng(0).integers(0, 100 // np.arange(1, 257) ** 0.5, (999, 256))
        for start in range(0, len(X), 999):
            X[start : start + 999] = block[: len(X) - start]
        X.flags.writeable = False
        before = peak()
        assert rf.PCA(10, n_threads=2).fit({view}).report_.converged
        print(peak() - before)
    """)
    assert int(output) < 100e6
