"""The smallest eigenvalues of meshes, graphs and pencils. Each builder takes a number of unknowns."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, eigsh, lobpcg

import rgdfast as rf

from ..data import Unavailable
from ..race import Race
from ..tracked.eigh import PROBLEMS, plane

TOL = 1e-8


def residual(A, B, vectors):
    """The largest |A v - t B v| / |B v|, over the largest value, since the least may be zero."""
    images, own = A @ vectors, vectors if B is None else B @ vectors
    values = (vectors * images).sum(axis=0) / (vectors * own).sum(axis=0)
    errors = np.linalg.norm(images - own * values, axis=0) / np.linalg.norm(own, axis=0)
    return errors.max() / np.abs(values).max()


def arpack(A, B, k, **options):
    return eigsh(A, k, M=B, tol=TOL, rng=0, **options)[1]


def smallest(name, size, k=10):
    """A peer is left out at sizes where it would take many minutes, and the other takes seconds."""
    A, B = PROBLEMS[name](size)
    is_flat, rivals = name in ("plane", "membrane", "flat neighbours"), {}
    if is_flat or size <= (30_000 if name == "cube" else 5000):
        shift = -1e-6 if "neighbours" in name else 0  # a graph's Laplacian is singular
        rivals["eigsh, shift"] = partial(arpack, A.tocsc(), B, k, sigma=shift)
    if not is_flat or size <= 5000:
        rivals["eigsh, SA"] = partial(arpack, A, B, k, which="SA")
        rivals["eigsh, SA, more vectors"] = partial(arpack, A, B, k, which="SA", ncv=2 * k + 20)
    error = partial(residual, A, B)
    return Race(lambda: rf.eigh(A, k, B=B, which="smallest").vectors, rivals, error, 10 * TOL)


def interior(size, k=10, sigma=1.01):
    A = plane(size)[0]
    rivals = {"eigsh": partial(arpack, A.tocsc(), None, k, sigma=sigma)}
    error = partial(residual, A, None)
    return Race(lambda: rf.eigh(A, k, sigma=sigma).vectors, rivals, error, 10 * TOL)


def both_ends(size, k=10):
    A = plane(size)[0].tocsc()

    def by_shifts():  # the spectrum lies within 0..8
        return np.hstack([arpack(A, None, (k + 1) // 2, sigma=8), arpack(A, None, k // 2, sigma=0)])

    error = partial(residual, A, None)
    return Race(lambda: rf.eigh(A, k, which="both").vectors, {"eigsh": by_shifts}, error, 10 * TOL)


def multigrid(name, size, k=10):
    """Both are given the same cycle, and A as an operator, which cannot be factored."""
    try:
        import pyamg
    except ImportError:
        raise Unavailable("pyamg is not installed") from None
    A = PROBLEMS[name](size)[0]
    cycle = pyamg.smoothed_aggregation_solver(sp.csr_matrix(A)).aspreconditioner()
    ours = partial(rf.eigh, aslinearoperator(A), k, which="smallest", preconditioner=cycle)
    tol = TOL * ours().values[-1]

    def theirs():
        start = np.random.default_rng(0).standard_normal((A.shape[0], k))
        return lobpcg(A, start, M=cycle, tol=tol, maxiter=500, largest=False)[1]

    return Race(lambda: ours().vectors, {"lobpcg": theirs}, partial(residual, A, None), 10 * TOL)


WORKLOADS = {
    "eigh smallest: plane, 200k, k=10": (2, partial(smallest, "plane", 200_000)),
    "eigh smallest: cube, 20k, k=10": (2, partial(smallest, "cube", 20_000)),
    "eigh smallest: neighbours, 1k, k=10": (1, partial(smallest, "neighbours", 1000)),
}
