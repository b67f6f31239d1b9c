"""Allowances for rounding, and the tolerances that go with each precision.

Those that the compiled loops use too are set in `src/_core/many/verdict.pxd`.
"""

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype

DEFAULT_TOL = {FLOAT32: 1e-4, FLOAT64: 1e-8}
TIGHTEST_FLOAT32_TOL = 1e-5  # about a hundred roundings, which float32 products can still meet

TINY = 1e-300  # a floor for divisors, which keeps 0 / 0 at 0


# ---- Products and sums.

# A product A v errs by at most this many times eps |A| |v|. Sums are added in short runs, so their
# error does not grow with their length.
PRODUCT_ROUNDINGS = _core.PRODUCT_ROUNDINGS

# The same in float64, as a share of |A| |v|.
ARITHMETIC = PRODUCT_ROUNDINGS * EPS[FLOAT64]

# A float64 sum of a tile's 256 equal terms can err by 64 eps, and the steps around it add to that.
# With repeated rows, a product has been seen to reach 72, and QR with Jacobi's rotations 124.
TILE_SUM_ERROR = 160 * EPS[FLOAT64]

# Where rows repeat a few values, the roundings of a tile's float32 sums add up. Spikes among such
# rows have been seen to make a product err by 38 eps |A|.
REPEATED_ROWS_FACTOR = 3

# A sparse column's float32 sum is as long as the column, where a dense one ends with its tile.
LONG_SUM_FACTOR = 64

# In float64 its error grows as the square root of its length over this. That is cautious, since
# repeated values round alike.
SHORT_RUN = 4

# A Gram matrix's entries may err by this many times what its diagonal is seen to. That is compared
# with sums that share a quarter of its error, and each entry's error has a phase of its own.
DIAGONAL_CAUTION = 4

# Storing a value rounds it once, and a few operations lead up to that.
STORAGE_ROUNDINGS = 4

# Z'u errs by less than this many times eps of Z's Frobenius norm. Blocks of equal rows reach 6.
LIFT_ROUNDINGS = 8

# A lifted vector Z'u with less than this share of the variance may be mostly a larger one's.
FAINT_LIFT = 1e-12

# 1 - explained errs by eps. Where confounds leave less than this share of a column, it is measured.
LEAST_SUBTRACTED = 1e-4

# A squared distance that is a smaller share of a row's squares has lost too many digits.
LEAST_DISTANCE_SHARE = 1e-3

# Below this, float32 rounds to a fixed spacing, and no longer to a share of the number.
SMALLEST_NORMAL_FLOAT32 = 2.0**-126

# Up to these, every whole number is exact.
LARGEST_WHOLE_FLOAT32, LARGEST_WHOLE_FLOAT64 = 2.0**24, 2.0**53


# ---- Decompositions.

# A backward stable eigensolver leaves a residual of this many times eps |A|.
EIGENSOLVER_ROUNDINGS = _core.EIGENSOLVER_ROUNDINGS

# Jacobi's rotations and the QR factorisation before them err by this many products' worth.
JACOBI_FACTOR = 4

# QR of a block of rows errs by this many times eps of each column. Where rows repeat, their
# errors add up and do not cancel.
QR_ROUNDINGS = 32

# A Ritz vector's residual, formed from a basis and its products, errs by this share of |A|.
BASIS_ERROR = 32 * EPS[FLOAT64]

# M M' gives a singular pair a residual of eps s_1^2 / s. Below this share of s_1, that is too much.
RESOLVED_BY_SQUARE = 1e-2

# No method is asked to resolve less than this share of a value. A tighter tol is left to the verdict.
FINEST_RESOLUTION = 1e-12


# ---- Ranks and ties.

# A variance within this factor of what storing the input adds is beyond the rank. The spacing that
# is used is an upper bound, so this is 3 to 12 times the real noise.
RANK_FACTOR = _core.RANK_MARGIN

# A row's values leave a direction of its scores undetermined when they hold less than this share of
# its squared loadings. The share is a difference of float64 sums, so it errs by about 1e-14.
UNDETERMINED_SHARE = 1e-10

# A projection that leaves a unit direction less than this squared length has removed it.
LEAST_REMAINDER = 1e-12

# Eigenvalues this close, as a share of the largest, may differ by float64's rounding alone.
EQUAL_VALUES = 1e-14

# Differences this small, in proportion, are ties: between eigenvalues' distances from a target, and
# between a permuted statistic and the observed one.
DISTANCE_TIE = 1e-7
STATISTIC_TIE = 1e-10


