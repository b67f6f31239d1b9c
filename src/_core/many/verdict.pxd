# What the compiled loops share with `_methods/verdict.py` and `_rounding.py`, which say more of each.

from libc.float cimport DBL_EPSILON

cpdef enum:
    PRODUCT_ROUNDINGS = 16  # a short sum of products errs by this many eps of their magnitudes' sum
    EIGENSOLVER_ROUNDINGS = 4  # an eigenpair errs by this many eps of the largest value
    RANK_MARGIN = 3  # a real variance is at least this many times what rounding the input adds

cdef struct Spread:  # of a standardised problem
    double total  # variance
    double noise  # bounds the norm of our error in its covariance matrix
    double scale_error  # bounds the relative error of each squared scale
    double floor  # a variance above this is clearly within the rank


cpdef double excess(double value, double error, double rounding, double tol) noexcept nogil
cpdef double rank_threshold(double rows, double cols) noexcept nogil
cdef bint is_accepted(double smallest, double error, const Spread *spread, double tol) noexcept nogil


cdef inline double error_bound(double largest, double residual, const Spread *spread) noexcept nogil:
    """Of |C v - t v| for the exact C, given the `residual` for the matrix that was solved."""
    return residual + spread.noise + (EIGENSOLVER_ROUNDINGS * DBL_EPSILON + spread.scale_error) * largest
