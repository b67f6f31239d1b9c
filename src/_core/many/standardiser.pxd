# The one place where the compiled loops turn a column's sums into its mean, scale and rounding.
#
# A loop sums its columns in its own way, and says by how much those sums can err. Then it calls
# `begin`, `take_column` for each column, and `is_in_range`. If one of them says no, the problem
# needs more care, and is declined.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport NAN, fabs, isfinite, isnan, sqrt

from .kernels cimport F16, F32, Gaps, Index, Matrix, code_slack
from .verdict cimport Spread, rank_threshold

cdef enum:
    HANDOVER = 4  # within this factor of the rank's threshold, the general route decides

cdef extern from *:
    # What underflows in a sum is far below the rounding of a variance that is above these.
    const double LEAST_FLOAT32_VARIANCE "1e-30", LEAST_FLOAT64_VARIANCE "1e-280"
    # Within these, the eigensolvers' squares of squares stay in float64's range.
    const double LEAST_TOTAL "1e-30", MOST_TOTAL "1e60"

cdef struct Column:  # over the values that it has, each with its row's weight
    double pivot
    double shift  # the mean, less the pivot
    double squares  # about the pivot
    double weight
    bint varies  # whether any two values differ, by however little
    bint is_kept  # whether it has enough values

cdef struct Summing:  # how a problem's sums were made
    double weight  # of all rows
    double divisor  # of a sum of squares
    double error  # bounds a sum's error, over the sum of its terms' magnitudes
    Index itemsize

cdef struct Standardiser:
    bint center
    bint scale
    # For each column. Z = (X - mean) factor + offset, where a gap holds the mean.
    double *means  # NaN if it is left out
    double *scales
    double *factors  # zero if it takes no part, and then its loadings are zero
    double *offsets  # times sqrt(weight / divisor), as they enter the covariance matrix
    Spread spread
    bint only_centres
    Summing summing
    double floor_per_square


cdef inline bint is_gap(double x, Gaps rule) noexcept nogil:
    if not rule.has_code:
        return False
    if isnan(rule.code):
        return isnan(x)
    return x == rule.code or fabs(x - rule.code) <= code_slack(rule.code)


cdef inline double spacing_of(const Matrix *X) noexcept nogil:
    """The relative spacing of the stored values. Integers are read as float64."""
    if X.dtype == F16:
        return 1.0 / 1024
    return FLT_EPSILON if X.dtype == F32 else DBL_EPSILON


cdef inline void begin(Standardiser *self, const Matrix *X, Summing summing) noexcept nogil:
    self.summing, self.spread = summing, Spread(0, 0, 0, 0)
    self.only_centres = self.center and not self.scale
    self.floor_per_square = HANDOVER * rank_threshold(X.rows, X.cols) * spacing_of(X) * spacing_of(X)


cdef inline bint take_column(Standardiser *self, Index j, Column column) noexcept nogil:
    cdef double mean = column.pivot + column.shift, over = 1 / self.summing.divisor
    self.means[j], self.scales[j], self.factors[j], self.offsets[j] = mean, 1, 0, 0
    if not column.is_kept:
        self.means[j], self.only_centres = NAN, False
        return True
    if not isfinite(mean):
        return False
    if not column.varies and (self.center or self.scale or mean == 0):
        return True

    cdef double share = column.weight * over, factor = 1
    cdef double variance = column.squares * over - share * column.shift * column.shift
    # By Cauchy and Schwarz, entry (i, j) of the covariance matrix errs by at most error size_i size_j.
    cdef double size = sqrt(column.squares * over) + sqrt(share) * fabs(column.shift)
    cdef double least = LEAST_FLOAT32_VARIANCE if self.summing.itemsize == 4 else LEAST_FLOAT64_VARIANCE
    if self.scale:
        if not variance > least:
            return False
        self.scales[j] = sqrt(variance)
        factor = 1 / self.scales[j]
        self.spread.scale_error = max(self.spread.scale_error, self.summing.error * size * size / variance)
    cdef double offset = 0 if self.center else sqrt(self.summing.weight * over) * mean * factor
    self.factors[j], self.offsets[j] = factor, offset

    size = size * factor + fabs(offset)
    self.spread.total += variance * factor * factor + offset * offset
    self.spread.noise += self.summing.error * size * size
    if column.varies:  # storing a constant, or a gap, adds no variance
        self.spread.floor = max(self.spread.floor,
                                self.floor_per_square * (variance + share * mean * mean) * factor * factor)
    return True


cdef inline bint is_in_range(const Standardiser *self) noexcept nogil:
    return LEAST_TOTAL < self.spread.total < MOST_TOTAL


cdef inline void standardise_row(const Standardiser *self, Index i, double *row) noexcept nogil:
    """From row i of the lower triangle of X's covariance matrix, to that of Z's second moments."""
    if self.only_centres:
        return
    cdef double factor = self.factors[i], offset = self.offsets[i]
    cdef const double *factors = self.factors
    cdef const double *offsets = self.offsets
    cdef Index j
    for j in range(i + 1):
        row[j] = row[j] * factor * factors[j] + offset * offsets[j]


cdef inline double loading(const Standardiser *self, Index j, double found) noexcept nogil:
    """Exactly zero for a column that takes no part, which an eigensolver only comes near."""
    return found if self.factors[j] else 0
