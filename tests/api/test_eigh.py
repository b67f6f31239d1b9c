import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse as sp
from oracle import as_float64, gaussian
from scipy.sparse.linalg import LinearOperator, aslinearoperator, splu

import rgdfast as rf
from rgdfast._runtime import costs

both_ends = pytest.mark.parametrize("which", ["largest", "smallest"])
each_storage = pytest.mark.parametrize(
    "store", [np.asarray, sp.csr_array, sp.csc_array, aslinearoperator]
)


def with_spectrum(values, seed=0):
    axes = np.linalg.qr(gaussian(len(values), len(values), seed=seed))[0]
    matrix = axes * values @ axes.T
    return (matrix + matrix.T) / 2


def cliques(sizes):
    """The Laplacian of separate complete graphs."""
    return sp.block_diag([sp.csr_array(size * np.eye(size) - 1) for size in sizes], format="csr")


def assert_solves(result, A, B, spectrum, which):
    values, vectors, report = result
    V, k, eps = vectors.astype(float), len(values), np.finfo(vectors.dtype).eps
    expected = np.sort(spectrum)[:: -1 if which == "largest" else 1][:k]
    assert report.converged
    np.testing.assert_allclose(values, expected, rtol=report.tol, atol=1e-13 * abs(spectrum).max())
    own = V if B is None else B @ V
    np.testing.assert_allclose(V.T @ own, np.eye(k), atol=max(100 * eps, 1e-8))
    size = abs(A).sum(axis=1).max() + abs(values) * (0 if B is None else abs(B).sum(axis=1).max())
    allowed = 2 * report.tol * abs(values) * np.linalg.norm(own, axis=0)
    allowed += 16 * eps * size * np.linalg.norm(V, axis=0)
    np.testing.assert_array_less(np.linalg.norm(A @ V - own * values, axis=0), allowed)


@both_ends
@each_storage
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("size", "k"), [(1, 1), (30, 30), (700, 6)])
def test_indefinite_matrices(size, k, dtype, store, which):
    A = with_spectrum(gaussian(size) ** 3).astype(dtype)
    result = rf.eigh(store(A), k, which=which)
    assert result.vectors.dtype == dtype
    assert_solves(result, as_float64(A), None, np.linalg.eigvalsh(as_float64(A)), which)


@both_ends
@each_storage
@pytest.mark.parametrize("definite", [False, True])
@pytest.mark.parametrize("size", [40, 500])
def test_pencils(size, definite, store, which):
    A = with_spectrum(np.exp(gaussian(size)) if definite else gaussian(size) ** 3)
    B = with_spectrum(np.geomspace(1, 20, size), seed=1)
    result = rf.eigh(store(A), 4, B=store(B), which=which)
    assert_solves(result, A, B, scipy.linalg.eigvalsh(A, B), which)


@both_ends
@pytest.mark.parametrize("size", [50, 500])
def test_ill_conditioned_b(size, which):
    A, B = with_spectrum(np.linspace(1, 2, size)), with_spectrum(np.geomspace(1, 1e-10, size), 1)
    values, _, report = rf.eigh(A, 3, B=B, which=which)
    inverses = scipy.linalg.eigvalsh(B, A)
    assert report.converged
    if which == "smallest":
        np.testing.assert_allclose(values, 1 / inverses[:-4:-1], rtol=1e-8)
    else:  # B's own rounding moves these by eps times its condition number
        np.testing.assert_allclose(values, 1 / inverses[:3], rtol=1e-4)


@both_ends
def test_coordinates_in_very_different_units(which):
    A, B = with_spectrum(gaussian(60)), with_spectrum(np.linspace(1, 5, 60), 1)
    units = np.outer(*[np.geomspace(1e-6, 1e6, 60)] * 2)
    values = rf.eigh(A * units, 3, B=B * units, which=which).values
    np.testing.assert_allclose(values, rf.eigh(A, 3, B=B, which=which).values, rtol=1e-8)


