"""One sweep each over a tall, thin matrix, where NumPy would make several and allocate for them."""

from cython cimport floating
from libc.math cimport INFINITY, fabs, isfinite, ldexp, rint
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .base cimport FEW_COLUMNS, Scratch, has_real_rows, kernels_for, packed, padded, store_row, view
from .kernels cimport CACHE_LINE, Index, Kernels, Matrix, Recipe, Tile, plain_recipe

import numpy as np

from .base import aligned_empty, aligned_zeros
from .linalg import copy_columns, matmul
from .records import ColumnGuess

ctypedef fused target:
    float
    double


cdef Matrix real_matrix(array, bint writing=False) except *:
    cdef Matrix X = view(array, writing)
    if not (has_real_rows(&X, 4) or has_real_rows(&X, 8)):
        raise ValueError("expected float32 or float64 rows")
    return X


def all_finite(array):
    cdef Matrix X = real_matrix(array)
    cdef Index i, j
    cdef const char *row
    for i in range(X.rows):
        row = X.data + i * X.row_stride
        for j in range(X.cols):
            if not isfinite((<float *>row)[j] if X.itemsize == 4 else (<double *>row)[j]):
                return False
    return True


def pad_columns(matrix, precision, bint narrow=False):
    """The matrix in `precision`, with each row padded with zeros as `padded` says."""
    cdef Matrix X = view(matrix)
    cdef Index rows = X.rows, size = precision.itemsize, cols = padded(X.cols, size, narrow)
    if (has_real_rows(&X, size) and X.cols == cols and X.row_stride == cols * size
            and <size_t>X.data % CACHE_LINE == 0):
        return matrix
    allocate = aligned_empty if X.cols == cols else aligned_zeros
    copy = allocate(padded(rows), cols, precision)
    if cols * size < CACHE_LINE:
        copy_columns(matrix, copy[:rows, :X.cols])
        return copy[:rows]
    cdef const Kernels *kernels = kernels_for(size)
    cdef Recipe plain = plain_recipe()
    cdef Tile tile = Tile(packed(copy, size, padded(rows), cols), rows, X.cols, cols, kernels.lanes)
    with nogil:
        kernels.load(&X, &plain, 0, 0, &tile)
    return copy[:rows]


cdef inline void add_weighted(const Matrix *X, const floating *first, const double *weights,
                              double *sums, Index cols) noexcept nogil:
    cdef Index i, j
    cdef const floating *row
    cdef double weight
    for i in range(X.rows):
        row = <const floating *>(<const char *>first + i * X.row_stride)
        weight = weights[i] if weights else 1
        for j in range(cols):
            sums[j] += weight * row[j]


cdef void add_weighted_rows(const Matrix *X, const floating *first, const double *weights,
                            double *sums) noexcept nogil:
    cdef double few[4]
    if X.cols != 2 and X.cols != 4:
        add_weighted(X, first, weights, sums, X.cols)
        return
    few[:] = [0, 0, 0, 0]  # with a constant count, these stay in registers
    if X.cols == 2:
        add_weighted(X, first, weights, few, 2)
    else:
        add_weighted(X, first, weights, few, 4)
    memcpy(sums, few, 8 * X.cols)


def weighted_sums(matrix, weights):
    """weights'matrix in float64. None stands for ones."""
    if matrix.strides[0] == matrix.itemsize == 8 != matrix.strides[1] and weights is not None:
        return matmul(matrix.T, weights)[:, 0]
    if matrix.strides[1] != matrix.itemsize:
        matrix = transposed(matrix.T, matrix.dtype)
    cdef Matrix X = real_matrix(matrix)
    cdef const double *w = <const double *>packed(weights, 8, X.rows)
    result = np.zeros(X.cols)
    cdef double *sums = <double *>view(result).data
    with nogil:
        if X.itemsize == 4:
            add_weighted_rows(&X, <float *>X.data, w, sums)
        else:
            add_weighted_rows(&X, <double *>X.data, w, sums)
    return result


cdef inline void subtract_rows(const Matrix *X, const floating *first, const double *left,
                               const double *right, double scale, const Matrix *Y, target *out,
                               Index cols) noexcept nogil:
    cdef Index i, j
    cdef const floating *row
    cdef target *result
    cdef double weight
    for i in range(X.rows):
        row = <const floating *>(<const char *>first + i * X.row_stride)
        result, weight = <target *>(<char *>out + i * Y.row_stride), left[i] if left else 1
        for j in range(cols):
            result[j] = <target>((row[j] - weight * right[j]) * scale)


cdef void subtract_any(const Matrix *X, const floating *first, const double *left,
                       const double *right, double scale, const Matrix *Y, target *out) noexcept nogil:
    if X.cols == 2:  # constants, so that the compiler can drop the inner loop
        subtract_rows(X, first, left, right, scale, Y, out, 2)
    elif X.cols == 4:
        subtract_rows(X, first, left, right, scale, Y, out, 4)
    else:
        subtract_rows(X, first, left, right, scale, Y, out, X.cols)


def subtract_outer(matrix, left, right, double scale, out):
    """out = (matrix - left right') scale. A `left` of None stands for ones."""
    cdef Matrix X = real_matrix(matrix), Y = real_matrix(out, writing=True)
    cdef const double *u = <const double *>packed(left, 8, X.rows)
    cdef const double *v = <const double *>packed(right, 8, X.cols)
    if (X.rows, X.cols) != (Y.rows, Y.cols) or Y.itemsize > X.itemsize:
        raise ValueError("out does not match the matrix")
    with nogil:
        if X.itemsize == 4:
            subtract_any(&X, <float *>X.data, u, v, scale, &Y, <float *>Y.data)
        elif Y.itemsize == 4:
            subtract_any(&X, <double *>X.data, u, v, scale, &Y, <float *>Y.data)
        else:
            subtract_any(&X, <double *>X.data, u, v, scale, &Y, <double *>Y.data)


def orient(vectors, double slack=0.0):
    """Flips each row so that its first entry with |x| >= (1 - slack) max|x| is positive."""
    cdef Matrix V = real_matrix(vectors, writing=True)
    cdef Index i
    for i in range(V.rows):
        kernels_for(V.itemsize).orient(V.data + i * V.row_stride, V.cols, slack)


def transposed(matrix, precision):
    """The transpose, C-contiguous, and a copy only if need be. NumPy takes several times as long."""
    if matrix.size < 4096 or matrix.strides[0] == matrix.itemsize:
        return np.asarray(matrix.T, precision, order="C")
    if matrix.shape[1] <= FEW_COLUMNS:
        copy = np.empty(matrix.shape[::-1], precision)
        copy_columns(matrix, copy.T)
        return copy
    copy = pad_columns(matrix.T, max(precision, matrix.dtype))
    return np.array(copy[:, :len(matrix)], precision, order="C")


# Per-column arithmetic that would otherwise take most of the time of a small fit.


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
    return ColumnGuess(pivot=guesses[0], spread=guesses[1])


# Scores of a few rows, straight from a model's attributes: the case where latency is all.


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
