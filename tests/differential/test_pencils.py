"""eigh on awkward matrices and pencils, against spectra that are known by other means."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

import rgdfast as rf

EPS = 2.0**-52


class Case(NamedTuple):
    A: Any
    B: Any
    spectrum: np.ndarray  # the finite values
    floor: float  # how far rounding in the entries can move one, beside a relative error
    is_tame: bool = False  # whether products alone can solve it, in float32 too


def shuffled(rng, *matrices):
    order = rng.permutation(matrices[0].shape[0])
    return [None if each is None else sp.csr_array(each)[order][:, order] for each in matrices]


def tridiagonal(diagonal, beside):
    return sp.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1], format="csr")


def mesh(rng, size):
    """The Laplacian of a path or a grid with fixed edges, and its spectrum."""
    rows = 1 if rng.random() < 0.4 else max(2, int(size**0.5))
    sides = [side for side in (rows, max(size // rows, 4)) if side > 1]
    paths = [tridiagonal(np.full(side, 2.0), -np.ones(side - 1)) for side in sides]
    lines = [4 * np.sin(np.pi / 2 * np.arange(1, side + 1) / (side + 1)) ** 2 for side in sides]
    if len(sides) == 1:
        return paths[0], lines[0]
    return sp.kronsum(*paths, format="csr"), np.add.outer(*lines).ravel()


def plain_mesh(rng, size):
    A, spectrum = mesh(rng, size)
    shift = rng.choice([0, 0, 1, 3])
    return Case(A - shift * sp.eye_array(A.shape[0]), None, spectrum - shift, 8, True)


def clustered(rng, size):
    """Repeated values and near ties of both signs, hidden by rotations of pairs of rows."""
    size += size % 2
    spectrum = rng.standard_normal(size) ** 3
    for end in np.argsort(spectrum)[[0, size // 2, -1]]:
        copies = rng.choice(size, min(size, rng.integers(1, 12)), replace=False)
        spectrum[copies] = spectrum[end] * (
            1 + rng.choice([0, 1e-9, 1e-5]) * rng.random(len(copies))
        )
    A = sp.diags_array(spectrum)
    for _ in range(2):
        turn = sp.kron(sp.eye_array(size // 2), [[0.6, 0.8], [-0.8, 0.6]], format="csr")
        (A,) = shuffled(rng, turn @ A @ turn.T)
    return Case((A + A.T) / 2, None, spectrum, abs(spectrum).max(), True)


def graded(rng, size):
    """Sturm bisection finds all the values of such a tridiagonal matrix to full precision."""
    roots = 10 ** rng.uniform(0, rng.choice([2, 6, 15]), size)
    signs = rng.choice([1, 1, -1], size) if rng.random() < 0.3 else 1
    diagonal, beside = signs * roots**2, roots[1:] * roots[:-1] * rng.uniform(-0.3, 0.3, size - 1)
    spectrum = scipy.linalg.eigvalsh_tridiagonal(diagonal, beside, tol=1e-30, lapack_driver="stebz")
    return Case(*shuffled(rng, tridiagonal(diagonal, beside), None), spectrum, 0)


def penalised(rng, size):
    """A few nodes of a mesh are held by a huge diagonal entry."""
    A = mesh(rng, min(size, 700))[0].toarray()
    held = np.isin(np.arange(len(A)), rng.choice(len(A), rng.integers(1, 4)))
    penalty, ties = 10 ** rng.uniform(12, 30), A[~held][:, held]
    masses = np.ones(len(A)) if rng.random() < 0.5 else rng.uniform(1, 2, len(A))
    free = A[~held][:, ~held] - ties @ ties.T / penalty
    spectrum = np.r_[scipy.linalg.eigvalsh(free, np.diag(masses[~held])), penalty / masses[held]]
    A[held, held] = penalty
    return Case(sp.csr_array(A), None if masses[0] == 1 else sp.diags_array(masses), spectrum, 8)


def congruent(rng, size):
    """X' diag(a) X and X' diag(b) X, with no rounding, have the values a / b."""
    a = rng.integers(-1000 * (rng.random() < 0.5), 1000, size).astype(float)
    b = rng.integers(1, 9, size).astype(float)
    kind = rng.choice(["regular", "units", "massless", "shared"])
    if kind in ("massless", "shared"):
        null = rng.choice(size, max(1, size // rng.integers(3, 30)), replace=False)
        a[null], b[null] = (kind == "massless") * rng.integers(100, 1000, len(null)), 0
    X = sp.diags_array([np.full(size, 2.0), rng.choice([-1.0, 1], size - 1)], offsets=[0, 1])
    if kind == "units":
        X = X @ sp.diags_array(2.0 ** rng.integers(-20, 20, size))
    A, B = shuffled(rng, X.T @ sp.diags_array(a) @ X, X.T @ sp.diags_array(b) @ X)
    return Case(A, B, a[b > 0] / b[b > 0], 1e4, kind == "regular")


def lumped(rng, size):
    """A mesh of which some nodes have no mass. The reference condenses them out."""
    A = mesh(rng, min(size, 700))[0].toarray()
    masses = rng.uniform(1, 3, len(A)) * (rng.random(len(A)) < rng.uniform(0.3, 0.95))
    masses[:2] = 1, 0
    has = masses > 0
    ties = A[has][:, ~has]
    condensed = A[has][:, has] - ties @ np.linalg.solve(A[~has][:, ~has], ties.T)
    spectrum = scipy.linalg.eigvalsh(condensed, np.diag(masses[has]))
    return Case(sp.csr_array(A), sp.diags_array(masses), spectrum, 8)


def graph(rng, size):
    """A Laplacian with several components and lone nodes, perhaps against its degrees."""
    size, parts = min(size, 700), rng.integers(1, 12)
    rows = np.repeat(np.arange(size), 3)
    columns = (rows + parts * rng.integers(1, size, len(rows))) % (size + -size % parts)
    is_edge = (columns < size) & (columns != rows) & (np.minimum(rows, columns) >= rng.integers(3))
    weights = np.ceil(64 * rng.random(len(rows)) ** 4)
    W = sp.csr_array((weights[is_edge], (rows[is_edge], columns[is_edge])), (size, size))
    degrees = (W + W.T).sum(axis=1)
    A = sp.diags_array(degrees) - W - W.T
    B = sp.diags_array(np.maximum(degrees, 1)) if rng.random() < 0.5 else None
    spectrum = scipy.linalg.eigvalsh(A.toarray(), None if B is None else B.toarray())
    return Case(A, B, spectrum, 10 * spectrum.max(), True)


def repeated(rng, size):
    """Separate copies of one mesh, so that every value has more copies than a block has columns."""
    copies = int(rng.integers(2, 20))
    A, spectrum = mesh(rng, size // copies)
    A = sp.kron(sp.eye_array(copies), A - rng.choice([0, 3]) * sp.eye_array(A.shape[0]))
    spectrum = spectrum + A.diagonal().mean() - spectrum.mean()
    return Case(*shuffled(rng, A, None), np.tile(spectrum, copies), 8, True)


def glued(rng, size):
    """Wilkinson's matrices in a chain, whose values come in tight clusters of as many as there are."""
    half = int(rng.integers(2, 11))
    copies, glue = max(size // (2 * half + 1), 1), 10.0 ** rng.choice([-10, -5, -2, 4])
    diagonal = np.tile(abs(np.arange(-half, half + 1.0)), copies)
    beside = np.tile(np.r_[np.ones(2 * half), glue], copies)[:-1]
    spectrum = scipy.linalg.eigvalsh_tridiagonal(diagonal, beside, tol=1e-30, lapack_driver="stebz")
    return Case(tridiagonal(diagonal, beside), None, spectrum, half + glue)


def steeply_graded(rng, size):
    """Rows that are far lighter than the rounding in the heaviest."""
    roots = np.geomspace(10 ** -rng.uniform(20, 100), 1, min(size, 300))
    signs = rng.choice([1, -1], len(roots)) if rng.random() < 0.3 else 1
    diagonal = signs * roots**2 * rng.uniform(1, 2, len(roots))
    beside = roots[1:] * roots[:-1] * rng.uniform(-0.3, 0.3, len(roots) - 1)
    # Bisection squares the entries, so they are raised clear of underflow first.
    lift = 2.0**180
    spectrum = scipy.linalg.eigvalsh_tridiagonal(
        lift * diagonal, lift * beside, tol=1e-300, lapack_driver="stebz"
    )
    return Case(*shuffled(rng, tridiagonal(diagonal, beside), None), spectrum / lift, 0)


KINDS = [plain_mesh, clustered, graded, penalised, congruent, congruent, lumped, graph]
KINDS += [repeated, glued, steeply_graded]


def near_target(spectrum, options):
    """A sigma beyond the spectrum orders the values as its end does, but would round them away."""
    return np.clip(options["sigma"], spectrum.min(), spectrum.max())


def expected_values(spectrum, k, options):
    ascending = np.sort(spectrum)
    if "sigma" in options:
        return ascending[np.argsort(abs(ascending - near_target(spectrum, options)))[:k]]
    if options["which"] == "both":
        return np.r_[ascending[::-1][: (k + 1) // 2], ascending[: k // 2][::-1]]
    return ascending[:k] if options["which"] == "smallest" else ascending[::-1][:k]


def check(seed, sizes=(6, 25, 90, 300, 700, 1500)):
    """Raises AssertionError if a converged answer is wrong. Returns the report."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    case = kind(rng, int(rng.choice(sizes) * rng.uniform(0.7, 1)))
    size = case.A.shape[0]
    k = min(rng.choice([1, 2, 3, 6, 15, size if size < 30 else 4]), len(case.spectrum))
    options = {"which": rng.choice(["smallest", "smallest", "largest", "both"])}
    if rng.random() < 0.2:
        options = {"sigma": rng.choice(case.spectrum) * rng.choice([1, 1.001, 0])}
    elif rng.random() < 0.15:
        far = abs(case.spectrum).max() * 10 ** rng.uniform(0, 20)
        options = {"sigma": rng.choice([-1, 1]) * far}
    storage = rng.choice(["csr", "csr", "csc", "dense", "operator"])
    if storage == "dense" and size > 700:
        storage = "csr"
    if storage == "operator" and size > 700 and not (case.is_tame and "which" in options):
        storage = "csr"
    if case.is_tame and "which" in options and size > 400 and storage != "dense":
        options["memory"] = rng.choice([None, 31 * size**2])  # too little for the dense route
        if rng.random() < 0.3 and options["which"] != "largest":
            options["preconditioner"] = sp.diags_array(rng.uniform(1, 2, size))
    is_exact = (case.A.astype("f4") != case.A).nnz == 0
    dtype = "f4" if case.is_tame and is_exact and rng.random() < 0.3 else "f8"
    store = {
        "csr": sp.csr_array,
        "csc": sp.csc_array,
        "dense": lambda matrix: matrix.toarray(),
        "operator": aslinearoperator,
    }[storage]
    A, B = (None if each is None else store(each.astype(dtype)) for each in (case.A, case.B))
    values, vectors, report = rf.eigh(A, k, B=B, **options)
    if not report.converged:
        return report

    label = f"seed {seed}: {kind.__name__} {size} {storage} {dtype} k={k} {options} {report.solver}"
    expected = expected_values(case.spectrum, k, options)
    slack = 4 * report.tol * abs(expected) + 100 * EPS * case.floor
    if "which" in options:
        assert (abs(values - expected) <= slack).all(), f"{label}: {values} for {expected}"
    else:  # two values may be equally near
        origin = near_target(case.spectrum, options)
        distances = abs(expected - origin)
        misses = abs(abs(values - origin) - distances)
        assert (misses <= slack + 1e-6 * distances.max()).all(), f"{label}: {values} for {expected}"
    V = vectors.astype(float)
    B = sp.eye_array(size) if case.B is None else case.B
    assert abs(V.T @ (B @ V) - np.eye(k)).max() <= 100 * report.tol, f"{label}: not orthonormal"
    own, eps = B @ V, np.finfo(vectors.dtype).eps
    entries = abs(case.A) @ abs(V) + abs(values) * (abs(B) @ abs(V)) + case.floor * abs(own)
    allowed = 1.01 * report.tol * abs(values) * np.linalg.norm(own, axis=0)
    allowed += max(8 * eps, 300 * EPS) * np.linalg.norm(entries, axis=0)
    residuals = np.linalg.norm(case.A @ V - own * values, axis=0)
    assert (residuals <= allowed).all(), f"{label}: residuals {residuals} over {allowed}"
    return report


@pytest.mark.parametrize("first", range(0, 100, 10))
def test_seeds(first):
    with warnings.catch_warnings(action="error"):
        for seed in range(first, first + 10):
            check(seed)


def test_a_cluster_on_both_sides_of_sigma():
    assert check(7001355).converged


def test_two_ends_that_are_close_but_do_not_meet():
    assert check(7001719).converged
