# The SARAH recursion, by which iRSRG follows the gradient from one exact value (Chen, Xu and Li, 2022).
# Over b fresh rows a:
#
#   SARAH:  G_t = G_t-1 + (1/b) sum a a' (W_t - W_t-1)
#   plain:  G_t =         (1/b) sum a a' W_t
#
# So SARAH differs in what the rows multiply, and in what a step leaves of G. G is not transported.


cdef inline const double *sarah_factor(const double *W, const double *moved, bint is_sarah) noexcept nogil:
    """What a a' multiplies. `moved` is W_t - W_t-1."""
    return moved if is_sarah else W


cdef inline void sarah_carry(double *G, Index count, bint is_sarah) noexcept nogil:
    """Readies G for the next batch."""
    if not is_sarah:
        memset(G, 0, 8 * count)
