# BLAS on row-major matrices, in either precision.

from libc.limits cimport INT_MAX

from .base cimport enter_blas, leave_blas
from .kernels cimport Index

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
    double scipy_cblas_ddot(int, const double *, int, const double *, int)
    void scipy_cblas_daxpy(int, double, const double *, int, double *, int)
    void scipy_cblas_dscal(int, double, double *, int)
    double scipy_cblas_dnrm2(int, const double *, int)
    int scipy_openblas_get_num_threads()
    void scipy_openblas_set_num_threads(int)
    char *scipy_openblas_get_config()
    char *scipy_openblas_get_corename()


cdef inline void keep_blas_serial() noexcept nogil:
    # A tool that sets the threads of every loaded BLAS may have given ours some.
    if scipy_openblas_get_num_threads() != 1:
        scipy_openblas_set_num_threads(1)


cdef inline void gemm(Index itemsize, bint flip_a, bint flip_b, Index m, Index n, Index depth,
                      const void *A, Index a_pitch, const void *B, Index b_pitch,
                      double keep, void *C, Index c_pitch) noexcept nogil:
    """C = A B + keep C, where C is m x n and a flipped factor is stored transposed."""
    cdef int a = CblasTrans if flip_a else CblasNoTrans, b = CblasTrans if flip_b else CblasNoTrans
    enter_blas()
    if itemsize == 4:
        scipy_cblas_sgemm(CblasRowMajor, a, b, m, n, depth, 1, <const float *>A, a_pitch,
                          <const float *>B, b_pitch, keep, <float *>C, c_pitch)
    else:
        scipy_cblas_dgemm(CblasRowMajor, a, b, m, n, depth, 1, <const double *>A, a_pitch,
                          <const double *>B, b_pitch, keep, <double *>C, c_pitch)
    leave_blas()


cdef inline void syrk(Index itemsize, Index rows, Index cols, const void *A, Index a_pitch,
                      void *C, Index c_pitch) noexcept nogil:
    """C += A'A, on and below the diagonal."""
    enter_blas()
    if itemsize == 4:
        scipy_cblas_ssyrk(CblasRowMajor, CblasLower, CblasTrans, cols, rows, 1, <const float *>A,
                          a_pitch, 1, <float *>C, c_pitch)
    else:
        scipy_cblas_dsyrk(CblasRowMajor, CblasLower, CblasTrans, cols, rows, 1, <const double *>A,
                          a_pitch, 1, <double *>C, c_pitch)
    leave_blas()


cdef inline void gram_matrix(const double *Z, Index rows, Index cols, Index pitch, bint of_rows,
                             double keep, double *G, Index g_pitch) noexcept nogil:
    """G = Z'Z + keep G, or the same with Z Z', on and below the diagonal."""
    enter_blas()
    scipy_cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans if of_rows else CblasTrans,
                      rows if of_rows else cols, cols if of_rows else rows, 1, Z, pitch, keep, G, g_pitch)
    leave_blas()


cdef inline int check_blas_size(Index count, str what) except -1:
    if count > INT_MAX:
        raise ValueError(f"{what} has {count:,} entries, and 32-bit BLAS takes at most {INT_MAX:,}.")
    return 0
