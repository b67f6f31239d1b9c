"""Wide, unscaled windows, from the products between rows that a run of them shares.

Let y be a column less a pivot and zero in its gaps, m be 1 where it has a value, and s be y's mean
in a window. The window's Gram matrix is the sum over columns of

    (y - s m) (y - s m)' = y y' - s m w' - s w m',  where w = y - s m / 2.

The sum of y y' is a block of K, which is formed once for the run. The rest is one vector, the sum c
of s w, for rows without gaps, and one term less for each gap. A column with many gaps is cheaper to
multiply out in each window. No other row enters a window's block, so none leaves rounding behind.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, isnan
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, view
from .blas cimport gram_matrix
from .gaps cimport WeightedProblems, is_gap
from .kernels cimport (
    COLUMN_KEPT, COLUMN_MEAN, COLUMN_SIZE, COLUMN_SQUARES, SUMMARY, Columns, Gaps, Index, Matrix, PresentSums,
)
from .small cimport SUM_ROUNDINGS
from .top_pairs cimport orthonormalise, square_pitch

cdef enum:
    ROWS_PER_GAP = 8  # with more gaps than this allows, a column is multiplied out
    MOST_LANES = 8

cdef enum Role:
    ABSENT  # from every window of the run
    SHARED  # in K, and kept in every window
    APART

cdef struct Feature:
    Role role
    double pivot
    double shift  # s

cdef struct Gap:  # in a shared column
    Index column
    Gap *next  # in the same row


cdef class SlidingWindows(WeightedProblems):
    """Window i is n rows from row i * step, and `common` are the arguments of `WeightedProblems`.

    `columns` holds each y of a run's rows, but with NaN in its gaps.
    """

    cdef object series_owner
    cdef Matrix series
    cdef Index n, step, run, side, length
    cdef Scratch columns, products, features, gaps, first_gaps, filled, padded_roots
    cdef Scratch summed, correction, strip, square, left, weighted, dots

    def __init__(self, series, Index step, Index run, *common):
        WeightedProblems.__init__(self, *common)
        self.series_owner, self.series, self.step, self.run = series, view(series), step, run
        cdef Index n = self.most_rows, d = self.d, side = square_pitch(n)
        if not ((self.answers.count - 1) * step + n <= self.series.rows and self.series.cols == d
                and 0 < step < n and 0 <= (run - 1) * step < n and not self.scale):
            raise ValueError("the windows do not match the series")
        self.n, self.side, self.length = n, side, square_pitch(n + (run - 1) * step + MOST_LANES)
        self.columns, self.products = Scratch(8 * d * self.length), Scratch(8 * self.length * self.length)
        self.filled, self.features = Scratch(8 * d * self.length, False), Scratch(d * sizeof(Feature))
        self.gaps = Scratch(d * (n // ROWS_PER_GAP) * sizeof(Gap), False)
        self.first_gaps, self.summed = Scratch(self.length * sizeof(Gap *)), Scratch(8 * d)
        self.padded_roots, self.correction = Scratch(8 * side), Scratch(8 * side)
        self.strip, self.square = Scratch(8 * MOST_LANES * side), Scratch(8 * side * side)
        self.left, self.weighted = Scratch(8 * self.k * n), Scratch(8 * self.k * side)
        self.dots = Scratch(8 * 2 * (self.k + MOST_LANES))
        memcpy(self.padded_roots.data, self.roots, 8 * n)

    cdef Index space(self) noexcept:
        return self.most_rows

    def solve(self, Index start, Index stop):
        """In runs, of which the first begins at `start`."""
        if not 0 <= start <= stop <= self.answers.count:
            raise ValueError("expected a range of the windows")
        cdef Index n = self.n, step = self.step, first = start, count, i
        with nogil:
            while first < stop:
                count = min(self.run, stop - first)
                self.load_run(first * step, n + (count - 1) * step, self.problems.gaps(first, self.fewest))
                self.pairs.begin_run()
                for i in range(count):
                    if self.is_wanted(first + i, n):
                        self.fit(first + i, i * step)
                    self.pairs.shift_start(step)
                first += count

    cdef void load_run(self, Index first, Index rows, Gaps rule) noexcept nogil:
        """Gives each column its role and pivot, lists the gaps, and forms K."""
        cdef Index length = self.length, shared = 0, missing, i, j
        cdef Gap **first_gaps = <Gap **>self.first_gaps.data
        cdef Gap *gap = <Gap *>self.gaps.data
        cdef Feature *feature
        cdef double *y
        cdef double *zeroed
        active.float64.copy_columns(&self.series, first, rows, self.columns.data, 1, length)
        memset(first_gaps, 0, rows * sizeof(Gap *))
        for j in range(self.d):
            feature, y = <Feature *>self.features.data + j, <double *>self.columns.data + j * length
            feature.pivot = pivot_of(y, rows, self.n - 1, rule)
            missing = subtract_pivot(y, rows, feature.pivot, rule)
            if missing > min(self.n // ROWS_PER_GAP, self.n - self.fewest):
                feature.role = APART if rows - missing >= self.fewest else ABSENT
                continue
            feature.role, zeroed = SHARED, <double *>self.filled.data + shared * length
            shared += 1
            memcpy(zeroed, y, 8 * rows)
            for i in range(rows if missing else 0):
                if isnan(y[i]):
                    zeroed[i], gap[0] = 0, Gap(j, first_gaps[i])
                    first_gaps[i] = gap
                    gap += 1
        gram_matrix(<double *>self.filled.data, shared, rows, length, False, 0, <double *>self.products.data,
                    length)

    cdef inline const double *column(self, Index j, Index offset) noexcept nogil:
        return <const double *>self.columns.data + j * self.length + offset

    cdef void fit(self, Index index, Index offset) noexcept nogil:
        """The window starts `offset` rows into the run."""
        cdef Matrix X = self.problems.matrix(index)
        cdef double *G = <double *>self.square.data
        cdef double summed = 0, residual
        cdef Index apart = self.summarise(offset), j
        if not self.measure(index, &X, <double *>self.summed.data):
            return
        for j in range(self.d):
            summed += (<double *>self.summed.data)[j]
        # K is rounded in proportion to the squares about the pivots.
        self.spread.noise += SUM_ROUNDINGS * DBL_EPSILON * summed / self.weights[2 * index + 1]
        self.correct_block(offset)
        if apart:
            gram_matrix(<double *>self.filled.data, apart, self.n, self.side, False, 1, G, self.side)
        residual = self.solve_square(G, <double *>self.left.data)
        if residual < INFINITY and self.find_loadings(offset):
            self.keep(index, residual)

    cdef Index summarise(self, Index offset) noexcept nogil:
        """Sets the summary and c. Counts the columns that are apart, and centres them into `filled`."""
        cdef Index pitch = self.pitch, apart = 0, i, j
        cdef double *summary = <double *>self.summary.data
        cdef double *summed = <double *>self.summed.data
        cdef double *c = <double *>self.correction.data
        cdef const double *roots = <const double *>self.padded_roots.data
        cdef double s, added, added_squares = 0
        cdef Feature *feature
        cdef PresentSums sums
        memset(summary, 0, 8 * SUMMARY * pitch)
        memset(summed, 0, 8 * self.d)
        memset(c, 0, 8 * self.side)
        for j in range(self.d):
            feature = <Feature *>self.features.data + j
            if feature.role == ABSENT:
                continue
            sums = active.float64.present_sums(self.column(j, offset), roots, self.n)
            if sums.count < self.fewest:
                continue
            s = sums.total / sums.weight if sums.weight > 0 else NAN  # no weight, no mean: it is left
            added = 0 if self.center else feature.pivot + s
            feature.shift, summed[j] = s, sums.squares
            summary[COLUMN_KEPT * pitch + j], summary[COLUMN_MEAN * pitch + j] = 1, feature.pivot + s
            summary[COLUMN_SQUARES * pitch + j] = sums.squares - s * sums.total
            summary[COLUMN_SIZE * pitch + j] = sums.sizes
            if feature.role == APART:
                active.float64.fill_gaps(self.column(j, offset), roots, self.n, s, added,
                                         <double *>self.filled.data + apart * self.side)
                apart += 1
            else:  # c += s w - added (y - s m) - added^2 / 2
                active.float64.add_present(self.column(j, offset), self.n, s - added, s * (added - s / 2), c)
                added_squares += added * added
        for i in range(self.n):
            c[i] -= added_squares / 2
        return apart

    cdef void correct_block(self, Index offset) noexcept nogil:
        """The shared columns' Gram matrix, K - c 1' - 1 c' + E + E'. E's rows sum s w over their gaps."""
        cdef Index n = self.n, side = self.side, lanes = active.float64.lanes, top = 0, i
        cdef Columns block = Columns(<double *>self.products.data + offset * (self.length + 1), n, n,
                                     self.length)
        cdef double *strip = <double *>self.strip.data
        cdef const Gap *gap
        cdef double s
        while top < n:
            for i in range(min(lanes, n - top)):
                gap = (<Gap **>self.first_gaps.data)[offset + top + i]
                while gap:
                    s = (<Feature *>self.features.data)[gap.column].shift
                    active.float64.add_present(self.column(gap.column, offset), n, s, -s * s / 2,
                                               strip + i * side)
                    gap = gap.next
            active.float64.fold_strip(strip, top, &block, <double *>self.correction.data,
                                      <double *>self.padded_roots.data, <double *>self.square.data, side)
            top += lanes

    cdef bint find_loadings(self, Index offset) noexcept nogil:
        """v = Z'u, which errs along the vectors before it. Z is root (y - s m), plus any means left in."""
        cdef Index n = self.n, d = self.d, k = self.k, waiting = 0, i, j, c
        cdef const double *factor = <const double *>self.factors.data
        cdef const double *mean = <const double *>self.summary.data + COLUMN_MEAN * self.pitch
        cdef double *V = <double *>self.vectors.data
        cdef double *u
        cdef double total
        for c in range(k):
            u, total = <double *>self.weighted.data + c * self.side, 0
            for i in range(n):
                u[i] = self.roots[i] * (<double *>self.left.data)[c * n + i]
            for i in range(0 if self.center else n):
                total += u[i]
            for j in range(d):
                V[c * d + j] = total * mean[j]
        cdef Index[2] pair
        for j in range(d):
            if factor[j]:
                pair[waiting] = j
                waiting += 1
            if waiting == 2 or (waiting and j == d - 1):
                self.add_loadings(pair, waiting, offset)
                waiting = 0
        return orthonormalise(V, k, d)

    cdef void add_loadings(self, const Index *chosen, Index count, Index offset) noexcept nogil:
        """For one column or two."""
        cdef Columns U = Columns(self.weighted.data, self.n, self.k, self.side)
        cdef double *dots = <double *>self.dots.data
        cdef const double *columns[2]
        cdef double[2] shifts
        cdef Index c, i, j
        for i in range(2):
            j = chosen[i % count]
            columns[i], shifts[i] = self.column(j, offset), (<Feature *>self.features.data)[j].shift
        active.float64.present_dots(columns, shifts, &U, dots)
        for c in range(self.k):
            for i in range(count):
                (<double *>self.vectors.data)[c * self.d + chosen[i]] += dots[2 * c + i]


cdef double pivot_of(const double *x, Index rows, Index common, Gaps rule) noexcept nogil:
    """The last value up to a row that is in every window, or else the first after it."""
    cdef Index i
    for i in range(common, -1, -1):
        if not is_gap(x[i], rule):
            return x[i]
    for i in range(common, rows):
        if not is_gap(x[i], rule):
            return x[i]
    return 0


cdef Index subtract_pivot(double *x, Index rows, double pivot, Gaps rule) noexcept nogil:
    """Gaps become NaN, and any other NaN infinity, which fails its windows. Returns the number of gaps."""
    cdef Index missing = 0, i
    for i in range(rows):
        if is_gap(x[i], rule):
            x[i] = NAN
            missing += 1
        else:
            x[i] = INFINITY if isnan(x[i] - pivot) else x[i] - pivot
    return missing