@each_storage
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_singular_b(dtype, store):
    X = gaussian(500, 8)
    X -= X.mean(axis=1, keepdims=True)
    A, B = X[:250].T @ X[:250], X.T @ X
    values, vectors, _ = rf.eigh(store(A.astype(dtype)), 7, B=store(B.astype(dtype)))
    np.testing.assert_allclose(values, scipy.linalg.eigvalsh(A[:7, :7], B[:7, :7])[::-1], rtol=1e-5)
    np.testing.assert_allclose(vectors.T @ B @ vectors, np.eye(7), atol=1e-5)
    with pytest.raises(ValueError, match="rank of B, which is 7"):
        rf.eigh(A, 8, B=B)


def test_a_large_singular_b_as_an_operator():
    X = gaussian(3000, 500) @ np.linalg.qr(gaussian(600, 500))[0].T
    A, B = X[:1500].T @ X[:1500], X.T @ X
    values = rf.eigh(aslinearoperator(A), 2, B=aslinearoperator(B)).values
    np.testing.assert_allclose(values, rf.eigh(A, 2, B=B).values, rtol=1e-8)


def path_laplacian(size):
    return sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(size, size), format="csr")


@both_ends
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_grid_with_repeated_values(dtype, which):
    line = 2 - 2 * np.cos(np.pi * np.arange(1, 71) / 71)
    A = sp.kronsum(path_laplacian(70), path_laplacian(70), format="csr").astype(dtype)
    assert_solves(rf.eigh(A, 10, which=which), A, None, np.add.outer(line, line).ravel(), which)


@both_ends
def test_a_large_sparse_pencil(which):
    size = 1500
    scales = sp.diags_array(1 + np.arange(size) ** 0.5 * (np.arange(size) > size - 20))
    A, B = scales @ path_laplacian(size) @ scales, sp.eye_array(size) - path_laplacian(size) / 6
    banded = scipy.linalg.eigvalsh(A.toarray(), B.toarray(), driver="gv")
    assert_solves(rf.eigh(A, 3, B=B, which=which), A, B, banded, which)


def test_a_graph_with_many_components():
    A = cliques([20] * 12 + [30] * 20)
    values, _, report = rf.eigh(A, 34, which="smallest")
    np.testing.assert_allclose(values, [0] * 32 + [20] * 2, atol=1e-9)
    assert report.residuals.max() < 1e-8


@pytest.mark.parametrize("B", [None, aslinearoperator(sp.eye_array(900))])
def test_a_start_at_a_saddle(B):
    A = aslinearoperator(sp.diags_array(np.r_[3, 2, np.linspace(1, 0, 898)]))
    assert rf.eigh(A, 1, B=B, start=np.eye(900)[1]).values == pytest.approx([3])


@both_ends
@pytest.mark.parametrize(
    "names", [("ELSES_MATRIX_BNZ30_A", "ELSES_MATRIX_BNZ30_B"), ("lund_a", "lund_b")]
)
def test_published_pencils(names, which, reference_data):
    A, B = (scipy.io.mmread(reference_data / f"{name}.mtx", spmatrix=False) for name in names)
    result = rf.eigh(A, 8, B=B, which=which)
    if "lund" in names[0]:
        published = [2204623.635] if which == "largest" else [208.236649516, 574.256137708]
        np.testing.assert_allclose(result.values[: len(published)], published, rtol=1e-9)
        spectrum = scipy.linalg.eigvalsh(A.toarray(), B.toarray())
    else:
        spectrum = np.loadtxt(reference_data / "ELSES_MATRIX_BNZ30_ev.txt", usecols=-1)
    assert_solves(result, A.tocsr(), B.tocsr(), spectrum, which)


