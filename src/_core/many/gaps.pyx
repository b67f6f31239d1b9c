"""PCA problems that may be wide, weighted or have gaps, one after another without the GIL.

As in `batch`, a problem that needs more care is left for the caller to fit by itself.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isnan, sqrt
from libc.string cimport memset

from .base cimport Scratch, active, packed
from .batch cimport Answers, Problems
from .blas cimport gemm, gram_matrix
from .kernels cimport (
    COLUMN_KEPT, COLUMN_MEAN, COLUMN_SIZE, COLUMN_SQUARES, ROW_GROUP, SUMMARY, Columns, Gaps, Index, Matrix,
    Recipe, Tile, plain_recipe, round_up,
)
from .small cimport (
    LEAST_SQUARE, MOST_TOTAL, SUM_ROUNDINGS, Column, Spread, Standard, admit, eigensolver_error, is_clear,
    spacing_of, standard_for,
)
from .top_pairs cimport TopPairs, orthonormalise, square_pitch

cdef enum:
    TILE_ROWS = 64  # that are added to running sums at a time


cdef inline void load_rows(const Matrix *X, Index first, Tile *tile) noexcept nogil:
    cdef Recipe plain = plain_recipe()
    active.float64.load(X, &plain, first, 0, tile)


cdef class WeightedProblems:
    """`roots` are the square roots of the rows' weights, and end with each problem's last row.

    `weights` has each problem's total weight and its variances' divisor. A column with fewer than
    `fewest` values is left out, and gets a mean of NaN.
    """

    def __init__(self, Answers answers, Problems problems, TopPairs pairs, roots, weights, bint center,
                 bint scale, double tol, Index fewest):
        self.answers, self.problems, self.pairs, self.owners = answers, problems, pairs, (roots, weights)
        self.k, self.d, self.pitch = answers.k, answers.d, square_pitch(answers.d)
        self.most_rows, self.fewest = len(roots), fewest
        if not ((problems.count, problems.cols, pairs.k) == (answers.count, self.d, self.k)
                and pairs.d == self.d and pairs.largest >= self.most_rows):
            raise ValueError("the problems do not match the answers")
        self.roots = <const double *>packed(roots, 8, self.most_rows)
        self.weights = <const double *>packed(weights, 8, answers.count, 2)
        self.center, self.scale, self.tol = center, scale, tol
        self.summary, self.factors = Scratch(8 * SUMMARY * self.pitch), Scratch(8 * self.d)
        self.values, self.vectors = Scratch(8 * self.k), Scratch(8 * self.k * self.d)

    cdef bint is_wanted(self, Index index, Index rows) noexcept nogil:
        return not self.answers.solved[index] and max(2, self.k + self.center) <= rows <= self.most_rows

    cdef bint measure(self, Index index, const Matrix *X, const double *summed) noexcept nogil:
        """From the summary and the squares that were summed: the means, scales, factors and spread."""
        cdef const double *summary = <const double *>self.summary.data
        cdef double *factor = <double *>self.factors.data
        cdef double *means = self.answers.means + index * self.d
        cdef double weight = self.weights[2 * index], over = 1 / self.weights[2 * index + 1], mean
        cdef Standard standard = standard_for(X.rows, self.d, spacing_of(X), DBL_EPSILON, self.tol,
                                              self.center, self.scale)
        cdef Column column
        cdef Index j
        self.spread = Spread(0, 0, 0)
        for j in range(self.d):
            mean = summary[COLUMN_MEAN * self.pitch + j]
            column.variance = summary[COLUMN_SQUARES * self.pitch + j] * over
            column.mean_square = column.variance + weight * mean * mean * over
            column.summed = summed[j] * over
            column.varies = summary[COLUMN_SIZE * self.pitch + j] != 0
            if not self.scale:  # a column whose weight has faded is harmless, unless it is scaled up
                column.summed += 2 * LEAST_SQUARE
            if isnan(mean) or not admit(&column, &standard, self.answers.scales + index * self.d + j,
                                        factor + j, &self.spread):
                return False
            means[j] = mean
            if not summary[COLUMN_KEPT * self.pitch + j]:
                means[j], factor[j] = NAN, 0
        self.spread.noise += SUM_ROUNDINGS * DBL_EPSILON * self.spread.total  # products mix the columns
        return self.spread.total < MOST_TOTAL

    cdef double iterate(self, Columns A, bint is_factor, double *V) noexcept nogil:
        """From the last problem's vectors. Half of the tolerance is left for rounding."""
        return self.pairs.iterate(A, is_factor, self.tol / 2, <double *>self.values.data, V)

    cdef double solve_square(self, double *G, double *V) noexcept nogil:
        """Iterates on G, or else decomposes it. Returns the relative residual, infinite if both fail."""
        cdef Index size = self.pairs.d
        cdef double residual = self.iterate(Columns(G, size, size, square_pitch(size)), False, V)
        if residual <= self.tol:
            return residual
        return 0 if self.pairs.decompose(G, size, <double *>self.values.data, V) else INFINITY

    cdef void keep(self, Index index, double residual) noexcept nogil:
        """Writes out the answer if it stands clear of every rounding. The values are sums of squares."""
        cdef double *values = <double *>self.values.data
        cdef double over = 1 / self.weights[2 * index + 1]
        cdef Index i
        if not residual <= self.tol:
            return
        for i in range(self.k):
            values[i] *= over
        cdef double smallest = values[self.k - 1]
        if is_clear(smallest, residual * smallest + eigensolver_error(values[0]), &self.spread, self.tol):
            self.answers.write(index, values, <double *>self.vectors.data, 1, <double *>self.factors.data,
                               self.spread.total)


