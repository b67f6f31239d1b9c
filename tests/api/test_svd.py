import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import assert_signs, counts, decaying, gaussian, with_singular_values
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import rgdfast as rf


def on_disk(A, folder):
    np.save(folder / "A.npy", A)
    return folder / "A.npy"


FORMS = {
    "array": lambda A, _: A,
    "sparse": lambda A, _: sp.csr_array(A),
    "file": on_disk,
    "operator": lambda A, _: aslinearoperator(A),
}


@pytest.fixture(params=FORMS)
def form(request, tmp_path):
    return lambda A: FORMS[request.param](A, tmp_path)


def assert_is_svd(result, A, rank=None):
    U, s, Vt = (np.asarray(part, float) for part in result)
    A, tol, k = A.astype(float), result.report.tol, len(s)
    rank, eps = k if rank is None else rank, np.finfo(result.U.dtype).eps
    assert result.report.converged
    np.testing.assert_allclose(s[:rank], np.linalg.svd(A, compute_uv=False)[:rank], rtol=tol)
    assert not s[rank:].any()
    np.testing.assert_allclose(U.T @ U, np.eye(k), atol=tol)
    np.testing.assert_allclose(Vt @ Vt.T, np.eye(k), atol=tol)
    unit = s[0] or 1
    for errors in A @ Vt.T - U * s, A.T @ U - Vt.T * s:
        assert (np.linalg.norm(errors / unit, axis=0) <= 2 * tol * s / unit + 16 * eps).all()
    assert_signs(result.Vt, tol)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(700, 400, 6), (300, 900, 5), (30, 8, 8), (1, 5, 1), (5, 1, 1)]
)
def test_it_agrees_with_lapack(n, d, k, dtype, form):
    A = (decaying(n, d) + 0.1).astype(dtype)
    result = rf.svd(form(A), k)
    assert result.U.dtype == result.Vt.dtype == dtype
    assert_is_svd(result, A)


@pytest.mark.parametrize("shape", [(500, 300), (20, 60)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rank", [0, 3])
def test_vectors_beyond_the_rank_are_orthonormal(rank, dtype, shape, form):
    left, right = gaussian(shape[0], rank), gaussian(rank, shape[1], seed=1)
    A = ((8 * left).round() @ (8 * right).round()).astype(dtype)
    assert_is_svd(rf.svd(form(A), 6), A, rank)


@pytest.mark.parametrize(("dtype", "least"), [("f4", 1e-4), ("f8", 1e-6)])
def test_a_steep_spectrum(dtype, least, form):
    A = with_singular_values(np.geomspace(1, least, 6), 400, 300, dtype)
    assert_is_svd(rf.svd(form(A), 6), A)


@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e-25), ("f4", 1e25), ("f8", 1e-120)])
def test_any_units(dtype, unit, form):
    A = (decaying(200, 150) * unit).astype(dtype)
    assert_is_svd(rf.svd(form(A), 3), A)


def test_counts(form):
    A = counts(300, 200).astype("u1")
    assert_is_svd(rf.svd(form(A), 4), A)


def test_a_tight_tol_for_float32(form):
    A = decaying(300, 200, dtype="f4")
    np.testing.assert_allclose(
        rf.svd(form(A), 3, tol=1e-10).s, np.linalg.svd(A.astype(float))[1][:3], rtol=1e-10
    )


def test_passes_count_every_product_and_keep_to_the_budget():
    A, calls = gaussian(600, 500), []

    def counted(matrix):
        return lambda block: calls.append(1) or matrix @ block

    operator = LinearOperator(A.shape, A.dot, matmat=counted(A), rmatmat=counted(A.T), dtype=float)
    with pytest.warns(rf.ConvergenceWarning):
        report = rf.svd(operator, 3, max_passes=12).report
    assert not report.converged
    assert report.passes == len(calls) <= 12
    assert rf.svd(A, 3, max_passes=2).report.passes == 2
    with pytest.raises(ValueError, match="max_passes=1 is too few"):
        rf.svd(A, 3, max_passes=1)


def test_the_report_survives_pickling():
    assert pickle.loads(pickle.dumps(rf.svd(np.eye(3), 1))).report.converged


@pytest.mark.parametrize(
    ("A", "message"),
    [
        (np.ones((9, 1)), "k=2 is more"),
        (np.full((3, 3), np.nan), "A holds NaN at row 0"),
        (aslinearoperator(np.full((3, 3), np.nan)), "not finite"),
        (aslinearoperator(np.eye(3) * 1j), "Complex"),
        (LinearOperator((9, 9), np.cumsum, np.cumsum, dtype=float), "not the transpose"),
        (LinearOperator((9, 9), np.cumsum, dtype=float), "rmatvec"),
        (LinearOperator((3, 9), lambda x: x[:3], dtype=float), "rmatvec"),
    ],
)
def test_bad_matrices(A, message):
    with pytest.raises(ValueError, match=message):
        rf.svd(A, 2)
