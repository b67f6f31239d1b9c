"""A = Q T Q' with T tridiagonal, blocked as LAPACK's dsytrd is, with its products shared out.

Rows are cleared from the last up, each by a reflector I - u u' that then takes its place. Within a
panel of rows, the matrix is held as A - U'W - W'U (Dongarra, Hammarling and Sorensen, 1989).
The parts of a product depend on its size alone, and are added in order.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, frexp, ldexp, sqrt
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, enter_blas, leave_blas, packed, run_parts, vectors_in_a_block, view
from .blas cimport (
    CblasNoTrans, CblasRowMajor, CblasTrans, gemm, gram_matrix, keep_blas_serial,
    scipy_cblas_ddot, scipy_cblas_dgemm, scipy_cblas_dscal,
)
from .kernels cimport Index, Matrix, round_up

import numpy as np

from .base import aligned_empty

cdef extern from "cblas.h" nogil:
    void scipy_cblas_dgemv(int, int, int, int, double, const double *, int, const double *, int, double,
                           double *, int)

cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dtrtri_work(int, char, char, int, double *, int)
    int scipy_LAPACKE_dlarfg_work(int, double *, double *, int, double *)

cdef enum:
    PANEL = 32
    UNBLOCKED = 480  # rows, whose triangle is about as large as L2
    LINE = 8  # rows: every vector width divides it
    VALUES_IN_A_STRIP = 32768  # of a product, at least: about ten microseconds
    ROWS_IN_A_STRIP = 64  # on average, at least, so that adding up the strips costs 2%
    ROWS_IN_AN_UPDATE = 96


@cython.final
cdef class Reduction:
    """Fills `diagonal`, and `beside`, whose entry i is between i - 1 and i, from the lower triangle."""

    cdef Matrix given
    cdef double *A
    cdef double *diagonal
    cdef double *beside
    cdef Index order, pitch
    cdef Index size  # of what is still to be reduced
    cdef Index held  # rows of `panel`: u and w for each reflector that A has not had yet
    cdef Index strips  # of the product that is under way; none for an update
    cdef Index block  # reflectors that are applied to eigenvectors at once
    cdef Scratch panel, swapped, partials, couplings
    cdef object memory
    cdef int threads

    def __init__(self, matrix, diagonal, beside, int threads):
        cdef Index n = len(diagonal), rows = round_up(n, LINE)
        self.given, self.order, self.size, self.threads = view(matrix), n, n, threads
        if not self.given.rows == self.given.cols == n:
            raise ValueError("expected a square matrix")
        self.pitch = rows | LINE  # an odd number of lines spreads the cache's sets
        self.memory = aligned_empty(rows, self.pitch, np.float64)
        self.A = <double *>view(self.memory).data
        self.diagonal, self.beside = <double *>packed(diagonal, 8, n), <double *>packed(beside, 8, n)
        self.panel, self.swapped = Scratch(16 * PANEL * self.pitch), Scratch(16 * PANEL * self.pitch)
        self.partials = Scratch(8 * (n // ROWS_IN_A_STRIP + 2) * self.pitch)
        self.block = 32 if n < 400 else 64 if n < 1200 else 96
        self.couplings = Scratch(8 * n * self.block)
        with nogil:
            keep_blas_serial()
            run_parts(copy_rows, <void *>self, (rows - 1) // ROWS_IN_AN_UPDATE + 1, threads)
        while self.size > UNBLOCKED:
            with nogil:
                self.held = 0
                while self.held < 2 * PANEL:
                    self.clear_row()
                self.update()
            PyErr_CheckSignals()
        with nogil:
            self.finish()
            run_parts(couple, <void *>self, round_up(n, self.block) // self.block, threads)

    cdef void finish(self) noexcept nogil:
        """In cache, one sweep for each row beats panels. Its kernel wants entries of about 1 or less,
        and the whole of each square on the diagonal."""
        cdef Index n = self.size, i, j
        cdef double *row
        cdef double peak = 0, gain
        cdef int exponent
        for i in range(n):
            for j in range(i + 1):
                peak = max(fabs(self.A[i * self.pitch + j]), peak)
        frexp(peak, &exponent)
        gain = ldexp(1, -max(-1000, min(exponent, 1000)))
        for i in range(n):
            row = self.A + i * self.pitch
            memset(row + i + 1, 0, 8 * (self.pitch - i - 1))
            for j in range(i + 1, min(round_up(i + 1, active.float64.lanes), n)):
                row[j] = self.A[j * self.pitch + i]
            for j in range(round_up(i + 1, LINE)):
                row[j] *= gain
        memset(self.panel.data, 0, 4 * 8 * self.pitch)
        active.float64.tridiagonalise(self.A, n, self.pitch, self.diagonal, self.beside,
                                      <double *>self.panel.data)
        for i in range(n):
            self.diagonal[i] /= gain
            self.beside[i] /= gain

    cdef void do_part(self, Index part) noexcept nogil:
        if not self.strips:
            self.update_rows(part)
        elif part:
            self.multiply_strip(part - 1)
        else:
            self.multiply_panel()  # first, so that it falls to the leader, whose cache has the panel

    cdef void subtract_panel(self, const double *along, Index step, Index count,
                             double *out) noexcept nogil:
        """out -= U'b + W'a, where `along` has a and b in turn, `step` apart."""
        cdef double crossed[2 * PANEL]
        cdef Index t
        for t in range(self.held):
            crossed[t] = along[(t ^ 1) * step]
        if self.held:
            enter_blas()
            scipy_cblas_dgemv(CblasRowMajor, CblasTrans, self.held, count, -1, <double *>self.panel.data,
                              self.pitch, crossed, 1, 1, out, 1)
            leave_blas()

    cdef void clear_row(self) noexcept nogil:
        cdef Index i = self.size - 1, pitch = self.pitch, strip
        cdef double *row = self.A + i * pitch
        cdef double *u = <double *>self.panel.data + self.held * pitch
        cdef double *w = u + pitch
        cdef double tau = 0
        self.subtract_panel(<double *>self.panel.data + i, pitch, i + 1, row)
        self.size, self.diagonal[i], self.beside[i] = i, row[i], 0
        memset(row + i, 0, 8 * (pitch - i))
        scipy_LAPACKE_dlarfg_work(i, row + i - 1, row, 1, &tau)
        self.beside[i] = row[i - 1]
        row[i - 1] = 1
        scipy_cblas_dscal(i, sqrt(tau), row, 1)
        memcpy(u, row, 8 * round_up(i, LINE))

        # With p = A u and w = p - (p'u / 2) u, reflecting both sides subtracts u w' + w u'.
        self.strips = min(i // ROWS_IN_A_STRIP, i * i // (2 * VALUES_IN_A_STRIP))
        run_parts(do_part, <void *>self, self.strips + 1, self.threads)
        memcpy(w, self.partial(self.strips), 8 * i)
        for strip in range(self.strips):
            active.float64.short_axpy(1, self.partial(strip), w, self.strip_start(strip + 1))
        active.float64.short_axpy(-scipy_cblas_ddot(i, w, 1, u, 1) / 2, u, w, i)
        self.held += 2

    cdef double *partial(self, Index part) noexcept nogil:
        return <double *>self.partials.data + part * self.pitch

    cdef Index strip_start(self, Index strip) noexcept nogil:
        """Strips of the lower triangle have equal areas."""
        cdef double share = sqrt(<double>strip / self.strips)
        return min(round_up(<Index>(self.size * share), LINE), self.size)

    cdef void multiply_strip(self, Index strip) noexcept nogil:
        cdef Index stop = self.strip_start(strip + 1)
        memset(self.partial(strip), 0, 8 * round_up(stop, LINE))
        active.float64.symmetric_rows(self.A, self.pitch, self.strip_start(strip), stop,
                                      <double *>self.panel.data + self.held * self.pitch,
                                      self.partial(strip))

    cdef void multiply_panel(self) noexcept nogil:
        """The part of A u that comes from -U'W - W'U."""
        cdef double along[2 * PANEL]
        cdef const double *panel = <const double *>self.panel.data
        cdef Index t
        for t in range(self.held):
            along[t] = scipy_cblas_ddot(self.size, panel + t * self.pitch, 1,
                                        panel + self.held * self.pitch, 1)
        memset(self.partial(self.strips), 0, 8 * self.size)
        self.subtract_panel(along, 1, self.size, self.partial(self.strips))

    cdef void update(self) noexcept nogil:
        """A -= U'W + W'U, as one product of the panel with a copy that has u and w swapped."""
        cdef Index t
        for t in range(self.held):
            memcpy(self.swapped.data + 8 * t * self.pitch, self.panel.data + 8 * (t ^ 1) * self.pitch,
                   8 * self.size)
        self.strips = 0
        run_parts(do_part, <void *>self, round_up(self.size, ROWS_IN_AN_UPDATE) // ROWS_IN_AN_UPDATE,
                  self.threads)

    cdef void update_rows(self, Index part) noexcept nogil:
        cdef Index start = part * ROWS_IN_AN_UPDATE, stop = min(start + ROWS_IN_AN_UPDATE, self.size)
        enter_blas()
        scipy_cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, stop - start, stop, self.held, -1,
                          <double *>self.panel.data + start, self.pitch, <double *>self.swapped.data,
                          self.pitch, 1, self.A + start * self.pitch, self.pitch)
        leave_blas()

    cdef void copy_rows(self, Index part) noexcept nogil:
        """The lower triangle, with zeros after it. Whoever first touches a page has it near."""
        cdef Index i, n = self.size
        cdef Matrix row = self.given
        for i in range(part * ROWS_IN_AN_UPDATE, min((part + 1) * ROWS_IN_AN_UPDATE, round_up(n, LINE))):
            memset(self.A + i * self.pitch, 0, 8 * self.pitch)
            if i < n:
                row.data, row.rows, row.cols = self.given.data + i * self.given.row_stride, i + 1, 1
                row.row_stride = self.given.col_stride
                active.float64.copy_columns(&row, 0, i + 1, self.A + i * self.pitch, 1, 0)

    cdef void couple(self, Index block) noexcept nogil:
        """Reflecting z in turn takes c_i u_i off it, where c_i = z'u_i - sum over j < i of c_j u_j'u_i.

        So -c is U z times the inverse of a unit triangle that has U U' below its diagonal.
        """
        cdef Index first = block * self.block, last = min(first + self.block, self.order), i, j
        cdef double *G = <double *>self.couplings.data + first * self.block
        gram_matrix(self.A + first * self.pitch, last - first, last, self.pitch, True, 0, G, self.block)
        enter_blas()
        scipy_LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, b"U", b"U", last - first, G, self.block)
        leave_blas()
        for i in range(last - first):
            for j in range(i):
                G[i * self.block + j] *= -1
            G[i * self.block + i] = -1

    def reflect(self, vectors):
        """Turns T's eigenvectors, as rows, into A's."""
        cdef Index count = len(vectors), step = vectors_in_a_block(count, self.order), first = 0
        cdef Scratch work = Scratch(16 * step * self.block * 8 * self.threads, False)
        cdef double *Z = <double *>packed(vectors, 8, count, self.order)
        cdef Reflection job = Reflection(<void *>self, Z, 0, step, <double *>work.data)
        while first < count:
            job.Z, job.count = Z + first * self.order, min(count - first, 8 * self.threads * step)
            with nogil:
                run_parts(reflect_block, &job, round_up(job.count, step) // step, self.threads)
            PyErr_CheckSignals()
            first += job.count

    cdef void reflect_rows(self, double *Z, Index k, double *work) noexcept nogil:
        cdef Index n = self.order, width = self.block, first, last
        cdef double *C = work + k * width
        cdef const double *U
        for first from 0 <= first < n by width:
            last, U = min(first + width, n), self.A + first * self.pitch
            gemm(8, False, True, k, last - first, last, Z, n, U, self.pitch, 0, work, width)
            gemm(8, False, True, k, last - first, last - first, work, width,
                 <double *>self.couplings.data + first * width, width, 0, C, width)
            gemm(8, False, False, k, last, last - first, C, width, U, self.pitch, 1, Z, n)


cdef struct Reflection:
    void *reduction
    double *Z
    Index count, step
    double *work


cdef void do_part(void *reduction, int part, int seat) noexcept nogil:
    (<Reduction>reduction).do_part(part)


cdef void copy_rows(void *reduction, int part, int seat) noexcept nogil:
    (<Reduction>reduction).copy_rows(part)


cdef void couple(void *reduction, int block, int seat) noexcept nogil:
    (<Reduction>reduction).couple(block)


cdef void reflect_block(void *reflection, int part, int seat) noexcept nogil:
    cdef const Reflection *job = <Reflection *>reflection
    cdef Index first = part * job.step
    (<Reduction>job.reduction).reflect_rows(
        job.Z + first * (<Reduction>job.reduction).order, min(job.step, job.count - first),
        job.work + 2 * first * (<Reduction>job.reduction).block)
