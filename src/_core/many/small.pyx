"""PCA of a small array in one call.

Data that needs more care than one pass about a pivot gives is declined, for the general route.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.string cimport memset

from .base cimport Scratch, kernels_for, padded, view
from .kernels cimport (
    MAGNITUDE, MOMENTS, ROW_GROUP, SUM, Cell, Columns, Index, Lookahead, Matrix, Recipe, Tile,
    plain_recipe, round_up,
)
from .linalg cimport Eigensolver
from .standardiser cimport (
    Column, Standardiser, Summing, begin, is_in_range, loading, standardise_row, take_column,
)
from .verdict cimport PRODUCT_ROUNDINGS, error_bound, is_accepted

import numpy as np

from .records import SmallPCA

cdef enum:
    # Each term of a sum adds at most eps / 2 to its error, and where values repeat, these do not
    # cancel. So only this many are added in the working precision, and such runs in float64.
    RUN = 2 * PRODUCT_ROUNDINGS
    OTHER_ROUNDINGS = 4  # eps, for subtracting the pivot, a few odd rows, and adding up a vector's lanes
    TILE_ROWS = 4 * RUN  # the moments go down a tile in four runs
    NARROW = 12  # columns, which would leave much of a vector idle
    NARROW_ROWS = 256
    NARROW_PITCH = NARROW_ROWS + 32  # odd in cache lines, or in pairs of them


cdef class SmallCovariance:
    """Sums of products about a pivot, and the covariance matrix that they give."""

    cdef prepare(self, Index d, Index itemsize):
        self.d, self.kernels, self.pitch = d, kernels_for(itemsize), padded(d, itemsize)
        self.summed_bytes = 8 * self.pitch * (self.pitch + MOMENTS)
        self.tile_memory = Scratch(NARROW_PITCH * self.pitch * itemsize, False)
        self.sums, self.pivot = Scratch(self.summed_bytes), Scratch(ROW_GROUP * 8 * self.pitch)
        self.shifts = Scratch(8 * d)

    cdef Summed summed_at(self, char *memory) noexcept nogil:
        return Summed(<double *>memory, <double *>memory + self.pitch * self.pitch)

    cdef void take_pivot(self, const Matrix *X, Index start, Index stop) noexcept nogil:
        """The mean of the first few of these rows, which is exact for a constant. It clears `sums`."""
        cdef Index rows = min(RUN, stop - start), lanes = self.kernels.lanes, j
        cdef double *moments = self.summed_at(self.sums.data).moments
        cdef Recipe recipe = plain_recipe()
        cdef Tile tile = Tile(self.pivot.data, 1, self.d, self.pitch, lanes)
        self.kernels.load(X, &recipe, start, 0, &tile)
        recipe.pivot, tile = self.pivot.data, in_panels(self.tile_memory.data, rows, self.d, lanes)
        self.kernels.load(X, &recipe, start, 0, &tile)
        memset(moments, 0, 8 * MOMENTS * self.d)
        self.kernels.moments(&tile, NULL, moments)
        cdef double over = 1.0 / rows
        for j in range(self.d):
            if self.kernels.itemsize == 4:
                (<float *>self.pivot.data)[j] += <float>(moments[j * MOMENTS + SUM] * over)
            else:
                (<double *>self.pivot.data)[j] += moments[j * MOMENTS + SUM] * over
        memset(self.sums.data, 0, self.summed_bytes)
        self.additions = 0

    cdef void add_rows(self, const Matrix *X, Index start, Index stop, Summed sums) noexcept nogil:
        cdef Recipe recipe = plain_recipe()
        cdef Index lanes = self.kernels.lanes, rows
        cdef Lookahead ahead = Lookahead(NULL, 0, 0, 0, 0, 0, 0)
        cdef Cell whole = Cell(0, self.d, 0, self.d)
        cdef Tile tile
        cdef Columns Y
        recipe.pivot = self.pivot.data
        # Tall, narrow rows are turned, so that they fill the vectors. Then each lane holds one run.
        while self.d <= NARROW and stop - start >= 8 * self.d:
            rows = min(NARROW_ROWS, RUN * lanes, stop - start)
            tile = Tile(self.tile_memory.data, self.d, rows, NARROW_PITCH, lanes)
            self.kernels.load_narrow(X, &recipe, start, &tile)
            self.kernels.row_moments(&tile, NULL, sums.moments)
            Y = Columns(tile.data, round_up(rows, lanes), self.d, NARROW_PITCH)
            self.kernels.inner(&Y, &Y, True, sums.gram, self.pitch)
            start += rows
            self.additions += 1
        while start < stop:
            rows = min(TILE_ROWS, stop - start)
            tile = in_panels(self.tile_memory.data, rows, self.d, lanes)
            self.kernels.load(X, &recipe, start, 0, &tile)
            self.kernels.moments(&tile, NULL, sums.moments)
            if X.row_stride == self.d * X.itemsize and rows > 1:  # what follows is likely next
                ahead = Lookahead(X.data + (start + rows) * X.row_stride, 0, rows * X.row_stride, 0,
                                  1, 0, (X.itemsize * lanes << 11) // self.pitch + 1)
            self.kernels.gram(&tile, &whole, RUN, sums.gram, self.pitch, &ahead)
            self.additions += (rows + RUN - 1) // RUN
            start += rows

    cdef Summed sum_all(self, const Matrix *X) noexcept nogil:
        self.take_pivot(X, 0, X.rows)
        self.add_rows(X, 0, X.rows, self.summed_at(self.sums.data))
        return self.summed_at(self.sums.data)

    cdef bint standardise(self, Summed sums, const Matrix *X, Standardiser *standardiser) noexcept nogil:
        """Turns the sums of as many rows as X has into the matrix to decompose, or declines."""
        cdef Index n = X.rows, itemsize = self.kernels.itemsize, i, j
        cdef double *shift = <double *>self.shifts.data
        cdef double *row
        cdef double eps = FLT_EPSILON if itemsize == 4 else DBL_EPSILON, over = 1.0 / (n - 1), total, pivot
        cdef double error = (PRODUCT_ROUNDINGS + OTHER_ROUNDINGS) * eps + self.additions * DBL_EPSILON / 2
        begin(standardiser, X, Summing(weight=n, divisor=n - 1, error=error, itemsize=itemsize))
        for j in range(self.d):
            pivot = (<float *>self.pivot.data)[j] if itemsize == 4 else (<double *>self.pivot.data)[j]
            shift[j] = sums.moments[j * MOMENTS + SUM] / n
            if not take_column(standardiser, j, Column(
                    pivot=pivot, shift=shift[j], squares=sums.gram[j * self.pitch + j], weight=n,
                    varies=sums.moments[j * MOMENTS + MAGNITUDE] != 0, is_kept=True)):
                return False
        for i in range(self.d):
            row, total = sums.gram + i * self.pitch, n * shift[i]
            for j in range(i + 1):
                row[j] = (row[j] - total * shift[j]) * over
            standardise_row(standardiser, i, row)
        return is_in_range(standardiser)


cdef inline Tile in_panels(char *memory, Index rows, Index cols, Index lanes) noexcept nogil:
    return Tile(memory, rows, cols, lanes, (round_up(rows, ROW_GROUP) + 1) * lanes)


cdef enum:  # the rows of `small_pca`'s one array
    VALUES, ERRORS, MEANS, SCALES, FACTORS, OFFSETS, VECTORS


def small_pca(array, Index k, Index itemsize, bint scale, double tol, count_for=None):
    """The top k components of a small array, or None unless they meet `tol`.

    With `count_for`, there are as many as it asks for, up to k, when it is given every variance's share.
    """
    cdef Matrix X = view(array)
    cdef Index d = X.cols, i, j
    if X.rows <= (k if count_for is None else 1):
        return None
    cdef SmallCovariance small = SmallCovariance()
    small.prepare(d, itemsize)
    results = np.empty((VECTORS + k, d))
    cdef double *values = <double *>view(results).data
    cdef double *errors = values + ERRORS * d
    cdef double *V = values + VECTORS * d
    cdef Standardiser standardiser
    standardiser.center, standardiser.scale = True, scale
    standardiser.means, standardiser.scales = values + MEANS * d, values + SCALES * d
    standardiser.factors, standardiser.offsets = values + FACTORS * d, values + OFFSETS * d
    cdef Summed sums
    cdef bint is_standardised
    with nogil:
        sums = small.sum_all(&X)
        is_standardised = small.standardise(sums, &X, &standardiser)
    if not is_standardised:
        return None

    cdef double total = standardiser.spread.total
    if count_for is not None:
        if Eigensolver(d, 1, d).solve(<char *>sums.gram, 8 * small.pitch, values, V):
            return None
        k = min(k, count_for(results[VALUES] / total))
        if X.rows <= k:
            return None
    cdef Eigensolver eigensolver = Eigensolver(d, k, k)
    cdef int failure
    with nogil:
        failure = eigensolver.solve(<char *>sums.gram, 8 * small.pitch, values, V)
    cdef double error = error_bound(values[0], 0, &standardiser.spread)
    if failure or not is_accepted(values[k - 1], error, &standardiser.spread, tol):
        return None

    for i in range(k):
        values[i], errors[i] = values[i] / total, error / total
        for j in range(d):
            V[i * d + j] = loading(&standardiser, j, V[i * d + j])
    fields = (results[VALUES, :k], results[VECTORS:VECTORS + k], results[ERRORS, :k], total, results[MEANS],
              results[SCALES])
    return tuple.__new__(SmallPCA, fields)  # skips the constructor, which is written in Python
