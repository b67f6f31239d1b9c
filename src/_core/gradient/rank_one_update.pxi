# The rank-one update: Oja's or Krasulina's step on one row a, at the cost of that row's stored values.
#
#   Oja:        w <- R(w + step a a'w)
#   Krasulina:  w <- R(w + step (I - w w') a a'w)
#
# For k vectors, with t = W a and s = step * t, that is W <- L^-1 ((I - projects s t') W + s a'), where L
# is the Cholesky factor that makes the rows orthonormal again. W is held as M U + z centre', so that
# only the k x k matrix M and a rank-one term in U change. Now and then M is folded into U.

cdef double LONG_STEP = 1e4  # a squared length, beyond which the formulas for the new lengths lose digits
cdef double MOST_U_SQUARES = 1e30  # far from overflow


@cython.final
cdef class RankOneSteps:
    cdef Ascent ascent
    cdef Sampler rows
    cdef Scratch memory
    cdef double *M
    cdef double *N  # the inverse of M
    cdef double *L
    cdef double *z
    cdef double *pull  # U centre
    cdef double *y
    cdef double *t
    cdef double *s
    cdef double u_squares  # |U|^2, for one vector on dense rows, where M stays 1
    cdef Index k, unfolded

    def __init__(self, Ascent ascent, Sampler rows):
        cdef Index k = ascent.k
        self.ascent, self.rows, self.k = ascent, rows, k
        self.memory = Scratch(8 * (3 * k * k + 5 * k))
        self.M = <double *>self.memory.data
        self.N, self.L, self.z = self.M + k * k, self.M + 2 * k * k, self.M + 3 * k * k
        self.pull, self.y, self.t, self.s = self.z + k, self.z + 2 * k, self.z + 3 * k, self.z + 4 * k

    def run(self):
        cdef Index fetched, i
        # A fold costs about as much as k size / stored rows.
        cdef Index period = 32 + 8 * self.k * self.ascent.size // self.rows.stored
        self.rows.require_float64()
        with nogil:
            self.restart()
            while self.rows.position < self.rows.count:
                fetched = self.rows.fetch(SAMPLE_ROWS)
                if self.k == 1 and self.rows.dense is not None:
                    self.dense_vector_steps(fetched, period)
                    continue
                for i in range(fetched):
                    if self.k == 1:  # a constant, so that the compiler can drop the loops
                        rank_one_step(self, self.rows.lines + i, 1, period)
                    else:
                        rank_one_step(self, self.rows.lines + i, self.k, period)
            self.fold()

    cdef inline void dense_vector_steps(self, Index count, Index period) noexcept nogil:
        """For one vector w = u / |u|, a single sweep takes one row's step and reads the next row.

        With y = a'u, the step is u <- (1 - projects step t^2) u + step y a, whatever u's length.
        """
        cdef const Kernels *kernels = active.float64
        cdef const Line *lines = self.rows.lines
        cdef double *u = self.ascent.W
        cdef double *H = self.ascent.H
        cdef double *counters = self.ascent.counters
        cdef bint projects = self.ascent.projects, is_long
        cdef Index size = self.ascent.size, i
        cdef const double *a = lines[0].values
        cdef const double *following
        cdef double squares, tt, step, keep
        cdef double y = kernels.blend_and_dot(1, u, 0, a, a, size, &squares)
        for i in range(count):
            a, following = lines[i].values, lines[min(i + 1, count - 1)].values
            tt = y * y / self.u_squares
            counters[STEPS] += 1
            H[0] += tt
            step = self.ascent.step_size(0, tt * squares, tt * (squares - tt))
            is_long = step * step * tt * squares > LONG_STEP
            if projects:
                keep = 1 - step * tt
                self.u_squares *= 1 + step * step * tt * (squares - tt)
            else:
                keep = 1
                self.u_squares *= 1 + step * tt * (2 + step * squares)
            y = kernels.blend_and_dot(keep, u, step * y, a, following, size, &squares)
            self.unfolded += 1
            if self.unfolded >= period or is_long or self.u_squares > MOST_U_SQUARES:
                self.fold()
                y = dot(u, following, size)

    cdef void restart(self) noexcept nogil:
        cdef Index k = self.k, j
        memset(self.M, 0, 8 * (3 * k * k + k))
        self.u_squares = 1
        for j in range(k):
            self.M[j * k + j] = self.N[j * k + j] = 1
            if self.rows.centre:
                self.pull[j] = dot(self.ascent.W + j * self.ascent.pitch, self.rows.centre,
                                   self.ascent.size)

    cdef void fold(self) noexcept nogil:
        cdef Index k = self.k, size = self.ascent.size, pitch = self.ascent.pitch, j
        cdef double *W = self.ascent.W
        if k == 1:
            scipy_cblas_dscal(size, self.M[0], W, 1)
        else:
            memcpy(self.ascent.spare.data, W, 8 * k * pitch)
            gemm(8, False, False, k, size, k, self.M, k, self.ascent.spare.data, pitch, 0, W, pitch)
        if self.rows.centre:
            for j in range(k):
                axpy(self.z[j], self.rows.centre, W + j * pitch, size)
        self.ascent.retract()
        self.ascent.visit(self.unfolded)
        self.unfolded = 0
        self.restart()

    cdef void plain_step(self, const Line *a) noexcept nogil:
        """The same step on W itself, for one so long that M would lose digits."""
        cdef Index k = self.k, size = self.ascent.size, pitch = self.ascent.pitch, j
        cdef double *W = self.ascent.W
        cdef double *direction = <double *>self.ascent.spare.data
        self.fold()
        memset(direction, 0, 8 * pitch)
        line_axpy(1, a, direction)
        if self.rows.centre:
            axpy(-a.root, self.rows.centre, direction, size)
        if self.ascent.projects:
            for j in range(k):
                axpy(-self.t[j], W + j * pitch, direction, size)
        for j in range(k):
            axpy(self.s[j], direction, W + j * pitch, size)
        self.ascent.retract()
        self.ascent.visit(1)
        self.restart()


