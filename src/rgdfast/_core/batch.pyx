"""Many small PCA problems, one after another without the GIL.

A problem that needs more care than one Gram matrix gives is left for the caller to fit by itself.
"""

cimport cython
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, kernels_for, packed, padded, store_row, view
from .blas cimport check_blas_size, gemm
from .kernels cimport ALL_ROUNDS, BOOL, HALF_ROUNDS, MOMENTS, Index, Matrix, Recipe, Tile, plain_recipe
from .linalg cimport Eigensolver
from .small cimport SmallCovariance, Spread, Summed, eigensolver_error, is_clear, spacing_of

import numpy as np

cdef struct Waiting:  # a covariance matrix whose eigenpairs are still to be found
    Index index
    Spread spread


cdef class SmallProblems(SmallCovariance):
    """Solves into rows of the arrays that it is given. `solved` says which rows are done."""

    cdef object owners
    cdef Index k, count
    cdef char *components
    cdef Index component_size
    cdef double slack  # for the signs, as in `orient`
    cdef double *variances
    cdef double *totals
    cdef double *means
    cdef double *scales
    cdef char *solved
    cdef Eigensolver eigensolver  # None where problems go across the vector lanes
    cdef Waiting waiting[8]
    cdef Index lanes, filled
    cdef Scratch triangles, work, vectors, factors

    def __init__(self, outputs, Index itemsize, bint center, bint scale, double tol,
                 bint across, double slack=0.0):
        self.slack = slack
        self.owners = outputs
        components, variances, totals, means, scales, solved = outputs
        cdef Index n, d
        n, self.k, d = components.shape
        if not across:
            self.eigensolver = Eigensolver(d, self.k, self.k)
        self.prepare(d, itemsize, center, scale, tol)
        self.component_size = components.itemsize
        self.components = packed(components.reshape(n * self.k, d), self.component_size,
                                 n * self.k, d)
        self.variances = <double *>packed(variances, 8, n, self.k)
        self.totals = <double *>packed(totals, 8, n)
        self.means = <double *>packed(means, 8, n, d)
        self.scales = <double *>packed(scales, 8, n, d)
        cdef Matrix flags = view(solved, writing=True)
        if flags.dtype != BOOL or flags.rows != n or (n > 1 and flags.row_stride != 1):
            raise ValueError("expected a flag for each problem")
        self.count, self.solved = n, flags.data
        self.lanes = active.float64.lanes if across else 1
        if across:
            self.triangles = Scratch(4 * self.lanes * (d + 1) * (d + 2))
            self.work = Scratch(8 * self.lanes * (6 * (d + 2) + self.k + 1))
        self.vectors = Scratch(8 * self.lanes * self.k * d)
        self.factors = Scratch(8 * self.lanes * d)

    cdef void finish(self, Summed sums, Index n, double spacing, Index index) noexcept nogil:
        """From sums about the pivot, which it overwrites."""
        cdef Index d = self.d, i, j
        cdef double *values = self.variances + index * self.k
        cdef double *factor = <double *>self.factors.data + self.filled * d
        cdef double *row
        self.waiting[self.filled].index = index
        if not self.standardise(sums, n, spacing, self.means + index * d, self.scales + index * d,
                                factor, &self.waiting[self.filled].spread):
            return
        if self.eigensolver is not None:
            if not self.eigensolver.solve(<char *>sums.gram, 8 * self.pitch, values,
                                          <double *>self.vectors.data):
                self.keep(0, values, eigensolver_error(values[0]))
            return
        row = <double *>self.triangles.data + self.filled
        for i in range(d):
            for j in range(i + 1):
                row[j * self.lanes] = sums.gram[i * self.pitch + j]
            row += (i + 1) * self.lanes
        self.filled += 1
        if self.filled == self.lanes:
            self.solve_waiting()

    cdef void solve_waiting(self) noexcept nogil:
        cdef double *errors = <double *>self.work.data
        cdef double *values = errors + self.lanes
        cdef Index lane
        if self.filled:
            active.float64.eigenpairs_across(
                <double *>self.triangles.data, self.d, self.k,
                HALF_ROUNDS if self.kernels.itemsize == 4 else ALL_ROUNDS, values,
                <double *>self.vectors.data, errors, values + self.k * self.lanes)
        for lane in range(self.filled):
            self.keep(lane, values + lane, errors[lane])
        self.filled = 0

    cdef void keep(self, Index lane, const double *values, double error) noexcept nogil:
        """Writes out a lane's answer, if its smallest value stands clear of every rounding."""
        cdef Index d = self.d, k = self.k, lanes = self.lanes, index = self.waiting[lane].index, i, j
        cdef const double *V = <const double *>self.vectors.data + lane
        cdef const double *factor = <const double *>self.factors.data + lane * d
        cdef double smallest = values[(k - 1) * lanes], loading
        cdef Spread spread = self.waiting[lane].spread
        cdef char *out
        if not is_clear(smallest, error, &spread, self.tol):
            return
        for i in range(k):
            self.variances[index * k + i] = values[i * lanes]
            out = self.components + (index * k + i) * d * self.component_size
            for j in range(d):
                loading = V[j * lanes] if factor[j] else 0
                if self.component_size == 4:
                    (<float *>out)[j] = <float>loading
                else:
                    (<double *>out)[j] = loading
            kernels_for(self.component_size).orient(out, d, self.slack)
            V += d * lanes
        if not self.center:
            memset(self.means + index * d, 0, 8 * d)
        self.totals[index], self.solved[index] = spread.total, True

    def solve(self, Problems problems, Index start, Index stop):
        cdef Index fewest_rows = max(2, self.k + 1 if self.center else self.k), index
        cdef Matrix X
        if not (0 <= start <= stop <= self.count == problems.count and problems.cols == self.d):
            raise ValueError("the problems do not match the outputs")
        with nogil:
            for index in range(start, stop):
                X = problems.matrix(index)
                if not self.solved[index] and X.rows >= fewest_rows:
                    self.finish(self.sum_all(&X), X.rows, spacing_of(&X), index)
            self.solve_waiting()


