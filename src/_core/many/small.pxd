from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport sqrt

from .base cimport Scratch
from .kernels cimport F16, F32, Index, Kernels, Matrix

cpdef enum:
    RANK_MARGIN = 3  # a real variance is at least this many times what rounding the input adds

cdef enum:
    HANDOVER = 4  # within this factor of the rank's threshold, the general route decides
    SUM_ROUNDINGS = 16  # a sum of squares errs by this many eps: tiles are short, and added in float64
    EIGENSOLVER_ROUNDINGS = 4  # an eigenpair errs by this many eps of the largest value

# Within these, no square or sum of squares leaves float32's range, and no product of two float64's.
cdef extern from *:
    const double LEAST_SQUARE "1e-30", MOST_SQUARE "1e30", MOST_TOTAL "1e60"

cdef struct Summed:
    double *gram     # pitch x pitch, on and below the diagonal
    double *moments  # follows it in memory

cdef struct Spread:  # variances
    double total
    double noise  # how far our rounding can have moved one
    double floor  # above this, one is clearly within the rank

cdef struct Column:  # variances
    double summed  # about the pivot
    double variance
    double mean_square
    bint varies

cdef struct Standard:  # what one problem's columns are held to
    double floor_per_square
    double eps
    double tol
    bint center
    bint scale


cdef Standard standard_for(Index rows, Index cols, double spacing, double eps, double tol, bint center,
                           bint scale) noexcept nogil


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


cdef inline bint admit(const Column *column, const Standard *standard, double *scale, double *factor,
                       Spread *spread) noexcept nogil:
    """Sets a column's scale and factor and adds it to the spread, unless it needs more care."""
    factor[0] = scale[0] = 1
    if not column.varies:  # a constant adds no rounding, at any size
        if standard.center or standard.scale:
            factor[0] = 0
        else:
            spread.total += column.mean_square
        return True
    if not LEAST_SQUARE < column.summed < MOST_SQUARE:
        return False
    cdef double noise = SUM_ROUNDINGS * standard.eps * column.summed
    cdef double floor = standard.floor_per_square * column.mean_square
    if standard.scale:
        if not (column.variance * standard.tol > noise and column.variance > floor):
            return False
        scale[0] = sqrt(column.variance)
        factor[0] = 1 / scale[0]
    cdef double gain = factor[0] * factor[0]
    spread.total += gain * (column.variance if standard.center else column.mean_square)
    spread.noise, spread.floor = max(spread.noise, gain * noise), max(spread.floor, gain * floor)
    return True


cdef inline double eigensolver_error(double largest) noexcept nogil:
    return EIGENSOLVER_ROUNDINGS * DBL_EPSILON * largest


cdef inline bint is_clear(double smallest, double error, const Spread *spread, double tol) noexcept nogil:
    """Whether an eigenvalue is known to `tol`, and lies within the rank."""
    cdef double blur = error + spread.noise
    return smallest * tol > blur and smallest - blur > spread.floor