@each_storage
@pytest.mark.parametrize("size", [5, 600])
def test_refusals(size, store):
    A = with_spectrum(np.linspace(1, 2, size))
    skewed = A.copy()
    skewed[1, 3] += 1e-4
    with pytest.raises(ValueError, match="A is not symmetric"):
        rf.eigh(store(skewed), 1)
    with pytest.raises(ValueError, match="B is not symmetric"):
        rf.eigh(A, 1, B=store(skewed))
    with pytest.raises(ValueError, match="indefinite"):
        rf.eigh(A, 1, B=store(with_spectrum(np.r_[-0.1, np.linspace(1, 2, size - 1)])))
    with pytest.raises(ValueError, match="must be square"):
        rf.eigh(store(A[1:]), 1)
    with pytest.raises(ValueError, match="more than the size"):
        rf.eigh(store(A), size + 1)
    with pytest.raises(ValueError, match=r"NaN at row 0|not finite"):
        rf.eigh(store(A * np.nan), 1)


def test_a_large_sparse_b_that_is_indefinite():
    with pytest.raises(ValueError, match="indefinite"):
        rf.eigh(sp.eye_array(5000), 1, B=path_laplacian(5000) - sp.eye_array(5000) / 2)


def test_running_out_of_passes_warns():
    with pytest.warns(rf.ConvergenceWarning):
        assert rf.eigh(path_laplacian(5000), 2, max_passes=6).report.passes == 6


def test_vectors_that_cancel_in_b_keep_their_digits():
    A = with_spectrum(np.linspace(1, 2, 80)).astype("f4")
    B = with_spectrum(np.logspace(-5, 0, 80), seed=1).astype("f4")
    values, vectors, report = rf.eigh(A, 3, B=B)
    own = as_float64(B) @ vectors * values
    residuals = np.linalg.norm(as_float64(A) @ vectors - own, axis=0) / np.linalg.norm(own, axis=0)
    assert report.converged
    assert residuals.max() < 2 * report.tol


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("copies", [2, 3, 5, 9])
@pytest.mark.parametrize("spacing", [0, 3e-8, 3e-4])
def test_a_narrow_block_finds_every_copy(spacing, copies, dtype):
    spectrum = np.r_[2 - spacing * np.arange(copies), 1.8, 1.6, np.linspace(-1, 1.4, 6000)]
    A = sp.diags_array(
        np.random.default_rng(copies).permutation(spectrum), format="csr", dtype=dtype
    )
    assert_solves(
        rf.eigh(A, copies + 1), A.astype(float), None, A.diagonal().astype(float), "largest"
    )


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_a_lone_cluster_wider_than_k(k):
    spectrum = np.random.default_rng(0).random(4000)
    spectrum[:8] = 4 + 1e-5 * spectrum[:8]
    A = sp.diags_array(spectrum, format="csr")
    assert_solves(rf.eigh(A, k, max_passes=600), A, None, spectrum, "largest")


def test_the_null_space_of_a_disconnected_graph():
    sizes = np.random.default_rng(0).integers(3, 14, 80)
    A = cliques(sizes)
    result = rf.eigh(A, 4, which="smallest", max_passes=50)
    assert_solves(result, A, None, np.linalg.eigvalsh(A.toarray()), "smallest")


@each_storage
@pytest.mark.parametrize("penalty", [1e12, 1e30])
@pytest.mark.parametrize("size", [30, 500])
def test_penalty_boundaries(size, penalty, store):
    A = path_laplacian(size).toarray()
    A[0, 0] = A[-1, -1] = penalty
    free = 4 * np.sin(np.pi / 2 * np.arange(1, size - 1) / (size - 1)) ** 2
    values = rf.eigh(store(A), 7, which="both").values
    np.testing.assert_allclose(values, np.r_[penalty, penalty, free[[-1, -2, 2, 1, 0]]], rtol=1e-8)


