# A basis: a tall matrix whose columns are contiguous, so that a narrow block costs only its columns.


cdef Columns columns_of(array, Index itemsize, bint writing=False) except *:
    cdef Matrix X = view(array, writing)
    if not (is_aligned(&X, itemsize) and (X.rows == 1 or X.row_stride == itemsize)):
        raise ValueError(f"expected contiguous float{8 * itemsize} columns")
    return Columns(X.data, X.rows, X.cols, X.col_stride // itemsize)


def empty_columns(Index rows, Index cols, dtype):
    """Columns start an odd number of cache lines apart, which spreads them over the cache's sets."""
    cdef Index line = padded(1, dtype.itemsize)
    return aligned_empty(cols, padded(rows, dtype.itemsize) | line, dtype)[:, :rows].T


def copy_columns(matrix, out):
    """out[...] = matrix, where NumPy would spend longer on each short row than on its values."""
    cdef Matrix X = view(matrix), Y = view(out, writing=True)
    cdef Index size = Y.itemsize
    if not (is_aligned(&Y, size) and (X.rows, X.cols) == (Y.rows, Y.cols)):
        raise ValueError("expected floats of the matrix's shape")
    with nogil:
        kernels_for(size).copy_columns(&X, 0, X.rows, Y.data, Y.row_stride // size, Y.col_stride // size)


def add_inner(left, right, total):
    """total += left'right, in float64."""
    cdef Index size = left.itemsize
    cdef Columns A = columns_of(left, size), B = columns_of(right, size)
    cdef double *out = <double *>packed(total, 8, A.cols, B.cols)
    if A.rows != B.rows:
        raise ValueError("the matrices have different rows")
    cdef bint is_square = A.data == B.data and (A.cols, A.pitch) == (B.cols, B.pitch)
    with nogil:
        kernels_for(size).inner(&A, &B, is_square, out, B.cols)
    if is_square:
        mirror_lower(total)


def combine_columns(tall, weights, out):
    """out = tall @ weights. `out` may be some of the columns of `tall`."""
    cdef Index size = tall.itemsize
    cdef Columns A = columns_of(tall, size), result = columns_of(out, size, writing=True)
    cdef Matrix W = view(weights)
    if (A.rows, A.cols, result.cols) != (result.rows, W.rows, W.cols):
        raise ValueError("the shapes do not match")
    cdef Index p = round_up(W.cols, 8), weight_bytes = round_up(W.rows * p * size, CACHE_LINE)
    cdef Scratch memory = Scratch(weight_bytes + 3 * CACHE_LINE * (p + A.cols))
    with nogil:
        kernels_for(size).copy_columns(&W, 0, W.rows, memory.data, p, 1)
        kernels_for(size).combine(&A, memory.data, p, &result, memory.data + weight_bytes)


def orthonormalising(products, R, double noise):
    """One round of block Gram-Schmidt, from products = [basis, block]'block = [H; G].

    Returns the weights that take [basis, block] to the new block, and the squared singular values,
    descending, of what the block's unit columns had outside the basis. R is kept such that the first
    block is [basis, block] R.
    """
    cdef Index width = products.shape[1], known = len(products) - width, i, j
    cdef const double *H = <const double *>packed(products, 8, known + width, width)
    cdef double *history = <double *>packed(R, 8, known + width, width)
    weights, squares = np.empty((known + width, width)), np.empty(width)
    cdef double *W = <double *>view(weights).data
    cdef double *values = <double *>view(squares).data
    cdef Scratch memory = Scratch(8 * width * (3 * width + 1))
    cdef double *rest = <double *>memory.data
    cdef double *axes = rest + width * width
    cdef double *before = axes + width * width
    cdef double *lengths = before + width * width
    cdef const double *G = H + known * width
    cdef double *M = W + known * width
    cdef double size
    # By Pythagoras, the block less its projection has the Gram matrix G - H'H.
    gemm(8, True, False, width, width, known, H, width, H, width, 0, rest, width)
    for i in range(width):
        lengths[i] = sqrt(G[i * width + i]) or 1
        for j in range(i + 1):
            rest[i * width + j] = (G[i * width + j] - rest[i * width + j]) / (lengths[i] * lengths[j])
    cdef Eigensolver eigensolver = Eigensolver(width, width, width)
    check_lapack(eigensolver.solve(<char *>rest, 8 * width, values, axes), "dsyevd")
    for j in range(width):
        size = sqrt(max(values[j], noise))
        for i in range(width):
            M[i * width + j] = axes[j * width + i] / (size * lengths[i])
            rest[i * width + j] = -M[i * width + j]
            axes[j * width + i] *= size * lengths[i]
    gemm(8, False, False, known, width, width, H, width, rest, width, 0, W, width)
    memcpy(before, history + known * width, 8 * width * width)
    gemm(8, False, False, known, width, width, H, width, before, width, 1, history, width)
    gemm(8, False, False, width, width, width, axes, width, before, width, 0, history + known * width,
         width)
    return weights, squares
