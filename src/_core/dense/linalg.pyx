"""Dense linear algebra: products, copies and small factorisations."""

from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.limits cimport INT_MAX
from libc.math cimport fabs, hypot, isfinite, sqrt
from libc.string cimport memcpy, memset

from .base cimport (
    WORK_BETWEEN_SIGNALS, Scratch, enter_blas, has_real_rows, is_aligned, kernels_for, leave_blas, packed,
    padded, run_parts, view,
)
from .blas cimport (
    CblasNoTrans, CblasRowMajor, CblasTrans, check_blas_size, gemm, scipy_cblas_ddot, scipy_cblas_dnrm2,
    scipy_cblas_dsyrk,
)
from .kernels cimport F64, Index, Matrix, eigen_work, round_up

import numpy as np


# Products and copies.

cdef enum:
    UPDATED_ROWS = 96  # in a part
    FEWEST_IN_A_STEP = 256  # rows or columns, between two looks at Ctrl-C: fewer would slow BLAS


cdef inline Index lines_in_a_step(double work_for_each) noexcept:
    return max(FEWEST_IN_A_STEP, <Index>(WORK_BETWEEN_SIGNALS / work_for_each))


cdef blas_operand(array, Matrix *X):
    """The array in float64 with one unit stride, copied only if need be. X is kept as its view."""
    cdef Index small = min(X.row_stride, X.col_stride), large = max(X.row_stride, X.col_stride)
    cdef Index run = X.cols if X.col_stride == 8 else X.rows
    cdef bint has_pitch = large % 8 == 0 and run <= large // 8 <= INT_MAX
    if X.dtype != F64 or X.swapped or small != 8 or not has_pitch:
        array = np.array(array, np.float64, order="C")
        X[0] = view(array)
    return array