@cython.final
cdef class Problems:
    """A stack, or a list, of matrices with the same columns. None in a list has no rows."""

    cdef object owner
    cdef Scratch table
    cdef Matrix first
    cdef Index count, cols, stride

    def __init__(self, matrices, Index cols):
        self.owner, self.count, self.cols = matrices, len(matrices), cols
        cdef Index index
        if isinstance(matrices, np.ndarray):
            self.first, self.stride = view(matrices[0]), matrices.strides[0]
            if self.first.cols != cols:
                raise ValueError("the stack has other columns")
            return
        self.owner = matrices = tuple(matrices)
        self.table = Scratch(self.count * sizeof(Matrix))
        for index in range(self.count):
            if matrices[index] is not None:
                (<Matrix *>self.table.data)[index] = view(matrices[index])
                if (<Matrix *>self.table.data)[index].cols != cols:
                    raise ValueError("a matrix has other columns")

    cdef Matrix matrix(self, Index index) noexcept nogil:
        if self.table is not None:
            return (<Matrix *>self.table.data)[index]
        cdef Matrix X = self.first
        X.data += index * self.stride
        return X

    def project(self, Index start, Index stop, means, weights, Problems scores):
        """Each problem's scores: (X - mean) weights', with k x d float64 weights stacked."""
        cdef Index d = self.cols, k = scores.cols, pitch = padded(d, 8), index, row, i
        check_blas_size(pitch, "A row")
        cdef const double *mean = <const double *>packed(means, 8, self.count, d)
        cdef const double *W = <const double *>packed(weights, 8, (stop - start) * k, d)
        cdef Scratch memory = Scratch(8 * 64 * (pitch + k))
        cdef double *T = <double *>memory.data + 64 * pitch
        cdef Recipe recipe = plain_recipe()
        cdef Tile tile = Tile(memory.data, 0, d, pitch, active.float64.lanes)
        cdef Matrix X, out
        with nogil:
            for index in range(start, min(stop, self.count, scores.count)):
                X, out, recipe.pivot = self.matrix(index), scores.matrix(index), mean + index * d
                for row in range(0, min(X.rows, out.rows), 64):
                    tile.rows = min(64, min(X.rows, out.rows) - row)
                    active.float64.load(&X, &recipe, row, 0, &tile)
                    gemm(8, False, True, tile.rows, k, d, tile.data, pitch,
                         W + (index - start) * k * d, d, 0, T, k)
                    for i in range(tile.rows):
                        store_row(&out, row + i, T + i * k)


# Overlapping windows. Sums are only ever added to, so a row that has left leaves nothing behind.
#
# A group of windows shares a core of rows. Going backwards from the core gives each window's rows
# before it, and one running sum gives those after it. The pivot is a row of the core.


cdef class Windows(SmallProblems):
    def slide(self, series, Index window, Index step, Index group, Index start, Index stop):
        cdef Matrix X = view(series)
        if not (0 <= start < stop <= self.count and (stop - 1) * step + window <= X.rows
                and X.cols == self.d and 0 <= (group - 1) * step < window and step > 0):
            raise ValueError("the windows do not match the series")
        cdef Index size = self.summed_bytes, count, first, i, j
        cdef Scratch stack = Scratch(group * size)
        cdef char *own
        cdef const double *after = <const double *>self.sums.data
        with nogil:
            while start < stop:
                count, first = min(group, stop - start), start * step
                own = stack.data + (count - 1) * size
                memset(own, 0, size)
                self.take_pivot(&X, first + window - 1)
                self.add_rows(&X, first + (count - 1) * step, first + window, self.summed_at(own))
                for i in range(count - 2, -1, -1):
                    own -= size
                    memcpy(own, own + size, size)
                    self.add_rows(&X, first + i * step, first + (i + 1) * step, self.summed_at(own))
                memset(self.sums.data, 0, size)
                for i in range(count):
                    if i:
                        self.add_rows(&X, first + window + (i - 1) * step, first + window + i * step,
                                      self.summed_at(self.sums.data))
                        for j in range(self.d):
                            active.float64.short_axpy(1, after + j * self.pitch,
                                                    <double *>own + j * self.pitch, j + 1)
                        j = self.pitch * self.pitch
                        active.float64.short_axpy(1, after + j, <double *>own + j, self.d * MOMENTS)
                    self.finish(self.summed_at(own), window, spacing_of(&X), start + i)
                    own += size
                start += count
            self.solve_waiting()
