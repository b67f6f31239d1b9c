import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import decaying

import rgdfast as rf

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ, reason="counts memory in /proc"
)


def footprint():
    with open("/proc/self/statm") as file:
        resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


@pytest.mark.filterwarnings("ignore:1 of 1 problems could not be fitted")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_thousands_of_fits_leave_nothing_behind(tmp_path):
    X = decaying(3000, 180, 1, "f4")
    sparse = sp.csr_array(X[:300] * (X[:300] > 0.1))
    np.save(tmp_path / "X.npy", X[:500])
    jobs = [
        lambda: rf.PCA(2, solver="davidson").fit(X),
        lambda: rf.PCA(2, solver="krylov").fit(sparse),
        lambda: rf.PCA(2).fit(tmp_path / "X.npy").transform(X),
        lambda: rf.CCA().fit(X[:, :20], X[:, 20:40]),
        lambda: rf.StreamingPCA(2, solver="oja").fit(X[:300]),
        lambda: rf.batch_pca(X[:, :8].reshape(-1, 30, 8), 2),
        lambda: rf.batch_pca([X * np.nan], 2),
    ]

    def soak(pool, count):
        for done in pool.map(lambda index: jobs[index % len(jobs)]() is not None, range(count)):
            assert done
        for job in jobs:
            if not (child := os.fork()):
                try:
                    job()
                    os._exit(0)
                finally:
                    os._exit(1)
            assert os.waitpid(child, 0)[1] == 0
        return footprint()

    with ThreadPoolExecutor(4) as pool:
        before, after = soak(pool, 700), soak(pool, 2800)
    assert after[0] < before[0] + 40e6
    assert after[1] <= before[1] + 4 * os.cpu_count()  # helpers start on demand, and are reused
    assert after[2] <= before[2]
