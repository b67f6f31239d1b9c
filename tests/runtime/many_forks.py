"""Forks beside running fits, and counts the children that hang: python tests/runtime/many_forks.py 10000"""

import os
import signal
import sys
import threading

import numpy as np
import scipy.sparse as sp

import rgdfast as rf

X = np.random.default_rng(0).standard_normal((600, 130)) / np.arange(1, 131)
LINE = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(30, 30))
MESH = sp.kronsum(LINE, 1.1 * LINE, format="csr")
FITS = (
    lambda: rf.PCA(n_threads=2).fit(X),
    lambda: rf.CCA(2, n_threads=2).fit(X[:, :70], X[:, 70:]),
    lambda: rf.eigh(MESH, 2, which="smallest", n_threads=2),
)


def failures(forks):
    stop, failed = threading.Event(), 0

    def keep_fitting(fit):
        while not stop.is_set():
            fit()

    for fit in FITS:
        fit()
    threads = [threading.Thread(target=keep_fitting, args=(fit,)) for fit in FITS]
    for thread in threads:
        thread.start()
    for number in range(forks):
        if not (child := os.fork()):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            FITS[number % len(FITS)]()
            os._exit(0)
        failed += os.waitpid(child, 0)[1] != 0
    stop.set()
    for thread in threads:
        thread.join()
    return failed


if __name__ == "__main__":
    print(failures(int(sys.argv[1])), "of", sys.argv[1], "children failed or hung")
