"""PCA and CCA of a small array in one call.

Data that needs more care than one pass about its first row gives is declined, for the general route.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from .base cimport Scratch, kernels_for, packed, padded, view
from .blas cimport (
    CblasLower, CblasRowMajor, check_blas_size, gemm, scipy_cblas_ddot, scipy_cblas_dnrm2,
    scipy_cblas_dscal, scipy_cblas_dsymv,
)
from .kernels cimport (
    MAGNITUDE, MOMENTS, ROW_GROUP, SUM, Cell, Columns, Index, Lookahead, Matrix, Recipe, Tile,
    plain_recipe, round_up,
)
from .linalg cimport Eigensolver, invert_cholesky
from .tiles cimport GRAM_ROWS, NARROW, NARROW_PITCH, load_narrow

import numpy as np

from .records import FinishedPairs, SmallCanonical, SmallPCA


# A squared correlation errs by a few eps, so below about sqrt(eps) it has lost half its digits.
cdef double LEAST_SQUARED_CORRELATION = 1e-8

cdef enum:
    WHITENING_MARGIN = 10  # a view's least variance over our rounding, for first-order errors to hold
    SQUARING_ROUNDINGS = 16  # M M' and its eigenvalues err by this many eps of the largest


cpdef double rank_threshold(double rows, double cols) noexcept nogil:
    """A variance is beyond the rank below this many times (spacing rms)^2.

    Rounding adds spacing^2 / 12 to each value, and the largest eigenvalue of such errors'
    covariance is (1 + sqrt(cols / rows))^2 times as much (Marchenko and Pastur).
    """
    cdef double edge = 1 + sqrt(cols / rows)
    return RANK_MARGIN / 12.0 * edge * edge


cdef Standard standard_for(Index rows, Index cols, double spacing, double eps, double tol, bint center,
                           bint scale) noexcept nogil:
    return Standard(HANDOVER * rank_threshold(rows, cols) * spacing * spacing, eps, tol, center, scale)


cdef class SmallCovariance:
    cdef prepare(self, Index d, Index itemsize, bint center, bint scale, double tol):
        self.d, self.kernels = d, kernels_for(itemsize)
        self.center, self.scale, self.tol = center, scale, tol
        self.eps = FLT_EPSILON if itemsize == 4 else DBL_EPSILON
        self.pitch = padded(d, itemsize)
        self.summed_bytes = 8 * self.pitch * (self.pitch + MOMENTS)
        self.tile_memory = Scratch(NARROW_PITCH * self.pitch * itemsize, False)
        self.sums, self.pivot = Scratch(self.summed_bytes), Scratch(ROW_GROUP * 8 * self.pitch)
        self.shifts = Scratch(8 * d)

    cdef Summed summed_at(self, char *memory) noexcept nogil:
        return Summed(<double *>memory, <double *>memory + self.pitch * self.pitch)

    cdef void take_pivot(self, const Matrix *X, Index row) noexcept nogil:
        cdef Recipe plain = plain_recipe()
        cdef Tile tile = Tile(self.pivot.data, 1, self.d, self.pitch, self.kernels.lanes)
        self.kernels.load(X, &plain, row, 0, &tile)

    cdef void add_rows(self, const Matrix *X, Index start, Index stop, Summed sums) noexcept nogil:
        cdef Recipe recipe = Recipe(self.pivot.data, NULL, NULL, NULL, 0, False, 0)
        cdef Index lanes = self.kernels.lanes, rows
        cdef Lookahead ahead = Lookahead(NULL, 0, 0, 0, 0, 0, 0, NULL)
        cdef Cell whole = Cell(0, self.d, 0, self.d)
        cdef Tile tile
        cdef Columns Y
        while start < stop:
            rows = min(GRAM_ROWS, stop - start)
            if self.d <= NARROW and rows >= 8 * self.d:
                Y = load_narrow(self.kernels, X, &recipe, start, rows, self.tile_memory.data, sums.moments)
                self.kernels.inner(&Y, &Y, True, sums.gram, self.pitch)
                start += rows
                continue
            tile = Tile(self.tile_memory.data, rows, self.d, lanes,
                        (round_up(rows, ROW_GROUP) + 1) * lanes)
            self.kernels.load(X, &recipe, start, 0, &tile)
            self.kernels.moments(&tile, NULL, sums.moments)
            if X.row_stride == self.d * X.itemsize and rows > 1:  # what follows is likely next
                ahead = Lookahead(X.data + (start + rows) * X.row_stride, 0, rows * X.row_stride, 0,
                                  1, 0, (X.itemsize * lanes << 11) // self.pitch + 1, NULL)
            self.kernels.gram(&tile, &whole, sums.gram, self.pitch, &ahead)
            start += rows

    cdef Summed sum_all(self, const Matrix *X) noexcept nogil:
        memset(self.sums.data, 0, self.summed_bytes)
        self.take_pivot(X, 0)
        self.add_rows(X, 0, X.rows, self.summed_at(self.sums.data))
        return self.summed_at(self.sums.data)

    cdef bint standardise(self, Summed sums, Index n, double spacing, double *mean, double *scales,
                          double *factor, Spread *spread) noexcept nogil:
        """Turns sums about the pivot into the covariance, or declines.

        `spacing` is the input's rounding. Column j has been multiplied by factor[j], which is zero
        if it takes no part.
        """
        cdef Index d = self.d, i, j
        cdef double *shift = <double *>self.shifts.data
        cdef double *row
        cdef double over = 1.0 / (n - 1)
        cdef Standard standard = standard_for(n, d, spacing, self.eps, self.tol, self.center, self.scale)
        cdef Spread found = Spread(0, 0, 0)
        cdef Column column
        for j in range(d):
            shift[j] = sums.moments[j * MOMENTS + SUM] / n
            mean[j] = shift[j] + ((<float *>self.pivot.data)[j] if self.kernels.itemsize == 4
                                  else (<double *>self.pivot.data)[j])
            column.summed = sums.gram[j * self.pitch + j] * over
            column.variance = column.summed - n * shift[j] * shift[j] * over
            column.mean_square = column.variance + n * mean[j] * mean[j] * over
            column.varies = sums.moments[j * MOMENTS + MAGNITUDE] != 0
            if not admit(&column, &standard, scales + j, factor + j, &found):
                return False
        for i in range(d):
            row = sums.gram + i * self.pitch
            for j in range(i + 1):
                row[j] = (row[j] - n * shift[i] * shift[j]) * over
            if not self.center:
                for j in range(i + 1):
                    row[j] += n * over * mean[i] * mean[j]
            if self.scale:
                for j in range(i + 1):
                    row[j] *= factor[i] * factor[j]
        spread[0] = found
        return found.total < MOST_TOTAL


def small_pca(array, Index k, Index itemsize, bint scale, double tol, count_for=None):
    """The top k components of a small array, or None unless they meet `tol`.

    With `count_for`, there are as many as it asks for, up to k, when it is given every variance's share.
    """
    cdef Matrix X = view(array)
    cdef Index d = X.cols, i, j
    if X.rows <= (k if count_for is None else 1):
        return None
    cdef SmallCovariance small = SmallCovariance()
    small.prepare(d, itemsize, True, scale, tol)
    results = np.empty((k + 5, d))
    cdef double *values = <double *>view(results).data
    cdef double *errors = values + d
    cdef double *mean = values + 2 * d
    cdef double *scales = values + 3 * d
    cdef double *factor = values + 4 * d
    cdef double *V = values + 5 * d
    cdef Summed sums
    cdef Spread spread
    cdef bint is_solved
    with nogil:
        sums = small.sum_all(&X)
        is_solved = small.standardise(sums, X.rows, spacing_of(&X), mean, scales, factor, &spread)
    if is_solved and count_for is not None:
        if not spread.total or Eigensolver(d, 1, d).solve(<char *>sums.gram, 8 * small.pitch, values, V):
            return None
        k = min(k, count_for(results[0] / spread.total))
    if not is_solved or X.rows <= k:
        return None
    cdef Eigensolver eigensolver = Eigensolver(d, k, k)
    with nogil:
        is_solved = (not eigensolver.solve(<char *>sums.gram, 8 * small.pitch, values, V)
                     and is_clear(values[k - 1], eigensolver_error(values[0]), &spread, tol))
    if not is_solved:
        return None
    cdef double error = (eigensolver_error(values[0]) + spread.noise) / spread.total
    for i in range(k):
        values[i], errors[i] = values[i] / spread.total, error
    for j in range(d):
        if not factor[j]:  # its loadings are exactly zero, which the eigensolver only comes near
            for i in range(k):
                V[i * d + j] = 0
    fields = (results[0, :k], results[5:5 + k], results[1, :k], spread.total, results[2], results[3],
              error / values[k - 1])
    return tuple.__new__(SmallPCA, fields)  # skips the constructor, which is written in Python


# Canonical pairs: of two small, well-conditioned views in one call, and the finish of any route's.
# Vectors have an entry for each column of X, and then each of Y.


cdef double whiten(double *W, Index size, Index pitch, const double *ridge) noexcept nogil:
    """From B's lower triangle, W with W (B + ridge) W' = I. Returns the inverse's trace, or infinity."""
    cdef Index i
    cdef double trace = 0
    if ridge:
        for i in range(size):
            W[i * pitch + i] += ridge[i]
    if invert_cholesky(W, size, pitch, b"U"):
        return INFINITY
    for i in range(size):
        memset(W + i * pitch + i + 1, 0, 8 * (size - i - 1))
        trace += scipy_cblas_ddot(i + 1, W + i * pitch, 1, W + i * pitch, 1)
    return trace


