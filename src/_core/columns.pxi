# Per-column arithmetic that would otherwise take most of the time of a small fit.

from libc.math cimport fabs, frexp, isfinite, ldexp, rint


cdef inline double power_of_two(double x) noexcept nogil:
    """The power of two in (x, 2x], within the range whose inverses are finite."""
    cdef int exponent
    frexp(x, &exponent)
    return ldexp(1, max(-1020, min(exponent, 1020)))


cdef inline double pivot_near(double centre, double spread) noexcept nogil:
    """A number near `centre` with few bits, so that integers minus it multiply exactly."""
    cdef double grid = power_of_two(spread / 8)
    return rint(centre / grid) * grid if fabs(centre) < 1e15 * spread else centre


def guess_columns(sample):
    """A pivot and a rough spread for each column, from the finite values of a few rows."""
    rows = np.asarray(sample, np.float64, order="C")
    cdef Index n = rows.shape[0], d = rows.shape[1], i, j
    guesses = np.zeros((4, d))
    cdef const double *X = <const double *>packed(rows, 8, n, d)
    cdef double *pivot = <double *>view(guesses).data
    cdef double *spread = pivot + d
    cdef double *origin = spread + d
    cdef double *count = origin + d
    with nogil:
        for i in range(n):
            for j in range(d):
                if isfinite(X[i * d + j]):
                    if not count[j]:
                        origin[j] = X[i * d + j]
                    count[j] += 1
                    pivot[j] += (X[i * d + j] - origin[j]) / n
                    spread[j] += fabs(X[i * d + j] - origin[j]) / n
        for j in range(d):
            if count[j]:
                spread[j] *= n / count[j]
                pivot[j] = pivot_near(origin[j] + pivot[j] * (n / count[j]), spread[j])
    return guesses[0], guesses[1]