cdef class FreshProblems(WeightedProblems):
    """Each problem's rows are standardised into Z, which is all that its answer comes from."""

    cdef Scratch rows, square, left

    def solve(self, Index start, Index stop, Index run):
        """Within each `run` of problems, one starts from the last."""
        if not (0 <= start <= stop <= self.answers.count and run > 0):
            raise ValueError("expected a range of the problems")
        cdef Index side = square_pitch(min(self.most_rows, self.d)), index
        cdef Matrix X
        if self.rows is None:
            self.rows = Scratch(8 * round_up(self.most_rows, ROW_GROUP) * self.pitch)
            self.square, self.left = Scratch(8 * side * side), Scratch(8 * self.k * side)
        with nogil:
            for index in range(start, stop):
                if index == start or index % run == 0:
                    self.pairs.begin_run()
                X = self.problems.matrix(index)
                if self.is_wanted(index, X.rows):
                    self.fit(index, &X)

    cdef void fit(self, Index index, const Matrix *X) noexcept nogil:
        cdef Index n = X.rows, d = self.d, pitch = self.pitch, i, j
        cdef double *Z = <double *>self.rows.data
        cdef double *summary = <double *>self.summary.data
        cdef const double *factor = <const double *>self.factors.data
        cdef Gaps gaps = self.problems.gaps(index, self.fewest)
        cdef Tile tile = Tile(Z, n, d, pitch, active.float64.lanes)
        load_rows(X, 0, &tile)
        active.float64.centre_present(&tile, self.roots + self.most_rows - n, &gaps, self.center,
                                      summary, pitch)
        if not self.measure(index, X, summary + COLUMN_SQUARES * pitch):
            return
        if self.scale:
            for i in range(n):
                for j in range(d):
                    Z[i * pitch + j] *= factor[j]
        self.keep(index, self.iterate(Columns(Z, d, n, pitch), True, <double *>self.vectors.data))
        if not self.answers.solved[index] and self.decompose(Z, n):
            self.keep(index, 0)

    cdef bint decompose(self, const double *Z, Index n) noexcept nogil:
        """Through the Gram matrix of the smaller dimension."""
        cdef Index d = self.d, size = min(n, d), side = square_pitch(size)
        cdef double *G = <double *>self.square.data
        cdef double *values = <double *>self.values.data
        cdef double *V = <double *>self.vectors.data
        memset(G, 0, 8 * side * side)
        gram_matrix(Z, n, d, self.pitch, n < d, 1, G, side)
        if n >= d:
            return self.pairs.decompose(G, d, values, V)
        if not self.pairs.decompose(G, n, values, <double *>self.left.data):
            return False
        # v = Z'u, which errs along the vectors before it.
        gemm(8, False, False, self.k, d, n, self.left.data, n, Z, self.pitch, 0, V, d)
        return orthonormalise(V, self.k, d)


