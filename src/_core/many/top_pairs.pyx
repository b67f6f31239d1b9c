"""The top k eigenpairs of one matrix after another, without the GIL: directly, or from the last's.

Lanczos on one vector needs a third of the products that a block does. It can miss an eigenvalue
that is repeated or new, so a random probe then searches the rest of the space.
"""

cimport cython
from libc.math cimport INFINITY, fabs, log10, sqrt
from libc.string cimport memcpy, memset

from .base cimport Scratch, active, packed
from .blas cimport check_blas_size, gemm, scipy_cblas_daxpy, scipy_cblas_ddot, scipy_cblas_dscal
from .kernels cimport Columns, Index, eigen_work

cdef double MISS = 1e-6  # the chance that the probe lets a larger eigenvalue stay hidden
cdef double TWICE_IS_ENOUGH = 0.5  # of a vector's length, what a second Gram-Schmidt has to leave (Kahan)
cdef double STEP_GAIN = 10  # about the most by which a step divides a residual

cdef enum:
    CHECK_SPACING = 16  # a check is dear, so the basis grows by at least this part of itself between two


# These two are for rows that are padded with zeros to whole vectors.

cdef inline double dot(const double *x, const double *y, Index count) noexcept nogil:
    return active.float64.short_dot(x, y, count)


cdef inline void axpy(double a, const double *x, double *y, Index count) noexcept nogil:
    active.float64.short_axpy(a, x, y, count)


cdef bint orthonormalise(double *rows, Index count, Index d) noexcept nogil:
    """Modified Gram-Schmidt. It fails if nothing is left of a row."""
    cdef Index i, j
    cdef double *row
    cdef double length
    for i in range(count):
        row = rows + i * d
        for j in range(i):
            scipy_cblas_daxpy(d, -scipy_cblas_ddot(d, rows + j * d, 1, row, 1), rows + j * d, 1, row, 1)
        length = sqrt(scipy_cblas_ddot(d, row, 1, row, 1))
        if not length > 0:
            return False
        scipy_cblas_dscal(d, 1 / length, row, 1)
    return True


