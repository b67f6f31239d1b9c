from .base cimport Scratch
from .kernels cimport Index, Kernels, Matrix
from .standardiser cimport Standardiser

cdef struct Summed:
    double *gram     # pitch x pitch, on and below the diagonal
    double *moments  # follows it in memory


cdef class SmallCovariance:
    cdef const Kernels *kernels
    cdef Index d, pitch, summed_bytes
    cdef Index additions  # of runs to float64 sums, since the pivot was taken
    cdef Scratch tile_memory, sums, pivot, shifts

    cdef prepare(self, Index d, Index itemsize)
    cdef Summed summed_at(self, char *memory) noexcept nogil
    cdef void take_pivot(self, const Matrix *X, Index start, Index stop) noexcept nogil
    cdef void add_rows(self, const Matrix *X, Index start, Index stop, Summed sums) noexcept nogil
    cdef Summed sum_all(self, const Matrix *X) noexcept nogil
    cdef bint standardise(self, Summed sums, const Matrix *X, Standardiser *standardiser) noexcept nogil
