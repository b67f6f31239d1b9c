# Lanczos on one vector, for an explicit matrix that stays in cache. No step goes through Python.


def top_pairs_by_one_vector(matrix, Index k, randoms, double tol, Index most_steps):
    """The values, and the vectors as rows. None if it has given up, as it does on a repeated value.

    `randoms` are two rows of normal numbers.
    """
    cdef Matrix A = view(matrix)
    cdef Index size = A.rows, pitch = square_pitch(size), i
    if not (has_real_rows(&A, 8) and size == A.cols == randoms.shape[1]):
        raise ValueError("expected a square of float64 rows, and randoms of its size")
    cdef TopPairs pairs = TopPairs(k, randoms, 0, most_steps)
    cdef Scratch lower = Scratch(8 * pitch * round_up(size, 8), False)
    values, vectors = np.empty(k), np.empty((k, size))
    cdef double *t = <double *>view(values).data
    cdef double *V = <double *>view(vectors).data
    cdef double residual
    with nogil:
        for i in range(round_up(size, 8)):
            if i < size:
                memcpy(lower.data + 8 * i * pitch, A.data + i * A.row_stride, 8 * (i + 1))
                memset(lower.data + 8 * (i * pitch + i + 1), 0, 8 * (round_up(i + 1, 8) - i - 1))
            else:
                memset(lower.data + 8 * i * pitch, 0, 8 * pitch)
        pairs.begin_run()
        residual = pairs.iterate(Columns(lower.data, size, size, pitch), False, tol, t, V)
    return (values, vectors) if residual <= tol else None
