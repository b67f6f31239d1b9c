from libc.math cimport ldexp

from .base cimport Scratch
from .kernels cimport F16, F32, Index, Kernels, Matrix

cdef struct Summed:
    double *gram     # pitch x pitch, on and below the diagonal
    double *moments  # follows it in memory

cdef struct Spread:  # variances
    double total
    double noise  # how far our rounding can have moved one
    double floor  # what rounding the input could have made


cdef class SmallCovariance:
    cdef const Kernels *kernels
    cdef Index d, pitch, summed_bytes
    cdef bint center, scale
    cdef double tol, eps
    cdef Scratch tile_memory, sums, pivot, factors

    cdef prepare(self, Index d, Index itemsize, bint center, bint scale, double tol)
    cdef Summed summed_at(self, char *memory) noexcept nogil
    cdef void take_pivot(self, const Matrix *X, Index row) noexcept nogil
    cdef void add_rows(self, const Matrix *X, Index start, Index stop, Summed sums) noexcept nogil
    cdef Summed sum_all(self, const Matrix *X) noexcept nogil
    cdef bint standardise(self, Summed sums, Index n, double spacing, double *mean, double *scales,
                          Spread *spread) noexcept nogil


cdef inline double spacing_of(const Matrix *X) noexcept nogil:
    return ldexp(1, -10 if X.dtype == F16 else -23 if X.dtype == F32 else -52)


cdef inline bint is_clear(double smallest, double error, const Spread *spread, double tol) noexcept nogil:
    """Whether an eigenvalue stands clear of every rounding."""
    return smallest * tol > error + spread.noise and smallest > spread.floor
