"""PCA problems that may be wide, weighted or have gaps, one after another without the GIL.

As in `batch`, a problem that needs more care is left for the caller to fit by itself.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.string cimport memset

from .base cimport Scratch, active, packed
from .batch cimport Answers, Pairs, Problems
from .blas cimport gemm, gram_matrix
from .kernels cimport (
    COLUMN_KEPT, COLUMN_MEAN, COLUMN_SIZE, COLUMN_SQUARES, COLUMN_WEIGHT, FADED_WEIGHT, ROW_GROUP, SUMMARY,
    Columns, Gaps, Index, Matrix, Recipe, Tile, plain_recipe, round_up,
)
from .standardiser cimport (
    Column, Standardiser, Summing, begin, is_gap, is_in_range, standardise_row, take_column,
)
from .top_pairs cimport TopPairs, orthonormalise, square_pitch
from .verdict cimport PRODUCT_ROUNDINGS

cdef enum:
    TILE_ROWS = 64  # that are added to running sums at a time
    MOST_ADDITIONS = 512  # to running sums, before they are set aside: their error grows with each


cdef inline void load_rows(const Matrix *X, Index first, Tile *tile) noexcept nogil:
    cdef Recipe plain = plain_recipe()
    active.float64.load(X, &plain, first, 0, tile)


cdef class WeightedProblems:
    """`roots` are the square roots of the rows' weights, and end with each problem's last row.

    `weights` has each problem's total weight and its variances' divisor. A column with fewer than
    `fewest` values is left out, and gets a mean of NaN.
    """

    cdef Answers answers
    cdef Problems problems
    cdef TopPairs pairs
    cdef object owners
    cdef const double *roots
    cdef const double *weights
    cdef Index k, d, pitch, most_rows, fewest
    cdef Standardiser standardiser
    cdef Scratch factors, values, vectors

    def __init__(self, Answers answers, Problems problems, TopPairs pairs, *, roots, weights, Index fewest):
        self.answers, self.problems, self.pairs, self.owners = answers, problems, pairs, (roots, weights)
        self.k, self.d, self.pitch = answers.k, answers.d, square_pitch(answers.d)
        self.most_rows, self.fewest = len(roots), fewest
        if not ((problems.count, problems.cols, pairs.k, pairs.d) == (answers.count, self.d, self.k, self.d)
                and pairs.largest >= self.most_rows):
            raise ValueError("the problems do not match the answers")
        self.roots = <const double *>packed(roots, 8, self.most_rows)
        self.weights = <const double *>packed(weights, 8, answers.count, 2)
        self.factors = Scratch(8 * 2 * self.d)
        self.values, self.vectors = Scratch(8 * self.k), Scratch(8 * self.k * self.d)

    cdef bint is_wanted(self, Index index, Index rows) noexcept nogil:
        cdef Index fewest_rows = max(2, self.k + 1 if self.answers.center else self.k)
        return not self.answers.solved[index] and fewest_rows <= rows <= self.most_rows

    cdef void begin_problem(self, Index index, const Matrix *X, Index terms) noexcept nogil:
        """For sums of so many `terms` in a row. Each rounds twice, by at most eps / 2."""
        self.answers.aim(index, &self.standardiser, <double *>self.factors.data)
        begin(&self.standardiser, X, Summing(
            weight=self.weights[2 * index], divisor=self.weights[2 * index + 1],
            error=(terms + PRODUCT_ROUNDINGS) * DBL_EPSILON, itemsize=8))

    cdef double iterate(self, Columns A, bint is_factor) noexcept nogil:
        """From the last problem's vectors. Half of the tolerance is left for rounding."""
        return self.pairs.iterate(A, is_factor, self.answers.tol / 2, <double *>self.values.data,
                                  <double *>self.vectors.data)

    cdef void offer(self, Index index, double residual, double divisor) noexcept nogil:
        """The variances are the values over `divisor`. The `residual` is relative to each."""
        cdef double *values = <double *>self.values.data
        cdef Index i
        if not residual <= self.answers.tol:  # as when the iteration gave up, and left no values
            return
        for i in range(self.k):
            values[i] /= divisor
        self.answers.offer(index, Pairs(values, <double *>self.vectors.data, step=1,
                                        residual=residual * values[self.k - 1]), &self.standardiser)


