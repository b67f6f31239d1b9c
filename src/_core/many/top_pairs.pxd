cimport cython

from .base cimport Scratch
from .kernels cimport Columns, Index, round_up


@cython.final
cdef class TopPairs:
    cdef Index d, k, pitch, largest, most_steps, first_check
    cdef bint gave_up  # on iterating, for the rest of this run
    cdef Columns matrix
    cdef bint is_factor
    cdef Scratch start, basis, images, diagonal, beside, projected, ritz, work, eigen_work
    cdef object randoms_owner
    cdef const double *randoms

    cdef bint decompose(self, double *A, Index size, double *values, double *V) noexcept nogil
    cdef void begin_run(self) noexcept nogil
    cdef double iterate(self, Columns A, bint is_factor, double tol, double *values, double *V) noexcept nogil
    cdef void multiply(self, const double *v, double *image) noexcept nogil
    cdef void project_out(self, Index m, double *v) noexcept nogil
    cdef bint extend(self, Index m) noexcept nogil
    cdef double rayleigh_ritz(self, Index m, double *values) noexcept nogil
    cdef double measure(self, Index m, const double *values, double *V) noexcept nogil
    cdef bint nothing_hides(self, Index m, double level) noexcept nogil


cdef bint orthonormalise(double *rows, Index count, Index d) noexcept nogil


cdef inline Index square_pitch(Index size) noexcept nogil:
    """An odd number of cache lines, so that rows share no cache sets."""
    return round_up(size, 8) | 8
