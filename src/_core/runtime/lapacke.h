/* The part of LAPACKE that we call. The header that comes with OpenBLAS for Windows does not compile. */
#pragma once

enum { LAPACK_COL_MAJOR = 102 };

int scipy_LAPACKE_dgemqrt_work(int layout, char side, char flip, int rows, int cols, int reflectors, int block,
                               const double *V, int v_pitch, const double *T, int t_pitch, double *C, int c_pitch,
                               double *work);
int scipy_LAPACKE_dgeqrt_work(int layout, int rows, int cols, int block, double *A, int pitch, double *T,
                              int t_pitch, double *work);
int scipy_LAPACKE_dlarfg_work(int size, double *first, double *rest, int stride, double *tau);
int scipy_LAPACKE_dpotrf_work(int layout, char half, int size, double *A, int pitch);
int scipy_LAPACKE_dsyevd(int layout, char job, char half, int size, double *A, int pitch, double *values);
int scipy_LAPACKE_dtrtri_work(int layout, char half, char diagonal, int size, double *A, int pitch);
