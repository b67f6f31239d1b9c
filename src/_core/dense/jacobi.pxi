# QR factors and one-sided Jacobi rotations, in steps between which Ctrl-C is noticed.
# Each is an orthogonal map from the left, so it errs by eps of each column, however small that is.

cdef extern from "lapacke.h" nogil:
    """
    /* A panel of dgeqp3, for which LAPACKE has no wrapper. */
    void scipy_dlaqps_(int *, int *, int *, int *, int *, double *, int *, int *, double *, double *,
                       double *, double *, double *, int *);
    """
    int scipy_LAPACKE_dgeqrt_work(int, int, int, int, double *, int, double *, int, double *)
    int scipy_LAPACKE_dgemqrt_work(int, char, char, int, int, int, int, const double *, int,
                                   const double *, int, double *, int, double *)
    void scipy_dlaqps_(int *, int *, int *, int *, int *, double *, int *, int *, double *, double *,
                       double *, double *, double *, int *)

cdef extern from "cblas.h" nogil:
    void scipy_cblas_drot(int, double *, int, double *, int, double, double)

cdef enum:
    PANEL = 32  # columns that are reflected in a step
    BAND = 16  # rows: two bands stay in cache while each pair of their rows is rotated
    MOST_SWEEPS = 40  # about ten are usual


cdef double *entries_of(array) except? NULL:
    return <double *>view(array).data


cdef column_major_copy(matrix):
    check_blas_size(max(matrix.shape), "A row or column of this matrix")
    copy = np.empty(matrix.shape, order="F")
    copy[...] = matrix
    return copy


def triangular_factor(matrix):
    """The R of matrix = Q R, with no more rows than columns."""
    copy = column_major_copy(matrix)
    cdef Index rows = copy.shape[0], cols = copy.shape[1], count = min(rows, cols), first, width
    triangle, spare = np.empty(PANEL * PANEL), np.empty(PANEL * cols)
    cdef double *A = entries_of(copy)
    cdef double *T = entries_of(triangle)
    cdef double *work = entries_of(spare)
    cdef double *panel
    for first in range(0, count, PANEL):
        panel, width = A + first * rows + first, min(PANEL, count - first)
        with nogil:
            enter_blas()
            scipy_LAPACKE_dgeqrt_work(LAPACK_COL_MAJOR, rows - first, width, width, panel, rows,
                                      T, PANEL, work)
            scipy_LAPACKE_dgemqrt_work(LAPACK_COL_MAJOR, b"L", b"T", rows - first, cols - first - width,
                                       width, width, panel, rows, T, PANEL, panel + width * rows, rows, work)
            leave_blas()
        PyErr_CheckSignals()
    return np.triu(copy[:count])


def pivoted_factor(matrix):
    """R and an order for which matrix[:, order] = Q R. No entry of R is larger than its row's first."""
    copy = column_major_copy(matrix)
    cdef int rows = copy.shape[0], cols = copy.shape[1], count = min(rows, cols)
    cdef int first = 0, rest, width, taken = 0
    order, spare = np.arange(cols, dtype=np.intc), np.empty((PANEL + 4, cols))
    cdef int *columns = <int *>view(order).data
    cdef double *A = entries_of(copy)
    cdef double *lengths = entries_of(spare[0])  # of what is left of each column
    cdef double *measured = entries_of(spare[1])  # the same, when they were last summed
    cdef double *scalars = entries_of(spare[2])
    cdef double *work = entries_of(spare[3])
    cdef double *updates = entries_of(spare[4:])
    cdef Index j
    for j in range(cols):
        lengths[j] = measured[j] = scipy_cblas_dnrm2(rows, A + j * rows, 1)
    while first < count:
        rest, width = cols - first, min(PANEL, count - first)
        with nogil:
            enter_blas()
            scipy_dlaqps_(&rows, &rest, &first, &width, &taken, A + <Index>first * rows, &rows,
                          columns + first, scalars, lengths + first, measured + first, work, updates, &rest)
            leave_blas()
        first += taken
        PyErr_CheckSignals()
    return np.triu(copy[:count]), order


cdef struct Sweep:
    double *rows
    double *squares  # of each row's length
    double *cosines  # the largest that each band has met
    Index count, size
    Index upper, lower  # the bands of a round's first part. Each further part's are one closer


cdef double rotate(const Sweep *sweep, Index i, Index j) noexcept nogil:
    """Makes two rows orthogonal, with the longer in place i. Returns the cosine that they had.

    No angle is too small: it may be all that a short row has in a large column.
    """
    cdef double *x = sweep.rows + i * sweep.size
    cdef double *y = sweep.rows + j * sweep.size
    cdef double xx = sweep.squares[i], yy = sweep.squares[j]
    if min(xx, yy) < DBL_MIN:
        return 0
    cdef double xy = scipy_cblas_ddot(sweep.size, x, 1, y, 1)
    if not xy:
        return 0
    # The smaller root of xy t^2 + (xx - yy) t - xy = 0 is the tangent. It lengthens the longer row.
    cdef double half = fabs(xx - yy) / 2, tangent = xy / (half + hypot(half, xy))
    cdef double cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine
    if xx < yy:
        cosine, sine = sine, cosine
    scipy_cblas_drot(sweep.size, x, 1, y, 1, cosine, sine)
    sweep.squares[i] = max(xx, yy) + tangent * xy
    sweep.squares[j] = min(xx, yy) - tangent * xy
    if sweep.squares[j] < min(xx, yy) / 2:  # the difference has lost digits
        sweep.squares[j] = scipy_cblas_ddot(sweep.size, y, 1, y, 1)
    return fabs(xy) / sqrt(xx) / sqrt(yy)


cdef void rotate_bands(void *argument, int part, int seat) noexcept nogil:
    cdef const Sweep *sweep = <Sweep *>argument
    cdef Index upper = sweep.upper + part, lower = sweep.lower - part, i, j
    cdef double largest = sweep.cosines[upper], cosine
    for i in range(upper * BAND, min((upper + 1) * BAND, sweep.count)):
        for j in range(max(lower * BAND, i + 1), min((lower + 1) * BAND, sweep.count)):
            cosine = rotate(sweep, i, j)
            largest = max(largest, cosine)
    sweep.cosines[upper] = largest


def orthogonalise_rows(rows, int threads):
    """Rotates contiguous float64 rows, in place, into the right singular vectors times their values.

    Pairs of bands whose numbers have one sum share no row, so they make a round for the threads.
    """
    cdef Index count = rows.shape[0], size = rows.shape[1], bands = round_up(count, BAND) // BAND, total
    check_blas_size(size, "A row of this matrix")
    squares, cosines = np.empty(count), np.empty(bands)
    cdef Sweep sweep = Sweep(<double *>packed(rows, 8, count, size), entries_of(squares),
                             entries_of(cosines), count, size, 0, 0)
    for _ in range(MOST_SWEEPS):
        squares[:], cosines[:] = np.einsum("ij,ij->i", rows, rows), 0
        for total in range(2 * bands - 1):
            sweep.lower = min(total, bands - 1)
            sweep.upper = total - sweep.lower
            with nogil:
                run_parts(rotate_bands, &sweep, (sweep.lower - sweep.upper) // 2 + 1, threads)
            PyErr_CheckSignals()
        if cosines.max(initial=0) <= DBL_EPSILON * (4 + sqrt(size)):  # a dot product's own rounding
            return