def small_canonical(joined, Index split, Index k, Index itemsize, bint scale, ridges, double tol):
    """The top k pairs of two small views side by side, or None unless they meet `tol`."""
    cdef Matrix X = view(joined)
    cdef Index d = X.cols, i, j
    # `a` is the view with fewer columns, and `b` the other.
    cdef Index na = min(split, d - split), nb = d - na
    cdef Index a = 0 if na == split else split, b = split - a
    if not (1 <= k <= na and X.rows > d):
        raise ValueError("expected more rows than columns, and no more pairs than a view has")
    cdef Eigensolver eigensolver = Eigensolver(na, k, na)
    cdef SmallCovariance small = SmallCovariance()
    small.prepare(d, itemsize, True, True, tol)
    cdef Index pitch = small.pitch
    results = np.empty((2 * k + 4, d))
    cdef double *spectrum = <double *>view(results).data
    cdef double *errors = spectrum + d
    cdef double *deviation = spectrum + 3 * d
    cdef double *V = spectrum + 4 * d
    cdef double *BV = V + k * d
    cdef Scratch memory = Scratch(8 * (d * pitch + 2 * na * nb + (k + 2) * d))
    cdef double *W = <double *>memory.data
    cdef double *M = W + d * pitch
    cdef double *spare = M + na * nb
    cdef double *left = spare + na * nb
    cdef double *right = left + k * na
    cdef double *ridge = right + k * nb
    cdef double *factor = ridge + d
    cdef double x_ridge = ridges[0], y_ridge = ridges[1], trace, unit, squares, own, units
    cdef Summed sums
    cdef Spread spread
    cdef bint is_plain
    with nogil:
        sums = small.sum_all(&X)
        is_plain = small.standardise(sums, X.rows, spacing_of(&X), spectrum + 2 * d, deviation, factor,
                                     &spread)
    if not is_plain:
        return None

    # Both views have to be of full rank without their ridges; a constant column is not.
    # A view's least variance is at least 1 / trace.
    cdef double *Wa = W + a * (pitch + 1)
    cdef double *Wb = W + b * (pitch + 1)
    memcpy(W, sums.gram, 8 * d * pitch)
    trace = whiten(Wa, na, pitch, NULL) + whiten(Wb, nb, pitch, NULL)
    if not trace * (spread.noise + spread.floor) < 1:
        return None
    if x_ridge or y_ridge:
        for j in range(d):
            ridge[j] = (x_ridge if j < split else y_ridge) / (1 if scale else deviation[j] * deviation[j])
        memcpy(W, sums.gram, 8 * d * pitch)
        trace = whiten(Wa, na, pitch, ridge + a) + whiten(Wb, nb, pitch, ridge + b)
    if not trace * WHITENING_MARGIN * spread.noise < 1:
        return None

    # With unit variances, M = Wa Cab Wb' has the correlations as its singular values.
    gemm(8, False, a == 0, na, nb, na, Wa, pitch, W + split * pitch, pitch, 0, spare, nb)
    gemm(8, False, True, na, nb, nb, spare, nb, Wb, pitch, 0, M, nb)
    gemm(8, False, True, na, na, nb, M, nb, M, nb, 0, spare, na)
    if eigensolver.solve(<char *>spare, 8 * na, spectrum, left):
        return None
    if not spectrum[k - 1] > LEAST_SQUARED_CORRELATION:
        return None
    for i in range(na):
        spectrum[i] = sqrt(min(max(spectrum[i], 0), 1))
    gemm(8, False, False, k, nb, na, left, na, M, nb, 0, right, nb)
    for i in range(k):
        scipy_cblas_dscal(nb, 1 / scipy_cblas_dnrm2(nb, right + i * nb, 1), right + i * nb, 1)
    gemm(8, False, False, k, na, na, left, na, Wa, pitch, 0, V + a, d)
    gemm(8, False, False, k, nb, nb, right, nb, Wb, pitch, 0, V + b, d)

    for i in range(k):
        scipy_cblas_dsymv(CblasRowMajor, CblasLower, na, 1, sums.gram + a * (pitch + 1), pitch, V + a, 1,
                          0, BV + a, 1)
        scipy_cblas_dsymv(CblasRowMajor, CblasLower, nb, 1, sums.gram + b * (pitch + 1), pitch, V + b, 1,
                          0, BV + b, 1)
        squares = own = units = 0
        for j in range(d):
            unit = 1 if scale else deviation[j]
            squares += V[j] * V[j]
            own += (unit * (BV[j] + ridge[j] * V[j])) ** 2
            units += unit * unit
            V[j], BV[j] = V[j] / unit, BV[j] * unit
        # Rounding moves the value by noise |v|^2, and each entry of the residual by noise |v| / 4.
        errors[i] = (spread.noise * (squares + sqrt(squares * units / own) / 4)
                     + SQUARING_ROUNDINGS * DBL_EPSILON * spectrum[0] * spectrum[0] / spectrum[i])
        if not errors[i] <= tol * spectrum[i]:
            return None
        V, BV = V + d, BV + d
    return SmallCanonical(results[0, :na], results[1, :k], results[2], results[3], results[4:k + 4],
                          results[k + 4:])


