"""Meshes, graphs and kernels. Each builder takes a number of unknowns."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, splu
from scipy.spatial import KDTree

import rgdfast as rf

from . import synthetic


def graph(n, neighbours=10, dimensions=6):
    """The normalised adjacency of a nearest-neighbour graph, as spectral embedding uses."""
    points = np.random.default_rng(0).standard_normal((n, dimensions)) * np.linspace(
        1, 2, dimensions
    )
    nearest = KDTree(points).query(points, neighbours + 1, workers=-1)[1][:, 1:].astype(np.int32)
    starts = np.arange(n + 1, dtype=np.int32) * neighbours
    edges = sp.csr_array((np.ones(nearest.size), nearest.ravel(), starts), (n, n))
    edges = edges + edges.T
    scale = sp.diags_array(edges.sum(axis=1) ** -0.5)
    return sp.csr_array(scale @ edges @ scale)


def kernel_matrix(n):
    """A Gaussian kernel between rows with a slowly decaying spectrum."""
    X = synthetic.decaying(n, 200, 0.25, np.float64)
    products = X @ X.T
    distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
    return np.exp(-2 * distances / distances.mean())


def line(size, stencil=(-1.0, 2.0, -1.0)):
    return sp.diags_array(stencil, offsets=[-1, 0, 1], shape=(size, size), format="csr")


# Unequal sides keep the values apart: eigsh can miss a copy of a repeated one.
def plane(size):
    side = round(size**0.5)
    return sp.kronsum(line(side - 1), line(side + 1), format="csr"), None


def cube(size):
    side = round(size ** (1 / 3))
    return sp.kronsum(sp.kronsum(line(side - 1), line(side)), line(side + 1), format="csr"), None


def membrane(size):
    """Bilinear finite elements, with a consistent mass."""
    sides = round(size**0.5) - 1, round(size**0.5) + 1
    (Kx, Ky), (Mx, My) = map(line, sides), (line(side, (1.0, 4.0, 1.0)) for side in sides)
    return sp.csr_array(sp.kron(Kx, My) + sp.kron(Mx, Ky)), sp.csr_array(sp.kron(Mx, My))


def neighbours(size, dimensions=6):
    """The normalised Laplacian of a nearest-neighbour graph."""
    return sp.csr_array(sp.eye_array(size) - graph(size, dimensions=dimensions)), None


PROBLEMS = {
    "plane": plane,
    "cube": cube,
    "membrane": membrane,
    "neighbours": neighbours,
    "flat neighbours": partial(neighbours, dimensions=2),
}


class SmallestEigenvalues:
    params = ("plane", "cube", "neighbours", "membrane")

    def setup(self, problem):
        self.A, self.B = PROBLEMS[problem](10_000)

    def time_smallest(self, problem):
        rf.eigh(self.A, 10, B=self.B, which="smallest")


class OtherEigenvalues:
    def setup(self):
        self.A = plane(10_000)[0]
        self.factor = splu(self.A.tocsc())

    def time_sigma(self):
        rf.eigh(self.A, 10, sigma=1.01)

    def time_both(self):
        rf.eigh(self.A, 10, which="both")

    def time_preconditioner(self):
        rf.eigh(aslinearoperator(self.A), 10, which="smallest", preconditioner=self.factor.solve)


class LargestEigenvalues:
    def setup(self):
        self.sparse, self.dense = graph(50_000), kernel_matrix(2500)

    def time_sparse(self):
        rf.eigh(self.sparse, 10)

    def time_dense(self):
        rf.eigh(self.dense, 10)
