cimport cython

from .base cimport Scratch
from .kernels cimport Gaps, Index, Matrix
from .standardiser cimport Standardiser

cdef struct Pairs:  # the top k of a standardised problem's matrix
    const double *values
    const double *vectors  # as rows
    Index step  # between two entries of either
    double residual  # the largest |C v - t v|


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
    cdef bint center, scale
    cdef double tol, slack
    cdef char *components
    cdef double *variances
    cdef double *totals
    cdef double *means
    cdef double *scales
    cdef char *solved

    cdef void aim(self, Index index, Standardiser *standardiser, double *work) noexcept nogil
    cdef void offer(self, Index index, Pairs found, const Standardiser *standardiser) noexcept nogil
