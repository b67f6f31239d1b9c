"""The rule that every answer is judged by, and where a covariance matrix's rank ends."""

from libc.math cimport fabs, sqrt

cdef double TINY = 1e-300  # keeps 0 / 0 at 0


cpdef double excess(double value, double error, double rounding, double tol) noexcept nogil:
    """A pair's error over what is allowed. It has converged if this is at most 1."""
    return error / (tol * fabs(value) + rounding + TINY)


cpdef double rank_threshold(double rows, double cols) noexcept nogil:
    """A variance is beyond the rank below this many times (spacing rms)^2.

    Rounding adds spacing^2 / 12 to each value, and the largest eigenvalue of such errors'
    covariance is (1 + sqrt(cols / rows))^2 times as much (Marchenko and Pastur).
    """
    cdef double edge = 1 + sqrt(cols / rows)
    return RANK_MARGIN / 12.0 * edge * edge


cdef bint is_accepted(double smallest, double error, const Spread *spread, double tol) noexcept nogil:
    """Whether pairs that each err by at most `error` have converged, and lie within the rank.

    A bound is not computed from the vectors, so it gets no allowance for rounding.
    """
    return excess(smallest, error, 0, tol) <= 1 and smallest - error > spread.floor
