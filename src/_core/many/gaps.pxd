from libc.math cimport isnan

from .base cimport Scratch
from .batch cimport Answers, Problems
from .kernels cimport Columns, Gaps, Index, Matrix
from .small cimport Spread
from .top_pairs cimport TopPairs


cdef class WeightedProblems:
    cdef Answers answers
    cdef Problems problems
    cdef TopPairs pairs
    cdef object owners
    cdef const double *roots
    cdef const double *weights
    cdef Index k, d, pitch, most_rows, fewest
    cdef bint center, scale
    cdef double tol
    cdef Spread spread
    cdef Scratch summary, factors, values, vectors

    cdef bint is_wanted(self, Index index, Index rows) noexcept nogil
    cdef bint measure(self, Index index, const Matrix *X, const double *summed) noexcept nogil
    cdef double iterate(self, Columns A, bint is_factor, double *V) noexcept nogil
    cdef double solve_square(self, double *G, double *V) noexcept nogil
    cdef void keep(self, Index index, double residual) noexcept nogil


cdef inline bint is_gap(double x, Gaps rule) noexcept nogil:
    return rule.has_code and (isnan(x) if isnan(rule.code) else x == rule.code)
