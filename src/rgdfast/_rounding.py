"""Allowances for rounding, and the tolerances that go with each precision."""

import numpy as np

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype

DEFAULT_TOL = {FLOAT32: 1e-4, FLOAT64: 1e-8}
TIGHTEST_FLOAT32_TOL = 1e-5  # about a hundred roundings, which float32 products can still meet

TINY = 1e-300  # a floor for divisors, which keeps 0 / 0 at 0

# A product A v errs by at most this many times eps |A| |v|. Sums are added in short runs, so their
# error does not grow with their length.
PRODUCT_ROUNDINGS = 16

# The same in float64, as a share of |A| |v|.
ARITHMETIC = PRODUCT_ROUNDINGS * EPS[FLOAT64]

# No method is asked to resolve less than this share of a value. A tighter tol is left to the verdict.
FINEST_RESOLUTION = 1e-12

# A sparse column's float32 sum is as long as the column, where a dense one ends with its tile.
LONG_SUM_FACTOR = 64

# In float64 its error grows as the square root of its length over this. That is cautious, since
# repeated values round alike.
SHORT_RUN = 4

# Jacobi's rotations and the QR factorisation before them err by this many products' worth.
JACOBI_FACTOR = 4

# A backward stable eigensolver leaves a residual of this many times eps |A|.
EIGENSOLVER_ROUNDINGS = 4

# Eigenvalues this close, as a share of the largest, may differ by float64's rounding alone.
EQUAL_VALUES = 1e-14

# QR of a block of rows errs by this many times eps of each column. Where rows repeat, their
# errors add up and do not cancel.
QR_ROUNDINGS = 32

# A variance within this factor of what storing the input adds is beyond the rank. The spacing that
# is used is an upper bound, so this is 3 to 12 times the real noise.
RANK_FACTOR = _core.RANK_MARGIN

# A row's values leave a direction of its scores undetermined when they hold less than this share of
# its squared loadings. The share is a difference of float64 sums, so it errs by about 1e-14.
UNDETERMINED_SHARE = 1e-10

# An eigenvector's residual may be this many times eps |A| |v|. It is a combination of hundreds of
# rounded products, and |A| |v| is estimated from below, at about a third of its size.
EIGENVECTOR_ROUNDINGS = 128

# A pivot this far below its diagonal entry is what rounding leaves of a zero.
SMALLEST_PIVOT = 1e-13

# A Ritz vector's residual, formed from a basis and its products, errs by this many times eps |A|.
BASIS_ROUNDINGS = 32

# Storing a value rounds it once, and a few operations lead up to that.
STORAGE_ROUNDINGS = 4

# Z'u errs by less than this many times eps of Z's Frobenius norm.
LIFT_ROUNDINGS = 4

# An eigenvalue is negative, and not a rounded zero, if it is this many times the noise below zero.
INDEFINITE_FACTOR = 100

# This much of its diagonal makes a singular B definite, in spite of rounding.
DEFINITE_RIDGE = 1e-12

# The least ridge, in proportion to a column's length. It tells apart copies of a column too large
# for the user's ridge to show beside it, and changes a correlation by its square.
COLUMN_RIDGE = 1e-9

# A correlation below this share of the top one is rounding, from beyond a view's rank.
LEAST_CORRELATION = 1e-13

# A projection that leaves a unit direction less than this squared length has removed it.
LEAST_REMAINDER = 1e-12

# Differences this small, in proportion, are ties: between eigenvalues' distances from a target, and
# between a permuted statistic and the observed one.
DISTANCE_TIE = 1e-7
STATISTIC_TIE = 1e-10


# Below this, float32 rounds to a fixed spacing, and no longer to a share of the number.
SMALLEST_NORMAL_FLOAT32 = 2.0**-126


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