cdef class GrowingWindows(WeightedProblems):
    """Each problem is the last one and some more rows, which are added to running sums.

    A row is summed as [y, m], where y is x less a pivot and zero in the gaps, and m is 1 where x has
    a value. Without gaps, one m serves every column.
    """

    cdef Index rows_seen, size, side
    cdef Gaps gaps
    cdef Scratch sums, tile, pivots, counts, shifts, summed, square

    def solve(self, Index start, Index stop, Index run):
        """Within each `run` of problems, one starts from the last. Each call sums from the first row."""
        if not (0 <= start < stop <= self.answers.count and run > 0):
            raise ValueError("expected a range of the problems")
        cdef Index d = self.d, index
        cdef Matrix X
        self.gaps = self.problems.gaps(start, self.fewest)
        self.rows_seen, self.size = 0, d + (d if self.gaps.has_code else 1)
        self.side = square_pitch(self.size)
        self.sums, self.tile = Scratch(8 * self.side * self.side), Scratch(8 * TILE_ROWS * self.side)
        self.pivots, self.counts, self.shifts = Scratch(8 * d), Scratch(8 * d), Scratch(8 * d)
        self.summed, self.square = Scratch(8 * d), Scratch(8 * self.pitch * self.pitch)
        memset(self.summary.data, 0, 8 * SUMMARY * self.pitch)
        with nogil:
            for index in range(start, stop):
                if index == start or index % run == 0:
                    self.pairs.begin_run()
                X = self.problems.matrix(index)
                if self.is_wanted(index, X.rows) and X.rows >= self.rows_seen:
                    while self.rows_seen < X.rows:
                        self.add_rows(&X, min(TILE_ROWS, X.rows - self.rows_seen))
                    self.fit(index, &X)

    cdef void add_rows(self, const Matrix *X, Index rows) noexcept nogil:
        cdef Index d = self.d, i, j
        cdef Tile tile = Tile(self.tile.data, rows, d, self.side, active.float64.lanes)
        cdef const double *root = self.roots + self.most_rows - rows
        cdef double *pivot = <double *>self.pivots.data
        cdef double *count = <double *>self.counts.data
        cdef double *sizes = <double *>self.summary.data + COLUMN_SIZE * self.pitch
        cdef double *row
        cdef double x
        cdef bint is_present
        load_rows(X, self.rows_seen, &tile)
        for i in range(rows):
            row = <double *>tile.data + i * self.side
            for j in range(d):
                x = row[j]
                is_present = not is_gap(x, self.gaps)
                if is_present and not count[j]:
                    pivot[j] = x
                x = x - pivot[j] if is_present else 0
                count[j], sizes[j] = count[j] + is_present, sizes[j] + fabs(x)
                row[j], row[d + j * self.gaps.has_code] = root[i] * x, root[i] * is_present
        # The earlier rows age by as many rows as arrive.
        gram_matrix(<double *>tile.data, rows, self.size, self.side, False,
                    root[-1] * root[-1] if self.rows_seen else 0, <double *>self.sums.data, self.side)
        self.rows_seen += rows

    cdef void summarise(self) noexcept nogil:
        cdef double *summary = <double *>self.summary.data
        cdef double *shift = <double *>self.shifts.data
        cdef const double *S = <const double *>self.sums.data
        cdef Index side = self.side, pitch = self.pitch, j, m
        cdef double weight, total, squares
        cdef bint is_kept
        for j in range(self.d):
            m = self.d + j * self.gaps.has_code
            weight, total, squares = S[m * side + m], S[m * side + j], S[j * side + j]
            is_kept = (<double *>self.counts.data)[j] >= self.fewest
            shift[j] = total / weight if weight > 0 else 0
            summary[COLUMN_KEPT * pitch + j] = is_kept
            summary[COLUMN_MEAN * pitch + j] = (<double *>self.pivots.data)[j] + shift[j] if is_kept else 0
            summary[COLUMN_SQUARES * pitch + j] = squares - total * shift[j] if is_kept else 0
            # A running sum's error grows as the root of its length.
            (<double *>self.summed.data)[j] = squares * (1 + sqrt(<double>self.rows_seen) / SUM_ROUNDINGS)

    cdef void fit(self, Index index, const Matrix *X) noexcept nogil:
        self.summarise()
        if not self.measure(index, X, <double *>self.summed.data):
            return
        cdef Index d = self.d, side = self.side, pitch = self.pitch, i, j, mi, mj
        cdef const double *S = <const double *>self.sums.data
        cdef const double *s = <const double *>self.shifts.data
        cdef const double *factor = <const double *>self.factors.data
        cdef const double *mean = <const double *>self.summary.data + COLUMN_MEAN * pitch
        cdef double *G = <double *>self.square.data
        cdef double entry, uncentred = 0 if self.center else self.weights[2 * index]
        memset(G, 0, 8 * pitch * pitch)
        for i in range(d):
            mi = d + i * self.gaps.has_code
            for j in range(i + 1):
                mj = d + j * self.gaps.has_code
                # The sum of w (y_i - s_i m_i) (y_j - s_j m_j), where s is y's mean.
                entry = (S[i * side + j] - s[i] * S[mi * side + j]
                         - s[j] * (S[mj * side + i] - s[i] * S[mi * side + mj]))
                entry += uncentred * mean[i] * mean[j]
                G[i * pitch + j] = entry * factor[i] * factor[j]
        self.keep(index, self.solve_square(G, <double *>self.vectors.data))