cdef class FreshProblems(WeightedProblems):
    """Each problem's rows are standardised into Z, which is all that its answer comes from."""

    cdef Scratch rows, summary, square, left

    def solve(self, Index start, Index stop, Index run):
        """Within each `run` of problems, one starts from the last."""
        if not (0 <= start <= stop <= self.answers.count and run > 0):
            raise ValueError("expected a range of the problems")
        cdef Index side = square_pitch(min(self.most_rows, self.d)), index
        cdef Matrix X
        if self.rows is None:
            self.rows = Scratch(8 * round_up(self.most_rows, ROW_GROUP) * self.pitch)
            self.summary = Scratch(8 * SUMMARY * self.pitch)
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
        cdef Gaps gaps = self.problems.gaps(index, self.fewest)
        cdef Tile tile = Tile(Z, n, d, pitch, active.float64.lanes)
        load_rows(X, 0, &tile)
        active.float64.centre_present(&tile, self.roots + self.most_rows - n, &gaps, self.answers.center,
                                      summary, pitch)
        self.begin_problem(index, X, n + d)  # Z'(Z v) sums along a row, and then down a column
        for j in range(d):
            if not take_column(&self.standardiser, j, Column(
                    pivot=summary[COLUMN_MEAN * pitch + j], shift=0,
                    squares=summary[COLUMN_SQUARES * pitch + j], weight=summary[COLUMN_WEIGHT * pitch + j],
                    varies=summary[COLUMN_SIZE * pitch + j] != 0,
                    is_kept=summary[COLUMN_KEPT * pitch + j] != 0)):
                return
        if not is_in_range(&self.standardiser):
            return
        cdef const double *factors = self.standardiser.factors
        if self.answers.scale:
            for i in range(n):
                for j in range(d):
                    Z[i * pitch + j] *= factors[j]
        cdef double divisor = self.standardiser.summing.divisor
        self.offer(index, self.iterate(Columns(Z, d, n, pitch), True), divisor)
        if not self.answers.solved[index] and self.decompose(Z, n):
            self.offer(index, 0, divisor)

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


