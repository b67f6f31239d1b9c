"""Least-squares scores of rows with gaps. A triangle is a k x k matrix's lower half, row by row."""

from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .base cimport Scratch, packed, view
from .kernels cimport U8, Index, Matrix

import numpy as np


cdef extern from *:
    int __builtin_ctzll(unsigned long long) noexcept nogil


cdef enum:
    WORD_CALLS = 32
    CACHED_VALUES = 16384  # of the variants' triangles, and as many of the people's, stay in L2
    LEAST_STRIPE = 256     # people, whose calls fill a cache line

cdef uint64_t LOW_BITS = 0x5555555555555555


cdef Matrix calls_of(block) except *:
    cdef Matrix X = view(block.codes)
    if X.dtype != U8 or X.col_stride != 1 or not 0 <= block.width <= 4 * X.cols:
        raise ValueError("expected rows of bytes that hold the block's width")
    return X


cdef inline uint64_t missing_calls(const char *line, Index first, Index width) noexcept nogil:
    """A bit for each code 01 among the 32 calls from `first` on."""
    cdef uint64_t word = 0
    cdef Index count = width - first
    if count >= WORD_CALLS:
        memcpy(&word, line + first // 4, 8)
    else:
        memcpy(&word, line + first // 4, (count + 3) // 4)
        word &= (<uint64_t>1 << 2 * count) - 1
    return word & ~(word >> 1) & LOW_BITS


cdef inline void outer_triangle(const double *v, Index k, double *triangle) noexcept nogil:
    cdef Index i, j
    for i in range(k):
        for j in range(i + 1):
            triangle[j] = v[i] * v[j]
        triangle += i + 1


cdef inline void add_to_missing(const char *line, Index first, Index last, const double *triangle,
                                Index size, double *sums) noexcept nogil:
    cdef uint64_t bits
    cdef double *own
    cdef Index i
    while first < last:
        bits = missing_calls(line, first, last)
        while bits:
            own = sums + (first + __builtin_ctzll(bits) // 2) * size
            for i in range(size):
                own[i] += triangle[i]
            bits &= bits - 1
        first += WORD_CALLS


def add_lost_triangles(block, loadings, sums):
    """Adds v v' to each person's row of `sums`, for the loadings v of each variant that they lack.

    `block` has a line of packed calls for each variant. The work follows the missing calls alone.
    """
    cdef Matrix X = calls_of(block)
    cdef Index people = block.width, k = view(loadings).cols, size = k * (k + 1) // 2
    cdef const double *V = <const double *>packed(loadings, 8, X.rows, k)
    cdef double *S = <double *>packed(sums, 8, people, size)
    cdef Index step = max(1, CACHED_VALUES // size)
    cdef Index stripe = max(1, step // LEAST_STRIPE) * LEAST_STRIPE
    cdef Scratch room = Scratch(8 * step * size, False)
    cdef double *triangles = <double *>room.data
    cdef Index start = 0, first, count, i
    with nogil:
        while start < X.rows:
            count = min(step, X.rows - start)
            for i in range(count):
                outer_triangle(V + (start + i) * k, k, triangles + i * size)
            first = 0
            while first < people:
                for i in range(count):
                    add_to_missing(X.data + (start + i) * X.row_stride, first,
                                   min(first + stripe, people), triangles + i * size, size, S)
                first += stripe
            start += count


cdef inline void add_along(const double *v, const double *s, Index k, double *own) noexcept nogil:
    """own += v (v' s). Four sums, so that one addition need not wait for the last."""
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Index i, fours = k - k % 4
    for i in range(0, fours, 4):
        a += v[i] * s[i]
        b += v[i + 1] * s[i + 1]
        c += v[i + 2] * s[i + 2]
        d += v[i + 3] * s[i + 3]
    for i in range(fours, k):
        a += v[i] * s[i]
    a += b + c + d
    for i in range(k):
        own[i] += a * v[i]


def add_lost_products(block, loadings, scores, sums):
    """As `add_lost_triangles`, but adds v v' s, for s the person's row of `scores`."""
    cdef Matrix X = calls_of(block)
    cdef Index people = block.width, k = view(loadings).cols
    cdef const double *V = <const double *>packed(loadings, 8, X.rows, k)
    cdef const double *S = <const double *>packed(scores, 8, people, k)
    cdef double *out = <double *>packed(sums, 8, people, k)
    cdef Index stripe = 0, first, last, line, person
    cdef uint64_t bits
    with nogil:
        while stripe < people:
            last = min(stripe + <Index>LEAST_STRIPE, people)
            for line in range(X.rows):
                first = stripe
                while first < last:
                    bits = missing_calls(X.data + line * X.row_stride, first, last)
                    while bits:
                        person = first + __builtin_ctzll(bits) // 2
                        add_along(V + line * k, S + person * k, k, out + person * k)
                        bits &= bits - 1
                    first += WORD_CALLS
            stripe = last


cdef bint factorise(const double *A, Index k, double least_pivot, double *L) noexcept nogil:
    """Cholesky's L L' = A, as triangles. False if a pivot is too small."""
    cdef Index i, j, p, row, other
    cdef double rest
    for i in range(k):
        row = i * (i + 1) // 2
        for j in range(i + 1):
            other = j * (j + 1) // 2
            rest = A[row + j]
            for p in range(j):
                rest -= L[row + p] * L[other + p]
            if j < i:
                L[row + j] = rest / L[other + j]
            elif rest > least_pivot:
                L[row + i] = sqrt(rest)
            else:
                return False
    return True


cdef void substitute(const double *L, Index k, double *x) noexcept nogil:
    """Overwrites x with the solution of L L' s = x."""
    cdef Index i, j, row
    for i in range(k):
        row = i * (i + 1) // 2
        for j in range(i):
            x[i] -= L[row + j] * x[j]
        x[i] /= L[row + i]
    for i in range(k - 1, -1, -1):
        row = i * (i + 1) // 2
        x[i] /= L[row + i]
        for j in range(i):
            x[j] -= L[row + j] * x[i]


def solve_triangles(triangles, sides, double least_pivot):
    """Overwrites each row of `sides` with the solution of its own symmetric system.

    Returns a mask of the rows that were left as they were, since their systems are nearly singular.
    """
    cdef Matrix given = view(sides, True)
    cdef Index rows = given.rows, k = given.cols, size = k * (k + 1) // 2, row
    cdef const double *A = <const double *>packed(triangles, 8, rows, size)
    cdef double *B = <double *>packed(sides, 8, rows, k)
    cdef Scratch room = Scratch(8 * size, False)
    cdef double *L = <double *>room.data
    is_left = np.zeros(rows, np.uint8)
    cdef char *left = view(is_left).data
    with nogil:
        for row in range(rows):
            if factorise(A + row * size, k, least_pivot, L):
                substitute(L, k, B + row * k)
            else:
                left[row] = 1
    return is_left.view(bool)
