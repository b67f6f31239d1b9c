from .base cimport Scratch
from .kernels cimport Index


cdef class Eigensolver:
    cdef Index size, k, count, pitch
    cdef Scratch copy, work

    cdef bint is_partial(self) noexcept nogil
    cdef double *load(self, const char *matrix, Index stride) noexcept nogil
    cdef int solve(self, const char *matrix, Index stride, double *values,
                   double *V) noexcept nogil


cdef check_lapack(int code, str routine)