def cantilever(elements):
    """Stiffness and lumped mass: each node has a deflection with a mass, and a rotation with none."""
    h = 1 / elements
    element = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
    element = element * np.outer([1, h, 1, h], [1, h, 1, h]) / h**3
    stiffness = np.zeros((2 * elements + 2, 2 * elements + 2))
    for first in range(0, 2 * elements, 2):
        stiffness[first : first + 4, first : first + 4] += element
    masses = np.tile([h, 0], elements)
    masses[-2] /= 2
    return stiffness[2:, 2:], np.diag(masses)


@each_storage
@pytest.mark.parametrize("elements", [50, 250])
def test_lumped_masses(elements, store):
    A, B = cantilever(elements)
    values, vectors, _ = rf.eigh(store(A), 3, B=store(B), which="smallest")
    roots = np.array([1.87510407, 4.69409113, 7.85475744])  # of cos x cosh x = -1
    np.testing.assert_allclose(values, roots**4, rtol=6 / elements**2)
    forces = A @ vectors
    assert abs(forces[1::2]).max() < 1e-6 * abs(forces).max()  # no moment at a massless rotation


def test_constraints_in_the_null_space_of_b_are_refused():
    A, B = np.array([[2.0, 0, 1], [0, 3, 1], [1, 1, 0]]), np.diag([1.0, 1, 0])
    with pytest.raises(ValueError, match="Lagrange"):
        rf.eigh(A, 1, B=B)
    assert rf.eigh(A, 1, B=B, sigma=0).values == pytest.approx([2.5])


def test_an_operator_of_integers():
    A = aslinearoperator(sp.diags_array(np.arange(1.0, 1001)).astype("i2"))
    np.testing.assert_allclose(rf.eigh(A, 2).values, [1000, 999], rtol=1e-4)


def test_a_badly_scaled_operator_that_cannot_be_copied_warns():
    A = path_laplacian(800) + sp.diags_array(np.eye(800)[0] * 1e30)
    with pytest.warns(rf.ConvergenceWarning, match="badly scaled"):
        assert not rf.eigh(aslinearoperator(A), 2, which="smallest", memory="4MB").report.converged


def grid(side):
    line = 4 * np.sin(np.pi / 2 * np.arange(1, side + 1) / (side + 1)) ** 2
    path = path_laplacian(side)
    return sp.kronsum(path, path, format="csr"), np.sort(np.add.outer(line, line).ravel())


@each_storage
@pytest.mark.parametrize("sigma", [-1, 0, 1.3, 4, 20])  # 4 is a value, with 20 copies
def test_the_values_nearest_sigma(sigma, store):
    A, spectrum = grid(20)
    values, vectors, _ = rf.eigh(store(A.toarray()), 5, sigma=sigma)
    np.testing.assert_allclose(abs(values - sigma), np.sort(abs(spectrum - sigma))[:5], atol=1e-9)
    np.testing.assert_allclose(A @ vectors, vectors * values, atol=1e-7)


def test_sigma_with_a_consistent_mass():
    A = path_laplacian(3000)
    line = 4 * np.sin(np.pi / 2 * np.arange(1, 3001) / 3001) ** 2
    spectrum = line / (1 - line / 6)
    values = rf.eigh(A, 4, B=sp.eye_array(3000) - A / 6, sigma=2.5).values
    np.testing.assert_allclose(values, spectrum[np.argsort(abs(spectrum - 2.5))[:4]], rtol=1e-8)


@pytest.mark.parametrize("k", [1, 2, 5, 6])
def test_both_ends_that_meet_in_a_cluster(k):
    values, vectors, _ = rf.eigh(with_spectrum([5.0, 2, 2, 2, 2, -1]), k, which="both")
    np.testing.assert_allclose(values, [5] + [2] * (k - 2) + [-1] * (k > 1))
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-12)


