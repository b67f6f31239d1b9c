"""The two stages of divide and conquer for a tridiagonal matrix: a small piece, and a merge.

The merge is Cuppen's (1981), with Gu and Eisenstat's weights (1995), in steps that threads can share.
"""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport copysign, fabs, hypot, sqrt
from libc.stdint cimport int64_t

from .base cimport Scratch, packed, view
from .blas cimport keep_blas_serial, scipy_cblas_ddot
from .kernels cimport Index

import numpy as np

cdef extern from "lapacke.h" nogil:
    """
    void scipy_dlaed4_(const int *, const int *, const double *, const double *, double *, const double *,
                       double *, int *);
    """
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dstedc(int, char, int, double *, double *, double *, int)
    void scipy_dlaed4_(const int *, const int *, const double *, const double *, double *, const double *,
                       double *, int *)

cdef enum:
    DEFLATION_ROUNDINGS = 4  # a coupling below this many eps of the norm is dropped, as in dlaed2

cdef struct Rotation:
    Index first, second
    double cosine, sine


def tridiagonal_eigh(diagonal, beside):
    """All eigenvalues, ascending, and their vectors (rows). beside[i] is between i - 1 and i."""
    cdef Index n = len(diagonal)
    values, couplings, vectors = np.array(diagonal), np.array(beside), np.zeros((n, n))
    cdef double *a = <double *>packed(values, 8, n)
    cdef double *b = <double *>packed(couplings, 8, n)
    cdef double *Z = <double *>packed(vectors, 8, n, n)
    cdef int code
    with nogil:
        keep_blas_serial()
        code = scipy_LAPACKE_dstedc(LAPACK_COL_MAJOR, b"I", n, a, b + 1, Z, n)
    if code:
        raise np.linalg.LinAlgError(f"LAPACK's dstedc failed with code {code}")
    return values, vectors


