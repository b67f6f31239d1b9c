"""Many small PCA problems, one after another without the GIL.

A problem that needs more care than one Gram matrix gives is left for the caller to fit by itself.
"""

cimport cython
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, kernels_for, packed, padded, store_row, view
from .blas cimport check_blas_size, gemm
from .kernels cimport ALL_ROUNDS, BOOL, HALF_ROUNDS, MOMENTS, Gaps, Index, Matrix, Recipe, Tile, plain_recipe
from .linalg cimport Eigensolver
from .small cimport SmallCovariance, Summed
from .standardiser cimport Standardiser, loading
from .verdict cimport error_bound, is_accepted

import numpy as np

cdef enum:
    MOST_LANES = 8  # of float64, in a vector
    SCORED_ROWS = 64  # at a time

cdef struct Waiting:  # a covariance matrix whose eigenpairs are still to be found
    Index index
    Standardiser standardiser


@cython.final
cdef class Answers:
    """What is asked of every problem, and arrays with a row for each. `solved` says which are done.

    `slack` is `orient`'s.
    """

    def __init__(self, *, components, variances, totals, means, scales, solved, bint center, bint scale,
                 double tol, double slack):
        self.owners = components, variances, totals, means, scales, solved
        self.center, self.scale, self.tol, self.slack = center, scale, tol, slack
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

    cdef void aim(self, Index index, Standardiser *standardiser, double *work) noexcept nogil:
        """Has it write this problem's means and scales. `work` holds two values for each column."""
        standardiser.center, standardiser.scale = self.center, self.scale
        standardiser.means, standardiser.scales = self.means + index * self.d, self.scales + index * self.d
        standardiser.factors, standardiser.offsets = work, work + self.d

    cdef void offer(self, Index index, Pairs found, const Standardiser *standardiser) noexcept nogil:
        """Writes out the pairs, if the verdict accepts them."""
        cdef Index d = self.d, k = self.k, step = found.step, i, j
        cdef double error = error_bound(found.values[0], found.residual, &standardiser.spread), entry
        cdef char *out
        if not is_accepted(found.values[(k - 1) * step], error, &standardiser.spread, self.tol):
            return
        for i in range(k):
            self.variances[index * k + i] = found.values[i * step]
            out = self.components + (index * k + i) * d * self.component_size
            for j in range(d):
                entry = loading(standardiser, j, found.vectors[(i * d + j) * step])
                if self.component_size == 4:
                    (<float *>out)[j] = <float>entry
                else:
                    (<double *>out)[j] = entry
            kernels_for(self.component_size).orient(out, d, self.slack)
        self.totals[index], self.solved[index] = standardiser.spread.total, True


