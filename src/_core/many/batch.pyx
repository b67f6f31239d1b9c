"""Many small PCA problems, one after another without the GIL.

A problem that needs more care than one Gram matrix gives is left for the caller to fit by itself.
"""

cimport cython
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, kernels_for, packed, padded, store_row, view
from .blas cimport check_blas_size, gemm
from .kernels cimport ALL_ROUNDS, BOOL, HALF_ROUNDS, MOMENTS, Gaps, Index, Matrix, Recipe, Tile, plain_recipe
from .linalg cimport Eigensolver
from .small cimport SmallCovariance, Spread, Summed, eigensolver_error, is_clear, spacing_of

import numpy as np

cdef struct Waiting:  # a covariance matrix whose eigenpairs are still to be found
    Index index
    Spread spread


@cython.final
cdef class Answers:
    """Arrays with a row for each problem. `solved` says which are done, and `slack` is `orient`'s."""

    def __init__(self, components, variances, totals, means, scales, solved, double slack):
        self.owners, self.slack = (components, variances, totals, means, scales, solved), slack
        cdef Index n, k, d
        n, k, d = components.shape
        self.count, self.k, self.d, self.component_size = n, k, d, components.itemsize
        self.components = packed(components.reshape(n * k, d), self.component_size, n * k, d)
        self.variances = <double *>packed(variances, 8, n, k)
        self.totals = <double *>packed(totals, 8, n)
        self.means = <double *>packed(means, 8, n, d)
        self.scales = <double *>packed(scales, 8, n, d)
        cdef Matrix flags = view(solved, writing=True)
        if flags.dtype != BOOL or flags.rows != n or (n > 1 and flags.row_stride != 1):
            raise ValueError("expected a flag for each problem")
        self.solved = flags.data

    cdef void write(self, Index index, const double *values, const double *V, Index step,
                    const double *factor, double total) noexcept nogil:
        """The entries of `values` and of V's k rows are `step` apart. A zero factor gives zero loadings."""
        cdef Index d = self.d, k = self.k, i, j
        cdef double loading
        cdef char *out
        for i in range(k):
            self.variances[index * k + i] = values[i * step]
            out = self.components + (index * k + i) * d * self.component_size
            for j in range(d):
                loading = V[j * step] if factor[j] else 0
                if self.component_size == 4:
                    (<float *>out)[j] = <float>loading
                else:
                    (<double *>out)[j] = loading
            kernels_for(self.component_size).orient(out, d, self.slack)
            V += d * step
        self.totals[index], self.solved[index] = total, True


cdef class SmallProblems(SmallCovariance):
    cdef Answers answers
    cdef Index k
    cdef Eigensolver eigensolver  # None where problems go across the vector lanes
    cdef Waiting waiting[8]
    cdef Index lanes, filled
    cdef Scratch triangles, work, vectors, factors

    def __init__(self, Answers answers, Index itemsize, bint center, bint scale, double tol, bint across):
        cdef Index d = answers.d
        self.answers, self.k = answers, answers.k
        if not across:
            self.eigensolver = Eigensolver(d, self.k, self.k)
        self.prepare(d, itemsize, center, scale, tol)
        self.lanes = active.float64.lanes if across else 1
        if across:
            self.triangles = Scratch(4 * self.lanes * (d + 1) * (d + 2))
            self.work = Scratch(8 * self.lanes * (6 * (d + 2) + self.k + 1))
        self.vectors = Scratch(8 * self.lanes * self.k * d)
        self.factors = Scratch(8 * self.lanes * d)

    cdef void finish(self, Summed sums, Index n, double spacing, Index index) noexcept nogil:
        """From sums about the pivot, which it overwrites."""
        cdef Index d = self.d, i, j
        cdef double *values = self.answers.variances + index * self.k
        cdef double *factor = <double *>self.factors.data + self.filled * d
        cdef double *row
        self.waiting[self.filled].index = index
        if not self.standardise(sums, n, spacing, self.answers.means + index * d,
                                self.answers.scales + index * d, factor, &self.waiting[self.filled].spread):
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
        cdef const Waiting *own = &self.waiting[lane]
        if is_clear(values[(self.k - 1) * self.lanes], error, &own.spread, self.tol):
            self.answers.write(own.index, values, <const double *>self.vectors.data + lane, self.lanes,
                               <const double *>self.factors.data + lane * self.d, own.spread.total)

    def solve(self, Problems problems, Index start, Index stop):
        cdef Index fewest_rows = max(2, self.k + 1 if self.center else self.k), index
        cdef Matrix X
        if not (0 <= start <= stop <= self.answers.count == problems.count and problems.cols == self.d):
            raise ValueError("the problems do not match the answers")
        with nogil:
            for index in range(start, stop):
                X = problems.matrix(index)
                if not self.answers.solved[index] and X.rows >= fewest_rows:
                    self.finish(self.sum_all(&X), X.rows, spacing_of(&X), index)
            self.solve_waiting()


@cython.final
cdef class Problems:
    """A stack, or a list, of matrices with the same columns. None in a list has no rows.

    `codes` has the value that marks a gap in each, if any does.
    """

    def __init__(self, matrices, Index cols, codes=None):
        self.owner, self.count, self.cols = matrices, len(matrices), cols
        self.codes_owner, self.codes = codes, <const double *>packed(codes, 8, self.count)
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

    cdef Gaps gaps(self, Index index, Index fewest) noexcept nogil:
        return Gaps(self.codes != NULL, self.codes[index] if self.codes else 0, fewest)

    def project(self, Index start, Index stop, means, fills, weights, Problems scores):
        """Scores, (X - mean) weights', with `fills` in the gaps of X - mean.

        The float64 means, fills and stacked k x d weights begin with problem `start`'s.
        """
        cdef Index d = self.cols, k = scores.cols, pitch = padded(d, 8), index, row, i
        check_blas_size(pitch, "A row")
        cdef const double *mean = <const double *>packed(means, 8, stop - start, d)
        cdef const double *fill = <const double *>packed(fills, 8, stop - start, d)
        cdef const double *W = <const double *>packed(weights, 8, (stop - start) * k, d)
        cdef Scratch memory = Scratch(8 * 64 * (pitch + k))
        cdef double *T = <double *>memory.data + 64 * pitch
        cdef Recipe recipe = plain_recipe()
        cdef Tile tile = Tile(memory.data, 0, d, pitch, active.float64.lanes)
        cdef Matrix X, out
        with nogil:
            for index in range(start, min(stop, self.count, scores.count)):
                X, out = self.matrix(index), scores.matrix(index)
                recipe.pivot = mean + (index - start) * d
                if self.codes and fill:
                    recipe.fill, recipe.missing = fill + (index - start) * d, self.codes[index]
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
        if not (0 <= start < stop <= self.answers.count and (stop - 1) * step + window <= X.rows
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