# ---- A user's matrix or pencil.

# Rounding leaves A - A' below this share of A, in the Frobenius norm.
ASYMMETRY = {FLOAT32: 1e-5, FLOAT64: 1e-10}

# The same for the largest entry, where the precision that made A is not known.
ENTRY_ASYMMETRY = EPS[FLOAT32] ** 0.5

# An eigenvector's residual may be this many times eps |A| |v|. It is a combination of hundreds of
# rounded products, and |A| |v| is estimated from below, at about a third of its size.
EIGENVECTOR_ROUNDINGS = 128

# A resolution is bounded from above, by a norm of the whole, and rounding is estimated from below.
RESOLUTION_SLACK = 10

# Times tol, once the rows are equilibrated: methods converge in other norms than that one.
RESCALING_SLACK = 100

# Keeps a vector in B's null space, which fails the verdict, from overflowing it.
LEAST_B_NORM = 1e-50

# Two vectors that overlap by more may be copies of one.
MOST_OVERLAP = 1e-3

# An eigenvalue is negative, and not a rounded zero, if it is this many times the noise below zero.
INDEFINITE_FACTOR = 100

# With a unit diagonal, an eigenvalue nearer zero than this is never taken as negative.
LEAST_NEGATIVE = 1e-10

# This much of its diagonal makes a singular B definite, in spite of rounding.
DEFINITE_RIDGE = 1e-12

# A computed null vector's entries err by at most this.
NULL_ERROR = 1e-6

# Along a null space that it shares with B, A may show this many times the noise in B.
NULL_SLACK = 16

# A pivot this far below its diagonal entry is what rounding leaves of a zero.
SMALLEST_PIVOT = 1e-13

# A pivot below this many times the noise may be a zero, or the ridge.
PIVOT_SLACK = 1e4

# An error this large in a solve shows its matrix to be singular.
LOST_DIGITS = 1e-4

# A value this far below an inverse's largest is lost in the last solve.
LOST_IN_A_SOLVE = 1e-9


# ---- Canonical pairs.

# A matrix whose rounding is a larger share of a variance cannot show a rank.
FINE_MATRIX = 1e-10

# Errors merely add up while a matrix's rounding is below this share of any variance.
FIRST_ORDER = 0.1

# An answer whose bound is within this many times what is allowed is worth measuring: the bound
# counts that many roundings, and the real error is seldom as much as one.
NEAR_MISS = PRODUCT_ROUNDINGS

# A matrix is summed before confounds come off. If its rounding is a larger share than this of what
# they leave of a column, it may not even be positive semi-definite.
FINE_RESIDUAL = 1e-4

# The least ridge, in proportion to a column's length. It tells apart copies of a column too large
# for the user's ridge to show beside it, and changes a correlation by its square.
COLUMN_RIDGE = 1e-9

# Without a ridge, iterating allows for a direction with this share of a column's variance.
FAINTEST_DIRECTION = 1e-12

# A correlation below this share of the top one is rounding, from beyond a view's rank.
LEAST_CORRELATION = 1e-13

# The same rows give a fit's means and correlations again, to float32's accuracy or the fit's own.
# Other rows miss each of them by about 1 / sqrt(n), or by 1 / n if only one row differs.
SAME_ROWS = 1e-5


def precision_to_store(values: Array, vectors: Array, precision: Dtype) -> Dtype:
    """`precision`, unless eigenvectors need entries that are too small for it.

    Rounding a subnormal entry adds up to eps * SMALLEST_NORMAL_FLOAT32 * t_1 to an error |C v - t v|.
    """
    if precision == FLOAT64:
        return precision
    added = SMALLEST_NORMAL_FLOAT32 * values[0]
    if values[-1] >= added or not ((values > 0) & (values < added)).any():
        return precision
    is_subnormal = (vectors != 0) & (np.abs(vectors) < SMALLEST_NORMAL_FLOAT32)
    return FLOAT64 if is_subnormal.any() else precision


def sign_slack(tol: float) -> float:
    """Entries this close to the largest, in proportion, cannot be told from it."""
    return min(4 * tol, 1e-2) if tol > 0 else 0.0


def orient(rows: Array, tol: float) -> None:
    """The sign rule, in place: each row's largest entry is positive, or the first of those that tie."""
    _core.orient(rows, sign_slack(tol))


def signs_of(rows: Array, tol: float) -> Array:
    """What `orient` would multiply each row by."""
    oriented = rows.copy(order="C")
    orient(oriented, tol)
    return np.where((oriented == rows).all(axis=1), 1.0, -1.0)
