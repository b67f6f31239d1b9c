# One sweep each over a tall, thin matrix, where NumPy would make several and allocate for them.

from cython cimport floating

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


def pad_columns(matrix, precision):
    """The matrix in `precision`, with each row on whole cache lines, padded with zeros."""
    cdef Matrix X = view(matrix)
    cdef Index rows = X.rows, size = precision.itemsize, cols = padded(X.cols, size)
    if (has_real_rows(&X, size) and X.cols == cols and X.row_stride == cols * size
            and <size_t>X.data % CACHE_LINE == 0):
        return matrix
    copy = (aligned_empty if X.cols == cols else aligned_zeros)(padded(rows), cols, precision)
    DenseRows(matrix, (precision, None, None, None, None, 0, False, 0)).load_into(copy)
    return copy[:rows]


cdef void add_weighted_rows(const Matrix *X, const floating *first, const double *weights,
                            double *sums) noexcept nogil:
    cdef Index i, j
    cdef const floating *row
    cdef double weight
    for i in range(X.rows):
        row = <const floating *>(<const char *>first + i * X.row_stride)
        weight = weights[i] if weights else 1
        for j in range(X.cols):
            sums[j] += weight * row[j]


def weighted_sums(matrix, weights):
    """weights'matrix in float64. None stands for ones."""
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


cdef inline void subtract_from_row(const floating *row, double left, const double *right,
                                   double scale, target *out, Index count) noexcept nogil:
    cdef Index j
    for j in range(count):
        out[j] = <target>((row[j] - left * right[j]) * scale)


def subtract_outer(matrix, left, right, double scale, out):
    """out = (matrix - left right') scale. A `left` of None stands for ones."""
    cdef Matrix X = real_matrix(matrix), Y = real_matrix(out, writing=True)
    cdef const double *u = <const double *>packed(left, 8, X.rows)
    cdef const double *v = <const double *>packed(right, 8, X.cols)
    cdef Index i
    cdef char *row
    cdef char *result
    cdef double weight
    if (X.rows, X.cols) != (Y.rows, Y.cols) or Y.itemsize > X.itemsize:
        raise ValueError("out does not match the matrix")
    with nogil:
        for i in range(X.rows):
            row, result = X.data + i * X.row_stride, Y.data + i * Y.row_stride
            weight = u[i] if u else 1
            if X.itemsize == 4:
                subtract_from_row(<float *>row, weight, v, scale, <float *>result, X.cols)
            elif Y.itemsize == 4:
                subtract_from_row(<double *>row, weight, v, scale, <float *>result, X.cols)
            else:
                subtract_from_row(<double *>row, weight, v, scale, <double *>result, X.cols)


cdef inline void recur_row(floating *x, floating a, const floating *y, floating b, const floating *z,
                           floating c, Index count) noexcept nogil:
    cdef Index j
    for j in range(count):
        x[j] = a * x[j] + b * y[j] + c * z[j]


def recur(first, double a, second, double b, third, double c):
    """first = a first + b second + c third."""
    cdef Matrix X = real_matrix(first, writing=True), Y = real_matrix(second), Z = real_matrix(third)
    cdef Index i
    cdef char *x
    cdef char *y
    cdef char *z
    if not (first.shape == second.shape == third.shape and X.itemsize == Y.itemsize == Z.itemsize):
        raise ValueError("the three matrices have to be alike")
    with nogil:
        for i in range(X.rows):
            x, y, z = X.data + i * X.row_stride, Y.data + i * Y.row_stride, Z.data + i * Z.row_stride
            if X.itemsize == 4:
                recur_row(<float *>x, <float>a, <float *>y, <float>b, <float *>z, <float>c, X.cols)
            else:
                recur_row(<double *>x, a, <double *>y, b, <double *>z, c, X.cols)


cdef void orient_row(floating *row, Index count) noexcept nogil:
    cdef floating largest = 0
    cdef Index j
    for j in range(count):
        if fabs(row[j]) > fabs(largest):
            largest = row[j]
    if largest < 0:
        for j in range(count):
            row[j] = 0 - row[j]


def orient(vectors):
    """Flips each row so that its largest entry is positive."""
    cdef Matrix V = real_matrix(vectors, writing=True)
    cdef Index i
    for i in range(V.rows):
        if V.itemsize == 4:
            orient_row(<float *>(V.data + i * V.row_stride), V.cols)
        else:
            orient_row(<double *>(V.data + i * V.row_stride), V.cols)


def transposed(matrix, precision):
    """A C-contiguous copy of the transpose. NumPy's takes several times as long."""
    if matrix.size < 4096:
        return np.array(matrix.T, precision, order="C")
    copy = pad_columns(matrix.T, max(precision, matrix.dtype))
    return np.array(copy[:, :len(matrix)], precision, order="C")