cdef inline void rank_one_step(RankOneSteps self, const Line *a, Index k,
                               Index period) noexcept nogil:
    cdef double *U = self.ascent.W
    cdef double *H = self.ascent.H
    cdef double *counters = self.ascent.counters
    cdef double *M = self.M
    cdef double *N = self.N
    cdef double *L = self.L
    cdef double *y = self.y
    cdef double *t = self.t
    cdef double *s = self.s
    cdef const double *centre = self.rows.centre
    cdef bint projects = self.ascent.projects
    cdef Index pitch = self.ascent.pitch, i, j, c
    cdef double squares = line_squares(a), along = 0, centred_along = 0
    cdef double tt = 0, ss = 0, ts = 0, total, kept, M_squares = 0, N_squares = 0

    if centre:
        along = line_dot(a, centre)
        centred_along = along - a.root * self.rows.centre_squares
        squares -= a.root * (along + centred_along)
    for j in range(k):
        y[j] = line_dot(a, U + j * pitch) - a.root * self.pull[j]
    for i in range(k):
        total = self.z[i] * centred_along
        for j in range(k):
            total += M[i * k + j] * y[j]
        t[i] = total
        tt += total * total
    counters[STEPS] += 1
    for i in range(k):
        s[i] = t[i] * self.ascent.step_size(i, t[i] * t[i] * squares, t[i] * t[i] * (squares - tt))
        ss += s[i] * s[i]
        ts += t[i] * s[i]
        for j in range(k):
            H[i * k + j] += t[i] * t[j]
    kept = 1 - ts if projects else 1
    if fabs(kept) < 1e-3 or ss * squares > LONG_STEP:
        self.plain_step(a)
        return

    # U += (M^-1 (I - s t')^-1 s) a', by Sherman and Morrison; then M and N take in I - s t'.
    for i in range(k):
        total = 0
        for j in range(k):
            total += N[i * k + j] * s[j]
        if projects:
            total /= kept
            for j in range(k):
                N[i * k + j] += total * t[j]
        line_axpy(total, a, U + i * pitch)
        self.pull[i] += total * along
    if projects:
        for c in range(k):
            total = 0
            for i in range(k):
                total += t[i] * M[i * k + c]
            for i in range(k):
                M[i * k + c] -= s[i] * total
    if centre:
        total = a.root
        if projects:
            for i in range(k):
                total += t[i] * self.z[i]
        for i in range(k):
            self.z[i] -= s[i] * total

    # L L' = I + (|a|^2 - |t|^2) s s' for Krasulina, and I + s t' + t s' + |a|^2 s s' for Oja.
    for i in range(k):
        for j in range(i + 1):
            total = (i == j) + s[i] * s[j] * (squares - tt if projects else squares)
            if not projects:
                total += s[i] * t[j] + t[i] * s[j]
            for c in range(j):
                total -= L[i * k + c] * L[j * k + c]
            L[i * k + j] = sqrt(total) if i == j else total * y[j]
        y[i] = 1 / L[i * k + i]
        for j in range(i):
            self.z[i] -= L[i * k + j] * self.z[j]
            for c in range(k):
                M[i * k + c] -= L[i * k + j] * M[j * k + c]
        self.z[i] *= y[i]
        for c in range(k):
            M[i * k + c] *= y[i]
            M_squares += M[i * k + c] * M[i * k + c]
    for i in range(k):
        for j in range(k):
            total = 0
            for c in range(j, k):
                total += N[i * k + c] * L[c * k + j]
            N[i * k + j] = total
            N_squares += total * total

    self.unfolded += 1
    if (self.unfolded >= period or M_squares * N_squares > 1e6 * k * k
            or not 1e-100 < N_squares < 1e100):
        self.fold()
