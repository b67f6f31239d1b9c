# Small dense factorisations in float64. LAPACK is column-major, so it sees our transposes.

cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dsyevd(int, char, char, int, double *, int, double *)
    int scipy_LAPACKE_dpotrf(int, char, int, double *, int)
    int scipy_LAPACKE_dtrtri(int, char, char, int, double *, int)
    int scipy_LAPACKE_dsyevr(int, char, char, char, int, double *, int, double, double, int, int,
                             double, int *, double *, double *, int, int *)


cdef check_lapack(int code, str routine):
    if code == -1010:
        raise MemoryError(f"LAPACK's {routine} could not allocate its workspace")
    if code:
        raise np.linalg.LinAlgError(f"LAPACK's {routine} failed with code {code}")


def eigh(matrix, Index count):
    """A symmetric matrix's `count` largest eigenvalues, descending, and their vectors (columns)."""
    work = np.array(matrix, np.float64, order="C")
    cdef int size = len(work), found = 0, code
    if not 1 <= count <= size:
        raise ValueError(f"cannot find {count} eigenvalues of a matrix of size {size}")
    cdef double *A = <double *>packed(work, 8, size, size)
    values = np.empty(size)
    cdef double *t = <double *>view(values).data
    cdef double *V
    cdef Scratch support
    keep_blas_serial()
    if 6 * count < size:
        vectors = np.empty((count, size))
        V = <double *>view(vectors).data
        support = Scratch(2 * size * sizeof(int))
        with nogil:
            code = scipy_LAPACKE_dsyevr(LAPACK_COL_MAJOR, b"V", b"I", b"L", size, A, size, 0, 0,
                                        size - count + 1, size, 0, &found, t, V, size,
                                        <int *>support.data)
        if code == 0 and found == count:
            return values[count - 1::-1].copy(), vectors[::-1].T.copy()
        work[:] = matrix  # inverse iteration can fail on a large cluster
    with nogil:
        code = scipy_LAPACKE_dsyevd(LAPACK_COL_MAJOR, b"V", b"L", size, A, size, t)
    check_lapack(code, "dsyevd")
    return values[::-1][:count].copy(), work[::-1][:count].T.copy()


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
