"""Dense linear algebra: products, small factorisations, and tall bases."""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport isfinite, sqrt
from libc.string cimport memcpy, memset

from .base cimport Scratch, has_real_rows, is_aligned, kernels_for, packed, padded, view
from .blas cimport check_blas_size, gemm, keep_blas_serial
from .kernels cimport (
    CACHE_LINE, F64, Columns, Index, Kernels, Matrix, Recipe, Tile, eigen_work, plain_recipe, round_up,
)

import numpy as np

from .base import aligned_empty


# Products in float64.


cdef blas_operand(array, Matrix *X):
    """The array in float64 with one unit stride, copied only if need be. X is kept as its view."""
    cdef Index small = min(X.row_stride, X.col_stride), large = max(X.row_stride, X.col_stride)
    cdef Index run = X.cols if X.col_stride == 8 else X.rows
    cdef bint has_pitch = large % 8 == 0 and run <= large // 8 <= INT_MAX
    if X.dtype != F64 or X.swapped or small != 8 or not has_pitch:
        array = np.array(array, np.float64, order="C")
        X[0] = view(array)
    return array


def matmul(left, right):
    """The float64 product of two matrices, without waking NumPy's threads."""
    cdef Matrix A = view(left), B = view(right)
    check_blas_size(max(A.rows, A.cols, B.rows, B.cols), "A row or column of this product")
    left, right = blas_operand(left, &A), blas_operand(right, &B)
    if A.cols != B.rows:
        raise ValueError(f"cannot multiply shapes {left.shape} and {right.shape}")
    product = np.zeros((A.rows, B.cols))
    cdef char *C = view(product).data
    if A.rows and A.cols and B.cols:
        with nogil:
            gemm(8, A.col_stride != 8, B.col_stride != 8, A.rows, B.cols, A.cols,
                 A.data, max(A.row_stride, A.col_stride) // 8,
                 B.data, max(B.row_stride, B.col_stride) // 8, 1, C, B.cols)
    return product


def mirror_lower(square):
    """Copies a float64 matrix's lower triangle over its upper one."""
    cdef Index size = len(square), top, left, i, j
    cdef double *G = <double *>packed(square, 8, size, size)
    with nogil:
        for top in range(0, size, 16):
            for left in range(0, top + 1, 16):
                for j in range(left, min(left + 16, size)):
                    for i in range(max(top, j + 1), min(top + 16, size)):
                        G[j * size + i] = G[i * size + j]


# Small dense factorisations in float64. LAPACK is column-major, so it sees our transposes.

cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dsyevd(int, char, char, int, double *, int, double *)
    int scipy_LAPACKE_dpotrf_work(int, char, int, double *, int)
    int scipy_LAPACKE_dtrtri_work(int, char, char, int, double *, int)


cpdef enum:
    LARGEST_EIGENPROBLEM = 32766  # beyond it, dsyevd's workspace of 2 n^2 + 6 n + 1 overflows an int


cdef check_lapack(int code, str routine):
    if code == -1010:
        raise MemoryError(f"LAPACK's {routine} could not allocate its workspace")
    if code:
        raise np.linalg.LinAlgError(f"LAPACK's {routine} failed with code {code}")


cdef class Eigensolver:
    """The `count` largest eigenvalues of symmetric matrices of one size, and the first k's vectors."""

    def __init__(self, Index size, Index k, Index count):
        if not 1 <= k <= count <= size:
            raise ValueError(f"cannot find {k} eigenvalues of a matrix of size {size}")
        if size > LARGEST_EIGENPROBLEM:  # a partial solution falls back on dsyevd too
            raise ValueError(
                f"A dense eigenproblem of size {size:,} is too large: the workspace of 32-bit LAPACK "
                f"overflows beyond size {<Index>LARGEST_EIGENPROBLEM:,}.")
        self.size, self.k, self.count = size, k, count
        self.pitch = padded(size, 8)
        if size > 64:
            self.pitch |= 8  # an odd number of cache lines, so that rows share no cache sets
        self.copy = Scratch(8 * self.pitch * self.pitch)
        self.work = Scratch(8 * eigen_work(size, k if self.is_partial() else 0))

    cdef bint is_partial(self) noexcept nogil:
        return self.size <= 64 or 2 * self.k <= self.size

    cdef double *load(self, const char *matrix, Index stride) noexcept nogil:
        cdef double *A = <double *>self.copy.data
        cdef Index i
        for i in range(self.size):
            memcpy(A + i * self.pitch, matrix + i * stride, 8 * (i + 1))
        return A

    cdef int solve(self, const char *matrix, Index stride, double *values,
                   double *V) noexcept nogil:
        """Reads the lower triangle, and fills V's k rows. Returns LAPACK's code."""
        cdef Index n = self.size, i
        cdef double *work = <double *>self.work.data
        cdef double *A = self.load(matrix, stride)
        if self.is_partial():
            if kernels_for(8).top_eigenpairs(A, n, self.pitch, self.k, self.count, values, V, work):
                return 0
            self.load(matrix, stride)
        keep_blas_serial()
        cdef int code = scipy_LAPACKE_dsyevd(LAPACK_COL_MAJOR, b"V", b"U", n, A, self.pitch, work)
        for i in range(self.count):
            values[i] = work[n - 1 - i]
        for i in range(self.k):
            memcpy(V + i * n, A + (n - 1 - i) * self.pitch, 8 * n)
        memset(A, 0, 8 * self.pitch * self.pitch)  # a failure may have left NaN in the padding
        return code


def eigh(matrix, Index count, bint all_values=False):
    """A symmetric matrix's `count` largest eigenvalues, descending, and their vectors (columns).

    Only the lower triangle is read.
    """
    cdef Matrix A = view(matrix)
    if A.rows != A.cols:
        raise ValueError("expected a square matrix")
    cdef Eigensolver solver = Eigensolver(A.rows, count, A.rows if all_values else count)
    if not has_real_rows(&A, 8):
        matrix = np.array(matrix, np.float64, order="C")
        A = view(matrix)
    values, vectors = np.empty(solver.count), np.empty((count, A.rows))
    cdef double *t = <double *>view(values).data
    cdef double *V = <double *>view(vectors).data
    cdef int code
    with nogil:
        code = solver.solve(A.data, A.row_stride, t, V)
    check_lapack(code, "dsyevd")
    return values, np.ascontiguousarray(vectors.T)


cdef int invert_cholesky(double *A, Index size, Index pitch, char half) noexcept nogil:
    """Overwrites one half of A with the inverse of its Cholesky factor. LAPACK's "U" is our lower."""
    keep_blas_serial()
    return (scipy_LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, half, size, A, pitch)
            or scipy_LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, half, b"N", size, A, pitch))