@cython.final
cdef class TopPairs:
    """Vectors are rows. `randoms` are two normal ones: a first start, and the probe.

    `largest` is the most rows of any matrix that is decomposed. The basis is Q, and T = Q A Q' has
    `diagonal`, and `beside[i]` between i and i + 1.
    """

    def __init__(self, Index k, randoms, Index largest, Index most_steps):
        self.d, self.k, self.largest, self.most_steps = randoms.shape[1], k, largest, most_steps
        if not (1 <= k <= self.d and 0 <= most_steps < self.d):
            raise ValueError("expected a basis that fits in the space")
        check_blas_size(square_pitch(max(self.d, largest)), "A row or column")
        self.randoms_owner, self.randoms = randoms, <const double *>packed(randoms, 8, 2, self.d)
        self.pitch = square_pitch(self.d)
        cdef Index row = 8 * self.pitch, side = square_pitch(most_steps)
        self.basis, self.images = Scratch((most_steps + 1) * row), Scratch(most_steps * row)
        self.start, self.work = Scratch(row), Scratch(max(k, 4) * row)
        self.diagonal, self.beside = Scratch(8 * side), Scratch(8 * side)
        self.projected, self.ritz = Scratch(8 * side * side), Scratch(8 * k * side)
        self.eigen_work = Scratch(8 * eigen_work(max(most_steps, min(largest, self.d)), k))

    cdef bint decompose(self, double *A, Index size, double *values, double *V) noexcept nogil:
        """Destroys A, whose lower triangle is padded with zeros to a square of `square_pitch`."""
        return active.float64.top_eigenpairs(A, size, square_pitch(size), self.k, self.k, values, V,
                                             <double *>self.eigen_work.data)

    cdef void begin_run(self) noexcept nogil:
        """Forgets the matrices so far."""
        self.gave_up, self.first_check = False, self.k
        memcpy(self.start.data, self.randoms, 8 * self.d)

    cdef double iterate(self, Columns A, bint is_factor, double tol, double *values,
                        double *V) noexcept nogil:
        """On A A' if A is a factor, and else on A's lower triangle. A is padded with zeros.

        Returns the largest relative residual, or infinity if it gives up.
        """
        cdef Index d = self.d, k = self.k, check = self.first_check, m, i
        cdef double residual
        cdef bint can_grow
        if self.gave_up:
            return INFINITY
        self.matrix, self.is_factor, self.gave_up = A, is_factor, True
        memcpy(self.basis.data, self.start.data, 8 * d)
        if not orthonormalise(<double *>self.basis.data, 1, d):
            return INFINITY
        for m in range(1, self.most_steps + 1):
            can_grow = self.extend(m) and m < self.most_steps
            if m < check and can_grow:
                continue
            residual = self.rayleigh_ritz(m, values)
            if residual <= tol:
                break
            if not (can_grow and residual < INFINITY):
                return INFINITY
            check = m + max(1 + m // CHECK_SPACING, <Index>(log10(residual / tol) / log10(STEP_GAIN)))
        else:
            return INFINITY
        # Neighbours are alike: the next needs as many steps, and starts from the sum of these vectors.
        self.first_check = max(k, m - (residual * STEP_GAIN < tol))
        residual = self.measure(m, values, V)
        if not self.nothing_hides(m, values[k - 1] * (1 - tol)):
            return INFINITY
        memset(self.start.data, 0, 8 * d)
        for i in range(k):
            scipy_cblas_daxpy(d, 1, V + i * d, 1, <double *>self.start.data, 1)
        self.gave_up = False
        return residual

    cdef void multiply(self, const double *v, double *image) noexcept nogil:
        memset(image, 0, 8 * self.pitch)
        if self.is_factor:
            active.float64.add_through(&self.matrix, v, 1, image)
        else:
            active.float64.symmetric_rows(<double *>self.matrix.data, self.matrix.pitch, 0, self.d, v, image)

    cdef void project_out(self, Index m, double *v) noexcept nogil:
        """v -= Q'Q v, for the first m rows of Q."""
        cdef Columns Q = Columns(self.basis.data, self.d, m, self.pitch)
        memcpy(self.work.data, v, 8 * self.pitch)
        active.float64.add_through(&Q, <double *>self.work.data, -1, v)

    cdef bint extend(self, Index m) noexcept nogil:
        """Completes T's first m rows. Returns whether there is a next row of Q, or else it is zero."""
        cdef Index d = self.d, pitch = self.pitch
        cdef double *last = <double *>self.basis.data + (m - 1) * pitch
        cdef double *image = <double *>self.images.data + (m - 1) * pitch
        cdef double *fresh = last + pitch
        cdef double *a = <double *>self.diagonal.data + m - 1
        cdef double *b = <double *>self.beside.data + m - 1
        self.multiply(last, image)
        memcpy(fresh, image, 8 * pitch)
        if m > 1:
            axpy(-b[-1], last - pitch, fresh, d)
        a[0] = dot(last, fresh, d)
        axpy(-a[0], last, fresh, d)
        cdef double before = sqrt(dot(fresh, fresh, d))
        self.project_out(m, fresh)
        b[0] = sqrt(dot(fresh, fresh, d))
        cdef bint is_new = b[0] > TWICE_IS_ENOUGH * before
        scipy_cblas_dscal(d, 1 / b[0] if is_new else 0, fresh, 1)
        return is_new

    cdef double rayleigh_ritz(self, Index m, double *values) noexcept nogil:
        """T's top pairs (t, S). Returns the largest relative residual that the recurrence predicts."""
        cdef Index side = square_pitch(m), i
        cdef const double *b = <const double *>self.beside.data
        cdef double *T = <double *>self.projected.data
        cdef double *S = <double *>self.ritz.data
        cdef double worst = 0
        memset(T, 0, 8 * side * side)
        for i in range(m):
            T[i * side + i] = (<double *>self.diagonal.data)[i]
            if i:
                T[i * side + i - 1] = b[i - 1]
        if not (m >= self.k and self.decompose(T, m, values, S) and values[self.k - 1] > 0):
            return INFINITY
        for i in range(self.k):
            worst = max(worst, b[m - 1] * fabs(S[i * m + m - 1]) / values[i])
        return worst

    cdef double measure(self, Index m, const double *values, double *V) noexcept nogil:
        """Sets V = S Q, and returns the largest of its residuals, S (Q A) - t V, relative to t."""
        cdef Index d = self.d, k = self.k, pitch = self.pitch, i
        cdef double *R = <double *>self.work.data
        cdef double worst = 0
        gemm(8, False, False, k, d, m, self.ritz.data, m, self.basis.data, pitch, 0, V, d)
        gemm(8, False, False, k, d, m, self.ritz.data, m, self.images.data, pitch, 0, R, pitch)
        for i in range(k):
            scipy_cblas_daxpy(d, -values[i], V + i * d, 1, R, 1)
            worst = max(worst, sqrt(scipy_cblas_ddot(d, R, 1, R, 1)) / values[i])
            R += pitch
        return worst

    cdef bint nothing_hides(self, Index m, double level) noexcept nogil:
        """Whether A has just k eigenvalues above `level`.

        By Sylvester's law, it has if level - T has k negative pivots, and its Schur complement in
        level - A is positive definite. That is M = level - A - (b^2 / the last pivot) q q' outside
        Q, where q is Q's next row. Conjugate gradients on M u = probe cannot shrink the probe's part
        along an eigenvector whose value is not positive. Except by a chance of MISS, that is above MISS.
        """
        cdef Index d = self.d, pitch = self.pitch, above = 0, i
        cdef const double *b = <const double *>self.beside.data
        cdef const double *q = <const double *>self.basis.data + m * pitch
        cdef double *residual = <double *>self.work.data + pitch
        cdef double *direction = residual + pitch
        cdef double *image = direction + pitch  # of the direction, under -M
        cdef double pivot, coupling = 0, squares, before, curvature
        for i in range(m):
            pivot = level - (<double *>self.diagonal.data)[i] - coupling
            above += pivot < 0
            coupling = b[i] * b[i] / pivot
        if above != self.k:
            return False
        memset(residual, 0, 8 * pitch)
        memcpy(residual, self.randoms + d, 8 * d)
        self.project_out(m, residual)
        memcpy(direction, residual, 8 * pitch)
        squares = dot(residual, residual, d)
        for _ in range(self.most_steps):
            self.multiply(direction, image)
            axpy(coupling * dot(q, direction, d), q, image, d)
            axpy(-level, direction, image, d)
            curvature = -dot(direction, image, d)
            if not curvature > 0:
                return False
            axpy(squares / curvature, image, residual, d)
            self.project_out(m, residual)
            before, squares = squares, dot(residual, residual, d)
            if squares < MISS * MISS:
                return True
            scipy_cblas_dscal(d, squares / before, direction, 1)
            axpy(1, residual, direction, d)
        return False
