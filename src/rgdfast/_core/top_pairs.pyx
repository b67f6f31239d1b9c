"""The top k eigenpairs of one matrix after another, without the GIL: directly, or from the last's."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, packed
from .blas cimport (
    CblasNoTrans, CblasRowMajor, check_blas_size, gemm, keep_blas_serial, scipy_cblas_daxpy,
    scipy_cblas_ddot, scipy_cblas_dgemm, scipy_cblas_dnrm2, scipy_cblas_dscal,
)
from .kernels cimport CACHE_LINE, Columns, Index, eigen_work, round_up

cdef extern from "lapacke.h" nogil:
    enum: LAPACK_COL_MAJOR
    int scipy_LAPACKE_dposv_work(int, char, int, int, double *, int, double *, int)

cdef double MISS = 1e-6  # the chance that the probe lets a larger eigenvalue stay hidden
cdef double TWICE_IS_ENOUGH = 0.5  # of a unit vector, what a second Gram-Schmidt has to leave (Kahan)

cdef enum:
    FEWEST_STEPS = 2


cdef inline void subtract_product(Index m, Index n, Index depth, const double *A, Index a_pitch,
                                  const double *B, double *C, Index pitch) noexcept nogil:
    """C -= A B, where B and C have the same pitch."""
    keep_blas_serial()
    scipy_cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, depth, -1, A, a_pitch, B, pitch,
                      1, C, pitch)


@cython.final
cdef class TopPairs:
    """Vectors are rows. `probe` is a random vector, and `largest` the most rows of any matrix."""

    def __init__(self, Index k, probe, Index largest, Index most_steps):
        self.d, self.k, self.width = len(probe), k, k + 1
        if not (1 <= k <= self.d and 0 <= most_steps * self.width <= self.d):
            raise ValueError("expected a basis that fits in the space")
        check_blas_size(square_pitch(max(self.d, largest)), "A row or column")
        self.probe_owner, self.probe = probe, <const double *>packed(probe, 8, self.d)
        self.pitch, self.largest, self.most_steps = square_pitch(self.d), largest, most_steps
        cdef Index capacity = most_steps * self.width, side = square_pitch(capacity)
        cdef Index p = round_up(self.width, 8), rows = largest if most_steps else 0
        self.basis, self.images = Scratch(8 * capacity * self.pitch), Scratch(8 * capacity * self.pitch)
        self.projected, self.copy = Scratch(8 * side * side), Scratch(8 * side * side)
        self.ritz, self.residuals = Scratch(8 * (k + 2) * side), Scratch(8 * k * self.d)
        self.scores, self.work = Scratch(8 * rows * p), Scratch(3 * CACHE_LINE * (p + rows))
        self.eigen_work = Scratch(8 * eigen_work(max(capacity, min(largest, self.d)), k))

    cdef bint decompose(self, double *A, Index size, double *values, double *V) noexcept nogil:
        """Destroys A, whose lower triangle is padded with zeros to a square of `square_pitch`."""
        return active.float64.top_eigenpairs(A, size, square_pitch(size), self.k, self.k, values, V,
                                             <double *>self.eigen_work.data)

    cdef bint orthonormalise(self, double *rows, Index count, Index pitch, double least) noexcept nogil:
        """Modified Gram-Schmidt. It fails if no more than `least` is left of a row."""
        cdef Index d = self.d, i, j
        cdef double *row
        cdef double length
        for i in range(count):
            row = rows + i * pitch
            for j in range(i):
                scipy_cblas_daxpy(d, -scipy_cblas_ddot(d, rows + j * pitch, 1, row, 1),
                                  rows + j * pitch, 1, row, 1)
            length = sqrt(scipy_cblas_ddot(d, row, 1, row, 1))
            if not length > least:
                return False
            scipy_cblas_dscal(d, 1 / length, row, 1)
        return True

    cdef double iterate(self, const Columns *A, bint is_factor, double tol, double *values,
                        double *V) noexcept nogil:
        """Block Lanczos from V and the probe, on A A' if A is a factor and else on A itself.

        Returns the largest relative residual, or infinity if it gives up.
        """
        cdef Index width = self.width, steps, i
        cdef Index first_check = max(FEWEST_STEPS, self.last_steps - 1)  # neighbours are alike
        cdef double *Q = <double *>self.basis.data
        cdef double residual
        for i in range(width):
            memcpy(Q + i * self.pitch, V + i * self.d if i < self.k else self.probe, 8 * self.d)
        if not (self.orthonormalise(Q, width, self.pitch, 0)
                and self.orthonormalise(Q, width, self.pitch, TWICE_IS_ENOUGH)):
            return INFINITY
        for steps in range(1, self.most_steps + 1):
            self.multiply(A, is_factor, (steps - 1) * width)
            if steps >= first_check:
                residual = self.rayleigh_ritz(steps * width, values, V)
                if residual <= tol and self.nothing_hides(steps * width, values):
                    self.last_steps = steps
                    return residual
            if steps == self.most_steps or not self.extend(steps * width):
                break
        return INFINITY

    cdef void multiply(self, const Columns *A, bint is_factor, Index first) noexcept nogil:
        """Finds the images of the block that starts at `first`, and their rows of T = Q A Q'."""
        cdef Index d = self.d, width = self.width, pitch = self.pitch, p = round_up(width, 8)
        cdef Index side = square_pitch(self.most_steps * width)
        cdef Columns block = Columns(<double *>self.basis.data + first * pitch, d, width, pitch)
        cdef Columns images = Columns(<double *>self.images.data + first * pitch, d, width, pitch)
        cdef Columns Q = Columns(self.basis.data, d, first + width, pitch)
        cdef double *T = <double *>self.projected.data + first * side
        if is_factor:
            memset(self.scores.data, 0, 8 * A.cols * p)
            active.float64.inner(A, &block, False, <double *>self.scores.data, p)
            active.float64.combine(A, self.scores.data, p, &images, self.work.data)
        else:
            memset(images.data, 0, 8 * width * pitch)
            active.float64.inner(&block, A, False, <double *>images.data, pitch)
        memset(T, 0, 8 * width * side)
        active.float64.inner(&images, &Q, False, T, side)

    cdef bint extend(self, Index m) noexcept nogil:
        """The next block is the last one's images, made orthogonal twice to the m rows before."""
        cdef Index d = self.d, width = self.width, pitch = self.pitch
        cdef Index side = square_pitch(self.most_steps * width)
        cdef double *Q = <double *>self.basis.data
        cdef double *fresh = Q + m * pitch
        cdef double *overlaps = <double *>self.copy.data
        cdef Columns before = Columns(Q, d, m, pitch), block = Columns(fresh, d, width, pitch)
        memcpy(fresh, <double *>self.images.data + (m - width) * pitch, 8 * width * pitch)
        subtract_product(width, d, m, <double *>self.projected.data + (m - width) * side, side, Q,
                         fresh, pitch)
        if not self.orthonormalise(fresh, width, pitch, 0):
            return False
        memset(overlaps, 0, 8 * width * m)
        active.float64.inner(&block, &before, False, overlaps, m)
        subtract_product(width, d, m, overlaps, m, Q, fresh, pitch)
        return self.orthonormalise(fresh, width, pitch, TWICE_IS_ENOUGH)

    cdef double *copy_projected(self, Index m) noexcept nogil:
        """T's first m rows, as `decompose` takes a matrix."""
        cdef Index own = square_pitch(m), side = square_pitch(self.most_steps * self.width), i
        cdef double *T = <double *>self.copy.data
        memset(T, 0, 8 * own * own)
        for i in range(m):
            memcpy(T + i * own, <double *>self.projected.data + i * side, 8 * (i + 1))
        return T

    cdef double rayleigh_ritz(self, Index m, double *values, double *V) noexcept nogil:
        """In the first m rows of the basis. Returns the largest relative residual."""
        cdef Index d = self.d, k = self.k, i
        cdef double *S = <double *>self.ritz.data
        cdef double *R = <double *>self.residuals.data
        cdef double worst = 0
        if not (self.decompose(self.copy_projected(m), m, values, S) and values[k - 1] > 0):
            return INFINITY
        # V = S Q, and its residuals are S (Q A) - t V.
        gemm(8, False, False, k, d, m, S, m, self.basis.data, self.pitch, 0, V, d)
        gemm(8, False, False, k, d, m, S, m, self.images.data, self.pitch, 0, R, d)
        for i in range(k):
            scipy_cblas_daxpy(d, -values[i], V + i * d, 1, R + i * d, 1)
            worst = max(worst, scipy_cblas_dnrm2(d, R + i * d, 1) / values[i])
        return worst

    cdef bint nothing_hides(self, Index m, const double *values) noexcept nogil:
        """Whether the basis solves (t_k - A) u = probe, outside the Ritz vectors that were found.

        It is conjugate gradients, which cannot shrink the probe's part along an eigenvector whose
        value is t_k or more. Except by a chance of MISS, that part is above MISS / sqrt(d).
        """
        cdef Index d = self.d, k = self.k, own = square_pitch(m), i, j, c
        cdef const double *S = <const double *>self.ritz.data
        cdef double *b = <double *>self.ritz.data + k * m
        cdef double *y = b + m
        cdef double *M = self.copy_projected(m)
        cdef double *residual = <double *>self.residuals.data
        # M = t_k - T + S't S, and b is the probe's coordinates less their part along S.
        for i in range(m):
            b[i] = i == k
            for j in range(i + 1):
                M[i * own + j] = -M[i * own + j]
            M[i * own + i] += values[k - 1]
            for c in range(k):
                active.float64.short_axpy(values[c] * S[c * m + i], S + c * m, M + i * own, i + 1)
                b[i] -= S[c * m + k] * S[c * m + i]
        memcpy(y, b, 8 * m)
        if scipy_LAPACKE_dposv_work(LAPACK_COL_MAJOR, b"U", m, 1, M, own, y, m):
            return False
        # With u = y Q, the residual is y (Q A) + (b - t_k y) Q.
        scipy_cblas_daxpy(m, -values[k - 1], y, 1, b, 1)
        gemm(8, False, False, 1, d, m, y, m, self.images.data, self.pitch, 0, residual, d)
        gemm(8, False, False, 1, d, m, b, m, self.basis.data, self.pitch, 1, residual, d)
        return scipy_cblas_dnrm2(d, residual, 1) * sqrt(<double>d) < MISS