@cython.final
cdef class GrowingWindows(WeightedProblems):
    """Each problem is the last one and some more rows, which are added to running sums.

    A row is summed as [y, m], where y is x less a pivot and zero in the gaps, and m is 1 where x has
    a value. Without gaps, one m serves every column.
    """

    cdef Gaps gaps
    cdef Index size, side  # of [y, m], without and with padding
    cdef Index rows_seen, tile_rows
    cdef Scratch recent, earlier  # the sums are recent + age * earlier
    cdef double age
    cdef Index earlier_rows, recent_additions, earlier_additions
    cdef Scratch tile, square, pivots, counts, sizes, shifts

    def solve(self, Index start, Index stop, Index run):
        """Within each `run` of problems, one starts from the last. Each call sums from the first row."""
        if not (0 <= start < stop <= self.answers.count and run > 0):
            raise ValueError("expected a range of the problems")
        cdef Index d = self.d, index
        cdef Matrix X
        self.gaps = self.problems.gaps(start, self.fewest)
        self.size = d + (d if self.gaps.has_code else 1)
        self.side = square_pitch(self.size)
        self.rows_seen = self.earlier_rows = self.recent_additions = self.earlier_additions = 0
        self.recent = Scratch(8 * self.side * self.side)
        self.earlier = Scratch(8 * self.side * self.side, False)
        self.tile, self.square = Scratch(8 * TILE_ROWS * self.side), Scratch(8 * self.pitch * self.pitch)
        self.pivots, self.counts = Scratch(8 * d), Scratch(8 * d)
        self.sizes, self.shifts = Scratch(8 * d), Scratch(8 * d)
        self.tile_rows = min(TILE_ROWS, self.most_rows)
        while self.weight_at(self.tile_rows - 1) < FADED_WEIGHT:  # no value may fade within its own tile
            self.tile_rows //= 2
        with nogil:
            for index in range(start, stop):
                if index == start or index % run == 0:
                    self.pairs.begin_run()
                X = self.problems.matrix(index)
                if self.is_wanted(index, X.rows) and X.rows >= self.rows_seen:
                    while self.rows_seen < X.rows:
                        self.add_rows(&X, min(self.tile_rows, X.rows - self.rows_seen))
                        self.update_shifts()
                    self.fit(index, &X)

    cdef inline double weight_at(self, Index age) noexcept nogil:
        """Of the row that is so many before the last."""
        cdef double root = self.roots[self.most_rows - 1 - age]
        return root * root

    cdef inline Index mark_of(self, Index j) noexcept nogil:
        """Where column j's m is."""
        return self.d + j if self.gaps.has_code else self.d

    cdef inline double sum_at(self, Index i, Index j) noexcept nogil:
        cdef double recent = (<double *>self.recent.data)[i * self.side + j]
        if not self.earlier_rows:
            return recent
        return recent + self.age * (<double *>self.earlier.data)[i * self.side + j]

    cdef void set_aside(self) noexcept nogil:
        cdef Index i, j
        for i in range(self.size):
            for j in range(i + 1):
                (<double *>self.earlier.data)[i * self.side + j] = self.sum_at(i, j)
        memset(self.recent.data, 0, 8 * self.side * self.side)
        self.earlier_rows, self.recent_additions = self.rows_seen, 0
        self.earlier_additions += 1

    cdef void add_rows(self, const Matrix *X, Index rows) noexcept nogil:
        cdef Index d = self.d, i, j
        cdef Tile tile = Tile(self.tile.data, rows, d, self.side, active.float64.lanes)
        cdef const double *root = self.roots + self.most_rows - rows
        cdef double *pivot = <double *>self.pivots.data
        cdef double *count = <double *>self.counts.data
        cdef double *sizes = <double *>self.sizes.data
        cdef double *row
        cdef double x
        cdef bint is_present
        if self.recent_additions == MOST_ADDITIONS:
            self.set_aside()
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
                row[j], row[self.mark_of(j)] = root[i] * x, root[i] * is_present
        # The rows so far age by as many rows as arrive.
        gram_matrix(<double *>tile.data, rows, self.size, self.side, False,
                    self.weight_at(rows) if self.rows_seen else 0, <double *>self.recent.data, self.side)
        self.rows_seen += rows
        self.recent_additions += 1
        if self.earlier_rows:
            self.age = self.weight_at(self.rows_seen - self.earlier_rows)

    cdef void update_shifts(self) noexcept nogil:
        """Each y's mean. One whose weight has faded has had no value since its mean was last set."""
        cdef Index j, m
        for j in range(self.d):
            m = self.mark_of(j)
            if self.sum_at(m, m) >= FADED_WEIGHT:
                (<double *>self.shifts.data)[j] = self.sum_at(m, j) / self.sum_at(m, m)

    cdef void add_centred(self, const double *sums, Index i, double factor, double *row) noexcept nogil:
        """row[j] += factor times the sum of w (y_i - s_i m_i) (y_j - s_j m_j), up to the diagonal."""
        cdef const double *s = <const double *>self.shifts.data
        cdef const double *yy = sums + i * self.side
        cdef const double *my = sums + self.mark_of(i) * self.side
        cdef const double *mm = my + self.d
        cdef const double *ym = sums + self.d * self.side + i  # down a column
        cdef double shift = s[i], left_over = ym[0] - shift * mm[0]
        cdef Index side = self.side, j
        if self.gaps.has_code:
            for j in range(i + 1):
                row[j] += factor * (yy[j] - shift * my[j] - s[j] * (ym[j * side] - shift * mm[j]))
        else:
            for j in range(i + 1):
                row[j] += factor * (yy[j] - shift * my[j] - s[j] * left_over)

    cdef void fit(self, Index index, const Matrix *X) noexcept nogil:
        cdef Index d = self.d, pitch = self.pitch, i, j
        cdef const double *s = <const double *>self.shifts.data
        cdef Index longest = MOST_ADDITIONS if self.earlier_rows else self.recent_additions
        self.begin_problem(index, X, self.tile_rows + longest + self.earlier_additions + d)
        for j in range(d):
            if not take_column(&self.standardiser, j, Column(
                    pivot=(<double *>self.pivots.data)[j], shift=s[j], squares=self.sum_at(j, j),
                    weight=self.sum_at(self.mark_of(j), self.mark_of(j)),
                    varies=(<double *>self.sizes.data)[j] != 0,
                    is_kept=(<double *>self.counts.data)[j] >= self.fewest)):
                return
        if not is_in_range(&self.standardiser):
            return

        cdef double *G = <double *>self.square.data
        cdef double over = 1 / self.standardiser.summing.divisor
        for i in range(d):
            memset(G + i * pitch, 0, 8 * (i + 1))
            self.add_centred(<double *>self.recent.data, i, over, G + i * pitch)
            if self.earlier_rows:
                self.add_centred(<double *>self.earlier.data, i, self.age * over, G + i * pitch)
            standardise_row(&self.standardiser, i, G + i * pitch)
        self.offer(index, self.iterate(Columns(G, d, d, pitch), False), 1)
        if self.answers.solved[index]:
            return
        if self.pairs.decompose(G, d, <double *>self.values.data, <double *>self.vectors.data):
            self.offer(index, 0, 1)
        memset(G, 0, 8 * pitch * pitch)  # the iteration needs zeros above the diagonal