@pytest.mark.parametrize("form", ["function", "operator"])
def test_a_preconditioner_saves_passes(form):
    A, spectrum = grid(60)
    solve = splu(sp.csc_array(A + sp.eye_array(3600) / 50)).solve
    given = solve if form == "function" else LinearOperator(A.shape, solve, dtype=float)
    result = rf.eigh(aslinearoperator(A), 4, which="smallest", preconditioner=given, max_passes=30)
    assert_solves(result, A, None, spectrum, "smallest")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": np.nan}, "finite real"),
        ({"sigma": 1j}, "finite real"),
        ({"sigma": 0, "which": "smallest"}, "cannot go with"),
        ({"sigma": 0, "memory": "1MB"}, "does not fit"),
        ({"preconditioner": np.eye(3000)}, "for the smallest"),
        ({"preconditioner": np.eye(3), "which": "smallest"}, "shape"),
        ({"preconditioner": lambda block: block * np.nan, "which": "smallest"}, "finite"),
    ],
)
def test_settings_that_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        rf.eigh(aslinearoperator(path_laplacian(3000)), 2, **options)


@each_storage
def test_complex_input_is_refused_as_such(store):
    hermitian = store(np.array([[2, 1j], [-1j, 2]]))
    for A, B in (hermitian, None), (np.eye(2), hermitian):
        with pytest.raises(ValueError, match=r"[Cc]omplex"):
            rf.eigh(A, 1, B=B)


def test_a_null_space_as_an_operator():
    A = sp.block_diag([cliques([40] * 12), path_laplacian(500) + sp.eye_array(500)], format="csr")
    result = rf.eigh(aslinearoperator(A), 12, which="smallest", memory="20MB", max_passes=600)
    assert_solves(result, A, None, np.r_[np.zeros(12), 40], "smallest")


def test_only_max_passes_limits_the_passes():
    # Nothing but products fits in this memory, and they take more steps than PCA would wait for.
    A = aslinearoperator(path_laplacian(1500))
    values, _, report = rf.eigh(A, 1, which="smallest", memory="8MB")
    assert report.passes > 3000
    np.testing.assert_allclose(values, 4 * np.sin(np.pi / 3002) ** 2, rtol=1e-8)


@pytest.mark.parametrize("which", ["largest", "smallest", "both"])
@pytest.mark.parametrize("passes", [7, 12, 20])
def test_max_passes_is_kept_and_raising_it_works(passes, which):
    A = grid(50)[0]
    with warnings.catch_warnings(record=True, action="always") as caught:
        report = rf.eigh(A, 8, which=which, max_passes=passes).report
    assert report.passes <= passes
    assert report.converged or "max_passes" in str(caught[0].message)
    assert rf.eigh(A, 8, which=which, max_passes=10 * passes).report.converged


@pytest.mark.parametrize("which", ["smallest", "largest"])
def test_a_graph_against_its_degrees_is_not_factored(which):
    edges = sp.random_array((1200, 1200), density=0.01, rng=0)
    edges = edges + edges.T
    B = sp.diags_array(edges.sum(axis=1))
    A = sp.csr_array(B - edges)
    result = rf.eigh(A, 3, B=B, which=which)
    assert result.report.solver == "krylov"
    assert_solves(result, A, B, scipy.linalg.eigvalsh(A.toarray(), B.toarray()), which)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_sigma_where_a_and_b_share_a_null_space(seed, store):
    """Rounding decides the signs of some pivots here, so inertia cannot count the values."""
    rng = np.random.default_rng(seed)
    X = (2 * np.eye(390) + np.diag(rng.choice([-1, 1], 389), 1))[rng.permutation(390)[:370]]
    a, b = rng.integers(-1000, 1000, 370), rng.integers(1, 9, 370)
    sigma = a[0] / b[0] * 1.001
    values = rf.eigh(store(X.T * a @ X), 6, B=store(X.T * b @ X), sigma=sigma).values
    np.testing.assert_allclose(abs(values - sigma), np.sort(abs(a / b - sigma))[:6], atol=1e-6)


def test_sigma_at_a_repeated_zero_within_the_spectrum():
    A, spectrum = grid(41)  # 3 is a value twice
    values, _, report = rf.eigh(A - 3 * sp.eye_array(41**2), 6, sigma=0)
    assert report.solver == "shift-invert"
    np.testing.assert_allclose(abs(values), np.sort(abs(spectrum - 3))[:6], atol=1e-10)


