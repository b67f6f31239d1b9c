# Small dense factorisations in float64. LAPACK is column-major, so it sees our transposes.

cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dsyevd(int, char, char, int, double *, int, double *)
    int scipy_LAPACKE_dpotrf(int, char, int, double *, int)
    int scipy_LAPACKE_dtrtri(int, char, char, int, double *, int)


cdef check_lapack(int code, str routine):
    if code == -1010:
        raise MemoryError(f"LAPACK's {routine} could not allocate its workspace")
    if code:
        raise np.linalg.LinAlgError(f"LAPACK's {routine} failed with code {code}")


cdef class Eigensolver:
    """The k largest eigenpairs of symmetric matrices of one size, without the GIL."""

    cdef Index size, k, pitch
    cdef Scratch copy, work

    def __init__(self, Index size, Index k):
        if not 1 <= k <= size:
            raise ValueError(f"cannot find {k} eigenvalues of a matrix of size {size}")
        self.size, self.k = size, k
        self.pitch = padded(size, 8) | (8 if size > 64 else 0)  # so that rows share no cache sets
        self.copy = Scratch(8 * self.pitch * self.pitch)
        self.work = Scratch(8 * eigen_work(size, k if self.is_partial() else 0))

    cdef bint is_partial(self) noexcept nogil:
        return self.size <= 64 or 2 * self.k <= self.size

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
            if kernels_for(8).top_eigenpairs(A, n, self.pitch, self.k, values, V, work):
                return 0
            self.load(matrix, stride)
        keep_blas_serial()
        cdef int code = scipy_LAPACKE_dsyevd(LAPACK_COL_MAJOR, b"V", b"U", n, A, self.pitch, work)
        for i in range(self.k):
            values[i] = work[n - 1 - i]
            memcpy(V + i * n, A + (n - 1 - i) * self.pitch, 8 * n)
        memset(A, 0, 8 * self.pitch * self.pitch)  # a failure may have left NaN in the padding
        return code


def eigh(matrix, Index count):
    """A symmetric matrix's `count` largest eigenvalues, descending, and their vectors (columns).

    Only the lower triangle is read.
    """
    cdef Matrix A = view(matrix)
    if not has_real_rows(&A, 8):
        matrix = np.array(matrix, np.float64, order="C")
        A = view(matrix)
    if A.rows != A.cols:
        raise ValueError("expected a square matrix")
    cdef Eigensolver solver = Eigensolver(A.rows, count)
    values, vectors = np.empty(count), np.empty((count, A.rows))
    cdef double *t = <double *>view(values).data
    cdef double *V = <double *>view(vectors).data
    cdef int code
    with nogil:
        code = solver.solve(A.data, A.row_stride, t, V)
    check_lapack(code, "dsyevd")
    return values, np.ascontiguousarray(vectors.T)


def inverse_cholesky(matrix):
    """The upper triangular M for which M' matrix M is the identity."""
    work = np.array(matrix, np.float64, order="C")
    cdef int size = len(work), code
    cdef double *A = <double *>packed(work, 8, size, size)
    keep_blas_serial()
    with nogil:
        code = (scipy_LAPACKE_dpotrf(LAPACK_COL_MAJOR, b"L", size, A, size)
                or scipy_LAPACKE_dtrtri(LAPACK_COL_MAJOR, b"L", b"N", size, A, size))
    check_lapack(code, "dpotrf")
    return np.triu(work)


def eigenvalues(matrix):
    """All of a symmetric matrix's eigenvalues, descending."""
    work = np.array(matrix, np.float64, order="C")
    cdef int size = len(work), code
    cdef double *A = <double *>packed(work, 8, size, size)
    values = np.empty(size)
    cdef double *t = <double *>view(values).data
    keep_blas_serial()
    with nogil:
        code = scipy_LAPACKE_dsyevd(LAPACK_COL_MAJOR, b"N", b"L", size, A, size, t)
    check_lapack(code, "dsyevd")
    return values[::-1].copy()
