# BLAS on row-major matrices, in either precision.

cdef extern from "cblas.h" nogil:
    enum: CblasRowMajor, CblasNoTrans, CblasTrans, CblasLower
    void scipy_cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *,
                           int, float, float *, int)
    void scipy_cblas_dgemm(int, int, int, int, int, int, double, const double *, int,
                           const double *, int, double, double *, int)
    void scipy_cblas_ssyrk(int, int, int, int, int, float, const float *, int, float, float *, int)
    void scipy_cblas_dsyrk(int, int, int, int, int, double, const double *, int, double, double *,
                           int)
    void scipy_cblas_dsymv(int, int, int, double, const double *, int, const double *, int, double,
                           double *, int)
    double scipy_cblas_dnrm2(int, const double *, int)
    int scipy_openblas_get_num_threads()
    void scipy_openblas_set_num_threads(int)
    char *scipy_openblas_get_config()
    char *scipy_openblas_get_corename()


def blas_version():
    return " ".join(scipy_openblas_get_config().decode().split()[:2])


def blas_kernel():
    return scipy_openblas_get_corename().decode()


cdef inline void keep_blas_serial() noexcept nogil:
    # threadpoolctl finds our copy of OpenBLAS too, and may have given it threads.
    if scipy_openblas_get_num_threads() != 1:
        scipy_openblas_set_num_threads(1)


cdef void gemm(Index itemsize, bint flip_a, bint flip_b, Index m, Index n, Index depth,
               const void *A, Index a_pitch, const void *B, Index b_pitch,
               double keep, void *C, Index c_pitch) noexcept nogil:
    """C = A B + keep C, where C is m x n and a flipped factor is stored transposed."""
    cdef int a = CblasTrans if flip_a else CblasNoTrans, b = CblasTrans if flip_b else CblasNoTrans
    keep_blas_serial()
    if itemsize == 4:
        scipy_cblas_sgemm(CblasRowMajor, a, b, m, n, depth, 1, <const float *>A, a_pitch,
                          <const float *>B, b_pitch, keep, <float *>C, c_pitch)
    else:
        scipy_cblas_dgemm(CblasRowMajor, a, b, m, n, depth, 1, <const double *>A, a_pitch,
                          <const double *>B, b_pitch, keep, <double *>C, c_pitch)


cdef void syrk(Index itemsize, Index rows, Index cols, const void *A, Index a_pitch,
               void *C, Index c_pitch) noexcept nogil:
    """C += A'A, on and below the diagonal."""
    keep_blas_serial()
    if itemsize == 4:
        scipy_cblas_ssyrk(CblasRowMajor, CblasLower, CblasTrans, cols, rows, 1, <const float *>A,
                          a_pitch, 1, <float *>C, c_pitch)
    else:
        scipy_cblas_dsyrk(CblasRowMajor, CblasLower, CblasTrans, cols, rows, 1, <const double *>A,
                          a_pitch, 1, <double *>C, c_pitch)


cdef blas_operand(array, Matrix *X):
    """The array in float64 with one unit stride, copied only if need be, and its view."""
    X[0] = view(array)
    cdef Index small = min(X.row_stride, X.col_stride), large = max(X.row_stride, X.col_stride)
    cdef Index run = X.cols if X.col_stride == 8 else X.rows
    if X.dtype != F64 or X.swapped or small != 8 or large % 8 or large < 8 * run:
        array = np.array(array, np.float64, order="C")
        X[0] = view(array)
    return array


def matmul(left, right):
    """The float64 product of two matrices, without waking NumPy's threads."""
    cdef Matrix A, B
    left, right = blas_operand(left, &A), blas_operand(right, &B)
    if A.cols != B.rows:
        raise ValueError(f"cannot multiply shapes {left.shape} and {right.shape}")
    product = np.zeros((A.rows, B.cols))
    cdef char *C = view(product).data
    if A.rows and A.cols and B.cols:
        with nogil:
            gemm(8, A.col_stride != 8, B.col_stride != 8, A.rows, B.cols, A.cols,
                 A.data, max(A.row_stride, A.col_stride) // 8,
                 B.data, max(B.row_stride, B.col_stride) // 8, 1, C, B.cols)
    return product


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