@cython.final
cdef class RankOneUpdate:
    """The eigenpairs of diag(poles) + rho z z', for rho >= 0 and weights z of length 1.

    Poles that z hardly couples are eigenvalues already. For the `live` others, call `find_roots` and
    then `refit_weights`, over ranges that cover them. `values` are then all there, in no order.
    """

    cdef readonly object values
    cdef readonly Index live
    cdef Index size, turns
    cdef double unit, rho  # rho and the live poles are in this unit, which is about the norm
    cdef Scratch places  # of the live poles among all
    cdef Scratch ranks  # of each pole among the live, or -1
    cdef Scratch poles, weights, refitted, rotations
    cdef Scratch gaps  # row j: each live pole less root j

    def __init__(self, poles, weights, double rho):
        self.unit = max(np.abs(poles).max(), rho, DBL_MIN)
        self.size, self.rho = len(poles), rho / self.unit
        cdef Index n = self.size, i
        scaled, coupled = poles / self.unit, np.array(weights, np.float64)
        order = np.argsort(scaled, kind="stable").astype(np.int64)
        self.places, self.ranks = Scratch(n * sizeof(Index)), Scratch(n * sizeof(Index))
        self.poles, self.weights, self.refitted = Scratch(8 * n), Scratch(8 * n), Scratch(8 * n)
        self.rotations = Scratch(n * sizeof(Rotation))
        cdef double *d = <double *>packed(scaled, 8, n)
        cdef double *z = <double *>packed(coupled, 8, n)
        cdef Index *places = <Index *>self.places.data
        self.deflate(d, z, <const int64_t *>view(order).data)
        for i in range(n):
            (<Index *>self.ranks.data)[i] = -1
        for i in range(self.live):
            (<Index *>self.ranks.data)[places[i]] = i
            (<double *>self.poles.data)[i], (<double *>self.weights.data)[i] = d[places[i]], z[places[i]]
        self.values, self.gaps = scaled * self.unit, Scratch(8 * self.live * self.live, False)

    cdef void deflate(self, double *d, double *z, const int64_t *order) noexcept nogil:
        """Leaves out poles with tiny weights, and rotates the weight of a close pair onto one of them."""
        cdef Index *places = <Index *>self.places.data
        cdef Index i, j, last
        cdef double length, c, s, moved, tol = DEFLATION_ROUNDINGS * DBL_EPSILON
        for i in range(self.size):
            j = order[i]
            if self.rho * fabs(z[j]) <= tol:
                continue
            if self.live:
                last = places[self.live - 1]
                length = hypot(z[j], z[last])
                c, s = z[j] / length, -z[last] / length
                if fabs((d[j] - d[last]) * c * s) <= tol:
                    (<Rotation *>self.rotations.data)[self.turns] = Rotation(last, j, c, s)
                    moved = (d[j] - d[last]) * s * s
                    d[last] += moved
                    d[j] -= moved
                    z[j], self.turns, self.live = length, self.turns + 1, self.live - 1
            places[self.live] = j
            self.live += 1

    def find_roots(self, Index start, Index stop):
        """Of the secular equation, 1 + rho sum z_i^2 / (d_i - t) = 0."""
        cdef double *values = <double *>packed(self.values, 8, self.size)
        cdef int live = self.live, number, code = 0
        cdef double root = 0
        cdef Index j
        with nogil:
            for j in range(max(start, 0), min(stop, self.live)):
                number = j + 1
                scipy_dlaed4_(&live, &number, <double *>self.poles.data, <double *>self.weights.data,
                              <double *>self.gaps.data + j * self.live, &self.rho, &root, &code)
                if code:
                    break
                values[(<Index *>self.places.data)[j]] = root * self.unit
        if code:
            raise np.linalg.LinAlgError(f"LAPACK's dlaed4 failed with code {code}")

    def refit_weights(self, Index start, Index stop):
        """The weights for which the roots are exact (Loewner), so that the vectors are orthogonal."""
        cdef const double *d = <const double *>self.poles.data
        cdef const double *gaps = <const double *>self.gaps.data
        cdef double *z = <double *>self.refitted.data
        cdef Index live = self.live, i, j
        start, stop = max(start, 0), min(stop, live)
        with nogil:
            for i in range(start, stop):
                z[i] = gaps[i * live + i]
            for j in range(live):
                for i in range(start, min(stop, j)):
                    z[i] *= gaps[j * live + i] / (d[i] - d[j])
                for i in range(max(start, j + 1), stop):
                    z[i] *= gaps[j * live + i] / (d[i] - d[j])
            for i in range(start, stop):
                z[i] = copysign(sqrt(fabs(z[i])), (<double *>self.weights.data)[i])

    def vectors(self, chosen):
        """The eigenvectors, as rows, of these positions in `values`."""
        positions = np.ascontiguousarray(np.arange(self.size, dtype=np.int64)[chosen])
        out = np.zeros((len(positions), self.size))
        cdef const int64_t *position = <const int64_t *>view(positions).data
        cdef double *rows = <double *>view(out).data
        cdef Index count = len(positions), i
        cdef Scratch compact = Scratch(8 * self.live)
        with nogil:
            for i in range(count):
                self.write_vector(position[i], <double *>compact.data, rows + i * self.size)
        return out

    cdef void write_vector(self, Index position, double *compact, double *row) noexcept nogil:
        cdef Index live = self.live, rank = (<Index *>self.ranks.data)[position], i
        cdef const double *gaps = <const double *>self.gaps.data + max(rank, 0) * live
        cdef const double *z = <const double *>self.refitted.data
        cdef double inverse, a, b
        cdef Rotation turn
        if rank < 0:
            row[position] = 1
        else:
            for i in range(live):  # for two poles or one, dlaed4 gives the vector in place of the gaps
                compact[i] = z[i] / gaps[i] if live > 2 else gaps[i]
            inverse = 1 / sqrt(scipy_cblas_ddot(live, compact, 1, compact, 1))
            for i in range(live):
                row[(<Index *>self.places.data)[i]] = compact[i] * inverse
        for i in range(self.turns - 1, -1, -1):
            turn = (<Rotation *>self.rotations.data)[i]
            a, b = row[turn.first], row[turn.second]
            row[turn.first] = turn.cosine * a - turn.sine * b
            row[turn.second] = turn.sine * a + turn.cosine * b
