# A basis: a tall matrix whose columns are contiguous, so that a narrow block costs only its columns.

cimport cython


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
    combine_into(&A, &W, &result, size)


cdef combine_into(const Columns *A, const Matrix *W, const Columns *out, Index size):
    cdef Index p = round_up(W.cols, 8), weight_bytes = round_up(W.rows * p * size, CACHE_LINE)
    cdef Scratch memory = Scratch(weight_bytes + 3 * CACHE_LINE * (p + A.cols))
    with nogil:
        kernels_for(size).copy_columns(W, 0, W.rows, memory.data, p, 1)
        kernels_for(size).combine(A, memory.data, p, out, memory.data + weight_bytes)


@cython.final
cdef class GramSchmidt:
    """Rounds of block Gram-Schmidt on the last `width` of `count` columns.

    The block as it first was stays equal to basis @ R. `squares` are the squared singular values,
    descending, of what its unit columns had outside the others in the last round.
    """

    cdef readonly object R, squares
    cdef Index count, width
    cdef double noise
    cdef double *history
    cdef double *values
    cdef Scratch memory
    cdef Eigensolver eigensolver

    def __init__(self, Index count, Index width, double noise):
        if not 0 < width <= count:
            raise ValueError("expected a block within the basis")
        self.count, self.width, self.noise = count, width, noise
        results = np.zeros((count + 1, width))
        self.R, self.squares = results[:count], results[count]
        self.history = <double *>view(results).data
        self.values = self.history + count * width
        cdef Index j
        for j in range(width):
            self.history[(count - width + j) * width + j] = 1
        self.memory = Scratch(8 * width * (3 * width + 1))
        self.eigensolver = Eigensolver(width, width, width)

    def weights(self, products):
        """From columns'block, for the last few columns, what takes them to the new block."""
        weights = np.array(products, np.float64, order="C")
        if not self.width <= len(weights) <= self.count:
            raise ValueError("expected the products of the block with the last columns")
        self.solve(<double *>packed(weights, 8, 0, self.width), len(weights) - self.width)
        return weights

    def round(self, columns):
        """A whole round on contiguous columns, the block last, where threads would not pay."""
        cdef Index size = columns.itemsize, width = self.width
        cdef Columns A = columns_of(columns, size, writing=True), block = A
        if not width <= A.cols <= self.count:
            raise ValueError("expected the last columns")
        block.data, block.cols = <char *>A.data + (A.cols - width) * A.pitch * size, width
        cdef Scratch products = Scratch(8 * A.cols * width)
        cdef Matrix W = Matrix(products.data, A.cols, width, 8 * width, 8, 8, F64, False)
        with nogil:
            kernels_for(size).inner(&A, &block, False, <double *>W.data, width)
        self.solve(<double *>W.data, A.cols - width)
        combine_into(&A, &W, &block, size)

    cdef solve(self, double *H, Index known):
        """Overwrites [H; G] with [-H M; M], where M'(G - H'H) M = I."""
        cdef Index width = self.width, i, j
        cdef double *rest = <double *>self.memory.data
        cdef double *axes = rest + width * width
        cdef double *before = axes + width * width
        cdef double *lengths = before + width * width
        cdef double *G = H + known * width
        cdef double *own = self.history + (self.count - width) * width
        cdef double size
        # By Pythagoras, the block less its projection has the Gram matrix G - H'H.
        gemm(8, True, False, width, width, known, H, width, H, width, 0, rest, width)
        for i in range(width):
            lengths[i] = sqrt(G[i * width + i]) or 1
            for j in range(i + 1):
                rest[i * width + j] = (G[i * width + j] - rest[i * width + j]) / (lengths[i] * lengths[j])
        check_lapack(self.eigensolver.solve(<char *>rest, 8 * width, self.values, axes), "dsyevd")
        for j in range(width):
            size = sqrt(max(self.values[j], self.noise))
            for i in range(width):
                G[i * width + j] = axes[j * width + i] / (size * lengths[i])
                rest[i * width + j] = -G[i * width + j]
                axes[j * width + i] *= size * lengths[i]
        memcpy(before, own, 8 * width * width)
        gemm(8, False, False, known, width, width, H, width, before, width, 1, own - known * width, width)
        gemm(8, False, False, width, width, width, axes, width, before, width, 0, own, width)
        cdef Scratch copy = Scratch(8 * known * width, False)
        memcpy(copy.data, H, 8 * known * width)
        gemm(8, False, False, known, width, width, copy.data, width, rest, width, 0, H, width)