def matmul(left, right):
    """The float64 product of two matrices, without waking NumPy's threads."""
    cdef Matrix A = view(left), B = view(right)
    check_blas_size(max(A.rows, A.cols, B.rows, B.cols), "A row or column of this product")
    left, right = blas_operand(left, &A), blas_operand(right, &B)
    if A.cols != B.rows:
        raise ValueError(f"cannot multiply shapes {left.shape} and {right.shape}")
    product = np.zeros((A.rows, B.cols))
    cdef char *C = view(product).data
    cdef Index top = 0, rows
    while top < A.rows and A.cols and B.cols:
        rows = min(lines_in_a_step(<double>A.cols * B.cols), A.rows - top)
        with nogil:
            gemm(8, A.col_stride != 8, B.col_stride != 8, rows, B.cols, A.cols,
                 A.data + top * A.row_stride, max(A.row_stride, A.col_stride) // 8,
                 B.data, max(B.row_stride, B.col_stride) // 8, 1, C + 8 * top * B.cols, B.cols)
        top += rows
        PyErr_CheckSignals()
    return product


cdef struct Update:
    Matrix total, left, right


cdef void update_rows(void *update, int part, int seat) noexcept nogil:
    cdef const Update *job = <Update *>update
    cdef Index row = part * UPDATED_ROWS, depth = job.left.cols
    gemm(8, False, True, min(UPDATED_ROWS, job.total.rows - row), job.total.cols, depth,
         job.left.data + 8 * row * depth, depth, job.right.data, depth, 1,
         job.total.data + row * job.total.row_stride, job.total.row_stride // 8)


def add_product(total, left, right, int threads):
    """total += left right', in float64."""
    left, right = np.ascontiguousarray(left, np.float64), np.ascontiguousarray(right, np.float64)
    cdef Update job = Update(view(total, writing=True), view(left), view(right))
    if not (has_real_rows(&job.total, 8) and is_aligned(&job.total, 8)
            and total.shape == (len(left), len(right)) and job.left.cols == job.right.cols):
        raise ValueError("expected float64 rows of the product's shape")
    with nogil:
        run_parts(update_rows, &job, round_up(job.total.rows, UPDATED_ROWS) // UPDATED_ROWS, threads)


def copy_columns(matrix, out):
    """out[...] = matrix, where NumPy would spend longer on each short row than on its values."""
    cdef Matrix X = view(matrix), Y = view(out, writing=True)
    cdef Index size = Y.itemsize
    if not (is_aligned(&Y, size) and (X.rows, X.cols) == (Y.rows, Y.cols)):
        raise ValueError("expected floats of the matrix's shape")
    with nogil:
        kernels_for(size).copy_columns(&X, 0, X.rows, Y.data, Y.row_stride // size, Y.col_stride // size)


def add_lower(total, square):
    """total += square, on and below the diagonal."""
    cdef Index size = len(square), i
    cdef double *G = <double *>packed(total, 8, size, size)
    cdef const double *added = <const double *>packed(square, 8, size, size)
    if size != padded(size, 8) or not total.flags.writeable:
        raise ValueError("expected padded squares, and a total that can be written")
    with nogil:
        for i in range(size):
            kernels_for(8).short_axpy(1, added + i * size, G + i * size, i + 1)


def clear_lower(square):
    cdef Index size = len(square), i
    cdef double *G = <double *>packed(square, 8, size, size)
    with nogil:
        for i in range(size):
            memset(G + i * size, 0, 8 * (i + 1))


def mirror_lower(square):
    """Copies a float64 matrix's lower triangle over its upper one."""
    cdef Index size = len(square), top, left, i, j
    cdef double *G = <double *>packed(square, 8, size, size)
    with nogil:
        for top in range(0, size, 16):
            for left in range(0, top + 1, 16):
                for j in range(left, min(left + 16, size)):
                    for i in range(max(top, j + 1), min(top + 16, size)):
                        G[j * size + i] = G[i * size + j]


# Small dense factorisations in float64. LAPACK is column-major, so it sees our transposes.

cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dsyevd(int, char, char, int, double *, int, double *)
    int scipy_LAPACKE_dpotrf_work(int, char, int, double *, int)
    int scipy_LAPACKE_dtrtri_work(int, char, char, int, double *, int)

cdef extern from "cblas.h" nogil:
    enum: CblasLeft, CblasRight, CblasUpper, CblasNonUnit
    void scipy_cblas_dtrsm(int, int, int, int, int, int, int, double, const double *, int, double *, int)
    void scipy_cblas_dtrmm(int, int, int, int, int, int, int, double, const double *, int, double *, int)


cpdef enum:
    LARGEST_EIGENPROBLEM = 32766  # beyond it, dsyevd's workspace of 2 n^2 + 6 n + 1 overflows an int


cdef check_lapack(int code, str routine):
    if code == -1010:
        raise MemoryError(f"LAPACK's {routine} could not allocate its workspace")
    if code:
        raise np.linalg.LinAlgError(f"LAPACK's {routine} failed with code {code}")


cdef class Eigensolver:
    """The `count` largest eigenvalues of symmetric matrices of one size, and the first k's vectors."""

    def __init__(self, Index size, Index k, Index count):
        if not 1 <= k <= count <= size:
            raise ValueError(f"cannot find {k} eigenvalues of a matrix of size {size}")
        if size > LARGEST_EIGENPROBLEM:  # a partial solution falls back on dsyevd too
            raise ValueError(
                f"A dense eigenproblem of size {size:,} is too large: the workspace of 32-bit LAPACK "
                f"overflows beyond size {<Index>LARGEST_EIGENPROBLEM:,}.")
        self.size, self.k, self.count = size, k, count
        self.pitch = padded(size, 8)
        if size > 64:
            self.pitch |= 8  # an odd number of cache lines, so that rows share no cache sets
        self.copy = Scratch(8 * self.pitch * self.pitch)
        self.work = Scratch(8 * eigen_work(size, k if self.is_partial() else 0))

    cdef bint is_partial(self) noexcept nogil:
        return self.size <= 112 or 2 * self.k <= self.size

    cdef double *load(self, const char *matrix, Index stride) noexcept nogil:
        cdef double *A = <double *>self.copy.data
        cdef Index i
        for i in range(self.size):
            memcpy(A + i * self.pitch, matrix + i * stride, 8 * (i + 1))
        return A

    cdef int solve(self, const char *matrix, Index stride, double *values,
                   double *V) noexcept nogil:
        """Reads the lower triangle, and fills V's k rows. Returns LAPACK's code."""
        cdef Index n = self.size, i
        cdef double *work = <double *>self.work.data
        cdef double *A = self.load(matrix, stride)
        if self.is_partial():
            if kernels_for(8).top_eigenpairs(A, n, self.pitch, self.k, self.count, values, V, work):
                return 0
            self.load(matrix, stride)
        enter_blas()
        cdef int code = scipy_LAPACKE_dsyevd(LAPACK_COL_MAJOR, b"V", b"U", n, A, self.pitch, work)
        leave_blas()
        for i in range(self.count):
            values[i] = work[n - 1 - i]
        for i in range(self.k):
            memcpy(V + i * n, A + (n - 1 - i) * self.pitch, 8 * n)
        memset(A, 0, 8 * self.pitch * self.pitch)  # a failure may have left NaN in the padding
        return code


def eigh(matrix, Index count, bint all_values=False):
    """A symmetric matrix's `count` largest eigenvalues, descending, and their vectors (columns).

    Only the lower triangle is read.
    """
    cdef Matrix A = view(matrix)
    if A.rows != A.cols:
        raise ValueError("expected a square matrix")
    cdef Eigensolver solver = Eigensolver(A.rows, count, A.rows if all_values else count)
    if not has_real_rows(&A, 8):
        matrix = np.array(matrix, np.float64, order="C")
        A = view(matrix)
    values, vectors = np.empty(solver.count), np.empty((count, A.rows))
    cdef double *t = <double *>view(values).data
    cdef double *V = <double *>view(vectors).data
    cdef int code
    with nogil:
        code = solver.solve(A.data, A.row_stride, t, V)
    check_lapack(code, "dsyevd")
    return values, np.ascontiguousarray(vectors.T)


cdef int invert_band(double *A, Index size, Index first, Index width) noexcept nogil:
    """One step from A to R^-1, where A = R'R. The columns before `first` are R^-1's already."""
    cdef Index rest = size - first - width
    cdef double *square = A + first * size + first
    enter_blas()
    cdef int code = scipy_LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, b"L", width, square, size)
    if rest and not code:  # R's band, and what it leaves of the rows below
        scipy_cblas_dtrsm(CblasRowMajor, CblasLeft, CblasUpper, CblasTrans, CblasNonUnit,
                          width, rest, 1, square, size, square + width, size)
        scipy_cblas_dsyrk(CblasRowMajor, CblasUpper, CblasTrans, rest, width, -1, square + width, size,
                          1, square + width * size + width, size)
    if first and not code:  # the inverse's entries above the square are -R11^-1 R12 R22^-1
        scipy_cblas_dtrmm(CblasRowMajor, CblasLeft, CblasUpper, CblasNoTrans, CblasNonUnit,
                          first, width, 1, A, size, A + first, size)
        scipy_cblas_dtrsm(CblasRowMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit,
                          first, width, -1, square, size, A + first, size)
    code = code or scipy_LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, b"L", b"N", width, square, size)
    leave_blas()
    return code


def inverse_cholesky(matrix):
    """The upper triangular M for which M' matrix M is the identity."""
    work = np.array(matrix, np.float64, order="C")
    cdef Index size = len(work), first = 0, width, i
    cdef double *A = <double *>packed(work, 8, size, size)
    cdef int code
    while first < size:
        width = min(lines_in_a_step(<double>size * size), size - first)
        with nogil:
            code = invert_band(A, size, first, width)
            for i in range(first, first + width):
                memset(A + i * size, 0, 8 * i)
                code = code or not isfinite(A[i * size + i])
        check_lapack(code, "dpotrf")
        first += width
        PyErr_CheckSignals()
    return work


include "jacobi.pxi"