def finish_pairs(weights, covariances, variances, correlations, Index split, double slack=0.0):
    """Signs and loadings, from d x k weights and their covariances with the columns.

    X's weights set each pair's sign, as in `orient`.
    """
    cdef Matrix given = view(weights), with_scores = view(covariances)
    cdef Index d = given.rows, k = given.cols, i, j, start, stop
    cdef const double *variance = <const double *>packed(variances, 8, d)
    cdef const double *values = <const double *>packed(correlations, 8, k)
    if (with_scores.rows, with_scores.cols) != (d, k) or not 0 < split < d:
        raise ValueError("the weights and covariances do not match")
    check_blas_size(d, "A pair of weights")
    results, direction = np.empty((2 * d, k)), np.empty(d)
    cdef double *V = <double *>view(results).data
    cdef double *L = V + d * k
    cdef double *top = <double *>view(direction).data
    cdef double sign, scores, spread, sizes, own, total, worst = 0
    kernels_for(8).copy_columns(&given, 0, d, V, k, 1)
    kernels_for(8).copy_columns(&with_scores, 0, d, L, k, 1)
    for i in range(k):
        for j in range(split):
            top[j] = V[j * k + i]  # a contiguous copy, in memory that is still free
        sign = -1 if kernels_for(8).orient(top, split, slack) else 1
        sizes = own = total = 0
        for start, stop in (0, split), (split, d):
            scores = 0
            for j in range(start, stop):
                scores += V[j * k + i] * L[j * k + i]
            for j in range(start, stop):
                sizes += variance[j] * V[j * k + i] * V[j * k + i]
                own, total = own + L[j * k + i] * L[j * k + i], total + variance[j]
                spread = sqrt(variance[j]) * sqrt(max(scores, 0))
                V[j * k + i] = sign * V[j * k + i] + 0.0
                L[j * k + i] = sign * L[j * k + i] / spread if spread > 0 else 0
        if values[i] > 0 and own > 0:
            worst = max(worst, sqrt(sizes * total / own) / values[i])
    scores = scipy_cblas_dnrm2(d, V, k) or 1
    for j in range(d):
        top[j] = V[j * k] / scores
    return FinishedPairs(results[:d], results[d:], direction, worst)
