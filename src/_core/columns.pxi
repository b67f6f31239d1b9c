# Per-column arithmetic that would otherwise take most of the time of a small fit.

from libc.math cimport INFINITY, fabs, isfinite, ldexp, rint


cdef inline double power_of_two(double x) noexcept nogil:
    """The power of two in (x, 2x], within the range whose inverses are finite."""
    cdef uint64_t bits
    x = max(ldexp(1, -1020), min(2 * x, ldexp(1, 1020)))
    memcpy(&bits, &x, 8)
    bits &= 0x7ffULL << 52
    memcpy(&x, &bits, 8)
    return x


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
    cdef double x, share = 1.0 / max(n, 1)
    with nogil:
        for i in range(n - 1, -1, -1):
            for j in range(d):
                origin[j] = X[i * d + j] if fabs(X[i * d + j]) < INFINITY else origin[j]
        for i in range(n):
            for j in range(d):
                x = (X[i * d + j] - origin[j]) * share
                count[j] += 1.0 if fabs(x) < INFINITY else 0.0
                x = x if fabs(x) < INFINITY else 0.0
                pivot[j] += x
                spread[j] += fabs(x)
        for j in range(d):
            if count[j]:
                spread[j] *= n / count[j]
                pivot[j] = pivot_near(origin[j] + pivot[j] * (n / count[j]), spread[j])
    return guesses[0], guesses[1]
