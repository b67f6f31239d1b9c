"""A = Q T Q' with T tridiagonal, blocked as LAPACK's dsytrd is, with its products shared out.

Rows are cleared from the last up, each by a reflector I - u u' that then takes its place. Within a
panel of rows, the matrix is held as A - U'W - W'U (Dongarra, Hammarling and Sorensen, 1989).
The parts of a product depend on its size alone, and are added in order.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, packed, run_parts
from .blas cimport (
    CblasLower, CblasNoTrans, CblasRowMajor, CblasTrans, gemm, gram_matrix, keep_blas_serial,
    scipy_cblas_ddot, scipy_cblas_dgemm, scipy_cblas_dscal,
)
from .kernels cimport Index, round_up

cdef extern from "cblas.h" nogil:
    enum: CblasRight, CblasUnit
    void scipy_cblas_dgemv(int, int, int, int, double, const double *, int, const double *, int, double,
                           double *, int)
    void scipy_cblas_dtrsm(int, int, int, int, int, int, int, double, const double *, int, double *, int)

cdef extern from "lapacke.h" nogil:
    int scipy_LAPACKE_dlarfg_work(int, double *, double *, int, double *)

cpdef enum:
    REFLECTOR_BLOCK = 64  # reflectors that are applied to eigenvectors at once

cdef enum:
    PANEL = 32
    LINE = 8  # rows: every vector width divides it
    VALUES_IN_A_STRIP = 32768  # of a product, at least: about ten microseconds
    ROWS_IN_A_STRIP = 64  # on average, at least, so that adding up the strips costs 2%
    ROWS_IN_AN_UPDATE = 96


@cython.final
cdef class Reduction:
    """Overwrites `work`, which is padded with zeros to whole lines and read on and below the diagonal.

    beside[i] is T's entry between i - 1 and i.
    """

    cdef object owners
    cdef double *A
    cdef double *diagonal
    cdef double *beside
    cdef Index pitch
    cdef Index size  # of what is still to be reduced
    cdef Index held  # rows of `panel`: u and w for each reflector that A has not had yet
    cdef Index strips  # of the product that is under way; none for an update
    cdef Scratch panel, swapped, partials
    cdef int threads

    def __init__(self, work, diagonal, beside, int threads):
        self.threads = threads
        self.owners, self.size, self.pitch = (work, diagonal, beside), len(diagonal), work.shape[1]
        if self.pitch % LINE or self.pitch < self.size:
            raise ValueError("expected rows of whole lines")
        self.A = <double *>packed(work, 8, round_up(self.size, LINE), self.pitch)
        self.diagonal = <double *>packed(diagonal, 8, self.size)
        self.beside = <double *>packed(beside, 8, self.size)
        self.panel, self.swapped = Scratch(16 * PANEL * self.pitch), Scratch(16 * PANEL * self.pitch)
        self.partials = Scratch(8 * (self.size // ROWS_IN_A_STRIP + 2) * self.pitch)

    def reduce_panel(self):
        """Returns the number of rows that are left."""
        with nogil:
            keep_blas_serial()
            self.held = 0
            while self.size and self.held < 2 * PANEL:
                self.clear_row()
            self.update()
        return self.size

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
            scipy_cblas_dgemv(CblasRowMajor, CblasTrans, self.held, count, -1, <double *>self.panel.data,
                              self.pitch, crossed, 1, 1, out, 1)

    cdef void clear_row(self) noexcept nogil:
        cdef Index i = self.size - 1, pitch = self.pitch, strip
        cdef double *row = self.A + i * pitch
        cdef double *u = <double *>self.panel.data + self.held * pitch
        cdef double *w = u + pitch
        cdef double tau = 0
        self.subtract_panel(<double *>self.panel.data + i, pitch, i + 1, row)
        self.size, self.diagonal[i], self.beside[i] = i, row[i], 0
        memset(row + i, 0, 8 * (pitch - i))
        if not i:
            return
        scipy_LAPACKE_dlarfg_work(i, row + i - 1, row, 1, &tau)
        self.beside[i] = row[i - 1]
        row[i - 1] = 1
        scipy_cblas_dscal(i, sqrt(tau), row, 1)
        memcpy(u, row, 8 * round_up(i, LINE))

        # With p = A u and w = p - (p'u / 2) u, reflecting both sides subtracts u w' + w u'.
        self.strips = max(1, min(i // ROWS_IN_A_STRIP, i * i // (2 * VALUES_IN_A_STRIP)))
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
        scipy_cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, stop - start, stop, self.held, -1,
                          <double *>self.panel.data + start, self.pitch, <double *>self.swapped.data,
                          self.pitch, 1, self.A + start * self.pitch, self.pitch)


cdef void do_part(void *reduction, int part) noexcept nogil:
    (<Reduction>reduction).do_part(part)


def couple_reflectors(work, couplings, Index start, Index stop):
    """For each block of reflectors from `start` to `stop`, the lower triangle of U U'."""
    cdef Index size = len(couplings), pitch = work.shape[1], first = start, last
    cdef const double *U = <const double *>packed(work, 8, size, pitch)
    cdef double *G = <double *>packed(couplings, 8, size, REFLECTOR_BLOCK)
    if not (0 <= start <= stop <= size <= pitch and start % REFLECTOR_BLOCK == 0):
        raise ValueError("expected whole blocks of reflectors")
    with nogil:
        while first < stop:
            last = min(first + REFLECTOR_BLOCK, size)
            gram_matrix(U + first * pitch, last - first, last, pitch, True, 0,
                        G + first * REFLECTOR_BLOCK, REFLECTOR_BLOCK)
            first = last


def reflect(work, couplings, vectors):
    """Turns T's eigenvectors, as rows, into A's."""
    cdef Index size = len(couplings), pitch = work.shape[1], k = len(vectors), first = 0, last
    cdef const double *U = <const double *>packed(work, 8, size, pitch)
    cdef const double *G = <const double *>packed(couplings, 8, size, REFLECTOR_BLOCK)
    cdef double *Z = <double *>packed(vectors, 8, k, size)
    cdef Scratch C = Scratch(8 * k * REFLECTOR_BLOCK)
    if size > pitch:
        raise ValueError("the reflectors do not match the vectors")
    with nogil:
        while first < size:
            last = min(first + REFLECTOR_BLOCK, size)
            # Reflecting in turn takes c_i u_i off z, where c_i = z'u_i - sum over j < i of c_j u_j'u_i.
            gemm(8, False, True, k, last - first, last, Z, size, U + first * pitch, pitch, 0, C.data,
                 REFLECTOR_BLOCK)
            scipy_cblas_dtrsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasUnit, k, last - first,
                              -1, G + first * REFLECTOR_BLOCK, REFLECTOR_BLOCK, <double *>C.data,
                              REFLECTOR_BLOCK)
            gemm(8, False, False, k, last, last - first, C.data, REFLECTOR_BLOCK, U + first * pitch, pitch,
                 1, Z, size)
            first = last
