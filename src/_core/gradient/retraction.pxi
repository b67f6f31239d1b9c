# The retraction takes a point that a step has moved off the manifold back onto it.
#
#   on the sphere:            R(w + s) = (w + s) / |w + s|
#   on the Stiefel manifold:  R(W + S) = Q, where W + S = Q R and R has a positive diagonal

cdef enum:
    MOST_SWEEPS = 3  # of Gram-Schmidt; two are enough unless a vector is all but dependent


cdef void retraction(double *W, Index k, Index size, Index pitch) noexcept nogil:
    """In place, by Gram-Schmidt on W's k rows, under which no vector flips."""
    cdef Index i, j, _
    cdef double *w
    cdef const double *earlier
    cdef double before, after
    for j in range(k):
        w = W + j * pitch
        after = dot(w, w, size)
        if j:
            for _ in range(MOST_SWEEPS):
                for i in range(j):
                    earlier = W + i * pitch
                    axpy(-dot(earlier, w, size), earlier, w, size)
                before, after = after, dot(w, w, size)
                if after > before / 4:  # so little has cancelled that w is orthogonal to rounding
                    break
        scipy_cblas_dscal(size, 1 / sqrt(after), w, 1)
