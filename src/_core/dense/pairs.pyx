"""The signs and loadings of canonical pairs. Vectors have an entry for each column of X, and then of Y."""

from libc.math cimport sqrt

from .base cimport kernels_for, packed, view
from .blas cimport check_blas_size, scipy_cblas_dnrm2
from .kernels cimport Index, Matrix

import numpy as np

from .records import FinishedPairs


def finish_pairs(weights, covariances, variances, correlations, Index split, double slack=0.0):
    """Signs and loadings, from d x k weights and their covariances with the columns.

    X's weights set each pair's sign, as in `orient`.
    """
    cdef Matrix given = view(weights), with_scores = view(covariances)
    cdef Index d = given.rows, k = given.cols, i, j, start, stop
    cdef const double *variance = <const double *>packed(variances, 8, d)
    cdef const double *values = <const double *>packed(correlations, 8, k)
    if (with_scores.rows, with_scores.cols) != (d, k) or not 0 < split < d:
        raise ValueError("the weights and covariances do not match")
    check_blas_size(d, "A pair of weights")
    results, direction = np.empty((2 * d, k)), np.empty(d)
    cdef double *V = <double *>view(results).data
    cdef double *L = V + d * k
    cdef double *top = <double *>view(direction).data
    cdef double sign, scores, spread, sizes, own, total, worst = 0
    kernels_for(8).copy_columns(&given, 0, d, V, k, 1)
    kernels_for(8).copy_columns(&with_scores, 0, d, L, k, 1)
    for i in range(k):
        for j in range(split):
            top[j] = V[j * k + i]  # a contiguous copy, in memory that is still free
        sign = -1 if kernels_for(8).orient(top, split, slack) else 1
        sizes = own = total = 0
        for start, stop in (0, split), (split, d):
            scores = 0
            for j in range(start, stop):
                scores += V[j * k + i] * L[j * k + i]
            for j in range(start, stop):
                sizes += variance[j] * V[j * k + i] * V[j * k + i]
                own, total = own + L[j * k + i] * L[j * k + i], total + variance[j]
                spread = sqrt(variance[j]) * sqrt(max(scores, 0))
                V[j * k + i] = sign * V[j * k + i] + 0.0
                L[j * k + i] = sign * L[j * k + i] / spread if spread > 0 else 0
        if values[i] > 0 and own > 0:
            worst = max(worst, sqrt(sizes * total / own) / values[i])
    scores = scipy_cblas_dnrm2(d, V, k) or 1
    for j in range(d):
        top[j] = V[j * k] / scores
    return FinishedPairs(results[:d], results[d:], direction, worst)
