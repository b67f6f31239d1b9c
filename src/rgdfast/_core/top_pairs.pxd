cimport cython

from .base cimport Scratch
from .kernels cimport Columns, Index, round_up


@cython.final
cdef class TopPairs:
    cdef Index d, k, width, pitch, largest, most_steps, last_steps
    cdef Scratch basis, images, projected, copy, ritz, scores, residuals, work, eigen_work
    cdef object probe_owner
    cdef const double *probe

    cdef bint decompose(self, double *A, Index size, double *values, double *V) noexcept nogil
    cdef bint orthonormalise(self, double *rows, Index count, Index pitch, double least) noexcept nogil
    cdef double iterate(self, const Columns *A, bint is_factor, double tol, double *values,
                        double *V) noexcept nogil
    cdef void multiply(self, const Columns *A, bint is_factor, Index first) noexcept nogil
    cdef bint extend(self, Index m) noexcept nogil
    cdef double *copy_projected(self, Index m) noexcept nogil
    cdef double rayleigh_ritz(self, Index m, double *values, double *V) noexcept nogil
    cdef bint nothing_hides(self, Index m, const double *values) noexcept nogil


cdef inline Index square_pitch(Index size) noexcept nogil:
    """An odd number of cache lines, so that rows share no cache sets."""
    return round_up(size, 8) | 8