cdef class SmallProblems(SmallCovariance):
    """Sums in this `itemsize`. With `across`, each vector lane decomposes a matrix of its own."""

    cdef Answers answers
    cdef Index k
    cdef Eigensolver eigensolver  # None where problems go across the vector lanes
    cdef Waiting waiting[MOST_LANES]
    cdef Index lanes, filled
    cdef Scratch triangles, work, vectors, factors

    def __init__(self, Answers answers, *, Index itemsize, bint across):
        cdef Index d = answers.d
        self.answers, self.k = answers, answers.k
        self.prepare(d, itemsize)
        if across:
            self.lanes = active.float64.lanes
            self.triangles = Scratch(4 * self.lanes * (d + 1) * (d + 2))
            self.work = Scratch(8 * self.lanes * (6 * (d + 2) + self.k + 1))
        else:
            self.lanes, self.eigensolver = 1, Eigensolver(d, self.k, self.k)
        self.vectors = Scratch(8 * self.lanes * self.k * d)
        self.factors = Scratch(8 * self.lanes * 2 * d)

    cdef void finish(self, Summed sums, const Matrix *X, Index index) noexcept nogil:
        """From the sums of as many rows as X has, which it overwrites."""
        cdef Index d = self.d, i, j
        cdef double *values = self.answers.variances + index * self.k
        cdef double *V = <double *>self.vectors.data
        cdef Standardiser *standardiser = &self.waiting[self.filled].standardiser
        cdef double *row
        self.answers.aim(index, standardiser, <double *>self.factors.data + self.filled * 2 * d)
        if not self.standardise(sums, X, standardiser):
            return
        if self.eigensolver is not None:
            if not self.eigensolver.solve(<char *>sums.gram, 8 * self.pitch, values, V):
                self.answers.offer(index, Pairs(values, V, step=1, residual=0), standardiser)
            return
        self.waiting[self.filled].index = index
        row = <double *>self.triangles.data + self.filled
        for i in range(d):
            for j in range(i + 1):
                row[j * self.lanes] = sums.gram[i * self.pitch + j]
            row += (i + 1) * self.lanes
        self.filled += 1
        if self.filled == self.lanes:
            self.solve_waiting()

    cdef void solve_waiting(self) noexcept nogil:
        if not self.filled:
            return
        cdef double *residuals = <double *>self.work.data
        cdef double *values = residuals + self.lanes
        cdef double *V = <double *>self.vectors.data
        cdef int rounds = HALF_ROUNDS if self.kernels.itemsize == 4 else ALL_ROUNDS
        cdef Index lane
        active.float64.eigenpairs_across(<double *>self.triangles.data, self.d, self.k, rounds, values, V,
                                         residuals, values + self.k * self.lanes)
        for lane in range(self.filled):
            self.answers.offer(self.waiting[lane].index,
                               Pairs(values + lane, V + lane, self.lanes, residuals[lane]),
                               &self.waiting[lane].standardiser)
        self.filled = 0

    def solve(self, Problems problems, Index start, Index stop):
        cdef Index fewest_rows = max(2, self.k + 1 if self.answers.center else self.k), index
        cdef Matrix X
        if not (0 <= start <= stop <= self.answers.count == problems.count and problems.cols == self.d):
            raise ValueError("the problems do not match the answers")
        with nogil:
            for index in range(start, stop):
                X = problems.matrix(index)
                if not self.answers.solved[index] and X.rows >= fewest_rows:
                    self.finish(self.sum_all(&X), &X, index)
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
        cdef Index d = self.cols, k = scores.cols, pitch = padded(d, 8), index, row, rows, i
        check_blas_size(pitch, "A row")
        cdef const double *mean = <const double *>packed(means, 8, stop - start, d)
        cdef const double *fill = <const double *>packed(fills, 8, stop - start, d)
        cdef const double *W = <const double *>packed(weights, 8, (stop - start) * k, d)
        cdef Scratch memory = Scratch(8 * SCORED_ROWS * (pitch + k))
        cdef double *T = <double *>memory.data + SCORED_ROWS * pitch
        cdef Recipe recipe = plain_recipe()
        cdef Tile tile = Tile(memory.data, 0, d, pitch, active.float64.lanes)
        cdef Matrix X, out
        with nogil:
            for index in range(start, min(stop, self.count, scores.count)):
                X, out = self.matrix(index), scores.matrix(index)
                recipe.pivot = mean + (index - start) * d
                if self.codes and fill:
                    recipe.fill, recipe.missing = fill + (index - start) * d, self.codes[index]
                row, rows = 0, min(X.rows, out.rows)
                while row < rows:
                    tile.rows = min(SCORED_ROWS, rows - row)
                    active.float64.load(&X, &recipe, row, 0, &tile)
                    gemm(8, False, True, tile.rows, k, d, tile.data, pitch,
                         W + (index - start) * k * d, d, 0, T, k)
                    for i in range(tile.rows):
                        store_row(&out, row + i, T + i * k)
                    row += SCORED_ROWS


# Overlapping windows. Sums are only ever added to, so a row that has left leaves nothing behind.
#
# A group of windows shares a core of rows. Going backwards from the core gives each window's rows
# before it, and one running sum gives those after it. The pivot comes from the core.


cdef class Windows(SmallProblems):
    def slide(self, series, Index start, Index stop, *, Index window, Index step, Index group):
        cdef Matrix X = view(series)
        if not (0 <= start < stop <= self.answers.count and (stop - 1) * step + window <= X.rows
                and X.cols == self.d and 0 <= (group - 1) * step < window and step > 0):
            raise ValueError("the windows do not match the series")
        cdef Index size = self.summed_bytes, count, first, core, end, i
        cdef Scratch stack = Scratch(group * size)
        cdef Summed after = self.summed_at(self.sums.data)
        cdef Matrix shape = X
        cdef char *own
        shape.rows = window
        with nogil:
            while start < stop:
                count, first = min(group, stop - start), start * step
                core, end = first + (count - 1) * step, first + window
                own = stack.data + (count - 1) * size
                memset(own, 0, size)
                self.take_pivot(&X, core, end)
                self.add_rows(&X, core, end, self.summed_at(own))
                for i in range(count - 2, -1, -1):
                    own -= size
                    memcpy(own, own + size, size)
                    self.add_rows(&X, first + i * step, first + (i + 1) * step, self.summed_at(own))
                self.finish(self.summed_at(own), &shape, start)
                for i in range(1, count):
                    own += size
                    self.add_rows(&X, end + (i - 1) * step, end + i * step, after)
                    self.add_sums(after, self.summed_at(own))
                    self.finish(self.summed_at(own), &shape, start + i)
                start += count
            self.solve_waiting()

    cdef void add_sums(self, Summed part, Summed total) noexcept nogil:
        cdef Index j
        for j in range(self.d):
            active.float64.short_axpy(1, part.gram + j * self.pitch, total.gram + j * self.pitch, j + 1)
        active.float64.short_axpy(1, part.moments, total.moments, self.d * MOMENTS)