def test_penalties_and_lumped_masses_where_no_factor_fits():
    path = path_laplacian(11)
    A = sp.kronsum(sp.kronsum(path, path), path, format="csr")
    penalties = sp.diags_array(1e30 * (np.arange(1331) < 121))  # on one face
    B = sp.diags_array(1.0 * (np.arange(1331) % 3 > 0))
    free = slice(121, None)
    expected = 1 / scipy.linalg.eigvalsh(B.toarray()[free, free], A.toarray()[free, free])[:-4:-1]
    with mock.patch.object(costs, "BYTES_FOR_A_FACTORS_ENTRY", 1e6):
        values, _, report = rf.eigh(A + penalties, 3, B=B, which="smallest", memory="20MB")
    assert report.solver == "davidson"
    np.testing.assert_allclose(values, expected, rtol=1e-8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sigma", [1e5, 1e6, 1e7, 1e12, 1e20, -1e6, -1e20])
@pytest.mark.parametrize("size", [4, 60])
def test_a_distant_sigma_finds_every_copy(size, sigma, dtype):
    A = sp.kron(sp.eye_array(9), path_laplacian(size), format="csr").astype(dtype)
    values, _, report = rf.eigh(A, 7, sigma=sigma)
    nearest = 2 + np.sign(sigma) * 2 * np.cos(np.pi / (size + 1))
    np.testing.assert_allclose(values, nearest, rtol=report.tol)


@pytest.mark.parametrize("tol", [None, 1e-4])
def test_sigma_beside_a_tight_cluster(tol):
    diagonal = np.tile(abs(np.arange(-8.0, 9)), 90)
    beside = np.tile([1.0] * 16 + [1e4], 90)[:-1]
    spectrum = scipy.linalg.eigvalsh_tridiagonal(diagonal, beside)
    A = sp.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1])
    values, _, report = rf.eigh(A, 5, sigma=5.0, tol=tol, memory="50MB")
    assert report.passes < 1500
    np.testing.assert_allclose(values, spectrum[np.argsort(abs(spectrum - 5))[:5]], rtol=report.tol)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("lightest", [1e-30, 1e-140])
def test_every_value_of_a_steeply_graded_matrix(lightest, store):
    root = (np.eye(90) + gaussian(90, 90) / 40) * np.geomspace(lightest, 1, 90)
    singular, _, _, work, *_ = scipy.linalg.lapack.dgejsv(root, 2, 3, 3, 0)
    values = rf.eigh(store(root.T @ root), 85).values
    np.testing.assert_allclose(values, (singular[:85] * work[0] / work[1]) ** 2, rtol=1e-8)


def test_a_slight_asymmetry_shows_in_the_message():
    A = np.array([[1, 1 / 3], [1 / 3 + 1e-8, 1]])
    shown = r"is 0\.3333333333333333, but .* is 0\.33333334333.*pass \(A \+ A\.T\) / 2"
    with pytest.raises(ValueError, match=shown):
        rf.eigh(A, 1)


@pytest.mark.parametrize("place", [2500, 3500, 3800])  # the last has dozens of copies
def test_a_zero_deep_within_the_spectrum_of_a_cube(place):
    """Its residual has to be as small as rounding, although pivoting loses some digits."""
    path, line = path_laplacian(20), 4 * np.sin(np.pi / 42 * np.arange(1, 21)) ** 2
    spectrum = np.sort(np.add.outer(np.add.outer(line, line), line).ravel())
    A = sp.kronsum(sp.kronsum(path, path), path) - spectrum[place] * sp.eye_array(8000)
    values = rf.eigh(A, 6, sigma=0, memory="200MB").values
    np.testing.assert_allclose(
        abs(values), np.sort(abs(spectrum - spectrum[place]))[:6], atol=1e-12
    )
