"""A permutation test's statistics, for a batch of whitened cross-covariances M, each p x q.

They lie side by side in one p x (count q) matrix, as one product makes them.
"""

from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memset

from .base cimport Scratch, enter_blas, leave_blas, packed, view
from .blas cimport syrk
from .kernels cimport Index
from .linalg cimport Eigensolver

import numpy as np


cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dpotrf_work(int, char, int, double *, int)


def wilks_statistics(batch, Index q, Index k):
    """-log det(I - M'M) without M's first j rows and columns, for each j below k: count x k.

    That is a minor of [[I, M], [M', I]]. With M's last p - k rows eliminated, and the first k
    pairs put last and in reverse, one Cholesky factor gives every one of them.
    """
    cdef Index p = batch.shape[0], pitch = batch.shape[1], size = q + k, number, i, j, row, failed
    if not 1 <= k <= min(p, q) or pitch % q:
        raise ValueError("expected whole matrices, with at least k rows and columns")
    cdef const double *first = <const double *>packed(batch, 8, p, pitch)
    results = np.empty((pitch // q, k))
    cdef double *out = <double *>view(results).data
    cdef Scratch memory = Scratch(8 * (q * q + size * size)), numbers = Scratch(sizeof(Index) * q)
    cdef double *G = <double *>memory.data
    cdef double *S = G + q * q
    cdef Index *place = <Index *>numbers.data  # of M's column j in S; its row j comes just after
    cdef const double *M
    cdef double total
    for j in range(q):
        place[j] = j - k if j >= k else size - 2 * j - 2
    with nogil:
        for number in range(pitch // q):
            M = first + number * q
            memset(G, 0, 8 * (q * q + size * size))
            if p > k:
                syrk(8, p - k, q, M + k * pitch, pitch, G, q)
            for i in range(q):
                for j in range(i + 1):
                    set_both(S, size, place[i], place[j], (i == j) - G[i * q + j])
            for i in range(k):
                row = place[i] + 1
                S[row * size + row] = 1
                for j in range(q):
                    set_both(S, size, row, place[j], M[i * pitch + j])
            # It fails at the first minor that holds a correlation of 1.
            enter_blas()
            failed = scipy_LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, b"L", size, S, size)
            leave_blas()
            total = 0
            for i in range(size):
                total = INFINITY if 0 < failed <= i + 1 else total - 2 * log(S[i * size + i])
                if i > q - k and (size - 1 - i) % 2 == 0:
                    out[number * k + (size - 1 - i) // 2] = total
    return results


cdef inline void set_both(double *S, Index size, Index i, Index j, double value) noexcept nogil:
    S[i * size + j] = S[j * size + i] = value


def largest_singular_values(batch, Index q):
    """Each M's largest singular value: count x 1."""
    cdef Index p = batch.shape[0], pitch = batch.shape[1], number
    if not (p and q >= 1) or pitch % q:
        raise ValueError("expected whole matrices")
    cdef const double *first = <const double *>packed(batch, 8, p, pitch)
    results = np.empty((pitch // q, 1))
    cdef double *out = <double *>view(results).data
    cdef Eigensolver eigensolver = Eigensolver(q, 1, 1)
    cdef Scratch memory = Scratch(8 * q * (q + 2))
    cdef double *G = <double *>memory.data
    cdef double *values = G + q * q
    cdef int failed = 0
    with nogil:
        for number in range(pitch // q):
            memset(G, 0, 8 * q * q)
            syrk(8, p, q, first + number * q, pitch, G, q)
            failed |= eigensolver.solve(<char *>G, 8 * q, values, values + q)
            out[number] = sqrt(max(values[0], 0))
    if failed:
        raise np.linalg.LinAlgError("The eigensolver did not converge.")
    return results