def inverse_cholesky(matrix):
    """The upper triangular M for which M' matrix M is the identity."""
    work = np.array(matrix, np.float64, order="C")
    cdef Index size = len(work), i
    cdef double *A = <double *>packed(work, 8, size, size)
    cdef int code
    with nogil:
        code = invert_cholesky(A, size, size, b"L")
        for i in range(size):
            memset(A + i * size, 0, 8 * i)
            code = code or not isfinite(A[i * size + i])
    check_lapack(code, "dpotrf")
    return work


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
        check_blas_size(count, "A row of the basis")
        self.eigensolver = Eigensolver(width, width, width)
        self.count, self.width, self.noise = count, width, noise
        results = np.zeros((count + 1, width))
        self.R, self.squares = results[:count], results[count]
        self.history = <double *>view(results).data
        self.values = self.history + count * width
        cdef Index j
        for j in range(width):
            self.history[(count - width + j) * width + j] = 1
        self.memory = Scratch(8 * width * (3 * width + 1))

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


# The product with a dense, symmetric matrix. Memory is the limit, so only its lower half is read.

cdef enum:
    STRIP_ROWS = 48
    STRIP_RUN = 240  # columns at a time: whole steps of both kernels


def add_symmetric_product(block, Index first, factor, total):
    """Adds the part of total = A factor that is owed to A's rows `first` on. Both have contiguous columns."""
    cdef Matrix X = view(block)
    cdef Index size = factor.itemsize, row = 0, rows, col, run, diagonal, i, c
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
    cdef Recipe plain = plain_recipe()
    cdef Tile tile = Tile(loaded.data, 0, 0, STRIP_RUN, kernels.lanes)
    cdef Columns A, own_W = W, own_G = G
    cdef double *T = <double *>sums.data
    with nogil:
        while row < X.rows:
            rows, diagonal, col = min(STRIP_ROWS, X.rows - row), first + row, 0
            kernels.copy_columns(&by_rows, diagonal, rows, weights.data, p, 1)
            memset(T, 0, 8 * rows * W.cols)
            while col <= diagonal:
                run = min(STRIP_RUN, diagonal - col) if col < diagonal else rows
                A = Columns(X.data + row * X.row_stride + col * size, run, rows, X.row_stride // size)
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
