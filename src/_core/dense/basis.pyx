"""Bases: tall matrices whose columns are contiguous, so that a narrow block costs only its columns.

Their products run on the pool. Where parts are summed, they are cut by the shapes alone.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from .base cimport (
    WORK_BETWEEN_SIGNALS, Scratch, has_real_rows, is_aligned, kernels_for, padded, part_start, parts_for,
    run_parts, view,
)
from .blas cimport check_blas_size, gemm
from .kernels cimport (
    CACHE_LINE, F32, F64, Columns, Index, Kernels, Matrix, Recipe, Tile, plain_recipe, round_up,
)
from .linalg cimport Eigensolver, check_lapack
from .top_pairs cimport TopPairs, square_pitch

import numpy as np

from .base import aligned_empty
from .linalg import mirror_lower

cdef enum:
    MOST_PARTS = 64
    RUN = 48  # rows: whole steps of the kernels
    GROUP = 64  # columns of a wide block that are taken at a time
    MOST_PARTIAL_SUMS = 1 << 18  # values, so that they stay in cache
    MOST_ROUNDS = 12  # of Gram-Schmidt


cdef Columns columns_of(array, Index itemsize, bint writing=False) except *:
    cdef Matrix X = view(array, writing)
    if not (is_aligned(&X, itemsize) and (X.rows == 1 or X.row_stride == itemsize)):
        raise ValueError(f"expected contiguous float{8 * itemsize} columns")
    return Columns(X.data, X.rows, X.cols, X.col_stride // itemsize)


cdef inline Columns piece(const Columns *A, Index size, Index start, Index stop, Index first,
                          Index last) noexcept nogil:
    """Rows start..stop of columns first..last, or of as many as there are."""
    return Columns(<char *>A.data + (first * A.pitch + start) * size, min(stop, A.rows) - start,
                   min(last, A.cols) - first, A.pitch)


cdef inline double product_work(const Columns *A, Index columns, Index size) noexcept nogil:
    """Reading a value takes as long as a few multiply-adds."""
    return <double>A.rows * A.cols * max(columns + 2, 8) * size / 4


def empty_columns(Index rows, Index cols, dtype):
    """Columns start an odd number of cache lines apart, which spreads them over the cache's sets."""
    cdef Index line = padded(1, dtype.itemsize)
    return aligned_empty(cols, padded(rows, dtype.itemsize) | line, dtype)[:, :rows].T


# A'B. Each part has a run of the rows, and a group of A's columns if B is wide.


cdef struct Inner:
    Columns A, B
    Index size, runs, group
    bint is_square
    double *partials  # A.cols x B.cols for each run


cdef void inner_part(void *argument, int part, int seat) noexcept nogil:
    cdef const Inner *job = <Inner *>argument
    cdef Index run = part % job.runs, top = part // job.runs * job.group
    cdef Index start = part_start(run, job.runs, job.A.rows, RUN)
    cdef Index stop = part_start(run + 1, job.runs, job.A.rows, RUN)
    cdef Columns A = piece(&job.A, job.size, start, stop, top, top + job.group)
    cdef Columns B = piece(&job.B, job.size, start, stop, 0, top + job.group if job.is_square else job.B.cols)
    kernels_for(job.size).inner(&A, &B, job.is_square and not top,
                                job.partials + (run * job.A.cols + top) * job.B.cols, job.B.cols)


