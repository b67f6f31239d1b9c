cimport cython

from .base cimport Scratch
from .kernels cimport Gaps, Index, Matrix


@cython.final
cdef class Problems:
    cdef object owner, codes_owner
    cdef Scratch table
    cdef Matrix first
    cdef Index count, cols, stride
    cdef const double *codes

    cdef Matrix matrix(self, Index index) noexcept nogil
    cdef Gaps gaps(self, Index index, Index fewest) noexcept nogil


@cython.final
cdef class Answers:
    cdef object owners
    cdef Index count, k, d, component_size
    cdef double slack
    cdef char *components
    cdef double *variances
    cdef double *totals
    cdef double *means
    cdef double *scales
    cdef char *solved

    cdef void write(self, Index index, const double *values, const double *V, Index step,
                    const double *factor, double total) noexcept nogil
