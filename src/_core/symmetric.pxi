# The product with a dense, symmetric matrix. Memory is the limit, so only its lower half is read.

cdef enum:
    STRIP_ROWS = 48
    STRIP_RUN = 240  # columns at a time: whole steps of both kernels


def add_symmetric_product(block, Index first, factor, total):
    """Adds the part of total = A factor that is owed to A's rows `first` on. Both have contiguous columns."""
    cdef Matrix X = view(block)
    cdef Index size = factor.itemsize, row = 0, rows, col, diagonal, i, c
    cdef Columns W = columns_of(factor, size), G = columns_of(total, size, writing=True)
    if not (X.cols == W.rows == G.rows and W.cols == G.cols and 0 <= first <= X.cols - X.rows):
        raise ValueError("expected rows of a square matrix, and columns of its size")
    cdef const Kernels *kernels = kernels_for(size)
    cdef bint in_place = has_real_rows(&X, size) and is_aligned(&X, size)
    cdef Index p = round_up(W.cols, 8)
    cdef Scratch loaded = Scratch(0 if in_place else STRIP_ROWS * STRIP_RUN * size)
    cdef Scratch weights = Scratch(STRIP_ROWS * p * size), sums = Scratch(8 * STRIP_ROWS * W.cols)
    cdef Scratch work = Scratch(3 * CACHE_LINE * (p + STRIP_ROWS), False)
    cdef Matrix by_rows = view(factor)
    cdef Recipe plain = Recipe(NULL, NULL, NULL, NULL, 0, False, 0)
    cdef Tile tile = Tile(loaded.data, 0, 0, STRIP_RUN, kernels.lanes)
    cdef Columns A, own_W = W, own_G = G
    cdef double *T = <double *>sums.data
    with nogil:
        while row < X.rows:
            rows, diagonal, col = min(STRIP_ROWS, X.rows - row), first + row, 0
            kernels.copy_columns(&by_rows, diagonal, rows, weights.data, p, 1)
            memset(T, 0, 8 * rows * W.cols)
            while col <= diagonal:
                A = Columns(X.data + row * X.row_stride + col * size, min(STRIP_RUN, diagonal - col) or rows,
                            rows, X.row_stride // size)
                if not in_place:
                    tile.rows, tile.cols, A.data, A.pitch = rows, A.rows, tile.data, STRIP_RUN
                    kernels.load(&X, &plain, row, col, &tile)
                own_W.data, own_G.data = <char *>W.data + col * size, <char *>G.data + col * size
                if col < diagonal:  # each entry counts twice
                    kernels.both_products(&A, &own_W, T, weights.data, p, &own_G, work.data)
                else:
                    kernels.inner(&A, &own_W, False, T, W.cols)
                col += A.rows
            for c in range(W.cols):
                for i in range(rows):
                    if size == 4:
                        (<float *>own_G.data)[c * G.pitch + i] += <float>T[i * W.cols + c]
                    else:
                        (<double *>own_G.data)[c * G.pitch + i] += T[i * W.cols + c]
            row += rows
