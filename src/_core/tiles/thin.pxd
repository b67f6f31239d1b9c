from .kernels cimport Index


cdef void recur_values(Index itemsize, char *x, double a, const char *y, double b, const char *z, double c,
                       Index count) noexcept nogil