cdef bint add_inner(const Columns *A, const Columns *B, Index size, double *out, int threads) except -1:
    """out += A'B. Returns whether B is A, in which case only the lower triangle is right."""
    cdef Index count = A.cols * B.cols, run, i, start = 0
    cdef double work = product_work(A, B.cols, size)
    cdef Inner job = Inner(A[0], B[0], size, 1, GROUP if B.cols >= GROUP else A.cols, False, out)
    job.is_square = A.data == B.data and A.cols == B.cols and A.pitch == B.pitch
    if not work or not count:
        return False
    job.runs = parts_for(work, min(MOST_PARTS, A.rows // (8 * RUN), MOST_PARTIAL_SUMS // count))
    cdef Index parts = job.runs * round_up(A.cols, job.group) // job.group
    cdef Index step = round_up(<Index>(A.rows * min(1, WORK_BETWEEN_SIGNALS / work * parts)) + 1, RUN)
    cdef Scratch partials = None
    if job.runs > 1:
        partials = Scratch(8 * count * job.runs)
        job.partials = <double *>partials.data
    while start < A.rows:
        job.A = piece(A, size, start, start + step, 0, A.cols)
        job.B = piece(B, size, start, start + step, 0, B.cols)
        with nogil:
            run_parts(inner_part, &job, parts, threads)
        PyErr_CheckSignals()
        start += step
    for run in range(job.runs if job.runs > 1 else 0):
        for i in range(count):
            out[i] += job.partials[run * count + i]
    return job.is_square


def inner_columns(left, right, int threads):
    """left'right, in float64."""
    cdef Index size = left.itemsize
    cdef Columns A = columns_of(left, size), B = columns_of(right, size)
    if A.rows != B.rows:
        raise ValueError("the matrices have different rows")
    total = np.zeros((A.cols, B.cols))
    if add_inner(&A, &B, size, <double *>view(total).data, threads):
        mirror_lower(total)
    return total


# A W. Each part has a run of the rows.


cdef struct Combination:
    Columns A, out
    Index size, p, parts, work_bytes
    char *W
    char *work


cdef void combine_part(void *argument, int part, int seat) noexcept nogil:
    cdef const Combination *job = <Combination *>argument
    cdef Index start = part_start(part, job.parts, job.A.rows, RUN)
    cdef Index stop = part_start(part + 1, job.parts, job.A.rows, RUN)
    cdef Columns A = piece(&job.A, job.size, start, stop, 0, job.A.cols)
    cdef Columns out = piece(&job.out, job.size, start, stop, 0, job.out.cols)
    kernels_for(job.size).combine(&A, job.W, job.p, &out, job.work + part * job.work_bytes)


cdef combine_into(const Columns *A, const Matrix *W, const Columns *out, Index size, int threads):
    cdef Index p = round_up(W.cols, 8), weight_bytes = round_up(W.rows * p * size, CACHE_LINE), start = 0
    cdef double work = product_work(A, W.cols, size)
    cdef Index parts = parts_for(work, min(8 * threads, A.rows // RUN))
    cdef Index step = round_up(<Index>(A.rows * min(1, WORK_BETWEEN_SIGNALS / (work + 1) * threads)) + 1, RUN)
    cdef Scratch weights = Scratch(weight_bytes)
    cdef Scratch memory = Scratch(parts * 3 * CACHE_LINE * (p + A.cols), False)
    cdef Combination job = Combination(
        A[0], out[0], size, p, parts, 3 * CACHE_LINE * (p + A.cols), weights.data, memory.data)
    kernels_for(size).copy_columns(W, 0, W.rows, weights.data, p, 1)
    while start < A.rows:
        job.A = piece(A, size, start, start + step, 0, A.cols)
        job.out = piece(out, size, start, start + step, 0, out.cols)
        with nogil:
            run_parts(combine_part, &job, parts, threads)
        PyErr_CheckSignals()
        start += step


def combine_columns(tall, weights, out, int threads):
    """out = tall @ weights. `out` may be some of the columns of `tall`."""
    cdef Index size = tall.itemsize
    cdef Columns A = columns_of(tall, size), result = columns_of(out, size, writing=True)
    cdef Matrix W = view(weights)
    if (A.rows, A.cols, result.cols) != (result.rows, W.rows, W.cols):
        raise ValueError("the shapes do not match")
    combine_into(&A, &W, &result, size, threads)


include "gram_schmidt.pxi"
include "symmetric.pxi"
include "one_vector.pxi"
