from libc.float cimport DBL_EPSILON, FLT_EPSILON

from .base cimport Scratch
from .kernels cimport F16, F32, Index, Kernels, Matrix

cpdef enum:
    RANK_MARGIN = 3  # a real variance is at least this many times what rounding the input adds

cdef enum:
    HANDOVER = 4  # within this factor of the rank's threshold, the general route decides
    SUM_ROUNDINGS = 16  # a sum of squares errs by this many eps: tiles are short, and added in float64
    EIGENSOLVER_ROUNDINGS = 4  # an eigenpair errs by this many eps of the largest value

cdef struct Summed:
    double *gram     # pitch x pitch, on and below the diagonal
    double *moments  # follows it in memory

cdef struct Spread:  # variances
    double total
    double noise  # how far our rounding can have moved one
    double floor  # above this, one is clearly within the rank


cdef class SmallCovariance:
    cdef const Kernels *kernels
    cdef Index d, pitch, summed_bytes
    cdef bint center, scale
    cdef double tol, eps
    cdef Scratch tile_memory, sums, pivot, shifts

    cdef prepare(self, Index d, Index itemsize, bint center, bint scale, double tol)
    cdef Summed summed_at(self, char *memory) noexcept nogil
    cdef void take_pivot(self, const Matrix *X, Index row) noexcept nogil
    cdef void add_rows(self, const Matrix *X, Index start, Index stop, Summed sums) noexcept nogil
    cdef Summed sum_all(self, const Matrix *X) noexcept nogil
    cdef bint standardise(self, Summed sums, Index n, double spacing, double *mean, double *scales,
                          double *factor, Spread *spread) noexcept nogil


cdef inline double spacing_of(const Matrix *X) noexcept nogil:
    """The relative spacing of the stored values. Integers are read as float64."""
    if X.dtype == F16:
        return 1.0 / 1024
    return FLT_EPSILON if X.dtype == F32 else DBL_EPSILON


cdef inline double eigensolver_error(double largest) noexcept nogil:
    return EIGENSOLVER_ROUNDINGS * DBL_EPSILON * largest


cdef inline bint is_clear(double smallest, double error, const Spread *spread, double tol) noexcept nogil:
    """Whether an eigenvalue is known to `tol`, and lies within the rank."""
    cdef double blur = error + spread.noise
    return smallest * tol > blur and smallest - blur > spread.floor
