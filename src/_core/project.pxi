# Scores of a few rows, straight from a model's attributes: the case where latency is all.


cdef inline void store_row(const Matrix *out, Index row, const double *values) noexcept nogil:
    cdef char *place = out.data + row * out.row_stride
    cdef Index j
    for j in range(out.cols):
        if out.itemsize == 4:
            (<float *>place)[j] = <float>values[j]
        else:
            (<double *>place)[j] = values[j]


def project_rows(rows, mean, scale, axes, gains, out):
    """out = ((rows - mean) / scale) axes' gains. Returns False on anything unusual."""
    cdef Matrix X = view(rows), V = view(axes), T = view(out, writing=True)
    cdef Index d = X.cols, k = V.rows, i, j
    if not ((has_real_rows(&V, 4) or has_real_rows(&V, 8)) and V.cols == d
            and (has_real_rows(&T, 4) or has_real_rows(&T, 8)) and (T.rows, T.cols) == (X.rows, k)):
        return False
    cdef const double *spread = <const double *>packed(scale, 8, d)
    cdef const double *gain = <const double *>packed(gains, 8, k)
    cdef const Kernels *kernels = kernels_for(8)
    cdef Recipe centred = Recipe(packed(mean, 8, d), NULL, NULL, NULL, 0, False, 0)
    cdef Scratch memory = Scratch(8 * (padded(d) + X.rows * k))
    cdef double *z = <double *>memory.data
    cdef double *scores = z + padded(d)
    cdef Tile tile = Tile(z, 1, d, padded(d), kernels.lanes)
    cdef Matrix row = X
    row.rows = 1
    for i in range(X.rows):
        row.data = X.data + i * X.row_stride
        kernels.load(&row, &centred, 0, 0, &tile)
        for j in range(d):
            z[j] /= spread[j]
        kernels.dots(&V, z, scores + i * k)
    for i in range(X.rows * k):
        scores[i] *= gain[i % k] if gain else 1
        if not fabs(scores[i]) < (3e38 if T.itemsize == 4 else 1e308):
            return False
    for i in range(X.rows):
        store_row(&T, i, scores + i * k)
    return True
